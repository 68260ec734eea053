"""Whether a rollout is done, has failed, or has been overridden by someone else."""

import re
import sys

from ..errors import NothingRan, log
from ..kube.errors import Forbidden
from ..kube.owners import Ownership
from ..kube.resources import delete_pod, get_controller, list_pods, with_revisions
from ..settings.steps import RolloutSettings
from ..step.access import WorkloadAccess
from ..step.why_not_up import held_up, suspects, why_not_up
from ..workloads.controller import Controller, are_alike, current_revision
from ..workloads.images import is_copy_of
from ..workloads.not_yet import NotYet, Stuck
from ..workloads.pod import Container, Pod
from ..workloads.workload import has_finished
from .plan import Changed

GIVEN_UP = ("ProgressDeadlineExceeded", "RolloutAborted")
BROKEN = (
    *("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"),
    *("CreateContainerConfigError", "CrashLoopBackOff"),
)


def look(
    access: WorkloadAccess, controller: Controller | None = None
) -> tuple[Controller, list[Pod]]:
    """The workload's controller with its revisions, and the pods that it owns."""
    api, workload = access.api, access.node.workload
    controller = controller or get_controller(api, workload)
    pods = []
    if not workload.traits.runs_jobs:
        pods = list_pods(api, workload.namespace, [controller.selector])
    # The revisions are listed after the pods, so that they include the owner of every pod.
    controller = with_revisions(api, controller)
    return controller, Ownership(api, pods).pods_of(workload, controller)


def check_rollout(
    controller: Controller, pods: list[Pod], action: str, *, fail_fast: bool = False
) -> None:
    partition = controller.partition
    if controller.updates_on_delete:
        if action not in ("scale", "start"):
            raise Stuck(
                f"{controller.workload.id} has the strategy OnDelete, so there is no rollout to "
                "wait for. Delete its pods to update them, and turn off wait"
            )
        partition = sys.maxsize
    try:
        check_rolled_out(controller, pods, partition=partition, fail_fast=fail_fast)
    except NothingRan as paused:
        raise Stuck(str(paused).rstrip(".")) from None


def delete_stuck_pods(access: WorkloadAccess, undone: Controller) -> None:
    """After an undo, delete the StatefulSet's pods that the undone change has broken.

    A StatefulSet replaces no pod while any pod is not ready, and that includes the broken pod
    itself.
    """
    if not undone.workload.traits.has_ordinals or undone.updates_on_delete:
        return
    controller, pods = look(access)
    # Until the controller has seen the undo, it would make the same broken pod again.
    if (broken := undone.status.get("updateRevision")) == current_revision(controller):
        return
    for pod in pods:
        if pod.revision == broken and not (pod.ready or pod.deleting):
            try:
                delete_pod(access.api, pod.namespace, pod.name)
                log.info("Deleted the broken pod %s, which held up the undo.", pod.name)
            except Forbidden:
                log.warning(
                    "The broken pod %s holds up the undo, and this account may not delete it. "
                    "Run: kubectl -n %s delete pod %s",
                    pod.name,
                    pod.namespace,
                    pod.name,
                )


