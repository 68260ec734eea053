"""The pods that a step's node stands for now. They can differ from those that were listed."""

from functools import cached_property

from ..errors import NothingRan
from ..kube.client import Api
from ..kube.owners import Ownership, with_owners
from ..kube.resources import controller_if_readable, labels_by_name, list_pods
from ..nodes.routes import asked_by, check_route
from ..source.ranking import group_label
from ..workloads.controller import Controller
from ..workloads.not_yet import NotYet
from ..workloads.pod import Pod, read_pod
from ..workloads.workload import has_finished, is_one_off
from .node import StepNode
from .why_not_up import held_up


class LiveWorkload:
    """One look at a node's workload or group. The source's selectors still apply to its pods."""

    def __init__(self, api: Api, node: StepNode, known: Controller | None = None) -> None:
        """known is the workload's controller with its revisions, if the step has read them."""
        self.api, self.node, self._known = api, node, known
        namespace, selector = node.workload.namespace, node.listed_by.selection.namespace_selector
        found = labels_by_name(api, "Namespace", selector, namespace) if selector else {}
        if selector and namespace not in found:
            raise NothingRan(f"The namespace {namespace} no longer matches the source's selector.")
        self._namespace_labels = found.get(namespace, {})

    @cached_property
    def controller(self) -> Controller | None:
        """The workload's controller. It is None for a group, and if the account may not read it."""
        if self.node.listed_by.group:
            return None
        return self._known or controller_if_readable(self.api, self.node.workload)

    @cached_property
    def pods(self) -> list[Pod]:
        return self.pods_with("")

    def pods_with(self, labels: str) -> list[Pod]:
        return self._own(self._selected([self._own_labels, labels]))

    def pod_named(self, name: str) -> Pod | None:
        return next(iter(self._selected([], name)), None)

    def cached_pods_with(self, labels: str) -> list[Pod]:
        """The pods as the API server's cache has them, which may be out of date."""
        # The API server's cache ignores paging. Without labels, it would send all the namespace's
        # pods in one huge reply, so it is not asked then.
        if not self._own_labels:
            return []
        return self._own(self._selected([self._own_labels, labels], cached=True))

    def is_unchanged(self, cached: Pod, labels: str) -> bool:
        """Whether a pod from the API server's cache still has these labels and the same state."""
        fresh = self._selected([self._own_labels, labels], cached.name)
        # The generation and the owner may have come from the pod's ReplicaSet or Job, so they are
        # not compared.
        generation, owner = cached.generation, cached.owner
        return cached in [pod._replace(generation=generation, owner=owner) for pod in fresh]

    def held_up(self, what: str, pods: list[Pod]) -> NotYet:
        selection, none = self.node.listed_by.selection, "it has no pods"
        if selection.label_selector or selection.field_selector:
            none += ", or none that match the source's selectors"
        return held_up(what, self.controller, pods, "" if pods else none)

    def check_route(self, pod: Pod) -> None:
        listed_by = self.node.listed_by
        check_route(pod, self._namespace_labels, listed_by.route_by, listed_by.route)

    def check_route_of_workload(self) -> None:
        """Refuse if any of the workload's pods now asks for another route than the node has.

        This is for workflow steps, some of which act on the workload and never exec into a pod.
        """
        if not (route_by := self.node.listed_by.route_by):
            return
        pods = [pod for pod in self.pods if not has_finished(pod) and not pod.deleting]
        if (controller := self.controller) and "workloadRef" not in controller.spec:
            template = read_pod(controller.template, ["*"])
            # Pods may get their route's label one by one. So a template without that label counts
            # only if there are no pods.
            if not pods or asked_by(template, self._namespace_labels, route_by) is not None:
                pods.append(template._replace(name=f"The template of {controller.workload.id}"))
        for pod in pods:
            self.check_route(pod)

    @property
    def _own_labels(self) -> str:
        return self.controller.selector if self.controller else self.node.listed_by.group

    def _selected(self, labels: list[str], name: str = "", *, cached: bool = False) -> list[Pod]:
        """The pods that the node's source would list now, narrowed by more labels or by a name."""
        listed_by = self.node.listed_by
        prefix, _, key = listed_by.route_by.partition(":")
        pods = list_pods(
            self.api,
            self.node.workload.namespace,
            [listed_by.selection.label_selector, *labels],
            [listed_by.selection.field_selector, name and f"metadata.name={name}"],
            annotations=[key] if prefix == "annotations" else (),
            use_cache=cached,
            may_be_many=not (any(labels) or name),
        )
        return [pod for pod in pods if not is_one_off(pod)]

    def _own(self, pods: list[Pod]) -> list[Pod]:
        workload, listed_by = self.node.workload, self.node.listed_by
        # A pod that has a label of group_by counts for that group, and not for its workload.
        keys = listed_by.selection.group_by
        pods = [pod for pod in pods if group_label(pod, keys) == listed_by.group]
        if not listed_by.group:
            pods = Ownership(self.api, pods).pods_of(workload, self._known)
        # To rank the pods of a Deployment, their revisions' numbers are needed.
        may_have_revisions = listed_by.group or workload.traits.hash_label
        return with_owners(self.api, pods) if may_have_revisions else pods
