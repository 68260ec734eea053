"""Run one command in a container: stream its output, and end it when the job is killed."""

import os
import shlex
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from ..deadline import Deadline
from ..errors import NothingRan
from .channel import Channel, ConnectionLost, Sink
from .script import program

# run.sh sends KILL five seconds after TERM.
CONFIRMATION_SECONDS = 15


class Killed(Exception):
    """The job was killed, and the command has ended."""


class NeverSent(NothingRan):
    """The end of the command line did not leave this machine, so the command cannot start."""


def runner(shell: str) -> list[str]:
    return program(shell, ("prelude.sh", "run.sh"), shell)


def command_line(command: str, exports: Mapping[str, str]) -> bytes:
    """The line of input that sets a waiting script going."""
    statements = [f"export {shlex.quote(f'{name}={value}')}" for name, value in exports.items()]
    line = "; ".join([*statements, f"set -- {shlex.quote(command)}"])
    # Every line break is inside single quotes, which are closed around the variable.
    return os.fsencode(line.replace("\n", "'\"$kw_newline\"'") + "\n")


def run_command(channel: Channel, line: bytes, stdout: Sink, stderr: Sink) -> int:
    """Send the command line to the waiting runner, and return the command's exit code."""
    with deferred_kill() as was_killed:
        try:
            channel.send(line)
        except ConnectionLost as lost:
            raise NeverSent(f"The command could not be sent: {lost}.") from None
        status = channel.read(stdout, stderr, until=was_killed)
        if told_to_stop := status is None:
            channel.send(b"kill\n")
            deadline = Deadline(CONFIRMATION_SECONDS)
            status = channel.read(stdout, stderr, until=lambda: not deadline.remaining())
    if status is None:
        raise ConnectionLost("the job was killed, but the pod did not confirm the end")
    if status.code is None:
        raise ConnectionLost(status.message)
    if told_to_stop and status.code:
        raise Killed
    return status.code


@contextmanager
def deferred_kill() -> Iterator[Callable[[], bool]]:
    """Only note a kill: a handler that acted on it could break into the middle of a write."""
    noted: list[int] = []
    earlier = {
        stop: signal.signal(stop, lambda number, _: noted.append(number))
        for stop in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield lambda: bool(noted)
    finally:
        for stop, handler in earlier.items():
            signal.signal(stop, handler)