def check_rolled_out(
    controller: Controller, pods: list[Pod], *, partition: int = 0, fail_fast: bool = False
) -> None:
    """Return if the rollout is done, and otherwise raise what is left to wait for.

    The pods are the controller's own. Those below the partition may keep their old revision.
    """
    revision, status, name = current_revision(controller), controller.status, controller.workload.id
    wanted, pods = controller.replicas, _counted(pods)
    updated, up = (status.get(field, 0) for field in controller.workload.traits.counts)
    if controller.spec.get("minReadySeconds") and controller.workload.traits.has_ordinals:
        up = status.get("availableReplicas", 0)
    staying = [
        pod
        for pod in pods
        if pod.revision == revision or (partition and controller.position_of(pod.name) < partition)
    ]
    old = len(pods) - sum(not pod.deleting for pod in staying)
    # The controller's count of available pods includes the old ones, so the new ones are counted
    # here too.
    up = min(up, sum(pod.ready and not pod.deleting for pod in staying))

    new = suspects(controller, pods, revision)
    if reason := _why_given_up(controller, revision):
        cause = held_up(f"The rollout of {name} failed ({reason})", controller, new)
        raise Stuck(str(cause), pod=cause.pod)
    for pod in pods:
        is_broken = any(map(_is_broken, pod.all_containers))
        if fail_fast and is_broken and pod.revision == revision and not pod.deleting:
            reason = f"the pod {pod.name} {why_not_up(pod)}"
            raise Stuck(f"The rollout of {name} failed", reason, pod)

    to_update, surplus = wanted - partition, max(old, status.get("replicas", 0) - wanted)
    # Only an Argo Rollout has a phase. Its counts can match while it is paused or being analysed,
    # so it must also have been promoted.
    phase = status.get("phase")
    is_promoted = not phase or (phase, status.get("stableRS")) == ("Healthy", revision)
    stages = [
        (updated < to_update, f"{updated} of {to_update} pods updated", new),
        (up < wanted, f"{up} of {wanted} pods available", staying),
        (surplus > 0, f"{surplus} old {'pod' if surplus == 1 else 'pods'} left", pods),
        (not is_promoted, f"not yet promoted, in the phase {phase}", new),
    ]
    for is_pending, progress, in_the_way in stages:
        if is_pending:
            raise held_up(f"the rollout of {name} ({progress})", controller, in_the_way)


def check_stopped(controller: Controller, pods: list[Pod], jobs: list[str]) -> None:
    name = controller.workload.id
    if not controller.is_stopped:
        raise Stuck(f"Something else has started {name} again")
    if jobs:
        raise NotYet(f"the Jobs of {name} to end", ", ".join(jobs))
    if (left := len(_counted(pods))) or not controller.has_seen_its_spec:
        raise NotYet(f"the pods of {name} to go", f"{left} left")


def _counted(pods: list[Pod]) -> list[Pod]:
    # An evicted pod is never removed, so finished pods do not count. But a pod that is being
    # deleted is waited for.
    return [pod for pod in pods if pod.deleting or not has_finished(pod)]


def _why_given_up(controller: Controller, revision: str) -> str | None:
    for condition in controller.status.get("conditions") or ():
        # For a moment after a change, the condition may still be about the previous ReplicaSet. So
        # the ReplicaSet that its message names must be the current one.
        about = re.search('"(.*?)"', condition.get("message", ""))
        is_current = not about or about[1].endswith(f"-{revision}")
        is_given_up = condition.get("type") == "Progressing" and condition.get("reason") in GIVEN_UP
        if is_given_up and is_current:
            return str(condition["reason"])
    return "Degraded" if controller.status.get("phase") == "Degraded" else None


def _is_broken(container: Container) -> bool:
    if container.state == "terminated" and container.termination:
        return container.ran_before and container.termination.exit_code != 0
    return container.waiting_for is not None and container.waiting_for.reason in BROKEN


def check_unchanged(now: Controller, settings: RolloutSettings, changed: Changed | None) -> None:
    """Give up if someone else has overridden the change.

    changed is None if this step changed nothing itself, as when another node was first.
    """
    name, container = now.workload.id, settings.changed_container
    if settings.image or (changed and settings.action == "undo"):
        image = now.container(container).image or ""
        # A webhook may have rewritten the image that was asked for, so the stored one counts.
        ours = changed.after.container(container).image if changed else settings.image
        if not is_copy_of(image, ours or ""):
            raise Stuck(f"Someone else has since set the image of {name} to {image}")
    if changed:
        previous = changed.before.template
        if not are_alike(previous, changed.after.template) and are_alike(now.template, previous):
            raise Stuck(f"Someone else has since put {name} back to its previous template")


def other_size(now: Controller, settings: RolloutSettings) -> str:
    """A warning if an autoscaler or a later step has set another size than was asked for."""
    name, action = now.workload.id, settings.action
    if action == "scale" and now.replicas != settings.replicas:
        return f"{name} has since been scaled to {now.replicas}, and has rolled out at that size."
    return f"{name} has no pods." if action == "start" and now.is_stopped else ""
