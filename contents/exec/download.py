"""Take one file from a container, and know that all of it has arrived."""

import posixpath
from typing import BinaryIO

from ..errors import NothingRan
from .channel import Channel, ConnectionLost
from .script import Tail, program


def sender(shell: str, path: str) -> list[str]:
    return program(shell, ("paths.sh", "send.sh"), posixpath.join(".", path))


def download(channel: Channel, file: BinaryIO) -> None:
    said = Tail()
    try:
        channel.send(b"go\n")
        status = channel.read(file.write, said)
    except ConnectionLost as lost:
        raise NothingRan(f"The copy failed: {lost}.") from None
    if status and status.code != 0:
        raise NothingRan(f"The copy failed: {str(said) or status.message}.")
    if str(said) != str(file.tell()):
        raise NothingRan(f"Only {file.tell()} bytes arrived: the file shrank, or was cut off.")
