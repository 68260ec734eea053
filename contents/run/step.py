"""The run step: a command runs once, on the new code, with a record."""

from functools import partial

from ..cli.flags import has_unread_input, refuse_unread_input
from ..cli.output import say
from ..errors import BadSetting, NothingRan, NotYet, log
from ..record.decision import Action, Candidate
from ..record.format import leases_of
from ..record.history import Change, Line, Run
from ..record.messages import lock_held, where
from ..record.turns import TurnTaking, this_execution
from ..settings.steps import RunSettings
from ..step.access import WorkloadAccess, run_workload_step
from ..step.outcome import UNKNOWN
from ..workload import KINDS
from .places import InPod, OneOff, one_off_hint

# Long enough for cat or gunzip to write, and too short to notice where a pipe is merely left open.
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
    leases = leases_of(settings.task, workload, settings.scope, settings.lock)
    turns = TurnTaking(access, leases, Candidate(execution, settings.force), settings.shell)
    kind = OneOff if settings.place == "one-off" else InPod
    new_place = partial(kind, settings, access, execution, turns.lock)
    if settings.dry_run:
        return _dry_run(turns, new_place())

    line, result = turns.run(new_place)
    if result and access.in_terminal and has_unread_input():
        log.warning("Input arrived after the command had started, and it got none. Use -i.")
    outcome = result.outcome if result else line.outcome
    shown = "unknown" if outcome in UNKNOWN else outcome.value
    pod = line.pod if isinstance(line, Run) else ""
    access.report(ran=bool(result), outcome=shown, run=line.id, image=line.image, pod=pod)
    return turns.messages.exit_code(line, result)


def _dry_run(turns: TurnTaking, place: InPod | OneOff) -> int:
    try:
        match turns.preview(place):
            case Action.RUN, _:
                say(f"Would run {where(place.line, place.has_several_containers)}.")
            case Action.REPORT, Line() as earlier:
                return turns.messages.exit_code(earlier)
            case Action.STOP, Run() as unknown:
                raise turns.messages.stopped_by(unknown, turns.lock.lease.name)
            case _, (Run() | Change()) as holder:
                raise NotYet(lock_held(holder))
    except NotYet as waiting:
        say(f"Would not run now, but wait for {waiting}.")
    return 0
