"""Sign in to one cluster."""

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config

from ..errors import BadCredentials
from ..route import Access
from .deadline import Deadline
from .kubeconfig import Kubeconfig
from .login import Login, authorization_in, tls_context


def sign_in(access: Access, token: str, deadline: Deadline) -> Login:
    """Read the credentials afresh, so that calling again renews those that have expired."""
    if access.kubeconfig:
        kubeconfig = Kubeconfig(access.kubeconfig)
        context = access.context or kubeconfig.current_context
        if access.server not in ("", server := kubeconfig.server(context)):
            raise BadCredentials(
                f"The context {context} of {kubeconfig.paths} reaches {server}, but the pods were "
                f"listed from {access.server}. Correct the kubeconfig, or refresh the nodes."
            )
        return kubeconfig.sign_in(context, deadline)
    if access.url:
        if token.startswith("keys/"):
            raise BadCredentials("The token is a key storage path. Move it to token_storage_path.")
        tls = tls_context(access.ca_file, verify=not access.insecure)
        return Login(access.url, tls, f"Bearer {token.removeprefix('Bearer ')}")
    loaded = Configuration()
    try:
        load_incluster_config(loaded)
    except (ConfigException, OSError) as error:
        raise BadCredentials(
            f"Cannot sign in as the pod's service account: {error} "
            "Run Rundeck in a pod that mounts its token, or set config_file."
        ) from None
    tls = tls_context(loaded.ssl_ca_cert, verify=True)
    return Login(loaded.host, tls, authorization_in(loaded))
