"""A run's whole life. No other code moves a run from one state to the next.

    not on record --start--> preparing --confirm--> running --conclude--> succeeded or failed
          ^                      |                     |                  or unknown: killed, died,
          +-------withdraw-------+---------------------+                  disconnected or vanished

A run is on record before its command can start, and holds the lock while it is preparing or
running. Only a one-off pod that waits for its command is ever preparing. A run is withdrawn only on
proof that its command never started and never will.

If its step goes silent, a step for the same work adopts it, and any other step settles it once its
command has ended. A step that cannot learn the outcome leaves it running, for the next to find out.
What ends as unknown stays so, until a mark or a forced run adds a line after it.
"""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property, partial

from ..cli import kill
from ..errors import NothingRan, OutcomeUnknown
from ..kube.errors import EXPECTED, advise
from ..step.command import UNKNOWN, Command, Interrupted, NeverStarted, Outcome, Result
from .history import Attempt, History
from .lock import RETURN_SECONDS, Lock, Record
from .messages import Messages

log = logging.getLogger(__name__)


class LostTheLock(NothingRan):
    def __init__(self) -> None:
        super().__init__("This step was cut off for so long that another took the lock.")


class RecordChanged(Exception):
    """Another step wrote to the record first, and nothing has changed."""


class Lifecycle:
    def __init__(
        self,
        lock: Lock,
        attempt: Attempt,
        command: Command,
        messages: Messages,
        last_check: Callable[[], None] = lambda: None,
    ) -> None:
        self._lock, self.attempt, self._command = lock, attempt, command
        self._messages, self._last_check, self._is_adopted = messages, last_check, False

    def start(self, seen: Record) -> Result:
        """Take the lock, start the command, and see it through."""
        with closing(self._command), kill.deferred(self._messages.stopped_before_start):
            try:
                is_ours = self._lock.add(seen, self.attempt)
            except EXPECTED:
                self._withdraw()  # The write may have arrived.
                raise
            if not is_ours:
                self._command.clear()
                raise RecordChanged
            self._messages.announce(self.attempt, seen.history)
            return self._see_through()

    def adopt(self, seen: Record) -> Result:
        """Follow a silent step's command as if it were our own."""
        with closing(self._command), kill.deferred():
            if not self._lock.stand_in(seen, self.attempt):
                raise RecordChanged
            self._messages.adopting(self.attempt)
            self._is_adopted = True
            return self._see_through()

    def settle(self, seen: Record) -> bool:
        """Record what has become of a silent step's command. False means that it lives."""
        result = None
        with suppress(NeverStarted):
            # The swap below is what keeps a preparing run from starting.
            if self.attempt.outcome is Outcome.RUNNING and not (result := self._command.look()):
                return False
        settled = self.attempt.ended(result) if result else None
        if self._lock.swap(seen, seen.history.replacing(self.attempt, settled)):
            if settled:
                self._messages.of_abandoned(settled, self._command.last_output())
            self._command.clear()
        return True

    def close(self) -> None:
        self._command.close()

    def _see_through(self) -> Result:
        began = time.monotonic()
        try:
            with self._lock.renewing(self.attempt):
                if not self._is_adopted:
                    self._start_command()
                result = self._follow()
        except NeverStarted as reason:
            if self._withdraw() or self._is_adopted or not isinstance(reason, Interrupted):
                raise
            raise LostTheLock() from None
        if result.seconds is None and not self._is_adopted:
            result = result._replace(seconds=round(time.monotonic() - began))
        with kill.deferred(partial(self._messages.stopped_after_end, self.attempt, result)):
            if self._is_adopted:
                # If the run's own step is back, the output is left for it to fetch.
                self._lock.renew(self.attempt)
            return self._conclude(result)

    def _start_command(self) -> None:
        try:
            self._command.start(self._confirm)
        except (NeverStarted, OutcomeUnknown):
            raise
        except EXPECTED as error:
            raise NeverStarted(str(advise(error))) from error

    def _confirm(self) -> None:
        """After this, the command may start."""
        if kill.was_killed():
            raise NeverStarted("The step was stopped.")
        self._last_check()
        if self.attempt.outcome is Outcome.PREPARING:
            waiting, running = self.attempt, self.attempt._replace(outcome=Outcome.RUNNING)
            if self._lock.update(lambda now: now.replacing(waiting, running)).find(waiting) is None:
                raise LostTheLock()
            self.attempt = running
        elif not self._lock.is_surely_ours:
            raise Interrupted("This step was stalled just before the start.")

    def _follow(self) -> Result:
        announce = partial(self._messages.stopping, self.attempt, is_ours=not self._is_adopted)
        try:
            with kill.deferred(announce):
                return self._command.follow(self._has_the_right_to_stop)
        except NeverStarted:
            raise
        except EXPECTED as error:
            raise self._messages.left_running(self.attempt, error) from error

    def _has_the_right_to_stop(self) -> bool:
        """A kill of an adopting step must not end a command whose own step is back."""
        if self._is_adopted and not self._is_still_abandoned:
            log.error("The command runs on, since the step that started it may be following it.")
            sys.exit(kill.KILLED)
        return True

    @cached_property
    def _is_still_abandoned(self) -> bool:
        time.sleep(RETURN_SECONDS)
        return self._lock.renew(self.attempt) and not self._lock.is_relieved

    def _conclude(self, result: Result) -> Result:
        ended = self.attempt.ended(result)

        def with_outcome(now: History) -> History:
            if not (recorded := now.find(ended)):
                # Only a step with proof that the command never started takes a run off the record.
                if ended.is_unknown and ended.exit_code is None and self._lock.may_have_been_taken:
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
        if not self._lock.is_relieved:
            self._command.clear()
        if result.outcome in UNKNOWN and not recorded.is_unknown:
            log.warning("Another step saw the command end, so lines of its output may be missing.")
            return Result(recorded.outcome, recorded.exit_code)
        return result

    def _withdraw(self) -> bool:
        """False means that the run was already off the record, or is still on it."""
        was_on_record = []

        def without(now: History) -> History:
            was_on_record.append(now.find(self.attempt) is not None)
            return now.replacing(self.attempt, None)

        try:
            self._lock.update(without)
        except EXPECTED as error:
            log.debug("Cannot withdraw the run: %s", advise(error))
            return False
        self._command.clear()
        return was_on_record[-1]
