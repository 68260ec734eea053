"""Where the run step's command runs. Each look at the cluster makes a new Place."""

from abc import ABC, abstractmethod
from functools import cached_property

from ..cluster.lock import TaskLock
from ..cluster.workloads import get_controller, with_revisions
from ..exec.channel import Channel
from ..exec.command import command_line
from ..rules.controller import Controller
from ..rules.history import Attempt, Result
from ..step_settings import Run
from .command import exports
from .waiting import Waiter
from .workload_step import Subject


class Place(ABC):
    def __init__(self, settings: Run, subject: Subject, waiter: Waiter) -> None:
        self.settings, self.subject, self.waiter = settings, subject, waiter
        self.workload = subject.target.workload
        # While this is false, any failure is proof that nothing ran.
        self.may_have_started = False
        self.channel: Channel | None = None

    @abstractmethod
    def revision(self) -> tuple[str, str]:
        """The workload's UID, and the revision that the command would run on."""

    @abstractmethod
    def locate(self, wish: Attempt) -> Attempt:
        """Fill in where the command would run. This changes nothing."""

    @abstractmethod
    def prepare(self, attempt: Attempt) -> None:
        """Before the lock is taken, do what can fail and leaves no trace."""

    @abstractmethod
    def run(self, attempt: Attempt, lock: TaskLock) -> Result:
        """Start the command, and follow it to its end."""

    def close(self) -> None:
        if self.channel:
            self.channel.close()

    @cached_property
    def controller(self) -> Controller:
        return get_controller(self.subject.api, self.workload)

    @cached_property
    def with_revisions(self) -> Controller:
        return with_revisions(self.subject.api, self.controller)

    @property
    def command_line(self) -> bytes:
        return command_line(self.settings.command, exports(self.settings.forward_options))
