"""The resources that a request can name, and the errors that a request can meet.

Each error has an exit code, and a message that gives the way out.
"""

import json
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

import urllib3

from ..auth.credentials import Credentials
from ..deadline import TimedOut
from ..errors import BadCredentials, BadSetting, Failure, NotAPodList, NotPermitted, Unreachable
from ..text import excerpt
from ..workloads import protobuf

CHECK_THE_ADDRESS = "Check that this is the API server's address."
NOT_SIGNED_IN = (
    "No credentials were sent, because others could read them over http://. "
    "Give the server's https:// address."
)


class Resource(NamedTuple):
    """The address of a collection or an object in the API."""

    api_version: str
    kind: str
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    def at(self, namespace: str, name: str = "", subresource: str = "") -> "Resource":
        return self._replace(namespace=namespace, name=name, subresource=subresource)

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"

    @property
    def in_a_role(self) -> str:
        """The resource as RBAC rules name it, such as pods/exec."""
        return f"{self.plural}/{self.subresource}".rstrip("/")

    @property
    def path(self) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = ("namespaces", self.namespace) if self.namespace else ()
        parts = filter(None, (*scope, self.plural, self.name, self.subresource))
        return "/".join(["", root, self.api_version, *(quote(part, safe="") for part in parts)])


class ApiError(Exception):
    """A request has failed. The message only states the fact, and advise() adds the way out."""

    failure: type[Failure] = Unreachable
    advice = ""


class Transient(ApiError):
    """A failure that may not happen again. If the request was a write, it may have taken effect."""

    retry_after: float = 0


class KeptFailing(ApiError):
    """Every try has failed. The failure of the last try is this exception's __cause__."""


class NetworkError(Transient):
    advice = "Check the address and the network."


class CutOff(Transient):
    advice = "Check any proxy."

    def __init__(self, server: str) -> None:
        super().__init__(f"{server} keeps cutting off its reply")


class NotSent(NetworkError):
    """No connection was made, so the server has not seen the request."""


class TlsError(ApiError):
    advice = (
        "Check the address, and set the cluster's CA: "
        "ssl_ca_cert, or certificate-authority in a kubeconfig."
    )


class TooLarge(ApiError):
    failure, advice = NotAPodList, "Check that it is a pod list, and select fewer pods."


class UnexpectedReply(ApiError):
    failure, advice = NotAPodList, CHECK_THE_ADDRESS

    @classmethod
    def instead_of(cls, kind: str, server: str) -> "UnexpectedReply":
        return cls(f"{server} answered with something other than a {kind}, such as a login page")


class StatusError(ApiError):
    # Whether the request went over plain HTTP, in which case it carried no credentials.
    was_exposed = False

    def __init__(self, server: str, verb: str, resource: Resource, status: int, said: str) -> None:
        self.server, self.verb, self.resource, self.said = server, verb, resource, said
        self.status = status
        self.answer = f"HTTP {status}: {said}" if said else f"HTTP {status}"
        super().__init__(f"{server} answered {self.answer}")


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
    """A Forbidden from an API server that may have just started, and has not read its roles yet."""


