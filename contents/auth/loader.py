"""Import the kubernetes package's kubeconfig loader, and skip the parts that the loader never uses.

Importing those parts would take half of a step's time, and a third of its memory.
"""

import sys
from types import ModuleType

# The loader uses the last three of these only to renew an OIDC token, and oidc.py does that
# instead.
_UNUSED = (
    *(f"kubernetes.{each}" for each in ("dynamic", "informer", "leaderelection", "stream")),
    *("kubernetes.utils", "kubernetes.watch"),
    *("kubernetes.client.api_client", "oauthlib.oauth2", "requests_oauthlib"),
)


class _Unused(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        return type(name, (), {})


_stand_ins = {name: _Unused(name) for name in _UNUSED if name not in sys.modules}
sys.modules.update(_stand_ins)
try:
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException, load_incluster_config
    from kubernetes.config.kube_config import KubeConfigLoader
finally:
    for _name in _stand_ins:
        del sys.modules[_name]

__all__ = ["ConfigException", "Configuration", "KubeConfigLoader", "load_incluster_config"]
