"""Take turns at a lock. What to do is for decision.py to say, and for lifecycle.py to carry out."""

import getpass
import logging
import os
import secrets
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from functools import partial
from typing import NamedTuple

from ..cli import kill
from ..errors import NothingRan, NotYet, Underway
from ..exec.live import LiveCommand
from ..exec.one_off import OneOffCommand
from ..kube.cluster import NoSuchWorkload, get_controller
from ..kube.controller import Controller
from ..settings.reading import workload_id
from ..step.access import WorkloadAccess
from ..step.command import Command, Interrupted, NeverStarted, Outcome, Result
from ..step.waiting import Waiter
from ..text import sanitize
from ..workload import Workload
from .decision import Action, Candidate, Execution, Turn, Work, decide
from .format import CHANGES, LeaseId
from .history import ROLLOUT, Attempt, History
from .lifecycle import Lifecycle, RecordChanged
from .lock import Lock, Record
from .messages import Messages, lock_held, where
from .search import as_it_stands

log = logging.getLogger(__name__)


# It is given what to call just before it writes, and says whether it changed anything.
Maker = Callable[[Callable[[], None]], bool]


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


class Ended(NamedTuple):
    """The line that a step ends as. It has a result only if this step followed its command."""

    attempt: Attempt
    result: Result | None = None


class Cluster(NamedTuple):
    """How to find out about runs that this step did not start, and how to tell of them."""

    command_of: Callable[[Attempt], Command]
    # A history, with what one look at the pods tells of the run that holds its lock.
    as_it_stands: Callable[[Record], History]
    messages: Messages = Messages()


class TurnTaking:
    def __init__(
        self, locks: list[Lock], cluster: Cluster, waiter: Waiter, execution: Execution, force: bool
    ) -> None:
        """The first lock is the one to take. The others have the task's runs from before it."""
        self._locks, self._cluster, self._waiter = locks, cluster, waiter
        self._execution, self._force, self.messages = execution, force, cluster.messages
        self._on_arrival: Mapping[str, Outcome] | None = None
        # The work whose run we wait for, even if a rollout has brought other work since.
        self._joined: Work | None = None
        self._watched: Lifecycle | None = None
        self._first_versions: dict[str, str] = {}

    @property
    def lock(self) -> Lock:
        return self._locks[0]

    def read(self) -> list[History]:
        histories = [lock.read().history for lock in self._locks]
        self._waiter.rides_out_outages = True
        return histories

    def run(
        self, new_place: Callable[[], Place], last_check: Callable[[], None] = lambda: None
    ) -> Ended:
        """last_check may refuse just before the command starts, which leaves no run on record."""
        while True:
            move = self._waiter.until(lambda: self._next_move(new_place(), last_check))
            try:
                if ended := move():
                    return ended
            except RecordChanged:
                pass
            except NeverStarted as reason:
                if not kill.was_killed():
                    if not (isinstance(reason, Interrupted) and self._waiter.has_time):
                        raise
                    log.info("%s Trying again.", reason)
            if kill.was_killed():
                sys.exit(kill.exit_code())

    def preview(self, place: Place) -> Turn:
        """What would happen now. This changes nothing."""
        histories = [self._cluster.as_it_stands(lock.read()) for lock in self._locks]
        step = Candidate(self._execution, _outcomes(histories), self._force)
        return decide(histories, place.work(), step)

    def settle_or_refuse(self, holder: Attempt) -> None:
        """For a step that will not wait for a command: raise NotYet until it is known to live."""
        lock = self._lock_of(holder)
        is_renewed = (
            self._first_versions.setdefault(holder.id, lock.latest.version) != lock.latest.version
        )
        if not (is_renewed or lock.has_gone_silent):
            raise NotYet(f"a sign of life from the step that has {lock_held(holder)}")
        if is_renewed or not self._settle(holder):
            raise NothingRan(f"It is still running: {where(holder)}. Let it end first.")

    def wait_for(self, holder: Attempt) -> None:
        """Raise NotYet, unless the holder's step is silent and its command has ended."""
        held = lock_held(holder)
        if not self._lock_of(holder).has_gone_silent:
            is_our_command = self._joined and self._execution.made(holder)
            raise Underway(held) if is_our_command else NotYet(held)
        if not self._settle(holder):
            raise NotYet(held, f"its step is silent, but its command runs in the pod {holder.pod}")

    def _settle(self, holder: Attempt) -> bool:
        # The same one each time, so that its connection serves every look.
        if not self._watched or self._watched.attempt != holder:
            self._watched = self._life_of(holder)
        if is_over := self._watched.settle(self._lock_of(holder).latest):
            self._watched.close()
            self._watched = None
        return is_over

    def _next_move(
        self, place: Place, last_check: Callable[[], None]
    ) -> Callable[[], Ended | None]:
        work, (action, other) = self._decide(place)
        if action is Action.RUN:
            attempt = place.locate(work)
            is_another_name = other and other.is_unknown and other.work_id != attempt.work_id
            if other and (is_another_name or not self.lock.latest.history.find(other)):
                attempt = attempt._replace(settles=other.id)
            self.messages.warn_of_unknown(attempt, [each.latest.history for each in self._locks])
            life = Lifecycle(self.lock, attempt, place.prepare(attempt), self.messages, last_check)
            return partial(self._start, life)
        assert other
        if action is Action.REPORT:
            return partial(Ended, other)
        if action is Action.STOP:
            raise self.messages.stopped_by(other, self.lock.lease.name)
        is_orphan = other.outcome is Outcome.RUNNING and self._lock_of(other).has_gone_silent
        if action is Action.JOIN and is_orphan:
            return partial(self._adopt, other)
        self.wait_for(other)
        return lambda: None

    def _decide(self, place: Place) -> tuple[Work, Turn]:
        histories = self.read()
        if self._on_arrival is None:
            # force may answer a run that is plainly dead, although the record does not say so yet.
            standing = (self._cluster.as_it_stands(lock.latest) for lock in self._locks)
            dead = [a for h in standing for a in h.attempts if a.is_unknown] if self._force else []
            self._on_arrival = _outcomes(histories) | {each.id: each.outcome for each in dead}
        step = Candidate(self._execution, self._on_arrival, self._force)
        if self._joined:
            turn = decide(histories, self._joined, step)
            if turn.action in (Action.JOIN, Action.REPORT):
                return self._joined, turn
        self._joined, work = None, place.work()
        turn = decide(histories, work, step)
        self._joined = work if turn.action is Action.JOIN else None
        return work, turn

    def _start(self, life: Lifecycle) -> Ended:
        result = life.start(self.lock.latest)
        return Ended(life.attempt, result)

    def _adopt(self, attempt: Attempt) -> Ended | None:
        try:
            result = self._life_of(attempt).adopt(self._lock_of(attempt).latest)
        except NeverStarted as reason:
            log.info("%s", reason)
            return None
        is_for_force = self._force and attempt.ended(result).is_unknown and not kill.was_killed()
        return None if is_for_force else Ended(attempt, result)

    def _life_of(self, other: Attempt) -> Lifecycle:
        return Lifecycle(
            self._lock_of(other), other, self._cluster.command_of(other), self.messages
        )

    def _lock_of(self, attempt: Attempt) -> Lock:
        return next(lock for lock in self._locks if lock.latest.history.find(attempt))


