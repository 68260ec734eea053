"""Which workload a pod belongs to, and which of its replicas is the best place to run a job."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from .pod import Container, Pod

HASH_LABELS = {"Deployment": "pod-template-hash", "Rollout": "rollouts-pod-template-hash"}
REVISION_LABELS = (*HASH_LABELS.values(), "controller-revision-hash")
# On the pods that the run step makes. Its value names their Lease.
ONE_OFF = "kubernetes-workloads/one-off"
MINUTES_PER_DAY = 24 * 60
_NUMBERED_NAME = re.compile(r"(.+)-([0-9]{1,18})")


class Workload(NamedTuple):
    namespace: str
    kind: str
    name: str

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.kind.lower()}/{self.name}"


class Health(IntEnum):
    READY = 0
    RUNNING = 1
    LEAVING = 2
    DOWN = 3


class PodContainer(NamedTuple):
    """One container of one pod: what Rundeck will see as a node."""

    workload: Workload
    pod: Pod
    container: Container

    @property
    def health(self) -> Health:
        if self.container.state != "running":
            return Health.DOWN
        # A pod reports running and ready for as long as it takes to shut down.
        if self.pod.deleting:
            return Health.LEAVING
        return Health.READY if self.pod.ready else Health.RUNNING

    @property
    def status(self) -> str | None:
        problem = self.pod.problem
        return problem.reason if problem else self.container.state or self.pod.phase

    @property
    def revision(self) -> str | None:
        return revision_of(self.pod)


class Numbering(NamedTuple):
    """Where a replica stands in its group."""

    number: int
    group_size: int
    run_once: bool


def revision_of(pod: Pod) -> str | None:
    return next((pod.labels[key] for key in REVISION_LABELS if key in pod.labels), None)


def has_finished(pod: Pod) -> bool:
    return pod.phase in ("Succeeded", "Failed")


def workload_of(pod: Pod) -> Workload:
    return Workload(pod.namespace, *_kind_and_name(pod))


def _kind_and_name(pod: Pod) -> tuple[str, str]:
    owner = pod.owner
    if owner is None:
        return "Pod", pod.name
    for kind, label in HASH_LABELS.items():
        if label in pod.labels and owner.name.endswith(suffix := f"-{pod.labels[label]}"):
            return kind, owner.name.removesuffix(suffix)
    if owner.kind == "ReplicationController" and (name := pod.labels.get("deploymentconfig")):
        return "DeploymentConfig", name
    if owner.kind == "Job" and (name := _cron_job_name(owner.name, pod)):
        return "CronJob", name
    if owner.kind == "Node":
        return "StaticPod", pod.name.removesuffix(f"-{owner.name}")
    return owner.kind, owner.name


def _cron_job_name(job: str, pod: Pod) -> str | None:
    """A CronJob ends each Job's name with its scheduled time, in minutes since 1970."""
    if not (match := _NUMBERED_NAME.fullmatch(job)):
        return None
    delay = pod.created.timestamp() / 60 - int(match[2])
    return match[1] if -MINUTES_PER_DAY <= delay <= 30 * MINUTES_PER_DAY else None


def containers_of(pods: Iterable[Pod]) -> Iterator[PodContainer]:
    for pod in pods:
        if ONE_OFF in pod.labels:
            continue
        workload = workload_of(pod)
        for container in pod.containers:
            yield PodContainer(workload, pod, container)


def is_kept(member: PodContainer, *, running: bool, main_container_only: bool) -> bool:
    if main_container_only and not member.container.main:
        return False
    if member.container.state == "terminated":
        return False
    if running:
        return (member.status or "").lower() == "running"
    return not has_finished(member.pod)


def best_first(replicas: list[PodContainer]) -> list[PodContainer]:
    """Order one workload's replicas so that the first is the best place to run a job."""
    revision_began: dict[str | None, float] = {}
    for member in sorted(replicas, key=lambda member: member.pod.created):
        revision_began.setdefault(member.revision, member.pod.created.timestamp())

    def rank(member: PodContainer) -> tuple[object, ...]:
        kind, pod = member.workload.kind, member.pod
        # Mid-rollout, the old pods have the old migrations and are about to be killed.
        newest_revision = -revision_began[member.revision] if kind == "Deployment" else 0
        ordinal = ordinal_of(pod) if kind == "StatefulSet" else 0
        # A scale-down removes the newest pods first, so the oldest keeps its index longest.
        return member.health, newest_revision, ordinal, pod.created, pod.name

    return sorted(replicas, key=rank)


def ordinal_of(pod: Pod) -> float:
    match = _NUMBERED_NAME.fullmatch(pod.name)
    return int(match[2]) if match else float("inf")


def group_of(container: str, *, main_container_only: bool) -> str:
    """Name the part of a workload that is numbered together."""
    # A rollout may rename the main container, which must not make a second index 1.
    return "" if main_container_only else container


def number_all(replicas: list[PodContainer], *, main_container_only: bool) -> list[Numbering]:
    """Number each group of one cluster's replicas from 1. The result is in the order given."""
    workloads = defaultdict(list)
    for member in replicas:
        workloads[member.workload].append(member)

    found = {}
    for members in workloads.values():
        ranked = best_first(members)
        best_main = next((each for each in ranked if each.container.main), None)
        groups = defaultdict(list)
        for member in ranked:
            name = group_of(member.container.name, main_container_only=main_container_only)
            groups[name].append(member)
        for group in groups.values():
            for number, member in enumerate(group, 1):
                found[id(member)] = Numbering(number, len(group), run_once=member is best_main)
    return [found[id(member)] for member in replicas]
