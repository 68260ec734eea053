"""Take turns at a lock. What to do is for decision.py to say, and for lifecycle.py to carry out."""

import getpass
import os
import secrets
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from typing import TypeVar

from ..cli import interrupt
from ..errors import NothingRan, log
from ..exec.live_command import LiveCommand
from ..exec.one_off_command import OneOffCommand
from ..kube.errors import OUTAGE
from ..kube.resources import NoSuchWorkload, find_pod, get_controller
from ..settings.reading import workload_id
from ..step.access import WorkloadAccess
from ..step.outcome import UNKNOWN, Command, Interrupted, NeverStarted, Outcome, Result
from ..text import sanitize
from ..workloads.not_yet import NotYet, Underway
from .decision import Action, Candidate, Execution, Turn, Work, decide
from .format import CHANGES, LeaseId, refuse_if_full
from .history import Change, History, Holder, Line, Run, TaskLine
from .lifecycle import Lifecycle, Place, RecordChanged
from .lock import Lock
from .messages import Messages, lock_held, still_running
from .search import as_it_stands

AnyLine = TypeVar("AnyLine", bound=Line)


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


class TurnTaking:
    def __init__(
        self,
        access: WorkloadAccess,
        find_leases: Callable[[], list[LeaseId]],
        step: Candidate,
        shell: str = "",
    ) -> None:
        """The first Lease is the one to take. The others have the task's runs from before it."""
        self._access, self._waiter, self._step, self._shell = access, access.waiter, step, shell
        self._find_leases, self.messages = find_leases, Messages(access.cluster_flags)
        self._locks = self._locks_of(find_leases())
        # The outcome of each line, by its id, when the step first looked.
        self.on_arrival: dict[str, Outcome] | None = None
        # What the last decision was about. If the step waits for a run of that work, it keeps to
        # it, even if a rollout has brought other work since.
        self.work: Work | None = None
        self._has_joined = False
        self._own_line = ""
        self._watched: Lifecycle | None = None
        self._first_versions: dict[str, str] = {}

    @property
    def lock(self) -> Lock:
        return self._locks[0]

    @property
    def histories(self) -> list[History]:
        return [lock.latest.history for lock in self._locks]

    def read(self) -> list[History]:
        histories = [lock.watch().history for lock in self._locks]
        self._waiter.rides_out_outages = True
        if self.on_arrival is None:
            self.on_arrival = _outcomes(histories)
        return histories

    def run(self, new_place: Callable[[], Place]) -> tuple[Line, Result | None]:
        """The line that the step ends as, with a result if this step has followed its command."""
        while True:
            move = self._waiter.until(lambda: self._next_move(new_place()))
            try:
                if ended := move():
                    return ended
            except RecordChanged:
                pass
            except NeverStarted as reason:
                if not interrupt.was_killed():
                    if not (isinstance(reason, Interrupted) and self._waiter.has_time):
                        raise
                    log.info("%s Trying again.", reason)
            if interrupt.was_killed():
                sys.exit(interrupt.exit_code())

    def has_started(self, line: Line) -> bool:
        return bool(line.id) and line.id == self._own_line

    def preview(self, place: Place) -> Turn:
        """What would happen now. This changes nothing."""
        histories = [as_it_stands(self._access.api, lock.read()) for lock in self._locks]
        self.work = place.work()
        return decide(histories, self.work, self._step._replace(on_arrival=_outcomes(histories)))

    def wait_for_holder(self) -> None:
        """For a step that takes no turn here: raise NotYet for as long as a command lives."""
        if holder := self.read()[0].holder:
            self._wait_for(holder)

    def settle_or_refuse(self, holder: Run) -> None:
        """For a step that will not wait for a command: raise NotYet until it is known to live."""
        lock = self._lock_of(holder)
        version = lock.latest.version
        is_renewed = self._first_versions.setdefault(holder.id, version) != version
        if not (is_renewed or lock.has_gone_silent):
            raise NotYet(f"a sign of life from the step that has {lock_held(holder)}")
        with suppress(*OUTAGE):
            if not is_renewed and self._settle(holder):
                # Whoever asks about a run whose step is gone expects an unknown outcome.
                if (settled := lock.latest.history.find(holder)) and settled.is_unknown:
                    self.on_arrival = {**(self.on_arrival or {}), holder.id: settled.outcome}
                return
        pod = None if is_renewed else find_pod(self._access.api, lock.lease.namespace, holder.pod)
        raise NothingRan(still_running(holder, pod))

    def _next_move(self, place: Place) -> Callable[[], tuple[Line, Result | None] | None]:
        """Decide within the timeout. The move is made outside it, since a command may take days."""
        match self._decide(place):
            case Action.RUN, earlier:
                line = self._line_for(place, earlier)
                self._own_line = line.id
                lifecycle = Lifecycle(self.lock, line, place.prepare(), self.messages)
                return lambda: (line, lifecycle.start(place, self._check_other_leases))
            case Action.REPORT, Line() as earlier:
                return lambda: (earlier, None)
            case Action.STOP, Run() as unknown:
                raise self.messages.stopped_by(unknown, self.lock.lease.lock)
            case Action.JOIN, Run(outcome=Outcome.RUNNING) as run if self._is_silent(run):
                return partial(self._adopt, run)
            case _, (Run() | Change()) as holder:
                self._wait_for(holder)
        return lambda: None

    def _decide(self, place: Place) -> Turn:
        is_first, histories = self.on_arrival is None, self.read()
        if is_first:
            # With force, a run whose pod has died counts as unknown at once, and is repeated.
            locks = self._locks if self._step.force else []
            standing = _outcomes([as_it_stands(self._access.api, each.latest) for each in locks])
            dead = {id: outcome for id, outcome in standing.items() if outcome in UNKNOWN}
            self._step = self._step._replace(on_arrival=_outcomes(histories) | dead)
        if self._has_joined:
            turn = decide(histories, self.work, self._step)
            if turn.action in (Action.JOIN, Action.REPORT):
                return turn
        self._has_joined = False
        self.work = place.work()
        turn = decide(histories, self.work, self._step)
        self._has_joined = turn.action is Action.JOIN
        return turn

    def _check_other_leases(self) -> None:
        """No write covers two Leases. So each step writes to its own first, and then looks again.

        Of a step with a lock and one that has left it out, at least one then sees the other.
        """
        decided_on = [lock.lease for lock in self._locks], self.histories[1:]
        leases, others = self._waiter.until(lambda: (self._find_leases(), self._read_others()))
        if (leases, others) != decided_on:
            self._locks = self._locks_of(leases)
            raise Interrupted("The task's lock or record changed just before the start.")

    def _read_others(self) -> list[History]:
        return [lock.read().history for lock in self._locks[1:]]

    def _locks_of(self, leases: list[LeaseId]) -> list[Lock]:
        return [Lock(self._access.api, lease, self._waiter.seconds) for lease in leases]

    def _line_for(self, place: Place, earlier: Line | None) -> Holder:
        line = place.line
        if isinstance(line, Run):
            refuse_if_full(self.lock.latest.history)
        if isinstance(earlier, TaskLine) and isinstance(line, Run):
            # A run names the one that it replaces if that is in another Lease, or has an unknown
            # outcome under another name of the image. Otherwise their order shows it.
            is_renamed = earlier.is_unknown and not line.answers(earlier)
            if is_renamed or not self.lock.latest.history.find(earlier):
                line = replace(line, settles=earlier.id)
        self.messages.warn_of_unknown(line, self.histories)
        return line

    def _wait_for(self, holder: Holder) -> None:
        """Raise NotYet, unless the holder's step is silent and its command has ended."""
        held = lock_held(holder)
        if not self._is_silent(holder):
            is_our_command = self._has_joined and self._step.execution.made(holder)
            raise Underway(held) if is_our_command else NotYet(held)
        if not self._settle(holder) and isinstance(holder, Run):
            raise NotYet(held, f"its step is silent, but its command runs in the pod {holder.pod}")

    def _settle(self, holder: Holder) -> bool:
        # One Lifecycle is kept, so that one connection to the pod serves every look.
        if not self._watched or self._watched.line != holder:
            self._watched = self._lifecycle_of(holder)
        if is_over := self._watched.settle():
            self._watched.command.close()
            self._watched = None
        return is_over

    def _adopt(self, run: Run) -> tuple[Line, Result] | None:
        try:
            result = self._lifecycle_of(run).adopt()
        except NeverStarted as reason:
            log.info("%s", reason)
            return None
        is_for_force = self._step.force and result.outcome in UNKNOWN and not interrupt.was_killed()
        return None if is_for_force else (run, result)

    def _lifecycle_of(self, other: Holder) -> Lifecycle:
        command = command_of(self._access, other, self._shell)
        return Lifecycle(self._lock_of(other), other, command, self.messages)

    def _is_silent(self, holder: Holder) -> bool:
        return self._lock_of(holder).has_gone_silent

    def _lock_of(self, line: Line) -> Lock:
        return next(lock for lock in self._locks if lock.latest.history.find(line))


