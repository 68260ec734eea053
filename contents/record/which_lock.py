"""Which lock a step takes: the one that it names, its workload's, or one that it left out."""

from contextlib import suppress

from ..errors import BadSetting, NothingRan
from ..kube.client import Api
from ..kube.resources import NoSuchWorkload, controller_if_readable, get_controller
from ..settings.reading import task_name, workload_id
from ..settings.steps import TaskSettings
from ..step.access import WorkloadAccess
from ..text import Json, printable
from ..workloads.controller import Controller, labels_of
from ..workloads.workload import Workload
from .format import LOCK, NAMESPACE, OWNER, LeaseId, leases_of
from .history import TaskLine
from .lock import Record, history_text, read_record
from .search import lease_of, may_hold, read_leases, readable

# A workload's own labels. They are no annotations, which kubectl rollout undo would put back.
LOCK_LABEL, TASK_LABEL = "kubernetes-workloads/lock", "kubernetes-workloads/task"


def label(controller: Controller | None, key: str) -> str:
    """The name that a label gives, read as a setting is. It is blank if there is no such label."""
    if not controller or (value := labels_of(controller.manifest).get(key)) is None:
        return ""
    # A chart leaves it empty if a value is missing. To take that for no lock would be a guess.
    if not (name := task_name(value)):
        raise NothingRan(
            f"The label {key} of {controller.workload.id} is empty. Give it a name, or remove it."
        )
    return name


def lock_on(api: Api, workload: Workload, named: str, *, force: bool) -> tuple[str, str]:
    """The lock that the step names or else the label's, and then the label's alone."""
    labelled = ""
    with suppress(NoSuchWorkload):
        if workload.traits.api_version:
            label(controller := get_controller(api, workload), TASK_LABEL)
            labelled = label(controller, LOCK_LABEL)
    is_another = labelled and named not in ("", labelled) and not force
    if is_another and not read_record(api, LeaseId(workload.namespace, named, LOCK)).history.lines:
        raise NothingRan(
            f"lock: the label of {workload.id} names the lock {labelled}, but this step names "
            f"{named}, which has never been used. Clear it, or correct it. If you mean a second "
            "lock, turn on force in the first run or rollout that takes it."
        )
    return named or labelled, labelled


def leases_for(access: WorkloadAccess, settings: TaskSettings, *, force: bool) -> list[LeaseId]:
    api, workload, task, named = access.api, access.node.workload, settings.task, settings.lock
    lock, labelled = lock_on(api, workload, named, force=force)
    if named and named != labelled:
        return leases_of(task, workload, "", named)

    def read(manifest: Json) -> tuple[LeaseId, list[TaskLine]] | None:
        """The task's lines: all in its own and the label's Leases, and the workload's in others."""
        is_ours = may_hold(manifest, task, labelled) and labelled
        is_a_lock = manifest["metadata"]["labels"][OWNER] == LOCK
        is_mentioned = is_a_lock and not named and f'"{workload.id}"' in history_text(manifest)
        # A lock that cannot be read may be the one, but another workload's damage stops nothing.
        record = (is_ours or is_mentioned) and (Record.of if is_a_lock else readable)(manifest)
        if not isinstance(record, Record):
            return None
        lines = (each for each in record.history.task_lines if each.task == task)
        return lease_of(record), [each for each in lines if is_ours or each.workload == workload.id]

    found = filter(None, read_leases(api, workload.namespace, "" if labelled else f"={LOCK}", read))
    last_run = {lease: lines[-1].started for lease, lines in found if lines}
    if not named:
        by_lock = {lease.lock: started for lease, started in last_run.items() if lease.lock}
        is_shared = settings.scope == NAMESPACE and labelled not in by_lock
        has_run = f"{task} has run on {workload.id}"
        lock = _lock_left_out("" if is_shared else labelled, by_lock, has_run)
    unlocked = (lease.owner for lease in last_run if not lease.lock and lock == labelled)
    siblings = [each for each in unlocked if _has_label(api, each, lock)]
    return leases_of(task, workload, settings.scope, lock, siblings)


def _lock_left_out(labelled: str, last_run: dict[str, str], has_run: str) -> str:
    """last_run has the time of the task's last line under each lock."""
    others = sorted(lock for lock in last_run if lock != labelled)
    if all(last_run[each] < last_run.get(labelled, "") for each in others):
        return labelled
    if len(others) == 1 and not labelled:
        return others[0]
    locks = f"lock{'s' * (len(others) > 1)} {', '.join(others)}"
    but = f", but its label names {labelled}" if labelled else ""
    raise NothingRan(printable(f"lock: name one. {has_run} under the {locks}{but}."))


def _has_label(api: Api, workload: str, lock: str) -> bool:
    with suppress(BadSetting, NothingRan):
        return label(controller_if_readable(api, workload_id(workload)), LOCK_LABEL) == lock
    return False
