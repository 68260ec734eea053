"""What a task runs once for, and whether a step runs it, waits, or ends as an earlier run did.

The digests are users' data: every later release must compute the same.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from ..step.outcome import HOLDING, UNKNOWN, Outcome
from ..text import digest
from ..workloads.images import check_names_its_code, is_same_code
from .history import History, Line, Mark, Run, TaskLine

RunOrMark = TypeVar("RunOrMark", Run, Mark)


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

    def made(self, line: Line) -> bool:
        # Lines that release 1.1.0 wrote have no UUID.
        return line.execution in (self.id, None if self.is_retry else self.first_id)

    def made_or_retries(self, line: Line) -> bool:
        return self.made(line) or (self.is_retry and line.first_execution == self.first_id)


class Work(NamedTuple):
    task: str
    once_per: str
    # Lines with any of these digests count. A new line gets the first.
    digests: tuple[str, ...]
    image: str = ""
    execution: Execution | None = None
    # The image's name, if that is what is counted.
    name: str = ""

    @classmethod
    def for_revision(cls, task: str, uid: str, *names: str) -> "Work":
        return cls(task, "revision", tuple(digest("revision", uid, name) for name in names))

    @classmethod
    def for_image_as_revision(cls, task: str, uid: str, image: str) -> "Work":
        check_names_its_code(image)
        return cls.for_revision(task, uid, image)._replace(name=image)

    @classmethod
    def for_image(cls, task: str, image: str) -> "Work":
        check_names_its_code(image)
        return cls(task, "image", (digest("image", image),), image, name=image)

    @classmethod
    def for_key(cls, task: str, key: str) -> "Work":
        return cls(task, "key", (digest("key", key),))

    @classmethod
    def for_execution(cls, task: str, execution: Execution) -> "Work":
        return cls(task, "execution", (digest("execution", execution.first_id),), "", execution)

    @classmethod
    def of(cls, line: TaskLine) -> "Work":
        image = line.image if line.once_per == "image" else ""
        return cls(line.task, line.once_per, (line.once_for,), image, name=line.counted_name)

    def as_a(self, kind: type[RunOrMark]) -> RunOrMark:
        once_for = self.digests[0]
        return kind(task=self.task, once_per=self.once_per, once_for=once_for, image=self.image)

    def lines_in(self, own: History, *older: History) -> list[TaskLine]:
        """The lines that count, from the oldest. older has the task's runs from before its lock."""
        lines = self._counted(own, ("image", "revision"))
        for history in older:
            # A run by key from before the lock also counts for the image that it ran in.
            if found := self._counted(history, ("image", "revision", "key")):
                is_newer = lines and _replaces(found[-1], lines[-1])
                lines = [*lines, *found] if is_newer else [*found, *lines]
        return lines

    def recorded_content(self, histories: Sequence[History]) -> list[str]:
        """The digests that its name has stood for. With none, the name alone counts."""
        if not self.name or "@" in self.name:
            return []
        done = (each for each in self.lines_in(*histories) if each.outcome is Outcome.SUCCEEDED)
        names = tuple(history.done_fingerprint(self.task, self.digests[0]) for history in histories)
        is_folded = any(each.startswith(names) for history in histories for each in history.content)
        long_ago = ["another digest"] * is_folded
        return [*{each.digest: each for each in done if each.digest}] or long_ago

    def new_content(self, digests: Iterable[str], histories: Sequence[History]) -> list[str]:
        """The digests that the task has not run in."""
        return [
            each for each in digests if not any(h.has_run_in(self.task, each) for h in histories)
        ]

    def _counted(self, history: History, by_image: tuple[str, ...]) -> list[TaskLine]:
        own = [each for each in history.task_lines if each.task == self.task]
        in_image = {a.id: a.once_for for a in own if self.image and self._ran_in(a, by_image)}
        lines = [
            each
            for each in own
            if each.once_for in self.digests
            or each.id in in_image
            or (isinstance(each, Mark) and each.once_for in in_image.values())
        ]
        if self.execution:
            # A server that was rebuilt repeats the numbers of its executions.
            ours = {each.id for each in lines if self.execution.made_or_retries(each)}
            return [each for each in lines if ours & {each.id, each.settles}]
        names = (history.done_fingerprint(self.task, each) for each in self.digests)
        if not lines and any(name in history.done for name in names):
            return [replace(self.as_a(Run), image="", outcome=Outcome.SUCCEEDED)]
        return lines

    def _ran_in(self, line: TaskLine, by_image: tuple[str, ...]) -> bool:
        return line.once_per in by_image and is_same_code(line.image, self.image)


