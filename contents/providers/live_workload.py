"""One look at the pods that a node stands for now."""

import logging
from contextlib import suppress
from functools import cached_property

from ..api.client import Api
from ..cluster.labels import namespace_labels
from ..cluster.pods import list_pods, selected_pods
from ..cluster.replica_sets import with_generations
from ..cluster.workloads import controller_if_readable
from ..errors import NothingRan
from ..pod import Labels, Pod, read_pod
from ..ranking import group_of, series_of
from ..routes import asked_by
from ..rules import pick
from ..rules.controller import Controller
from ..rules.not_yet import NotYet
from ..rules.reasons import held_up
from ..rules.revision import current_revision
from ..target import Target
from ..workload import ONE_OFF, PodContainer, containers_of, has_finished
from .advice import EXPECTED
from .diagnosis import diagnosed

log = logging.getLogger(__name__)

WARNING_SECONDS = 5


class LiveWorkload:
    def __init__(self, api: Api, target: Target) -> None:
        self._api, self._target, self._namespace = api, target, target.workload.namespace
        self._selection = target.origin.selection

    @cached_property
    def controller(self) -> Controller | None:
        """A group has no controller of its own."""
        target = self._target
        return None if target.origin.group else controller_if_readable(self._api, target.workload)

    @cached_property
    def namespace_labels(self) -> Labels:
        if not (selector := self._selection.namespace_selector):
            return {}
        if not (found := namespace_labels(self._api, selector, self._namespace)):
            raise NothingRan(
                f"The namespace {self._namespace} no longer matches the source's selector."
            )
        return found[self._namespace]

    @cached_property
    def pods(self) -> list[Pod]:
        """Those of the workload or the group that the source's selectors still match."""
        target, keys = self._target, self._selection.group_by
        labels = self.controller.selector if self.controller else target.origin.group
        members = containers_of(self._selected(labels=labels))
        own = [
            m.pod for m in members if m.container.main and group_of(m, keys).id == target.group.id
        ]
        return with_generations(self._api, own)

    def pod_named(self, name: str) -> Pod | None:
        return next(iter(self._selected(name=name)), None)

    def running_container(self, earlier_pod: str | None = None) -> PodContainer:
        """A workload node's best pod. A pod node's own, and never another."""
        member = self._best(earlier_pod) if self._target.stands_for_workload else self._own()
        self.check_route(member.pod)
        return member

    def held_up(self, what: str, pods: list[Pod]) -> NotYet:
        none = "it has no pods, or none that match the source's selectors"
        return held_up(what, self.controller, pods, "" if pods else none)

    def check_route(self, pod: Pod) -> None:
        pick.check_route(self._target, pod, self.namespace_labels)

    def check_as_listed(self) -> None:
        """For a step that acts on the workload as a whole, and so may enter no pod."""
        self.namespace_labels  # noqa: B018 - The namespace must still match.
        if not self._target.origin.route_by:
            return
        witnesses = [pod for pod in self.pods if not has_finished(pod) and not pod.deleting]
        if self.controller and "workloadRef" not in self.controller.spec:
            template = read_pod(self.controller.template, ["*"])
            template = template._replace(name=f"The template of {self._target.workload.id}")
            # Pods may be labelled one by one, so a template that asks for nothing says little.
            route_by = self._target.origin.route_by
            if not witnesses or asked_by(template, self.namespace_labels, route_by) is not None:
                witnesses.append(template)
        for pod in witnesses:
            self.check_route(pod)

    def warn_if_outdated(self, member: PodContainer) -> None:
        # Nothing that goes wrong in finding this out may stop the step.
        with suppress(NotYet, *EXPECTED):
            if member.pod.revision and self._is_outdated(member):
                log.warning(
                    "The pod %s is not of the newest revision of %s. "
                    "For a command that needs the new code, use the step kubernetes-workloads-run.",
                    *(member.pod.name, member.workload.id),
                )

    def _selected(self, labels: str = "", name: str = "") -> list[Pod]:
        self.namespace_labels  # noqa: B018 - The namespace itself must still match.
        pods = selected_pods(
            self._api, self._namespace, self._target.origin, labels=labels, name=name
        )
        return [pod for pod in pods if ONE_OFF not in pod.labels]

    def _best(self, earlier_pod: str | None) -> PodContainer:
        target = self._target
        if member := pick.in_workload(target, self.pods, earlier_pod):
            return member
        series = series_of(target.container, target.is_main, target.group, self._selection)
        wanted = f"the container {series}" if series else "its main container"
        what = f"{target.group.id} has no pod that runs {wanted}"
        cause = self.held_up(what, self.pods)
        raise NothingRan(
            f"{diagnosed(self._api, target.workload, cause)}\nRun the job again when it has one, "
            "or use the step kubernetes-workloads-run with place=one-off."
        )

    def _own(self) -> PodContainer:
        target, name = self._target, f"{self._namespace}/{self._target.pod}"
        if not (pod := self.pod_named(target.pod)):
            raise NothingRan(
                f"The pod {name} is gone, or no longer matches the source's selectors. Refresh the "
                "nodes, or turn on one_per_workload for nodes that follow a rollout."
            )
        for member in pick.named([pod], target.container):
            if member.container.state == "running":
                if pod.deleting:
                    log.warning(
                        "The pod %s is being deleted, and may stop at any moment.", pod.name
                    )
                return member
        what = f"The node {name} has no running container {target.container}".rstrip()
        raise NothingRan(diagnosed(self._api, target.workload, held_up(what, None, [pod])))

    def _is_outdated(self, member: PodContainer) -> bool:
        workload, target = member.workload, self._target
        api = self._api.within(WARNING_SECONDS)
        is_listed = target.stands_for_workload and not target.origin.group
        controller = self.controller if is_listed else controller_if_readable(api, workload)
        if controller and workload.kind == "StatefulSet":
            return member.pod.revision != current_revision(controller)
        if is_listed and not (self._selection.label_selector or self._selection.field_selector):
            return pick.is_outdated(member, self.pods)
        labels = controller.selector if controller else pick.likely_selector(member)
        siblings = list_pods(api, self._namespace, [labels])
        return pick.is_outdated(member, with_generations(api, siblings))
