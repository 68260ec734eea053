"""Take turns at a lock. What to do is for rules/turn.py to decide, and for life.py to carry out."""

import logging
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from .. import kill
from ..cluster.leases import Record
from ..cluster.lock import Lock
from ..errors import NothingRan
from ..rules.attempt import Attempt, Outcome, Result
from ..rules.history import History
from ..rules.not_yet import NotYet, Underway
from ..rules.turn import Action, Claimant, Turn, decide
from ..rules.work import Execution, Work
from ..steps.command import Command, Interrupted, NeverStarted
from ..steps.waiting import Waiter
from .life import Life, Outrun
from .place import Place
from .verdicts import Verdicts, lock_held, where

log = logging.getLogger(__name__)


class Ended(NamedTuple):
    """The line that a step ends as. It has a result only if this step followed its command."""

    attempt: Attempt
    result: Result | None = None


class Cluster(NamedTuple):
    """How to find out about runs that this step did not start, and how to tell of them."""

    command_of: Callable[[Attempt], Command]
    # A history, with what one look at the pods tells of the run that holds its lock.
    as_it_stands: Callable[[Record], History]
    verdicts: Verdicts = Verdicts()


class TurnTaking:
    def __init__(
        self, locks: list[Lock], cluster: Cluster, waiter: Waiter, execution: Execution, force: bool
    ) -> None:
        """The first lock is the one to take. The others have the task's runs from before it."""
        self._locks, self._cluster, self._waiter = locks, cluster, waiter
        self._execution, self._force, self.verdicts = execution, force, cluster.verdicts
        self._on_arrival: Mapping[str, Outcome] | None = None
        # The work whose run we wait for, even if a rollout has brought other work since.
        self._joined: Work | None = None
        self._watched: Life | None = None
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
            except Outrun:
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
        step = Claimant(self._execution, _outcomes(histories), self._force)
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
            self.verdicts.warn_of_unknown(attempt, [each.latest.history for each in self._locks])
            life = Life(self.lock, attempt, place.prepare(attempt), self.verdicts, last_check)
            return partial(self._start, life)
        assert other
        if action is Action.REPORT:
            return partial(Ended, other)
        if action is Action.STOP:
            raise self.verdicts.stopped_by(other, self.lock.lease.name)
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
        step = Claimant(self._execution, self._on_arrival, self._force)
        if self._joined:
            turn = decide(histories, self._joined, step)
            if turn.action in (Action.JOIN, Action.REPORT):
                return self._joined, turn
        self._joined, work = None, place.work()
        turn = decide(histories, work, step)
        self._joined = work if turn.action is Action.JOIN else None
        return work, turn

    def _start(self, life: Life) -> Ended:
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

    def _life_of(self, other: Attempt) -> Life:
        return Life(self._lock_of(other), other, self._cluster.command_of(other), self.verdicts)

    def _lock_of(self, attempt: Attempt) -> Lock:
        return next(lock for lock in self._locks if lock.latest.history.find(attempt))


def _outcomes(histories: list[History]) -> dict[str, Outcome]:
    return {each.id: each.outcome for history in histories for each in history.attempts}
