"""From pods to nodes: keep, number, describe, customise, name."""

from collections.abc import Iterator
from typing import NamedTuple

from . import attributes, nodename
from .attributes import Attributes
from .mapping import customise
from .nodename import Identity
from .pod import Labels, Pod
from .route import CONFIG_FILE, KEY_PATH, ROUTE, Access, Route
from .settings import Source
from .text import printable, spell
from .workload import is_kept, places, replicas_of

# The official plugin's steps know no contexts and would act on the current one. Better they fail.
UNLOADABLE = "/dev/null/this-node-needs-the-kubernetes-workloads-executor"


class Inventory(NamedTuple):
    """All that was read from one cluster."""

    cluster: str | None
    access: Access
    pods: list[Pod]
    namespace_labels: dict[str, Labels]
    host_labels: dict[str, Labels]


def nodes_of(inventories: list[Inventory], settings: Source) -> list[Attributes]:
    default = nodename.DEFAULT_ACROSS_CLUSTERS if settings.contexts else nodename.DEFAULT
    template = settings.nodename_format or default
    selected = [
        *template.attributes,
        *(mapping.source for mapping in settings.mapping),
        *(tag.text for tag in settings.tags if tag.is_selector),
    ]
    mapped = (mapping.name for mapping in settings.mapping)
    attributes.warn_of_unknown(selected, defined=[*settings.attributes, *mapped])

    nodes = dict(node for inventory in inventories for node in _unnamed(inventory, settings))
    nodename.name_nodes(nodes, template, default)
    return list(nodes.values())


def _unnamed(inventory: Inventory, settings: Source) -> Iterator[tuple[Identity, Attributes]]:
    main_only = settings.main_container_only
    kept = [
        replica
        for replica in replicas_of(inventory.pods)
        if is_kept(replica, running=settings.running, main_container_only=main_only)
    ]
    shared = _of_source(inventory, settings)
    for replica, place in zip(kept, places(kept, main_container_only=main_only), strict=True):
        if settings.one_per_workload and place.number > 1:
            continue
        workload, pod, container = replica
        node = attributes.of_replica(replica, place, emoticon=settings.emoticon)
        node |= shared
        if namespace_labels := inventory.namespace_labels.get(pod.namespace):
            node |= attributes.prefixed("namespace_labels", namespace_labels)
        if settings.node_details:
            node |= attributes.of_host(inventory.host_labels.get(pod.host_name or "", {}))
        customise(node, settings.attributes, settings.mapping, settings.tags)
        identity = Identity(
            inventory.cluster or "",
            *workload,
            sidecar="" if container.main else container.name,
            number=place.number,
            passed_over=not place.run_once,
            container=container.name,
        )
        yield identity, node


def _of_source(inventory: Inventory, settings: Source) -> Attributes:
    our_steps = settings.set_executor or settings.contexts
    config_file = UNLOADABLE if settings.contexts else printable(settings.config_file)
    route = Route(
        inventory.access,
        config_file=spell(settings.attributes.get(CONFIG_FILE, config_file)),
        key_path=spell(settings.attributes.get(KEY_PATH)),
        label_selector=settings.label_selector,
        field_selector=settings.field_selector,
        namespace_selector=settings.namespace_selector,
        running=settings.running,
        main_container_only=settings.main_container_only,
        one_per_workload=settings.one_per_workload,
    )
    return {
        "default:cluster": inventory.cluster,
        # In a merge of two sources, a blank replaces the other's path, and a null would not.
        CONFIG_FILE: config_file or ("" if our_steps else None),
        ROUTE: route.encode(),
        **(attributes.OUR_EXECUTOR if our_steps else {}),
    }
