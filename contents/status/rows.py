"""Find every task that the Leases of a namespace, or of a whole cluster, tell of."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, count
from typing import NamedTuple

from ..errors import BadSetting, log
from ..kube.client import Api
from ..kube.controller import Controller, number_of
from ..kube.errors import NotFound, Resource
from ..kube.images import is_same_code
from ..kube.paging import list_all
from ..kube.resources import NoSuchWorkload, get_controller, with_revisions
from ..record.decision import Work
from ..record.format import LOCK, OWNER, LeaseId, Unreadable
from ..record.history import History, Run, TaskLine
from ..record.lock import Record, history_text
from ..record.search import as_it_stands, lease_of, may_hold, owners_for, read_leases
from ..settings.reading import workload_id
from ..source.attributes import Attributes, of_tasks
from ..text import Json
from ..workload import Workload
from . import state
from .state import Row, TaskStatus

# A run or a change with a known outcome, exactly as the plugin writes it in either format. Any
# other line stays, and so does any damage. "(a|)" is quicker than "(a)?".
_ROUTINE = re.compile(
    r"""(\{"id":"TEXT","once_per":"TEXT","occasion":"(TEXT)","started":"TEXT","by":"TEXT"
    ,"execution":"TEXT","first_execution":"TEXT","link":"TEXT","workload":"(TEXT)"
    (?:,"revision":"TEXT"|) (?:,"pod":"TEXT"|) (?:,"container":"TEXT"|) (?:,"image":"(TEXT)"|)
    (?:,"one_off":(?:false|true)|) ,"outcome":"(?:succeeded|failed)"
    (?:,"exit_code":NUMBER|) (?:,"seconds":NUMBER|) (?:,"task":"(TEXT)"|) (,"kind":"rollout"|)
    (?:,"note":"TEXT"|) (?:,"shell":"TEXT"|) \}(?:,|$))
    """.replace("TEXT", r"[\ !\#-\[\]-~]*").replace("NUMBER", "(?:0|[1-9][0-9]*|null)"),
    re.VERBOSE,
)


class ByName:
    """Look up controllers one by one."""

    def __init__(self, api: Api) -> None:
        self._api = api

    def find(self, workload: Workload, *, needs_revision: bool) -> Controller | None:
        try:
            controller = get_controller(self._api, workload)
        except NoSuchWorkload:
            return None
        return with_revisions(self._api, controller) if needs_revision else controller


class FromLists(ByName):
    """Look them up in one list of each kind. As text, that takes a tenth of the memory."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._controllers: dict[str, dict[tuple[str, str], str]] = {}
        self._newest: dict[str, dict[str, tuple[int, str]]] = {}

    def find(self, workload: Workload, *, needs_revision: bool) -> Controller | None:
        kind = workload.traits
        if kind.name not in self._controllers:
            self._controllers[kind.name] = self._list_controllers(kind.api_version, kind.name)
        if not (text := self._controllers[kind.name].get((workload.namespace, workload.name))):
            return None
        controller = Controller(workload, json.loads(text))
        if not (needs_revision and kind.revisions_in) or kind.revision_field:
            return controller
        if kind.revisions_in not in self._newest:
            self._newest[kind.revisions_in] = self._list_newest(kind.revisions_in)
        newest = self._newest[kind.revisions_in].get(controller.uid)
        return controller._replace(revisions=(json.loads(newest[1]),) if newest else ())

    def _list_controllers(self, api_version: str, kind: str) -> dict[tuple[str, str], str]:
        def read(item: Json) -> tuple[tuple[str, str], str]:
            return (item["metadata"]["namespace"], item["metadata"]["name"]), _as_text(item)

        try:
            return dict(list_all(self._api, Resource(api_version, kind, self._namespace), {}, read))
        except NotFound:  # The cluster no longer has this custom kind.
            return {}

    def _list_newest(self, kind: str) -> dict[str, tuple[int, str]]:
        newest: dict[str, tuple[int, str]] = {}

        def read(item: Json) -> None:
            for owner in item["metadata"].get("ownerReferences") or ():
                if (number := number_of(item)) >= newest.get(owner["uid"], (0, ""))[0]:
                    newest[owner["uid"]] = number, _as_text(item)

        list_all(self._api, Resource("apps/v1", kind, self._namespace), {}, read)
        return newest


