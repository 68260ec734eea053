"""Which container the steps that only read, logs and fetch, read from."""

import logging
from collections.abc import Callable

from ..errors import NothingRan
from ..rules import pick
from ..rules.not_yet import Stuck
from ..workload import PodContainer, has_finished
from .workload_step import Subject

log = logging.getLogger(__name__)


def readable(
    subject: Subject,
    container: str,
    will_do: Callable[[PodContainer], object],
    wanted: str,
    *,
    all_pods: bool = False,
) -> list[PodContainer]:
    """The node's own container. If its pod is gone, the workload's, from the best to the worst."""
    live, target = subject.live(), subject.target
    container = container or ("" if target.is_main else target.container)
    own = live.pod_named(subject.pod) if subject.pod and not all_pods else None
    # A StatefulSet's pod comes back under its name, and no other has its data.
    if subject.pod and not (own or all_pods) and target.workload.kind == "StatefulSet":
        raise live.held_up(f"the pod {subject.pod} to come back", [])
    pods = [own] if own else live.pods
    members = pick.newest_first_if_finished(pick.named(pods, container))
    if pods and not members:
        names = ", ".join(each.name for each in (*pods[0].containers, *pods[0].init_containers))
        raise NothingRan(f'{pods[0].name} has no container "{container}". It has: {names}.')
    if not (found := list(filter(will_do, members))):
        cause = live.held_up(f"{wanted} of {target.workload.id}", pods)
        if all(map(has_finished, pods)) and not (live.controller and live.controller.wants_pods):
            raise Stuck(f"Cannot find {cause}", pod=cause.pod)
        raise cause
    for member in found if all_pods else found[:1]:
        live.check_route(member.pod)
    if subject.pod and not (own or all_pods):
        log.info("Using %s in place of %s, which is gone.", found[0].pod.name, subject.pod)
    return found if all_pods else found[:1]
