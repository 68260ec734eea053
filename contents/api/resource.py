"""The address of a collection or an object in the API."""

from typing import NamedTuple
from urllib.parse import quote


class Resource(NamedTuple):
    api_version: str
    kind: str
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    def at(self, namespace: str, name: str = "", subresource: str = "") -> "Resource":
        return self._replace(namespace=namespace, name=name, subresource=subresource)

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"

    @property
    def in_a_role(self) -> str:
        """The resource as RBAC rules name it, such as pods/exec."""
        return f"{self.plural}/{self.subresource}".rstrip("/")

    @property
    def path(self) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = ("namespaces", self.namespace) if self.namespace else ()
        parts = filter(None, (*scope, self.plural, self.name, self.subresource))
        return "/".join(["", root, self.api_version, *(quote(part, safe="") for part in parts)])
