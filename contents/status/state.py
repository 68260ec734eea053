"""A task's state on a workload. It comes from the run step's own decision, so the two agree."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..errors import NothingRan
from ..record.decision import Action, Candidate, Execution, Work, decide, outcomes_in
from ..record.history import History, Run, TaskLine
from ..step.outcome import Outcome
from ..workloads.controller import Controller, revision_names
from ..workloads.not_yet import NotYet

# The states, from the one that most needs a person's attention to the one that needs none.
STATES = ("damaged", "unknown", "running", "failed", "pending", "gone", "done")
DAMAGED, UNKNOWN, RUNNING, FAILED, PENDING, GONE, DONE = STATES


class Row(NamedTuple):
    workload: str
    task: str
    lock: str
    state: str
    image: str = ""
    # The line that gives the state.
    line: TaskLine | None = None
    remark: str = ""


def decided(row: Row, work: Work, histories: Sequence[History], last: TaskLine) -> Row:
    """Give the row its state. last is the task's newest line for the row's workload."""
    state, line = _state_of(histories, work)
    # A one-off run may be for an image that is not deployed yet. Until that run has succeeded, the
    # row shows its state, although the deployed image is done.
    if state == DONE and last.one_off and last.counted_name not in ("", row.image):
        ahead = Work.of(last).lines_in(*histories)
        if ahead and ahead[-1].outcome is not Outcome.SUCCEEDED:
            state, line = _state_of([History(lines=[ahead[-1]])], Work.of(ahead[-1]))
    remark = ""
    if state == UNKNOWN and line:
        of_task = f" of {line.task}" if line.task != row.task else ""
        remark = f"check and mark the run {line.id[:8]}{of_task}"
    elif unsettled := [each for each in histories[0].unsettled if each.task == row.task]:
        remark = f"the earlier run {unsettled[-1].id[:8]} has an unknown outcome"
    image = line.image if line and line.task == row.task and line.image else row.image
    return row._replace(state=state, image=image, line=line, remark=remark)


def failed_keys(row: Row, histories_for: Callable[[Work | None], list[History]]) -> dict[str, Row]:
    """A row for each key whose last run has failed, by the id of that run.

    Each key is separate work, so the success of another key does not make up for it.
    """
    found = {}
    for each in (each for history in histories_for(None) for each in history.task_lines):
        if (each.task, each.once_per, each.outcome) == (row.task, "key", Outcome.FAILED):
            work = Work.of(each)
            if work.lines_in(*histories_for(work))[-1].id == each.id:
                run = f"has failed, in the run {each.id[:8]}"
                remark = f"a key {run if isinstance(each, Run) else 'is marked as failed'}"
                its = row._replace(workload=each.workload, image=each.image, line=each)
                found[each.id] = its._replace(state=FAILED, remark=remark)
    return found


def _state_of(histories: Sequence[History], work: Work) -> tuple[str, TaskLine | None]:
    newcomer = Candidate(Execution("nobody", "nobody"), on_arrival=outcomes_in(histories))
    action, line = decide(histories, work, newcomer)
    if isinstance(line, TaskLine):
        if line.holds_the_lock and line.task == work.task:
            return RUNNING, line
        if action in (Action.REPORT, Action.STOP):
            return UNKNOWN if line.is_unknown else DONE, line
    if not (lines := work.lines_in(*histories)):
        return PENDING, None
    by_outcome = {Outcome.FAILED: FAILED, Outcome.SUCCEEDED: DONE}
    return by_outcome.get(lines[-1].outcome, UNKNOWN), lines[-1]


def work_now(history: History, last: TaskLine, controller: Controller | None, image: str) -> Work:
    """The work that the task's job would run for now, going by the once_per of its last line."""
    task = last.task
    if not controller or last.once_per not in ("revision", "image"):
        # What the job will run for next cannot be known. So take the work of a run under way, or
        # else of one with an unknown outcome, or else of the last line.
        own = history.task_lines if last.once_per in ("key", "execution") else []
        running = [each for each in history.task_lines if each.holds_the_lock]
        lines = [last, *own, *history.unsettled, *running]
        return Work.of([each for each in lines if each.task == task][-1])
    with suppress(NotYet, NothingRan):
        if last.once_per == "image":
            return Work.for_image(task, image)
        if last.counted_name:
            return Work.for_image_as_revision(task, controller.uid, image)
        return Work.for_revision(task, controller.uid, *revision_names(controller))
    return Work(task, last.once_per, ())


def image_now(controller: Controller | None, container: str) -> str:
    for name in (container, ""):
        with suppress(NothingRan):
            return (controller and controller.container(name).image) or ""
    return ""
