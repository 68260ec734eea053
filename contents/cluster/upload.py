"""Send one file to a container, which replaces the destination only once it has all of it."""

import os
import posixpath
import secrets
import stat
from contextlib import suppress
from typing import BinaryIO

from ..errors import NothingRan, OutcomeUnknown
from ..text import excerpt
from .channel import STATUS, STDERR, Channel, ConnectionLost, read_ending
from .script import READY, REFUSED

FRAME_BYTES = 256 * 1024

# The size is counted because v4 cannot close stdin, and because a client that died looks like
# a clean end of file. If the disk fills up, the rest is read and dropped: a script that left
# early would cut the connection before its complaint got out.
RECEIVER = f"""\
destination=$1 folder=$2 partial=$3 size=$4 mode=$5
[ ! -d "$destination" ] || {{ echo "$destination is a folder: end it with /" >&2; exit {REFUSED}; }}
trap 'rm -f "$partial"' EXIT
mkdir -p "$folder" && umask 077 && true >"$partial" || {{
  echo "- choose a writable folder; for script steps, with file-copy-destination-dir" >&2
  exit {REFUSED}
}}
echo {READY}
read -r go || exit
head -c "$size" | {{ cat >"$partial" || cat >/dev/null; }}
[ $(wc -c <"$partial") -eq "$size" ] && chmod "$mode" "$partial" && mv -f "$partial" "$destination"
"""


def receiver_arguments(facts: os.stat_result, destination: str) -> list[str]:
    # With ./ before it, a relative path cannot be taken for an option.
    path = posixpath.join(".", destination)
    folder = posixpath.dirname(path)
    partial = posixpath.join(folder, f".kubernetes-workloads-{secrets.token_hex(8)}")
    return [path, folder, partial, str(facts.st_size), f"{stat.S_IMODE(facts.st_mode) & 0o777:o}"]


def upload(channel: Channel, file: BinaryIO, size: int) -> None:
    try:
        _send(channel, file, size)
    except ConnectionLost as lost:
        raise NothingRan(f"The copy failed: {lost}. The destination is as it was.") from None
    complaint = b""
    with suppress(ConnectionLost):
        for stream, data in channel.frames():
            if stream == STDERR:
                complaint = (complaint + data)[:4096]
            if stream == STATUS:
                code, message = read_ending(data)
                if code == 0:
                    return
                if code is None:
                    break
                said = excerpt(complaint.decode(errors="replace")) or message
                raise NothingRan(f"The copy failed: {said}. The destination is as it was.")
    raise OutcomeUnknown(
        "The connection was lost as the copy ended. The destination is whole, "
        "but may be the old file or the new. Copy it again."
    )


def _send(channel: Channel, file: BinaryIO, size: int) -> None:
    # Even an empty file waits for the word.
    channel.send(b"go\n")
    while size:
        if not (chunk := file.read(min(size, FRAME_BYTES))):
            raise NothingRan("The file shrank as it was copied. The destination is as it was.")
        channel.send(chunk)
        size -= len(chunk)
