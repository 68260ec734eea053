"""Nodes, runs and states as tables, for a person at a terminal."""

import json
from collections.abc import Iterable

from ..record.history import MARK, ROLLOUT
from ..source.attributes import Attributes
from ..step.command import Outcome
from ..text import Json, as_text, sanitize

COLUMNS = {
    "NODE": "nodename",
    "WORKLOAD": "default:workload_id",
    "INDEX": "index",
    "RUN_ONCE": "run_once",
    "READY": "default:ready",
    "IMAGE": "default:image",
    "POD": "default:name",
}
RUN_COLUMNS = [
    *("started", "task", "outcome", "seconds", "once_per", "image", "pod", "by", "execution"),
    *("id", "lock", "note"),
]
STATE_COLUMNS = ["cluster", "workload", "task", "state", "image", "started", "by", "lock", "remark"]
# These are left out of a table in which no row has them.
OPTIONAL = ("cluster", "lock", "note", "remark")


def table(nodes: list[Attributes]) -> str:
    columns = dict(COLUMNS)
    if all(as_text(node["default:name"]) in as_text(node["nodename"]) for node in nodes):
        del columns["POD"]
    rows = [list(columns)]
    rows += ([as_text(node[key]) for key in columns.values()] for node in sorted(nodes, key=_order))
    return aligned(rows)


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _order(node: Attributes) -> tuple[object, ...]:
    cluster, workload = as_text(node["default:cluster"]), as_text(node["default:workload_id"])
    return cluster, workload, as_text(node["index"]).zfill(9), not node["default:main_container"]


def runs_table(runs: Iterable[Json]) -> str:
    return _table(
        RUN_COLUMNS, [run | {"outcome": _outcome(run), "id": run["id"][:8]} for run in runs]
    )


def states_table(states: Iterable[Json]) -> str:
    return _table(STATE_COLUMNS, list(states))


def as_json(objects: list[Json]) -> str:
    # It means the same in JSON, and Rundeck then finds nothing in it to expand.
    return json.dumps(objects, indent=2).replace("${", "\\u0024{")


def _outcome(run: Json) -> str:
    failed_with = run["exit_code"] if run["outcome"] == Outcome.FAILED else None
    if (run["kind"], run["outcome"]) == (ROLLOUT, Outcome.SUCCEEDED):
        return "changed (rollout)"  # The lock is given back before the pods are replaced.
    detail = {MARK: "marked", ROLLOUT: "rollout"}.get(run["kind"], failed_with)
    return f"{run['outcome']} ({detail})" if detail else str(run["outcome"])


def blanks_as_null(given: Json) -> Json:
    return {name: None if value == "" else value for name, value in given.items()}


def _table(columns: list[str], objects: list[Json]) -> str:
    shown = [
        name for name in columns if name not in OPTIONAL or any(each[name] for each in objects)
    ]
    rows = [[sanitize(as_text(each[name])) or "-" for name in shown] for each in objects]
    return aligned([[name.upper() for name in shown], *rows])
