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
    """Where a command is to run. A step asks for a Place each time that it decides what to do."""

    def work(self) -> Work | None:
        """What the command would run once for.

        It is None for a rollout's change, which is no task.
        """
        return None

    @property
    @abstractmethod
    def line(self) -> Holder:
        """The line to record, which says where the command would run. Making it changes nothing."""

    @property
    def has_several_containers(self) -> bool:
        return False

    @abstractmethod
    def prepare(self) -> Command:
        """Get the command ready before the lock is taken. This may fail, but must start nothing."""

    def last_check(self) -> None:  # noqa: B027
        """A last chance to refuse, just before the command starts. The run then leaves no line."""

    def judged(self, result: Result) -> Result:
        """The result to record. A Place may know of trouble that the exit code does not show."""
        return result


class Lifecycle:
    def __init__(self, lock: Lock, line: Holder, command: Command, messages: Messages) -> None:
        self._lock, self.line, self.command, self._messages = lock, line, command, messages
        self._is_adopted = False

    def start(self, place: Place, first_check: Callable[[], None]) -> Result:
        """Take the lock, start the command, follow it to its end, and record the outcome."""
        seen = self._lock.latest
        stopped = partial(log.error, "The step was stopped before its command had started.")
        with closing(self.command), interrupt.deferred(stopped):
            try:
                is_ours = self._lock.add(seen, self.line)
            except EXPECTED:
                # The write may have arrived although it seemed to fail, so take the line off the
                # record.
                self._withdraw()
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
        """Record the outcome of a silent step's command.

        False means that the command still runs.
        """
        seen, result = self._lock.latest, None
        with suppress(NeverStarted):
            # A run that is still preparing needs no look. Its step has to write to the record
            # before it can start the command, and the swap below makes that write fail.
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
                # Renewing shows whether the step that started the run is back. If it is, the
                # command's output is not cleared away, so that it can still be fetched.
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
        """Check one last time that the step holds the lock.

        Once this returns, the command may start.
        """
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
        """Whether a kill may end the command.

        If this step has only adopted the command, and the step that started it is back, this step
        exits and leaves the command running.
        """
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
                # The run's line is missing. If this step was cut off and saw no exit code, another
                # step may have proved that the command never started, and withdrawn the line.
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
        """Take the run off the record.

        False means that it was already gone, or that the write failed.
        """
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
        # If another step has adopted the run, the command's traces stay. That step needs them to
        # see that the command never started.
        if not any(is_followed):
            self.command.clear()
        return was_on_record[-1]
