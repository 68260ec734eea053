"""Watch a task's Leases, and deal with a step that holds one of them and has gone silent."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ..errors import NothingRan
from ..exec.live_command import LiveCommand
from ..exec.one_off_command import OneOffCommand
from ..kube.errors import OUTAGE
from ..kube.resources import NoSuchWorkload, find_pod, get_controller
from ..settings.reading import workload_id
from ..step.access import WorkloadAccess
from ..step.outcome import Command, NeverStarted, Outcome, Result
from ..workloads.not_yet import NotYet, Underway
from .format import CHANGES, LeaseId
from .history import Change, History, Holder, Line, Run
from .lifecycle import Lifecycle
from .lock import Lock
from .messages import Messages, lock_held, still_running
from .search import as_it_stands


class Reading(NamedTuple):
    """What a task's Leases held at one moment."""

    # The Lease that the step writes to.
    lease: LeaseId
    # First the history in the Lease that the step writes to. Then those in other Leases, which have
    # the task's runs from before it had a lock.
    histories: list[History]
    # The resourceVersion of the Lease that the step writes to, and whether its holder has stopped
    # renewing it.
    version: str
    has_gone_silent: bool


class Watch:
    def __init__(self, access: WorkloadAccess, leases: list[LeaseId], shell: str = "") -> None:
        """Watch these Leases. The step writes only to the first.

        shell is used to enter the container of another step's run, if that run's line names no
        shell.
        """
        self.leases, self._access, self._shell = leases, access, shell
        self._locks = [Lock(access.api, lease, access.waiter.seconds) for lease in leases]
        self._messages = Messages(access.cluster_flags)
        self._watched: Lifecycle | None = None
        # For each run's id, the resourceVersion that its Lease had when this step first saw the
        # run.
        self._first_versions: dict[str, str] = {}

    def read(self) -> Reading:
        for lock in self._locks:
            lock.watch()
        self._access.waiter.rides_out_outages = True
        return self.last_reading()

    def last_reading(self) -> Reading:
        """What the Leases held when they were last read or written. This makes no request."""
        own, histories = self._locks[0], [lock.latest.history for lock in self._locks]
        return Reading(own.lease, histories, own.latest.version, own.has_gone_silent)

    def read_others(self) -> list[History]:
        """Read all the Leases but the first."""
        return [lock.read().history for lock in self._locks[1:]]

    def as_they_stand(self) -> list[History]:
        """The histories that were last read, with what the pods of their runs show by now."""
        return [as_it_stands(self._access.api, lock.latest) for lock in self._locks]

    def add(self, line: Line) -> bool:
        """Add a line to the first Lease. False means that it has changed since it was read."""
        own = self._locks[0]
        return own.add(own.latest, line)

    def new_lifecycle(self, line: Holder, command: Command) -> Lifecycle:
        """The Lifecycle of a command that this step is about to start."""
        return Lifecycle(self._locks[0], line, command, self._messages)

    def lifecycle_of(self, other: Holder) -> Lifecycle:
        """The Lifecycle of a command that another step has started."""
        command = command_of(self._access, other, self._shell)
        return Lifecycle(self._lock_of(other), other, command, self._messages)

    def is_silent(self, holder: Holder) -> bool:
        return self._lock_of(holder).has_gone_silent

    def wait_for(self, holder: Holder, *, is_own_command: bool = False) -> None:
        """Raise NotYet, unless the holder's step is silent and its command has ended."""
        held = lock_held(holder)
        if not self.is_silent(holder):
            raise Underway(held) if is_own_command else NotYet(held)
        if not self._settle(holder) and isinstance(holder, Run):
            raise NotYet(held, f"its step is silent, but its command runs in the pod {holder.pod}")

    def settle_or_refuse(self, holder: Run) -> Line | None:
        """For a step that does not wait for a command: refuse if the command still runs.

        This raises NotYet until it is known whether the run's step is alive. If that step is gone
        and its command has ended, the run is settled, and this returns what is then on record.
        """
        lock = self._lock_of(holder)
        version = lock.latest.version
        is_renewed = self._first_versions.setdefault(holder.id, version) != version
        if not (is_renewed or lock.has_gone_silent):
            raise NotYet(f"a sign of life from the step that has {lock_held(holder)}")
        with suppress(*OUTAGE):
            if not is_renewed and self._settle(holder):
                return lock.latest.history.find(holder)
        pod = None if is_renewed else find_pod(self._access.api, lock.lease.namespace, holder.pod)
        raise NothingRan(still_running(holder, pod))

    def _settle(self, holder: Holder) -> bool:
        # One Lifecycle is kept, so that one connection to the pod serves every look.
        if not self._watched or self._watched.line != holder:
            self._watched = self.lifecycle_of(holder)
        if is_over := self._watched.settle():
            self._watched.command.close()
            self._watched = None
        return is_over

    def _lock_of(self, line: Line) -> Lock:
        return next(lock for lock in self._locks if lock.latest.history.find(line))


class ChangeCommand(Command):
    """A rollout's change. If its step goes silent, the workload shows whether it has arrived."""

    def __init__(self, access: WorkloadAccess, change: Change) -> None:
        self._access, self._change = access, change

    def look(self) -> Result:
        with suppress(NoSuchWorkload):
            controller = get_controller(self._access.api, workload_id(self._change.workload))
            if f":{self._change.id[:8]}" in controller.annotations.get(CHANGES, ""):
                return Result(Outcome.SUCCEEDED)
        raise NeverStarted("The change was never made.")

    def follow(self, may_stop: Callable[[], bool]) -> Result:
        return Result(Outcome.SUCCEEDED)


def command_of(access: WorkloadAccess, line: Holder, shell: str) -> Command:
    """A Command through which to follow what another step has started."""
    if isinstance(line, Change):
        return ChangeCommand(access, line)
    if line.one_off:
        return OneOffCommand(access, line.pod, line.container)
    where = access.node.workload.namespace, line.pod, line.container
    return LiveCommand(access.api, line.id, where, line.shell or shell, access.waiter.seconds)
