"""Whether a rollout is done: by the controller's counts, and then by the old pods being gone."""

from ..pod import Pod
from ..workload import has_finished, ordinal_of
from .controller import Controller
from .not_yet import Stuck
from .reasons import held_up
from .revision import current_revision

# The fields of each kind's status that count its updated pods and those that are up.
COUNTS = {
    "Deployment": ("updatedReplicas", "availableReplicas"),
    "Rollout": ("updatedReplicas", "availableReplicas"),
    "StatefulSet": ("updatedReplicas", "readyReplicas"),
    "DaemonSet": ("updatedNumberScheduled", "numberAvailable"),
}
KINDS_THAT_ROLL_OUT = tuple(COUNTS)
GIVEN_UP = ("ProgressDeadlineExceeded", "RolloutAborted")


def check_rolled_out(controller: Controller, pods: list[Pod], *, partition: int = 0) -> None:
    """Raise what is left to wait for. Pods below the partition may stay old."""
    revision, status, name = current_revision(controller), controller.status, controller.workload.id
    wanted = controller.replicas
    updated, up = (status.get(field, 0) for field in COUNTS[controller.workload.kind])
    # An evicted pod stays for good, but one that is being deleted is worth the wait.
    pods = [pod for pod in pods if controller.owns(pod) and (pod.deleting or not has_finished(pod))]
    new = [pod for pod in pods if pod.revision == revision]
    staying = [pod for pod in pods if pod.revision == revision or ordinal_of(pod) < partition]
    old = len(pods) - sum(not pod.deleting for pod in staying)
    # The controller's count of available pods includes the old ones.
    up = min(up, sum(pod.ready and not pod.deleting for pod in staying))

    for condition in status.get("conditions") or ():
        if condition.get("type") == "Progressing" and condition.get("reason") in GIVEN_UP:
            cause = held_up(
                f"The rollout of {name} failed ({condition['reason']})", controller, new
            )
            raise Stuck(str(cause), pod=cause.pod)
    to_update, surplus = wanted - partition, max(old, status.get("replicas", 0) - wanted)
    stages = [
        (updated < to_update, f"{updated} of {to_update} pods updated", new),
        (up < wanted, f"{up} of {wanted} pods available", staying),
        (surplus > 0, f"{surplus} old {'pod' if surplus == 1 else 'pods'} left", pods),
    ]
    for is_pending, progress, suspects in stages:
        if is_pending:
            raise held_up(f"the rollout of {name} ({progress})", controller, suspects)
