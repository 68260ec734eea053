"""Which workload a pod belongs to, and all that is known about each kind of workload."""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from .main_container import main_container
from .pod import HASH, ROLLOUT_HASH, Container, Owner, Pod

NEW_TEMPLATE = ("restart", "set-image", "undo")
NEW_SIZE = ("scale", "stop", "start")
# A label of the pods that the run step makes. Its value is the name of their Lease.
ONE_OFF = "kubernetes-workloads/one-off"
# A made-up phase, for a template that is listed in place of a workload's missing pods.
IDLE = "idle"
MINUTES_PER_DAY = 24 * 60
# A ReplicaSet's name is its Deployment's with a hash added. At this length, the end of the
# Deployment's name may have been cut off to make room.
LONGEST_NAME = 253
# Objects of these kinds make no pods, so they are not workloads. Tools such as vcluster make one of
# them the owner of unrelated pods.
PASSIVE_OWNERS = (
    *("Service", "ConfigMap", "Secret"),
    *("PersistentVolumeClaim", "ServiceAccount", "Namespace"),
)
_NUMBERED_NAME = re.compile(r"(.+)-([0-9]{1,18})")


class Kind(NamedTuple):
    name: str
    short_name: str = ""
    # It is blank for a kind whose objects the plugin never reads, and knows only by their pods.
    api_version: str = ""
    # The kind of object in which the controller keeps its revisions.
    revisions_in: str = ""
    # The field of the controller's status that names the current revision, if there is such a
    # field.
    revision_field: str = ""
    # The label whose value ends the name of each of its ReplicaSets.
    hash_label: str = ""
    # The two fields of the controller's status that count its updated pods and its available pods.
    counts: tuple[str, ...] = ()
    # The field of the controller's status that says how many pods it wants, if its spec does not.
    size_field: str = ""
    # The actions of the rollout step that apply to this kind.
    actions: tuple[str, ...] = ()
    # Whether every cluster has this kind. include_idle lists only those that are built in.
    is_built_in: bool = True
    # Whether each pod of this kind has a lasting name and data of its own, as in a StatefulSet.
    has_ordinals: bool = False
    # Whether its pods come from Jobs, and end by themselves.
    runs_jobs: bool = False
    # Whether the controller takes over any pod that has its labels and no owner.
    adopts_pods: bool = False
    # Whether all its pods run the same app. An operator's own kind may own a database and its
    # proxy.
    is_one_app: bool = True

    @property
    def rolls_out(self) -> bool:
        return bool(self.counts)

    @property
    def owns_pods_through(self) -> str:
        return "Job" if self.runs_jobs else "ReplicaSet" if self.hash_label else ""


DEPLOYMENT = Kind(
    "Deployment",
    "deploy",
    "apps/v1",
    revisions_in="ReplicaSet",
    hash_label=HASH,
    counts=("updatedReplicas", "availableReplicas"),
    actions=("wait", *NEW_TEMPLATE, *NEW_SIZE),
)
KINDS = (
    DEPLOYMENT,
    Kind(
        "StatefulSet",
        "sts",
        "apps/v1",
        revisions_in="ControllerRevision",
        revision_field="updateRevision",
        counts=("updatedReplicas", "readyReplicas"),
        actions=("wait", *NEW_TEMPLATE, *NEW_SIZE),
        has_ordinals=True,
    ),
    Kind(
        "DaemonSet",
        "ds",
        "apps/v1",
        revisions_in="ControllerRevision",
        counts=("updatedNumberScheduled", "numberAvailable"),
        size_field="desiredNumberScheduled",
        actions=("wait", *NEW_TEMPLATE),
        adopts_pods=True,
    ),
    Kind(
        "Rollout",
        "ro",
        "argoproj.io/v1alpha1",
        revisions_in="ReplicaSet",
        revision_field="currentPodHash",
        hash_label=ROLLOUT_HASH,
        counts=("updatedReplicas", "availableReplicas"),
        actions=("wait",),
        is_built_in=False,
    ),
    Kind("CronJob", "cj", "batch/v1", actions=("set-image", "stop", "start"), runs_jobs=True),
    # A Pod may own other pods, as a Spark driver does, and an operator may have its own kind called
    # Job. So the pods of these two kinds may run several apps.
    Kind("Pod", "po", is_one_app=False),
    Kind("Job", is_one_app=False),
)
_BY_NAME = {kind.name: kind for kind in KINDS} | {
    name: Kind(name)
    for name in ("ReplicaSet", "ReplicationController", "DeploymentConfig", "StaticPod")
}
SPELLINGS = {
    spelling: kind.name
    for kind in KINDS
    for spelling in (kind.name.lower(), f"{kind.name.lower()}s", kind.short_name)
    if spelling
}


