"""Every attribute that a node has before the operator's mappings apply."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from ..text import as_text, items, sanitize
from ..workloads.pod import Labels
from ..workloads.workload import Health, PodContainer, Workload

Attributes = dict[str, str | int | bool | None]

DEFAULT_NAMES = frozenset(
    f"default:{name}"
    for name in (
        *("name", "namespace", "pod_id", "host_id", "host_name", "labels", "cluster"),
        *("container_name", "container_id", "image", "started_at", "main_container"),
        *("status", "status_message", "pod_status", "ready"),
        *("workload", "workload_kind", "workload_id", "revision_hash", "pod_count"),
        *("zone", "region", "node_pool", "group", "route", "route_error"),
    )
)
OUR_EXECUTOR: Attributes = {
    "node-executor": "kubernetes-workloads-executor",
    "file-copier": "kubernetes-workloads-copier",
}
# Without these attributes, a node that has the same name as the Rundeck server would run its steps
# on that server.
NEVER_ON_THE_SERVER: Attributes = {f"local-{key}": value for key, value in OUR_EXECUTOR.items()}
SIGNS = {"running": "\U0001f44d ", "waiting": "\u274c ", "ContainersNotReady": "\u274c "}
POOL_LABELS = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "karpenter.sh/nodepool",
)
# The icon and colour with which Rundeck's Nodes page marks a node that is not ready.
MARKS = {
    Health.RUNNING: ("fa-exclamation-triangle", "orange"),
    Health.LEAVING: ("fa-hourglass-end", "gray"),
    Health.DOWN: ("fa-times-circle", "red"),
    Health.IDLE: ("fa-pause-circle", "gray"),
}
# The icon and colour for a node whose workload has a task that is not done.
TASK_MARKS = {
    "unknown": ("fa-question-circle", "red"),
    "failed": ("fa-times-circle", "red"),
    "running": ("fa-spinner", "blue"),
    "pending": ("fa-clock", "orange"),
}
LABELS_LIMIT = 32_768


def of_container(
    replica: PodContainer, index: int, pod_count: int, *, run_once: bool, emoticon: bool
) -> Attributes:
    (workload, pod, container, app), health = replica, replica.health
    status, message = replica.status, pod.problem.message if pod.problem else None
    shown = SIGNS.get(status, "") + status if emoticon and status else status
    listed_labels, each_label = _of_labels(*pod.labels.items())
    node: Attributes = {
        "hostname": pod.ip,
        "description": sanitize(f"{shown}({message})") if message else shown,
        "status": shown,
        "terminated": False,  # A terminated container is never a node.
        "index": index,
        "run_once": run_once,
        "default:name": pod.name,
        "default:namespace": pod.namespace,
        "default:pod_id": pod.ip,
        "default:host_id": pod.host_ip,
        "default:host_name": pod.host_name,
        "default:labels": listed_labels,
        "default:container_name": container.name,
        "default:container_id": container.id,
        "default:image": container.image,
        "default:started_at": _utc(container.started),
        "default:main_container": container.name == app,
        "default:status": status,
        "default:status_message": message,
        "default:pod_status": pod.status,
        "default:ready": health is Health.READY,
        "default:workload": workload.name,
        "default:workload_kind": workload.kind,
        "default:workload_id": _id_of(workload),
        "default:revision_hash": pod.revision,
        "default:pod_count": pod_count,
    }
    node |= each_label
    if pod.annotations:
        node |= prefixed("annotations", pod.annotations)
    if health is not Health.READY:
        # A pod that fails its readiness probe still has the status Running, which would mislead
        # here.
        node["ui:status:text"] = "NotReady" if pod.status == "Running" else pod.status or status
        node["ui:status:icon"], node["ui:status:color"] = MARKS[health]
    return node


# Pods are listed by name, so the replicas of a workload come one after another. The small caches
# below let them share their attributes.
@lru_cache(maxsize=256)
def _of_labels(*pairs: tuple[str, str]) -> tuple[str, Attributes]:
    listed = ",".join([f"{key}:{value}" for key, value in pairs])
    return listed[:LABELS_LIMIT], prefixed("labels", dict(pairs))


@lru_cache(maxsize=256)
def _id_of(workload: Workload) -> str:
    return sanitize(workload.id)


@lru_cache(maxsize=256)
def _utc(seconds: int) -> str | None:
    with suppress(OverflowError):
        return str(datetime(1970, 1, 1) + timedelta(seconds=seconds)) if seconds else None
    return None


def of_host(labels: Labels) -> Attributes:
    """What the labels of a pod's Kubernetes Node say about it."""
    system = labels.get("kubernetes.io/os")
    return {
        "default:zone": labels.get("topology.kubernetes.io/zone"),
        "default:region": labels.get("topology.kubernetes.io/region"),
        "default:node_pool": next((labels[key] for key in POOL_LABELS if key in labels), None),
        "osArch": labels.get("kubernetes.io/arch"),
        "osFamily": system and ("windows" if system == "windows" else "unix"),
        "osName": system,
    }


def of_tasks(states: Labels) -> Attributes:
    """The attributes for a workload's tasks. states has the most urgent task first."""
    node: Attributes = {sanitize(f"tasks:{task}"): state for task, state in states.items()}
    if undone := {task: state for task, state in states.items() if state in TASK_MARKS}:
        node["ui:status:text"] = sanitize(", ".join(map(": ".join, undone.items())))
        node["ui:status:icon"], node["ui:status:color"] = TASK_MARKS[next(iter(undone.values()))]
    return node


def tags_of(node: Attributes) -> list[str]:
    return list(items(as_text(node.get("tags"))))


def prefixed(prefix: str, labels: Labels) -> Attributes:
    return {_joined(prefix, key): value for key, value in labels.items()}


@lru_cache(maxsize=4096)
def _joined(prefix: str, key: str) -> str:
    """An attribute's name. It is cached, so that all nodes share one copy of the text."""
    return f"{prefix}:{key}"


def canonical(name: str) -> str:
    """Spell a default: attribute in lower case, since people write default:Name as well."""
    name = name.strip()
    return name.lower() if name.lower() in DEFAULT_NAMES else name


def full_name(name: str, own: Collection[str]) -> str:
    """Put default: before a name such as namespace, from which it may be left out.

    The name stays as it is if the operator has defined it, or if it is status, which every node has
    as well.
    """
    is_taken = name in own or name == "status"
    return full if (full := f"default:{name.lower()}") in DEFAULT_NAMES and not is_taken else name
