"""Decide which clusters the settings mean, and how to reach each."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from ..errors import BadCredentials, BadSetting
from ..listed_by import CONFIG_FILE, SignInMethod
from ..routes import Route
from ..settings import SignInSettings, Source
from ..text import as_text, disarm
from .credentials import ambient_proxy
from .kubeconfig import Kubeconfig, absolute
from .sign_in import SERVICE_VARIABLES, is_listed_server

# Where a credential helper is, and which identity it takes. None of these holds a secret.
HELPER_VARIABLES = (
    *("PATH", "HOME", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"),
    *("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE"),
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AZURE_CONFIG_DIR", "AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"),
    "AZURE_AUTHORITY_HOST",
)


def token_in(settings: SignInSettings) -> str:
    return settings.token or settings.token_storage_path


def methods_by_cluster(
    settings: SignInSettings, contexts: tuple[str, ...] = ()
) -> dict[str, SignInMethod]:
    """Name each cluster, and say how to reach it. The first way that applies is taken."""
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
        # kubectl config set-context leaves a file with no cluster, and kubectl passes over it.
        if default.has_clusters or contexts or not in_a_pod:
            return _from_kubeconfig(default, contexts)
    if in_a_pod:
        return _from_service_account()
    raise BadCredentials(
        f"No credentials: there is no {usual}, and no KUBERNETES_SERVICE_HOST as in a pod. "
        "Set config_file, or url and a token."
    )


def for_steps(listed: SignInMethod, settings: Source) -> SignInMethod:
    """Default attributes may give steps a stronger account in the cluster that was listed."""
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
    """Each cluster's routes. They are contexts in the kubeconfig that its steps use."""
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
    return {disarm(urlsplit(settings.url).hostname or ""): method}


def _from_service_account() -> dict[str, SignInMethod]:
    environment = _variables(SERVICE_VARIABLES)
    host = environment.get("KUBERNETES_SERVICE_HOST", "this pod's cluster")
    return {host: SignInMethod(in_cluster=True, environment=environment)}


def _from_kubeconfig(kubeconfig: Kubeconfig, wanted: tuple[str, ...]) -> dict[str, SignInMethod]:
    names = _aliases(kubeconfig.contexts, wanted) or {kubeconfig.current_context: ""}
    found: dict[str, SignInMethod] = {}
    servers: dict[str, str] = {}
    for context, alias in names.items():
        name, server = disarm(alias or context), kubeconfig.server(context)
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
    """Each wanted context, with its alias if it has one."""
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
    # One with a password in it must not reach an attribute.
    return {f"{urlsplit(server).scheme}_proxy": proxy} if proxy and "@" not in proxy else {}
