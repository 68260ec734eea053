"""The mark step: add a line that says what a person knows. It takes no lock."""

import logging

from ..cli.output import say
from ..errors import BadSetting, NothingRan, NotYet, OutcomeUnknown
from ..kube.errors import OUTAGE, advise
from ..record.decision import Work
from ..record.format import LOCK, LeaseId, leases_of
from ..record.history import MARK, RUN, Attempt
from ..record.lock import Record
from ..record.search import lease_of, read_leases, readable, records_about
from ..record.turns import TurnTaking, new_attempt, this_execution, turn_taking
from ..settings.steps import Mark
from ..status.state import image_now
from ..step.access import WorkloadAccess, run_workload_step
from ..step.command import Outcome
from ..text import Json, printable
from .places import WorkloadNow

log = logging.getLogger(__name__)


def main(arguments: list[str]) -> int:
    return run_workload_step(Mark, _mark, arguments, preface="Nothing changed. ")


def _mark(settings: Mark, access: WorkloadAccess) -> int:
    workload, execution = access.node.workload, this_execution()
    if settings.run:
        lease, run = find_run(access, settings)
        leases, work = [lease], Work.of(run)
        about = {
            name: getattr(run, name) for name in ("workload", "revision", "container", "image")
        }
        about |= {"one_off": run.one_off, "settles": run.id}
    elif settings.once_per == "execution" and access.in_terminal:
        raise BadSetting("once_per: each call here is a new execution. Name the run with --run.")
    else:
        leases = leases_of(settings.task, workload, settings.scope, settings.lock)
        work = access.waiter.until(lambda: WorkloadNow(access, execution).work_for(settings))
        if not settings.lock:
            refuse_if_under_a_lock(access, work)
        about = {"container": settings.container}
        if settings.once_per == "revision":
            about["image"] = image_now(
                WorkloadNow(access, execution).controller, settings.container
            )
        if settings.place == "one-off" and settings.image:
            about |= {"one_off": True, "revision": settings.image, "image": settings.image}
    mark = new_attempt(execution, work, workload, settings.reason)
    mark = mark._replace(kind=MARK, outcome=Outcome(settings.outcome), node=access.node_id, **about)
    turns = turn_taking(access, leases, execution)
    is_new = access.waiter.until(lambda: add_mark(turns, work, mark))

    then = "It will not run again" if mark.outcome is Outcome.SUCCEEDED else "It will run again"
    who = "Marked" if is_new else "This execution has already marked"
    what = f"the image {work.image}" if work.image else f"this {mark.once_per}"
    say(printable(f"{who} {mark.task} as {settings.outcome} for {what}. {then}."))
    access.report(changed=is_new)
    return 0


def add_mark(turns: TurnTaking, work: Work, mark: Attempt) -> bool:
    """False means that another node of this execution has added the same mark."""
    histories = turns.read()
    lines, said = work.lines_in(*histories), (MARK, mark.execution, mark.outcome)
    # If the node that made a mark makes it again, that is a later step of the job.
    if any((a.kind, a.execution, a.outcome) == said and a.node != mark.node for a in lines):
        return False
    if holder := next((each for each in lines if each.holds_the_lock), None):
        turns.settle_or_refuse(holder)
        raise NotYet("the record of a run whose step has vanished")
    if histories[0].format == 1 and (holder := histories[0].holder):
        # Its step may be of release 1.1.0, which could not renew a history with a mark in it.
        turns.wait_for(holder)
        raise NotYet("the record of a run whose step has vanished")
    if lines and lines[-1].is_unknown and not mark.settles:
        mark = mark._replace(settles=lines[-1].id)
    try:
        is_added = turns.lock.add(turns.lock.latest, mark)
    except OUTAGE as error:
        raise OutcomeUnknown(f"{advise(error)} The mark may be on record.") from error
    if not is_added:
        raise NotYet("others to finish writing the record")
    if not lines:
        log.log(
            # Work that was done by other means has had no run, but then there is none to repeat.
            logging.WARNING if mark.outcome is Outcome.FAILED else logging.INFO,
            "No run of %s for this %s was on record. If you meant one that history shows, "
            "check how the task, the lock and the %s are spelt.",
            *(printable(work.task), work.once_per, work.once_per),
        )
    return True


def refuse_if_under_a_lock(access: WorkloadAccess, work: Work) -> None:
    """For a mark that names no lock. In the task's own record, it would settle nothing."""
    workload = access.node.workload
    for history in (each.history for each in records_about(access.api, workload)):
        lines = work.lines_in(history) if history.lock else []
        is_open = lines and (lines[-1].is_unknown or lines[-1].holds_the_lock)
        if is_open or any(each.workload == workload.id for each in lines):
            raise NothingRan(f"It runs under the lock {printable(history.lock)}. Name that too.")


def find_run(access: WorkloadAccess, settings: Mark) -> tuple[LeaseId, Attempt]:
    under_way: list[tuple[LeaseId, Attempt]] = []

    def read(manifest: Json) -> list[tuple[LeaseId, Attempt]]:
        if not isinstance(record := readable(manifest), Record):
            return []
        if record.history.lock and record.history.holder:
            under_way.append((lease_of(record), record.history.holder))
        runs = (
            a for a in record.history.attempts if a.kind == RUN and a.id.startswith(settings.run)
        )
        is_wanted = settings.lock in ("", record.history.lock)
        return [
            (lease_of(record), run) for run in runs if is_wanted and settings.task in ("", run.task)
        ]

    namespace = access.node.workload.namespace
    found = [each for runs in read_leases(access.api, namespace, "", read) for each in runs]
    if not found:
        raise NothingRan(
            f"No run in the namespace {namespace} has an id that starts with {settings.run}. "
            "The history command shows the ids."
        )
    if len(found) > 1:
        some = printable(", ".join(f"{run.id} ({run.task})" for _, run in found[:5]))
        raise NothingRan(f"{len(found)} runs have such an id. Give more of it: {some}.")
    [(lease, run)] = found
    for lock, holder in under_way:
        is_again = holder.work_id == run.work_id or holder.settles == run.id
        if is_again and lease.owner != LOCK:
            raise NothingRan(f"It is running again, under the lock {printable(lock.name)}.")
    return lease, run
