"""Pods as the API server lists them."""

from datetime import datetime, timedelta, timezone

BEGINNING = datetime(2026, 1, 5, 8, tzinfo=timezone.utc)


def at(minute):
    return (BEGINNING + timedelta(minutes=minute)).strftime("%Y-%m-%dT%H:%M:%SZ")


def make_pod(
    name="solo",
    *,
    namespace="prod",
    owner=None,
    deployment=None,
    revision="7f4b",
    labels=None,
    annotations=None,
    containers=("app",),
    created=0,
    states=None,
    phase="Running",
    ready=True,
    conditions=None,
    deleting=False,
):
    """A healthy pod, unless told otherwise. An owner is written [GROUP/VERSION/]Kind/name."""
    labels = dict(labels or {})
    if deployment:
        owner, labels["pod-template-hash"] = f"ReplicaSet/{deployment}-{revision}", revision
    metadata = {"name": name, "namespace": namespace, "creationTimestamp": at(created)}
    metadata |= {"labels": labels, "annotations": annotations or {}}
    if owner:
        *api_version, kind, owner_name = owner.split("/")
        metadata["ownerReferences"] = [
            {"kind": kind, "name": owner_name, "uid": f"uid-{owner_name}", "controller": True}
            | ({"apiVersion": "/".join(api_version)} if api_version else {})
        ]
    if deleting:
        metadata["deletionTimestamp"] = at(created + 1)
    if conditions is None:
        conditions = [{"type": "Ready", "status": "True"}]
        if not ready:
            conditions = [{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {
            "nodeName": "worker-1",
            "containers": [{"name": each, "image": f"{each}:1"} for each in containers],
        },
        "status": {
            "phase": phase,
            "podIP": "10.0.0.1",
            "hostIP": "192.0.2.1",
            "conditions": conditions,
            "containerStatuses": [
                {
                    "name": each,
                    "containerID": f"containerd://{each}",
                    "state": {(states or {}).get(each, "running"): {"startedAt": at(created)}},
                }
                for each in containers
            ],
        },
    }


def web(name, **details):
    return make_pod(name, deployment="web", **details)


def replicas(deployment, count=3, **details):
    return [make_pod(f"{deployment}-{n}", deployment=deployment, **details) for n in range(count)]


def page(pods=(), token=None, kind="PodList"):
    metadata = {"continue": token, "resourceVersion": "1"}
    return {"kind": kind, "apiVersion": "v1", "metadata": metadata, "items": list(pods)}
