"""The run step: a command runs once, on the new code, with a record."""

from functools import partial

from ..cli.flags import refuse_unread_input
from ..cli.output import say
from ..errors import BadSetting, NothingRan, log
from ..record.decision import Action, Candidate, Work
from ..record.execution import this_execution
from ..record.history import Change, Line, Run
from ..record.messages import Messages, lock_held, where
from ..record.turns import NewPlace, TurnTaking
from ..record.watch import Reading
from ..record.which_lock import leases_for
from ..settings.steps import RunSettings
from ..step.access import WorkloadAccess, run_workload_step
from ..step.outcome import UNKNOWN, Outcome
from ..step.roles import STEPS, Account
from ..step.why_not_up import one_off_hint
from ..text import printable
from ..workloads.not_yet import NotYet
from ..workloads.workload import KINDS
from .content import Content
from .places import InPod, OneOff

# How long to watch stdin for input. That is long enough for cat or gunzip to write something, and
# too short to be noticed where a pipe is merely left open.
INPUT_SECONDS = 0.2


def main(arguments: list[str]) -> int:
    return run_workload_step(RunSettings, _run, arguments)


def _run(settings: RunSettings, access: WorkloadAccess) -> int:
    workload, execution = access.node.workload, this_execution()
    if not (settings.command or (settings.place == "one-off" and workload.traits.runs_jobs)):
        hint = one_off_hint(workload)
        raise BadSetting(f"command: there is none. In a terminal, it goes after --.{hint}")
    if settings.place == "one-off" and not workload.traits.api_version:
        kinds = ", ".join(kind.name for kind in KINDS if kind.api_version)
        raise NothingRan(f"{workload.id} has no template for a one-off pod. These do: {kinds}.")
    if access.in_terminal:
        refuse_unread_input(INPUT_SECONDS)
    if settings.dry_run:
        _check_permissions(settings, access)
    find_leases = partial(leases_for, access, settings, force=settings.force)
    leases = find_leases()
    if (lock := leases[0].lock) != settings.lock:
        log.info("Taking the lock %s.", printable(lock))
    step = Candidate(execution, settings.force)
    turns = TurnTaking(access, leases, step, settings.shell, find_leases)
    kind = OneOff if settings.place == "one-off" else InPod
    new_place = partial(kind, settings, access, execution)
    if settings.dry_run:
        return _dry_run(settings, access, turns, new_place)

    line, result, work, reading, is_own = turns.run(new_place)
    outcome = result.outcome if result else line.outcome
    if outcome is Outcome.SUCCEEDED and not is_own:
        _check_content(settings, access, work, reading)
    shown = "unknown" if outcome in UNKNOWN else outcome.value
    pod = line.pod if isinstance(line, Run) else ""
    access.report(ran=bool(result), outcome=shown, run=line.id, image=line.image, pod=pod)
    return Messages(access.cluster_flags).exit_code(line, result)


def _check_content(
    settings: RunSettings, access: WorkloadAccess, work: Work | None, reading: Reading
) -> None:
    """Before the step reports an earlier success, check that the tag has not been pushed again."""
    if not (work and work.recorded_content(reading.histories)):
        return
    content = Content(settings, access, reading, work)
    # The step may have used up its timeout while it followed another step's command.
    access.waiter.start_afresh()
    controller = access.waiter.until(
        lambda: content.to_pull(in_any_case=settings.wait_for == "rollout")
    )
    if not (controller and settings.place == "one-off"):
        look = partial(content.in_pods, None if settings.wait_for == "nothing" else controller)
        content.check(look() if settings.dry_run else access.waiter.until(look))
    elif settings.dry_run:
        raise NotYet(f"a pull to show whether {work.name} has the content that it has run in")
    else:
        content.check([content.by_pulling(controller)])


def _check_permissions(settings: RunSettings, access: WorkloadAccess) -> None:
    account, workload = Account(access.api), access.node.workload
    role = STEPS["one-off" if settings.place == "one-off" else "run"]
    if lacking := account.lacks(role, workload.namespace, workload):
        command = account.binding(role, workload.namespace)
        raise NothingRan(f"The role {role.name} is missing: {lacking}. To bind it:\n  {command}")


def _dry_run(
    settings: RunSettings, access: WorkloadAccess, turns: TurnTaking, new_place: NewPlace
) -> int:
    messages = Messages(access.cluster_flags)
    try:
        turn, work, reading, place = turns.preview(new_place)
        match turn:
            case Action.RUN, _ if isinstance(place.line, Run):
                say(f"Would run {where(place.line, place.has_several_containers)}.")
            case Action.REPORT, Line() as earlier:
                if earlier.outcome is Outcome.SUCCEEDED:
                    _check_content(settings, access, work, reading)
                return messages.exit_code(earlier)
            case Action.STOP, Run() as unknown:
                raise messages.stopped_by(unknown, reading.lease.lock)
            case _, (Run() | Change()) as holder:
                raise NotYet(lock_held(holder))
    except NotYet as waiting:
        say(f"Would not run now, but wait for {waiting}.")
    return 0
