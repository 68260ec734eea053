"""Which pod a step enters or reads from."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from ..errors import NothingRan, log
from ..kube.client import Api
from ..kube.owners import with_owners
from ..kube.resources import controller_if_readable, labels_by_name, list_pods
from ..nodes.routes import asked_by, check_route
from ..source.node_list import why_left_out
from ..source.ranking import best_first, best_pods, group_of
from ..workloads.controller import Controller
from ..workloads.not_yet import NotYet
from ..workloads.pod import Pod, read_pod
from ..workloads.workload import (
    ONE_OFF,
    Health,
    PodContainer,
    containers_named,
    containers_of,
    has_finished,
)
from .node import StepNode
from .waiting import diagnosed
from .why_not_up import held_up


class LiveWorkload:
    """One look at the pods that a node stands for now."""

    def __init__(self, api: Api, node: StepNode) -> None:
        self.api, self.node = api, node
        namespace, selector = node.workload.namespace, node.listed_by.selection.namespace_selector
        found = labels_by_name(api, "Namespace", selector, namespace) if selector else {}
        if selector and namespace not in found:
            raise NothingRan(f"The namespace {namespace} no longer matches the source's selector.")
        self._namespace_labels = found.get(namespace, {})

    @cached_property
    def controller(self) -> Controller | None:
        """A group has no controller of its own."""
        node = self.node
        return None if node.listed_by.group else controller_if_readable(self.api, node.workload)

    @cached_property
    def pods(self) -> list[Pod]:
        """The pods of the workload or the group that the source's selectors still match."""
        return self.own_pods(self.selected(self._labels))

    def pods_with(self, labels: str) -> list[Pod]:
        return self.own_pods(self.selected(",".join(filter(None, [self._labels, labels]))))

    def own_pods(self, pods: list[Pod]) -> list[Pod]:
        node, through = self.node, self.node.workload.traits.owns_pods_through

        def is_own(replica: PodContainer) -> bool:
            return group_of(replica, node.listed_by.selection.group_by).id == node.group.id

        mains = containers_named(pods, "")
        likely = [each.pod for each in mains if is_own(each) or each.workload.kind == through]
        # A node that names a Job or a ReplicaSet keeps its pods, whoever may own that.
        if through or node.listed_by.group:
            likely = with_owners(self.api, likely, past=node.workload.traits.runs_jobs)
        return [each.pod for each in containers_named(likely, "") if is_own(each)]

    def of_its_app(self, pods: list[Pod], container: str, selector: str) -> list[Pod]:
        """The pods of the node's app, unless the step's own settings name another."""
        return [
            main.pod
            for main in containers_named(pods, "")
            if selector or container == main.app or self.node.is_of_its_app(main)
        ]

    def pod_named(self, name: str) -> Pod | None:
        return next(iter(self.selected(name=name)), None)

    def selected(self, labels: str = "", name: str = "", *, cached: bool = False) -> list[Pod]:
        """The pods that the node's source would list now, narrowed by more labels or a name."""
        listed_by = self.node.listed_by
        prefix, _, key = listed_by.route_by.partition(":")
        pods = list_pods(
            self.api,
            self.node.workload.namespace,
            [listed_by.selection.label_selector, labels],
            [listed_by.selection.field_selector, name and f"metadata.name={name}"],
            annotations=[key] if prefix == "annotations" else (),
            use_cache=cached,
            may_be_many=not (labels or name),
        )
        return [pod for pod in pods if ONE_OFF not in pod.labels]

    def from_cache(
        self, labels: str, choose: Callable[[list[Pod]], PodContainer | None]
    ) -> PodContainer | None:
        """Choose from the API server's cache, and confirm by name that the pod is still just so.

        For a fresh list, an older cluster reads the whole namespace from etcd, whatever the labels.
        So steps list afresh only if this gives nothing.
        """
        # The cache does not page, so it is never asked for a whole namespace.
        if not (labels and (chosen := choose(self.selected(labels, cached=True)))):
            return None
        fresh = self.selected(labels, chosen.pod.name)
        same = (
            each._replace(generation=chosen.pod.generation, owner=chosen.pod.owner)
            for each in fresh
        )
        return chosen if chosen.pod in same else None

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

    def _best_in_cache(self, earlier_pod: str | None) -> PodContainer | None:
        cached: list[Pod] = []

        def choose(pods: list[Pod]) -> PodContainer | None:
            cached.extend(self.own_pods(pods))
            replica = self._best_of(cached, earlier_pod)
            # Only a fresh list may part an execution from its pod.
            return replica if replica and earlier_pod in (None, replica.pod.name) else None

        if replica := self.from_cache(self._labels, choose):
            self.pods = cached
        return replica

    def _best_of(self, pods: list[Pod], earlier_pod: str | None) -> PodContainer | None:
        """The best pod now, unless an earlier step of the execution chose one that still runs."""
        node = self.node
        # One failed readiness probe must not part a script from the pod that it was copied to.
        earlier = [m for m in _candidates(node, pods, running=False) if m.pod.name == earlier_pod]
        others = _candidates(node, pods, running=node.listed_by.selection.running)
        return next((each for each in (*earlier, *others) if each.health <= Health.RUNNING), None)

    def _best(self, earlier_pod: str | None) -> PodContainer:
        node = self.node
        if replica := self._best_in_cache(earlier_pod) or self._best_of(self.pods, earlier_pod):
            return replica
        wanted = "its main container" if node.is_main else f"the container {node.container}"
        if node.app and not (node.listed_by.group or node.workload.traits.is_one_app):
            wanted = f"the container {node.container}" + f" beside {node.app}" * (not node.is_main)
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


def _candidates(node: StepNode, pods: list[Pod], *, running: bool) -> list[PodContainer]:
    """The live containers that a workload node stands for, from the best to the worst."""
    selection, group = replace(node.listed_by.selection, running=running), node.listed_by.group

    def is_wanted(replica: PodContainer) -> bool:
        # A rollout may rename the main container, and each workload of a group names its own.
        goes_by_name = not (group or selection.main_container_only)
        if not node.is_main or (goes_by_name and replica.pod.container(node.container)):
            return replica.container.name == node.container
        return replica.is_main

    kept = [each for each in containers_of(pods) if not why_left_out(each, selection)]
    kept = [each for each in kept if group or node.is_of_its_app(each)]
    wanted = {each.pod.name: each for each in kept if is_wanted(each)}
    return [wanted[each.pod.name] for each in best_pods(kept) if each.pod.name in wanted]


def check_only_one(replicas: list[PodContainer]) -> None:
    if len(replicas) > 1:
        names = ", ".join(replica.pod.name for replica in replicas)
        raise NothingRan(f"only_one is on, but {len(replicas)} pods match: {names}.")


def named(pods: list[Pod], container: str) -> list[PodContainer]:
    """Each pod's container of this name, or its main one, from the best to the worst."""
    return best_first(containers_named(pods, container))