def _outcomes(histories: list[History]) -> dict[str, Outcome]:
    return {each.id: each.outcome for history in histories for each in history.attempts}


def turn_taking(
    access: WorkloadAccess,
    leases: list[LeaseId],
    execution: Execution,
    *,
    force: bool = False,
    shell: str = "",
) -> TurnTaking:
    waiter = access.waiter

    def command_of(attempt: Attempt) -> Command:
        if attempt.kind == ROLLOUT:
            return ChangeCommand(access, attempt)
        if attempt.one_off:
            return OneOffCommand(access, attempt)
        where = leases[0].namespace, attempt.pod, attempt.container
        return LiveCommand(access.api, attempt.id, where, attempt.shell or shell, waiter.seconds)

    locks = [Lock(access.api, lease, waiter.seconds) for lease in leases]
    cluster = Cluster(
        command_of, lambda record: as_it_stands(access.api, record), Messages(access.cluster_flags)
    )
    return TurnTaking(locks, cluster, waiter, execution, force)


class ChangeCommand(Command):
    def __init__(self, access: WorkloadAccess, attempt: Attempt, make: Maker | None = None) -> None:
        self._access, self._attempt, self._make = access, attempt, make

    def start(self, confirm: Callable[[], None]) -> None:
        if not (self._make and self._make(confirm)):
            raise NothingToChange

    def look(self) -> Result:
        """The workload itself shows whether the change arrived."""
        try:
            controller = get_controller(self._access.api, workload_id(self._attempt.workload))
            if is_signed_by(controller, self._attempt.id):
                return Result(Outcome.SUCCEEDED)
        except NoSuchWorkload:
            pass
        raise NeverStarted("The change was never made.")

    def follow(self, may_stop: Callable[[], bool]) -> Result:
        return Result(Outcome.SUCCEEDED)


class NothingToChange(NeverStarted):
    pass


def is_signed_by(controller: Controller, change_id: str) -> bool:
    return f":{change_id[:8]}." in controller.annotations.get(CHANGES, "")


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


def new_attempt(execution: Execution, work: Work, workload: Workload, note: str) -> Attempt:
    return Attempt(
        id=secrets.token_hex(8),
        once_per=work.once_per,
        once_for=work.digests[0],
        started=now(),
        by=execution.user,
        execution=execution.id,
        first_execution=execution.first_id,
        link=execution.link,
        workload=workload.id,
        image=work.image,
        task=work.task,
        note=note,
    )


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def _local_user() -> str:
    try:
        return sanitize(f"{getpass.getuser()}@{socket.gethostname()}")
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"
