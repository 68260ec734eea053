"""A task's state on a workload. It comes from the run step's own decision, so the two agree."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..errors import NothingRan, NotYet
from ..kube.controller import Controller, revision_names
from ..record.decision import Action, Candidate, Execution, Work, decide
from ..record.history import History, TaskLine
from ..step.outcome import Outcome

# The state that most needs a person comes first.
STATES = DAMAGED, UNKNOWN, RUNNING, FAILED, PENDING, GONE, DONE = (
    *("damaged", "unknown", "running", "failed", "pending", "gone", "done"),
)


class Row(NamedTuple):
    workload: str
    task: str
    lock: str
    state: str
    image: str = ""
    # The line that gives the state.
    line: TaskLine | None = None
    remark: str = ""


class TaskStatus(NamedTuple):
    """One task on one workload, with only as much of each history as decides its state."""

    row: Row
    work: Work
    histories: list[History]
    # The newest line, if it is about a one-off run for an image that is not deployed.
    undeployed: TaskLine | None
    is_gone: bool = False
    silent_since: str = ""

    @classmethod
    def about(
        cls, history: History, last: TaskLine, controller: Controller | None, key: str
    ) -> "TaskStatus":
        """last is the task's newest line for the workload."""
        image = image_now(controller, last.container) if controller else ""
        work = Work.for_key(last.task, key) if key else _work_now(history, last, controller, image)
        undeployed = None
        is_given_an_image = work.once_per == "revision" and last.revision == last.image
        if last.one_off and (work.image or is_given_an_image) and last.image != image:
            undeployed = next(reversed(Work.of(last).lines_in(history)), None)
        row = Row(last.workload, last.task, history.lock, "", image)
        kept = [*work.lines_in(history)[-1:], *history.unsettled]
        return cls(row, work, [_reduced(history, work, kept)], undeployed)

    def consider_older(self, history: History) -> None:
        """Add the task's own history, from before it had a lock."""
        last = self.work.lines_in(History(), history)[-1:]
        self.histories.append(_reduced(history, self.work, last))

    def decided(self) -> Row:
        row, remark = self.row, ""
        state, line = _state_of(self.histories, self.work)
        if state == DONE and self.undeployed and self.undeployed.outcome is not Outcome.SUCCEEDED:
            state, line = _state_of([History(lines=[self.undeployed])], Work.of(self.undeployed))
        if self.is_gone:
            state, remark = state if state in (UNKNOWN, RUNNING) else GONE, "the workload is gone"
        elif state == RUNNING and self.silent_since:
            remark = f"its step has been silent since {self.silent_since}"
        elif state == UNKNOWN and line:
            of_task = f" of {line.task}" if line.task != row.task else ""
            remark = f"check and mark the run {line.id[:8]}{of_task}"
        elif unsettled := [each for each in self.histories[0].unsettled if each.task == row.task]:
            remark = f"the earlier run {unsettled[-1].id[:8]} has an unknown outcome"
        image = line.image if line and line.task == row.task and line.image else row.image
        return row._replace(state=state, image=image, line=line, remark=remark)


def _state_of(histories: Sequence[History], work: Work) -> tuple[str, TaskLine | None]:
    outcomes = {each.id: each.outcome for history in histories for each in history.lines}
    newcomer = Candidate(Execution("nobody", "nobody"), on_arrival=outcomes)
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


def _work_now(history: History, last: TaskLine, controller: Controller | None, image: str) -> Work:
    """What the job that wrote this line would run for now."""
    task = last.task
    if not controller or last.once_per not in ("revision", "image"):
        # Nobody knows the next key. So take one that is running, or else unknown, or else the last.
        own = history.task_lines if last.once_per in ("key", "execution") else []
        running = [each for each in history.task_lines if each.holds_the_lock]
        lines = [last, *own, *history.unsettled, *running]
        return Work.of([each for each in lines if each.task == task][-1])
    with suppress(NotYet, NothingRan):
        if last.once_per == "image":
            return Work.for_image(task, image)
        if last.one_off and last.revision == last.image:
            return Work.for_revision(task, controller.uid, image)
        return Work.for_revision(task, controller.uid, *revision_names(controller))
    return Work(task, last.once_per, ())


def image_now(controller: Controller, container: str) -> str:
    for name in (container, ""):
        with suppress(NothingRan):
            return controller.container(name).image or ""
    return ""


def _reduced(history: History, work: Work, lines: list[TaskLine]) -> History:
    ids = {each.id for each in lines}
    names = [history.done_digest(work.task, each) for each in work.digests]
    return history._replace(
        lines=[each for each in history.lines if each.id in ids or each.holds_the_lock],
        done=[name for name in names if name in history.done],
    )
