"""A history is a list of lines, and each line is a run, a mark or a rollout's change.

A history has to fit in a Lease, so its old lines are "folded": a success shrinks to a short
fingerprint, and a line that no longer decides anything is dropped.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..step.outcome import HOLDING, UNKNOWN, Outcome, Result
from ..text import fingerprint
from ..workloads.images import short_name

# A folded success is remembered by this many hex digits of its fingerprint.
DONE_DIGITS = 12
# A history takes no new work once it has this many. With so many fingerprints, the chance that new
# work shares one of them, and so passes for done, is one in ten thousand million.
MOST_DONE = 25_000


@dataclass(frozen=True, kw_only=True)
class Line:
    id: str = ""
    started: str = ""
    by: str = ""
    execution: str = ""
    # If the execution is a retry, this names its first attempt. Otherwise it names the execution
    # itself. It never has a UUID, because Rundeck tells a retry only the first attempt's number.
    first_execution: str = ""
    link: str = ""
    workload: str = ""
    image: str = ""
    outcome: Outcome = Outcome.RUNNING

    @property
    def holds_the_lock(self) -> bool:
        return self.outcome in HOLDING

    @property
    def is_unknown(self) -> bool:
        return self.outcome in UNKNOWN


@dataclass(frozen=True, kw_only=True)
class TaskLine(Line):
    """A run or a mark. These are the lines that say whether a task is done."""

    task: str
    once_per: str
    # A fingerprint of the revision, image, key or execution that the task runs once for.
    once_for: str
    revision: str = ""
    container: str = ""
    # The image's digest, as the cluster reported it.
    digest: str = ""
    one_off: bool = False
    # The id of an earlier run whose outcome this line replaces.
    settles: str = ""

    @property
    def work_id(self) -> tuple[str, str]:
        return self.task, self.once_for

    @property
    def counted_name(self) -> str:
        """The image's name if the task ran once for that name, and otherwise a blank."""
        # A one-off pod that is given an image has no revision, so the image's name stands for one.
        is_a_revision = self.once_per == "revision" and self.one_off and self.revision == self.image
        return self.image if is_a_revision or self.once_per == "image" else ""

    @property
    def undoes(self) -> bool:
        """Whether it is a mark that says the work has to run again."""
        return isinstance(self, Mark) and self.outcome is Outcome.FAILED

    def answers(self, run: "TaskLine") -> bool:
        """Whether this line replaces the outcome of an earlier run, as a rerun or a mark does."""
        return self.work_id == run.work_id or self.settles == run.id


@dataclass(frozen=True, kw_only=True)
class Run(TaskLine):
    """One start of a task's command."""

    pod: str = ""
    # Other steps need the shell's name to enter the container and ask about the command.
    shell: str = ""
    exit_code: int | None = None
    seconds: int | None = None
    note: str = ""

    @property
    def may_still_run(self) -> bool:
        """Whether the step lost sight of a command that may have run on.

        That cannot be so in a one-off pod, which counts as vanished only once the pod is gone.
        """
        return self.outcome in (Outcome.DISCONNECTED, Outcome.VANISHED) and not self.one_off

    def ended(self, result: Result) -> "Run":
        return replace(
            self,
            outcome=result.outcome,
            exit_code=result.exit_code,
            seconds=result.seconds,
            digest=self.digest or result.digest,
        )


@dataclass(frozen=True, kw_only=True)
class Mark(TaskLine):
    """A person's word that some work has succeeded, or must run again."""

    reason: str = ""
    # A fingerprint of the Rundeck node whose step made the mark.
    node: str = ""


@dataclass(frozen=True, kw_only=True)
class Change(Line):
    """A write to a workload, which the rollout step has made under a lock."""

    action: str
    seconds: int | None = None
    note: str = ""

    def ended(self, result: Result) -> "Change":
        return replace(self, outcome=result.outcome, seconds=result.seconds)


# The lines that can hold the lock. A mark cannot, because it is made in a single write.
Holder = Run | Change


