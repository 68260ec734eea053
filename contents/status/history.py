"""What has run for a workload, for the history command and the status step."""

from contextlib import suppress

from ..cli.output import say
from ..cli.tables import as_json, runs_table
from ..errors import NothingRan, log
from ..kube.client import Api
from ..kube.errors import ApiError
from ..kube.resources import get_controller
from ..record.decision import Work
from ..record.format import LOCK, stored_fields
from ..record.lock import Record
from ..record.search import as_it_stands, may_hold, owners_for, read_leases, readable
from ..settings.steps import HistorySettings, ReportSettings
from ..step.access import WorkloadAccess, run_workload_step
from ..text import Json
from ..workloads.workload import Workload

SHOWN = (
    *("id", "kind", "task", "started", "exit_code", "seconds", "once_per", "workload"),
    *("revision", "image", "pod", "container", "one_off", "by", "note", "settles"),
)


def main(arguments: list[str]) -> int:
    return run_workload_step(HistorySettings, _print_history, arguments, preface="")


def _print_history(settings: HistorySettings, access: WorkloadAccess) -> int:
    workload = access.node.workload
    if not (runs := runs_of(access.api, workload, settings)):
        if workload.traits.api_version:
            with suppress(ApiError):
                # This refuses a workload that does not exist, so that a misspelt name does not just
                # show no runs.
                get_controller(access.api, workload)
        log.info("No run of %s is on record for %s.", settings.task or "any task", workload.id)
    if settings.output == "json":
        say(as_json(runs))
    elif runs:
        say(runs_table(runs))
    return 0


def runs_of(api: Api, workload: Workload, wanted: ReportSettings) -> list[Json]:
    """The workload's lines, from the oldest. If a lock is named, all of that lock's lines."""
    once_for = Work.for_key("", wanted.key).fingerprints[0] if wanted.key else ""

    def read(manifest: Json) -> list[Json] | NothingRan:
        if not may_hold(manifest, wanted.task, wanted.lock):
            return []
        if not isinstance(record := readable(manifest), Record):
            return record
        history = as_it_stands(api, record)
        return [
            _run_object(each, history.lock)
            for each in map(stored_fields, history.lines)
            if wanted.task in ("", each["task"]) and once_for in ("", each["occasion"])
            if wanted.lock or not history.lock or each["workload"] == workload.id
        ]

    owners = f"={LOCK}" if wanted.lock else owners_for(workload)
    found = read_leases(api, workload.namespace, owners, read)
    runs = [run for each in found if isinstance(each, list) for run in each]
    if damage := [each for each in found if not isinstance(each, list)]:
        if not runs:
            raise damage[0]
        for each in damage:
            log.warning("%s", each)
    return sorted(runs, key=lambda run: run["started"] or "")


def _run_object(stored: Json, lock: str) -> Json:
    given = {name: stored[name] for name in SHOWN}
    given |= {"lock": lock, "outcome": stored["outcome"].value, "execution": stored["link"]}
    return blanks_as_null(given)


def blanks_as_null(given: Json) -> Json:
    return {name: None if value == "" else value for name, value in given.items()}
