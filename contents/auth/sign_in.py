"""Sign in to one cluster."""

import re
import sys
from pathlib import Path

from ..deadline import Deadline
from ..errors import BadCredentials, MissingPackage
from ..garbage import without_collecting
from ..listed_by import SignInMethod
from ..packages import check_versions
from ..settings import server_url
from .credentials import Credentials, tls_context
from .kubeconfig import Kubeconfig

SERVICE_VARIABLES = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_OWN_CLUSTER = re.compile(r"https://kubernetes(\.default(\.svc(\.cluster\.local\.?)?)?)?")


def sign_in(method: SignInMethod, token: str, deadline: Deadline) -> Credentials:
    """Read the credentials afresh, so that calling again renews those that have expired."""
    return _by_token(method, token) if method.url else _by_the_client(method, deadline)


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


def _by_the_client(method: SignInMethod, deadline: Deadline) -> Credentials:
    try:
        # Importing kubernetes takes longer than all else that a step with a token does.
        with without_collecting():
            from .context import credentials_of, of_service_account
    except ImportError as error:
        raise MissingPackage(
            f"{sys.executable} lacks a package that kubernetes brings: {error}. Name a Python "
            "that has it in the interpreter setting, or run: pip install kubernetes protobuf"
        ) from None
    check_versions()
    if not method.kubeconfig:
        return of_service_account()
    kubeconfig = Kubeconfig(method.kubeconfig)
    context = method.context or kubeconfig.current_context
    if not is_listed_server(method, server := kubeconfig.server(context)):
        raise BadCredentials(
            f"The context {context} of {kubeconfig.paths} reaches {server}, but the pods were "
            f"listed from {listed_server(method)}. Correct the kubeconfig, or refresh the nodes."
        )
    return credentials_of(kubeconfig, context, deadline)


def _by_token(method: SignInMethod, token: str) -> Credentials:
    if token.startswith("keys/"):
        raise BadCredentials("The token is a key storage path. Move it to token_storage_path.")
    verify = method.url.startswith("https:") and not method.insecure
    tls = tls_context(method.ca_file, verify=verify)
    return Credentials(method.url, tls, f"Bearer {token.removeprefix('Bearer ')}")


def default_namespace(method: SignInMethod) -> str:
    """The one that kubectl would use."""
    if method.kubeconfig:
        return Kubeconfig(method.kubeconfig).namespace(method.context)
    return OWN_NAMESPACE.read_text().strip() if method.in_cluster else "default"