def _replaces(unlocked: TaskLine, locked: TaskLine) -> bool:
    """A line made without the lock counts only if it is newer than the lock's own last line."""
    # A success that is folded away has no id, and no time to compare.
    if locked.holds_the_lock or not locked.id:
        return False
    # A mark under the lock gives way only to another mark.
    is_outranked = isinstance(locked, Mark) and not isinstance(unlocked, Mark)
    return unlocked.started > locked.started and not is_outranked


class Action(Enum):
    RUN = auto()
    # Wait for the run of this very work, and then end as it did.
    JOIN = auto()
    # Wait for another step to give the lock back.
    WAIT = auto()
    # End as an earlier run or mark says.
    REPORT = auto()
    # An unknown outcome under the lock stops everything, and so does a command that may still run.
    STOP = auto()


class Turn(NamedTuple):
    action: Action
    # What the action is about. With RUN, the last line for this work.
    line: Line | None = None


class Candidate(NamedTuple):
    """A step that wants the lock."""

    execution: Execution
    force: bool = False
    # The outcome of each line, by its id, when the step first looked.
    on_arrival: Mapping[str, Outcome] = {}

    def shares(self, line: Line) -> bool:
        """Whether it ran on this step's behalf too: in its execution, or while it was waiting."""
        if not line.id or (isinstance(line, Mark) and line.undoes):
            return False
        then = self.on_arrival.get(line.id, Outcome.RUNNING)
        has_changed = then in HOLDING or (then in UNKNOWN) != line.is_unknown
        return has_changed or self.execution.made(line)

    def forces(self, line: Line) -> bool:
        # A retry of a forced execution is no new decision to force.
        is_ours = self.shares(line) or self.execution.made_or_retries(line)
        return self.force and not is_ours


def decide(histories: Sequence[History], work: Work | None, step: Candidate) -> Turn:
    """The first history is the one to write to. A rollout has no work, and only takes its turn."""
    earlier = _decisive(work.lines_in(*histories), step) if work else None
    if earlier and earlier.holds_the_lock:
        return Turn(Action.JOIN, earlier)
    holder = next(filter(None, (history.holder for history in histories)), None)
    is_done = earlier and earlier.outcome is Outcome.SUCCEEDED and not step.forces(earlier)
    for unknown in _in_the_way(histories) if histories[0].lock or not is_done else ():
        if isinstance(holder, Run) and holder.answers(unknown):
            return Turn(Action.WAIT, holder)
        # To force other work says nothing of whether this command is over.
        is_other_work = work and work.task == unknown.task and unknown != earlier
        if not step.forces(unknown) or (is_other_work and unknown.may_still_run):
            return Turn(Action.REPORT if unknown == earlier else Action.STOP, unknown)
    if earlier:
        is_worth_another_try = earlier.outcome is Outcome.FAILED and not step.shares(earlier)
        if not (is_worth_another_try or step.forces(earlier)):
            return Turn(Action.REPORT, earlier)
    return Turn(Action.WAIT, holder) if holder else Turn(Action.RUN, earlier)


def _in_the_way(histories: Sequence[History]) -> list[Run]:
    own = histories[0].unsettled if histories[0].lock else []
    return own + [
        each for each in unsettled_in(histories) if each.may_still_run and each not in own
    ]


def unsettled_in(histories: Sequence[History]) -> list[Run]:
    """A line under a lock may settle a run from before it."""
    return History(lines=[each for one in reversed(histories) for each in one.lines]).unsettled


def _decisive(lines: list[TaskLine], step: Candidate) -> TaskLine | None:
    """The line that decides: a run on this step's behalf since the last mark, or else the last."""
    for line in reversed(lines):
        if step.shares(line):
            return line
        if isinstance(line, Mark):
            break
    return lines[-1] if lines else None
