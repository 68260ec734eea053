"""The mark step: add a line that says what a person knows. It takes no lock."""

from dataclasses import replace

from ..cli import interrupt
from ..cli.output import say
from ..errors import BadSetting, NothingRan, log
from ..kube.errors import EXPECTED, advise
from ..record.decision import Execution, Work
from ..record.execution import stamped, this_execution
from ..record.format import LeaseId
from ..record.history import Mark, Run
from ..record.lock import Record
from ..record.marks import add_mark
from ..record.search import lease_of, read_leases, readable
from ..record.watch import Reading, Watch
from ..record.which_lock import leases_for
from ..settings.steps import MarkSettings
from ..status.state import image_now
from ..step.access import WorkloadAccess, run_workload_step
from ..step.outcome import Outcome
from ..text import Json, printable
from .content import Content
from .work_now import WorkloadNow


def main(arguments: list[str]) -> int:
    return run_workload_step(MarkSettings, _mark, arguments, preface="Nothing changed. ")


def _mark(settings: MarkSettings, access: WorkloadAccess) -> int:
    execution = this_execution()
    if settings.run:
        lease, run = _find_run(access, settings)
        leases, work, mark = [lease], Work.of(run), _for_the_run(run)
    else:
        leases = leases_for(access, settings, force=False)
        settings = settings.under(leases[0].lock)
        work, mark = access.waiter.until(lambda: _for_the_task(settings, access, execution))
    watch = Watch(access, leases)
    on_arrival = access.waiter.until(watch.read)
    if work.name and settings.outcome == "succeeded" and not settings.run:
        mark = replace(mark, digest=_digest_now(settings, access, on_arrival, work))
    mark = replace(mark, outcome=Outcome(settings.outcome), reason=settings.reason)
    mark = stamped(replace(mark, node=access.node_id), execution)
    is_new = add_mark(watch, access.waiter, on_arrival, work, mark)

    then = "It will not run again" if mark.outcome is Outcome.SUCCEEDED else "It will run again"
    who = "Marked" if is_new else "This execution has already marked"
    what = f"the image {work.image}" if work.image else f"this {mark.once_per}"
    say(printable(f"{who} {mark.task} as {settings.outcome} for {what}. {then}."))
    access.report(changed=is_new)
    return 0


def _for_the_run(run: Run) -> Mark:
    return replace(
        Work.of(run).as_a(Mark),
        settles=run.id,
        workload=run.workload,
        revision=run.revision,
        container=run.container,
        image=run.image,
        digest=run.digest,
        one_off=run.one_off,
    )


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
    settings: MarkSettings, access: WorkloadAccess, reading: Reading, work: Work
) -> str:
    """The digest that a mark is about.

    That is the one that a run step would find now. If it cannot be found, it is that of the task's
    last line.
    """
    if "@" in work.name:
        return work.name.partition("@")[2]
    histories, content = reading.histories, Content(settings, access, reading, work)
    digests = []
    try:
        may_pull = settings.place == "one-off" and work.recorded_content(histories)
        controller = content.to_pull() if may_pull else None
        digests = [content.by_pulling(controller)] if controller else content.in_pods()
    except EXPECTED as error:
        if interrupt.was_killed():
            raise
        log.warning("The mark covers no new content of %s. %s", work.name, advise(error))
    if current := work.new_content(digests, histories) or digests:
        return current[0]
    lines = work.lines_in(*histories)
    return lines[-1].digest if lines else ""


def _find_run(access: WorkloadAccess, settings: MarkSettings) -> tuple[LeaseId, Run]:
    def read(manifest: Json) -> list[tuple[LeaseId, Run]]:
        """Of a Lease's runs, keep only those that have such an id, and those that are under way."""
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
