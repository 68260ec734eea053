"""What a task runs once for at this moment, going by its workload's controller."""

from functools import cached_property

from ..errors import NothingRan
from ..kube.resources import get_controller, with_revisions
from ..record.decision import Execution, Work
from ..settings.steps import TaskSettings
from ..step.access import WorkloadAccess
from ..step.why_not_up import one_off_hint
from ..workloads.controller import Controller, revision_names


class WorkloadNow:
    """One look at a workload's controller, and what a task would run once for according to it."""

    def __init__(
        self, settings: TaskSettings, access: WorkloadAccess, execution: Execution
    ) -> None:
        self._settings, self._access, self._execution = settings, access, execution
        self._workload = access.node.workload

    @cached_property
    def controller(self) -> Controller:
        return get_controller(self._access.api, self._workload)

    @cached_property
    def with_revisions(self) -> Controller:
        return with_revisions(self._access.api, self.controller)

    def work(self) -> Work:
        settings, kind = self._settings, self._workload.traits
        task, once_per = settings.task, settings.once_per
        is_one_off = settings.place == "one-off"
        if once_per == "key":
            return Work.for_key(task, settings.key)
        if once_per == "execution":
            return Work.for_execution(task, self._execution)
        if once_per == "image" and settings.image:
            return Work.for_image(task, settings.image)
        if not (kind.rolls_out or (kind.api_version and (is_one_off or once_per == "image"))):
            raise NothingRan(
                f"The pods of {self._workload.id} have no {once_per} to run once for. Set "
                "once_per=key and give a key, or set once_per=execution."
                + one_off_hint(self._workload)
            )
        if once_per == "image":
            return Work.for_image(task, self.controller.container(settings.container).image or "")
        if is_one_off and settings.image:
            return Work.for_image_as_revision(task, self.controller.uid, settings.image)
        return Work.for_revision(task, self.controller.uid, *revision_names(self.with_revisions))
