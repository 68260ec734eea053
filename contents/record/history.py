"""The lines that a Lease holds, and which of them may be folded away."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..kube.images import short_name
from ..step.command import HOLDING, UNKNOWN, Outcome, Result
from ..text import digest

RUN, MARK, ROLLOUT = "run", "mark", "rollout"
KEPT_DONE = 2000


class Attempt(NamedTuple):
    id: str
    once_per: str
    # A digest of the revision, image, key or execution that it ran for.
    once_for: str
    started: str
    by: str
    execution: str
    # The execution that this one retries, or else the same, without its UUID.
    first_execution: str
    link: str
    workload: str
    revision: str = ""
    pod: str = ""
    container: str = ""
    image: str = ""
    one_off: bool = False
    outcome: Outcome = Outcome.RUNNING
    exit_code: int | None = None
    seconds: int | None = None
    task: str = ""
    kind: str = RUN
    # For a mark it is the reason.
    note: str = ""
    # The id of an earlier line whose outcome this one replaces.
    settles: str = ""
    # For a mark: a digest of the Rundeck node that made it.
    node: str = ""
    # Under a lock, other workloads' steps need it to look into the container.
    shell: str = ""
    fields_of_later_releases: Mapping[str, object] | None = None

    @property
    def holds_the_lock(self) -> bool:
        return self.outcome in HOLDING

    @property
    def is_unknown(self) -> bool:
        return self.outcome in UNKNOWN

    @property
    def work_id(self) -> tuple[str, str]:
        return self.task, self.once_for

    def ended(self, result: Result) -> "Attempt":
        return self._replace(
            outcome=result.outcome, exit_code=result.exit_code, seconds=result.seconds
        )


class History(NamedTuple):
    # It has one of these names.
    task: str = ""
    lock: str = ""
    # From the oldest to the newest.
    attempts: Sequence[Attempt] = []
    # What succeeded so long ago that only its digest is kept.
    done: Sequence[str] = ()
    format: int = 1
    fields_of_later_releases: Mapping[str, object] = {}

    @property
    def holder(self) -> Attempt | None:
        return next((each for each in self.attempts if each.holds_the_lock), None)

    @property
    def unsettled(self) -> list[Attempt]:
        """The runs with an unknown outcome that have been neither marked nor run again."""
        found: dict[tuple[str, str], Attempt] = {}
        for attempt in self.attempts:
            if found and not attempt.holds_the_lock:
                found.pop(attempt.work_id, None)
                found = {key: each for key, each in found.items() if each.id != attempt.settles}
            if attempt.is_unknown:
                found[attempt.work_id] = attempt
        return list(found.values())

    def find(self, attempt: Attempt) -> Attempt | None:
        return next((each for each in self.attempts if each.id == attempt.id), None)

    def adding(self, attempt: Attempt) -> "History":
        return self._replace(attempts=[*self.attempts, attempt])

    def replacing(self, old: Attempt, new: Attempt | None) -> "History":
        kept = (new if each.id == old.id else each for each in self.attempts)
        return self._replace(attempts=[each for each in kept if each])

    def done_digest(self, task: str, once_for: str) -> str:
        return digest(task, once_for) if self.lock else once_for

    def folded(self, detailed: int) -> "History":
        """Keep this many of the newest lines, and of the others all that decides anything."""
        cut = len(self.attempts) - detailed
        if cut <= 0:
            return self
        notable = self._notable(cut)[-detailed:]
        staying = {each.id for each in (*self.unsettled, *notable)}
        kept, done = [], dict.fromkeys(self.done)
        for each in self.attempts[:cut]:
            if each.holds_the_lock:
                kept.append(each)
            elif each.id in staying:
                kept.append(each._replace(link="", note=""))
            elif each.kind != ROLLOUT:
                done.pop(name := self.done_digest(*each.work_id), None)
                # An execution is not asked about for long, and would push the others out.
                if each.outcome is Outcome.SUCCEEDED and each.once_per != "execution":
                    done[name] = None
        return self._replace(attempts=[*kept, *self.attempts[cut:]], done=list(done)[-KEPT_DONE:])

    def _notable(self, cut: int) -> list[Attempt]:
        """The lines before the cut that say more than a digest in done can."""
        with_work = [(_work_of(each), each) for each in self.attempts]
        last_of_row = {(each.task, each.workload): each for each in self.attempts}
        last_of_work = dict(with_work)
        last_of_name = {each.work_id: each for each in self.attempts if not each.holds_the_lock}
        # Each may be all that outweighs a success, from before the lock or under another name.
        overruling: dict[tuple[str, str], Attempt] = {}
        for each in self.attempts:
            if each.outcome is Outcome.SUCCEEDED:
                overruling.pop(each.work_id, None)
            elif each.outcome is Outcome.FAILED and (each.kind == MARK or each.settles):
                overruling[each.work_id] = each
        in_dispute = set(map(_work_of, overruling.values()))

        def is_notable(work: tuple[str, str], line: Attempt) -> bool:
            # Only the last of its row tells status that a workload has the task at all.
            if line is last_of_row[line.task, line.workload] is last_of_work[work]:
                return not line.is_unknown
            if line.outcome is Outcome.SUCCEEDED:
                # It may outweigh one of those in turn, which its digest alone would not.
                return work in in_dispute and line is last_of_name[line.work_id]
            return line is overruling.get(line.work_id)

        return [line for work, line in with_work[:cut] if is_notable(work, line)]


def _work_of(line: Attempt) -> tuple[str, str]:
    """Lines that may count for each other have the same."""
    is_by_code = line.image and line.once_per in ("image", "revision")
    return line.task, short_name(line.image) if is_by_code else line.once_for
