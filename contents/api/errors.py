"""What can go wrong with a request. A message states the fact, and providers add the advice."""

import json
import re
from collections.abc import Mapping
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime

from ..auth.credentials import Credentials
from ..deadline import TimedOut
from ..text import excerpt
from . import protobuf
from .resource import Resource


class ApiError(Exception):
    pass


class Transient(ApiError):
    """It may not happen again. If the request was a write, it may have taken effect."""

    retry_after: float = 0


class KeptFailing(ApiError):
    """Every try failed. The cause is the last failure."""


class NetworkError(Transient):
    pass


class CutOff(Transient):
    pass


class TlsError(ApiError):
    pass


class TooLarge(ApiError):
    pass


class UnexpectedReply(ApiError):
    pass


class StatusError(ApiError):
    # The request went over plain HTTP, and so without credentials.
    was_exposed = False

    def __init__(self, server: str, verb: str, resource: Resource, status: int, said: str) -> None:
        self.server, self.verb, self.resource, self.said = server, verb, resource, said
        self.status = status
        self.answer = f"HTTP {status}: {said}" if said else f"HTTP {status}"
        super().__init__(f"{server} answered {self.answer}")


class Redirect(StatusError):
    pass


class Invalid(StatusError):
    pass


class Unauthorized(StatusError):
    pass


class Forbidden(StatusError):
    pass


class NotFound(StatusError):
    pass


class Conflict(StatusError):
    pass


class Gone(StatusError):
    pass


class ServerTrouble(StatusError, Transient):
    pass


class Restarting(Forbidden, Transient):
    """An API server that has just started refuses everyone until it has read the roles."""


# What an outage looks like, whether or not the request was tried again.
OUTAGE = (Transient, KeptFailing, TimedOut)
_BY_STATUS: dict[int, type[StatusError]] = {
    **dict.fromkeys(range(300, 400), Redirect),
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
    422: Invalid,
    **dict.fromkeys((429, *range(500, 600)), ServerTrouble),
}


def is_refusal(error: ApiError) -> bool:
    """Whether the server was reached, but would not or could not give what was asked for."""
    last = error.__cause__ if isinstance(error, KeptFailing) else error
    return isinstance(last, StatusError | UnexpectedReply)


def status_error(
    credentials: Credentials,
    verb: str,
    resource: Resource,
    status: int,
    headers: Mapping[str, str],
    body: bytes,
) -> StatusError:
    said = excerpt(credentials.redact(_message_in(body)))
    anonymous = status == 403 and "system:anonymous" in said
    kind = Unauthorized if anonymous else _BY_STATUS.get(status, StatusError)
    error = kind(credentials.server, verb, resource, status, said)
    error.was_exposed = credentials.is_exposed
    if isinstance(error, ServerTrouble):
        error.retry_after = _retry_after(headers.get("retry-after", ""))
    return error


def network_error(credentials: Credentials, error: BaseException) -> ApiError:
    # The libraries wrap the socket's own error, which says it best.
    while (cause := error.__cause__ or error.__context__) and not isinstance(cause, ApiError):
        error = cause
    # A proxy's address may hold a password.
    said = excerpt(re.sub(r"//\S*@", "//", credentials.redact(str(error)))) or type(error).__name__
    if re.search(r"\[SSL: (?!UNEXPECTED_EOF)", said):
        return TlsError(f"TLS failed with {credentials.server}: {said}")
    return NetworkError(f"Cannot reach {credentials.server}: {said}")


def _message_in(body: bytes) -> str:
    """The message of a Kubernetes Status, or plain text. HTML would say nothing useful."""
    try:
        if body.startswith(protobuf.MAGIC):
            return protobuf.status_message(body)
        return str(json.loads(body)["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        is_marked_up = body.lstrip()[:1] in (b"<", b"{", b"[")
        return "" if is_marked_up else body.decode(errors="replace")


def _retry_after(header: str) -> float:
    try:
        if header.isdecimal():
            return float(header)
        return (parsedate_to_datetime(header) - datetime.now(timezone.utc)).total_seconds()
    except (ValueError, TypeError):
        return 0
