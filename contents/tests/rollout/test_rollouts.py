"""Which revision is current, and whether its rollout is done."""

import pytest

from contents.errors import NothingRan
from contents.rollout.progress import check_rolled_out
from contents.workloads.controller import Controller, current_revision
from contents.workloads.not_yet import NotYet
from contents.workloads.pod import read_pod
from contents.workloads.workload import Workload

from ..controllers import controller, pod_of, replica_set
from ..pods import make_pod

OLD, NEW = replica_set(revision="old"), replica_set(revision="new", image="app:2", number=2)


def of_kind(kind, manifest, *revisions):
    return Controller(Workload("prod", kind, "web"), manifest, revisions)


def daemon_revision(name, number):
    return {
        "metadata": {"uid": name, "labels": {"controller-revision-hash": name}},
        "revision": number,
    }


def outcome(rule, *arguments, **options):
    try:
        return rule(*arguments, **options) or "done"
    except (NotYet, NothingRan) as answer:
        return f"{type(answer).__name__}: {answer}"


def referring(generation):
    """An Argo Rollout whose template is a Deployment's, of which it has seen generation 1."""
    status = {"currentPodHash": "h", "workloadObservedGeneration": "1"}
    made = controller(status=status, template=None, workloadRef={"name": "web"})
    made["metadata"]["annotations"]["rollout.argoproj.io/workload-generation"] = generation
    return of_kind("Rollout", made)


REVISIONS = {
    "mid-rollout": (of_kind("Deployment", controller(image="app:2", number=2), OLD, NEW), "new"),
    "rolled back": (
        of_kind("Deployment", controller(number=3), replica_set(revision="old", number=3), NEW),
        "old",
    ),
    "the spec is not seen yet": (of_kind("Deployment", controller(generation=2), OLD), "NotYet"),
    "Recreate, while old pods go": (
        of_kind("Deployment", controller(image="app:2"), OLD),
        "NotYet",
    ),
    "paused": (of_kind("Deployment", controller(paused=True), OLD), "old"),
    "paused and changed": (
        of_kind("Deployment", controller(image="app:2", paused=True), OLD),
        "NothingRan: prod/deployment/web is paused",
    ),
    "StatefulSet": (of_kind("StatefulSet", controller(status={"updateRevision": "w-2"})), "w-2"),
    "DaemonSet": (
        of_kind("DaemonSet", controller(), daemon_revision("b", 10), daemon_revision("a", 9)),
        "b",
    ),
    "Argo": (
        of_kind("Rollout", controller(status={"currentPodHash": "h", "observedGeneration": "1"})),
        "h",
    ),
    "Argo, by reference": (referring("1"), "h"),
    "Argo, behind its reference": (referring("2"), "NotYet"),
    "Argo, behind": (
        of_kind("Rollout", controller(generation=2, status={"currentPodHash": "h"})),
        "NotYet",
    ),
}


@pytest.mark.parametrize(("given", "expected"), REVISIONS.values(), ids=REVISIONS)
def test_the_current_revision(given, expected):
    assert outcome(current_revision, given).startswith(expected)


def deployment(updated, available, total, **status):
    counts = {"updatedReplicas": updated, "availableReplicas": available, "replicas": total}
    made = controller(image="app:2", number=2, replicas=1, status=counts | status)
    return of_kind("Deployment", made, OLD, NEW)