def kind_named(name: str) -> Kind:
    """What is known about a kind.

    Any kind may own pods, so a name that is not in KINDS is no error.
    """
    if kind := _BY_NAME.get(name):
        return kind
    # A custom kind with the name of a known one, such as OpenKruise's StatefulSet, is assumed to
    # number its pods in the same way.
    if namesake := _BY_NAME.get(name.partition(".")[0]):
        return Kind(name, has_ordinals=namesake.has_ordinals)
    return Kind(name, is_one_app=False)


def qualified(kind: str, group: str) -> str:
    """Add the API group to a custom kind that has a known kind's name, to tell the two apart."""
    own_group = kind_named(kind).api_version.partition("/")[0]
    return f"{kind}.{group}" if own_group and group not in (own_group, "extensions", "") else kind


HASH_LABELS = {kind.name: kind.hash_label for kind in KINDS if kind.hash_label}


class Workload(NamedTuple):
    namespace: str
    kind: str
    name: str

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.kind.lower()}/{self.name}"

    @property
    def traits(self) -> Kind:
        return kind_named(self.kind)


class Health(IntEnum):
    READY = 0
    RUNNING = 1
    LEAVING = 2
    DOWN = 3
    IDLE = 4


class PodContainer(NamedTuple):
    """One container of one pod: what Rundeck will see as a node."""

    workload: Workload
    pod: Pod
    container: Container
    # The name of the pod's main container.
    app: str

    @property
    def is_main(self) -> bool:
        return self.container.name == self.app

    @property
    def is_running(self) -> bool:
        return self.container.state == "running"

    @property
    def where(self) -> str:
        """The pod's name for a message, with the container's if there is a choice."""
        if len(self.pod.containers) > 1 or not self.is_main:
            return f"the container {self.container.name} of {self.pod.name}"
        return self.pod.name

    @property
    def health(self) -> Health:
        if not self.is_running:
            return Health.IDLE if self.pod.phase == IDLE else Health.DOWN
        # A pod that is being deleted still reports that it is running and ready, so that is checked
        # first.
        if self.pod.deleting:
            return Health.LEAVING
        return Health.READY if self.pod.ready else Health.RUNNING

    @property
    def status(self) -> str | None:
        problem = self.pod.problem
        return problem.reason if problem else self.container.state or self.pod.phase


def has_finished(pod: Pod) -> bool:
    return pod.phase in ("Succeeded", "Failed")


def is_one_off(pod: Pod) -> bool:
    return ONE_OFF in pod.labels


def ordinal_of(pod: Pod) -> float:
    match = _NUMBERED_NAME.fullmatch(pod.name)
    return int(match[2]) if match else float("inf")


def workload_of(pod: Pod) -> Workload:
    """The pod's workload, as far as the pod itself tells.

    If its owner's name leaves doubt, this gives that owner. kube/owners.py can ask the cluster for
    more.
    """
    namespace, owner = pod.namespace, pod.owner
    match owner:
        case Owner("ReplicaSet", name) if len(name) < LONGEST_NAME:
            for kind, label in HASH_LABELS.items():
                if label in pod.labels and name.endswith(suffix := f"-{pod.labels[label]}"):
                    return Workload(namespace, kind, name.removesuffix(suffix))
        case Owner("ReplicationController", name) if "deploymentconfig" in pod.labels:
            if numbered := _NUMBERED_NAME.fullmatch(name):
                return Workload(namespace, "DeploymentConfig", numbered[1])
        case Owner("Job", name, group="batch" | "") if cron_job := _cron_job_name(name, pod):
            return Workload(namespace, "CronJob", cron_job)
        case Owner("Node", name, group=""):
            return Workload(namespace, "StaticPod", pod.name.removesuffix(f"-{name}"))
    if owner is None or (owner.kind in PASSIVE_OWNERS and not owner.group):
        return Workload(namespace, "Pod", pod.name)
    return Workload(namespace, qualified(owner.kind, owner.group), owner.name)


def _cron_job_name(job: str, pod: Pod) -> str | None:
    """The name of the CronJob that made this Job, or None if the Job's name does not show one.

    A CronJob ends each Job's name with its scheduled time, in minutes since 1970.
    """
    if not (match := _NUMBERED_NAME.fullmatch(job)):
        return None
    delay = pod.created / 60 - int(match[2])
    return match[1] if -MINUTES_PER_DAY <= delay <= 30 * MINUTES_PER_DAY else None


def containers_of(pods: Iterable[Pod]) -> Iterator[PodContainer]:
    for pod in pods:
        workload = workload_of(pod)
        app = main_container(pod, workload.name).name
        for container in pod.all_containers:
            yield PodContainer(workload, pod, container, app)


def containers_named(pods: Iterable[Pod], name: str) -> list[PodContainer]:
    """Each pod's container of this name. A blank name stands for the main container."""
    return [each for each in containers_of(pods) if each.container.name == (name or each.app)]
