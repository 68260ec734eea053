"""From pods to nodes: keep, number, describe, customise, name."""

from collections.abc import Iterator
from typing import NamedTuple

from . import attributes, nodename
from .attributes import Attributes
from .mapping import customise
from .nodename import Identity
from .origin import CONFIG_FILE, KEY_PATH, ORIGIN, Origin, SignInMethod
from .pod import Labels, Pod
from .settings import Source
from .text import as_text, printable
from .workload import containers_of, is_kept, number_all

# The official plugin's steps know no contexts and would act on the current one. Better they fail.
UNLOADABLE = "/dev/null/this-node-needs-the-kubernetes-workloads-executor"


class Inventory(NamedTuple):
    """All that was read from one cluster."""

    cluster: str | None
    method: SignInMethod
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
    kept = [
        member
        for member in containers_of(inventory.pods)
        if is_kept(
            member, running=settings.running, main_container_only=settings.main_container_only
        )
    ]
    shared = _of_source(inventory, settings)
    for member, numbering in zip(
        kept, number_all(kept, main_container_only=settings.main_container_only), strict=True
    ):
        if settings.one_per_workload and numbering.number > 1:
            continue
        workload, pod, container = member
        node = attributes.of_container(member, numbering, emoticon=settings.emoticon)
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
            number=numbering.number,
            passed_over=not numbering.run_once,
            container=container.name,
        )
        yield identity, node


def _of_source(inventory: Inventory, settings: Source) -> Attributes:
    our_steps = settings.set_executor or settings.contexts
    config_file = UNLOADABLE if settings.contexts else printable(settings.config_file)
    origin = Origin(
        inventory.method,
        config_file=as_text(settings.attributes.get(CONFIG_FILE, config_file)),
        key_path=as_text(settings.attributes.get(KEY_PATH)),
        selection=settings.selection,
        interpreter=settings.interpreter,
    )
    return {
        "default:cluster": inventory.cluster,
        # In a merge of two sources, a blank replaces the other's path, and a null would not.
        CONFIG_FILE: config_file or ("" if our_steps else None),
        ORIGIN: origin.encode(),
        **(attributes.OUR_EXECUTOR if our_steps else {}),
    }