class History(NamedTuple):
    # A history belongs either to one task or to a lock, so only one of these two names is set.
    task: str = ""
    lock: str = ""
    # The lines are in order, from the oldest to the newest.
    lines: Sequence[Line] = []
    # What remains of the successful runs and marks that were folded to save room: one fingerprint
    # for each task and revision, image or key, so that it does not run again.
    done: Set[str] = frozenset()
    # The image digests in which folded work has run, if it ran once for an image's name. Each entry
    # is the work's fingerprint as in the field done, followed by a fingerprint of the task and the
    # digest.
    content: Set[str] = frozenset()

    @property
    def task_lines(self) -> list[TaskLine]:
        return [each for each in self.lines if isinstance(each, TaskLine)]

    @property
    def holder(self) -> Holder | None:
        holding = (each for each in self.lines if each.holds_the_lock and isinstance(each, Holder))
        return next(holding, None)

    @property
    def unsettled(self) -> list[Run]:
        """The runs with an unknown outcome that have been neither marked nor run again."""
        found: list[Run] = []
        for line in self.task_lines:
            if found and not line.holds_the_lock:
                found = [run for run in found if not line.answers(run)]
            if line.is_unknown and isinstance(line, Run):
                found.append(line)
        return found

    @property
    def is_full(self) -> bool:
        # An entry of content takes the room of two fingerprints.
        return len(self.done) + 2 * len(self.content) >= MOST_DONE

    def find(self, line: Line) -> Line | None:
        return next((each for each in self.lines if each.id == line.id), None)

    def adding(self, line: Line) -> "History":
        return self._replace(lines=[*self.lines, line])

    def replacing(self, old: Line, new: Line | None) -> "History":
        kept = (new if each.id == old.id else each for each in self.lines)
        return self._replace(lines=[each for each in kept if each])

    def done_fingerprint(self, task: str, once_for: str) -> str:
        """The fingerprint under which the field done remembers that some work has succeeded.

        A task's own history can use once_for as it is. A lock's history has several tasks, so the
        task's name is hashed in as well.
        """
        return (fingerprint(task, once_for) if self.lock else once_for)[:DONE_DIGITS]

    def has_run_in(self, task: str, digest: str) -> bool:
        """Whether the task has succeeded in an image of this digest, and no mark undoes that."""
        ending = _content_fingerprint(task, digest)
        succeeded = {each[:DONE_DIGITS] for each in self.content if each.endswith(ending)}
        for line in self.task_lines:
            if line.task != task:
                continue
            if line.outcome is Outcome.SUCCEEDED and line.digest == digest:
                succeeded.add(self.done_fingerprint(*line.work_id))
            elif line.undoes:
                succeeded.discard(self.done_fingerprint(*line.work_id))
        return bool(succeeded)

    def folded(self, detailed: int) -> "History":
        """Keep this many of the newest lines as they are, and fold the older ones.

        An old line stays if it holds the lock, has an unknown outcome that is not settled, or is
        among the newest of those that say more than a fingerprint can.
        """
        if len(self.lines) <= detailed:
            return self
        old, new = self.lines[:-detailed], self.lines[-detailed:]
        last_changes = {
            (each.action, each.workload): each for each in self.lines if isinstance(each, Change)
        }
        notable = {each.id for each in (*self._notable(), *last_changes.values())}
        staying = {each.id for each in self.unsettled}
        staying.update([each.id for each in old if each.id in notable][-detailed:])
        kept, done, content = [], set(self.done), set(self.content)
        for line in old:
            if line.holds_the_lock:
                kept.append(line)
            elif isinstance(line, Holder) and line.id in staying:
                kept.append(replace(line, link="", note=""))
            elif isinstance(line, Mark) and line.id in staying:
                kept.append(replace(line, link="", reason=""))
            elif isinstance(line, TaskLine):
                work = self.done_fingerprint(*line.work_id)
                done.discard(work)
                if line.undoes:
                    content = {entry for entry in content if not entry.startswith(work)}
                # No step runs for an old execution again, so its success need not be remembered.
                if line.outcome is Outcome.SUCCEEDED and line.once_per != "execution":
                    done.add(work)
                    if line.digest and line.counted_name:
                        content.add(work + _content_fingerprint(line.task, line.digest))
        return self._replace(lines=[*kept, *new], done=done, content=content)

    def _notable(self) -> list[TaskLine]:
        """The runs and marks whose meaning would be lost if they were folded."""
        lines = self.task_lines
        last_of_work = {each.work_id: each for each in lines if not each.holds_the_lock}
        # A task's last line for a workload is what shows that the workload has that task, and
        # under which lock.
        last_of_workload = {(each.task, each.workload): each for each in lines}
        # status shows a row for each key whose last run has failed.
        failed_keys = [
            each
            for each in last_of_work.values()
            if each.once_per == "key" and each.outcome is Outcome.FAILED
        ]
        needed = {
            each.id for each in (*last_of_workload.values(), *failed_keys, *_cancelling(lines))
        }
        notable, kept_code = [], set()
        for line in lines:
            # A folded line has no time. So if an older line about the same image, revision or key
            # is kept, the newer line has to stay too, or the older would seem to be the last word.
            is_later = _code_of(line) in kept_code and line is last_of_work.get(line.work_id)
            if not line.is_unknown and (line.id in needed or is_later):
                kept_code.add(_code_of(line))
                notable.append(line)
        return notable


def _content_fingerprint(task: str, digest: str) -> str:
    return fingerprint(task, digest, length=DONE_DIGITS)


def _cancelling(lines: list[TaskLine]) -> list[TaskLine]:
    """The failed marks and failed forced runs that no success has followed.

    Each of them may cancel a success that is on record elsewhere: in the task's history from before
    it had a lock, or under another name of the same image.
    """
    by_work: dict[tuple[str, str], TaskLine] = {}
    for line in lines:
        if line.outcome is Outcome.SUCCEEDED:
            by_work.pop(line.work_id, None)
        elif line.outcome is Outcome.FAILED and (isinstance(line, Mark) or line.settles):
            by_work[line.work_id] = line
    return list(by_work.values())


def _code_of(line: TaskLine) -> tuple[str, str]:
    """What a line ran for. It is the same for an image and for a mirror's copy of that image."""
    is_by_code = line.image and line.once_per in ("image", "revision")
    return line.task, short_name(line.image) if is_by_code else line.once_for
