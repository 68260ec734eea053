"""What the plugin stores in a cluster, and under which names.

This is users' data. Every later release must read formats 1 to 3, and compute the same Lease
names. Format 2 adds locks, marks, changes and folding, and leaves out fields that are blank.
Format 3 adds the digests of images and the outcome unfed, and packs what is folded in base64.
"""

import base64
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields
from itertools import cycle
from typing import Any, NamedTuple

from ..errors import NothingRan
from ..step.outcome import Outcome
from ..text import Json, fingerprint, slug
from ..workloads.workload import Workload
from .history import DONE_DIGITS, MOST_DONE, Change, History, Line, Mark, Run

# The labels of a Lease. The value of OWNER is LOCK, NAMESPACE, or a fingerprint of a workload's id.
MANAGED_BY = "app.kubernetes.io/managed-by"
OWNER = "kubernetes-workloads/owner"
LOCK, NAMESPACE = "lock", "namespace"
# The annotation of a Lease that holds its history as JSON.
HISTORY = "kubernetes-workloads/history"
# The annotation of a workload that holds a receipt for each change. rollout/plan.py has the form of
# a receipt.
CHANGES = "kubernetes-workloads/changes"
# The label of a stopped workload, which holds how many pods it had, or "suspended". An annotation
# would not do, because kubectl rollout undo replaces a Deployment's annotations.
STOPPED = "kubernetes-workloads/stopped"
# The fields of a line in the order of writing, each with its type and its value if it is left out.
REQUIRED = object()  # This stands for a missing field, and fails every type check.
FIELDS: dict[str, tuple[Any, object]] = {
    **dict.fromkeys(("id", "once_per", "occasion", "started", "by"), (str, REQUIRED)),
    **dict.fromkeys(("execution", "first_execution", "link", "workload"), (str, REQUIRED)),
    **dict.fromkeys(("revision", "pod", "container", "image"), (str, "")),
    "one_off": (bool, False),
    "outcome": (str, REQUIRED),
    "exit_code": (int | None, None),
    "seconds": (int | None, None),
    "task": (str, ""),  # A line that names no task is of the history's own task.
    "kind": (str, "run"),
    **dict.fromkeys(("note", "settles", "node", "shell", "digest"), (str, "")),
}
# The class for each kind of line, and the attributes that are stored under another name.
KINDS: dict[str, type[Line]] = {"run": Run, "mark": Mark, "rollout": Change}
STORED_AS = {"once_for": "occasion", "reason": "note", "action": "task"}

FORMAT = 3
KEPT_RUNS = 200
# The most that a history may take. All the annotations of an object may take 256 KiB together.
MAX_BYTES = 240_000
_BLANKS: Json = {name: blank for name, (_, blank) in FIELDS.items()}


class Unreadable(NothingRan):
    """The history is damaged, or is of a later release."""


class LeaseId(NamedTuple):
    """Which Lease keeps a history."""

    namespace: str
    # The lock's name if the owner is LOCK, and otherwise the task's name.
    name: str
    # It is LOCK for a lock's Lease. For a task that has no lock, it is the id of the task's
    # workload, or a blank if the whole namespace shares the task.
    owner: str

    @property
    def lock(self) -> str:
        return self.name if self.owner == LOCK else ""

    @property
    def owner_label(self) -> str:
        return LOCK if self.owner == LOCK else fingerprint(self.owner) if self.owner else NAMESPACE

    @property
    def lease_name(self) -> str:
        if self.owner == LOCK:
            readable = [LOCK, slug(self.name, 40)]
        else:
            readable = ["task", slug(self.name, 20), slug(self.owner.rpartition("/")[2], 20)]
        return "-".join(filter(None, (*readable, fingerprint(self.name, self.owner, length=12))))


def leases_of(
    task: str, workload: Workload, scope: str, lock: str, siblings: Iterable[str] = ()
) -> list[LeaseId]:
    """The Lease that a run is written to, and after it those whose runs count as well.

    The siblings are workloads whose label names the same lock.
    """
    own = LeaseId(workload.namespace, task, workload.id)
    shared = LeaseId(workload.namespace, task, "")
    if lock:
        theirs = (own._replace(owner=each) for each in sorted(siblings) if each != workload.id)
        return [LeaseId(workload.namespace, lock, LOCK), own, shared, *theirs]
    return [shared if scope == NAMESPACE else own]


def encode(history: History) -> tuple[History, str]:
    """Fold the history until it fits in a Lease. Return the folded history, and its JSON."""
    name = {"lock": history.lock} if history.lock else {"task": history.task}
    blanks = _BLANKS | {"task": history.task}
    for detailed in (*range(KEPT_RUNS, 0, -10), 1):
        folded = history.folded(detailed)
        runs = [
            {key: value for key, value in stored_fields(line).items() if value != blanks[key]}
            for line in folded.lines
        ]
        packed = {"done": _packed(folded.done), "content": _packed(folded.content)}
        stored = {"format": FORMAT, **name, "runs": runs, **packed}
        text = json.dumps(stored, separators=(",", ":"))
        if len(text) <= MAX_BYTES:
            return folded, text
    raise NothingRan(
        f"The history of {history.lock or history.task} is full, with {len(history.unsettled)} "
        "unknown outcomes that are never dropped. Settle them with mark."
    )


