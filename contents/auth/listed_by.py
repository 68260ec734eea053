"""What a node tells its steps about its cluster and its source. It holds no secret.

All of it is in one attribute. Rundeck merges nodes of the same name from two sources attribute by
attribute, so separate attributes could mix the URL of one cluster with the certificate of another.

Rundeck caches nodes across an upgrade, so a key that was ever written must stay readable.
"""

import json
from dataclasses import asdict, dataclass, field, fields

from ..errors import NothingRan
from ..settings.source import Selection

LISTED_BY = "kubernetes:route"
CONFIG_FILE = "kubernetes:config_file"
KEY_PATH = "kubernetes:token_storage_path"
# The official plugin's steps cannot choose a context, and would act on the current one, which may
# be the wrong cluster. With this as the node's kubeconfig, they fail instead.
UNLOADABLE = "/dev/null/this-node-needs-the-kubernetes-workloads-executor"


@dataclass(frozen=True)
class SignInMethod:
    """One way to reach one cluster: a kubeconfig, a URL, or the pod's service account."""

    kubeconfig: str = ""
    context: str = ""
    # The server that the pods were listed from. Each step checks it, because the context may have
    # been pointed at another server since.
    server: str = ""
    url: str = ""
    ca_file: str = ""
    insecure: bool = False
    in_cluster: bool = False
    # The variables that signing in needs. The node has to carry them, because up to Rundeck 5.5 an
    # executor gets none of the server's environment.
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ListedBy:
    method: SignInMethod = field(default_factory=SignInMethod)
    # The values that the source gave to the node's attributes for these two settings. If the node
    # has other values, a second source has overwritten them.
    config_file: str = ""
    key_path: str = ""
    selection: Selection = field(default_factory=Selection)
    # The Python that listed the node. launch.py uses it for a step that names no interpreter.
    interpreter: str = ""
    # If the node stands for a group, this is the group's label, written as key=value.
    group: str = ""
    # If the node is a sidecar in a workload of several apps, this names its pod's main container.
    app: str = ""
    # route_by is the attribute that picks a route. If the node's pod asks for a route, route has
    # its name once it is granted, and route_error says why if it is refused.
    route_by: str = ""
    route: str = ""
    route_error: str = ""

    def encode(self) -> str:
        given = asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v})
        if method := given.pop("method", None):
            given["access"] = method
        selection = given.pop("selection", {})
        return json.dumps(given | selection, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "ListedBy":
        try:
            given = json.loads(text)
            method = SignInMethod(**given.pop("access", {}))
            names = [each.name for each in fields(Selection) if each.name in given]
            selection = Selection(**{name: given.pop(name) for name in names})
            return cls(method, selection=selection, **given)
        except (ValueError, TypeError, AttributeError):
            raise NothingRan(
                f"This node's {LISTED_BY} attribute is not one that the node source wrote. "
                "Remove it from Default attributes, and refresh the nodes."
            ) from None
