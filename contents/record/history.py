"""The lines of a history, which are runs, marks and changes, and how old ones are folded away."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..step.outcome import HOLDING, UNKNOWN, Outcome, Result
from ..text import digest
from ..workloads.images import short_name

# A digest in done has this many hex digits. With MOST_DONE of them, other work is taken for done
# once in ten thousand million times.
DONE_DIGITS, MOST_DONE = 12, 25_000


@dataclass(frozen=True, kw_only=True)
class Line:
    id: str = ""
    started: str = ""
    by: str = ""
    execution: str = ""
    # The execution that this one retries, or else the same, without its UUID.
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
    """What runs and marks share: they say whether a task is done."""

    task: str
    once_per: str
    # A digest of the revision, image, key or execution that the task runs once for.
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
        """The image's name, if that is what the task runs once for."""
        is_given = self.once_per == "revision" and self.one_off and self.revision == self.image
        return self.image if is_given or self.once_per == "image" else ""

    @property
    def undoes(self) -> bool:
        return isinstance(self, Mark) and self.outcome is Outcome.FAILED

    def answers(self, run: "TaskLine") -> bool:
        """Whether this later line is about the same work, and so takes that run's place."""
        return self.work_id == run.work_id or self.settles == run.id


@dataclass(frozen=True, kw_only=True)
class Run(TaskLine):
    """One start of a task's command."""

    pod: str = ""
    # Other steps need it to look into the container.
    shell: str = ""
    exit_code: int | None = None
    seconds: int | None = None
    note: str = ""

    @property
    def may_still_run(self) -> bool:
        """A one-off pod that has vanished has taken its command with it."""
        return self.outcome in (Outcome.DISCONNECTED, Outcome.VANISHED) and not self.one_off

    def ended(self, result: Result) -> "Run":
        outcome, exit_code, _, seconds, seen = result
        run = replace(self, digest=self.digest or seen)
        return replace(run, outcome=outcome, exit_code=exit_code, seconds=seconds)


@dataclass(frozen=True, kw_only=True)
class Mark(TaskLine):
    """A person's word that some work has succeeded, or must run again."""

    reason: str = ""
    # A digest of the Rundeck node that made it.
    node: str = ""


@dataclass(frozen=True, kw_only=True)
class Change(Line):
    """A write to a workload, which the rollout step has made under a lock."""

    action: str
    seconds: int | None = None
    note: str = ""

    def ended(self, result: Result) -> "Change":
        return replace(self, outcome=result.outcome, seconds=result.seconds)


# A mark takes no time, and so never holds the lock.
Holder = Run | Change


class History(NamedTuple):
    # A history is either one task's or a lock's, and the other name is blank.
    task: str = ""
    lock: str = ""
    # From the oldest to the newest.
    lines: Sequence[Line] = []
    # What succeeded so long ago that only its digest is kept.
    done: Set[str] = frozenset()
    # For such work that is counted by an image's name: its digest, and then one of each content.
    content: Set[str] = frozenset()

    @property
    def task_lines(self) -> list[TaskLine]:
        return [each for each in self.lines if isinstance(each, TaskLine)]

    @property
    def holder(self) -> Holder | None:
        return next((a for a in self.lines if a.holds_the_lock and isinstance(a, Holder)), None)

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
        return len(self.done) + 2 * len(self.content) >= MOST_DONE

    def find(self, line: Line) -> Line | None:
        return next((each for each in self.lines if each.id == line.id), None)

    def adding(self, line: Line) -> "History":
        return self._replace(lines=[*self.lines, line])

    def replacing(self, old: Line, new: Line | None) -> "History":
        kept = (new if each.id == old.id else each for each in self.lines)
        return self._replace(lines=[each for each in kept if each])

    def done_fingerprint(self, task: str, once_for: str) -> str:
        return (digest(task, once_for) if self.lock else once_for)[:DONE_DIGITS]

    def has_run_in(self, task: str, image_digest: str) -> bool:
        """Whether the task has succeeded in this content, and no mark has undone that since."""
        ending = digest(task, image_digest, length=DONE_DIGITS)
        names = {each[:DONE_DIGITS] for each in self.content if each.endswith(ending)}
        for each in (each for each in self.task_lines if each.task == task):
            if each.outcome is Outcome.SUCCEEDED and each.digest == image_digest:
                names.add(self.done_fingerprint(*each.work_id))
            elif each.undoes:
                names.discard(self.done_fingerprint(*each.work_id))
        return bool(names)

    def folded(self, detailed: int) -> "History":
        """Keep this many of the newest lines, and of the others all that decides anything."""
        if len(self.lines) <= detailed:
            return self
        old, new = self.lines[:-detailed], self.lines[-detailed:]
        changes = {(a.action, a.workload): a for a in self.lines if isinstance(a, Change)}
        notable = {each.id for each in (*self._notable(), *changes.values())}
        staying = {each.id for each in self.unsettled}
        staying.update([each.id for each in old if each.id in notable][-detailed:])
        kept, done, content = [], set(self.done), set(self.content)
        for each in old:
            if each.holds_the_lock:
                kept.append(each)
            elif isinstance(each, Holder) and each.id in staying:
                kept.append(replace(each, link="", note=""))
            elif isinstance(each, Mark) and each.id in staying:
                kept.append(replace(each, link="", reason=""))
            elif isinstance(each, TaskLine):
                done.discard(name := self.done_fingerprint(*each.work_id))
                if each.undoes:
                    content = {entry for entry in content if not entry.startswith(name)}
                # Nobody asks about an old execution, so its digest would only take up room.
                if each.outcome is Outcome.SUCCEEDED and each.once_per != "execution":
                    done.add(name)
                    if each.digest and each.counted_name:
                        content.add(name + digest(each.task, each.digest, length=DONE_DIGITS))
        return self._replace(lines=[*kept, *new], done=done, content=content)

    def _notable(self) -> list[TaskLine]:
        """The lines that say more than a digest in done can."""
        lines = self.task_lines
        last_of_work = {each.work_id: each for each in lines if not each.holds_the_lock}
        # Only a task's last line for a workload tells that it has the task, and under this lock.
        wanted = [*{(each.task, each.workload): each for each in lines}.values()]
        # status shows each key that has failed.
        by_key = (each for each in last_of_work.values() if each.once_per == "key")
        wanted += (each for each in by_key if each.outcome is Outcome.FAILED)
        # A failed mark or forced run cancels a success that may be on record elsewhere: in the
        # task's history from before its lock, or under another name of the image.
        cancelling: dict[tuple[str, str], TaskLine] = {}
        for each in lines:
            if each.outcome is Outcome.SUCCEEDED:
                cancelling.pop(each.work_id, None)
            elif each.outcome is Outcome.FAILED and (isinstance(each, Mark) or each.settles):
                cancelling[each.work_id] = each
        ids, codes, notable = {each.id for each in (*wanted, *cancelling.values())}, set(), []
        for each in (each for each in lines if not each.is_unknown):
            # A digest has no time, so it could not show that it came after a line that is kept.
            is_later = _code_of(each) in codes and each is last_of_work.get(each.work_id)
            if each.id in ids or is_later:
                codes.add(_code_of(each))
                notable.append(each)
        return notable


def _code_of(line: TaskLine) -> tuple[str, str]:
    """Lines that may count for each other, as those of an image and its mirror do, share this."""
    is_by_code = line.image and line.once_per in ("image", "revision")
    return line.task, short_name(line.image) if is_by_code else line.once_for
