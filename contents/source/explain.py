"""Why each pod or container is a node or is not, and why the best is the best."""

from collections import defaultdict
from collections.abc import Iterator

from ..settings.source import Source
from ..workloads.main_container import main_container
from ..workloads.workload import Health, PodContainer, containers_of
from .node_list import Inventory, Nodes, identity_of, numbered, why_left_out
from .ranking import Group, Rank, by_group, group_of, ranked

HEALTH = {
    Health.READY: "is ready",
    Health.RUNNING: "runs but is not ready",
    Health.LEAVING: "is being deleted",
    Health.DOWN: "does not run",
    Health.IDLE: "is idle",
}
# The phrases that say why one pod is better than another. There is one for each field of a Rank
# after the health.
ADVANTAGES = (
    "it has a newer revision than",
    "its workload is newer than that of",
    "it has a lower ordinal than",
    "it is older than",
    "its name sorts before that of the equally good",
)


def explanation(inventories: list[Inventory], nodes: Nodes, settings: Source) -> Iterator[str]:
    for inventory in inventories:
        where = f" in {inventory.cluster}" if settings.contexts else ""
        lines = _lines(inventory, nodes, settings)
        for group in sorted(lines, key=lambda group: group.id):
            yield group.id + where
            yield from (f"  {line}" for line in lines[group])
        for setting, pods in inventory.excluded.items():
            if pods is None:
                yield f"This account may not list the pods that {setting} leaves out{where}."


def _lines(inventory: Inventory, nodes: Nodes, settings: Source) -> dict[Group, list[str]]:
    lines, kept = defaultdict(list), numbered(inventory, settings)
    for group, replicas in by_group((replica for replica, _ in kept), settings.group_by).items():
        lines[group].append(_best([pair for pair in ranked(replicas) if pair[1].is_main]))
        lines[group] += _main_containers(replicas)
    by_index = []
    for replica, numbering in kept:
        group, number, *_ = numbering
        if node := nodes.get(identity_of(inventory, replica, numbering)):
            line = f"node      {_name(replica)}: {node['nodename']}, index {number}"
        elif settings.one_per_workload and number > 1:
            line = f"left out  {_name(replica)}: it has index {number}, and one_per_workload is on"
        else:
            line = f"left out  {_name(replica)}: a better container has the same nodename"
        by_index.append((number, group, line))
    for _, group, line in sorted(by_index, key=lambda each: each[0]):
        lines[group].append(line)
    for replica in containers_of(inventory.pods):
        if reason := why_left_out(replica, settings):
            line = f"left out  {_name(replica)}: {reason}"
            lines[group_of(replica, settings.group_by)].append(line)
    for setting, pods in inventory.excluded.items():
        for replica in containers_of(pods or ()):
            if replica.is_main:
                line = f"left out  {replica.pod.name}: {setting} does not let it through"
                lines[group_of(replica, settings.group_by)].append(line)
    return lines


def _best(mains: list[tuple[Rank, PodContainer]]) -> str:
    if not mains:
        return "best      none: no main container is listed, so no node has run_once"
    rank, best = mains[0]
    if rank.health is Health.IDLE:
        reason = "it is the template of a workload that has no listed pod"
    elif len(mains) == 1:
        reason = f"it is the only one, and {HEALTH[rank.health]}"
    else:
        other_rank, other = mains[1]
        reason = f"it {HEALTH[rank.health]}, and {other.pod.name} {HEALTH[other_rank.health]}"
        if rank.health is other_rank.health:
            fields = zip(ADVANTAGES, rank[1:], other_rank[1:], strict=True)
            advantage = next((text for text, own, its in fields if own != its), ADVANTAGES[-1])
            reason = f"it {HEALTH[rank.health]}, and {advantage} {other.pod.name}"
    return f"best      {best.pod.name}: {reason}"


def _main_containers(replicas: list[PodContainer]) -> list[str]:
    with_a_choice = (each for each in replicas if len(each.pod.containers) > 1)
    found = {main_container(each.pod, each.workload.name) for each in with_a_choice}
    return [f"main      {name}: {reason}" for name, reason in sorted(found)]


def _name(replica: PodContainer) -> str:
    return f"{replica.pod.name}/{replica.container.name}"
