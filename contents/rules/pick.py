"""Which live container a step may run in."""

from dataclasses import replace

from ..errors import NothingRan
from ..pod import REVISION_LABELS, Labels, Pod
from ..ranking import best_first, group_of, revisions_behind, series_of, why_left_out
from ..routes import asked_by
from ..target import Target
from ..workload import Health, PodContainer, containers_of, has_finished, workload_of


def candidates(target: Target, pods: list[Pod], *, running: bool) -> list[PodContainer]:
    """The live containers that a workload node stands for, from the best to the worst."""
    selection, group = replace(target.origin.selection, running=running), target.group
    series = series_of(target.container, target.is_main, group, selection)
    kept = (
        member
        for member in containers_of(pods)
        if group_of(member, selection.group_by).id == group.id
        and not why_left_out(member, selection)
    )
    return [
        member
        for member in best_first(kept)
        if series_of(member.container.name, member.container.main, group, selection) == series
    ]


def in_workload(target: Target, pods: list[Pod], earlier_pod: str | None) -> PodContainer | None:
    """The live index 1, unless an earlier step chose a pod that will still do."""
    # One failed readiness probe must not part a script from the pod that it was copied to.
    earlier = [m for m in candidates(target, pods, running=False) if m.pod.name == earlier_pod]
    others = candidates(target, pods, running=target.origin.selection.running)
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
    return sorted(
        members, key=lambda m: (has_finished(m.pod), -m.pod.created * has_finished(m.pod))
    )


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


def check_route(target: Target, pod: Pod, namespace_labels: Labels) -> None:
    """The node's account was granted for the value that was listed, and for no other."""
    origin = target.origin
    asked = asked_by(pod, namespace_labels, origin.route_by) if origin.route_by else None
    if asked != (origin.route or None):
        now, then = (
            f'the route "{v}"' if v is not None else "no route"
            for v in (asked, origin.route or None)
        )
        raise NothingRan(
            f"{pod.name} now asks for {now} ({origin.route_by}), but its node was listed with "
            f"{then}. Refresh the nodes."
        )
