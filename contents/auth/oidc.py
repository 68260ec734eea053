"""Renew the expired ID token of kubectl's oidc auth-provider, and save it in the kubeconfig.

This is the only time that the plugin writes to a kubeconfig. It has to, because an issuer may
accept each refresh token only once.
"""

import base64
import fcntl
import json
import os
import ssl
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import requests
import yaml
from requests.adapters import HTTPAdapter

from ..deadline import Deadline
from ..errors import BadCredentials
from ..text import Json, excerpt
from ..whole_file import replacing
from .credentials import ambient_proxy, is_exposed, tls_context
from .kubeconfig import Entry

EARLY_SECONDS = 10
REQUEST_SECONDS = 30


def id_token(user: Entry, deadline: Deadline) -> str:
    if _is_fresh(token := (user.fields["auth-provider"].get("config") or {}).get("id-token")):
        return str(token)
    # Python waits for a pool's thread before it exits. So a timeout cannot end the program after
    # the old refresh token is used up and before the new one is saved.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_renewed, Path(user.file).resolve(), user.name, deadline).result()


def _is_fresh(token: object) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(str(token).split(".")[1] + "=="))
        return bool(claims.get("exp", float("inf")) > time.time() + EARLY_SECONDS)
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _renewed(file: Path, user: str, deadline: Deadline) -> str:
    # The folder is locked and not the file, because saving replaces the file with a new one.
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        data = file.read_bytes()
        # The file is edited as YAML nodes, so that all other values keep their spelling.
        document: Any = next(yaml.compose_all(_untabbed(data), yaml.SafeLoader))
        entry = next(e for e in _child(document, "users").value if _child(e, "name").value == user)
        config = _child(entry, "user", "auth-provider", "config")
        old = yaml.safe_load(yaml.serialize(config))
        if _is_fresh(old.get("id-token")):
            return str(old["id-token"])
        # Before the refresh token is used up, prove by a real write that the file can be saved. Its
        # permissions are no proof: a file that is mounted by itself cannot be replaced.
        _save(file, data, "so it was not renewed")
        new = _exchange(old, deadline)
        config.value = [pair for pair in config.value if pair[0].value not in new]
        config.value += [(_scalar(key), _scalar(value)) for key, value in new.items()]
        text = yaml.serialize(document, width=10**6)
        _save(file, text.encode(), "and you may have to sign in to its issuer again")
        return new["id-token"]
    except yaml.YAMLError:
        raise ValueError from None  # YAML's own message would quote the file, which holds tokens.
    finally:
        os.close(folder)


def _save(file: Path, data: bytes, consequence: str) -> None:
    try:
        with replacing(file) as output:
            output.write(data)
    except OSError as error:
        raise BadCredentials(
            f"The OIDC token has expired. A new one cannot be saved in {file} ({error.strerror}), "
            f"{consequence}. Keep the kubeconfig in a folder that Rundeck's user can write."
        ) from None


def _exchange(config: Json, deadline: Deadline) -> dict[str, str]:
    session = requests.Session()
    session.trust_env = False  # Otherwise requests would send a login from .netrc to the issuer.
    session.mount("https://", _CaAdapter(_issuers_tls(config)))

    def ask(url: str, form: Json | None = None, auth: Any = None) -> requests.Response:
        if is_exposed(url):
            raise ValueError(f"others could read a refresh token on its way to {url}")
        return session.request(
            "POST" if form else "GET",
            url,
            data=form,
            auth=auth,
            proxies={"all": ambient_proxy(url) or ""},
            timeout=min(REQUEST_SECONDS, deadline.remaining() + 1),
            allow_redirects=not form,
        )

    try:
        issuer, refresh_token = config["idp-issuer-url"].rstrip("/"), config["refresh-token"]
        replies = [ask(f"{issuer}/.well-known/openid-configuration")]
        if replies[0].ok:
            endpoint = replies[0].json()["token_endpoint"]
            form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
            client = {
                "client_id": config["client-id"],
                "client_secret": config.get("client-secret"),
            }
            basic = tuple(quote_plus(str(value or "")) for value in client.values())
            replies = [ask(endpoint, form, basic)]
            if not replies[0].ok:
                # Some issuers ignore basic authentication, and want the client's id in the form.
                replies.append(ask(endpoint, form | {k: v for k, v in client.items() if v}))
        if replies[-1].status_code < HTTPStatus.MULTIPLE_CHOICES:
            tokens = replies[-1].json()
            refresh_token = tokens.get("refresh_token") or refresh_token
            return {"id-token": str(tokens["id_token"]), "refresh-token": str(refresh_token)}
        # Some issuers quote the refresh token in their refusal, and it must not reach the log.
        cause = ", then ".join(dict.fromkeys(map(_refusal, replies)))
        cause = cause.replace(refresh_token, "[token]")
    except KeyError as error:
        cause = f"there is no {error.args[0]}"
    except requests.exceptions.InvalidURL:  # This error's own message may quote a proxy's password.
        cause = "the address of the issuer or of the proxy is malformed"
    except (OSError, ValueError, TypeError) as error:
        cause = str(error)
    raise BadCredentials(
        f"The kubeconfig's oidc auth-provider cannot renew its token: {excerpt(cause)}. "
        "Check idp-issuer-url and idp-certificate-authority, or sign in to the issuer again."
    )


def _refusal(reply: requests.Response) -> str:
    with suppress(ValueError, LookupError, TypeError):
        said = reply.json()
        reason = ": ".join(filter(None, (said["error"], said.get("error_description"))))
        return f"HTTP {reply.status_code} ({reason})"
    return f"HTTP {reply.status_code}"


def _issuers_tls(config: Json) -> ssl.SSLContext:
    if not (data := config.get("idp-certificate-authority-data")):
        return tls_context(config.get("idp-certificate-authority"), verify=True)
    with tempfile.NamedTemporaryFile(buffering=0) as ca_file:
        ca_file.write(base64.b64decode(data))
        return tls_context(ca_file.name, verify=True)


class _CaAdapter(HTTPAdapter):
    """Make requests trust the same certificates as kubectl.

    By itself, requests ignores the system's CAs, and refuses a CA that is not a root.
    """

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__()
        self._tls = tls

    def cert_verify(self, conn: Any, url: str, verify: object, cert: object) -> None:
        conn.conn_kw["ssl_context"] = self._tls


def _untabbed(data: bytes) -> bytes:
    """Make a JSON kubeconfig readable as YAML, which does not allow tabs for indenting."""
    return data.replace(b"\t", b" ") if data.lstrip().startswith(b"{") else data


def _child(node: Any, *path: str) -> Any:
    for name in path:
        node = {key.value: value for key, value in node.value}[name]
    return node


def _scalar(text: str) -> yaml.ScalarNode:
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style='"')
