"""Which pods are numbered together, and in what order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..settings.source import Selection
from ..workloads.pod import Pod, whole_number
from ..workloads.workload import IDLE, Health, PodContainer, Workload, ordinal_of

# Knative's number for a revision. Each revision is a Deployment, and an old one may have the
# youngest pods, so their ages do not tell which is newest.
KNATIVE_GENERATION = "serving.knative.dev/configurationGeneration"


class LabelGroup(NamedTuple):
    """Pods of one namespace that share a label of group_by, which is written key=value."""

    namespace: str
    label: str

    @property
    def name(self) -> str:
        return self.label.partition("=")[2]

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.label}"


Group = Workload | LabelGroup


class Rank(NamedTuple):
    """How good a pod is for running a job.

    The lowest is best, and the first differing field decides.
    """

    health: Health
    # Newer revisions come first. In a rollout, the old pods have the old migrations and are about
    # to be deleted.
    revisions_behind: int
    workload_age: tuple[int, int]
    ordinal: float
    # A scale-down removes the newest pods first, so the oldest keeps its index longest.
    created: int
    name: str


class Numbering(NamedTuple):
    group: Group
    number: int
    pod_count: int
    # Whether this is the best pod of all in its group. If an operator's workload runs several apps,
    # each app is numbered by itself, so number 1 alone does not show that.
    is_best: bool


def group_label(pod: Pod, keys: Sequence[str]) -> str:
    """The first label of group_by that the pod has, as key=value, or a blank if it has none."""
    for key in keys:
        if value := pod.labels.get(key):
            return f"{key}={value}"
    return ""


def group_of(replica: PodContainer, keys: Sequence[str]) -> Group:
    label = group_label(replica.pod, keys)
    return LabelGroup(replica.pod.namespace, label) if label else replica.workload


def revisions_behind(pods: Iterable[Pod]) -> dict[str | None, int]:
    """For each revision of one workload, count the newer revisions that have pods."""
    generation: dict[str | None, int] = {}
    began: dict[str | None, int] = {}
    for pod in pods:
        generation[pod.revision] = max(pod.generation, generation.get(pod.revision, 0))
        began[pod.revision] = min(pod.created, began.get(pod.revision, pod.created))
    # If the cluster gives revisions no number, a revision is taken to be as old as its oldest pod.
    newest_first = sorted({(generation[each], began[each]) for each in began}, reverse=True)
    behind = {age: position for position, age in enumerate(newest_first)}
    return {each: behind[generation[each], began[each]] for each in began}


def ranked(replicas: Iterable[PodContainer]) -> list[tuple[Rank, PodContainer]]:
    """The containers of one workload, or of one group of group_by, from the best to the worst."""
    by_workload, found = defaultdict(list), []
    for replica in replicas:
        by_workload[replica.workload].append(replica)
    for workload, own in by_workload.items():
        pods, by_ordinal = [replica.pod for replica in own], workload.traits.has_ordinals
        behind, age = revisions_behind(pods), _age(pods) if len(by_workload) > 1 else (0, 0)
        for replica, pod in zip(own, pods, strict=True):
            revision, ordinal = (0, ordinal_of(pod)) if by_ordinal else (behind[pod.revision], 0)
            rank = Rank(replica.health, revision, age, ordinal, pod.created, pod.name)
            found.append((rank, replica))
    return sorted(found, key=lambda pair: pair[0])


def best_first(replicas: Iterable[PodContainer]) -> list[PodContainer]:
    return [replica for _, replica in ranked(replicas)]


def _age(pods: list[Pod]) -> tuple[int, int]:
    generation = max(whole_number(pod.labels.get(KNATIVE_GENERATION)) for pod in pods)
    return -generation, -min(pod.created for pod in pods)


def by_group(
    replicas: Iterable[PodContainer], keys: Sequence[str]
) -> dict[Group, list[PodContainer]]:
    groups = defaultdict(list)
    for replica in replicas:
        groups[group_of(replica, keys)].append(replica)
    return groups


def best_pods(replicas: Iterable[PodContainer]) -> list[PodContainer]:
    """One container of each pod, from the best pod to the worst.

    A pod is ranked by its main container. If that is not among the containers, the pod comes last.
    """
    speakers = {}
    for replica in replicas:
        if replica.is_main or id(replica.pod) not in speakers:
            speakers[id(replica.pod)] = replica
    return sorted(best_first(speakers.values()), key=lambda replica: not replica.is_main)


def number_all(replicas: list[PodContainer], selection: Selection) -> list[Numbering]:
    """Number the pods of one cluster.

    The result has a Numbering for each container, in the same order.
    """
    found = {}
    for group, own in by_group(replicas, selection.group_by).items():
        in_order, by_app = best_pods(own), defaultdict(list)
        is_joined = (
            selection.main_container_only
            or isinstance(group, LabelGroup)
            or group.traits.is_one_app
        )
        for replica in in_order:
            by_app["" if is_joined else replica.app].append(replica.pod)
        for pods in by_app.values():
            pod_count, templates = sum(pod.phase != IDLE for pod in pods), 0
            for position, pod in enumerate(pods, 1):
                is_best = pod is in_order[0].pod
                if pod.phase == IDLE:
                    found[id(pod)] = Numbering(group, position, 0, is_best)
                    templates += 1
                else:
                    # An idle workload's template is not a pod, so the pods' numbers leave it out.
                    found[id(pod)] = Numbering(group, position - templates, pod_count, is_best)
    return [found[id(replica.pod)] for replica in replicas]
