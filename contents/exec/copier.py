"""The file copier. The container replaces the destination only once it has all of the file."""

import os
import posixpath
import secrets
import stat
from contextlib import closing, suppress
from typing import BinaryIO

from ..cli.output import reported_as_step, show_debug
from ..errors import NothingRan, OutcomeUnknown
from ..settings.reading import read_settings
from ..settings.source import ExecutorSettings
from .channel import Channel, ConnectionLost
from .executor import enter
from .script import FRAME_BYTES, Tail, program, start_script

# The exit code of receive.sh if it failed while it was overwriting the destination in place.
PARTLY_WRITTEN = 79


def main(_arguments: list[str]) -> int:
    return reported_as_step(_copy)


def _copy() -> int:
    settings = read_settings(ExecutorSettings, os.environ)
    show_debug(settings.debug)
    source = os.environ.get("RD_FILE_COPY_FILE", "")
    destination = os.environ.get("RD_FILE_COPY_DESTINATION", "")
    if destination.endswith("/"):
        destination += os.path.basename(source)
    if destination.splitlines() != [destination]:
        raise NothingRan("The destination must be a path on one line, such as /tmp/migrate.sql.")
    with _open(source) as file:
        facts = os.fstat(file.fileno())
        words = receiver(settings.shell, facts, destination)
        channel = enter(settings, lambda api, into: start_script(api.credentials, into, words))
        with closing(channel):
            upload(channel, file, facts.st_size)
    # Rundeck takes the first line of stdout for the file's path in the container.
    print(destination)
    return 0


def _open(path: str) -> BinaryIO:
    try:
        return open(path, "rb")
    except OSError as error:
        raise NothingRan(f"Cannot read {path} on the Rundeck server: {error.strerror}.") from None


def receiver(shell: str, facts: os.stat_result, destination: str) -> list[str]:
    # With ./ before it, a relative path cannot be taken for an option.
    path = posixpath.join(".", destination)
    partial = f".kubernetes-workloads-{secrets.token_hex(8)}"
    mode = f"{stat.S_IMODE(facts.st_mode) & 0o777:o}"
    return program(shell, ("paths.sh", "receive.sh"), path, partial, str(facts.st_size), mode)


def upload(channel: Channel, file: BinaryIO, size: int) -> None:
    try:
        _send(channel, file, size)
    except ConnectionLost as lost:
        raise NothingRan(f"The copy failed: {lost}. The destination is as it was.") from None
    complaint, status = Tail(), None
    with suppress(ConnectionLost):
        status = channel.read(complaint, complaint)
    if status is None or status.code is None:
        raise OutcomeUnknown(
            "The connection was lost as the copy ended. The destination is whole, "
            "but may be the old file or the new. Copy it again."
        )
    if status.code == PARTLY_WRITTEN:
        raise OutcomeUnknown(f"The copy failed: {complaint}. The destination may hold part of it.")
    if status.code:
        said = str(complaint) or status.message
        raise NothingRan(f"The copy failed: {said}. The destination is as it was.")


def _send(channel: Channel, file: BinaryIO, size: int) -> None:
    # receive.sh waits for the word "go". Otherwise it would put an empty file in place as soon as
    # it was ready, and a try that we had given up on could still change the destination.
    channel.send(b"go\n")
    while size:
        if not (chunk := file.read(min(size, FRAME_BYTES))):
            raise NothingRan("The file shrank as it was copied. The destination is as it was.")
        channel.send(chunk)
        size -= len(chunk)
