"""The states of a run, and what moves it from one to the next.

    not on record --start--> preparing --confirm--> running --conclude--> succeeded or failed
          ^                      |                     |                  or unknown: killed, died,
          +-------withdraw-------+---------------------+                  disconnected or vanished

A run is on record before its command can start, and holds the lock while it is preparing or
running. Only a one-off pod that waits for its command is ever preparing. A run is withdrawn only on
proof that its command never started and never will.

If its step goes silent, a step for the same work adopts it, and any other step settles it once its
command has ended. A step that cannot learn the outcome leaves it running, for the next to find out.
What ends as unknown stays so, until a mark or a forced run adds a line after it.
A rollout's change under a lock goes through the same states, as a very short command.
"""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial

from ..cli import interrupt
from ..errors import NothingRan, OutcomeUnknown, log
from ..kube.errors import EXPECTED, advise
from ..step.outcome import Command, Interrupted, NeverStarted, Outcome, Result
from .decision import Work
from .history import History, Holder, Run
from .lock import RETURN_SECONDS, Lock
from .messages import Messages, announce, killed_after_the_end, left_running, where


class LostTheLock(NothingRan):
    def __init__(self) -> None:
        super().__init__("This step was cut off for so long that another took the lock.")


class RecordChanged(Exception):
    """Another step wrote to the record first, and nothing has changed."""


class Place(ABC):
    """Where a command is to run. Each look at the cluster makes a new one."""

    def work(self) -> Work | None:
        """What the command would run once for. A rollout's change has no such thing."""
        return None

    @property
    @abstractmethod
    def line(self) -> Holder:
        """The line to record, with where the command would run. This changes nothing."""

    @property
    def has_several_containers(self) -> bool:
        return False

    @abstractmethod
    def prepare(self) -> Command:
        """Before the lock is taken, do what can fail and starts nothing."""

    def last_check(self) -> None:  # noqa: B027
        """Refuse just before the command starts, which leaves no line on record."""

    def judged(self, result: Result) -> Result:
        """The outcome to record, if the step knows more than the command's end tells."""
        return result


