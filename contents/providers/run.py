"""The run step: a command runs once, on the new code, with a record."""

import fcntl
import logging
import termios
from contextlib import suppress

from ..cluster.lock import TaskLock
from ..errors import BadSetting
from ..rules.history import Task
from ..step_settings import Run
from .execution import this_execution
from .in_pod import InPod
from .one_off import OneOff
from .one_off_pod import clear_away
from .turn_taking import TurnTaking
from .workload_step import Subject, run_workload_step

log = logging.getLogger(__name__)

# However short the timeout, an outcome is worth waiting this long to record.
LEAST_PATIENCE = 60


def main(arguments: list[str]) -> int:
    return run_workload_step(Run, _run, arguments)


def _run(settings: Run, subject: Subject) -> int:
    workload, is_one_off = subject.target.workload, settings.place == "one-off"
    if not settings.command and not (is_one_off and workload.kind == "CronJob"):
        own = " Or set place=one-off, which runs the CronJob's own." * (workload.kind == "CronJob")
        raise BadSetting(f"command: there is none. In a terminal, it goes after --.{own}")
    if subject.in_terminal and _has_input():
        log.warning("The command does not get this input: its stdin is empty.")
    task = Task.of(settings.task, workload, settings.scope)
    lock = TaskLock(subject.api, task, patience=max(settings.timeout, LEAST_PATIENCE))
    turns = TurnTaking(settings, subject, this_execution(), lock, OneOff if is_one_off else InPod)
    if settings.dry_run:
        return turns.dry_run()
    try:
        return turns.run()
    finally:
        last_was_one_off = any(attempt.one_off for attempt in lock.latest.attempts[-1:])
        if lock.latest.manifest and (is_one_off or last_was_one_off):
            clear_away(subject, lock)


def _has_input() -> bool:
    """Whether bytes wait on stdin, as with psql <file. None of them is taken."""
    with suppress(OSError):
        return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False
