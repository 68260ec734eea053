"""A command that a step can start, follow and stop, and the ways in which it can end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from ..errors import NothingRan

# The exit codes of a command that was ended by SIGKILL or SIGTERM.
SIGKILLED, SIGTERMED = 137, 143
# If the pod was being stopped, these exit codes may mean that the work is half done. They are those
# of the signals, and 0, because many programs exit 0 when they get SIGTERM.
PERHAPS_INTERRUPTED = (0, *range(129, 160))


class Outcome(str, Enum):
    PREPARING = "preparing"  # A one-off pod is on its way, and has not been given the command.
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    KILLED = "killed"
    DIED = "died"
    DISCONNECTED = "disconnected"
    VANISHED = "vanished"
    UNFED = "unfed"


HOLDING = (Outcome.PREPARING, Outcome.RUNNING)
UNKNOWN = {
    Outcome.KILLED: "its job was killed or its time ran out",
    Outcome.DIED: "the command was killed, or died with its pod",
    Outcome.DISCONNECTED: "the connection to its pod was lost, and the command may have run on",
    Outcome.VANISHED: "the step that ran it vanished, and the command may have run on",
    Outcome.UNFED: "the command ran without input that came after its start",
}


class Result(NamedTuple):
    """How a command ended. The cause is a sentence for the job's log, and is not recorded."""

    outcome: Outcome
    exit_code: int | None = None
    cause: str = ""
    seconds: int | None = None
    # The digest of the image that a one-off pod has pulled.
    digest: str = ""

    @classmethod
    def of_exit_code(cls, code: int, seconds: int | None = None) -> "Result":
        return cls(Outcome.FAILED if code else Outcome.SUCCEEDED, code, seconds=seconds)


class NeverStarted(NothingRan):
    """There is proof that the command has not started, and that it never will."""


class Interrupted(NeverStarted):
    """A broken connection or a stall kept the command from starting. Another try may work."""


class Command(ABC):
    def start(self, confirm: Callable[[], None]) -> None:
        """Start the command, and call confirm at the last moment before it can start.

        If this raises anything but OutcomeUnknown, the command has not run.
        """
        raise NeverStarted("Only the step that prepared a command can start it.")

    def look(self) -> Result | None:
        """How the command ended, or None while it runs.

        If it has not started yet, it is cancelled.
        """
        return Result(Outcome.VANISHED)

    @abstractmethod
    def follow(self, may_stop: Callable[[], bool]) -> Result:
        """Pass on the output until the command ends.

        If the job is killed and may_stop agrees, stop it.
        """

    def last_output(self) -> bytes:
        """The end of the output of a command that nobody was following."""
        return b""

    def clear(self) -> None:  # noqa: B027
        """Remove the command's folder or pod, once its outcome is on record."""

    def close(self) -> None:  # noqa: B027
        """Close the connection. The command is not affected."""
