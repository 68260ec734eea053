"""Which of the pods that a node stands for now is the one for a step."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from ..auth.listed_by import ListedBy
from ..errors import NothingRan, NotYet
from ..kube.client import Api
from ..kube.cluster import (
    controller_if_readable,
    list_pods,
    namespace_labels,
    with_generations,
)
from ..kube.controller import Controller
from ..kube.pod import Pod, read_pod
from ..source.ranking import best_first, group_of, series_of, why_left_out
from ..source.routes import asked_by, check_route
from ..workload import ONE_OFF, Health, PodContainer, containers_of, has_finished, workload_of
from .node import StepNode
from .reasons import held_up
from .waiting import diagnosed

log = logging.getLogger(__name__)


class LiveWorkload:
    def __init__(self, api: Api, node: StepNode) -> None:
        self.api, self.node = api, node
        namespace, selector = node.workload.namespace, node.listed_by.selection.namespace_selector
        found = namespace_labels(api, selector, namespace) if selector else {namespace: {}}
        if namespace not in found:
            raise NothingRan(f"The namespace {namespace} no longer matches the source's selector.")
        self._namespace_labels = found[namespace]

    @cached_property
    def controller(self) -> Controller | None:
        """A group has no controller of its own."""
        node = self.node
        return None if node.listed_by.group else controller_if_readable(self.api, node.workload)

    @cached_property
    def pods(self) -> list[Pod]:
        """Those of the workload or the group that the source's selectors still match."""
        return self._own_pods(self._selected(labels=self._labels))

    def pods_with(self, labels: str) -> list[Pod]:
        return self._own_pods(self._selected(",".join(filter(None, [self._labels, labels]))))

    def pod_named(self, name: str) -> Pod | None:
        return next(iter(self._selected(name=name)), None)

    def running_container(self, earlier_pod: str | None = None) -> PodContainer:
        """A workload node's best pod. A pod node's own, and never another."""
        replica = self._best(earlier_pod) if self.node.stands_for_workload else self._own()
        self.check_route(replica.pod)
        return replica

    def held_up(self, what: str, pods: list[Pod]) -> NotYet:
        selection, none = self.node.listed_by.selection, "it has no pods"
        if selection.label_selector or selection.field_selector:
            none += ", or none that match the source's selectors"
        return held_up(what, self.controller, pods, "" if pods else none)

    def check_route(self, pod: Pod) -> None:
        listed_by = self.node.listed_by
        check_route(pod, self._namespace_labels, listed_by.route_by, listed_by.route)

    def check_route_of_workload(self) -> None:
        """For a step that acts on the workload as a whole, and so may enter no pod."""
        if not (route_by := self.node.listed_by.route_by):
            return
        pods = [pod for pod in self.pods if not has_finished(pod) and not pod.deleting]
        if (controller := self.controller) and "workloadRef" not in controller.spec:
            template = read_pod(controller.template, ["*"])
            # Pods may be labelled one by one, so a template that asks for nothing says little.
            if not pods or asked_by(template, self._namespace_labels, route_by) is not None:
                pods.append(template._replace(name=f"The template of {controller.workload.id}"))
        for pod in pods:
            self.check_route(pod)

    @property
    def _labels(self) -> str:
        return self.controller.selector if self.controller else self.node.listed_by.group

    def _selected(self, labels: str = "", name: str = "") -> list[Pod]:
        namespace, listed_by = self.node.workload.namespace, self.node.listed_by
        pods = selected_pods(self.api, namespace, listed_by, labels=labels, name=name)
        return [pod for pod in pods if ONE_OFF not in pod.labels]

    def _own_pods(self, pods: list[Pod]) -> list[Pod]:
        return with_generations(self.api, pods_of(self.node, pods))

    def _best_in_cache(self, earlier_pod: str | None) -> PodContainer | None:
        cached: list[Pod] = []

        def choose(pods: list[Pod]) -> PodContainer | None:
            cached.extend(self._own_pods([pod for pod in pods if ONE_OFF not in pod.labels]))
            replica = in_workload(self.node, cached, earlier_pod)
            # Only a fresh list may part an execution from its pod.
            return replica if replica and earlier_pod in (None, replica.pod.name) else None

        # The cache does not page, so it is never asked for a whole namespace.
        where = self.node.workload.namespace, self.node.listed_by, self._labels
        if replica := chosen_from_cache(self.api, *where, choose) if self._labels else None:
            self.pods = cached
        return replica

    def _best(self, earlier_pod: str | None) -> PodContainer:
        node = self.node
        if replica := self._best_in_cache(earlier_pod):
            return replica
        if replica := in_workload(node, self.pods, earlier_pod):
            return replica
        series = series_of(node.container, node.is_main, node.group, node.listed_by.selection)
        wanted = f"the container {series}" if series else "its main container"
        what = f"{node.group.id} has no pod that runs {wanted}"
        cause = self.held_up(what, self.pods)
        raise NothingRan(
            f"{diagnosed(self.api, node.workload, cause)}\nRun the job again when it has one, "
            "or use the step kubernetes-workloads-run with place=one-off."
        )

    def _own(self) -> PodContainer:
        node = self.node
        name = f"{node.workload.namespace}/{node.pod}"
        if not (pod := self.pod_named(node.pod)):
            raise NothingRan(
                f"The pod {name} is gone, or no longer matches the source's selectors. Refresh the "
                "nodes, or turn on one_per_workload for nodes that follow a rollout."
            )
        if pod.deleting:
            log.warning("The pod %s is being deleted, and may stop at any moment.", pod.name)
        for replica in named([pod], node.container):
            if replica.container.state == "running":
                return replica
        what = f"The node {name} has no running container {node.container}".rstrip()
        raise NothingRan(diagnosed(self.api, node.workload, held_up(what, None, [pod])))


