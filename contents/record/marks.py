"""Add a mark to the record, unless it would overrule what its author cannot have seen."""

from collections.abc import Mapping
from dataclasses import replace

from ..errors import NothingRan, OutcomeUnknown, log
from ..kube.errors import OUTAGE, advise
from ..step.outcome import Outcome
from ..step.waiting import Waiter
from ..text import printable
from ..workloads.not_yet import NotYet
from .decision import Work, outcomes_in
from .format import refuse_if_full
from .history import History, Mark, Run, TaskLine
from .watch import Reading, Watch


def add_mark(watch: Watch, waiter: Waiter, on_arrival: Reading, work: Work, mark: Mark) -> bool:
    """Add the mark. False means that another node of this execution has added the same one.

    on_arrival is the step's first reading of the record, which the mark's author is taken to know.
    """
    known = outcomes_in(on_arrival.histories)

    def attempt() -> bool:
        histories = watch.read().histories
        lines = work.lines_in(*histories)
        if any(_is_the_same_of_another_node(line, mark) for line in lines):
            return False
        for line in lines:
            if isinstance(line, Run) and line.holds_the_lock:
                settled = watch.settle_or_refuse(line)
                # Whoever marks a run whose step is gone expects its outcome to be unknown, so that
                # is no news.
                if settled and settled.is_unknown:
                    known[settled.id] = settled.outcome
                raise NotYet("the record of a run whose step has vanished")
        _refuse_to_overrule(lines, mark, known)
        _write(watch, histories[0], lines, work, mark)
        return True

    return waiter.until(attempt)


def _is_the_same_of_another_node(line: TaskLine, mark: Mark) -> bool:
    # If one node makes the same mark twice, the second is a later step of the job, and counts.
    is_alike = line.execution == mark.execution and line.outcome is mark.outcome
    return is_alike and isinstance(line, Mark) and line.node != mark.node


def _refuse_to_overrule(lines: list[TaskLine], mark: Mark, known: Mapping[str, Outcome]) -> None:
    """Refuse if the last outcome came while the step waited, or after the run that is marked."""
    match lines:
        case [*earlier, Run() as last] if last.outcome is not mark.outcome:
            is_news = last.id and known.get(last.id) != last.outcome
            if is_news or any(each.id == mark.settles for each in earlier):
                raise NothingRan(
                    printable(
                        f"{last.task} has a newer outcome, {last.outcome.value}, in the run "
                        f"{last.id[:8]} of {last.started}. To overrule that, mark this run."
                    )
                )


def _write(watch: Watch, own: History, lines: list[TaskLine], work: Work, mark: Mark) -> None:
    if mark.undoes and not lines:
        raise NothingRan(_none_on_record(work))
    if not lines:
        refuse_if_full(own)
    if lines and lines[-1].is_unknown and not mark.settles:
        mark = replace(mark, settles=lines[-1].id)
    try:
        is_added = watch.add(mark)
    except OUTAGE as error:
        raise OutcomeUnknown(f"{advise(error)} The mark may be on record.") from error
    if not is_added:
        raise NotYet("others to finish writing the record")
    # The mark for a tag that was pushed again names the image with its new digest. No run is
    # expected under that name, so its absence is no sign of a misspelling.
    names_its_digest = mark.digest and mark.digest in work.name
    if not (lines or names_its_digest):
        log.info("%s", _none_on_record(work))


def _none_on_record(work: Work) -> str:
    return printable(
        f"No run of {work.task} for this {work.once_per} is on record. If you meant one that "
        f"history shows, check how the task, the lock and the {work.once_per} are spelt."
    )
