"""The connections to a command in a live container: first to run.sh, and later to visit.sh."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from ..cli.interrupt import was_killed
from ..deadline import Deadline
from ..kube.logs import Sink
from ..step.outcome import Interrupted, NeverStarted
from ..text import excerpt
from .channel import STDERR, STDOUT, Channel, ConnectionLost
from .script import program

HEARTBEAT_SECONDS = 5
# After this long with no reply, the step drops the connection and makes a new one. run.sh stops
# sending output anyway once it has not heard from the step for 30 seconds.
PATIENCE_SECONDS = 25
# After a kill and its grace period, run.sh has this long to say that the command has ended.
CONFIRMATION_SECONDS = 15
CLEARING_SECONDS = 5
# A function that writes output. It is given the stream's number, the bytes, and a function to call
# while it waits for a slow reader.
Writer = Callable[[int, bytes, Callable[[], None]], None]


class Ending(NamedTuple):
    code: int
    seconds: int | None = None
    # "killed" or "out-of-time" if one of our scripts ended the command, and otherwise "no".
    stopped: str = "no"
    # When the command's container had started. The notes outlive a restart of the container, so a
    # visit may find them in a later one.
    container_started: int | None = None

    @classmethod
    def of(cls, words: Sequence[str]) -> "Ending":
        code, seconds, stopped, *container_started = words[1:5]
        return cls(int(code), int(seconds), stopped, *map(int, container_started))


class Output:
    """The command's stdout and stderr.

    Each byte is passed on once, even over several connections.
    """

    def __init__(self, write: Writer) -> None:
        self._write, self.counts, self.has_gaps = write, {STDOUT: 0, STDERR: 0}, False

    def add(self, stream: int, data: bytes, meanwhile: Callable[[], None] = lambda: None) -> None:
        self.counts[stream] += len(data)
        self._write(stream, data, meanwhile)

    def add_at(self, stream: int, position: int, data: bytes) -> None:
        self.has_gaps |= position > self.counts[stream]
        self.counts[stream] = max(position, self.counts[stream])
        self.add(stream, data[self.counts[stream] - position :])


def runner_program(run_id: str, shell: str, grace: int, linger: int, started: int) -> list[str]:
    scripts = ("prelude.sh", "notes.sh", "stop.sh", "run.sh")
    return program(shell, scripts, run_id, str(grace), str(linger), str(started), shell)


def visit_program(run_id: str, shell: str) -> list[str]:
    return program(shell, ("prelude.sh", "notes.sh", "stop.sh", "visit.sh"), run_id)


class Runner:
    """The connection that starts a command, and streams its output."""

    def __init__(self, channel: Channel, run_id: str, output: Output, grace: int) -> None:
        self.channel, self._id, self._output, self._grace = channel, run_id, output, grace
        # Whether run.sh could make a folder in the container. Without one, a visit cannot learn how
        # the command ended.
        self.has_folder = channel.greeting.endswith(b"kept\n")
        # The exit code of run.sh itself, if it ended without reporting the command's end. That
        # happens when its pod dies.
        self.script_exit_code: int | None = None
        self._heard: list[list[str]] = []
        self._last_beat, self._was_stalled = time.monotonic(), False
        self._confirmation: Deadline | None = None

    def stream(self) -> tuple[Ending, bool]:
        """Pass on the output until the command ends.

        The flag is false if some output is still missing.
        """
        self._last_beat = time.monotonic()
        stdout, stderr = (
            MessageReader(
                self._id, partial(self._output.add, each, meanwhile=self._beat), self._heard.append
            )
            for each in (STDOUT, STDERR)
        )
        silence = PATIENCE_SECONDS if self.has_folder else None
        status = self.channel.read(stdout, stderr, self._is_over, silence)
        match self._heard:
            case [["never", *why]]:
                raise _never_started(" ".join(why))
            case [first, _]:
                self._output.has_gaps |= first[-1] == "lost"
                return Ending.of(first), first[-1] == "whole"
        if status:
            self.script_exit_code = status.code
            raise ConnectionLost(status.message or "its shell ended")
        if self._was_stalled:
            raise ConnectionLost("this step was stalled")
        raise ConnectionLost("the job was killed, but the pod did not confirm the end")

    def clear(self) -> bool:
        """Ask run.sh to remove the folder of a command that has ended.

        False means it did not answer.
        """
        deadline, answer = Deadline(CLEARING_SECONDS), bytearray()
        with suppress(ConnectionLost):
            if len(self._heard) == 2:
                self.channel.send(b"clear\n")
                self.channel.read(answer.extend, len, lambda: bool(answer) or deadline.has_passed)
        return bool(answer)

    def _is_over(self) -> bool:
        self._beat()
        has_last_word = len(self._heard) == 2 or any(each[0] == "never" for each in self._heard)
        is_overdue = self._confirmation is not None and self._confirmation.has_passed
        return has_last_word or is_overdue or self._was_stalled

    def _beat(self) -> None:
        since = time.monotonic() - self._last_beat
        self._was_stalled |= self.has_folder and since > PATIENCE_SECONDS
        if was_killed() and not self._confirmation:
            self._confirmation = Deadline(self._grace + CONFIRMATION_SECONDS)
        # A kill is sent again each second, since the first may arrive before the command has
        # started.
        elif since < (1 if self._confirmation else HEARTBEAT_SECONDS):
            return
        self._last_beat = time.monotonic()
        # A lost connection is not raised here, where output may be half written. The next read
        # finds it.
        with suppress(ConnectionLost):
            self.channel.send(b"kill\n" if self._confirmation else b"here\n")


class Found(Enum):
    ALIVE = auto()
    # The command has started, but its processes are gone and have left no exit code.
    DEAD = auto()
    # The run's folder is missing. The command may or may not have run.
    NO_TRACE = auto()


class Visit:
    """A later connection to the container, which asks what has become of the command.

    It may be made by the step that started the command, or by another step.
    """

    def __init__(self, channel: Channel, run_id: str, output: Output, grace: int) -> None:
        self.channel, self._id, self._output, self._grace = channel, run_id, output, grace

    def look(self, *, kill: bool = False) -> Ending | Found:
        """Pass on the new output, and say what has become of the command.

        If the command has not started yet, the visit cancels it, so that it can never start.
        """
        parts: list[tuple[list[str], bytearray]] = [([], bytearray())]
        reader = MessageReader(
            self._id,
            lambda data: parts[-1][1].extend(data),
            lambda words: parts.append((words, bytearray())),
        )
        deadline = Deadline(PATIENCE_SECONDS + (self._grace if kill else 0))

        def is_answered() -> bool:
            last_message, _ = parts[-1]
            return bool(last_message) and last_message[0] == "state"

        verb, counts = "kill" if kill else "look", self._output.counts
        self.channel.send(f"{verb} {counts[STDOUT]} {counts[STDERR]}\n".encode())
        self.channel.read(reader, len, lambda: is_answered() or deadline.has_passed)
        if not is_answered():
            raise ConnectionLost("the pod did not answer")
        pieces = [(int(stream), int(at), bytes(data)) for (_, stream, at), data in parts[1:-1]]
        for piece in sorted(pieces):
            self._output.add_at(*piece)
        return _state(*parts[-1][0][1:])

    def clear(self) -> None:
        deadline = Deadline(CLEARING_SECONDS)
        self.channel.send(b"clear\n")
        self.channel.read(len, len, lambda: deadline.has_passed)


def _state(life: str, *notes: str) -> Ending | Found:
    first_note = notes[0] if notes else ""
    if first_note == "cancelled":
        raise _never_started("late")
    if first_note != "started":
        return Found.NO_TRACE
    if "ended" in notes:
        return Ending.of(notes[notes.index("ended") :])
    return Found.ALIVE if life == "alive" else Found.DEAD


class MessageReader:
    """Tell a script's messages from the command's output, with which they share a stream."""

    def __init__(self, run_id: str, output: Sink, hear: Callable[[list[str]], object]) -> None:
        self._marker, self._output, self._hear = f"\x1e{run_id} ".encode(), output, hear
        self._held = b""

    def __call__(self, data: bytes) -> None:
        data, self._held = self._held + data, b""
        while data:
            before, marker, rest = data.partition(self._marker)
            message, line_end, data = rest.partition(b"\n")
            if marker and not line_end:
                self._held = marker + message
            elif not marker and self._marker.startswith(last := before[before.rfind(b"\x1e") :]):
                before, self._held = before.removesuffix(last), last
            if before:
                self._output(before)
            if line_end:
                self._hear(message.decode(errors="replace").split())


def _never_started(why: str) -> NeverStarted:
    if why == "input":
        return NeverStarted("The input was cut off, or does not fit in the container's /dev/shm.")
    if why == "late":
        return Interrupted("The command did not reach its pod in time.")
    return NeverStarted(f"{excerpt(why)}.")
