"""Read a history without its old routine lines, which are slow to parse and rarely decide."""

import re
from itertools import count

from ..kube.client import Api
from ..record.decision import Work
from ..record.history import History
from ..record.lock import Record, history_text
from ..record.search import as_it_stands
from ..text import Json
from ..workloads.images import is_same_code

# A run or a change with a known outcome, exactly as the plugin writes it in either format. Any
# other line stays, and so do any damage and a key that failed. "(a|)" is quicker than "(a)?".
_ROUTINE = re.compile(
    r"""(\{"id":"TEXT","once_per":"(?:(key)|(?!key")TEXT)","occasion":"(TEXT)"
    ,"started":"TEXT","by":"TEXT","execution":"TEXT","first_execution":"TEXT"
    ,"link":"TEXT","workload":"(TEXT)"
    (?:,"revision":"TEXT"|) (?:,"pod":"TEXT"|) (?:,"container":"TEXT"|) (?:,"image":"(TEXT)"|)
    (?:,"one_off":(?:false|true)|) ,"outcome":"(?:succeeded|(?(2)(?!)|failed))"
    (?:,"exit_code":NUMBER|) (?:,"seconds":NUMBER|) (?:,"task":"(TEXT)"|) (,"kind":"rollout"|)
    (?:,"note":"TEXT"|) (?:,"shell":"TEXT"|) (?:,"digest":"TEXT"|) \}(?:,|$))
    """.replace("TEXT", r"[\ !\#-\[\]-~]*").replace("NUMBER", "(?:0|[1-9][0-9]*|null)"),
    re.VERBOSE,
)


class Skimmed:
    """A record with the newest line of each task and workload, and with more once that matters."""

    def __init__(self, api: Api, manifest: Json) -> None:
        runs, *rest = history_text(manifest).partition("]")
        parts = _ROUTINE.split(runs)
        between, lines, _, once_for, workloads, images, tasks, kinds = (
            parts[n::8] for n in range(8)
        )
        newest = dict(zip(zip(tasks, workloads, kinds, strict=True), count()))
        self._api, self._left_out = api, list(zip(tasks, once_for, images, strict=True))
        for position in sorted(newest.values(), reverse=True):
            between[position] += lines[position]
            del self._left_out[position]
        self.record = Record.of(manifest, "".join([*between, *rest]))
        # With what its holder's pod shows.
        self.history = as_it_stands(api, self.record)
        self._checked: set[Work] = set()
        for line in self.record.history.task_lines:
            self.history_for(Work.of(line))

    def history_for(self, work: Work | None) -> History:
        """The history, with every line that may count for this work."""
        if not work or work in self._checked:
            return self.history
        is_lacking = any(
            once_for in work.digests or (work.image and is_same_code(image or "", work.image))
            for task, once_for, image in self._left_out
            # The history of a single task does not repeat its name.
            if task in (None, work.task)
        )
        self._checked.add(work)
        return self.whole() if is_lacking else self.history

    def whole(self) -> History:
        if self._left_out:
            self._left_out = []
            self.history = as_it_stands(self._api, Record.of(self.record.manifest))
        return self.history
