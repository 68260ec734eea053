"""The status step and command: what is done, pending, running, failed or unknown."""

import logging
from collections.abc import Callable
from functools import partial

from ..auth.listed_by import SignInMethod
from ..auth.sign_in import methods_by_cluster, token_in
from ..cli.output import say, say_data
from ..cli.tables import (
    as_json,
    blanks_as_null,
    runs_table,
    states_table,
)
from ..deadline import Deadline, gather
from ..errors import BadSetting, ClusterFailed
from ..garbage import without_collecting
from ..kube.client import Api, connect
from ..kube.cluster import get_controller, namespace_labels
from ..kube.errors import EXPECTED, Forbidden
from ..settings.steps import Status
from ..step.access import WorkloadAccess, access_for, run_step, with_namespace
from ..text import Json
from ..workload import Workload
from .history import runs_of
from .rows import ByName, FromLists, TaskStates, Wanted
from .state import DONE, PENDING, STATES, Row, image_now

log = logging.getLogger(__name__)

NOT_ALL_DONE = 1


def main(arguments: list[str]) -> int:
    def status(settings: Status) -> int:
        if arguments and not settings.history:
            return _show(settings, _of_clusters(settings))
        if arguments and not settings.workload:
            raise BadSetting("history: name the workload, such as prod/deployment/billing.")
        return _of_one_workload(settings, access_for(settings, in_terminal=bool(arguments)))

    return run_step(Status, status, arguments, preface="")


def _of_one_workload(settings: Status, access: WorkloadAccess) -> int:
    workload = access.node.workload
    states = [state_object(row, "") for row in rows_of(access.api, workload, settings)]
    runs = runs_of(access.api, workload, settings) if settings.history else []
    for each in states if settings.history else ():
        each["history"] = [run for run in runs if run["task"] == each["task"]]
    code = _show(settings, states)
    if runs and settings.output == "table":
        say(f"\n{runs_table(runs)}")
    return code


@without_collecting()
def _of_clusters(settings: Status) -> list[Json]:
    methods, deadline = methods_by_cluster(settings, settings.contexts), Deadline(settings.timeout)

    def of_cluster(name: str, method: SignInMethod) -> list[Json]:
        try:
            api = connect(method, token_in(settings), deadline)
            if settings.workload:
                rows = rows_of(api, with_namespace(settings.workload, method), settings)
            else:
                rows = all_rows(api, settings)
        except EXPECTED as failure:
            if settings.contexts:
                raise ClusterFailed(name) from failure
            raise
        is_named = settings.output == "json" or len(methods) > 1
        return [state_object(row, name if is_named else "") for row in rows]

    tasks = {f"the cluster {name}": partial(of_cluster, name, methods[name]) for name in methods}
    return [each for states in gather(tasks, deadline) for each in states]


def _show(settings: Status, states: list[Json]) -> int:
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


def rows_of(api: Api, workload: Workload, settings: Status) -> list[Row]:
    wanted = Wanted(settings.task, settings.lock, settings.key, workload)
    rows = TaskStates(api, ByName(api), wanted).rows(workload.namespace)
    if rows:
        return rows
    # A misspelt name must not read as "pending".
    image = image_now(get_controller(api, workload), "") if workload.traits.api_version else ""
    return [Row(workload.id, settings.task, settings.lock, PENDING, image)] if settings.task else []


def all_rows(api: Api, settings: Status) -> list[Row]:
    wanted = Wanted(settings.task, settings.lock, settings.key)

    def rows_in(namespace: str) -> list[Row]:
        return TaskStates(api, FromLists(api, namespace), wanted).rows(namespace)

    try:
        return [
            row for namespace in settings.namespace_filter or [""] for row in rows_in(namespace)
        ]
    except Forbidden as refusal:
        if settings.namespace_filter:
            raise
        return _where_allowed(api, rows_in, refusal)


def _where_allowed(api: Api, rows_in: Callable[[str], list[Row]], refusal: Forbidden) -> list[Row]:
    """For an account that has only Roles, and may list the namespaces."""
    try:
        namespaces = namespace_labels(api, "")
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


def state_object(row: Row, cluster: str) -> Json:
    line = row.attempt
    run = (
        {"run": line.id, "started": line.started, "by": line.by, "note": line.note} if line else {}
    )
    given = {name: value for name, value in row._asdict().items() if name != "attempt"}
    blank = dict.fromkeys(("run", "started", "by", "note"))
    return blanks_as_null({"cluster": cluster} | given | blank | run)
