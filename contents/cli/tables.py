"""Nodes, runs and states as tables, for a person at a terminal."""

import json

from ..nodes.attributes import Attributes
from ..text import Json, as_text, sanitize

NODE_COLUMNS = {
    "nodename": "NODE",
    "default:workload_id": "WORKLOAD",
    "index": "INDEX",
    "run_once": "RUN_ONCE",
    "default:ready": "READY",
    "default:image": "IMAGE",
    "default:name": "POD",
}
RUN_COLUMNS = [
    *("started", "task", "outcome", "seconds", "once_per", "image", "pod", "by", "execution"),
    *("id", "lock", "note"),
]
STATE_COLUMNS = ["cluster", "workload", "task", "state", "image", "started", "by", "lock", "remark"]
# A table leaves out these columns if they are blank in every row.
OPTIONAL = ("cluster", "lock", "note", "remark")


def nodes_table(nodes: list[Attributes], own_attributes: list[str]) -> str:
    columns = dict(NODE_COLUMNS)
    if all(as_text(node["default:name"]) in as_text(node["nodename"]) for node in nodes):
        del columns["default:name"]
    columns |= {name: name.upper() for name in own_attributes if name not in columns}
    rows = ([as_text(node.get(n)) or "-" for n in columns] for node in sorted(nodes, key=_order))
    return _aligned([list(columns.values()), *rows])


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _order(node: Attributes) -> tuple[object, ...]:
    cluster, workload = as_text(node["default:cluster"]), as_text(node["default:workload_id"])
    return cluster, workload, as_text(node["index"]).zfill(9), not node["default:main_container"]


def runs_table(runs: list[Json]) -> str:
    rows = [run | {"outcome": _outcome(run), "id": run["id"][:8]} for run in runs]
    return _table(RUN_COLUMNS, rows)


def states_table(states: list[Json]) -> str:
    return _table(STATE_COLUMNS, states)


def as_json(objects: list[Json]) -> str:
    # Rundeck would expand ${...} in the output. The escaped dollar means the same in JSON.
    return json.dumps(objects, indent=2).replace("${", "\\u0024{")


def _outcome(run: Json) -> str:
    if (run["kind"], run["outcome"]) == ("rollout", "succeeded"):
        # The record knows only that the change was made, and not whether the new pods came up.
        return "changed (rollout)"
    failed_with = run["exit_code"] if run["outcome"] == "failed" else None
    detail = {"mark": "marked", "rollout": "rollout"}.get(run["kind"], failed_with)
    return f"{run['outcome']} ({detail})" if detail else str(run["outcome"])


def _table(columns: list[str], objects: list[Json]) -> str:
    shown = [key for key in columns if key not in OPTIONAL or any(each[key] for each in objects)]
    rows = [[sanitize(as_text(each[name])) or "-" for name in shown] for each in objects]
    return _aligned([[name.upper() for name in shown], *rows])
