"""The mark step: add a line that says what a person knows. It takes no lock."""

from dataclasses import replace
from functools import partial

from ..cli import interrupt
from ..cli.output import say
from ..errors import BadSetting, NothingRan, OutcomeUnknown, log
from ..kube.errors import EXPECTED, OUTAGE, advise
from ..record.decision import Candidate, Execution, Work
from ..record.format import LeaseId, refuse_if_full
from ..record.history import Mark, Run, TaskLine
from ..record.lock import Record
from ..record.search import lease_of, read_leases, readable
from ..record.turns import TurnTaking, stamped, this_execution
from ..record.which_lock import leases_for
from ..settings.steps import MarkSettings
from ..status.state import image_now
from ..step.access import WorkloadAccess, run_workload_step
from ..step.outcome import Outcome
from ..text import Json, printable
from ..workloads.not_yet import NotYet
from .content import Content
from .places import WorkloadNow


def main(arguments: list[str]) -> int:
    return run_workload_step(MarkSettings, _mark, arguments, preface="Nothing changed. ")


def _mark(settings: MarkSettings, access: WorkloadAccess) -> int:
    execution = this_execution()
    if settings.run:
        lease, run = _find_run(access, settings)
        turns, work = TurnTaking(access, lambda: [lease], Candidate(execution)), Work.of(run)
        mark = replace(work.as_a(Mark), workload=run.workload, settles=run.id, one_off=run.one_off)
        mark = replace(mark, revision=run.revision, container=run.container)
        mark = replace(mark, image=run.image, digest=run.digest)
    else:
        leases = partial(leases_for, access, settings, force=False)
        turns = TurnTaking(access, leases, Candidate(execution))
        settings = settings.under(turns.lock.lease.lock)
        work, mark = access.waiter.until(lambda: _for_the_task(settings, access, execution))
        if work.name and settings.outcome == "succeeded":
            mark = replace(mark, digest=_digest_now(settings, access, turns, work))
    mark = replace(mark, outcome=Outcome(settings.outcome), reason=settings.reason)
    mark = stamped(replace(mark, node=access.node_id), execution)
    is_new = access.waiter.until(lambda: add_mark(turns, work, mark))

    then = "It will not run again" if mark.outcome is Outcome.SUCCEEDED else "It will run again"
    who = "Marked" if is_new else "This execution has already marked"
    what = f"the image {work.image}" if work.image else f"this {mark.once_per}"
    say(printable(f"{who} {mark.task} as {settings.outcome} for {what}. {then}."))
    access.report(changed=is_new)
    return 0


def _for_the_task(
    settings: MarkSettings, access: WorkloadAccess, execution: Execution
) -> tuple[Work, Mark]:
    if settings.once_per == "execution" and access.in_terminal:
        raise BadSetting("once_per: each call here is a new execution. Name the run with --run.")
    work = (now := WorkloadNow(settings, access, execution)).work()
    mark = replace(work.as_a(Mark), workload=access.node.workload.id, container=settings.container)
    if settings.place == "one-off" and settings.image:
        mark = replace(mark, one_off=True, revision=settings.image, image=settings.image)
    elif settings.once_per == "revision":
        mark = replace(mark, image=image_now(now.controller, settings.container))
    return work, mark


def _digest_now(
    settings: MarkSettings, access: WorkloadAccess, turns: TurnTaking, work: Work
) -> str:
    """The content that the mark is about: the one that a run step would meet, or last met."""
    if "@" in work.name:
        return work.name.partition("@")[2]
    histories, content = turns.read(), Content(settings, access, turns, work)
    digests = []
    try:
        may_pull = settings.place == "one-off" and work.recorded_content(histories)
        controller = content.to_pull() if may_pull else None
        digests = [content.by_pulling(controller)] if controller else content.in_pods()
    except EXPECTED as error:
        if interrupt.was_killed():
            raise
        log.warning("The mark covers no new content of %s. %s", work.name, advise(error))
    last_met = [each.digest for each in work.lines_in(*histories)[-1:]]
    return next(iter([*work.new_content(digests, histories), *digests, *last_met]), "")