def command_of(access: WorkloadAccess, line: Holder, shell: str) -> Command:
    """The way to a command that another step has started."""
    if isinstance(line, Change):
        return ChangeCommand(access, line)
    if line.one_off:
        return OneOffCommand(access, line.pod, line.container)
    where = access.node.workload.namespace, line.pod, line.container
    return LiveCommand(access.api, line.id, where, line.shell or shell, access.waiter.seconds)


def _outcomes(histories: list[History]) -> dict[str, Outcome]:
    return {each.id: each.outcome for history in histories for each in history.lines}


def stamped(line: AnyLine, execution: Execution) -> AnyLine:
    """Give a new line its id, and say when and by whom it was made."""
    return replace(
        line,
        id=secrets.token_hex(8),
        started=now(),
        by=execution.user,
        execution=execution.id,
        first_execution=execution.first_id,
        link=execution.link,
    )


def this_execution() -> Execution:
    """In a terminal, each call is an execution of its own."""

    def job(name: str) -> str:
        return sanitize(os.environ.get(f"RD_JOB_{name}", ""))[:300]

    if not (number := job("EXECID")):
        unique = f"terminal {secrets.token_hex(8)}"
        return Execution(unique, unique, _local_user(), "")
    # Numbers are counters, so two Rundeck servers share them. The first attempt retries number 0.
    server, first = job("SERVERURL").rstrip("/"), job("RETRYINITIALEXECID").lstrip("0") or number
    own = f"{number} {server} {uuid}" if (uuid := job("EXECUTIONUUID")) else f"{number} {server}"
    return Execution(own, f"{first} {server}", job("USERNAME") or "Rundeck", job("URL"))


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def _local_user() -> str:
    try:
        return sanitize(f"{getpass.getuser()}@{socket.gethostname()}")
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"