PAST_DEADLINE = [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]
OVER_QUOTA = [{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: small"}]
UP, UNREADY = pod_of("n", revision="new"), pod_of("n", revision="new", ready=False)
ROLLOUTS = {
    "done": (deployment(1, 1, 1), [UP], "done"),
    "an evicted pod": (
        deployment(1, 1, 1),
        [UP, pod_of("o", revision="old", phase="Failed")],
        "done",
    ),
    "over quota": (deployment(0, 0, 0, conditions=OVER_QUOTA), [], "updated): exceeded quota"),
    "only the old pod is available": (
        deployment(1, 1, 2),
        [UNREADY, pod_of("o", revision="old")],
        "0 of 1 pods available): the pod n runs, but is not ready",
    ),
    "an old pod is leaving": (
        deployment(1, 1, 1),
        [UP, pod_of("o", revision="old", deleting=True)],
        "1 old pod left): the pod o is being deleted",
    ),
    "given up": (deployment(1, 0, 1, conditions=PAST_DEADLINE), [UNREADY], "Stuck: The rollout"),
}


@pytest.mark.parametrize(("given", "pods", "expected"), ROLLOUTS.values(), ids=ROLLOUTS)
def test_a_deployments_rollout(given, pods, expected):
    assert expected in outcome(check_rolled_out, given, [read_pod(pod) for pod in pods])


@pytest.mark.parametrize(("partition", "expected"), [(1, "done"), (0, "its partition keeps")])
def test_a_partition(partition, expected):
    status = {"updateRevision": "b", "updatedReplicas": 1, "readyReplicas": 2, "replicas": 2}
    strategy = {"rollingUpdate": {"partition": 1}}
    given = of_kind("StatefulSet", controller(replicas=2, status=status, updateStrategy=strategy))
    pods = [
        read_pod(
            make_pod(f"web-{n}", owner="StatefulSet/web", labels={"controller-revision-hash": r})
        )
        for n, r in enumerate("ab")
    ]
    assert expected in outcome(check_rolled_out, given, pods, partition=partition)


def stateful_set(pods, status=(), **spec):
    counts = dict.fromkeys(
        ("updatedReplicas", "readyReplicas", "availableReplicas", "replicas"), len(pods)
    )
    made = controller(
        replicas=len(pods), status=counts | {"updateRevision": "new"} | dict(status), **spec
    )
    listed = [
        make_pod(
            name,
            owner="StatefulSet/web",
            labels={"controller-revision-hash": revision},
            ready=ready,
        )
        for name, revision, ready in pods
    ]
    return of_kind("StatefulSet", made), listed


def argo(**status):
    counts = dict.fromkeys(("updatedReplicas", "availableReplicas", "replicas"), 1)
    made = controller(
        replicas=1, status=counts | {"currentPodHash": "new", "stableRS": "new"} | status
    )
    return of_kind("Rollout", made, NEW), [UP]


def timed_out(replica_set):
    message = f'ReplicaSet "{replica_set}" has timed out progressing.'
    return deployment(1, 0, 1, conditions=[PAST_DEADLINE[0] | {"message": message}]), [UNREADY]


FROM_ONE = {"ordinals": {"start": 1}, "updateStrategy": {"rollingUpdate": {"partition": 1}}}
TRUTHS = {
    "not ready for long enough": (
        stateful_set([("web-0", "new", True)], {"availableReplicas": 0}, minReadySeconds=20),
        "0 of 1 pods available",
    ),
    "ordinals from 1": (
        stateful_set(
            [("web-1", "old", True), ("web-2", "new", True)], {"updatedReplicas": 1}, **FROM_ONE
        ),
        "done",
    ),
    "an older broken pod": (
        stateful_set([("web-0", "bad", False)], {"updatedReplicas": 0}),
        "kubectl -n prod delete pod web-0",
    ),
    "Argo, healthy": (argo(phase="Healthy"), "done"),
    "Argo, not promoted": (argo(phase="Healthy", stableRS="old"), "NotYet"),
    "Argo, progressing": (argo(phase="Progressing"), "NotYet"),
    "Argo, paused": (argo(phase="Paused"), "NotYet"),
    "Argo, degraded": (argo(phase="Degraded"), "Stuck"),
    "its own deadline": (timed_out("web-new"), "Stuck"),
    "the last rollout's deadline": (timed_out("web-bad"), "NotYet"),
}


@pytest.mark.parametrize(("given", "expected"), TRUTHS.values(), ids=TRUTHS)
def test_rolled_out_is_true(given, expected):
    made, pods = given
    assert expected in outcome(
        check_rolled_out, made, list(map(read_pod, pods)), partition=made.partition
    )


@pytest.mark.parametrize(
    ("reason", "revision", "expected"),
    [
        ("ImagePullBackOff", "new", "Stuck"),
        ("CreateContainerConfigError", "new", "Stuck"),
        ("ContainerCreating", "new", "NotYet"),
        ("CrashLoopBackOff", "old", "NotYet"),
    ],
)
def test_fail_fast(reason, revision, expected):
    pod = pod_of("n", revision=revision, ready=False)
    pod["status"]["containerStatuses"][0]["state"] = {"waiting": {"reason": reason}}
    assert outcome(
        check_rolled_out, deployment(1, 0, 1), [read_pod(pod)], fail_fast=True
    ).startswith(expected)
    assert outcome(check_rolled_out, deployment(1, 0, 1), [read_pod(pod)]).startswith("NotYet")


@pytest.mark.parametrize(
    ("memory", "expected"),
    [("1073741824", "old"), ("1024Mi", "old"), ("1073741824000m", "old"), ("1G", "NotYet")],
)
def test_templates_are_compared_by_meaning(memory, expected):
    made, current = controller(), replica_set(revision="old")
    for each, amount in ((made, "1Gi"), (current, memory)):
        each["spec"]["template"]["spec"]["containers"][0]["resources"] = {
            "limits": {"memory": amount}
        }
    current["spec"]["template"]["metadata"]["creationTimestamp"] = None
    assert outcome(current_revision, of_kind("Deployment", made, current)).startswith(expected)
