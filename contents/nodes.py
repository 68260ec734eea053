"""From pods to nodes: keep, number, describe, customise, name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from . import attributes, nodename, typos
from .attributes import Attributes
from .mapping import customise
from .nodename import Identity
from .origin import CONFIG_FILE, KEY_PATH, ORIGIN, Origin, SignInMethod
from .pod import Labels, Pod
from .ranking import LabelGroup, Numbering, number_all, why_left_out
from .routes import Route, asked_by, granted
from .settings import Source
from .text import as_text, disarm, printable
from .workload import IDLE, PodContainer, containers_of

# The official plugin's steps know no contexts and would act on the current one. Better they fail.
UNLOADABLE = "/dev/null/this-node-needs-the-kubernetes-workloads-executor"


class Inventory(NamedTuple):
    """All that was read from one cluster."""

    cluster: str | None
    method: SignInMethod
    pods: list[Pod]
    namespace_labels: dict[str, Labels]
    host_labels: dict[str, Labels]
    # For include_idle: each workload's template, as a pod.
    templates: Sequence[Pod] = ()
    routes: Mapping[Route, SignInMethod] = {}
    # For --explain: the pods that each setting kept out of the list. None if that is not known.
    excluded: Mapping[str, list[Pod] | None] = {}


def nodes_of(inventories: list[Inventory], settings: Source) -> list[Attributes]:
    default = nodename.DEFAULT_ACROSS_CLUSTERS if settings.contexts else nodename.DEFAULT
    unnamed = dict(node for inventory in inventories for node in _unnamed(inventory, settings))
    nodename.name_nodes(unnamed, settings.nodename_format or default, default)
    nodes = list(unnamed.values())
    typos.warn_of_typos(nodes, settings)
    return nodes


def numbered(inventory: Inventory, settings: Source) -> list[tuple[PodContainer, Numbering]]:
    kept = [each for each in containers_of(inventory.pods) if not why_left_out(each, settings)]
    if inventory.templates:
        busy = {member.workload for member in kept if member.container.main}
        templates = containers_of(inventory.templates)
        kept += (each for each in templates if each.container.main and each.workload not in busy)
    return list(zip(kept, number_all(kept, settings), strict=True))


def _unnamed(inventory: Inventory, settings: Source) -> Iterator[tuple[Identity, Attributes]]:
    # Most nodes are alike in these, and then share the text too.
    @cache
    def step_attributes(group: str, is_idle: bool, route: str | None, namespace: str) -> Attributes:
        origin = _origin(inventory, settings, group, is_idle)
        if route is not None:
            origin = _routed(origin, inventory.routes, route, namespace)
        return _attributes_of_origin(origin, inventory.cluster, settings)

    has_run_once: dict[str, bool] = {}
    for member, (group, number, pod_count, run_once) in numbered(inventory, settings):
        if settings.one_per_workload and number > 1:
            continue
        workload, pod, container = member
        label = group.label if isinstance(group, LabelGroup) else ""
        namespace_labels = inventory.namespace_labels.get(pod.namespace, {})
        route = asked_by(pod, namespace_labels, settings.route_by) if settings.route_by else None

        node = attributes.of_container(
            member, number, pod_count, run_once=run_once, emoticon=settings.emoticon
        )
        node |= step_attributes(
            label, pod.phase == IDLE, route, "" if route is None else pod.namespace
        )
        if settings.group_by:
            node["default:group"] = group.name
        if namespace_labels:
            node |= attributes.prefixed("namespace_labels", namespace_labels)
        if settings.node_details:
            node |= attributes.of_host(inventory.host_labels.get(pod.host_name or "", {}))
        customise(node, settings.attributes, settings.mapping, settings.tags)
        if number == 1:
            has_run_once[group.id] = run_once or has_run_once.get(group.id, False)
        identity = Identity(
            inventory.cluster or "",
            *workload,
            "" if container.main else container.name,
            number,
            not run_once,
            container.name,
            label,
        )
        yield identity, node
    typos.warn_of_no_run_once(group for group, has_one in has_run_once.items() if not has_one)


def _origin(inventory: Inventory, settings: Source, group: str, is_idle: bool) -> Origin:
    selection = settings.selection
    if is_idle:
        selection = replace(selection, one_per_workload=True, main_container_only=True)
    return Origin(
        inventory.method,
        config_file=UNLOADABLE if settings.contexts else printable(settings.config_file),
        key_path=as_text(settings.attributes.get(KEY_PATH)),
        selection=selection,
        interpreter=settings.interpreter,
        group=group,
        route_by=settings.route_by,
    )


def _routed(
    origin: Origin, methods: Mapping[Route, SignInMethod], value: str, namespace: str
) -> Origin:
    origin, route = replace(origin, config_file=UNLOADABLE), granted(methods, value, namespace)
    if isinstance(route, Route):
        return replace(origin, method=methods[route], route=value)
    return replace(origin, route_error=disarm(route))


def _attributes_of_origin(origin: Origin, cluster: str | None, settings: Source) -> Attributes:
    our_steps = settings.set_executor or origin.config_file == UNLOADABLE
    # Default attributes will replace the attribute, and a step compares the two.
    config_file = as_text(settings.attributes.get(CONFIG_FILE, origin.config_file))
    return {
        "default:cluster": cluster,
        # In a merge of two sources, a blank replaces the other's path, and a null would not.
        CONFIG_FILE: origin.config_file or ("" if our_steps else None),
        ORIGIN: replace(origin, config_file=config_file).encode(),
        **({"default:route": origin.route} if origin.route else {}),
        **({"default:route_error": origin.route_error} if origin.route_error else {}),
        **(attributes.OUR_EXECUTOR if our_steps else {}),
    }
