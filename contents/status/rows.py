"""Make the rows of status, from the records and the labels in a namespace or a whole cluster."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

from ..deadline import gather
from ..errors import log
from ..kube.client import Api
from ..record.decision import Work
from ..record.format import LOCK, OWNER, LeaseId, Unreadable, leases_of
from ..record.history import History, Run, TaskLine
from ..record.lock import Record, history_text
from ..record.search import lease_of, may_hold, owners_for, through_leases
from ..text import Json
from ..workloads.images import digests_in, names_its_code
from ..workloads.pod import Pod
from ..workloads.workload import Workload
from . import state
from .lookup import About, Lookup
from .skimming import Skimmed
from .state import DAMAGED, DONE, GONE, PENDING, RUNNING, UNKNOWN, Row

IS_GONE = "the workload is gone"


class Wanted(NamedTuple):
    """Which rows to show. A blank field allows any value."""

    task: str = ""
    lock: str = ""
    key: str = ""
    workload: Workload | None = None


def rows_of(lookup: Lookup, wanted: Wanted) -> list[Row]:
    def use(leases: Iterator[Json]) -> list[Row]:
        found = {
            name: _Namespace(name, lookup, wanted).rows(its)
            for name, its in groupby(leases, lambda each: each["metadata"]["namespace"])
        }
        others = [lookup.namespace] if wanted.workload else lookup.with_a_task
        found |= {
            each: _Namespace(each, lookup, wanted).rows(()) for each in others if each not in found
        }
        return list(chain(*found.values()))

    # If the workload's label names a lock, other workloads' records may count for it, so all Leases
    # are read.
    named = wanted.workload
    owners = owners_for(named) if named and not lookup.about(named.id).lock else ""
    return through_leases(lookup.api, lookup.namespace, owners, use)


class _Namespace:
    """The rows of one namespace.

    To save memory, a Lease is kept only if a later row may need it.
    """

    def __init__(self, name: str, lookup: Lookup, wanted: Wanted) -> None:
        self._name, self._lookup, self._wanted = name, lookup, wanted
        self._named = wanted.workload.id if wanted.workload else ""
        self._kept: dict[LeaseId, Skimmed] = {}
        # The text of each history that cannot be read, under the name of its Lease.
        self._damaged: dict[str, str] = {}
        # For each pair of a task and a lock, the workloads whose label names that lock, and that
        # ran the task before they had the label.
        self._siblings: dict[tuple[str, str], list[str]] = defaultdict(list)
        # For each pair of a task and a workload, the newest line in each Lease that may give the
        # pair a row.
        self._newest: dict[tuple[str, str], dict[LeaseId, TaskLine]] = defaultdict(dict)
        # Further rows: one for each key that has failed, by its line's id, and one for each label
        # that cannot be used, by its workload.
        self._more: dict[str, Row] = {}

    def rows(self, leases: Iterable[Json]) -> list[Row]:
        rows = [row for each in leases for row in self._read(each)]
        expected = [self._named] if self._named else self._lookup.with_a_task.get(self._name, [])
        for workload in expected:
            self._expect(workload)
        found = [
            (lease, row)
            for lines in self._newest.values()
            for lease, last in lines.items()
            if not self._has_moved(lease, last, lines)
            for row in self._row_for(lease, last)
        ]
        # A workload that is gone gets no row if another workload has the same task in the same
        # Lease.
        live = {(lease, row.task) for lease, row in found if row.remark != IS_GONE}
        rows += (row for its, row in found if row.remark != IS_GONE or (its, row.task) not in live)
        shown = {row.line.id for row in rows if row.line}
        return rows + [row for id, row in self._more.items() if id not in shown]

    def _has_moved(self, lease: LeaseId, last: TaskLine, lines: dict[LeaseId, TaskLine]) -> bool:
        """Whether the task's runs now go to another Lease, so that this Lease gives it no row.

        A Lease with no lock is superseded once the task has run under any lock. A lock is
        superseded once the task has a newer line under the lock in the workload's label, unless its
        own last run is under way or unknown.
        """
        if len(lines) == 1 or not lease.lock:
            return any(each.lock for each in lines if each != lease)
        labelled = lines.get(lease._replace(name=self._about(last.workload).lock))
        is_open = last.is_unknown or last.holds_the_lock
        return labelled is not None and labelled.started > last.started and not is_open

    def _read(self, manifest: Json) -> list[Row]:
        metadata, wanted = manifest["metadata"], self._wanted
        if not may_hold(manifest, wanted.task, wanted.lock):
            return []
        try:
            skimmed = Skimmed(self._lookup.api, manifest)
        except Unreadable as damage:
            self._damaged[metadata["name"]] = history_text(manifest)
            row = Row(f"{self._name}/lease/{metadata['name']}", "", "", DAMAGED, remark=str(damage))
            return [row] if metadata["labels"][OWNER] == LOCK or not wanted.lock else []
        if not (lines := skimmed.record.history.task_lines):
            return []
        self._kept[lease := lease_of(skimmed.record)] = skimmed
        for each in lines:
            self._newest[each.task, each.workload][lease] = each
        if lease.lock or not lease.owner:
            return []

        task, workload = lease.name, lease.owner
        if lock := self._about(workload).lock:
            self._siblings[task, lock].append(workload)
            self._add(LeaseId(self._name, lock, LOCK), replace(lines[-1], workload=workload))
        if workload == self._named or any(each.lock for each in self._newest[task, workload]):
            return []
        rows = self._row_for(lease, self._newest[task, workload].pop(lease))
        del self._kept[lease]
        return rows

    def _expect(self, workload: str) -> None:
        """Add rows for tasks that a workload has not run itself.

        They are the task in the workload's label and, if the user has named this workload, any task
        that it shares or that was asked for.
        """
        wanted, about = self._wanted, self._about(workload)
        tasks, lock = [about.task], about.lock
        if self._named:
            # A task that is shared counts for a workload that has never run it.
            shared = (
                a for its, a in self._kept.items() if (its.lock if wanted.lock else not its.owner)
            )
            tasks += [
                wanted.task,
                *(line.task for each in shared for line in each.history.task_lines),
            ]
            lock = wanted.lock or lock
        for task in filter(None, dict.fromkeys(tasks)):
            untried = Run(task=task, once_per="revision", once_for="", workload=workload)
            if lock:
                self._add(LeaseId(self._name, lock, LOCK), untried)
            elif (task, workload) not in self._newest:
                is_shared = LeaseId(self._name, task, "") in self._kept
                self._add(LeaseId(self._name, task, "" if is_shared else workload), untried)

    def _add(self, lease: LeaseId, last: TaskLine) -> None:
        """Give a workload a row for a Lease, in which it may have no line of its own."""
        lines = self._histories([lease])[0].task_lines
        if others := [each for each in lines if each.task == last.task]:
            last = replace(others[-1], workload=last.workload, container="")
        elif lease.lock and last.once_per == "revision":
            # The task has not run under this lock yet. Assume that its job leaves once_per blank,
            # which under a lock means image, unless the image has no version to go by.
            image = state.image_now(self._about(last.workload).controller, last.container)
            last = replace(last, once_per="image") if names_its_code(image) else last
        self._newest[last.task, last.workload].setdefault(lease, last)

    def _row_for(self, lease: LeaseId, last: TaskLine) -> list[Row]:
        wanted, row = self._wanted, Row(last.workload, last.task, lease.lock, DAMAGED)
        is_by_a_key = not wanted.key or last.once_per == "key"
        is_of_the_task = wanted.task == last.task or (not wanted.task and is_by_a_key)
        is_elsewhere = wanted.lock not in ("", lease.lock) or self._named not in ("", row.workload)
        if is_elsewhere or not is_of_the_task:
            return []
        about, leases = self._about(row.workload), [lease]
        if lease.lock and about.workload:
            siblings = self._siblings[row.task, row.lock] if about.lock == row.lock else ()
            leases = leases_of(row.task, about.workload, "", row.lock, siblings)
        if self._is_damaged(leases, row.task):
            return [row._replace(remark="a record that counts for it cannot be read")]
        if not wanted.key:
            self._more |= state.failed_keys(row, partial(self._histories, leases))
        return [self._decided(row, about, last, leases)]

    def _is_damaged(self, leases: list[LeaseId], task: str) -> bool:
        """Whether a record that may count for the task cannot be read.

        That includes a damaged lock whose text mentions the task, since a task with no lock may
        have run under that lock since.
        """
        mention = f'"task": *{re.escape(json.dumps(task))}'
        return any(
            name in [each.lease_name for each in leases]
            or (name.startswith(LOCK) and not leases[0].lock and re.search(mention, text))
            for name, text in self._damaged.items()
        )

    def _decided(self, row: Row, about: About, last: TaskLine, leases: list[LeaseId]) -> Row:
        key, controller = self._wanted.key, about.controller
        if controller and last.once_per == "revision" and not key:
            controller = self._lookup.with_revision(controller)
        row = row._replace(image=state.image_now(controller, last.container))
        work = state.work_now(self._histories(leases)[0], last, controller, row.image)
        histories = self._histories(leases, work := Work.for_key(row.task, key) if key else work)
        row = state.decided(row, work, histories, last)

        records = [self._kept[each] for each in leases if each in self._kept]
        silent = [each.record.silent_since for each in records if each.history.holder]
        if about.is_gone:
            shown = row.state if row.state in (UNKNOWN, RUNNING) else GONE
            return row._replace(state=shown, remark=IS_GONE)
        if row.state == RUNNING and any(silent):
            return row._replace(remark=f"its step has been silent since {max(silent)}")
        if row.state == DONE and work.recorded_content(histories):
            digests = digests_in(self._lookup.pods(about), last.container, work.name)
            if new := work.new_content(digests, histories):
                # The task may have succeeded with that digest under another name of the image, in a
                # line that skimming has left out.
                new = work.new_content(digests, [each.whole() for each in records])
            if new:
                remark = f"its image is now {new[0][:19]}, which the task has not run in"
                return row._replace(state=PENDING, line=None, remark=remark)
        return row

    def _about(self, workload: str) -> About:
        if (about := self._lookup.about(workload)).trouble and self._named in ("", workload):
            self._more[workload] = Row(workload, "", "", DAMAGED, remark=about.trouble)
        return about

    def _histories(self, leases: list[LeaseId], work: Work | None = None) -> list[History]:
        return [
            self._kept[each].history_for(work) if each in self._kept else Record.blank(each).history
            for each in leases
        ]


def task_states(
    api: Api, namespaces: Iterable[str], pods: Callable[[], list[Pod]], at_once: int
) -> dict[str, dict[str, str]]:
    """For include_tasks: by workload, the state of each task, with the most urgent state first."""
    tasks = {
        f"tasks in {name or 'all namespaces'} of {api.server}": partial(
            rows_of, Lookup(api, name, pods=pods), Wanted()
        )
        for name in namespaces
    }
    rows = chain(*gather(tasks, api.deadline, at_once))
    states: dict[str, dict[str, str]] = {}
    for row in sorted(rows, key=lambda row: state.STATES.index(row.state)):
        if row.task:
            states.setdefault(row.workload, {}).setdefault(row.task, row.state)
        else:
            log.warning("%s Nodes show no state from it.", row.remark)
    return states
