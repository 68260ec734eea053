"""Sign in to one cluster."""

import logging
import re
from urllib.parse import urlsplit

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config

from ..deadline import Deadline
from ..errors import BadCredentials
from ..origin import SignInMethod
from ..settings import server_url
from .context import credentials_of
from .credentials import Credentials, authorization_in, tls_context
from .kubeconfig import Kubeconfig

log = logging.getLogger(__name__)

SERVICE_VARIABLES = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
_OWN_CLUSTER = re.compile(r"https://kubernetes(\.default(\.svc(\.cluster\.local\.?)?)?)?")
_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|::1")


def sign_in(method: SignInMethod, token: str, deadline: Deadline) -> Credentials:
    """Read the credentials afresh, so that calling again renews those that have expired."""
    if method.kubeconfig:
        kubeconfig = Kubeconfig(method.kubeconfig)
        context = method.context or kubeconfig.current_context
        if not is_listed_server(method, server := kubeconfig.server(context)):
            raise BadCredentials(
                f"The context {context} of {kubeconfig.paths} reaches {server}, but the pods were "
                f"listed from {listed_server(method)}. "
                "Correct the kubeconfig, or refresh the nodes."
            )
        credentials = credentials_of(kubeconfig, context, deadline)
    else:
        credentials = _by_token(method, token) if method.url else _as_service_account()
    url = urlsplit(credentials.server)
    is_exposed = url.scheme == "http" and not _THIS_MACHINE.fullmatch(url.hostname or "")
    if is_exposed and credentials.authorization:
        log.warning("The token goes to %s unencrypted. Use https.", credentials.server)
    return credentials


def listed_server(method: SignInMethod) -> str:
    """Where the pods came from. For the official plugin's nodes, that is not known."""
    host, port = (method.environment.get(name, "") for name in SERVICE_VARIABLES)
    if host:
        return server_url(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    return method.server or method.url


def is_listed_server(method: SignInMethod, server: str) -> bool:
    in_cluster = SERVICE_VARIABLES[0] in method.environment
    return listed_server(method) in ("", server) or bool(
        in_cluster and _OWN_CLUSTER.fullmatch(server)
    )


def _by_token(method: SignInMethod, token: str) -> Credentials:
    if token.startswith("keys/"):
        raise BadCredentials("The token is a key storage path. Move it to token_storage_path.")
    verify = method.url.startswith("https:") and not method.insecure
    tls = tls_context(method.ca_file, verify=verify)
    return Credentials(method.url, tls, f"Bearer {token.removeprefix('Bearer ')}")


def _as_service_account() -> Credentials:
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
