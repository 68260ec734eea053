"""Take, keep and give back a task's lock. Every write is a compare-and-swap."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import TypeVar

from ..api.client import Api
from ..api.errors import OUTAGE, ApiError, Conflict, NotFound
from ..deadline import Deadline, TimedOut
from ..errors import Failure
from ..rules.history import HOLDING, Attempt, Outcome, Task, replaced
from .leases import RENEW_SECONDS, SILENCE_SECONDS, Record, create_record, read_record, swap_record

log = logging.getLogger(__name__)

Value = TypeVar("Value")

REQUEST_SECONDS = 10
PAUSE_SECONDS = 1
# A longer gap between two reads was an outage, in which the holder could not renew either.
LONGEST_GAP = 5


class TaskLock:
    def __init__(self, api: Api, task: Task, patience: float) -> None:
        """Patience is how many seconds of outage a write waits out."""
        self.task, self._api, self._patience = task, api, patience
        self.latest = Record({}, task.name, [])
        self._unchanged_for, self._read_at = 0.0, time.monotonic()

    def read(self) -> Record:
        record = read_record(self._api.within(REQUEST_SECONDS), self.task)
        now = time.monotonic()
        watched = self._unchanged_for + min(now - self._read_at, LONGEST_GAP)
        self._unchanged_for = watched if record.version == self.latest.version else 0
        self.latest, self._read_at = record, now
        return record

    @property
    def has_gone_silent(self) -> bool:
        """Whether our own reads have shown no change for long, by our own clock."""
        return self._unchanged_for >= SILENCE_SECONDS

    def swap(self, seen: Record, attempts: list[Attempt]) -> bool:
        """False means that another write was first. After an outage, it is not known."""
        try:
            self.latest = swap_record(self._api.within(REQUEST_SECONDS), seen, attempts)
        except (Conflict, NotFound):
            return False
        self._unchanged_for = 0
        return True

    def claim(self, seen: Record, attempt: Attempt) -> bool:
        """Record the attempt, unless the record has changed since the decision to make it."""
        if not seen.manifest:
            # Empty, so that an account that may not update it learns so before a command runs.
            try:
                seen = self._patiently(
                    lambda _: create_record(self._api.within(REQUEST_SECONDS), self.task)
                )
            except Conflict:
                return False

        def write(after_outage: bool) -> bool:
            is_unchanged = not after_outage or self.read().version == seen.version
            if is_unchanged and self.swap(seen, [*seen.attempts, attempt]):
                return True
            # The write that was first may be our own, whose reply was lost.
            recorded = self.read().find(attempt)
            return recorded is not None and recorded.holds_the_lock

        return self._patiently(write)

    def advance(self, attempt: Attempt, from_outcomes: Collection[Outcome]) -> Attempt | None:
        """Store the attempt's new state, unless another step has settled it. Return what stands."""
        self._patiently(lambda stale: self._replace(attempt, attempt, from_outcomes, stale))
        return self.latest.find(attempt)

    def withdraw(self, attempt: Attempt) -> None:
        """Forget an attempt whose command provably never started."""
        undecided = (*HOLDING, Outcome.VANISHED)
        self._patiently(lambda _: self._replace(attempt, None, undecided, stale=True))

    @contextmanager
    def renewing(self, attempt: Attempt) -> Iterator[None]:
        stop = Event()

        def keep_renewing() -> None:
            while not stop.wait(RENEW_SECONDS):
                self.renew(attempt)

        thread = Thread(target=keep_renewing)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def renew(self, attempt: Attempt) -> None:
        """Show that the holder is alive. No failure here may stop the command."""
        try:
            record = read_record(api := self._api.within(REQUEST_SECONDS), self.task)
            if (recorded := record.find(attempt)) and recorded.holds_the_lock:
                swap_record(api, record, record.attempts)
        except (ApiError, TimedOut, Failure) as error:
            log.debug("Cannot renew the lock: %s", error)

    def _replace(
        self, old: Attempt, new: Attempt | None, from_outcomes: Collection[Outcome], stale: bool
    ) -> None:
        record = self.read() if stale else self.latest
        while (recorded := record.find(old)) and recorded.outcome in from_outcomes:
            if self.swap(record, replaced(record.attempts, old, new)):
                return
            record = self.read()

    def _patiently(self, write: Callable[[bool], Value]) -> Value:
        """Wait out an outage. The write is told of one, so that it reads back before it repeats."""
        deadline, after_outage = Deadline(self._patience), False
        while True:
            try:
                return write(after_outage)
            except OUTAGE as error:
                if not deadline.remaining():
                    raise
                if not after_outage:
                    log.info("Waiting to write the record: %s.", error)
            after_outage = True
            time.sleep(PAUSE_SECONDS)
