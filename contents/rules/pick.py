"""Which live container a step may run in."""

from ..errors import NothingRan
from ..pod import Pod
from ..target import Target
from ..workload import (
    Health,
    PodContainer,
    best_first,
    containers_of,
    group_of,
    is_kept,
    workload_of,
)


def in_workload(target: Target, pods: list[Pod], earlier_pod: str | None) -> PodContainer:
    """The live index 1, unless an earlier step chose a pod that will still do."""
    main_only = target.origin.selection.main_container_only
    group = group_of(target.container, main_container_only=main_only)
    members = [member for member in containers_of(pods) if member.workload == target.workload]

    def usable(*, running: bool) -> list[PodContainer]:
        kept = [r for r in members if is_kept(r, running=running, main_container_only=main_only)]
        return [
            member
            for member in best_first(kept)
            if group_of(member.container.name, main_container_only=main_only) == group
            and member.health <= Health.RUNNING
        ]

    # One failed readiness probe must not part a script from the pod that it was copied to.
    earlier = [member for member in usable(running=False) if member.pod.name == earlier_pod]
    if candidates := earlier or usable(running=target.origin.selection.running):
        return candidates[0]
    raise NothingRan(
        f"{target.workload.id} has no pod that matches the source's settings, is not being "
        f"deleted, and runs {f'the container {group}' if group else 'its main container'}. "
        "Run the job again when it has one."
    )


def in_own_pod(target: Target, pods: list[Pod]) -> PodContainer:
    """The node's own pod, and never another."""
    name = f"{target.workload.namespace}/{target.pod}"
    members = list(containers_of(pod for pod in pods if pod.name == target.pod))
    if not members:
        raise NothingRan(
            f"The pod {name} is gone, or no longer matches the source's selectors. Refresh the "
            "nodes, or turn on one_per_workload for nodes that follow a rollout."
        )
    for member in members:
        container = member.container
        named = container.name == target.container if target.container else container.main
        if named and container.state == "running":
            return member
    raise NothingRan(
        f"The pod {name} has no running container {target.container}. "
        f"See why with: kubectl describe pod -n {target.workload.namespace} {target.pod}"
    )


def for_task(
    pods: list[Pod], container: str, revision: str | None, *, only_one: bool
) -> PodContainer | None:
    """The best running container of this revision. One that is not ready may need the task."""
    members = [
        PodContainer(workload_of(pod), pod, found)
        for pod in pods
        if (found := pod.container(container))
    ]
    running = [member for member in best_first(members) if member.health <= Health.RUNNING]
    if only_one and len(running) > 1:
        names = ", ".join(member.pod.name for member in running)
        raise NothingRan(f"only_one is on, but {len(running)} pods match: {names}.")
    return next((member for member in running if revision in (None, member.revision)), None)
