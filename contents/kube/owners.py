"""Ask about the ReplicaSets and Jobs that own pods, where the pods alone leave doubt."""

from collections import defaultdict
from functools import partial

from ..deadline import gather
from ..errors import log
from ..text import Json
from ..workloads.controller import number_of
from ..workloads.pod import HASH, Owner, Pod, read_owner
from ..workloads.workload import DEPLOYMENT, has_finished, kind_named, qualified, workload_of
from .client import Api, Query
from .errors import ApiError, Resource, is_refusal
from .paging import METADATA_ONLY, list_all

# By namespace, kind and name: an owner's revision number, and its own owner.
Answers = dict[tuple[str, str, str], tuple[int, Owner | None]]


def with_owners(api: Api, pods: list[Pod], at_once: int = 1, *, past: bool = False) -> list[Pod]:
    """Give pods their ReplicaSet's revision number, and the workload that a name does not tell.

    With past, that is also asked for pods that have finished.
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
    # A Job that cannot be read stays a workload of its own, which is true as far as it goes.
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
