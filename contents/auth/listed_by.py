"""What a node tells its steps about its cluster and its source. It holds no secret.

It travels as one attribute, because Rundeck merges same-named nodes of two sources key by key:
one value cannot end up with the URL of one cluster and the certificate of another.
Rundeck caches nodes across an upgrade, so a key that was ever written must stay readable.
"""

import json
from dataclasses import asdict, dataclass, field, fields

from ..errors import NothingRan
from ..settings.source import Selection

LISTED_BY = "kubernetes:route"
CONFIG_FILE = "kubernetes:config_file"
KEY_PATH = "kubernetes:token_storage_path"
# The official plugin's steps know no contexts and would act on the current one. Better they fail.
UNLOADABLE = "/dev/null/this-node-needs-the-kubernetes-workloads-executor"


@dataclass(frozen=True)
class SignInMethod:
    """One way to reach one cluster: a kubeconfig, a URL, or the pod's service account."""

    kubeconfig: str = ""
    context: str = ""
    # Checked at each step, since a context can be pointed elsewhere after the pods were listed.
    server: str = ""
    url: str = ""
    ca_file: str = ""
    insecure: bool = False
    in_cluster: bool = False
    # Up to Rundeck 5.5, an executor gets none of the server's environment.
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ListedBy:
    method: SignInMethod = field(default_factory=SignInMethod)
    # The source's own values of two attributes, to tell when another source has replaced them.
    config_file: str = ""
    key_path: str = ""
    selection: Selection = field(default_factory=Selection)
    # For steps that have none of their own. launch.py reads it.
    interpreter: str = ""
    # The label of group_by, as key=value, whose pods the node stands for.
    group: str = ""
    # For a sidecar in a workload of several apps: the main container of its pod.
    app: str = ""
    # The attribute that picks a route, and the value that was granted or why none was.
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
