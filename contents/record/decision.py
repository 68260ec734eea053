"""What a task runs once for, and whether a step runs it, waits, or ends as an earlier run did."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from ..kube.images import check_names_its_code, is_same_code
from ..step.command import HOLDING, UNKNOWN, Outcome
from ..text import digest
from .history import MARK, ROLLOUT, RUN, Attempt, History


class Execution(NamedTuple):
    """One execution of a Rundeck job, or one call in a terminal."""

    # Its number and its server, and then its UUID if it has one.
    id: str
    # The number and the server of the execution that this one retries, or else its own.
    first_id: str
    user: str = ""
    link: str = ""

    @property
    def is_retry(self) -> bool:
        return not f"{self.id} ".startswith(f"{self.first_id} ")

    def made(self, attempt: Attempt) -> bool:
        # Release 1.1.0 recorded no UUID.
        return attempt.execution in (self.id, None if self.is_retry else self.first_id)

    def made_or_retries(self, attempt: Attempt) -> bool:
        return self.made(attempt) or (self.is_retry and attempt.first_execution == self.first_id)


class Work(NamedTuple):
    task: str
    once_per: str
    # The first is the one to record.
    digests: tuple[str, ...]
    image: str = ""
    execution: Execution | None = None

    @classmethod
    def for_revision(cls, task: str, uid: str, *names: str) -> "Work":
        return cls(task, "revision", tuple(digest("revision", uid, name) for name in names))

    @classmethod
    def for_image(cls, task: str, image: str) -> "Work":
        check_names_its_code(image)
        return cls(task, "image", (digest("image", image),), image)

    @classmethod
    def for_key(cls, task: str, key: str) -> "Work":
        return cls(task, "key", (digest("key", key),))

    @classmethod
    def for_execution(cls, task: str, execution: Execution) -> "Work":
        return cls(task, "execution", (digest("execution", execution.first_id),), "", execution)

    @classmethod
    def of(cls, attempt: Attempt) -> "Work":
        image = attempt.image if attempt.once_per == "image" else ""
        return cls(attempt.task, attempt.once_per, (attempt.once_for,), image)

    def lines_in(self, own: History, *older: History) -> list[Attempt]:
        """The lines that count, from the oldest. older has the task's runs from before its lock."""
        lines = self._counted(own, ("image", "revision"))
        for history in older:
            # A key was then the way to run once for each image.
            if found := self._counted(history, ("image", "revision", "key")):
                is_newer = lines and _replaces(found[-1], lines[-1])
                lines = [*lines, *found] if is_newer else [*found, *lines]
        return lines

    def _counted(self, history: History, by_image: tuple[str, ...]) -> list[Attempt]:
        own = [each for each in history.attempts if each.task == self.task and each.kind != ROLLOUT]
        in_image = {a.id: a.once_for for a in own if self.image and self._ran_in(a, by_image)}
        lines = [
            each
            for each in own
            if each.once_for in self.digests
            or each.id in in_image
            or (each.kind == MARK and each.once_for in in_image.values())
        ]
        if self.execution:
            # A server that was rebuilt repeats the numbers of its executions.
            ours = {each.id for each in lines if self.execution.made_or_retries(each)}
            return [each for each in lines if ours & {each.id, each.settles}]
        names = (history.done_digest(self.task, each) for each in self.digests)
        if not lines and any(name in history.done for name in names):
            blank = Attempt("", self.once_per, self.digests[0], "", "", "", "", "", "")
            return [blank._replace(task=self.task, outcome=Outcome.SUCCEEDED)]
        return lines

    def _ran_in(self, attempt: Attempt, by_image: tuple[str, ...]) -> bool:
        return attempt.once_per in by_image and is_same_code(attempt.image, self.image)


def _replaces(unlocked: Attempt, locked: Attempt) -> bool:
    """Never a run under way or a success that is folded away, and a mark only by another."""
    is_open = locked.id and not locked.holds_the_lock and locked.kind in (RUN, unlocked.kind)
    return bool(is_open) and unlocked.started > locked.started


class Action(Enum):
    RUN = auto()
    # For the run of this very work, and then end as it did.
    JOIN = auto()
    # For another to give the lock back.
    WAIT = auto()
    REPORT = auto()
    # An unknown outcome under the lock stops everything.
    STOP = auto()


class Turn(NamedTuple):
    action: Action
    # What the action is about. With RUN, the last line for this work.
    attempt: Attempt | None = None


class Candidate(NamedTuple):
    """A step that wants the lock."""

    execution: Execution
    # The outcome of each line, by its id, when the step first looked.
    on_arrival: Mapping[str, Outcome]
    force: bool = False

    def shares(self, attempt: Attempt) -> bool:
        """Whether it ran on this step's behalf too: in its execution, or while it was waiting."""
        if not attempt.id or (attempt.kind == MARK and attempt.outcome is Outcome.FAILED):
            return False
        then = self.on_arrival.get(attempt.id, Outcome.RUNNING)
        has_changed = then in HOLDING or (then in UNKNOWN) != attempt.is_unknown
        return has_changed or self.execution.made(attempt)

    def forces(self, attempt: Attempt) -> bool:
        # A retry of a forced execution is no new decision to force.
        is_ours = self.shares(attempt) or self.execution.made_or_retries(attempt)
        return self.force and not is_ours


def decide(histories: Sequence[History], work: Work, step: Candidate) -> Turn:
    """The first history is the one to write to."""
    earlier = _decisive(work.lines_in(*histories), step)
    if earlier and earlier.holds_the_lock:
        return Turn(Action.JOIN, earlier)
    holder = next(filter(None, (history.holder for history in histories)), None)
    for unknown in histories[0].unsettled if histories[0].lock else ():
        if holder and (holder.work_id == unknown.work_id or holder.settles == unknown.id):
            return Turn(Action.WAIT, holder)
        if not step.forces(unknown):
            return Turn(Action.REPORT if unknown == earlier else Action.STOP, unknown)
    if earlier:
        is_worth_another_try = earlier.outcome is Outcome.FAILED and not step.shares(earlier)
        if not (is_worth_another_try or step.forces(earlier)):
            return Turn(Action.REPORT, earlier)
    return Turn(Action.WAIT, holder) if holder else Turn(Action.RUN, earlier)


def _decisive(lines: list[Attempt], step: Candidate) -> Attempt | None:
    """A mark replaces all before it. After that, a step ends as its own run did."""
    for line in reversed(lines):
        if step.shares(line):
            return line
        if line.kind == MARK:
            break
    return lines[-1] if lines else None
