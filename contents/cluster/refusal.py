"""Turn what went wrong with a request into the failure that it means."""

import json
import re
from collections.abc import Mapping
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime

from ..errors import BadCredentials, BadSetting, Forbidden, NotAPodList, Unreachable
from ..text import excerpt
from .deadline import Transient
from .login import Login


class Expired(Exception):
    """The server no longer has the list that a continue token belongs to."""


def of_reply(
    login: Login, status: int, headers: Mapping[str, str], body: bytes, permission: str
) -> Exception:
    server, said = login.server, excerpt(login.redact(message_in(body)))
    answer = f"HTTP {status}: {said}" if said else f"HTTP {status}"
    if status == 401 or (status == 403 and "system:anonymous" in said):
        return BadCredentials(
            f"{server} did not accept the credentials ({answer}). "
            "They may be expired, for another cluster, or still in base64 as a Secret holds them."
        )
    if status == 403:
        return Forbidden(
            f"Forbidden by {server} ({answer}). Grant {permission}. "
            "examples/rbac.yaml has the role, and shows how to bind it."
        )
    if status == 429 or status >= 500:
        return Transient(
            f"{server} keeps failing ({answer}). Check the API server's health.",
            _retry_after(headers.get("retry-after", "")),
        )
    if status == 410:
        return Expired()
    if status in (400, 422) and said:
        return BadSetting(
            f"{server} refused the request ({answer}). "
            "Write label_selector, field_selector and namespace_selector as key=value,key!=value."
        )
    kind = "a redirect, which is never followed" if 300 <= status < 400 else "an error"
    return NotAPodList(
        f"{server} answered with {kind} ({answer}). Check that this is the API server's address."
    )


def of_network(login: Login, error: BaseException) -> Exception:
    while cause := error.__cause__ or error.__context__:
        error = cause
    # A proxy's address may hold a password.
    said = excerpt(re.sub(r"//\S*@", "//", login.redact(str(error)))) or type(error).__name__
    if re.search(r"\[SSL: (?!UNEXPECTED_EOF)", said):
        return Unreachable(
            f"TLS failed with {login.server}: {said}. Check the address, and set the cluster's "
            "CA: ssl_ca_cert, or certificate-authority in a kubeconfig."
        )
    return Transient(f"Cannot reach {login.server}: {said}. Check the address and the network.")


def message_in(body: bytes) -> str:
    """The message of a Kubernetes Status. A proxy's HTML would say nothing useful."""
    try:
        return str(json.loads(body)["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _retry_after(header: str) -> float:
    try:
        if header.isdecimal():
            return float(header)
        return (parsedate_to_datetime(header) - datetime.now(timezone.utc)).total_seconds()
    except (ValueError, TypeError):
        return 0
