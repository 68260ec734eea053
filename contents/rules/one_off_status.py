"""What a one-off pod's status says of its command."""

from ..pod import Pod
from ..text import excerpt
from ..workload import has_finished
from .history import SIGKILLED, SIGTERMED, Outcome, Result
from .not_yet import NotYet, Stuck
from .reasons import why_not_up

# one-off.sh keeps this in the termination message until it starts the command.
NEVER_STARTED = "kubernetes-workloads-never-started"
HOPELESS = ("InvalidImageName", "ErrImageNeverPull")


def check_started(pod: Pod, container: str) -> None:
    """Raise unless the container runs or has run."""
    if has_run(pod, container):
        return
    waits = (each.waiting_for for each in (*pod.init_containers, *pod.containers))
    if has_finished(pod) or any(wait and wait.reason in HOPELESS for wait in waits):
        raise Stuck(f"The one-off pod {pod.name} {why_not_up(pod)}", pod=pod)
    raise NotYet(f"the one-off pod {pod.name} to start", f"it {why_not_up(pod)}", pod)


def has_run(pod: Pod, container: str) -> bool:
    # The kubelet reports an end with no id both for a container that it never made and for one
    # that it has lost, as in an eviction. Only the second has an earlier run.
    if not (found := pod.container(container)):
        return False
    return found.ran_before or bool(found.id and found.state in ("running", "terminated"))


def has_ended(pod: Pod, container: str) -> bool:
    found = pod.container(container)
    return has_finished(pod) or (found is not None and found.state == "terminated")


def why_never_started(pod: Pod, container: str, *, was_seen_running: bool = False) -> str | None:
    """For a pod that has ended or been deleted: the cause, if the command provably never began."""
    if not (was_seen_running or has_run(pod, container)):
        return why_not_up(pod) if not pod.host_name or _is_the_kubelets_last_word(pod) else None
    if not (ended := (found := pod.container(container)) and found.termination):
        return None
    if (said := ended.message or "").startswith(NEVER_STARTED):
        cause = excerpt(said.removeprefix(NEVER_STARTED)) or ended.reason
        return f"never received its command ({cause})"
    if ended.reason in ("StartError", "ContainerCannotRun"):
        return (
            f"cannot start its program ({excerpt(said)}). An image with no shell needs shell=none"
        )
    return None


def _is_the_kubelets_last_word(pod: Pod) -> bool:
    """On a Kubernetes Node that is cut off, a pod may run although its status says it waits."""
    endings = (each.termination for each in (*pod.init_containers, *pod.containers))
    return has_finished(pod) and bool(pod.failure or any(e and e.exit_code for e in endings))


def result_of(pod: Pod | None, container: str) -> Result:
    """For a pod whose command may have started, as it was last seen."""
    found = pod.container(container) if pod else None
    ended = found.termination if found and found.state == "terminated" else None
    if not (pod and ended):
        return Result(Outcome.DIED, note="The one-off pod was stopped, and gave no exit code.")
    code = ended.exit_code
    if "OOMKilled" in (ended.reason, ended.message) and code:
        note = "The command ran out of memory (OOMKilled). Raise the template's memory limit."
        return Result(Outcome.DIED, code, note)
    is_stopped = pod.deleting or pod.failure
    # Many programs exit 0 on TERM, with their work half done.
    is_interrupted = is_stopped and code in (0, SIGTERMED)
    # "Unknown" is the runtime's word for a container that it lost, as in a reboot.
    if is_interrupted or code == SIGKILLED or ended.reason == "Unknown" or not 0 <= code < 256:
        cause = why_not_up(pod) if is_stopped else f"ended with exit code {code}"
        return Result(Outcome.DIED, code, f"The one-off pod {pod.name} {cause}.")
    return Result.of_exit_code(code)._replace(seconds=ended.seconds)
