"""Nodes as a table, for a person at a terminal."""

from ..attributes import Attributes
from ..text import spell

COLUMNS = {
    "NODE": "nodename",
    "WORKLOAD": "default:workload_id",
    "INDEX": "index",
    "RUN_ONCE": "run_once",
    "READY": "default:ready",
    "IMAGE": "default:image",
    "POD": "default:name",
}


def table(nodes: list[Attributes]) -> str:
    columns = dict(COLUMNS)
    if all(spell(node["default:name"]) in spell(node["nodename"]) for node in nodes):
        del columns["POD"]
    rows = [list(columns)]
    rows += ([spell(node[key]) for key in columns.values()] for node in sorted(nodes, key=_order))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _order(node: Attributes) -> tuple[object, ...]:
    cluster, workload = spell(node["default:cluster"]), spell(node["default:workload_id"])
    return cluster, workload, spell(node["index"]).zfill(9), not node["default:main_container"]
