"""Read a history without its old runs that simply succeeded or failed.

Those take time to read, and rarely decide a task's state.
"""

from collections import defaultdict
from itertools import repeat
from typing import NamedTuple

from ..kube.client import Api
from ..record.decision import Work
from ..record.format import parse
from ..record.history import History
from ..record.lock import Record, history_text, lease_path
from ..record.search import as_it_stands
from ..text import Json
from ..workloads.images import is_same_code


class _LeftOut(NamedTuple):
    """What the lines of one task that were left out ran once for, and their images."""

    once_for: list[str]
    images: list[str]

    def may_count_for(self, work: Work) -> bool:
        if any(each in self.once_for for each in work.fingerprints):
            return True
        return bool(work.image) and any(map(is_same_code, self.images, repeat(work.image)))


class Skimmed:
    """A Lease's history, of which at first only some lines are read.

    Of the runs that simply succeeded or failed, only the newest for each task and workload is read.
    The others are read once status asks about an image, revision or key that one of them is for.
    The attribute record lacks those lines, and so must never be written to the cluster.
    """

    def __init__(self, api: Api, manifest: Json) -> None:
        self._api = api
        parsed = parse(history_text(manifest), lease_path(manifest))
        kept, self._left_out = _without_old_routine(parsed.lines)
        self.record = Record(manifest, parsed.with_lines(kept))
        # The same history, with the outcome of a run under way as its pod shows it by now.
        self.history = as_it_stands(api, self.record)
        self._checked: set[Work] = set()
        for line in self.record.history.task_lines:
            self.history_for(Work.of(line))

    def history_for(self, work: Work | None) -> History:
        """The history, with every line that is about this task and its image, revision or key."""
        if not work or work in self._checked:
            return self.history
        # The history of a single task does not repeat the task's name in its lines.
        left_out = (self._left_out.get(task) for task in (work.task, None))
        is_lacking = any(each and each.may_count_for(work) for each in left_out)
        self._checked.add(work)
        return self.whole() if is_lacking else self.history

    def whole(self) -> History:
        if self._left_out:
            self._left_out = {}
            self.history = as_it_stands(self._api, Record.of(self.record.manifest))
        return self.history


def _without_old_routine(lines: list[Json]) -> tuple[list[Json], dict[str | None, _LeftOut]]:
    """The lines to keep, and for each task what was left out."""
    kept, seen = [], set()
    left_out: dict[str | None, _LeftOut] = defaultdict(lambda: _LeftOut([], []))
    for line in reversed(lines):
        if _is_routine(line):
            task = line.get("task")
            subject = task, line["workload"], line.get("kind")
            if subject in seen:
                once_for, images = left_out[task]
                once_for.append(line["occasion"])
                images.append(line.get("image", ""))
                continue
            seen.add(subject)
        kept.append(line)
    return kept[::-1], left_out


def _is_routine(line: Json) -> bool:
    """Whether a line simply succeeded or failed, and does not overrule any other line."""
    if line.get("kind") == "mark" or "settles" in line:
        return False
    # A key that has failed has a row of its own in status.
    outcome: str = line["outcome"]
    return outcome == "succeeded" or (outcome == "failed" and line["once_per"] != "key")
