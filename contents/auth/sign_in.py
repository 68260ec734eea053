"""Decide which clusters the settings mean, and sign in to one of them."""

import os
import re
import sys
from collections.abc import Mapping
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from ..deadline import Deadline
from ..errors import BadCredentials, BadSetting, MissingPackage
from ..nodes.routes import Route
from ..settings.reading import server_url
from ..settings.source import SignInSettings, Source
from ..text import as_text, sanitize
from .credentials import Credentials, ambient_proxy, tls_context
from .kubeconfig import Kubeconfig, absolute
from .listed_by import CONFIG_FILE, SignInMethod

# The variables that tell where a credential helper is and which identity it takes. They are copied
# into a node's attribute, so none of them may hold a secret.
HELPER_VARIABLES = (
    *("PATH", "HOME", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"),
    *("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE"),
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AZURE_CONFIG_DIR", "AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"),
    "AZURE_AUTHORITY_HOST",
)
SERVICE_VARIABLES = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_OWN_CLUSTER = re.compile(r"https://kubernetes(\.default(\.svc(\.cluster\.local\.?)?)?)?")
# For each module, the name of its package and the lowest version that works. Ubuntu 22.04 has these
# versions or newer ones.
LOWEST = {
    "kubernetes": ("kubernetes", "12.0.1"),
    "requests": ("requests", "2.25.1"),
    "urllib3": ("urllib3", "1.26.5"),
    "websocket": ("websocket-client", "1.2.3"),
    "yaml": ("PyYAML", "5.3.1"),
}


def token_in(settings: SignInSettings) -> str:
    return settings.token or settings.token_storage_path


def methods_by_cluster(
    settings: SignInSettings, contexts: tuple[str, ...] = ()
) -> dict[str, SignInMethod]:
    """Name each cluster, and say how to reach it. The first way of signing in that is set wins."""
    if settings.config_file:
        return _from_kubeconfig(Kubeconfig(settings.config_file), contexts)
    by_token = settings.url or token_in(settings)
    if contexts and (by_token or settings.env == "incluster"):
        raise BadSetting("contexts: these are names in a kubeconfig. Set config_file.")
    if by_token:
        return _from_url(settings)
    if settings.env == "incluster":
        return _from_service_account()
    named, usual = os.environ.get("KUBECONFIG"), os.path.expanduser("~/.kube/config")
    in_a_pod = bool(_variables(SERVICE_VARIABLES))
    if named or contexts or os.path.exists(usual):
        default = Kubeconfig(named or usual)
        # kubectl config set-context can leave a file with no cluster. In a pod, kubectl then uses
        # the service account, and so do we.
        if default.has_clusters or contexts or not in_a_pod:
            return _from_kubeconfig(default, contexts)
    if in_a_pod:
        return _from_service_account()
    raise BadCredentials(
        f"No credentials: there is no {usual}, and no KUBERNETES_SERVICE_HOST as in a pod. "
        "Set config_file, or url and a token."
    )


def for_steps(listed: SignInMethod, settings: Source) -> SignInMethod:
    """How steps sign in to a cluster that the source has listed.

    They use the source's account, unless Default attributes name another kubeconfig for them.
    """
    if not (kubeconfig := as_text(settings.attributes.get(CONFIG_FILE))):
        return listed
    return SignInMethod(
        kubeconfig,
        context=listed.context if settings.contexts else "",
        server=listed.server or listed.url,
        environment=listed.environment | _variables(HELPER_VARIABLES),
    )


def for_routes(
    methods: Mapping[str, SignInMethod], settings: Source
) -> dict[str, dict[Route, SignInMethod]]:
    """For each cluster, how to sign in for each route.

    A route is a context in the steps' kubeconfig.
    """
    found: dict[str, dict[Route, SignInMethod]] = {cluster: {} for cluster in methods}
    for route in settings.routes:
        for cluster, listed in methods.items():
            if not (paths := for_steps(listed, settings).kubeconfig):
                raise BadSetting("routes: these name contexts of a kubeconfig. Set config_file.")
            if route.context not in (kubeconfig := Kubeconfig(paths)).contexts:
                raise BadSetting(f"routes: {kubeconfig.paths} has no context {route.context}.")
            if is_listed_server(listed, kubeconfig.server(route.context)):
                found[cluster][route] = _by_context(kubeconfig, route.context)
        if not any(route in routes for routes in found.values()):
            raise BadSetting(
                f"routes: the context {route.context} reaches {kubeconfig.server(route.context)}, "
                "which is not where the pods are listed from."
            )
    return found


def _from_url(settings: SignInSettings) -> dict[str, SignInMethod]:
    if not settings.url:
        raise BadCredentials("A token is set, but no url to send it to. Set url, or clear it.")
    if not token_in(settings):
        reader = "the project" if isinstance(settings, Source) else "this job's user"
        raise BadCredentials(
            "url is set, but no token arrived. Set token or token_storage_path. If it is set, "
            f"check that the key exists and that an ACL lets {reader} read it."
        )
    method = SignInMethod(
        url=settings.url,
        ca_file=settings.ssl_ca_cert and absolute(settings.ssl_ca_cert),
        insecure=not settings.verify_ssl,
        environment=_proxy_variable(settings.url),
    )
    return {sanitize(urlsplit(settings.url).hostname or ""): method}


def _from_service_account() -> dict[str, SignInMethod]:
    environment = _variables(SERVICE_VARIABLES)
    host = environment.get("KUBERNETES_SERVICE_HOST", "this pod's cluster")
    return {host: SignInMethod(in_cluster=True, environment=environment)}


def _from_kubeconfig(kubeconfig: Kubeconfig, wanted: tuple[str, ...]) -> dict[str, SignInMethod]:
    names = _aliases(kubeconfig.contexts, wanted) or {kubeconfig.current_context: ""}
    found: dict[str, SignInMethod] = {}
    servers: dict[str, str] = {}
    for context, alias in names.items():
        name, server = sanitize(alias or context), kubeconfig.server(context)
        if server in servers:
            raise BadSetting(
                f"contexts: {servers[server]} and {context} both reach {server}, so a job "
                "would run twice. Keep one, or give each a source of its own."
            )
        if name in found:
            raise BadSetting(f"contexts: two clusters are called {name}. Give one another alias.")
        servers[server], found[name] = context, _by_context(kubeconfig, context)
    return found


def _by_context(kubeconfig: Kubeconfig, context: str) -> SignInMethod:
    environment = _proxy_variable(server := kubeconfig.server(context))
    if "exec" in kubeconfig.user(context).fields:
        environment |= _variables(HELPER_VARIABLES)
    return SignInMethod(kubeconfig.paths, context, server, environment=environment)


def _aliases(known: list[str], wanted: tuple[str, ...]) -> dict[str, str]:
    """Map each context that the contexts setting selects to its alias, or to a blank."""
    aliases: dict[str, str] = {}
    for item in wanted:
        alias, pattern = "", item
        if "=" in item and item not in known:
            alias, pattern = (part.strip() for part in item.split("=", 1))
        matches = [pattern] if pattern in known else [c for c in known if fnmatchcase(c, pattern)]
        if not matches:
            raise BadSetting(
                f'contexts: nothing in the kubeconfig matches "{pattern}". '
                f"It has: {', '.join(known) or 'no contexts'}."
            )
        for context in matches:
            aliases[context] = alias or aliases.get(context, "")
    return aliases


def _variables(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def _proxy_variable(server: str) -> dict[str, str]:
    proxy = ambient_proxy(server)
    # The variable is copied into a node's attribute, so a proxy with a password is left out.
    return {f"{urlsplit(server).scheme}_proxy": proxy} if proxy and "@" not in proxy else {}


def sign_in(method: SignInMethod, token: str, deadline: Deadline) -> Credentials:
    """Read the credentials afresh, so that calling again renews those that have expired."""
    return _by_token(method, token) if method.url else _by_the_client(method, deadline)


def listed_server(method: SignInMethod) -> str:
    """The server that the pods were listed from. It is blank for the official plugin's nodes."""
    host, port = (method.environment.get(name, "") for name in SERVICE_VARIABLES)
    if host:
        return server_url(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    return method.server or method.url


def is_listed_server(method: SignInMethod, server: str) -> bool:
    is_own_cluster = SERVICE_VARIABLES[0] in method.environment and _OWN_CLUSTER.fullmatch(server)
    return listed_server(method) in ("", server) or bool(is_own_cluster)


def _by_the_client(method: SignInMethod, deadline: Deadline) -> Credentials:
    try:
        # Importing kubernetes is slow, so it is put off until here. A step with a token never needs
        # it.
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
    """The namespace that kubectl would use without -n."""
    if method.kubeconfig:
        return Kubeconfig(method.kubeconfig).namespace(method.context)
    return OWN_NAMESPACE.read_text().strip() if method.in_cluster else "default"


def check_versions() -> None:
    """Check just the packages that are loaded, since importing the others would take time."""
    for module, (package, lowest) in LOWEST.items():
        found = getattr(sys.modules.get(module), "__version__", lowest)
        if _numbers(found) < _numbers(lowest):
            raise MissingPackage(
                f"{sys.executable} has {package} {found}, but the plugin needs {lowest} or newer, "
                "so upgrade it, or name another Python in the interpreter setting."
            )


def check_packages(_arguments: list[str]) -> int:
    """Exit with a message if this Python lacks a package.

    check runs this in each Python it finds.
    """
    try:
        for module in LOWEST:
            import_module(module)
        check_versions()
    except (ImportError, MissingPackage) as error:
        command = f"{sys.executable} -m pip install -U kubernetes protobuf"
        sys.exit(f"{str(error).rstrip('.')}. To mend it: {command}")
    return 0


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
