"""What a one-off pod's status says of its command."""

import re

from ..step.outcome import PERHAPS_INTERRUPTED, SIGKILLED, UNKNOWN, Outcome, Result
from ..step.why_not_up import why_not_up
from ..text import excerpt, items
from ..workloads.not_yet import NotYet, Stuck
from ..workloads.pod import WORKERS, Pod
from ..workloads.workload import has_finished

# one-off.sh keeps this text in the pod's termination message until it starts the command.
NEVER_STARTED = "kubernetes-workloads-never-started"
NEVER_RECEIVED = "never received its command"
OUT_OF_TIME = "kubernetes-workloads-out-of-time"
_ENDED = re.compile(r"kubernetes-workloads-ended ([0-9]{1,3})\b")
HOPELESS = ("InvalidImageName", "ErrImageNeverPull")


def check_started(pod: Pod, container: str) -> None:
    """Return if the container runs or has run. Otherwise raise NotYet or Stuck with the reason."""
    if has_run(pod, container):
        return
    cause = why_not_up(pod)
    if any(each.id or each.name in cause.split() for each in pod.init_containers):
        names = ", ".join(each.name for each in pod.init_containers)
        cause += f" (skip_containers can leave out any of: {names})"
    waits = (each.waiting_for for each in pod.all_containers)
    if has_finished(pod) or any(wait and wait.reason in HOPELESS for wait in waits):
        raise Stuck(f"The one-off pod {pod.name} {cause}", pod=pod)
    raise NotYet(f"the one-off pod {pod.name} to start", f"it {cause}", pod)


def workers(pod: Pod, container: str) -> list[str]:
    """The containers whose exit codes count, with the main one first."""
    return list(dict.fromkeys([container, *items(pod.annotations.get(WORKERS, ""))]))


def has_run(pod: Pod, container: str) -> bool:
    # A container is reported as terminated with no id in two cases: the kubelet never made it, or
    # has lost it, as in an eviction. Only a container that was lost also reports an earlier run.
    return any(
        found.ran_before or (found.id and found.state in ("running", "terminated"))
        for found in filter(None, map(pod.container, workers(pod, container)))
    )


def has_ended(pod: Pod, container: str) -> bool:
    found = map(pod.container, workers(pod, container))
    return has_finished(pod) or all(each and each.state == "terminated" for each in found)


def why_never_started(pod: Pod | None, container: str, has_started: bool = False) -> str | None:
    """Why the command of a pod that has ended never began, or None if it may have begun."""
    if not pod:
        return None
    if not (has_started or has_run(pod, container)):
        return why_not_up(pod) if not pod.host_name or _is_the_kubelets_last_word(pod) else None
    if not (ended := (found := pod.container(container)) and found.termination):
        return None
    if (said := ended.message or "").startswith(NEVER_STARTED):
        cause = excerpt(said.removeprefix(NEVER_STARTED))
        return f"{NEVER_RECEIVED} ({cause})" if cause else NEVER_RECEIVED
    if ended.reason in ("StartError", "ContainerCannotRun") and len(workers(pod, container)) == 1:
        return (
            f"cannot start its program ({excerpt(said)}). "
            "An image with no shell needs shell=none, or --shell none"
        )
    return None


def _is_the_kubelets_last_word(pod: Pod) -> bool:
    """Whether the kubelet itself has reported that the pod is over.

    Any other status may be out of date: on a Kubernetes Node that is cut off, a pod may be running
    although its status says that it waits.
    """
    endings = (each.termination for each in pod.all_containers)
    return has_finished(pod) and bool(pod.failure or any(e and e.exit_code for e in endings))


def own_ending(pod: Pod | None, container: str) -> Result | None:
    """How the command ended, if it ended by itself before anything began to stop its pod."""
    ended = (found := pod and pod.container(container)) and found.termination
    said = _ENDED.match(ended.message or "") if ended else None
    return Result.of_exit_code(int(said[1]), ended.seconds) if ended and said else None


def result_of(pod: Pod | None, container: str) -> Result:
    """How a command ended, by its pod's last state. Of several containers, the worst counts."""
    names = workers(pod, container) if pod else [container]
    results = [_result_in(pod, name) for name in names]
    worst = max(results, key=lambda each: (each.outcome in UNKNOWN, bool(each.exit_code)))
    found = pod and pod.container(container)
    return worst._replace(digest=found.digest if found else "")


def _out_of_time(limit: str) -> Result:
    return Result(Outcome.KILLED, cause=f"The command reached its {limit}, and was ended.")


def _result_in(pod: Pod | None, container: str) -> Result:
    if result := own_ending(pod, container):
        return result
    # The kubelet may report the missed deadline before it reports that the container has ended.
    if pod and pod.failure and pod.failure.reason == "DeadlineExceeded":
        return _out_of_time("time_limit or activeDeadlineSeconds")
    found = pod.container(container) if pod else None
    ended = found.termination if found and found.state == "terminated" else None
    if not (pod and ended):
        what = why_not_up(pod) if pod and pod.failure else "was stopped"
        return Result(Outcome.DIED, cause=f"The one-off pod {what}, and gave no exit code.")
    code = ended.exit_code
    if "OOMKilled" in (ended.reason, ended.message) and code:
        cause = "The command ran out of memory (OOMKilled). Give it more, with the memory setting."
        return Result(Outcome.DIED, code, cause)
    if (ended.message or "").startswith(OUT_OF_TIME):
        return _out_of_time("time_limit")
    is_stopped = pod.deleting or pod.failure
    is_interrupted = is_stopped and code in PERHAPS_INTERRUPTED
    # "Unknown" is the runtime's reason for a container that it has lost, as in a reboot. Its exit
    # code then says nothing about the command.
    if is_interrupted or code == SIGKILLED or ended.reason == "Unknown" or not 0 <= code < 256:
        cause = why_not_up(pod) if is_stopped else f"ended with exit code {code}"
        return Result(Outcome.DIED, code, f"The one-off pod {pod.name} {cause}.")
    return Result.of_exit_code(code, ended.seconds)