def selected_pods(
    api: Api,
    namespace: str,
    listed_by: ListedBy,
    *,
    labels: str = "",
    name: str = "",
    use_cache: bool = False,
) -> list[Pod]:
    """The pods that a node's source would list now, narrowed by more labels or a name."""
    selection, (prefix, _, key) = listed_by.selection, listed_by.route_by.partition(":")
    return list_pods(
        api,
        namespace,
        [selection.label_selector, labels],
        [selection.field_selector, name and f"metadata.name={name}"],
        annotations=[key] if prefix == "annotations" else (),
        use_cache=use_cache,
        may_be_many=not (labels or name),
    )


def chosen_from_cache(
    api: Api,
    namespace: str,
    listed_by: ListedBy,
    labels: str,
    choose: Callable[[list[Pod]], PodContainer | None],
) -> PodContainer | None:
    """Choose from the API server's cache, and confirm by name that the pod is still just so.

    For a fresh list, an older cluster reads the whole namespace from etcd, whatever the labels.
    So steps list afresh only if this gives nothing.
    """
    if not (
        chosen := choose(selected_pods(api, namespace, listed_by, labels=labels, use_cache=True))
    ):
        return None
    pod = chosen.pod
    fresh = selected_pods(api, namespace, listed_by, labels=labels, name=pod.name)
    return chosen if [each._replace(generation=pod.generation) for each in fresh] == [pod] else None


def pods_of(node: StepNode, pods: list[Pod]) -> list[Pod]:
    """Those that belong to the node's workload or group."""
    keys, wanted = node.listed_by.selection.group_by, node.group.id
    mains = (replica for replica in containers_of(pods) if replica.container.main)
    return [replica.pod for replica in mains if group_of(replica, keys).id == wanted]


def _candidates(node: StepNode, pods: list[Pod], *, running: bool) -> list[PodContainer]:
    """The live containers that a workload node stands for, from the best to the worst."""
    selection, group = replace(node.listed_by.selection, running=running), node.group
    series = series_of(node.container, node.is_main, group, selection)
    kept = (replica for replica in containers_of(pods) if not why_left_out(replica, selection))
    return [
        replica
        for replica in best_first(kept)
        if series_of(replica.container.name, replica.container.main, group, selection) == series
    ]


def in_workload(node: StepNode, pods: list[Pod], earlier_pod: str | None) -> PodContainer | None:
    """The live index 1, unless an earlier step chose a pod that will still do."""
    # One failed readiness probe must not part a script from the pod that it was copied to.
    earlier = [m for m in _candidates(node, pods, running=False) if m.pod.name == earlier_pod]
    others = _candidates(node, pods, running=node.listed_by.selection.running)
    return next((each for each in (*earlier, *others) if each.health <= Health.RUNNING), None)


def for_task(
    pods: list[Pod], container: str, has_the_code: Callable[[PodContainer], bool], *, only_one: bool
) -> PodContainer | None:
    """The best running container with the wanted code. One that is not ready may need the task."""
    running = [replica for replica in named(pods, container) if replica.health <= Health.RUNNING]
    if only_one:
        check_only_one(running)
    return next(filter(has_the_code, running), None)


def check_only_one(replicas: list[PodContainer]) -> None:
    if len(replicas) > 1:
        names = ", ".join(replica.pod.name for replica in replicas)
        raise NothingRan(f"only_one is on, but {len(replicas)} pods match: {names}.")


def named(pods: list[Pod], container: str) -> list[PodContainer]:
    """Each pod's container of this name, or its main one, from the best to the worst."""
    return best_first(
        PodContainer(workload_of(pod), pod, found)
        for pod in pods
        if (found := pod.container(container))
    )