def _as_text(item: Json) -> str:
    item["metadata"].pop("managedFields", None)
    return json.dumps(item)


class Wanted(NamedTuple):
    """Which rows to show. A blank field allows any value."""

    task: str = ""
    lock: str = ""
    key: str = ""
    workload: Workload | None = None


class _Read(NamedTuple):
    record: Record
    # With what its holder's pod shows.
    history: History
    statuses: list[TaskStatus]


class TaskStates:
    def __init__(self, api: Api, controllers: ByName, wanted: Wanted) -> None:
        self._api, self._controllers, self._wanted = api, controllers, wanted
        # By namespace and task.
        self._under_a_lock: dict[tuple[str, str], list[TaskStatus]] = {}
        # By namespace: the text of each lock's history that cannot be read.
        self._damaged_locks: dict[str, list[str]] = {}

    def rows(self, namespace: str) -> list[Row]:
        """Leases are listed by name, so each lock-* is read before the task-* that it overrules."""
        task, lock, _, workload = self._wanted
        untried: list[TaskStatus] = []
        if workload and task and lock:
            untried = self._statuses_in(Record.blank(LeaseId(namespace, lock, LOCK))).statuses
            self._under_a_lock[namespace, task] = [*untried]
        owners = owners_for(workload) if workload else ""
        found = [*chain(*read_leases(self._api, namespace, owners, self._read))] or [*untried]
        return [each if isinstance(each, Row) else each.decided() for each in found]

    def _read(self, manifest: Json) -> list[Row | TaskStatus]:
        metadata, wanted = manifest["metadata"], self._wanted
        if not may_hold(manifest, wanted.task, wanted.lock):
            return []
        namespace, is_a_lock = metadata["namespace"], metadata["labels"][OWNER] == LOCK
        is_shown = is_a_lock or not wanted.lock
        try:
            read = self._skim(manifest, is_shown=is_shown)
        except Unreadable as damage:
            if is_a_lock:
                self._damaged_locks.setdefault(namespace, []).append(history_text(manifest))
            name = f"{namespace}/lease/{metadata['name']}"
            return [Row(name, "", "", state.DAMAGED, remark=str(damage))] if is_shown else []
        return self._still_to_show(read, namespace)

    def _still_to_show(self, read: _Read, namespace: str) -> list[Row | TaskStatus]:
        """A task's own record has no rows where the task has since run under a lock."""
        record, history, statuses = read
        # A lock's history has no task of its own, and so finds nothing here.
        for later in self._under_a_lock.get((namespace, history.task), ()):
            if lease_of(record).owner in ("", later.row.workload):
                later.consider_older(history)
                statuses = [each for each in statuses if each.row.workload != later.row.workload]
        # A workload that is gone is no news where another has taken over its task.
        live = {each.row.task for each in statuses if not each.is_gone}
        statuses = [each for each in statuses if not each.is_gone or each.row.task not in live]
        damaged = self._damaged_locks.get(namespace, ()) if history.task else ()
        if any(re.search(f'"task": *{re.escape(json.dumps(history.task))}', t) for t in damaged):
            remark = "it has since run under a lock, whose record cannot be read"
            return [each.row._replace(state=state.DAMAGED, remark=remark) for each in statuses]
        for each in statuses if history.lock else ():
            self._under_a_lock.setdefault((namespace, each.row.task), []).append(each)
        return list(statuses)

    def _skim(self, manifest: Json, *, is_shown: bool) -> _Read:
        """Parse all of a history only if what was left out may matter."""
        skimmed = Skimmed(history_text(manifest))
        read = self._statuses_in(Record.of(manifest, skimmed.text), is_shown=is_shown)
        later = self._under_a_lock.get((manifest["metadata"]["namespace"], read.history.task), ())
        works = [each.work for each in (*read.statuses, *later)]
        if skimmed.may_lack_a_line_of([*works, *map(Work.of, read.record.history.task_lines)]):
            return self._statuses_in(Record.of(manifest), is_shown=is_shown)
        return read

    def _statuses_in(self, record: Record, *, is_shown: bool = True) -> _Read:
        history = as_it_stands(self._api, record)
        return _Read(record, history, list(self._statuses(record, history)) if is_shown else [])

    def _statuses(self, record: Record, history: History) -> Iterator[TaskStatus]:
        wanted = self._wanted
        lines = record.history.task_lines
        newest = {(each.task, each.workload): each for each in lines}
        if wanted.workload:
            own = wanted.workload.id
            # A task that is shared counts for a workload that has never run it.
            if wanted.lock or not history.lock:
                for last in {each.task: each for each in lines}.values():
                    newest.setdefault((last.task, own), replace(last, workload=own, container=""))
            if wanted.lock and wanted.task:
                # Its runs from before the lock, and the lock's other tasks, may decide its state.
                untried = Run(task=wanted.task, once_per="image", once_for="", workload=own)
                newest.setdefault((wanted.task, own), untried)
            newest = {key: last for key, last in newest.items() if last.workload == own}
        for last in newest.values():
            is_by_a_key = not wanted.key or last.once_per == "key"
            if wanted.task == last.task or (not wanted.task and is_by_a_key):
                yield self._status(history, last, record.silent_since)

    def _status(self, history: History, last: TaskLine, silent_since: str) -> TaskStatus:
        controller, is_gone = None, False
        try:
            if (workload := workload_id(last.workload)).traits.api_version:
                by_revision = last.once_per == "revision" and not self._wanted.key
                controller = self._controllers.find(workload, needs_revision=by_revision)
                is_gone = not controller
        except BadSetting:
            is_gone = True
        status = TaskStatus.about(history, last, controller, self._wanted.key)
        return status._replace(is_gone=is_gone, silent_since=silent_since)


