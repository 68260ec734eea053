"""Which pod and container a step enters or reads from.

Each kind of step has a function here that says what it wants, and why it fails if there is none.
They all choose in the same way, which is at the end of this file.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..errors import NothingRan, log
from ..settings.steps import ReadSettings, RunSettings
from ..source.node_list import why_left_out
from ..source.ranking import best_first, best_pods
from ..workloads.images import is_copy_of
from ..workloads.not_yet import NotYet, Stuck
from ..workloads.pod import Pod
from ..workloads.workload import (
    Health,
    PodContainer,
    containers_named,
    containers_of,
    has_finished,
)
from .live_workload import LiveWorkload
from .node import StepNode
from .waiting import diagnosed
from .why_not_up import held_up, one_off_hint, suspects

Condition = Callable[[PodContainer], bool]


class Picked(NamedTuple):
    replica: PodContainer
    # The pods among which it was picked.
    among: list[Pod]


class Code(NamedTuple):
    """The revision or the image that a run needs its pod to have. A blank field allows any."""

    revision: str
    image: str
    # The container that is to have the image. A blank stands for the main container.
    container: str

    def is_in(self, replica: PodContainer) -> bool:
        if self.revision:
            return replica.pod.revision == self.revision
        return not self.image or is_copy_of(replica.container.image or "", self.image)


class _Wanted(NamedTuple):
    will_do: Condition
    # The next four fields are the step's own settings of the same names.
    container: str = ""
    selector: str = ""
    only_one: bool = False
    all_pods: bool = False
    # The container to take if the step names none. A blank stands for the main container.
    container_of_node: str = ""
    # A container that meets this condition is taken before a better one that does not.
    is_preferred: Condition = lambda _: False
    # The pod that an earlier step of the execution has entered. It is taken if it will do.
    earlier_pod: str = ""
    # Whether pods are ranked as the source numbers them, which is by their main containers.
    # Otherwise the wanted container itself is ranked, however the rest of its pod is doing.
    by_index: bool = False


def for_a_command(live: LiveWorkload, earlier_pod: str = "") -> Picked:
    """For the executor and the copier: a workload node's best pod, or a pod node's own pod."""
    node, selection = live.node, live.node.listed_by.selection
    if not node.stands_for_workload:
        return _in_the_nodes_own_pod(live)

    def will_do(replica: PodContainer) -> bool:
        # One failed readiness probe must not part a script from the pod that it was copied to.
        rules = replace(selection, running=False) if replica.pod.name == earlier_pod else selection
        return _takes_commands(replica) and not why_left_out(replica, rules)

    # Such a node stands for the main container, whatever that is called in the pod that is picked.
    follows_main = node.is_main and (node.listed_by.group or selection.main_container_only)
    container = "" if follows_main else node.container
    wanted = _Wanted(will_do, container_of_node=container, earlier_pod=earlier_pod, by_index=True)
    best, pods = _best(live, wanted)
    if best:
        return Picked(best, pods)
    cause = live.held_up(f"{node.group.id} has no pod that runs {_container_of(node)}", pods)
    raise NothingRan(
        f"{diagnosed(live.api, node.workload, cause)}\nRun the job again when it has one, "
        "or use the step kubernetes-workloads-run with place=one-off."
    )


def _container_of(node: StepNode) -> str:
    """A workload node's container, for a message."""
    is_one_of_several_apps = not (node.listed_by.group or node.workload.traits.is_one_app)
    names_its_app = node.app and is_one_of_several_apps
    if node.is_main and not names_its_app:
        return "its main container"
    beside = f" beside {node.app}" if names_its_app and not node.is_main else ""
    return f"the container {node.container}{beside}"


