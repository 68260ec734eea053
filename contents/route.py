"""What a node tells the executor about its cluster and its source. It holds no secret.

It travels as one attribute, because Rundeck merges same-named nodes of two sources key by key:
one value cannot end up with the URL of one cluster and the certificate of another.
"""

import json
from dataclasses import asdict, dataclass, field

from .errors import NothingRan

ROUTE = "kubernetes:route"
CONFIG_FILE = "kubernetes:config_file"
KEY_PATH = "kubernetes:token_storage_path"


@dataclass(frozen=True)
class Access:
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
class Route:
    access: Access = field(default_factory=Access)
    # The source's own values of two attributes, to tell when another source has replaced them.
    config_file: str = ""
    key_path: str = ""

    label_selector: str = ""
    field_selector: str = ""
    namespace_selector: str = ""
    running: bool = False
    main_container_only: bool = False
    one_per_workload: bool = False

    def encode(self) -> str:
        fields = asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v})
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "Route":
        try:
            fields = json.loads(text)
            return cls(Access(**fields.pop("access", {})), **fields)
        except (ValueError, TypeError, AttributeError):
            raise NothingRan(
                f"This node's {ROUTE} attribute is not one that the node source wrote. "
                "Remove it from Default attributes, and refresh the nodes."
            ) from None
