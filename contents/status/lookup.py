"""Fetch the controllers and pods that status needs, with few requests and little memory."""

import json
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from ..errors import BadSetting, NothingRan
from ..kube.client import Api
from ..kube.errors import Forbidden, NotFound, Resource
from ..kube.owners import Ownership
from ..kube.paging import list_all
from ..kube.resources import NoSuchWorkload, get_controller, list_pods, with_revisions
from ..record.which_lock import LOCK_LABEL, TASK_LABEL, label
from ..settings.reading import workload_id
from ..text import Json
from ..workloads.controller import Controller, number_of
from ..workloads.pod import Pod
from ..workloads.workload import KINDS, Kind, Workload


class About(NamedTuple):
    workload: Workload | None = None
    controller: Controller | None = None
    # The task and the lock that the workload's labels name. If one of the labels cannot be used,
    # trouble says why.
    task: str = ""
    lock: str = ""
    trouble: str = ""

    @property
    def is_gone(self) -> bool:
        return not self.workload or bool(self.workload.traits.api_version and not self.controller)


class Lookup:
    """It finds controllers and pods. With many, it lists them all, in place of asking for each."""

    def __init__(
        self,
        api: Api,
        namespace: str,
        *,
        many: bool = False,
        pods: Callable[[], list[Pod]] | None = None,
    ) -> None:
        self.api, self.namespace, self._many, self._given_pods = api, namespace, many, pods
        # The manifests are kept as JSON text, which takes a tenth of the memory.
        self._manifests: dict[Workload, str] = {}
        self._listed: set[Kind] = set()
        self._newest: dict[str, dict[str, tuple[int, str]]] = {}
        self.about = lru_cache(maxsize=1)(self._about)

    @cached_property
    def with_a_task(self) -> dict[str, list[str]]:
        """For each namespace, the ids of the workloads that have the task label."""
        found: dict[str, list[str]] = {}
        for kind in (each for each in KINDS if each.api_version):
            try:
                for workload in self._list(kind, TASK_LABEL):
                    found.setdefault(workload.namespace, []).append(workload.id)
            except Forbidden:
                # A role may leave out a custom kind that its cluster does not have.
                if kind.is_built_in:
                    raise
        return found

    def with_revision(self, controller: Controller) -> Controller:
        kind = controller.workload.traits
        if not self._many:
            return with_revisions(self.api, controller)
        if kind.revision_field or not kind.revisions_in:
            return controller
        if kind.revisions_in not in self._newest:
            self._newest[kind.revisions_in] = self._list_newest(kind.revisions_in)
        newest = self._newest[kind.revisions_in].get(controller.uid)
        return controller._replace(revisions=(json.loads(newest[1]),) if newest else ())

    def pods(self, about: About) -> list[Pod]:
        if not about.workload:
            return []
        if self._many or self._given_pods:
            return self._all_pods.pods_of(about.workload)
        selector = about.controller.selector if about.controller else ""
        listed = list_pods(self.api, self.namespace, [selector])
        return Ownership(self.api, listed).pods_of(about.workload)

    @cached_property
    def _all_pods(self) -> Ownership:
        listing = self._given_pods or partial(list_pods, self.api, self.namespace, may_be_many=True)
        pods = (pod for pod in listing() if self.namespace in ("", pod.namespace))
        return Ownership(self.api, pods)

    def _about(self, name: str) -> About:
        about = About()
        try:
            about = About(workload := workload_id(name))
            about = About(workload, controller := self._controller(workload))
            about = about._replace(task=label(controller, TASK_LABEL))
            return about._replace(lock=label(controller, LOCK_LABEL))
        except (BadSetting, NoSuchWorkload):
            return about
        except NothingRan as unusable:
            return about._replace(trouble=str(unusable))

    def _controller(self, workload: Workload) -> Controller | None:
        kind = workload.traits
        if kind.api_version and workload not in self._manifests and kind not in self._listed:
            if self._many:
                # The workloads that have the task label are already listed, by with_a_task.
                self._list(kind, f"!{TASK_LABEL}" if self.with_a_task else "")
                self._listed.add(kind)
            else:
                self._manifests[workload] = _as_text(get_controller(self.api, workload).manifest)
        text = self._manifests.get(workload)
        return Controller(workload, json.loads(text)) if text else None

    def _list(self, kind: Kind, selector: str) -> list[Workload]:
        def read(item: Json) -> Workload:
            workload = Workload(item["metadata"]["namespace"], kind.name, item["metadata"]["name"])
            self._manifests[workload] = _as_text(item)
            return workload

        resource = Resource(kind.api_version, kind.name, self.namespace)
        try:
            return list_all(self.api, resource, {"labelSelector": selector}, read)
        except NotFound:  # The cluster does not have this custom kind.
            return []

    def _list_newest(self, kind: str) -> dict[str, tuple[int, str]]:
        newest: dict[str, tuple[int, str]] = {}

        def read(item: Json) -> None:
            for owner in item["metadata"].get("ownerReferences") or ():
                if (number := number_of(item)) >= newest.get(owner["uid"], (0, ""))[0]:
                    newest[owner["uid"]] = number, _as_text(item)

        list_all(self.api, Resource("apps/v1", kind, self.namespace), {}, read)
        return newest


def _as_text(item: Json) -> str:
    item["metadata"].pop("managedFields", None)
    return json.dumps(item)
