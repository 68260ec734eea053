"""The run step: a command runs once, on the new code, with a record."""

import fcntl
import logging
import select
import sys
import termios
from contextlib import suppress

from ..cli.output import say
from ..errors import BadSetting, NotYet
from ..record.decision import Action
from ..record.format import leases_of
from ..record.messages import lock_held, where
from ..record.turns import Place, TurnTaking, this_execution, turn_taking
from ..settings.steps import Run
from ..step.access import WorkloadAccess, run_workload_step
from .places import InPod, WorkloadNow, one_off_hint

log = logging.getLogger(__name__)

# Long enough for cat or gunzip to write, and too short to notice where a pipe is merely left open.
INPUT_SECONDS = 0.2


def main(arguments: list[str]) -> int:
    return run_workload_step(Run, _run, arguments)


def _run(settings: Run, access: WorkloadAccess) -> int:
    _check_command(settings, access)
    _check_input(access, INPUT_SECONDS)
    workload, execution = access.node.workload, this_execution()
    leases = leases_of(settings.task, workload, settings.scope, settings.lock)
    turns = turn_taking(access, leases, execution, force=settings.force, shell=settings.shell)

    def new_place() -> Place:
        now = WorkloadNow(access, execution)
        if settings.place == "one-off":
            from .places import OneOff  # A run in a pod is spared all that this imports.

            return OneOff(settings, now, turns.lock)
        return InPod(settings, now)

    if settings.dry_run:
        return _dry_run(turns, new_place(), settings.lock)
    # Input may still arrive while the step waits, or while a one-off pod starts.
    attempt, result = turns.run(new_place, last_check=lambda: _check_input(access))
    if result and _has_input(access):
        log.warning("Input arrived after the command had started, and it got none. Use -i.")
    ended = attempt.ended(result) if result else attempt
    outcome = "unknown" if ended.is_unknown else ended.outcome.value
    access.report(ran=bool(result), outcome=outcome, run=ended.id, image=ended.image, pod=ended.pod)
    return turns.messages.of_own(attempt, result) if result else turns.messages.of_earlier(attempt)


def _dry_run(turns: TurnTaking, place: Place, lock: str) -> int:
    try:
        action, other = turns.preview(place)
        if other and action is Action.REPORT:
            return turns.messages.of_earlier(other)
        if other and action is Action.STOP:
            raise turns.messages.stopped_by(other, lock)
        if other and action is not Action.RUN:
            raise NotYet(lock_held(other))
        say(f"Would run {where(place.locate(place.work()))}.")
    except NotYet as waiting:
        say(f"Would not run now, but wait for {waiting}.")
    return 0


def _check_command(settings: Run, access: WorkloadAccess) -> None:
    workload = access.node.workload
    if not (settings.command or (settings.place == "one-off" and workload.traits.runs_jobs)):
        hint = one_off_hint(workload)
        raise BadSetting(f"command: there is none. In a terminal, it goes after --.{hint}")


def _check_input(access: WorkloadAccess, seconds: float = 0) -> None:
    if _has_input(access, seconds):
        raise BadSetting(
            "There is input on stdin, which the command would not get. "
            "Pass it on with -i, or add </dev/null if it is not for the command."
        )


def _has_input(access: WorkloadAccess, seconds: float = 0) -> bool:
    """Whether bytes wait in a file or a pipe, as with psql <file. None of them is taken."""
    stdin = sys.__stdin__
    with suppress(OSError):
        if access.in_terminal and stdin and not stdin.isatty():
            select.select([stdin], [], [], seconds)
            return any(fcntl.ioctl(stdin, termios.FIONREAD, bytes(4)))
    return False
