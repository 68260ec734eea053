"""The terminal's history command: what the run step has run for a workload."""

import logging
from contextlib import suppress

from ..api.errors import ApiError
from ..cluster.leases import records_of
from ..cluster.workloads import get_controller
from ..rules.controller import API_VERSIONS
from ..rules.history import Attempt, Outcome
from ..step_settings import History
from ..text import as_text, printable
from .table import aligned
from .workload_step import Subject, run_workload_step

log = logging.getLogger(__name__)

COLUMNS = ["STARTED", "TASK", "OUTCOME", "SECONDS", "ONCE_PER", "IMAGE", "POD", "BY", "EXECUTION"]


def main(arguments: list[str]) -> int:
    return run_workload_step(History, _print_history, arguments, preface="")


def _print_history(settings: History, subject: Subject) -> int:
    workload = subject.target.workload
    records = records_of(subject.api, workload, settings.task)
    rows = [_row(record.task, attempt) for record in records for attempt in record.attempts]
    if rows:
        print(aligned([COLUMNS, *sorted(rows, key=lambda row: row[0])]))
    else:
        if workload.kind in API_VERSIONS:
            with suppress(ApiError):
                get_controller(subject.api, workload)  # A misspelt name must not read as "no run".
        log.info("No run of %s is on record for %s.", settings.task or "any task", workload.id)
    return 0


def _row(task: str, attempt: Attempt) -> list[str]:
    code = f" ({attempt.exit_code})" if attempt.outcome is Outcome.FAILED else ""
    cells = (
        *(attempt.started, task, attempt.outcome.value + code, attempt.seconds, attempt.once_per),
        *(attempt.image, attempt.pod, attempt.by, attempt.link),
    )
    return [printable(as_text(cell)) or "-" for cell in cells]
