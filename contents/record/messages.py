"""What a step says about a run, and the exit code that goes with it."""

import logging
import shlex
from typing import NamedTuple

from ..cli.kill import KILLED, was_killed
from ..cli.output import say
from ..errors import OutcomeUnknown
from ..kube.errors import advise
from ..step.command import UNKNOWN, Outcome, Result
from ..text import printable
from .history import MARK, ROLLOUT, Attempt, History

log = logging.getLogger(__name__)


def where(attempt: Attempt) -> str:
    pod = "the one-off pod" if attempt.one_off else "the pod"
    return printable(f"{attempt.task} in {pod} {attempt.pod} ({attempt.image})")


def lock_held(holder: Attempt) -> str:
    return f"the lock of {printable(holder.task)}, taken {_when(holder)}"


class Messages(NamedTuple):
    # What takes the printed mark command to this step's cluster.
    cluster_flags: tuple[str, ...] = ()

    def warn_of_unknown(self, attempt: Attempt, histories: list[History]) -> None:
        together = History(attempts=[each for one in reversed(histories) for each in one.attempts])
        for unknown in together.unsettled[-1:]:
            if unknown.work_id != attempt.work_id and unknown.id != attempt.settles:
                log.warning(
                    "A run before this one, started %s, has an unknown outcome: %s. %s",
                    *(_when(unknown), UNKNOWN[unknown.outcome], self._how_to_mark(unknown)),
                )

    def announce(self, attempt: Attempt, history: History) -> None:
        if history.lock and not history.attempts:
            # A misspelt lock would otherwise look like any other.
            log.info("This is the first use of the lock %s.", printable(history.lock))
        if attempt.kind != ROLLOUT:
            log.info("Running %s.", where(attempt))

    def adopting(self, attempt: Attempt) -> None:
        log.info("The step that started %s has gone silent. Following it.", where(attempt))

    def stopped_before_start(self) -> None:
        log.error("The step was stopped before its command had started.")

    def stopping(self, attempt: Attempt, is_ours: bool) -> None:
        unless = "" if is_ours else ", unless the step that started it comes back"
        log.error(
            "The job was killed. Ending %s%s. Its outcome is then unknown. %s",
            *(where(attempt), unless, self._advice(attempt)),
        )

    def stopped_after_end(self, attempt: Attempt, result: Result) -> None:
        outcome = (
            "an unknown outcome" if result.outcome in UNKNOWN else f"exit code {result.exit_code}"
        )
        has = "succeeded" if result.outcome is Outcome.SUCCEEDED else f"ended with {outcome}"
        log.warning("The job was killed, but %s has already %s. Recording that.", attempt.task, has)

    def left_running(self, attempt: Attempt, error: BaseException) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"{advise(error)} The outcome of {attempt.task} is unknown for now, and it keeps its "
            "lock. Run this step again: it follows the command to its end, and does not start "
            "another."
        )

    def of_own(self, attempt: Attempt, result: Result) -> int:
        if result.outcome is Outcome.KILLED and was_killed():
            log.error("%s", result.cause)
            return KILLED
        if result.exit_code is None or result.outcome in UNKNOWN:
            raise OutcomeUnknown(
                f"{result.cause} The outcome of {attempt.task} is unknown. "
                + self._advice(attempt.ended(result))
            )
        if result.exit_code:
            log.error(
                "%s failed with exit code %d. A later execution will run it again.",
                *(attempt.task, result.exit_code),
            )
        return result.exit_code

    def of_earlier(self, attempt: Attempt) -> int:
        task, work = printable(attempt.task), printable(f"this {attempt.once_per}")
        if attempt.outcome is Outcome.SUCCEEDED:
            how = f"in {printable(attempt.image)} {_when(attempt)}" if attempt.id else "long ago"
            if attempt.kind == MARK:
                how = f"as was marked {_when(attempt)}: {printable(attempt.note).rstrip('.')}"
            say(f"{task} already ran for {work}, {how}.")
            return 0
        if attempt.outcome is Outcome.FAILED:
            log.error(
                "%s failed with exit code %s when it ran %s. A later execution will run it again.",
                *(task, attempt.exit_code, _when(attempt)),
            )
            return attempt.exit_code or 1
        raise OutcomeUnknown(f"The outcome of {task} for {work} is unknown. {self._story(attempt)}")

    def stopped_by(self, unknown: Attempt, lock: str) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"This step has changed nothing, because the outcome of {printable(unknown.task)} "
            f"under the lock {lock} is unknown. {self._story(unknown)}"
        )

    def of_abandoned(self, attempt: Attempt, output: bytes) -> None:
        if attempt.kind == ROLLOUT:
            return
        ending = f"it {attempt.outcome.value} with exit code {attempt.exit_code}."
        if attempt.is_unknown:
            ending = f"its outcome is unknown. {self._how_to_mark(attempt)}"
        lines = [printable(line) for line in output.decode(errors="replace").splitlines()[-10:]]
        log.log(
            logging.INFO if attempt.outcome is Outcome.SUCCEEDED else logging.WARNING,
            "Nobody was following %s, started %s: %s%s",
            *(where(attempt), _when(attempt), ending),
            "\n  ".join([" Its last lines:", *lines]) if lines else "",
        )

    def _story(self, attempt: Attempt) -> str:
        start = f"It started in the pod {printable(attempt.pod)} {_when(attempt)}"
        return f"{start}, and {UNKNOWN[attempt.outcome]}. {self._advice(attempt)}"

    def _advice(self, attempt: Attempt) -> str:
        may_run_on = attempt.outcome not in (Outcome.KILLED, Outcome.DIED)
        also = f", and that it no longer runs in the pod {attempt.pod}" if may_run_on else ""
        return printable(f"Check what it changed{also}. ") + self._how_to_mark(attempt)

    def _how_to_mark(self, attempt: Attempt) -> str:
        words = [attempt.workload, *self.cluster_flags, "--run", attempt.id[:8]]
        return (
            "If its work is done, settle it with the command below. If it must run again, put "
            f"failed for succeeded, or turn on force in the step of {printable(attempt.task)}."
            f"\n  kubernetes-workloads mark {printable(shlex.join(words))} "
            '--outcome succeeded --reason "checked"'
        )


def _when(attempt: Attempt) -> str:
    link = f" ({attempt.link})" if attempt.link else ""
    return printable(f"at {attempt.started} by {attempt.by}{link}")
