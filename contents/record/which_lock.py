"""Which lock a step takes, and so which Leases it reads and writes.

A lock that the step names comes first. Next is the lock in its workload's label. A step that has
neither takes the lock under which its task has run on that workload before, if there is one.
"""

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

# These are labels on the workload itself. Annotations would not do, because kubectl rollout undo
# replaces a Deployment's annotations with those of an old revision.
LOCK_LABEL, TASK_LABEL = "kubernetes-workloads/lock", "kubernetes-workloads/task"


def label(controller: Controller | None, key: str) -> str:
    """The name of the lock or task in a workload's label, or a blank if it has no such label."""
    if not controller or (value := labels_of(controller.manifest).get(key)) is None:
        return ""
    # A Helm chart leaves a label empty if a value is missing, so an empty label may be a mistake.
    if not (name := task_name(value)):
        raise NothingRan(
            f"The label {key} of {controller.workload.id} is empty. Give it a name, or remove it."
        )
    return name


def labelled_lock(api: Api, workload: Workload, named: str, *, force: bool) -> str:
    """The lock in the workload's label, or a blank. named is the step's own lock setting.

    A step that names another lock, which has never been used, has probably misspelt it.
    """
    labelled = ""
    with suppress(NoSuchWorkload):
        if workload.traits.api_version:
            controller = get_controller(api, workload)
            label(controller, TASK_LABEL)  # This refuses a task label that is empty.
            labelled = label(controller, LOCK_LABEL)
    is_another = labelled and named not in ("", labelled) and not force
    if is_another and not read_record(api, LeaseId(workload.namespace, named, LOCK)).history.lines:
        raise NothingRan(
            f"lock: the label of {workload.id} names the lock {labelled}, but this step names "
            f"{named}, which has never been used. Clear it, or correct it. If you mean a second "
            "lock, turn on force in the first run or rollout that takes it."
        )
    return labelled


def leases_for(access: WorkloadAccess, settings: TaskSettings, *, force: bool) -> list[LeaseId]:
    """The Lease that the step writes to, and after it the others whose runs count."""
    api, workload, task, named = access.api, access.node.workload, settings.task, settings.lock
    labelled = labelled_lock(api, workload, named, force=force)
    if named and named != labelled:
        return leases_of(task, workload, "", named)

    last_runs = _last_runs(api, workload, settings, labelled)
    lock = named or _lock_left_out(workload, settings, labelled, last_runs)
    # Other workloads with the same label may have run the task before they had a lock.
    unlocked = [lease.owner for lease in last_runs if not lease.lock]
    siblings = [each for each in unlocked if lock == labelled and _has_label(api, each, lock)]
    return leases_of(task, workload, settings.scope, lock, siblings)


def _last_runs(
    api: Api, workload: Workload, settings: TaskSettings, labelled: str
) -> dict[LeaseId, str]:
    """When the task last ran or was marked, in each Lease that could decide which lock to take."""
    task = settings.task

    def read(manifest: Json) -> tuple[LeaseId, list[TaskLine]] | None:
        is_a_lock = manifest["metadata"]["labels"][OWNER] == LOCK
        # In the lock that the label names, and in the task's Leases that have no lock, the lines of
        # every workload count.
        is_shared = bool(labelled) and may_hold(manifest, task, labelled)
        # In any other lock, only this workload's own lines count.
        may_have_been_used = is_a_lock and f'"{workload.id}"' in history_text(manifest)
        if not (is_shared or (may_have_been_used and not settings.lock)):
            return None
        # A damaged lock stops the step, since it may be the lock to take. A damaged Lease with no
        # lock is passed over, since it may be that of an unrelated workload.
        record = Record.of(manifest) if is_a_lock else readable(manifest)
        if not isinstance(record, Record):
            return None
        return lease_of(record), [
            line
            for line in record.history.task_lines
            if line.task == task and (is_shared or line.workload == workload.id)
        ]

    owners = "" if labelled else f"={LOCK}"
    found = filter(None, read_leases(api, workload.namespace, owners, read))
    return {lease: lines[-1].started for lease, lines in found if lines}


def _lock_left_out(
    workload: Workload, settings: TaskSettings, labelled: str, last_runs: dict[LeaseId, str]
) -> str:
    """The lock for a step that names none. A blank means that it runs with no lock."""
    last_run_under = {lease.lock: started for lease, started in last_runs.items() if lease.lock}
    # With scope=namespace, the label's lock applies only once the task has run under that lock.
    if settings.scope == NAMESPACE and labelled not in last_run_under:
        labelled = ""
    others = sorted(lock for lock in last_run_under if lock != labelled)
    if all(last_run_under[other] < last_run_under.get(labelled, "") for other in others):
        return labelled
    if len(others) == 1 and not labelled:
        return others[0]
    locks = "locks" if len(others) > 1 else "lock"
    but = f", but its label names {labelled}" if labelled else ""
    raise NothingRan(
        printable(
            f"lock: name one. {settings.task} has run on {workload.id} under the {locks} "
            f"{', '.join(others)}{but}."
        )
    )


def _has_label(api: Api, workload: str, lock: str) -> bool:
    with suppress(BadSetting, NothingRan):
        return label(controller_if_readable(api, workload_id(workload)), LOCK_LABEL) == lock
    return False
