"""Sign in to one cluster."""

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config

from ..deadline import Deadline
from ..errors import BadCredentials
from ..origin import SignInMethod
from .credentials import Credentials, authorization_in, tls_context
from .kubeconfig import Kubeconfig


def sign_in(method: SignInMethod, token: str, deadline: Deadline) -> Credentials:
    """Read the credentials afresh, so that calling again renews those that have expired."""
    if method.kubeconfig:
        kubeconfig = Kubeconfig(method.kubeconfig)
        context = method.context or kubeconfig.current_context
        if method.server not in ("", server := kubeconfig.server(context)):
            raise BadCredentials(
                f"The context {context} of {kubeconfig.paths} reaches {server}, but the pods were "
                f"listed from {method.server}. Correct the kubeconfig, or refresh the nodes."
            )
        return kubeconfig.sign_in(context, deadline)
    if method.url:
        if token.startswith("keys/"):
            raise BadCredentials("The token is a key storage path. Move it to token_storage_path.")
        tls = tls_context(method.ca_file, verify=not method.insecure)
        return Credentials(method.url, tls, f"Bearer {token.removeprefix('Bearer ')}")
    loaded = Configuration()
    try:
        load_incluster_config(loaded)
    except (ConfigException, OSError) as error:
        raise BadCredentials(
            f"Cannot sign in as the pod's service account: {error} "
            "Run Rundeck in a pod that mounts its token, or set config_file."
        ) from None
    tls = tls_context(loaded.ssl_ca_cert, verify=True)
    return Credentials(loaded.host, tls, authorization_in(loaded))
