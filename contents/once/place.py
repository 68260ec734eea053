"""Where a command is to run. Each look at the cluster makes a new Place."""

from abc import ABC, abstractmethod
from functools import cached_property

from ..cluster.workloads import get_controller, with_revisions
from ..errors import NothingRan
from ..exec.command import Launch
from ..rules.attempt import Attempt
from ..rules.controller import Controller
from ..rules.revision import revision_names
from ..rules.work import Execution, Work
from ..step_settings import Run, TaskStep
from ..steps.command import Command
from ..steps.execution import forwarded_options
from ..steps.workload_step import WorkloadAccess
from ..workload import Workload


class Place(ABC):
    @abstractmethod
    def work(self) -> Work:
        """What the command would run for."""

    @abstractmethod
    def locate(self, work: Work) -> Attempt:
        """The line to record, with where the command would run. This changes nothing."""

    @abstractmethod
    def prepare(self, attempt: Attempt) -> Command:
        """Before the lock is taken, do what can fail and starts nothing."""


class WorkloadNow:
    """One look at a workload's controller, and the work that a task has there."""

    def __init__(self, access: WorkloadAccess, execution: Execution) -> None:
        self.access, self.execution, self.workload = access, execution, access.node.workload

    @cached_property
    def controller(self) -> Controller:
        return get_controller(self.access.api, self.workload)

    @cached_property
    def with_revisions(self) -> Controller:
        return with_revisions(self.access.api, self.controller)

    def work_for(self, settings: TaskStep) -> Work:
        task, once_per, kind = settings.task, settings.once_per, self.workload.traits
        is_one_off = settings.place == "one-off"
        if once_per == "key":
            return Work.for_key(task, settings.key)
        if once_per == "execution":
            return Work.for_execution(task, self.execution)
        if once_per == "image" and settings.image:
            return Work.for_image(task, settings.image)
        if not (kind.rolls_out or (kind.api_version and (is_one_off or once_per == "image"))):
            raise NothingRan(
                f"The pods of {self.workload.id} have no {once_per} to run once for. Set "
                "once_per=key and give a key, or set once_per=execution."
                + one_off_hint(self.workload)
            )
        if once_per == "image":
            return Work.for_image(task, self.controller.container(settings.container).image or "")
        if is_one_off and settings.image:
            return Work.for_revision(task, self.controller.uid, settings.image)
        return Work.for_revision(task, self.controller.uid, *revision_names(self.with_revisions))


def launch_of(settings: Run) -> Launch:
    variables = {**forwarded_options(settings.forward_options), **settings.variables}
    return Launch(
        settings.command, variables, settings.input, settings.time_limit, stops_at_a_failure=True
    )


def one_off_hint(workload: Workload) -> str:
    return f" To run a {workload.kind} now, set place=one-off." if workload.traits.runs_jobs else ""
