"""What the run step says about an attempt, and the exit code that goes with it."""

import logging

from ..errors import OutcomeUnknown
from ..rules.history import UNKNOWN, Attempt, Outcome, Result
from ..text import printable
from .report import KILLED

log = logging.getLogger(__name__)


def where(task: str, attempt: Attempt) -> str:
    pod = f"the {'one-off ' * attempt.one_off}pod {attempt.pod}"
    return printable(f"{task} in {pod} ({attempt.image})")


def lock_held(task: str, holder: Attempt) -> str:
    return f"the lock of {task}, taken {_when(holder)}"


def announce(task: str, attempt: Attempt, earlier: list[Attempt]) -> None:
    if earlier and (last := earlier[-1]).outcome in UNKNOWN and last.occasion != attempt.occasion:
        log.warning(
            "The run before this one, started %s, has an unknown outcome: %s.",
            _when(last),
            UNKNOWN[last.outcome],
        )
    log.info("Running %s.", where(task, attempt))


def of_own(task: str, attempt: Attempt, result: Result) -> int:
    if result.outcome is Outcome.KILLED:
        log.error("%s %s", result.note, _what_to_check(attempt))
        return KILLED
    if result.exit_code is None or result.outcome in UNKNOWN:
        raise OutcomeUnknown(
            f"{result.note} The outcome of {task} is unknown. {_what_to_check(attempt)}"
        )
    if result.exit_code:
        log.error(
            "%s failed with exit code %d. A later execution will run it again.",
            task,
            result.exit_code,
        )
    return result.exit_code


def of_earlier(task: str, attempt: Attempt) -> int:
    occasion = printable(f"this {attempt.once_per}")
    if attempt.outcome is Outcome.SUCCEEDED:
        print(f"{task} already ran for {occasion}, in {printable(attempt.image)} {_when(attempt)}.")
        return 0
    if attempt.outcome is Outcome.FAILED:
        log.error(
            "%s failed with exit code %d when it ran %s. A later execution will run it again.",
            *(task, attempt.exit_code, _when(attempt)),
        )
        return attempt.exit_code or 1
    raise OutcomeUnknown(
        f"The outcome of {task} for {occasion} is unknown. It started {_when(attempt)}, and "
        f"{UNKNOWN[attempt.outcome]}. {_what_to_check(attempt)}"
    )


def _when(attempt: Attempt) -> str:
    link = f" ({attempt.link})" if attempt.link else ""
    return printable(f"at {attempt.started} by {attempt.by}{link}")


def _what_to_check(attempt: Attempt) -> str:
    return printable(
        f"Check what it changed, and that it no longer runs in the pod {attempt.pod}. "
        "To run it again, turn on force."
    )
