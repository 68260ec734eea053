"""Take turns at a task's lock, and record each start of its command before it happens."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial

from ..cluster.leases import Record
from ..cluster.lock import TaskLock
from ..errors import OutcomeUnknown
from ..rules.history import UNKNOWN, Attempt, Outcome, Result, replaced
from ..rules.not_yet import NotYet, Underway
from ..rules.turn import Action, Takeover, Turn, decide, take_over
from ..step_settings import Run
from ..text import digest
from . import verdicts
from .advice import EXPECTED, advise
from .execution import Execution
from .one_off_pod import NeverStarted, OneOffPod, clear_away
from .place import Place
from .report import KILLED
from .waiting import Waiter
from .workload_step import Subject

log = logging.getLogger(__name__)

# What the step does next. It gives the exit code, or None to look at the record again.
Move = Callable[[], int | None]


def _look_again() -> None:
    return None


class TurnTaking:
    def __init__(
        self,
        settings: Run,
        subject: Subject,
        execution: Execution,
        lock: TaskLock,
        place: type[Place],
    ) -> None:
        self._settings, self._subject, self._execution = settings, subject, execution
        self._lock, self._place = lock, place
        self._waiter = Waiter(subject.api, subject.target.workload, settings.timeout)
        self._on_arrival: dict[str, Outcome] | None = None
        # An attempt of our own occasion that we wait for, even if a rollout brings another.
        self._awaited: Attempt | None = None

    def run(self) -> int:
        while True:
            move = self._waiter.until(self._next_move)
            if (code := move()) is not None:
                return code

    def dry_run(self) -> int:
        try:
            _, place, wish, turn = self._look()
            if turn.attempt and turn.action is Action.REPORT:
                return verdicts.of_earlier(self._settings.task, turn.attempt)
            if turn.attempt:
                raise NotYet(verdicts.lock_held(self._settings.task, turn.attempt))
            print(f"Would run {verdicts.where(self._settings.task, place.locate(wish))}.")
        except NotYet as waiting:
            print(f"Would not run now, but wait for {waiting}.")
        return 0

    def _look(self) -> tuple[Record, Place, Attempt, Turn]:
        record = self._lock.read()
        self._waiter.rides_out_outages = True
        if self._on_arrival is None:
            self._on_arrival = {each.id: each.outcome for each in record.attempts}
        place = self._place(self._settings, self._subject, self._waiter)
        awaited = self._awaited and record.find(self._awaited)
        wish = self._wish(awaited.occasion if awaited else self._occasion(place))
        turn = decide(record.attempts, wish, self._on_arrival, force=self._settings.force)
        is_ours = turn.attempt and turn.attempt.occasion == wish.occasion
        self._awaited = turn.attempt if is_ours else None
        if awaited and not is_ours:
            # We will not end as it did after all, so decide again, for the revision of today.
            return self._look()
        return record, place, wish, turn

    def _next_move(self) -> Move:
        record, place, wish, (action, other) = self._look()
        if other and action is Action.REPORT:
            return partial(verdicts.of_earlier, self._settings.task, other)
        if other and self._lock.has_gone_silent:
            return self._take_over(record, other)
        if other:
            is_our_command = other == self._awaited and other.execution == wish.execution
            held = verdicts.lock_held(self._settings.task, other)
            raise Underway(held) if is_our_command else NotYet(held)
        attempt = place.locate(wish)
        place.prepare(attempt)
        return partial(self._start, record, place, attempt)

    def _start(self, record: Record, place: Place, attempt: Attempt) -> int | None:
        with closing(place):
            try:
                if not self._lock.claim(record, attempt):
                    if self._lock.latest.find(attempt):
                        self._withdraw(attempt)
                    return None
                began = time.monotonic()
                verdicts.announce(self._settings.task, attempt, record.attempts)
                with self._lock.renewing(attempt):
                    result = place.run(attempt, self._lock)
            except BaseException as error:
                if not place.may_have_started:
                    self._withdraw(attempt)
                    if isinstance(error, SystemExit):
                        log.error("Nothing ran. The step was stopped before its command started.")
                elif isinstance(error, EXPECTED):
                    raise _may_be_running(error) from error
                raise
        return self._conclude(attempt, result, round(time.monotonic() - began))

    def _take_over(self, record: Record, holder: Attempt) -> Move:
        """Settle what a silent holder left. If it renews after all, the swap fails."""
        pod = OneOffPod(self._subject, holder, self._waiter)
        last, settled = pod.find() if holder.one_off else None, None
        match take_over(holder, last, is_our_occasion=holder == self._awaited):
            case Takeover.WAIT_FOR_ITS_POD:
                raise NotYet(f"the one-off pod {holder.pod}, which keeps the lock while it runs")
            case Takeover.ADOPT_ITS_POD:
                is_ours = self._lock.swap(record, record.attempts)
                return partial(self._adopt, holder, pod) if is_ours else _look_again
            case Takeover.DECLARE_VANISHED:
                settled = replace(holder, outcome=Outcome.VANISHED)
            case Takeover.RECORD_ITS_POD:
                with suppress(NeverStarted):
                    settled = _finished(holder, pod.result(last), None)
            case Takeover.STOP_ITS_POD:
                with suppress(NeverStarted):
                    settled = _finished(holder, pod.result(pod.stop()), None)
        if self._lock.swap(record, replaced(record.attempts, holder, settled)) and holder.one_off:
            clear_away(self._subject, self._lock)
        return _look_again

    def _adopt(self, attempt: Attempt, pod: OneOffPod) -> int | None:
        log.info("The step that started the one-off pod %s is gone. Following it.", attempt.pod)
        try:
            with self._lock.renewing(attempt):
                result = pod.follow()
        except NeverStarted as reason:
            log.info("%s", reason)
            self._lock.withdraw(attempt)
            if pod.was_killed:
                return KILLED
            clear_away(self._subject, self._lock)
            return None
        except EXPECTED as error:
            raise _may_be_running(error) from error
        return self._conclude(attempt, result, None)

    def _conclude(self, attempt: Attempt, result: Result, seconds: int | None) -> int:
        finished = _finished(attempt, result, seconds)
        try:
            recorded = self._lock.advance(finished, (Outcome.RUNNING, Outcome.VANISHED))
        except EXPECTED as error:
            log.warning(
                "The outcome is not on record, so it may read as unknown. %s", advise(error)
            )
        else:
            if not recorded:
                log.warning("The outcome is not on record: the Lease was deleted or edited.")
            elif recorded.outcome not in UNKNOWN and result.outcome in UNKNOWN:
                # Another step followed the same one-off pod, saw its end, and deleted it.
                result = Result(recorded.outcome, recorded.exit_code)
        return verdicts.of_own(self._settings.task, attempt, result)

    def _withdraw(self, attempt: Attempt) -> None:
        try:
            self._lock.withdraw(attempt)
        except EXPECTED as error:
            log.debug("Cannot withdraw the attempt: %s", advise(error))

    def _occasion(self, place: Place) -> str:
        once_per = self._settings.once_per
        if once_per == "revision":
            return digest(once_per, *place.revision())
        return digest(once_per, self._settings.key or self._execution.first_id)

    def _wish(self, occasion: str) -> Attempt:
        return Attempt(
            id=secrets.token_hex(8),
            once_per=self._settings.once_per,
            occasion=occasion,
            started=datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
            by=self._execution.user,
            execution=self._execution.id,
            first_execution=self._execution.first_id,
            link=self._execution.link,
            workload=self._subject.target.workload.id,
        )


def _finished(attempt: Attempt, result: Result, seconds: int | None) -> Attempt:
    seconds = seconds if result.seconds is None else result.seconds
    return replace(attempt, outcome=result.outcome, exit_code=result.exit_code, seconds=seconds)


def _may_be_running(error: BaseException) -> OutcomeUnknown:
    return OutcomeUnknown(f"{advise(error)} The command may be running.")
