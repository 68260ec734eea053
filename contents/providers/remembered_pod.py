"""Remember which pod an execution chose for a workload.

A script step is a copy and three commands, each a process of its own, and all need one pod.
"""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import NothingRan
from ..target import Target

# Each step renews its record, so this is the longest that one step may take.
KEEP_SECONDS = 7 * 24 * 3600


class RememberedPod:
    def __init__(self, environment: Mapping[str, str], target: Target) -> None:
        folder, execution = environment.get("RD_PLUGIN_TMPDIR"), environment.get("RD_JOB_EXECID")
        key = repr((execution, target.origin.encode(), target.workload, target.container))
        name = hashlib.sha256(key.encode()).hexdigest()
        self._file = Path(folder, "kubernetes-workloads", name) if folder and execution else None

    def recall(self) -> str | None:
        with suppress(OSError):
            return self._file.read_text() if self._file else None
        return None

    def record(self, pod: str) -> None:
        if not self._file:
            return
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = self._file.with_suffix(f".{os.getpid()}")
            draft.write_text(pod)
            draft.replace(self._file)
        except OSError as error:
            raise NothingRan(
                f"Cannot note the chosen pod in {self._file.parent}: {error.strerror}. "
                "Let Rundeck's user write there."
            ) from None
        for other in self._file.parent.iterdir():
            # Another step may be clearing up too.
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - KEEP_SECONDS:
                    other.unlink()
