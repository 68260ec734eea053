"""One look at the pods that a node stands for now."""

import logging
from functools import cached_property

from ..api.client import Api
from ..cluster.labels import namespace_labels
from ..cluster.pods import is_current, selected_pods
from ..cluster.replica_sets import with_generations
from ..cluster.workloads import controller_if_readable
from ..errors import NothingRan
from ..pod import Pod
from ..ranking import series_of
from ..rules import pick, route_check
from ..rules.controller import Controller
from ..rules.not_yet import NotYet
from ..rules.reasons import held_up
from ..target import Target
from ..workload import ONE_OFF, PodContainer
from .diagnosis import diagnosed

log = logging.getLogger(__name__)


class LiveWorkload:
    def __init__(self, api: Api, target: Target) -> None:
        self.api, self.target = api, target
        namespace, selector = target.workload.namespace, target.origin.selection.namespace_selector
        found = namespace_labels(api, selector, namespace) if selector else {namespace: {}}
        if namespace not in found:
            raise NothingRan(f"The namespace {namespace} no longer matches the source's selector.")
        self._namespace_labels = found[namespace]

    @cached_property
    def controller(self) -> Controller | None:
        """A group has no controller of its own."""
        target = self.target
        return None if target.origin.group else controller_if_readable(self.api, target.workload)

    @cached_property
    def pods(self) -> list[Pod]:
        """Those of the workload or the group that the source's selectors still match."""
        return self._members(self._selected(labels=self._labels))

    def pod_named(self, name: str) -> Pod | None:
        return next(iter(self._selected(name=name)), None)

    def running_container(self, earlier_pod: str | None = None) -> PodContainer:
        """A workload node's best pod. A pod node's own, and never another."""
        member = self._best(earlier_pod) if self.target.stands_for_workload else self._own()
        self.check_route(member.pod)
        return member

    def held_up(self, what: str, pods: list[Pod]) -> NotYet:
        selection, none = self.target.origin.selection, "it has no pods"
        if selection.label_selector or selection.field_selector:
            none += ", or none that match the source's selectors"
        return held_up(what, self.controller, pods, "" if pods else none)

    def check_route(self, pod: Pod) -> None:
        route_check.check_pod(self.target.origin, pod, self._namespace_labels)

    def check_route_of_workload(self) -> None:
        if (origin := self.target.origin).route_by:
            route_check.check_workload(origin, self.controller, self.pods, self._namespace_labels)

    @property
    def _labels(self) -> str:
        return self.controller.selector if self.controller else self.target.origin.group

    def _selected(self, labels: str = "", name: str = "", *, use_cache: bool = False) -> list[Pod]:
        api, namespace, origin = self.api, self.target.workload.namespace, self.target.origin
        pods = selected_pods(api, namespace, origin, labels=labels, name=name, use_cache=use_cache)
        return [pod for pod in pods if ONE_OFF not in pod.labels]

    def _members(self, pods: list[Pod]) -> list[Pod]:
        return with_generations(self.api, pick.pods_of(self.target, pods))

    def _best_in_cache(self, earlier_pod: str | None) -> PodContainer | None:
        # The cache does not page, so it is never asked for a whole namespace.
        if not self._labels:
            return None
        pods = self._members(self._selected(self._labels, use_cache=True))
        member = pick.in_workload(self.target, pods, earlier_pod)
        # Only a fresh list may part an execution from its pod.
        if not member or earlier_pod not in (None, member.pod.name):
            return None
        if not is_current(self.api, member.pod, self.target.origin, self._labels):
            return None
        self.pods = pods
        return member

    def _best(self, earlier_pod: str | None) -> PodContainer:
        target = self.target
        if member := self._best_in_cache(earlier_pod):
            return member
        if member := pick.in_workload(target, self.pods, earlier_pod):
            return member
        series = series_of(target.container, target.is_main, target.group, target.origin.selection)
        wanted = f"the container {series}" if series else "its main container"
        what = f"{target.group.id} has no pod that runs {wanted}"
        cause = self.held_up(what, self.pods)
        raise NothingRan(
            f"{diagnosed(self.api, target.workload, cause)}\nRun the job again when it has one, "
            "or use the step kubernetes-workloads-run with place=one-off."
        )

    def _own(self) -> PodContainer:
        target = self.target
        name = f"{target.workload.namespace}/{target.pod}"
        if not (pod := self.pod_named(target.pod)):
            raise NothingRan(
                f"The pod {name} is gone, or no longer matches the source's selectors. Refresh the "
                "nodes, or turn on one_per_workload for nodes that follow a rollout."
            )
        if pod.deleting:
            log.warning("The pod %s is being deleted, and may stop at any moment.", pod.name)
        for member in pick.named([pod], target.container):
            if member.container.state == "running":
                return member
        what = f"The node {name} has no running container {target.container}".rstrip()
        raise NothingRan(diagnosed(self.api, target.workload, held_up(what, None, [pod])))
