"""Why a pod is not up, or a workload has none, in the cluster's own words."""

from ..text import excerpt
from ..workloads.controller import Controller
from ..workloads.not_yet import NotYet
from ..workloads.pod import Container, Pod, Problem
from ..workloads.workload import Workload, has_finished

STARTING = ("ContainerCreating", "PodInitializing")


def held_up(
    what: str, controller: Controller | None, pods: list[Pod], otherwise: str = ""
) -> NotYet:
    """Say what a step waits for, and why: trouble with one of these pods, or the lack of any."""
    troubled = [pod for pod in pods if not pod.ready or pod.deleting or crashing(pod)]
    # A pod that crashes is the best explanation. One that is leaving or has finished is the worst.
    troubled.sort(key=lambda pod: (has_finished(pod), pod.deleting, not crashing(pod), pod.name))
    if troubled:
        pod = troubled[0]
        reason = f"the pod {pod.name} {why_not_up(pod)}"
        if controller and _holds_up_its_successor(controller, pod):
            reason += (
                f". It is of an older revision, and a {controller.workload.kind} may wait for it "
                f"for ever. To free it: kubectl -n {pod.namespace} delete pod {pod.name}"
            )
        return NotYet(what, reason, pod)
    return NotYet(what, (controller and _why_no_pod(controller)) or otherwise)


def suspects(controller: Controller | None, pods: list[Pod], revision: str | None) -> list[Pod]:
    """The pods whose trouble may be the reason that this revision is not up."""
    return [
        pod
        for pod in pods
        if revision in (None, pod.revision)
        or (controller and _holds_up_its_successor(controller, pod))
    ]


def _holds_up_its_successor(controller: Controller, pod: Pod) -> bool:
    is_old = pod.revision != controller.status.get("updateRevision", pod.revision)
    is_broken = not (pod.ready or pod.deleting)
    return controller.workload.traits.has_ordinals and is_old and is_broken


def one_off_hint(workload: Workload) -> str:
    return f" To run a {workload.kind} now, set place=one-off." if workload.traits.runs_jobs else ""


def why_not_up(pod: Pod) -> str:
    """Why a pod is not up, as the rest of a sentence that starts with the pod's name."""
    if pod.failure:
        return f"has failed ({_quoted(pod.failure)})"
    if pod.deleting:
        return "is being deleted"
    if not pod.host_name:
        return "is not scheduled" + (f" ({_quoted(pod.problem)})" if pod.problem else "")
    for container in pod.init_containers:
        if trouble := _trouble(container, runs_to_its_end=not container.native_sidecar):
            kind = "a sidecar" if container.native_sidecar else "an init container"
            return f"has {kind} {container.name} that {trouble}"
    for container in pod.containers:
        if trouble := _trouble(container, runs_to_its_end=False):
            return f"has a container {container.name} that {trouble}"
    is_running = all(container.state == "running" for container in pod.containers)
    return "runs, but is not ready" if is_running else "is still starting"


def crashing(pod: Pod) -> Container | None:
    for each in (*pod.init_containers, *pod.containers):
        if each.state != "running" and each.termination and each.termination.exit_code:
            return each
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
