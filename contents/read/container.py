"""Which container the steps that only read, logs and fetch, read from."""

from collections.abc import Callable

from ..errors import NothingRan, log
from ..settings.steps import ReadSettings
from ..step import pick
from ..step.access import WorkloadAccess
from ..workloads.not_yet import NotYet, Stuck
from ..workloads.workload import Health, PodContainer, has_finished


def containers_to_read(
    access: WorkloadAccess,
    settings: ReadSettings,
    will_do: Callable[[PodContainer], object],
    wanted: str,
    *,
    all_pods: bool = False,
) -> list[PodContainer]:
    """The node's own container. If its pod is gone, the workload's, from the best to the worst."""
    live, node = access.live(), access.node
    container = settings.container or ("" if node.is_main else node.container)
    expected = "" if all_pods or settings.selector else access.pod
    own = live.pod_named(expected) if expected else None
    # A StatefulSet's pod comes back under its name, and no other has its data.
    if expected and not own and node.workload.traits.has_ordinals:
        raise NotYet(f"the pod {expected} to come back")
    pods = [own] if own else live.pods_with(settings.selector)
    if not (own or all_pods):
        pods = live.of_its_app(pods, settings.container, settings.selector)
    if settings.only_one:
        rivals = pick.named(live.pods if own else pods, container)
        pick.check_only_one([each for each in rivals if each.health <= Health.RUNNING])
    replicas = newest_first_if_finished(pick.named(pods, container))
    if pods and not replicas:
        names = ", ".join(each.name for each in pods[0].all_containers)
        raise NothingRan(f'{pods[0].name} has no container "{container}". It has: {names}.')
    if not (found := list(filter(will_do, replicas))):
        labels = f" with {settings.selector}" if settings.selector else ""
        cause = live.held_up(f"{wanted} of {node.workload.id}{labels}", pods)
        if all(map(has_finished, pods)) and not (live.controller and live.controller.wants_pods):
            raise Stuck(f"Cannot find {cause}", pod=cause.pod)
        raise cause
    chosen = found if all_pods else found[:1]
    for replica in chosen:
        live.check_route(replica.pod)
    if expected and not own:
        log.info("Using %s in place of %s, which is gone.", chosen[0].where, expected)
    elif not container and len(chosen[0].pod.containers) > 1:
        log.info("Using %s.", chosen[0].where)
    return chosen


def newest_first_if_finished(replicas: list[PodContainer]) -> list[PodContainer]:
    """Of a CronJob's past runs, the last is the one of interest."""
    finished = [replica for replica in replicas if has_finished(replica.pod)]
    others = [replica for replica in replicas if not has_finished(replica.pod)]
    return others + sorted(finished, key=lambda replica: -replica.pod.created)