def refuse_if_full(history: History) -> None:
    if history.is_full:
        kind = "lock" if history.lock else "task"
        raise NothingRan(
            f"The history of {history.lock or history.task} is full: it remembers {MOST_DONE:,} "
            f"keys, images and revisions, and forgets none. Go on under a new name for the {kind}."
        )


def _packed(fingerprints: Iterable[str]) -> str:
    return base64.b64encode(bytes.fromhex("".join(sorted(fingerprints)))).decode()


def _unpacked(stored: str | list[str], digits: int) -> set[str]:
    # Format 2 stores a list of longer fingerprints, which are cut to today's length.
    if isinstance(stored, list):
        stored = _packed(each[:digits].ljust(digits, "?") for each in stored)
    text = base64.b64decode(stored, validate=True).hex()
    if len(text) % digits:
        raise ValueError
    return {text[start : start + digits] for start in range(0, len(text), digits)}


def stored_fields(line: Line) -> Json:
    """Every field of the format, in the order of writing. Those that the line lacks are blank."""
    [kind] = (name for name in KINDS if KINDS[name] is type(line))
    # The format requires the fields once_per and occasion in every line. A rollout's change has no
    # use for them, so it gets a blank and its own id.
    usual = _BLANKS | {"kind": kind, "once_per": "", "occasion": line.id}
    return usual | {STORED_AS.get(name, name): value for name, value in vars(line).items()}


class ParsedHistory(NamedTuple):
    """A history that is not damaged, with its lines still as the dicts that json.loads has made.

    Making a Line takes much longer than parsing its JSON, so status makes only those that it needs.
    """

    without_lines: History
    lines: list[Json]

    def with_lines(self, lines: Iterable[Json]) -> History:
        task = self.without_lines.task
        return self.without_lines._replace(lines=[_line(each, task) for each in lines])


def decode(text: str, lease: str) -> History:
    parsed = parse(text, lease)
    return parsed.with_lines(parsed.lines)


def parse(text: str, lease: str) -> ParsedHistory:
    try:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise Unreadable(
                f"The history in the Lease {lease} has format {stored['format']}, which a newer "
                "release wrote. It was left as it is. Upgrade this plugin."
            )
        match {"task": "", "lock": "", "done": "", "content": ""} | stored:
            case {
                "format": 1 | 2 | 3,
                "task": str(task),
                "lock": str(lock),
                "runs": list(lines),
                "done": done,
                "content": content,
            } if task or lock:
                _check_lines(lines)
                folded = _unpacked(done, DONE_DIGITS), _unpacked(content, 2 * DONE_DIGITS)
                return ParsedHistory(History(task, lock, [], *folded), lines)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise Unreadable(
        f"The history in the Lease {lease} is damaged, and was left as it is. Repair it with "
        "kubectl edit lease, or delete the Lease to forget every run in it."
    )


def _check_lines(lines: list[Json]) -> None:
    """Raise if any line is damaged."""
    # status checks every line of every history. Lines that have the same fields are therefore
    # checked together, field by field, which is much faster than one line after another.
    by_fields = defaultdict(list)
    for line in lines:
        by_fields[tuple(line)].append(line.values())
    for names, rows in by_fields.items():
        columns: Json = {name: [blank] for name, blank in _BLANKS.items()}
        _check_columns(columns | dict(zip(names, zip(*rows, strict=True), strict=True)))


def _check_columns(columns: Json) -> None:
    """Raise if a value is damaged. columns has the values that some lines have in each field."""
    for name, (kind, _) in FIELDS.items():
        if kind is str:
            "".join(columns[name])  # This raises TypeError unless every value is text.
        elif not all(issubclass(each, kind) for each in set(map(type, columns[name]))):
            raise TypeError
    # If these lines leave out their kind, its column has a single value for all of them.
    for kind, outcome in set(zip(cycle(columns["kind"]), columns["outcome"])):
        allowed = (Outcome.SUCCEEDED, Outcome.FAILED) if KINDS[kind] is Mark else Outcome
        if Outcome(outcome) not in allowed:
            raise ValueError


def _line(given: Json, task: str) -> Line:
    stored: Json = _BLANKS | {"task": task} | given | {"outcome": Outcome(given["outcome"])}
    kind = KINDS[stored["kind"]]
    return kind(**{each.name: stored[STORED_AS.get(each.name, each.name)] for each in fields(kind)})