class Lifecycle:
    def __init__(self, lock: Lock, line: Holder, command: Command, messages: Messages) -> None:
        self._lock, self.line, self.command, self._messages = lock, line, command, messages
        self._is_adopted = False

    def start(self, place: Place, first_check: Callable[[], None]) -> Result:
        """Take the lock, start the command, and see it through."""
        seen = self._lock.latest
        stopped = partial(log.error, "The step was stopped before its command had started.")
        with closing(self.command), interrupt.deferred(stopped):
            try:
                is_ours = self._lock.add(seen, self.line)
            except EXPECTED:
                self._withdraw()  # The write may have arrived.
                raise
            if not is_ours:
                self.command.clear()
                raise RecordChanged
            announce(self.line, seen.history, place.has_several_containers)
            return self._see_through(place, first_check)

    def adopt(self) -> Result:
        """Follow a silent step's command as if it were our own."""
        assert isinstance(self.line, Run)
        with closing(self.command), interrupt.deferred():
            if not self._lock.take_over(self._lock.latest, self.line):
                raise RecordChanged
            log.info("The step that started %s has gone silent. Following it.", where(self.line))
            self._is_adopted = True
            return self._see_through()

    def settle(self) -> bool:
        """Record what has become of a silent step's command. False means that it lives."""
        seen, result = self._lock.latest, None
        with suppress(NeverStarted):
            # The swap below is what keeps a preparing run from starting.
            if self.line.outcome is Outcome.RUNNING and not (result := self.command.look()):
                return False
        settled = self.line.ended(result) if result else None
        if self._lock.swap(seen, seen.history.replacing(self.line, settled)):
            if isinstance(settled, Run):
                self._messages.abandoned(settled, self.command.last_output())
            self.command.clear()
        return True

    def _see_through(
        self, place: Place | None = None, first_check: Callable[[], None] = lambda: None
    ) -> Result:
        began = time.monotonic()
        try:
            with self._lock.renewing(self.line):
                if place:
                    self._start_command(place, first_check)
                result = place.judged(self._follow()) if place else self._follow()
        except NeverStarted as reason:
            if self._withdraw() or self._is_adopted or not isinstance(reason, Interrupted):
                raise
            raise LostTheLock() from None
        if result.seconds is None and not self._is_adopted:
            result = result._replace(seconds=round(time.monotonic() - began))
        with interrupt.deferred(partial(killed_after_the_end, self.line, result)):
            if self._is_adopted:
                # If the run's own step is back, the output is left for it to fetch.
                self._lock.renew(self.line)
            return self._conclude(result)

    def _start_command(self, place: Place, first_check: Callable[[], None]) -> None:
        try:
            first_check()
            self.command.start(partial(self._confirm, place))
        except (NeverStarted, OutcomeUnknown):
            raise
        except EXPECTED as error:
            raise NeverStarted(str(advise(error))) from error

    def _confirm(self, place: Place) -> None:
        """After this, the command may start."""
        if interrupt.was_killed():
            raise NeverStarted("The step was stopped.")
        place.last_check()
        if self.line.outcome is Outcome.PREPARING:
            waiting, running = self.line, replace(self.line, outcome=Outcome.RUNNING)
            if self._lock.update(lambda now: now.replacing(waiting, running)).find(waiting) is None:
                raise LostTheLock()
            self.line = running
        elif not self._lock.is_surely_ours:
            raise Interrupted("This step was stalled just before the start.")

    def _follow(self) -> Result:
        try:
            with interrupt.deferred(
                partial(self._messages.killed, self.line, not self._is_adopted)
            ):
                return self.command.follow(self._has_the_right_to_stop)
        except NeverStarted:
            raise
        except EXPECTED as error:
            raise left_running(self.line, error) from error

    def _has_the_right_to_stop(self) -> bool:
        """A kill of an adopting step must not end a command whose own step is back."""
        if self._is_adopted and not self._is_still_abandoned:
            log.error("The command runs on, since the step that started it may be following it.")
            sys.exit(interrupt.KILLED)
        return True

    @cached_property
    def _is_still_abandoned(self) -> bool:
        time.sleep(RETURN_SECONDS)
        return self._lock.renew(self.line) and not self._lock.is_handed_back

    def _conclude(self, result: Result) -> Result:
        ended = self.line.ended(result)

        def with_outcome(now: History) -> History:
            if not (recorded := now.find(ended)):
                # Only a step with proof that the command never started takes a run off the record.
                if ended.is_unknown and result.exit_code is None and self._lock.may_have_been_taken:
                    raise LostTheLock()
                return now.adding(ended)
            knows_better = recorded.is_unknown and not ended.is_unknown
            return now.replacing(ended, ended) if recorded.holds_the_lock or knows_better else now

        try:
            recorded = self._lock.update(with_outcome).find(ended) or ended
        except LostTheLock:
            raise
        except EXPECTED as error:
            log.warning("The outcome is not on record yet. %s", advise(error))
            return result
        if not self._lock.is_handed_back:
            self.command.clear()
        if ended.is_unknown and isinstance(recorded, Run) and not recorded.is_unknown:
            log.warning("Another step saw the command end, so lines of its output may be missing.")
            return Result(recorded.outcome, recorded.exit_code)
        return result

    def _withdraw(self) -> bool:
        """Take the run off the record. False means that another step was first, or an outage."""
        was_on_record, is_followed = [], []

        def without(now: History) -> History:
            was_on_record.append(now.find(self.line) is not None)
            is_followed.append(was_on_record[-1] and self._lock.is_renewed_by_another)
            return now.replacing(self.line, None)

        try:
            self._lock.update(without)
        except EXPECTED as error:
            log.debug("Cannot withdraw the run: %s", advise(error))
            return False
        # A step that has taken over still needs the proof that the command never started.
        if not any(is_followed):
            self.command.clear()
        return was_on_record[-1]
