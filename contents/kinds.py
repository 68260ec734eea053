"""All that is known about each kind of workload. To add a kind, add a row."""

from typing import NamedTuple

CHANGES = ("restart", "set-image", "undo")
SIZES = ("scale", "stop", "start")


class Kind(NamedTuple):
    name: str
    short_name: str = ""
    # Blank if the plugin never reads its controller, and so knows only its pods.
    api_version: str = ""
    # The kind of object in which the controller keeps its revisions.
    revisions_in: str = ""
    # The field of its status that names the current revision, if there is one.
    revision_field: str = ""
    # The label whose value ends the name of each of its ReplicaSets.
    hash_label: str = ""
    # The fields of its status that count the pods that are updated, and those that are available.
    counts: tuple[str, ...] = ()
    # The field of its status that says how many pods it wants, if its spec does not.
    size_field: str = ""
    # What the rollout step can do with it.
    actions: tuple[str, ...] = ()
    # Whether include_idle lists it. A cluster need not have a custom kind at all.
    is_built_in: bool = True
    # Whether each pod has a lasting name, and data of its own.
    numbers_its_pods: bool = False
    # Whether its pods come from Jobs, and end by themselves.
    runs_jobs: bool = False
    # Whether it takes over any pod that has its labels and no controller.
    adopts_pods: bool = False

    @property
    def rolls_out(self) -> bool:
        return bool(self.counts)


DEPLOYMENT = Kind(
    *("Deployment", "deploy", "apps/v1"),
    revisions_in="ReplicaSet",
    hash_label="pod-template-hash",
    counts=("updatedReplicas", "availableReplicas"),
    actions=("wait", *CHANGES, *SIZES),
)
KINDS = (
    DEPLOYMENT,
    Kind(
        *("StatefulSet", "sts", "apps/v1"),
        revisions_in="ControllerRevision",
        revision_field="updateRevision",
        counts=("updatedReplicas", "readyReplicas"),
        actions=("wait", *CHANGES, *SIZES),
        numbers_its_pods=True,
    ),
    Kind(
        *("DaemonSet", "ds", "apps/v1"),
        revisions_in="ControllerRevision",
        counts=("updatedNumberScheduled", "numberAvailable"),
        size_field="desiredNumberScheduled",
        actions=("wait", *CHANGES),
        adopts_pods=True,
    ),
    Kind(
        *("Rollout", "ro", "argoproj.io/v1alpha1"),
        revisions_in="ReplicaSet",
        revision_field="currentPodHash",
        hash_label="rollouts-pod-template-hash",
        counts=("updatedReplicas", "availableReplicas"),
        actions=("wait",),
        is_built_in=False,
    ),
    Kind("CronJob", "cj", "batch/v1", actions=("set-image", "stop", "start"), runs_jobs=True),
    Kind("Pod", "po"),
    Kind("Job"),
)
_BY_NAME = {kind.name: kind for kind in KINDS}
SPELLINGS = {
    spelling: kind.name
    for kind in KINDS
    for spelling in (kind.name.lower(), f"{kind.name.lower()}s", kind.short_name)
    if spelling
}


def kind_named(name: str) -> Kind:
    """Anything may own pods, so a name that has no row is a kind of which nothing is known."""
    return _BY_NAME.get(name) or Kind(name)
