"""What a step's node stands for, and which live replica the step may run in."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from .errors import NothingRan
from .pod import Pod
from .route import CONFIG_FILE, KEY_PATH, ROUTE, Route
from .workload import Health, Replica, Workload, best_first, group_of, is_kept, replicas_of


class Target(NamedTuple):
    workload: Workload
    pod: str
    container: str
    route: Route
    config_file: str
    key_path: str


def read_target(environment: Mapping[str, str]) -> Target:
    def attribute(name: str) -> str:
        return environment.get("RD_NODE_" + name.upper().replace(":", "_"), "")

    namespace, pod = attribute("default:namespace") or "default", attribute("default:name")
    # Both go into a URL's path or a selector, where other characters have a meaning.
    if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9.-]+", f"{namespace}/{pod}"):
        raise NothingRan(
            f'The node "{attribute("name")}" is not a pod: its default:namespace and default:name '
            "do not name one. Use this executor only for the nodes of a Kubernetes source."
        )
    return Target(
        Workload(namespace, attribute("default:workload_kind"), attribute("default:workload")),
        pod,
        attribute("default:container_name"),
        # The official plugin's nodes have no route.
        Route.decode(attribute(ROUTE)) if attribute(ROUTE) else Route(),
        attribute(CONFIG_FILE),
        attribute(KEY_PATH),
    )


def replica_of_workload(target: Target, pods: list[Pod], earlier_pod: str | None) -> Replica:
    """The live index 1, unless an earlier step chose a pod that will still do."""
    main_only = target.route.main_container_only
    group = group_of(target.container, main_container_only=main_only)
    replicas = [replica for replica in replicas_of(pods) if replica.workload == target.workload]

    def usable(*, running: bool) -> list[Replica]:
        kept = [r for r in replicas if is_kept(r, running=running, main_container_only=main_only)]
        return [
            replica
            for replica in best_first(kept)
            if group_of(replica.container.name, main_container_only=main_only) == group
            and replica.health <= Health.RUNNING
        ]

    # One failed readiness probe must not part a script from the pod that it was copied to.
    earlier = [replica for replica in usable(running=False) if replica.pod.name == earlier_pod]
    if candidates := earlier or usable(running=target.route.running):
        return candidates[0]
    raise NothingRan(
        f"{target.workload.id} has no pod that matches the source's settings, is not being "
        f"deleted, and runs {f'the container {group}' if group else 'its main container'}. "
        "Run the job again when it has one."
    )


def replica_of_pod(target: Target, pods: list[Pod]) -> Replica:
    """The node's own pod, and never another."""
    name = f"{target.workload.namespace}/{target.pod}"
    replicas = list(replicas_of(pod for pod in pods if pod.name == target.pod))
    if not replicas:
        raise NothingRan(
            f"The pod {name} is gone, or no longer matches the source's selectors. Refresh the "
            "nodes, or turn on one_per_workload for nodes that follow a rollout."
        )
    for replica in replicas:
        container = replica.container
        named = container.name == target.container if target.container else container.main
        if named and container.state == "running":
            return replica
    raise NothingRan(
        f"The pod {name} has no running container {target.container}. "
        f"See why with: kubectl describe pod -n {target.workload.namespace} {target.pod}"
    )
