"""Find Leases and read them, with what their pods show by now. Nothing here writes."""

from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from typing import TypeVar

from ..exec.one_off_status import has_ended, result_of, why_never_started
from ..kube.client import JSON, Api
from ..kube.paging import COMPACT, through_all
from ..kube.resources import find_pod
from ..step.outcome import Outcome, Result
from ..text import Json
from ..workloads.pod import Pod
from ..workloads.protobuf import Message
from ..workloads.workload import Workload
from .format import LOCK, NAMESPACE, OWNER, LeaseId, Unreadable
from .history import History, Run
from .lock import LEASES, Record

Value = TypeVar("Value")

# How many Leases are asked for at once. A Lease may take a quarter of a megabyte.
PAGE_SIZE = 50


def read_leases(
    api: Api, namespace: str, owners: str, read: Callable[[Json], Value]
) -> list[Value]:
    """Apply read to each of the plugin's Leases. A blank namespace stands for all namespaces.

    owners narrows them by their OWNER label. It is the end of a label selector, such as "=lock".
    """
    return through_leases(api, namespace, owners, lambda leases: list(map(read, leases)))


def through_leases(
    api: Api, namespace: str, owners: str, use: Callable[[Iterator[Json]], Value]
) -> Value:
    """Call use with the Leases. They are in order of namespace and name, so locks come first."""
    query = {
        "labelSelector": f"{OWNER},{OWNER}{owners}" if owners else OWNER,
        "limit": str(PAGE_SIZE),
    }
    # Protobuf is faster for many Leases, because JSON escapes every quote in a history. For the few
    # that one owner has, importing protobuf would take longer than it saves.
    accept = JSON if owners else COMPACT
    return through_all(api, LEASES.at(namespace), query, _as_json, accept, use)


def _as_json(lease: Json | Message) -> Json:
    if isinstance(lease, dict):
        return lease
    given, renewed = lease.metadata, lease.spec.renewTime.seconds
    metadata = {"name": given.name, "namespace": given.namespace}
    for name in ("labels", "annotations"):
        metadata[name] = {entry.key: entry.value for entry in getattr(given, name)}
    moment = datetime.fromtimestamp(renewed, timezone.utc).isoformat() if renewed else None
    return {"metadata": metadata, "spec": {"renewTime": moment}}


def owners_for(workload: Workload) -> str:
    """The owners argument of read_leases that finds every Lease with runs of this workload."""
    own = LeaseId(workload.namespace, "", workload.id).owner_label
    return f" in ({own},{NAMESPACE},{LOCK})"


def records_about(api: Api, workload: Workload) -> list[Record]:
    found = read_leases(api, workload.namespace, owners_for(workload), readable)
    return [each for each in found if isinstance(each, Record)]


def readable(manifest: Json) -> Record | Unreadable:
    try:
        return Record.of(manifest)
    except Unreadable as damage:
        # The error is made anew, since its traceback would keep the whole Lease in memory.
        return Unreadable(str(damage))


def lease_of(record: Record) -> LeaseId:
    history, metadata = record.history, record.manifest["metadata"]
    if history.lock:
        return LeaseId(metadata["namespace"], history.lock, LOCK)
    is_shared = metadata["labels"][OWNER] == NAMESPACE or not history.lines
    owner = "" if is_shared else history.lines[-1].workload
    return LeaseId(metadata["namespace"], history.task, owner)


def may_hold(manifest: Json, task: str, lock: str) -> bool:
    """Whether a Lease may have runs of this task and this lock, going by its name alone."""
    metadata = manifest["metadata"]
    if metadata["labels"][OWNER] == LOCK:
        return not lock or metadata["name"] == LeaseId("", lock, LOCK).lease_name
    return not task or metadata["name"].startswith(LeaseId("", task, "").lease_name[:-12])


def as_it_stands(api: Api, record: Record) -> History:
    """The history, with the outcome of a run under way as its pod shows it. Nothing is written."""
    history, is_silent = record.history, bool(record.silent_since)
    holder = history.holder
    if not (isinstance(holder, Run) and holder.pod and (holder.one_off or is_silent)):
        return history
    pod = find_pod(api, record.manifest["metadata"]["namespace"], holder.pod)
    return history.replacing(holder, _as_its_pod_shows(holder, pod, is_silent=is_silent))


def _as_its_pod_shows(holder: Run, pod: Pod | None, *, is_silent: bool) -> Run | None:
    """A run that is on record as under way, with the outcome that its pod shows by now.

    None means that the run's command never started.
    """
    if holder.outcome is Outcome.PREPARING:
        return None if is_silent else holder
    if holder.one_off and pod:
        if not has_ended(pod, holder.container):
            return holder
        if why_never_started(pod, holder.container):
            return None
        return holder.ended(result_of(pod, holder.container))
    container = pod.container(holder.container) if pod else None
    if is_silent and not (container and container.state == "running"):
        return holder.ended(Result(Outcome.DIED))
    return holder
