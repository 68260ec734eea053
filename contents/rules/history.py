"""The record of a task's runs, as its Lease stores it.

This is users' data. Every later release must read format 1, and compute the same names and digests.
"""

import json
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any, NamedTuple, cast

from ..errors import NothingRan
from ..text import digest, slug
from ..workload import Workload

FORMAT = 1
KEPT_RUNS = 200
# An object's annotations may take 256 KiB together.
MAX_BYTES = 240_000
# The exit codes of a command that a signal has ended.
SIGKILLED, SIGTERMED = 137, 143


class Outcome(str, Enum):
    PREPARING = "preparing"  # A one-off pod is on its way, and has not been given the command.
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    KILLED = "killed"
    DIED = "died"
    DISCONNECTED = "disconnected"
    VANISHED = "vanished"


HOLDING = (Outcome.PREPARING, Outcome.RUNNING)
UNKNOWN = {
    Outcome.KILLED: "its job was killed",
    Outcome.DIED: "the command was killed, or died with its pod",
    Outcome.DISCONNECTED: "the connection to its pod was lost, and the command may have run on",
    Outcome.VANISHED: "the step that ran it vanished, and the command may have run on",
}


@dataclass(frozen=True)
class Attempt:
    """One start of the command."""

    id: str
    once_per: str
    # A digest of the revision, key or execution that it ran for.
    occasion: str
    started: str
    by: str
    execution: str
    # The execution that this one retries, or else the same.
    first_execution: str
    link: str
    workload: str
    revision: str = ""
    pod: str = ""
    container: str = ""
    image: str = ""
    one_off: bool = False
    outcome: Outcome = Outcome.RUNNING
    exit_code: int | None = None
    seconds: int | None = None

    @property
    def holds_the_lock(self) -> bool:
        return self.outcome in HOLDING


class Result(NamedTuple):
    """How a command ended. The note is for whoever ran it, and is not stored."""

    outcome: Outcome
    exit_code: int | None = None
    note: str = ""
    seconds: int | None = None

    @classmethod
    def of_exit_code(cls, code: int) -> "Result":
        return cls(Outcome.FAILED if code else Outcome.SUCCEEDED, code)


class Task(NamedTuple):
    name: str
    namespace: str
    # A workload's id, or nothing if the whole namespace shares the task.
    owner: str

    @classmethod
    def of(cls, name: str, workload: Workload, scope: str) -> "Task":
        return cls(name, workload.namespace, workload.id if scope == "workload" else "")

    @property
    def owner_label(self) -> str:
        return digest(self.owner) if self.owner else "namespace"

    @property
    def lease_name(self) -> str:
        readable = (slug(self.name, 20), slug(self.owner.rpartition("/")[2], 20))
        return "-".join(filter(None, ("task", *readable, digest(self.name, self.owner, length=12))))


def encode(task: str, attempts: list[Attempt]) -> str:
    runs = [vars(attempt) for attempt in attempts[-KEPT_RUNS:]]
    while True:
        text = json.dumps({"format": FORMAT, "task": task, "runs": runs}, separators=(",", ":"))
        if len(text) <= MAX_BYTES:
            return text
        del runs[0]


def decode(text: str, lease: str) -> tuple[str, list[Attempt]]:
    """The task's name, and its attempts from the oldest to the newest."""
    try:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise NothingRan(
                f"The history in the Lease {lease} has format {stored['format']}, which a newer "
                "release wrote. It was left as it is. Upgrade this plugin."
            )
        match stored:
            case {"format": 1, "task": str(task), "runs": list(runs)}:
                return task, [_attempt(**run) for run in runs]
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise NothingRan(
        f"The history in the Lease {lease} is damaged, and was left as it is. Repair it with "
        "kubectl edit lease, or delete the Lease to forget every run of this task."
    )


_TYPES = {declared.name: declared.type for declared in fields(Attempt)}


def _attempt(outcome: str, **stored: Any) -> Attempt:
    if not all(isinstance(value, cast(type, _TYPES[name])) for name, value in stored.items()):
        raise TypeError
    return Attempt(**stored, outcome=Outcome(outcome))


def replaced(attempts: list[Attempt], old: Attempt, new: Attempt | None) -> list[Attempt]:
    """The attempts with one in its new state, or without it."""
    return [kept for each in attempts if (kept := new if each.id == old.id else each)]
