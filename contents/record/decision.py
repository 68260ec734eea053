"""What a task runs once for, and whether a step runs it, waits, or ends as an earlier run did.

The fingerprints of work are stored in users' clusters, so every release must compute the same ones.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from ..step.outcome import HOLDING, UNKNOWN, Outcome
from ..text import fingerprint
from ..workloads.images import check_names_its_code, is_same_code
from .history import History, Line, Mark, Run, TaskLine

RunOrMark = TypeVar("RunOrMark", Run, Mark)


class Execution(NamedTuple):
    """One execution of a Rundeck job, or one call in a terminal."""

    # The execution's number, its server's address and its UUID if it has one, with spaces between.
    id: str
    # The number and the server of the first attempt. That is this execution, unless it is a retry.
    first_id: str
    user: str = ""
    link: str = ""

    @property
    def is_retry(self) -> bool:
        return not f"{self.id} ".startswith(f"{self.first_id} ")

    def made(self, line: Line) -> bool:
        # A line of format 1 names its execution without the UUID, as first_id does.
        return line.execution in (self.id, None if self.is_retry else self.first_id)

    def made_or_retries(self, line: Line) -> bool:
        return self.made(line) or (self.is_retry and line.first_execution == self.first_id)


class Work(NamedTuple):
    """A task together with the revision, image, key or execution that it runs once for."""

    task: str
    once_per: str
    # A line is about this work if its once_for is any of these fingerprints. A new line gets the
    # first.
    fingerprints: tuple[str, ...]
    # The image's name. It is set only with once_per=image.
    image: str = ""
    execution: Execution | None = None
    # The image's name if the task runs once for it. That is so with once_per=image, and with
    # once_per=revision in a one-off pod that is given an image.
    name: str = ""

    @classmethod
    def for_revision(cls, task: str, uid: str, *names: str) -> "Work":
        return cls(task, "revision", tuple(fingerprint("revision", uid, name) for name in names))

    @classmethod
    def for_image_as_revision(cls, task: str, uid: str, image: str) -> "Work":
        check_names_its_code(image)
        return cls.for_revision(task, uid, image)._replace(name=image)

    @classmethod
    def for_image(cls, task: str, image: str) -> "Work":
        check_names_its_code(image)
        return cls(task, "image", (fingerprint("image", image),), image, name=image)

    @classmethod
    def for_key(cls, task: str, key: str) -> "Work":
        return cls(task, "key", (fingerprint("key", key),))

    @classmethod
    def for_execution(cls, task: str, execution: Execution) -> "Work":
        return cls(
            task, "execution", (fingerprint("execution", execution.first_id),), "", execution
        )

    @classmethod
    def of(cls, line: TaskLine) -> "Work":
        image = line.image if line.once_per == "image" else ""
        return cls(line.task, line.once_per, (line.once_for,), image, name=line.counted_name)

    def as_a(self, kind: type[RunOrMark]) -> RunOrMark:
        once_for = self.fingerprints[0]
        return kind(task=self.task, once_per=self.once_per, once_for=once_for, image=self.image)

    def lines_in(self, own: History, *older: History) -> list[TaskLine]:
        """The lines that are about this work, with the deciding line last.

        own is the history that a step writes to. older has the task's runs from before its lock.
        """
        lines = self._lines_of(own, ("image", "revision"))
        for history in older:
            # A run with once_per=key from before the lock also counts for the image that it ran in.
            if found := self._lines_of(history, ("image", "revision", "key")):
                is_newer = lines and _replaces(found[-1], lines[-1])
                lines = [*lines, *found] if is_newer else [*found, *lines]
        return lines

    def recorded_content(self, histories: Sequence[History]) -> list[str]:
        """The digests that the image's name had when the task succeeded in it.

        If there are none, a step cannot tell that the tag has moved, and goes by the name alone.
        """
        if not self.name or "@" in self.name:
            return []
        done = (each for each in self.lines_in(*histories) if each.outcome is Outcome.SUCCEEDED)
        if digests := list(dict.fromkeys(each.digest for each in done if each.digest)):
            return digests
        # Folding keeps only a fingerprint of the digest, which a message cannot show.
        work = tuple(each.done_fingerprint(self.task, self.fingerprints[0]) for each in histories)
        is_folded = any(entry.startswith(work) for each in histories for entry in each.content)
        return ["another digest"] if is_folded else []

    def new_content(self, digests: Iterable[str], histories: Sequence[History]) -> list[str]:
        """Those of these image digests for which the task has no success on record."""
        return [
            digest
            for digest in digests
            if not any(history.has_run_in(self.task, digest) for history in histories)
        ]

    def _lines_of(self, history: History, counting_for_image: tuple[str, ...]) -> list[TaskLine]:
        """The lines of one history that are about this work.

        If the work is for an image, a line that ran in that image counts too, provided that its
        once_per is in counting_for_image.
        """
        of_task = [each for each in history.task_lines if each.task == self.task]
        in_image = {
            each.id: each.once_for
            for each in of_task
            if self.image and each.once_per in counting_for_image
            if is_same_code(each.image, self.image)
        }
        lines = [
            each
            for each in of_task
            if each.once_for in self.fingerprints
            or each.id in in_image
            or (isinstance(each, Mark) and each.once_for in in_image.values())
        ]
        if self.execution:
            # A rebuilt Rundeck server repeats its execution numbers, which the fingerprint is made
            # of. So the lines' UUIDs are compared as well.
            ours = {each.id for each in lines if self.execution.made_or_retries(each)}
            return [each for each in lines if ours & {each.id, each.settles}]
        folded = (history.done_fingerprint(self.task, each) for each in self.fingerprints)
        if not lines and not history.done.isdisjoint(folded):
            # This line has no id and no time. It stands for a success that has been folded.
            return [replace(self.as_a(Run), image="", outcome=Outcome.SUCCEEDED)]
        return lines


def _replaces(unlocked: TaskLine, locked: TaskLine) -> bool:
    """Whether a line that was made without the lock overrules the last line under the lock."""
    # A line under the lock that still runs is never overruled. Nor is a folded success, which has
    # no id and no time, so that nothing can be shown to be newer.
    if locked.holds_the_lock or not locked.id:
        return False
    # A mark under the lock can be overruled only by another mark.
    is_outranked = isinstance(locked, Mark) and not isinstance(unlocked, Mark)
    return unlocked.started > locked.started and not is_outranked


class Action(Enum):
    RUN = auto()
    # A run of the same work is under way. Wait for it, and then exit as it did.
    JOIN = auto()
    # Wait for another step to give the lock back.
    WAIT = auto()
    # Run nothing, and exit as an earlier run or mark of this work says.
    REPORT = auto()
    # Exit 254, because other work has an unknown outcome under the lock, or may still be running.
    STOP = auto()


class Turn(NamedTuple):
    action: Action
    # The line that the step waits for or reports. With RUN, it is the work's last line, or None if
    # the work has never run.
    line: Line | None = None


class Candidate(NamedTuple):
    """A step that wants the lock."""

    execution: Execution
    force: bool = False
    # The outcome of each line, by its id, when the step first read the record.
    on_arrival: Mapping[str, Outcome] = {}

    def shares(self, line: Line) -> bool:
        """Whether the step takes this line's outcome as its own, and so does not run again.

        It does if its own execution made the line, or if the outcome came while the step waited.
        """
        if not line.id or (isinstance(line, Mark) and line.undoes):
            return False
        at_first = self.on_arrival.get(line.id, Outcome.RUNNING)
        has_changed = at_first in HOLDING or (at_first in UNKNOWN) != line.is_unknown
        return has_changed or self.execution.made(line)

    def forces(self, line: Line) -> bool:
        """Whether force lets the step go ahead in spite of this line."""
        # When Rundeck retries a forced execution, nobody has decided to force a second time.
        is_ours = self.shares(line) or self.execution.made_or_retries(line)
        return self.force and not is_ours


def decide(histories: Sequence[History], work: Work | None, step: Candidate) -> Turn:
    """What a step does next. The first history is the one that the step writes to.

    A rollout step has no work. It only waits for its turn at the lock.
    """
    earlier = _decisive(work.lines_in(*histories), step) if work else None
    if earlier and earlier.holds_the_lock:
        return Turn(Action.JOIN, earlier)
    holder = next(filter(None, (history.holder for history in histories)), None)
    is_done = earlier and earlier.outcome is Outcome.SUCCEEDED and not step.forces(earlier)
    # If the task has no lock, a success is reported even while another of its runs is unknown.
    in_the_way = [] if is_done and not histories[0].lock else _in_the_way(histories)
    for unknown in in_the_way:
        if isinstance(holder, Run) and holder.answers(unknown):
            return Turn(Action.WAIT, holder)
        # force never overrides a run of the task for another image or key that may still be
        # running.
        is_other_work = work and work.task == unknown.task and unknown != earlier
        if not step.forces(unknown) or (is_other_work and unknown.may_still_run):
            return Turn(Action.REPORT if unknown == earlier else Action.STOP, unknown)
    if earlier:
        is_worth_another_try = earlier.outcome is Outcome.FAILED and not step.shares(earlier)
        if not (is_worth_another_try or step.forces(earlier)):
            return Turn(Action.REPORT, earlier)
    return Turn(Action.WAIT, holder) if holder else Turn(Action.RUN, earlier)


def _in_the_way(histories: Sequence[History]) -> list[Run]:
    """The unknown outcomes that stop a step: all under its lock, and any that may still run."""
    own = histories[0].unsettled if histories[0].lock else []
    return own + [
        each for each in unsettled_in(histories) if each.may_still_run and each not in own
    ]


def unsettled_in(histories: Sequence[History]) -> list[Run]:
    """The unknown outcomes that nothing has settled in any of these histories.

    They are read as one, since a line under a lock may settle a run from before the lock.
    """
    return History(lines=[each for one in reversed(histories) for each in one.lines]).unsettled


def outcomes_in(histories: Sequence[History]) -> dict[str, Outcome]:
    """The outcome of each line, by its id."""
    return {each.id: each.outcome for history in histories for each in history.lines}


def _decisive(lines: list[TaskLine], step: Candidate) -> TaskLine | None:
    """The line that the step goes by. That is the last, unless the step shares an earlier one.

    A line from before the last mark is never taken, since the mark has overruled it.
    """
    for line in reversed(lines):
        if step.shares(line):
            return line
        if isinstance(line, Mark):
            break
    return lines[-1] if lines else None
