"""Whether a step runs the command, waits, or ends as an earlier attempt did."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from ..pod import Pod
from .history import Attempt, Outcome
from .one_off_status import has_ended, has_run


class Action(Enum):
    RUN = auto()
    WAIT = auto()
    REPORT = auto()


class Turn(NamedTuple):
    action: Action
    # The attempt to wait for or to report.
    attempt: Attempt | None = None


def decide(
    attempts: list[Attempt], wish: Attempt, on_arrival: Mapping[str, Outcome], *, force: bool
) -> Turn:
    """The wish is the attempt that this step would record. on_arrival is what it first saw."""
    same = [each for each in attempts if each.occasion == wish.occasion]
    shared = [each for each in same if _is_shared(each, wish, on_arrival)]
    earlier = next(reversed(shared or same), None)
    holder = next((each for each in attempts if each.holds_the_lock), None)
    run = Turn(Action.WAIT, holder) if holder else Turn(Action.RUN)

    if earlier is None:
        return run
    if earlier.holds_the_lock:
        return Turn(Action.WAIT, earlier)
    if shared:
        return Turn(Action.REPORT, earlier)
    if earlier.outcome is Outcome.FAILED:
        return run
    # A retry of a forced execution is no new decision to force.
    if force and earlier.first_execution != wish.first_execution:
        return run
    return Turn(Action.REPORT, earlier)


def _is_shared(attempt: Attempt, wish: Attempt, on_arrival: Mapping[str, Outcome]) -> bool:
    """Whether it ran on this step's behalf too: in its execution, or while it was waiting."""
    if attempt.execution == wish.execution or attempt.id not in on_arrival:
        return True
    was_under_way = on_arrival[attempt.id] in (Outcome.PREPARING, Outcome.RUNNING)
    return was_under_way and attempt.outcome is not Outcome.VANISHED


class Takeover(Enum):
    FORGET = auto()
    DECLARE_VANISHED = auto()
    ADOPT_ITS_POD = auto()
    RECORD_ITS_POD = auto()
    WAIT_FOR_ITS_POD = auto()
    STOP_ITS_POD = auto()


def take_over(holder: Attempt, one_off_pod: Pod | None, *, is_our_occasion: bool) -> Takeover:
    """What to do about a holder that has gone silent."""
    if holder.outcome is Outcome.PREPARING:
        return Takeover.FORGET
    if not one_off_pod:
        return Takeover.DECLARE_VANISHED
    if is_our_occasion:
        return Takeover.ADOPT_ITS_POD
    if has_ended(one_off_pod, holder.container):
        return Takeover.RECORD_ITS_POD
    if has_run(one_off_pod, holder.container):
        return Takeover.WAIT_FOR_ITS_POD
    # It may never start, and its own step is no longer there to give up on it.
    return Takeover.STOP_ITS_POD