# The errors that mean the cluster cannot be reached, whether or not the request was tried again.
OUTAGE = (Transient, KeptFailing, TimedOut)
# The errors that advise() can turn into a message. Any other exception is a bug.
EXPECTED = (Failure, ApiError, TimedOut)
_BY_STATUS: dict[int, type[StatusError]] = {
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
        with suppress(urllib3.exceptions.InvalidHeader):
            error.retry_after = urllib3.Retry().parse_retry_after(headers.get("retry-after", ""))
    return error


def network_error(credentials: Credentials, error: BaseException) -> ApiError:
    # The libraries wrap the socket's own error, which has the clearest message.
    while (cause := error.__cause__ or error.__context__) and not isinstance(cause, ApiError):
        error = cause
    # A proxy's address may hold a password, which is cut out of the message.
    said = excerpt(re.sub(r"//\S*@", "//", credentials.redact(str(error)))) or type(error).__name__
    if re.search(r"\[SSL: (?!UNEXPECTED_EOF)", said):
        return TlsError(f"TLS failed with {credentials.server}: {said}")
    kind = NotSent if isinstance(error, ConnectionRefusedError | socket.gaierror) else NetworkError
    return kind(f"Cannot reach {credentials.server}: {said}")


def _message_in(body: bytes) -> str:
    """The message in an error's body, if that is a Status or plain text.

    An HTML page gives a blank.
    """
    try:
        if body.startswith(protobuf.MAGIC):
            return protobuf.status_message(body)
        return str(json.loads(body)["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        is_marked_up = body.lstrip().startswith((b"<", b"{", b"["))
        return "" if is_marked_up else body.decode(errors="replace")


def advise(error: BaseException | None) -> Failure:
    match error:
        case Failure():
            return error
        case KeptFailing():
            return advise(error.__cause__)
        case Unauthorized(was_exposed=True):
            return BadCredentials(f"{error}. {NOT_SIGNED_IN}")
        case Forbidden(was_exposed=True):
            return NotPermitted(f"{_of_status(error)} {NOT_SIGNED_IN}")
        case StatusError():
            return _of_status(error)
        case TimedOut():
            return Unreachable(
                f"Timeout: {error}. Check that it answers. "
                "A source of many pods may need a higher timeout."
            )
        case ApiError(advice=advice) if advice:
            return error.failure(f"{error}. {advice}")
    return Unreachable(f"{error}.")


def _of_status(error: StatusError) -> Failure:
    server, answer, kind = error.server, error.answer, error.resource.kind
    match error:
        case Unauthorized():
            return BadCredentials(
                f"{server} did not accept the credentials ({answer}). They may be expired, "
                "for another cluster, or still in base64 as a Secret holds them."
            )
        # A write can be forbidden by a quota or an admission rule, although RBAC allows it. The
        # message must not advise a role then.
        case Forbidden(verb="create" | "update" | "patch") if (
            f"cannot {error.verb} resource" not in error.said
        ):
            return NotPermitted(f"{server} did not admit the {kind} ({answer}).")
        case Forbidden():
            return NotPermitted(
                f"Forbidden by {server} ({answer}). Grant {permission(error)}. "
                "examples/rbac.yaml has the role, and the check command shows how to bind it."
            )
        case ServerTrouble():
            return Unreachable(f"{server} keeps failing ({answer}). Check the API server's health.")
        case Gone(verb="list"):
            return Unreachable(
                f"{server} keeps dropping the list before its last page ({answer}). "
                "Select fewer pods, or turn on from_cache."
            )
        case Invalid(verb="list") if error.said:
            return BadSetting(
                f"{server} refused the request ({answer}). Write label_selector, "
                "field_selector and namespace_selector as key=value,key!=value."
            )
        case Invalid() | NotFound() | Conflict() if error.verb != "list":
            return BadSetting(f"{server} refused to {error.verb} the {kind} ({answer}).")
    what = "a redirect, which is never followed" if 300 <= error.status < 400 else "an error"
    return NotAPodList(f"{server} answered with {what} ({answer}). {CHECK_THE_ADDRESS}")


def permission(error: StatusError) -> str:
    resource = error.resource
    # A WebSocket opens with a GET, and from Kubernetes 1.35 needs "create" as well.
    is_a_stream = resource.subresource in ("exec", "attach")
    verbs = '"get" and "create"' if is_a_stream else f'"{error.verb}"'
    if resource.namespace:
        scope = f"in the namespace {resource.namespace}"
    elif resource.kind in ("Namespace", "Node"):
        scope = "with a ClusterRole"
    else:
        scope = "with a ClusterRole (or set namespace_filter, for a Role)"
    return f'{verbs} on "{resource.in_a_role}" {scope}'
