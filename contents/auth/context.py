"""The credentials of a kubeconfig's context, or of a pod. Only this file imports kubernetes.

Where fields compete, kubectl's choice is made.
"""

from pathlib import Path
from threading import Lock
from urllib.parse import quote

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader

from ..deadline import Deadline
from ..errors import BadCredentials
from ..schema import Json
from .credentials import Credentials, is_exposed, tls_context
from .helper import with_helper
from .kubeconfig import Faulty, Kubeconfig
from .oidc import id_token

IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
# The client shares its temporary certificate files, and names one before it has written it.
_ONE_LOAD_AT_A_TIME = Lock()


def credentials_of(kubeconfig: Kubeconfig, context: str, deadline: Deadline) -> Credentials:
    server, user = kubeconfig.server(context), kubeconfig.user(context)
    cluster, account = kubeconfig.cluster(context).fields, dict(user.fields)
    if is_exposed(server, cluster.get("proxy-url")):
        # No token will be sent, so none is fetched. Impersonation only takes rights away.
        account = {key: value for key, value in account.items() if key in IMPERSONATION}
    with kubeconfig.reading():
        helper = account.pop("exec", None)  # Taken out, so that the client does not run it.
        if token := _token(account):
            account["token"] = token
            account.pop("auth-provider", None)
        elif account.get("auth-provider", {}).get("name") == "oidc":
            account["token"] = id_token(user, deadline)
            del account["auth-provider"]
        if "username" in account:
            account.setdefault("password", "")
        loaded = _loaded({**cluster, "server": server}, account)
        credentials = Credentials(
            server,
            tls_context(
                loaded.ssl_ca_cert,
                verify=loaded.verify_ssl and server.startswith("https:"),
                cert_file=loaded.cert_file,
                key_file=loaded.key_file,
            ),
            _authorization_in(loaded),
            server_name=cluster.get("tls-server-name"),
            proxy_url=cluster.get("proxy-url"),
            impersonation=_impersonation(account, context),
            compresses=not cluster.get("disable-compression"),
        )
        if credentials.authorization or loaded.cert_file or not helper:
            return credentials
        return with_helper(credentials, helper, cluster, Path(user.file).parent, deadline)


def of_service_account() -> Credentials:
    loaded = Configuration()
    try:
        load_incluster_config(loaded)
    except (ConfigException, OSError) as error:
        raise BadCredentials(
            f"Cannot sign in as the pod's service account: {error} "
            "Run Rundeck in a pod that mounts its token, or set config_file."
        ) from None
    tls = tls_context(loaded.ssl_ca_cert, verify=True)
    return Credentials(loaded.host, tls, _authorization_in(loaded))


def _authorization_in(loaded: Configuration) -> str:
    # The key that the client files it under has changed between versions.
    return str(next(iter(loaded.api_key.values()), "")).strip()


def _token(account: Json) -> str:
    """The file wins, since it is the one that is kept fresh."""
    inline, file = str(account.get("token", "")), account.get("tokenFile")
    try:
        return (Path(file).read_text("utf-8").strip() if file else "") or inline
    except OSError:
        if not inline:
            raise
        return inline


def _loaded(cluster: Json, account: Json) -> Configuration:
    config = {
        "contexts": [{"name": "this", "context": {"cluster": "this", "user": "this"}}],
        "clusters": [{"name": "this", "cluster": cluster}],
        "users": [{"name": "this", "user": account}],
    }
    loaded = Configuration()
    try:
        with _ONE_LOAD_AT_A_TIME:
            KubeConfigLoader(config, "this").load_and_set(loaded)
    except ConfigException as error:
        raise Faulty(str(error)) from None
    return loaded


def _impersonation(account: Json, context: str) -> tuple[tuple[str, str], ...]:
    values = {
        "User": [account["as"]] if "as" in account else [],
        "Uid": [account["as-uid"]] if "as-uid" in account else [],
        "Group": account.get("as-groups", []),
        **{f"Extra-{quote(k, safe='')}": v for k, v in account.get("as-user-extra", {}).items()},
    }
    if not all(isinstance(each, list) for each in values.values()):
        raise TypeError
    headers = tuple((f"Impersonate-{name}", str(v)) for name in values for v in values[name])
    if headers and "as" not in account:
        raise BadCredentials(
            f"The context {context} impersonates a group, a UID or extra fields, but no user. "
            "Add as to its user in the kubeconfig."
        )
    if not all(value.strip() and value.isprintable() for _, value in headers):
        raise ValueError
    return headers
