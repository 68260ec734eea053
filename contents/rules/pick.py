"""Which live container a step may run in."""

from dataclasses import replace

from ..errors import NothingRan
from ..pod import REVISION_LABELS, Pod
from ..ranking import best_first, group_of, revisions_behind, series_of, why_left_out
from ..target import Target
from ..workload import Health, PodContainer, containers_of, has_finished, workload_of


def pods_of(target: Target, pods: list[Pod]) -> list[Pod]:
    """Those that belong to the node's workload or group."""
    keys, wanted = target.origin.selection.group_by, target.group.id
    mains = (member for member in containers_of(pods) if member.container.main)
    return [member.pod for member in mains if group_of(member, keys).id == wanted]


def _candidates(target: Target, pods: list[Pod], *, running: bool) -> list[PodContainer]:
    """The live containers that a workload node stands for, from the best to the worst."""
    selection, group = replace(target.origin.selection, running=running), target.group
    series = series_of(target.container, target.is_main, group, selection)
    kept = (member for member in containers_of(pods) if not why_left_out(member, selection))
    return [
        member
        for member in best_first(kept)
        if series_of(member.container.name, member.container.main, group, selection) == series
    ]


def in_workload(target: Target, pods: list[Pod], earlier_pod: str | None) -> PodContainer | None:
    """The live index 1, unless an earlier step chose a pod that will still do."""
    # One failed readiness probe must not part a script from the pod that it was copied to.
    earlier = [m for m in _candidates(target, pods, running=False) if m.pod.name == earlier_pod]
    others = _candidates(target, pods, running=target.origin.selection.running)
    return next((each for each in (*earlier, *others) if each.health <= Health.RUNNING), None)


def for_task(
    pods: list[Pod], container: str, revision: str | None, *, only_one: bool
) -> PodContainer | None:
    """The best running container of this revision. One that is not ready may need the task."""
    running = [member for member in named(pods, container) if member.health <= Health.RUNNING]
    if only_one and len(running) > 1:
        names = ", ".join(member.pod.name for member in running)
        raise NothingRan(f"only_one is on, but {len(running)} pods match: {names}.")
    return next((member for member in running if revision in (None, member.pod.revision)), None)


def named(pods: list[Pod], container: str) -> list[PodContainer]:
    """Each pod's container of this name, or its main one, from the best to the worst."""
    return best_first(
        PodContainer(workload_of(pod), pod, found)
        for pod in pods
        if (found := pod.container(container))
    )


def newest_first_if_finished(members: list[PodContainer]) -> list[PodContainer]:
    """Of a CronJob's past runs, the last is the one of interest."""
    finished = [member for member in members if has_finished(member.pod)]
    others = [member for member in members if not has_finished(member.pod)]
    return others + sorted(finished, key=lambda member: -member.pod.created)


def is_outdated(member: PodContainer, pods: list[Pod]) -> bool:
    siblings = [p for p in pods if workload_of(p) == member.workload and not has_finished(p)]
    return revisions_behind(siblings).get(member.pod.revision, 0) > 0


def likely_selector(member: PodContainer) -> str:
    """Labels that a pod's replicas very likely share, for an account that cannot ask."""
    labels, name = member.pod.labels, member.workload.name
    own_revision = (*REVISION_LABELS, "pod-template-generation")
    keys = [key for key, value in labels.items() if len(value) > 1 and value in name]
    keys = keys or [key for key in labels if key not in own_revision and "/pod-" not in key]
    return ",".join(f"{key}={labels[key]}" for key in keys)
