"""Get credentials from a kubeconfig's context, from its credential helper, or from a pod.

If a kubeconfig gives several ways to sign in, the one that kubectl would take is taken.
"""

import atexit
import base64
import contextlib
import json
import os
import signal
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from threading import Lock
from urllib.parse import quote

from ..deadline import Deadline
from ..errors import BadCredentials
from ..text import Json, as_text, excerpt, read_time
from .credentials import Credentials, add_client_certificate, is_exposed, tls_context
from .kubeconfig import Faulty, Kubeconfig
from .loader import ConfigException, Configuration, KubeConfigLoader, load_incluster_config

IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
# The kubernetes package shares its temporary certificate files between loads. A second thread could
# be given the name of a file that the first has not written yet.
_ONE_LOAD_AT_A_TIME = Lock()
CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


def credentials_of(kubeconfig: Kubeconfig, context: str, deadline: Deadline) -> Credentials:
    server, user = kubeconfig.server(context), kubeconfig.user(context)
    cluster, account = kubeconfig.cluster(context).fields, dict(user.fields)
    if is_exposed(server, cluster.get("proxy-url")):
        # No token is sent over plain HTTP, so the kubeconfig user's ways of signing in are dropped.
        # Its fields for impersonation are kept, or a proxy that signs in for us would act with its
        # own full rights.
        account = {key: value for key, value in account.items() if key in IMPERSONATION}
    with kubeconfig.reading():
        # We run the helper ourselves. The kubernetes package would run it with no time limit.
        helper = account.pop("exec", None)
        if token := _token(account):
            account["token"] = token
            account.pop("auth-provider", None)
        elif account.get("auth-provider", {}).get("name") == "oidc":
            # This import is slow, and only an account that uses OIDC needs it.
            from .oidc import id_token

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
    # The kubernetes package keeps the token under a key that differs between its versions.
    return str(next(iter(loaded.api_key.values()), "")).strip()


def _token(account: Json) -> str:
    """The user's token. A tokenFile wins over an inline token, since the file is kept fresh."""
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


def with_helper(
    credentials: Credentials, helper: Json, cluster: Json, folder: Path, deadline: Deadline
) -> Credentials:
    """Run a credential helper in its kubeconfig's folder, and add its token or certificate."""
    output = _output_of(helper, _helper_environment(helper, cluster), folder, deadline)
    try:
        status = {key: value for key, value in json.loads(output)["status"].items() if value}
        token = status.get("token")
        if not token or "clientCertificateData" in status:
            with tempfile.NamedTemporaryFile("w") as pair:
                pair.write(f"{status['clientCertificateData']}\n{status['clientKeyData']}")
                pair.flush()
                add_client_certificate(credentials.tls, pair.name, None)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BadCredentials(
            f"The credential helper {helper['command']} gave neither a token nor a certificate. "
            "Run it as Rundeck's user: it must print an ExecCredential and nothing else."
        ) from None
    return replace(
        credentials,
        authorization=f"Bearer {token}".strip() if token else "",
        expires=read_time(status.get("expirationTimestamp")),
    )


def _helper_environment(helper: Json, cluster: Json) -> dict[str, str]:
    spec: Json = {"interactive": False}
    if helper.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": helper.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    return {
        # The helper does not get Rundeck's variables, which hold tokens and secure options.
        **{name: value for name, value in os.environ.items() if not name.startswith("RD_")},
        **{each["name"]: as_text(each.get("value")) for each in helper.get("env") or []},
        "KUBERNETES_EXEC_INFO": json.dumps(request, default=str),
    }


def _cluster_info(cluster: Json) -> Json:
    info = dict(cluster)
    extensions = {each["name"]: each["extension"] for each in info.pop("extensions", ())}
    if ca_file := info.pop("certificate-authority", None):
        data = base64.b64encode(Path(ca_file).read_bytes()).decode()
        info.setdefault("certificate-authority-data", data)
    return {**info, "config": extensions.get(CLUSTER_EXTENSION)}


def _output_of(helper: Json, variables: dict[str, str], folder: Path, deadline: Deadline) -> bytes:
    name = f"credential helper {helper['command']}"
    try:
        process = subprocess.Popen(
            [helper["command"], *map(str, helper.get("args") or [])],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        hint = excerpt(str(helper.get("installHint") or "")) or "Install it"
        raise BadCredentials(
            f"Cannot run the {name}: {error.strerror}. "
            f"{hint}, or give its full path in the kubeconfig."
        ) from None

    def kill() -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    # The program may exit while this thread still waits, as on a timeout or a kill. The helper must
    # not be left running then.
    atexit.register(kill)
    try:
        output, complaint = process.communicate(timeout=deadline.remaining())
    except subprocess.TimeoutExpired:
        kill()
        raise deadline.timed_out(f"the {name}") from None
    finally:
        atexit.unregister(kill)
    if process.returncode:
        raise BadCredentials(
            f"The {name} failed with exit code {process.returncode}: "
            f"{excerpt(complaint.decode(errors='replace'))}. Run it as Rundeck's user to see why."
        )
    return output