def add_mark(turns: TurnTaking, work: Work, mark: Mark) -> bool:
    """Add the mark, unless another node of this execution has added the same one."""
    lines = work.lines_in(*turns.read())
    alike = (a for a in lines if (a.execution, a.outcome) == (mark.execution, mark.outcome))
    # If the node that made a mark makes it again, that is a later step of the job.
    if any(isinstance(each, Mark) and each.node != mark.node for each in alike):
        return False
    if holder := next((a for a in lines if isinstance(a, Run) and a.holds_the_lock), None):
        turns.settle_or_refuse(holder)
        raise NotYet("the record of a run whose step has vanished")
    _refuse_to_overrule(turns, lines, mark)
    if mark.undoes and not lines:
        raise NothingRan(_none_on_record(work))
    if not lines:
        refuse_if_full(turns.lock.latest.history)
    if lines and lines[-1].is_unknown and not mark.settles:
        mark = replace(mark, settles=lines[-1].id)
    try:
        is_added = turns.lock.add(turns.lock.latest, mark)
    except OUTAGE as error:
        raise OutcomeUnknown(f"{advise(error)} The mark may be on record.") from error
    if not is_added:
        raise NotYet("others to finish writing the record")
    # A mark for other content names its digest, under which no run can be on record.
    if not (lines or (mark.digest and mark.digest in work.name)):
        log.info("%s", _none_on_record(work))
    return True


def _refuse_to_overrule(turns: TurnTaking, lines: list[TaskLine], mark: Mark) -> None:
    """Whoever marks has not seen an outcome that is newer than the mark, or than its run."""
    match lines:
        case [*earlier, Run() as last] if last.outcome is not mark.outcome:
            is_news = last.id and (turns.on_arrival or {}).get(last.id) != last.outcome
            if is_news or any(each.id == mark.settles for each in earlier):
                raise NothingRan(
                    printable(
                        f"{last.task} has a newer outcome, {last.outcome.value}, in the run "
                        f"{last.id[:8]} of {last.started}. To overrule that, mark this run."
                    )
                )


def _none_on_record(work: Work) -> str:
    return printable(
        f"No run of {work.task} for this {work.once_per} is on record. If you meant one that "
        f"history shows, check how the task, the lock and the {work.once_per} are spelt."
    )


def _find_run(access: WorkloadAccess, settings: MarkSettings) -> tuple[LeaseId, Run]:
    def read(manifest: Json) -> list[tuple[LeaseId, Run]]:
        """Keep just the runs that have such an id, and those under way."""
        if not isinstance(record := readable(manifest), Record):
            return []
        runs = (each for each in record.history.lines if isinstance(each, Run))
        return [(lease_of(record), run) for run in runs if is_named(run) or run.holds_the_lock]

    def is_named(run: Run) -> bool:
        return run.id.startswith(settings.run) and settings.task in ("", run.task)

    namespace = access.node.workload.namespace
    kept = [each for runs in read_leases(access.api, namespace, "", read) for each in runs]
    found = [(id, run) for id, run in kept if is_named(run) and settings.lock in ("", id.lock)]
    if not found:
        raise NothingRan(
            f"No run in the namespace {namespace} has an id that starts with {settings.run}. "
            "The history command shows the ids."
        )
    if len(found) > 1:
        some = printable(", ".join(f"{run.id} ({run.task})" for _, run in found[:5]))
        raise NothingRan(f"{len(found)} runs have such an id. Give more of it: {some}.")
    [(lease, run)] = found
    for other, later in kept:
        if other.lock and not lease.lock and later.holds_the_lock and later.answers(run):
            raise NothingRan(f"It is running again, under the lock {printable(other.lock)}.")
    return lease, run