def task_attributes(api: Api, namespaces: Iterable[str]) -> dict[str, Attributes]:
    """The attributes by workload. Few controllers have a task, so each is read by name."""
    rows = [row for each in namespaces for row in TaskStates(api, ByName(api), Wanted()).rows(each)]
    states: dict[str, dict[str, str]] = {}
    for row in sorted(rows, key=lambda row: state.STATES.index(row.state)):
        if row.state == state.DAMAGED and not row.task:
            log.warning("%s Nodes show no state from it.", row.remark)
        states.setdefault(row.workload, {}).setdefault(row.task, row.state)
    return {workload: of_tasks(tasks) for workload, tasks in states.items()}


class Skimmed:
    """A history's text without its old routine lines, which are slow to parse and rarely decide.

    The newest stays for each task and workload.
    """

    def __init__(self, text: str) -> None:
        runs, *rest = text.partition("]")
        parts = _ROUTINE.split(runs)
        between, lines, once_for, workloads, images, tasks, kinds = (parts[n::7] for n in range(7))
        newest = dict(zip(zip(tasks, workloads, kinds, strict=True), count()))
        self._left_out = list(zip(tasks, once_for, images, strict=True))
        for position in sorted(newest.values(), reverse=True):
            between[position] += lines[position]
            del self._left_out[position]
        self.text = "".join([*between, *rest])

    def may_lack_a_line_of(self, works: Iterable[Work]) -> bool:
        return any(
            once_for in work.digests or (work.image and is_same_code(image or "", work.image))
            for work in set(works)
            for task, once_for, image in self._left_out
            # The history of a single task does not repeat its name.
            if task in (None, work.task)
        )
