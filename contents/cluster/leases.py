"""The Lease that is a task's lock and its history, so that one write changes both."""

from datetime import datetime, timezone
from typing import NamedTuple

from ..api.client import Api
from ..api.errors import NotFound
from ..api.paging import list_all
from ..api.resource import Resource
from ..rules.history import Attempt, Task, decode, encode
from ..schema import Json
from ..workload import Workload

LEASES = Resource("coordination.k8s.io/v1", "Lease")
HISTORY = "kubernetes-workloads/history"
OWNER = "kubernetes-workloads/owner"
MANAGED_BY = "app.kubernetes.io/managed-by"
RENEW_SECONDS = 10
SILENCE_SECONDS = 30


class Record(NamedTuple):
    """A Lease as it was read. Its manifest is empty if there was none."""

    manifest: Json
    task: str
    attempts: list[Attempt]

    @property
    def version(self) -> str | None:
        return self.manifest["metadata"]["resourceVersion"] if self.manifest else None

    def find(self, attempt: Attempt) -> Attempt | None:
        return next((each for each in self.attempts if each.id == attempt.id), None)


def read_record(api: Api, task: Task) -> Record:
    try:
        return _record(api.get(LEASES.at(task.namespace, task.lease_name)))
    except NotFound:
        return Record({}, task.name, [])


def create_record(api: Api, task: Task) -> Record:
    metadata = {
        "name": task.lease_name,
        "labels": {MANAGED_BY: "kubernetes-workloads", OWNER: task.owner_label},
        "annotations": {HISTORY: encode(task.name, [])},
    }
    manifest = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
    return _record(api.create(LEASES.at(task.namespace), manifest))


def swap_record(api: Api, seen: Record, attempts: list[Attempt]) -> Record:
    """Replace the record, unless it has changed since it was seen: that is a Conflict."""
    metadata = seen.manifest["metadata"]
    annotations = {**metadata["annotations"], HISTORY: encode(seen.task, attempts)}
    spec = {
        "holderIdentity": next((f"{a.by} ({a.id})" for a in attempts if a.holds_the_lock), None),
        "leaseDurationSeconds": SILENCE_SECONDS,
        # It makes each write a change. No step compares it with a clock.
        "renewTime": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    }
    manifest = {**seen.manifest, "metadata": {**metadata, "annotations": annotations}, "spec": spec}
    written = api.update(LEASES.at(metadata["namespace"], metadata["name"]), manifest)
    return Record(written, seen.task, attempts)


def records_of(api: Api, workload: Workload, task: str = "") -> list[Record]:
    """The workload's own tasks, and those of its whole namespace. A name narrows them."""
    tasks = [Task.of(task, workload, scope) for scope in ("workload", "namespace")]
    query = {"labelSelector": f"{OWNER} in ({','.join(each.owner_label for each in tasks)})"}
    wanted = [each.lease_name for each in tasks]
    leases = list_all(api, LEASES.at(workload.namespace), query, dict)
    return [_record(each) for each in leases if not task or each["metadata"]["name"] in wanted]


def _record(manifest: Json) -> Record:
    metadata = manifest["metadata"]
    text = (metadata.get("annotations") or {}).get(HISTORY, "")
    return Record(manifest, *decode(text, f"{metadata['namespace']}/{metadata['name']}"))
