"""Give what went wrong with a cluster its way out, and its exit code."""

from ..api import errors as api
from ..deadline import TimedOut
from ..errors import (
    BadCredentials,
    BadSetting,
    ClusterFailed,
    Failure,
    NotAPodList,
    NotPermitted,
    Unreachable,
)

EXPECTED = (Failure, api.ApiError, TimedOut, ClusterFailed)
CHECK_THE_ADDRESS = "Check that this is the API server's address."
NOT_SIGNED_IN = (
    "No credentials were sent, because others could read them over http://. "
    "Give the server's https:// address."
)


def advise(error: BaseException | None) -> Failure:
    match error:
        case Failure():
            return error
        case ClusterFailed():
            failure = advise(error.__cause__)
            return type(failure)(f"Cluster {error}: {failure}")
        case api.KeptFailing():
            return advise(error.__cause__)
        case api.Unauthorized(was_exposed=True):
            return BadCredentials(f"{error}. {NOT_SIGNED_IN}")
        case api.Forbidden(was_exposed=True):
            return NotPermitted(f"{_of_status(error)} {NOT_SIGNED_IN}")
        case api.StatusError():
            return _of_status(error)
        case TimedOut():
            return Unreachable(
                f"Timeout: {error}. Check that it answers. "
                "A source of many pods may need a higher timeout."
            )
        case api.TlsError():
            return Unreachable(
                f"{error}. Check the address, and set the cluster's CA: "
                "ssl_ca_cert, or certificate-authority in a kubeconfig."
            )
        case api.NetworkError():
            return Unreachable(f"{error}. Check the address and the network.")
        case api.CutOff():
            return Unreachable(f"{error}. Check any proxy.")
        case api.TooLarge():
            return NotAPodList(f"{error}. Check that it is a pod list, and select fewer pods.")
        case api.UnexpectedReply():
            return NotAPodList(f"{error}. {CHECK_THE_ADDRESS}")
    return Unreachable(f"{error}.")


def _of_status(error: api.StatusError) -> Failure:
    server, answer = error.server, error.answer
    match error:
        case api.Unauthorized():
            return BadCredentials(
                f"{server} did not accept the credentials ({answer}). They may be expired, "
                "for another cluster, or still in base64 as a Secret holds them."
            )
        # A quota or an admission rule forbids a write that RBAC allows.
        case api.Forbidden(verb="create" | "update" | "patch") if (
            f"cannot {error.verb} resource" not in error.said
        ):
            return NotPermitted(f"{server} did not admit the {error.resource.kind} ({answer}).")
        case api.Forbidden():
            return NotPermitted(
                f"Forbidden by {server} ({answer}). Grant {permission(error)}. "
                "examples/rbac.yaml has the role, and shows how to bind it."
            )
        case api.ServerTrouble():
            return Unreachable(f"{server} keeps failing ({answer}). Check the API server's health.")
        case api.Gone(verb="list"):
            return Unreachable(
                f"{server} keeps dropping the list before its last page ({answer}). "
                "Select fewer pods, or turn on from_cache."
            )
        case api.Invalid(verb="list") if error.said:
            return BadSetting(
                f"{server} refused the request ({answer}). Write label_selector, "
                "field_selector and namespace_selector as key=value,key!=value."
            )
        case api.Invalid() | api.NotFound() | api.Conflict() if error.verb != "list":
            return BadSetting(
                f"{server} refused to {error.verb} the {error.resource.kind} ({answer})."
            )
    kind = "a redirect, which is never followed" if isinstance(error, api.Redirect) else "an error"
    return NotAPodList(f"{server} answered with {kind} ({answer}). {CHECK_THE_ADDRESS}")


def permission(error: api.StatusError) -> str:
    resource = error.resource
    # A WebSocket opens with a GET, and from Kubernetes 1.35 needs "create" as well.
    verbs = (
        '"get" and "create"' if resource.subresource in ("exec", "attach") else f'"{error.verb}"'
    )
    if resource.namespace:
        scope = f"in the namespace {resource.namespace}"
    elif resource.kind in ("Namespace", "Node"):
        scope = "with a ClusterRole"
    else:
        scope = "with a ClusterRole (or set namespace_filter, for a Role)"
    return f'{verbs} on "{resource.in_a_role}" {scope}'
