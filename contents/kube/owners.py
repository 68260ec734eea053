"""Which workload owns a pod.

A pod's own fields usually tell. Where they leave doubt, the cluster is asked about the ReplicaSet
or the Job that stands between the pod and its workload.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial

from ..deadline import gather
from ..errors import log
from ..text import Json
from ..workloads.controller import Controller, number_of
from ..workloads.pod import HASH, Owner, Pod, read_owner
from ..workloads.workload import (
    DEPLOYMENT,
    Kind,
    Workload,
    has_finished,
    is_one_off,
    kind_named,
    qualified,
    workload_of,
)
from .client import Api, Query
from .errors import ApiError, Resource, is_refusal
from .paging import METADATA_ONLY, list_all

# What the cluster has said about each ReplicaSet or Job: its revision number, and the object that
# owns it. The key is its namespace, kind and name.
Answers = dict[tuple[str, str, str], tuple[int, Owner | None]]


class Ownership:
    """Some pods, and the workloads that own them. The run step's one-off pods belong to none."""

    def __init__(self, api: Api, pods: Iterable[Pod]) -> None:
        self._api = api
        self._pods = [pod for pod in pods if not is_one_off(pod)]
        self._by_name = _by_workload(self._pods)
        self._through = cache(self._owned_through)

    def pods_of(self, workload: Workload, controller: Controller | None = None) -> list[Pod]:
        """The workload's pods. If its controller is given, that must come with its revisions.

        Only the controller's UID tells its pods from those of a deleted workload of the same name.
        That takes more requests and rights, so a caller with no controller goes by the name, as the
        node source does.
        """
        if controller:
            uids = {controller.uid, *(each["metadata"]["uid"] for each in controller.revisions)}
            return [pod for pod in self._pods if pod.owner and pod.owner.uid in uids]
        indirect = self._through(workload.namespace, workload.traits)
        return [*self._by_name.get(workload.id, ()), *indirect.get(workload.id, ())]

    def _owned_through(self, namespace: str, kind: Kind) -> dict[str, list[Pod]]:
        """Ask the cluster who owns the Jobs or ReplicaSets whose names do not tell.

        The result has their pods under each workload's id. Only the sort of object through which
        this kind of workload owns its pods is asked about.
        """
        if not kind.owns_pods_through:
            return {}
        in_doubt = [
            pod
            for pod in self._pods
            if pod.namespace == namespace and workload_of(pod).kind == kind.owns_pods_through
        ]
        return _by_workload(with_owners(self._api, in_doubt, past=kind.runs_jobs))


def _by_workload(pods: list[Pod]) -> dict[str, list[Pod]]:
    found = defaultdict(list)
    for pod in pods:
        found[workload_of(pod).id].append(pod)
    return found


def with_owners(api: Api, pods: list[Pod], at_once: int = 1, *, past: bool = False) -> list[Pod]:
    """Add what only a pod's ReplicaSet or Job knows: its revision number, and its workload.

    The cluster is asked only where the pods leave doubt. Pods that have finished are asked about
    only with past.
    """
    asked_about = pods if past else [pod for pod in pods if not has_finished(pod)]
    tasks = {
        f"{each.plural} in {each.namespace} of {api.server}": partial(_ask, api, each, query)
        for each, query in _questions(asked_about).items()
    }
    if not tasks:
        return pods
    answers = dict(pair for found in gather(tasks, api.deadline, at_once) for pair in found.items())
    return [_with_answer(pod, answers) for pod in pods]


def _questions(pods: list[Pod]) -> dict[Resource, Query]:
    revisions, jobs = defaultdict(set), defaultdict(set)
    for pod in {(pod.namespace, pod.owner): pod for pod in pods if pod.owner}.values():
        workload = workload_of(pod)
        if workload.kind == "Job":
            jobs[pod.namespace].add(workload.name)
        elif workload.kind in (DEPLOYMENT.name, "ReplicaSet") and HASH in pod.labels:
            revisions[workload].add(pod.labels[HASH])
    hashes: dict[str, set[str]] = defaultdict(set)
    for workload, own in revisions.items():
        if len(own) > 1 or workload.kind == "ReplicaSet":
            hashes[workload.namespace] |= own
    questions: dict[Resource, Query] = {}
    for namespace, own in hashes.items():
        selector = f"{HASH} in ({','.join(sorted(own))})"
        questions[Resource("apps/v1", "ReplicaSet", namespace)] = {"labelSelector": selector}
    for namespace, (name, *others) in jobs.items():
        selector = "" if others else f"metadata.name={name}"
        questions[Resource("batch/v1", "Job", namespace)] = {"fieldSelector": selector}
    return questions


def _ask(api: Api, resource: Resource, query: Query) -> Answers:
    def read(item: Json) -> tuple[tuple[str, str, str], tuple[int, Owner | None]]:
        key = resource.namespace, resource.kind, item["metadata"]["name"]
        return key, (number_of(item), read_owner(item))

    try:
        return dict(list_all(api, resource, query, read, METADATA_ONLY))
    except ApiError as error:
        if not is_refusal(error):
            raise
    # A Job that cannot be read needs no warning. Its pods are listed with the Job as their
    # workload, which is true, although a CronJob may own that Job.
    if resource.kind == "ReplicaSet":
        log.warning(
            "A Deployment has pods of several revisions, and the newest is guessed from their "
            'ages, which is wrong in a rollback. Grant "list" on "replicasets" to make it certain.'
        )
    return {}


def _with_answer(pod: Pod, answers: Answers) -> Pod:
    if not (pod.owner and (found := answers.get((pod.namespace, pod.owner.kind, pod.owner.name)))):
        return pod
    number, parent = found
    through = parent and kind_named(qualified(parent.kind, parent.group)).owns_pods_through
    owner = parent if through == workload_of(pod).kind else pod.owner
    return pod._replace(generation=number or pod.generation, owner=owner)
