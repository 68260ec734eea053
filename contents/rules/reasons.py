"""Why a pod is not up, or a workload has none, in the cluster's own words."""

from ..pod import Container, Pod, Problem
from ..text import excerpt
from ..workload import has_finished
from .controller import Controller
from .not_yet import NotYet

STARTING = ("ContainerCreating", "PodInitializing")


def held_up(
    what: str, controller: Controller | None, pods: list[Pod], otherwise: str = ""
) -> NotYet:
    """Wait for something that these pods, or the lack of any, stand in the way of."""
    troubled = [pod for pod in pods if not pod.ready or pod.deleting or crashing(pod)]
    # A pod that crashes says more than one that is only starting, leaving or long finished.
    troubled.sort(key=lambda pod: (has_finished(pod), pod.deleting, not crashing(pod), pod.name))
    if troubled:
        return NotYet(what, f"the pod {troubled[0].name} {why_not_up(troubled[0])}", troubled[0])
    return NotYet(what, (controller and _why_no_pod(controller)) or otherwise)


def why_not_up(pod: Pod) -> str:
    """The rest of a sentence that starts with the pod's name."""
    if pod.failure:
        return f"has failed ({_quoted(pod.failure)})"
    if pod.deleting:
        return "is being deleted"
    if not pod.host_name:
        return "is not scheduled" + (f" ({_quoted(pod.problem)})" if pod.problem else "")
    for container in pod.init_containers:
        if trouble := _trouble(container, runs_to_its_end=not container.native_sidecar):
            return f"has an init container {container.name} that {trouble}"
    for container in pod.containers:
        if trouble := _trouble(container, runs_to_its_end=False):
            return f"has a container {container.name} that {trouble}"
    is_running = all(container.state == "running" for container in pod.containers)
    return "runs, but is not ready" if is_running else "is still starting"


def crashing(pod: Pod) -> Container | None:
    for container in (*pod.init_containers, *pod.containers):
        if (
            container.state != "running"
            and container.termination
            and container.termination.exit_code
        ):
            return container
    return None


def _trouble(container: Container, *, runs_to_its_end: bool) -> str | None:
    waiting, ended = container.waiting_for, container.termination
    if container.state == "running":
        return "is still running" if runs_to_its_end else None
    if waiting and waiting.reason not in (*STARTING, "CrashLoopBackOff"):
        return f"cannot start ({_quoted(waiting)})"
    if ended and ended.reason == "OOMKilled":
        return "ran out of memory (OOMKilled)"
    if ended and (ended.exit_code or not runs_to_its_end):
        said = f" ({excerpt(ended.message)})" if ended.message else ""
        return f"ended with exit code {ended.exit_code}{said}"
    return "keeps crashing" if waiting and waiting.reason == "CrashLoopBackOff" else None


def _why_no_pod(controller: Controller) -> str:
    for condition in controller.status.get("conditions") or ():
        if (condition.get("type"), condition.get("status")) == ("ReplicaFailure", "True"):
            return excerpt(condition.get("message", ""))
    reasons = {
        "it is scaled to zero": controller.spec.get("replicas") == 0,
        "it is paused": controller.spec.get("paused"),
        "no Kubernetes Node suits it": controller.status.get("desiredNumberScheduled") == 0,
        "with OnDelete, it replaces a pod only when you delete it": controller.updates_on_delete,
        f"its partition keeps the pods below {controller.partition} as they are": (
            controller.partition
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _quoted(problem: Problem) -> str:
    return f"{problem.reason}: {excerpt(problem.message)}" if problem.message else problem.reason
