"""Replace a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a file to write, which replaces path once the block has ended without an error.

    A new file is readable only by its owner. A file that was there keeps its mode and its owner.
    """
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".kubernetes-workloads-")
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        with suppress(FileNotFoundError, PermissionError):
            shutil.copymode(path, draft)
            os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