def _in_the_nodes_own_pod(live: LiveWorkload) -> Picked:
    node = live.node
    name = f"{node.workload.namespace}/{node.pod}"
    if not (pod := live.pod_named(node.pod)):
        raise NothingRan(
            f"The pod {name} is gone, or no longer matches the source's selectors. Refresh the "
            "nodes, or turn on one_per_workload for nodes that follow a rollout."
        )
    if pod.deleting:
        log.warning("The pod %s is being deleted, and may stop at any moment.", pod.name)
    if found := _pick(live, [pod], _Wanted(lambda each: each.is_running, node.container)):
        return Picked(found[0], [pod])
    what = f"The node {name} has no running container {node.container}".rstrip()
    raise NothingRan(diagnosed(live.api, node.workload, held_up(what, None, [pod])))


def for_a_run(
    live: LiveWorkload, settings: RunSettings, code: Code, is_preferred: Condition
) -> PodContainer:
    """For the run step: the workload's best pod that has the wanted revision or image.

    If there is no such pod, this raises NotYet.
    """
    node, workload = live.node, live.node.workload
    wanted = _Wanted(
        lambda each: _takes_commands(each) and code.is_in(each),
        code.container,
        settings.selector,
        settings.only_one,
        is_preferred=is_preferred,
    )
    best, pods = _best(live, wanted)
    pods = _of_its_app(node, pods, wanted)
    named = containers_named(pods, code.container)
    apps = {each.app for each in named if not has_finished(each.pod)}
    if len(apps) > 1 and not (workload.traits.is_one_app or settings.selector):
        raise NothingRan(
            f"{workload.id} has pods of several apps: {', '.join(sorted(apps))}. "
            "Choose one with container or selector."
        )
    if best:
        return best

    controller = live.controller if workload.traits.rolls_out else None
    if controller and pods and not named:
        controller.container(code.container)  # This refuses a name that no new pod will have.
    what = f"a running pod of {workload.id}"
    if code.revision:
        what += f" at revision {code.revision}"
    elif code.image:
        what += f" of the image {code.image}"
    if settings.selector:
        what += f" with {settings.selector}"
    in_the_way = suspects(controller, pods, code.revision or None)
    raise held_up(what, controller, in_the_way, one_off_hint(workload).strip(" ."))


def for_reading(
    live: LiveWorkload,
    settings: ReadSettings,
    nodes_pod: str,
    will_do: Condition,
    what: str,
    *,
    all_pods: bool = False,
) -> list[PodContainer]:
    """For logs and fetch: the node's own container or, if its pod is gone, the workload's best.

    what describes a container that will do, for the message if there is none.
    """
    node = live.node
    sidecar = "" if node.is_main else node.container
    container = settings.container or sidecar
    wanted = _Wanted(
        will_do, settings.container, settings.selector, settings.only_one, all_pods, sidecar
    )
    expected = "" if all_pods or settings.selector else nodes_pod
    if own := live.pod_named(expected) if expected else None:
        pods = [own]
        if settings.only_one:
            _refuse_several(_containers(node, live.pods, wanted))
    elif expected and node.workload.traits.has_ordinals:
        # A StatefulSet's pod comes back under the same name, and no other pod has its data.
        raise NotYet(f"the pod {expected} to come back")
    else:
        pods = _of_its_app(node, live.pods_with(settings.selector), wanted)
    if pods and not containers_named(pods, container):
        names = ", ".join(each.name for each in pods[0].all_containers)
        raise NothingRan(f'{pods[0].name} has no container "{container}". It has: {names}.')
    if not (chosen := _pick(live, pods, wanted)):
        labels = f" with {settings.selector}" if settings.selector else ""
        cause = live.held_up(f"{what} of {node.workload.id}{labels}", pods)
        if all(map(has_finished, pods)) and not (live.controller and live.controller.wants_pods):
            raise Stuck(f"Cannot find {cause}", pod=cause.pod)
        raise cause
    if expected and not own:
        log.info("Using %s in place of %s, which is gone.", chosen[0].where, expected)
    elif not container and len(chosen[0].pod.containers) > 1:
        log.info("Using %s.", chosen[0].where)
    return chosen


def _takes_commands(replica: PodContainer) -> bool:
    # A pod that is not ready will do, since it may be waiting for this very command.
    return replica.health <= Health.RUNNING


