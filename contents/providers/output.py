"""Pass a container's output on to our own, unchanged and at once."""

import os
from contextlib import suppress


def to_stdout(data: bytes) -> None:
    _write(1, data)


def to_stderr(data: bytes) -> None:
    _write(2, data)


def _write(descriptor: int, data: bytes) -> None:
    # Rundeck closes its end as it kills us, and the command must still be told.
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(descriptor, data) :]
