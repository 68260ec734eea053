"""Which lock a step takes: the one that it names, its workload's, or one that it left out."""

from contextlib import suppress

from ..errors import BadSetting, NothingRan
from ..kube.client import Api
from ..kube.controller import Controller, labels_of
from ..kube.resources import NoSuchWorkload, controller_if_readable, get_controller
from ..settings.reading import task_name, workload_id
from ..settings.steps import TaskSettings
from ..step.access import WorkloadAccess
from ..text import Json, printable
from ..workload import Workload
from .format import LOCK, NAMESPACE, OWNER, LeaseId, leases_of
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
            labelled = label(get_controller(api, workload), LOCK_LABEL)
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
    if settings.scope == NAMESPACE:
        lock = ""
    # By each other lock, when it last ran on this workload. And when it last ran under this one.
    elsewhere: dict[str, str] = {}
    here, unlocked = [""], set()

    def read(manifest: Json) -> None:
        is_a_lock = manifest["metadata"]["labels"][OWNER] == LOCK
        is_ours = lock and may_hold(manifest, task, lock)
        if is_a_lock and not named and (is_ours or workload.id in history_text(manifest)):
            history = Record.of(manifest).history
            for each in (each for each in history.task_lines if each.task == task):
                if is_ours:
                    here.append(each.started)
                elif each.workload == workload.id:
                    elsewhere[history.lock] = each.started
        elif is_ours and not is_a_lock and isinstance(record := readable(manifest), Record):
            unlocked.add(lease_of(record).owner if record.history.task == task else "")

    read_leases(api, workload.namespace, "" if lock else f"={LOCK}", read)
    siblings = [each for each in unlocked if _has_label(api, each, lock)]
    if not elsewhere or max(here) > max(elsewhere.values()):
        return leases_of(task, workload, settings.scope, lock, siblings)
    if lock or len(elsewhere) > 1:
        locks = f"lock{'s' * (len(elsewhere) > 1)} {', '.join(sorted(elsewhere))}"
        but = f", but its label names {lock}" if lock else ""
        raise NothingRan(
            printable(f"lock: name one. {task} has run on {workload.id} under the {locks}{but}.")
        )
    return leases_of(task, workload, "", elsewhere.popitem()[0])


def _has_label(api: Api, workload: str, lock: str) -> bool:
    with suppress(BadSetting, NothingRan):
        return label(controller_if_readable(api, workload_id(workload)), LOCK_LABEL) == lock
    return False