def _best(live: LiveWorkload, wanted: _Wanted) -> tuple[PodContainer | None, list[Pod]]:
    """The workload's best container that will do, if there is one, and the workload's pods."""
    pods = _from_cache(live, wanted) or live.pods_with(wanted.selector)
    chosen = _pick(live, _of_its_app(live.node, pods, wanted), wanted)
    return next(iter(chosen), None), pods


def _from_cache(live: LiveWorkload, wanted: _Wanted) -> list[Pod]:
    """The pods in the API server's cache, if a fresh read confirms the one that would be picked.

    The cache is tried first because, for a fresh list, an older cluster reads the whole namespace
    from etcd, whatever the labels.
    """
    # Only a fresh list can show that no second pod matches.
    pods = [] if wanted.only_one else live.cached_pods_with(wanted.selector)
    if not (fitting := _fitting(live.node, _of_its_app(live.node, pods, wanted), wanted)):
        return []
    best = fitting[0].pod
    # Only a fresh list can show that the execution's earlier pod is no longer of use.
    moves_the_execution = wanted.earlier_pod not in ("", best.name)
    return pods if not moves_the_execution and live.is_unchanged(best, wanted.selector) else []


def _pick(live: LiveWorkload, pods: list[Pod], wanted: _Wanted) -> list[PodContainer]:
    """The best container that will do, or with all_pods each of them. Every choice ends here."""
    fitting = _fitting(live.node, pods, wanted)
    chosen = fitting if wanted.all_pods else fitting[:1]
    for replica in chosen:
        live.check_route(replica.pod)
    return chosen


def _of_its_app(node: StepNode, pods: list[Pod], wanted: _Wanted) -> list[Pod]:
    """The pods of the node's own app, unless its group or the step's settings ask for others."""
    if node.listed_by.group or wanted.selector or wanted.all_pods:
        return pods
    mains = containers_named(pods, "")
    return [main.pod for main in mains if wanted.container == main.app or node.is_of_its_app(main)]


def _fitting(node: StepNode, pods: list[Pod], wanted: _Wanted) -> list[PodContainer]:
    """The containers that will do, from the best to the worst."""
    replicas = _in_order(node, pods, wanted)
    if wanted.only_one:
        _refuse_several(replicas)

    def is_second_choice(replica: PodContainer) -> bool:
        return not (replica.pod.name == wanted.earlier_pod or wanted.is_preferred(replica))

    return sorted(filter(wanted.will_do, replicas), key=is_second_choice)


def _containers(node: StepNode, pods: list[Pod], wanted: _Wanted) -> list[PodContainer]:
    """The wanted container of each pod that has it."""

    def name_in(pod: Pod) -> str:
        # A rollout may rename the main container, and its node then follows it.
        is_renamed = node.is_main and not pod.container(wanted.container_of_node)
        return wanted.container or ("" if is_renamed else wanted.container_of_node)

    return [each for pod in pods for each in containers_named([pod], name_in(pod))]


def _in_order(node: StepNode, pods: list[Pod], wanted: _Wanted) -> list[PodContainer]:
    """The wanted container of each pod, from the best to the worst."""
    replicas = _containers(node, pods, wanted)
    if wanted.by_index:
        selection = node.listed_by.selection
        listed = (each for each in containers_of(pods) if not why_left_out(each, selection))
        index = {each.pod.name: position for position, each in enumerate(best_pods(listed))}
        return sorted(replicas, key=lambda each: index.get(each.pod.name, len(index)))
    ranked = best_first(replicas)
    finished = [each for each in ranked if has_finished(each.pod)]
    # Finished pods come last. Of a CronJob's past runs, the newest is the one of interest.
    finished.sort(key=lambda each: -each.pod.created)
    return [each for each in ranked if not has_finished(each.pod)] + finished


def _refuse_several(replicas: list[PodContainer]) -> None:
    names = [each.pod.name for each in replicas if _takes_commands(each)]
    if len(names) > 1:
        raise NothingRan(f"only_one is on, but {len(names)} pods match: {', '.join(names)}.")
