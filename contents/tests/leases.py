"""Read and change what the fake cluster's Leases hold."""

import json

HISTORY = "kubernetes-workloads/history"
LOCKED = {"lock": "orders-db", "once_per": "image"}


def stored(live, position=0):
    return json.loads(live.objects["leases"][position]["metadata"]["annotations"][HISTORY])


def outcomes(live):
    return [(run["outcome"], run.get("exit_code")) for run in stored(live)["runs"]]


def store(live, record, position=0):
    text = record if isinstance(record, str) else json.dumps(record)
    live.objects["leases"][position]["metadata"]["annotations"][HISTORY] = text


def rewrite_last_run(live, position=0, **fields):
    record = stored(live, position)
    record["runs"][-1] |= fields
    store(live, record, position)
    return record["runs"][-1]["id"]


def bury(live, position=0):
    """Add so many runs of another task that the earlier lines are folded at the next write."""
    record = stored(live, position)
    other = record["runs"][-1] | {"task": "other", "workload": "prod/deployment/other"}
    more = [other | {"id": str(n), "outcome": "succeeded"} for n in range(250)]
    store(live, record | {"runs": record["runs"] + more}, position)
