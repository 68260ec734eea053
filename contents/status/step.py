"""The status step and command: what is done, pending, running, failed or unknown."""

from collections.abc import Callable

from ..auth.sign_in import methods_by_cluster
from ..cli.output import say, say_data
from ..cli.tables import as_json, runs_table, states_table
from ..errors import BadSetting, log
from ..kube.client import Api, in_each_cluster
from ..kube.errors import Forbidden
from ..kube.resources import get_controller, labels_by_name
from ..record.format import stored_fields
from ..settings.steps import StatusSettings
from ..step.access import WorkloadAccess, access_for, run_step, with_namespace
from ..text import Json
from ..workloads.workload import Workload
from .history import blanks_as_null, runs_of
from .lookup import Lookup
from .rows import Wanted, rows_of
from .state import DONE, GONE, STATES, Row

NOT_ALL_DONE = 1


def main(arguments: list[str]) -> int:
    def status(settings: StatusSettings) -> int:
        if arguments and not settings.history:
            return _show(settings, _of_clusters(settings))
        if arguments and not settings.workload:
            raise BadSetting("history: name the workload, such as prod/deployment/billing.")
        return _of_one_workload(settings, access_for(settings, in_terminal=bool(arguments)))

    return run_step(StatusSettings, status, arguments, preface="")


def _of_one_workload(settings: StatusSettings, access: WorkloadAccess) -> int:
    workload = access.node.workload
    states = [_state_object(row, "") for row in _rows_of(access.api, workload, settings)]
    if not settings.history:
        return _show(settings, states)
    runs = runs_of(access.api, workload, settings)
    for each in states:
        each["history"] = [run for run in runs if run["task"] == each["task"]]
    code = _show(settings, states)
    if runs and settings.output == "table":
        say(f"\n{runs_table(runs)}")
    return code


def _of_clusters(settings: StatusSettings) -> list[Json]:
    methods = methods_by_cluster(settings, settings.contexts)
    is_named = settings.output == "json" or len(methods) > 1

    def states_in(name: str, api: Api) -> list[Json]:
        workload = settings.workload and with_namespace(settings.workload, methods[name])
        rows = _rows_of(api, workload, settings) if workload else _all_rows(api, settings)
        return [_state_object(row, name if is_named else "") for row in rows]

    return [each for states in in_each_cluster(settings, methods, states_in) for each in states]


def _show(settings: StatusSettings, states: list[Json]) -> int:
    states.sort(key=lambda each: [each[name] or "" for name in ("cluster", "workload", "task")])
    if settings.output == "json":
        say(as_json(states))
    elif states:
        say(states_table(states))
    else:
        log.info("No run of %s is on record.", settings.task or "any task")
    worst = min((each["state"] for each in states), key=STATES.index, default="")
    if settings.print_data:
        say_data(state=worst)
    return NOT_ALL_DONE if settings.check and worst != DONE else 0


def _rows_of(api: Api, workload: Workload, settings: StatusSettings) -> list[Row]:
    wanted = Wanted(settings.task, settings.lock, settings.key, workload)
    rows = rows_of(Lookup(api, workload.namespace), wanted)
    if workload.traits.api_version and all(row.state == GONE and not row.line for row in rows):
        # This refuses a workload that does not exist, so that a misspelt name does not show as
        # gone.
        get_controller(api, workload)
    return rows


def _all_rows(api: Api, settings: StatusSettings) -> list[Row]:
    wanted = Wanted(settings.task, settings.lock, settings.key)

    def rows_in(namespace: str) -> list[Row]:
        return rows_of(Lookup(api, namespace, many=True), wanted)

    try:
        return [row for name in settings.namespace_filter or [""] for row in rows_in(name)]
    except Forbidden as refusal:
        if settings.namespace_filter:
            raise
        return _where_allowed(api, rows_in, refusal)


def _where_allowed(api: Api, rows_in: Callable[[str], list[Row]], refusal: Forbidden) -> list[Row]:
    """Try each namespace in turn, for an account that may not read the whole cluster."""
    try:
        namespaces = labels_by_name(api, "Namespace")
    except Forbidden:
        raise refusal from None
    found = {}
    for namespace in namespaces:
        try:
            found[namespace] = rows_in(namespace)
        except Forbidden as error:
            if error.resource.kind != "Lease":
                raise
    if not found:
        raise refusal
    log.info(
        "This account may read the records of %d of %d namespaces.", len(found), len(namespaces)
    )
    return [row for rows in found.values() for row in rows]


def _state_object(row: Row, cluster: str) -> Json:
    line = stored_fields(row.line) if row.line else {}
    given = {name: value for name, value in row._asdict().items() if name != "line"}
    run = {"run": line.get("id")} | {name: line.get(name) for name in ("started", "by", "note")}
    return blanks_as_null({"cluster": cluster} | given | run)
