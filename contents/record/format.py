"""x"""

import json
from typing import Any, NamedTuple, cast

from ..errors import NothingRan
from ..step.command import Outcome
from ..text import Json, digest, slug
from ..workload import Workload
from .history import RUN, Attempt, History

HISTORY = "kubernetes-workloads/history"
OWNER = "kubernetes-workloads/owner"
MANAGED_BY = "app.kubernetes.io/managed-by"
CHANGES = "kubernetes-workloads/changes"
# On a workload that we stopped: how many pods it had, or "suspended". It is a label, because
# kubectl rollout undo replaces a Deployment's annotations.
STOPPED = "kubernetes-workloads/stopped"
LOCK, NAMESPACE = "lock", "namespace"
FORMAT = 2
KEPT_RUNS = 200
# An object's annotations may take 256 KiB together.
MAX_BYTES = 240_000
_NAMES = [{"once_for": "occasion"}.get(name, name) for name in Attempt._fields[:-1]]
_IN_FORMAT_1 = _NAMES.index("task")
# A field that must be there has no default, and so fails the check of its type.
_DEFAULTS = {name: Attempt._field_defaults.get(name) for name in _NAMES}
_TYPES = [str if kind is Outcome else kind for kind in Attempt.__annotations__.values()]
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}


class LeaseId(NamedTuple):
    namespace: str
    # Of the task, or of the lock.
    name: str
    # A workload's id, LOCK, or nothing if the whole namespace shares the task.
    owner: str

    @property
    def owner_label(self) -> str:
        return LOCK if self.owner == LOCK else digest(self.owner) if self.owner else NAMESPACE

    @property
    def lease_name(self) -> str:
        if self.owner == LOCK:
            readable = [LOCK, slug(self.name, 40)]
        else:
            readable = ["task", slug(self.name, 20), slug(self.owner.rpartition("/")[2], 20)]
        return "-".join(filter(None, (*readable, digest(self.name, self.owner, length=12))))


def leases_of(task: str, workload: Workload, scope: str, lock: str) -> list[LeaseId]:
    """The Lease that a run is written to, and after it those whose runs count as well."""
    own = LeaseId(workload.namespace, task, workload.id)
    shared = LeaseId(workload.namespace, task, "")
    if lock:
        return [LeaseId(workload.namespace, lock, LOCK), own, shared]
    return [shared if scope == NAMESPACE else own]


class Unreadable(NothingRan):
    """The history is damaged, or is of a later release."""


def encode(history: History) -> tuple[History, str]:
    """The history with as many lines in full as fit, and its text."""
    for detailed in (*range(KEPT_RUNS, 0, -10), 1):
        folded = history.folded(detailed)
        stored = _stored(folded)
        text = json.dumps(stored, separators=(",", ":"))
        if len(text) <= MAX_BYTES:
            return folded._replace(format=stored["format"]), text
    raise NothingRan(
        f"The history of {history.lock or history.task} is full, with {len(history.unsettled)} "
        "unknown outcomes that are never dropped. Settle them with mark."
    )


def _stored(history: History) -> Json:
    has_new_fields = any(a.note or a.settles or a.kind != RUN for a in history.attempts)
    if history.format == 1 and not (history.lock or history.done or has_new_fields):
        runs: list[Json] = [
            dict(zip(_NAMES[:_IN_FORMAT_1], each, strict=False)) for each in history.attempts
        ]
        return {"format": 1, "task": history.task, "runs": runs}
    usual = _DEFAULTS | {"task": history.task, "outcome": None}
    runs = [
        {name: value for name, value in zip(_NAMES, each, strict=False) if value != usual[name]}
        | dict(each.fields_of_later_releases or {})
        for each in history.attempts
    ]
    name = {"lock": history.lock} if history.lock else {"task": history.task}
    later = history.fields_of_later_releases
    return {"format": FORMAT, **name, "runs": runs, "done": list(history.done), **later}


def decode(text: str, lease: str) -> History:
    try:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise Unreadable(
                f"The history in the Lease {lease} has format {stored['format']}, which a newer "
                "release wrote. It was left as it is. Upgrade this plugin."
            )
        match {"task": "", "lock": "", "done": []} | stored:
            case {
                "format": 1 | 2 as format,
                "task": str(task),
                "lock": str(lock),
                "runs": list(runs),
                "done": list(done),
                **later,
            } if (task or lock) and all(isinstance(each, str) for each in done):
                defaults = _DEFAULTS | {"task": task}
                attempts = [_attempt(defaults | run, format) for run in runs]
                return History(task, lock, attempts, done, format, cast(Json, later))
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise Unreadable(
        f"The history in the Lease {lease} is damaged, and was left as it is. Repair it with "
        "kubectl edit lease, or delete the Lease to forget every run in it."
    )


def _attempt(fields: dict[str, Any], format: int) -> Attempt:
    later = None
    if len(fields) > len(_NAMES) and format > 1:
        later = {name: fields.pop(name) for name in list(fields)[len(_NAMES) :]}
    if not all(map(isinstance, fields.values(), _TYPES)):
        raise TypeError
    fields["outcome"] = _OUTCOMES[fields["outcome"]]
    return Attempt._make((*fields.values(), later))
