"""kubectl's oidc auth-provider: renew an expired ID token, and save the new pair.

An issuer may accept a refresh token only once, so this is the one write to a kubeconfig.
"""

import base64
import fcntl
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import yaml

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
    # Exiting waits for a pool's thread, so no token is spent and then lost.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_renewed, Path(user.file).resolve(), user.name, deadline).result()


def _is_fresh(token: object) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(str(token).split(".")[1] + "=="))
        return bool(claims.get("exp", float("inf")) > time.time() + EARLY_SECONDS)
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _renewed(file: Path, user: str, deadline: Deadline) -> str:
    # The file itself is replaced, so it is the folder that steps and sources take turns at.
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        data = file.read_bytes()
        # Nodes rather than values, so that all else is written back as it was spelt.
        document: Any = next(yaml.compose_all(_untabbed(data), yaml.SafeLoader))
        entry = next(e for e in _child(document, "users").value if _child(e, "name").value == user)
        config = _child(entry, "user", "auth-provider", "config")
        old = yaml.safe_load(yaml.serialize(config))
        if _is_fresh(old.get("id-token")):
            return str(old["id-token"])
        # Only a real write is proof: a file that is mounted by itself, for one, cannot be replaced.
        _save(file, data, "so it was not renewed")
        new = _exchange(old, deadline)
        config.value = [pair for pair in config.value if pair[0].value not in new]
        config.value += [(_scalar(key), _scalar(value)) for key, value in new.items()]
        text = yaml.serialize(document, width=10**6)
        _save(file, text.encode(), "and you may have to sign in to its issuer again")
        return new["id-token"]
    except yaml.YAMLError:
        raise ValueError from None  # Its message would quote the file.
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
    if data := config.get("idp-certificate-authority-data"):
        with tempfile.NamedTemporaryFile(buffering=0) as ca_file:
            ca_file.write(base64.b64decode(data))
            tls = tls_context(ca_file.name, verify=True)
    else:
        tls = tls_context(config.get("idp-certificate-authority"), verify=True)

    def ask(url: str, form: Json | None = None, authorization: str = "") -> Any:
        if is_exposed(url):
            raise ValueError(f"others could read a refresh token on its way to {url}")
        request = Request(url, urlencode(form).encode() if form else None)
        if authorization:
            request.add_unredirected_header("Authorization", authorization)
        seconds = min(REQUEST_SECONDS, deadline.remaining() + 1)
        proxies = ProxyHandler(None if ambient_proxy(url) else {})
        opener = build_opener(proxies, HTTPSHandler(context=tls))
        with opener.open(request, timeout=seconds) as reply:
            return json.load(reply)

    refusals: list[str] = []
    try:
        issuer = config["idp-issuer-url"].rstrip("/")
        endpoint = ask(f"{issuer}/.well-known/openid-configuration")["token_endpoint"]
        form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
        client = {"client_id": config["client-id"], "client_secret": config.get("client-secret")}
        basic = ":".join(quote_plus(str(value or "")) for value in client.values())
        try:
            tokens = ask(endpoint, form, f"Basic {base64.b64encode(basic.encode()).decode()}")
        except HTTPError as refusal:
            refusals.append(_reason_in(refusal, config))
            # Some issuers take the client's name only in the form.
            tokens = ask(endpoint, form | {key: value for key, value in client.items() if value})
        refresh_token = tokens.get("refresh_token") or config["refresh-token"]
        return {"id-token": str(tokens["id_token"]), "refresh-token": str(refresh_token)}
    except KeyError as error:
        cause = f"there is no {error.args[0]}"
    except HTTPError as refusal:
        cause = excerpt(", then ".join(dict.fromkeys([*refusals, _reason_in(refusal, config)])))
    except (OSError, HTTPException, ValueError, TypeError) as error:
        cause = excerpt(str(error))
    raise BadCredentials(
        f"The kubeconfig's oidc auth-provider cannot renew its token: {cause}. "
        "Check idp-issuer-url and idp-certificate-authority, or sign in to the issuer again."
    )


def _untabbed(data: bytes) -> bytes:
    """JSON is YAML, except for the tabs that it may be indented with."""
    return data.replace(b"\t", b" ") if data.lstrip().startswith(b"{") else data


def _reason_in(refusal: HTTPError, config: Json) -> str:
    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError):
        said = json.load(refusal)
        reason = ": ".join(filter(None, (said["error"], said.get("error_description"))))
        # Some issuers repeat the token that they refuse.
        return f"{refusal} ({reason.replace(config['refresh-token'], '[token]')})"
    return str(refusal)


def _child(node: Any, *path: str) -> Any:
    for name in path:
        node = {key.value: value for key, value in node.value}[name]
    return node


def _scalar(text: str) -> yaml.ScalarNode:
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style='"')
