"""The file copier. Rundeck takes the first line of stdout for the remote path."""

import os
from contextlib import closing
from typing import BinaryIO

from .. import settings
from ..cluster.upload import RECEIVER, receiver_arguments, upload
from ..errors import NothingRan
from .step import enter, run_step


def main(_arguments: list[str]) -> int:
    return run_step(_copy)


def _copy(chosen: settings.Step) -> int:
    source = os.environ.get("RD_FILE_COPY_FILE", "")
    destination = os.environ.get("RD_FILE_COPY_DESTINATION", "")
    if destination.endswith("/"):
        destination += os.path.basename(source)
    if destination.splitlines() != [destination]:
        raise NothingRan("The destination must be a path on one line, such as /tmp/migrate.sql.")
    with _open(source) as file:
        facts = os.fstat(file.fileno())
        entry = enter(chosen, RECEIVER, receiver_arguments(facts, destination))
        with closing(entry.channel):
            upload(entry.channel, file, facts.st_size)
    print(destination)
    return 0


def _open(path: str) -> BinaryIO:
    try:
        return open(path, "rb")
    except OSError as error:
        raise NothingRan(f"Cannot read {path} on the Rundeck server: {error.strerror}.") from None
