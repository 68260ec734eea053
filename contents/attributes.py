"""Every attribute that a node has before the operator's mappings apply."""

import logging
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from .pod import Labels
from .text import disarm
from .workload import Health, Numbering, PodContainer

Attributes = dict[str, str | int | bool | None]

log = logging.getLogger(__name__)

DEFAULT_NAMES = frozenset(
    f"default:{name}"
    for name in (
        *("name", "namespace", "pod_id", "host_id", "host_name", "labels", "cluster"),
        *("container_name", "container_id", "image", "started_at", "main_container"),
        *("status", "status_message", "ready"),
        *("workload", "workload_kind", "workload_id", "revision_hash", "pod_count"),
        *("zone", "region", "node_pool"),
    )
)
OUR_EXECUTOR: Attributes = {
    "node-executor": "kubernetes-workloads-executor",
    "file-copier": "kubernetes-workloads-copier",
    # Without these, a node that is named like the Rundeck server runs its steps on that server.
    "local-node-executor": "kubernetes-workloads-executor",
    "local-file-copier": "kubernetes-workloads-copier",
}
SIGNS = {"running": "\U0001f44d ", "waiting": "\u274c ", "ContainersNotReady": "\u274c "}
POOL_LABELS = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "karpenter.sh/nodepool",
)
LABELS_LIMIT = 32_768


def of_container(member: PodContainer, numbering: Numbering, *, emoticon: bool) -> Attributes:
    workload, pod, container = member
    status, message = member.status, pod.problem.message if pod.problem else None
    shown = SIGNS.get(status, "") + status if emoticon and status else status
    labels = ",".join([f"{key}:{value}" for key, value in pod.labels.items()])
    return {
        "hostname": pod.ip,
        "description": disarm(f"{shown}({message})") if message else shown,
        "status": shown,
        "terminated": False,  # No terminated container is kept.
        "index": numbering.number,
        "run_once": numbering.run_once,
        "default:name": pod.name,
        "default:namespace": pod.namespace,
        "default:pod_id": pod.ip,
        "default:host_id": pod.host_ip,
        "default:host_name": pod.host_name,
        "default:labels": labels[:LABELS_LIMIT],
        "default:container_name": container.name,
        "default:container_id": container.id,
        "default:image": container.image,
        "default:started_at": container.started.isoformat(" ")[:19] if container.started else None,
        "default:main_container": container.main,
        "default:status": status,
        "default:status_message": message,
        "default:ready": member.health is Health.READY,
        "default:workload": workload.name,
        "default:workload_kind": workload.kind,
        "default:workload_id": disarm(workload.id),
        "default:revision_hash": member.revision,
        "default:pod_count": numbering.group_size,
        **prefixed("labels", pod.labels),
        **prefixed("annotations", pod.annotations),
    }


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


def prefixed(prefix: str, labels: Labels) -> Attributes:
    return {f"{prefix}:{key}": value for key, value in labels.items()}


def canonical(name: str) -> str:
    """Match a default: name in any case, as in the well-known nodename.selector=default:Name."""
    name = name.strip()
    return name.lower() if name.lower() in DEFAULT_NAMES else name


def warn_of_unknown(names: Iterable[str], defined: Collection[str] = ()) -> None:
    for name in sorted(set(names) - DEFAULT_NAMES - set(defined)):
        if name.lower().startswith("default:"):
            [nearest] = get_close_matches(name.lower(), DEFAULT_NAMES, n=1, cutoff=0)
        elif (nearest := f"default:{name}") not in DEFAULT_NAMES or name == "status":
            continue
        log.warning("There is no attribute %s. Did you mean %s?", name, nearest)
