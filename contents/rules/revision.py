"""Which revision is current. Only the controller knows: pod ages are wrong after a rollback."""

import json
from collections.abc import Callable

from ..errors import NothingRan
from ..pod import whole_number
from ..schema import Json
from ..text import digest
from .controller import Controller, labels_of
from .not_yet import NotYet

NUMBER = "deployment.kubernetes.io/revision"
HASH = "pod-template-hash"


def current_revision(controller: Controller) -> str:
    """The value of the revision label that the newest pods have, or will have."""
    read = _READERS[controller.workload.kind]
    if revision := controller.has_seen_its_spec and read(controller):
        return revision
    raise NotYet(f"{controller.workload.id} to start its newest revision")


def _of_deployment(deployment: Controller) -> str | None:
    # With Recreate, or when paused, the number stays behind although the spec has been seen.
    for replica_set in deployment.revisions:
        is_numbered_alike = revision_number(replica_set) == revision_number(deployment.manifest)
        template = _without_hash(replica_set["spec"]["template"])
        if is_numbered_alike and template == _without_hash(deployment.template):
            return labels_of(replica_set).get(HASH)
    if deployment.spec.get("paused"):
        raise NothingRan(
            f"{deployment.workload.id} is paused with a changed template, so it has no current "
            "revision. Resume it with kubectl rollout resume, or undo the change."
        )
    return None


def _of_daemon_set(daemon_set: Controller) -> str | None:
    newest = max(daemon_set.revisions, key=lambda each: each["revision"], default={})
    return labels_of(newest).get("controller-revision-hash")


_READERS: dict[str, Callable[[Controller], str | None]] = {
    "Deployment": _of_deployment,
    "StatefulSet": lambda stateful_set: stateful_set.status.get("updateRevision"),
    "DaemonSet": _of_daemon_set,
    "Rollout": lambda rollout: rollout.status.get("currentPodHash"),
    "CronJob": lambda cron_job: digest(json.dumps(cron_job.template, sort_keys=True), length=10),
}


def revision_number(manifest: Json) -> int:
    return whole_number((manifest["metadata"].get("annotations") or {}).get(NUMBER))


def _without_hash(template: Json) -> Json:
    labels = {key: value for key, value in labels_of(template).items() if key != HASH}
    return {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}
