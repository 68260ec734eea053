"""From pods to nodes: keep, number, describe, customise and name them, and warn of likely slips."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from .. import nodename
from ..auth.listed_by import CONFIG_FILE, KEY_PATH, LISTED_BY, UNLOADABLE, ListedBy, SignInMethod
from ..errors import log
from ..kube.pod import Labels, Pod
from ..nodename import Identity
from ..settings.source import Selection, Source
from ..text import as_text, closest, printable, sanitize, some
from ..workload import IDLE, ONE_OFF, PodContainer, containers_of, has_finished
from . import attributes
from .attributes import DEFAULT_NAMES, Attributes
from .mapping import customise
from .ranking import LabelGroup, Numbering, number_all
from .routes import Route, asked_by, granted

# These are rightly missing for as long as all is well.
OCCASIONAL = ("default:route_error", "ui:status:text", "ui:status:icon", "ui:status:color")
# Enough nodes to find a likely name among.
SAMPLE = 1000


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
    # For include_tasks, by workload.
    tasks: Mapping[str, Attributes] = {}


def nodes_of(inventories: list[Inventory], settings: Source) -> dict[Identity, Attributes]:
    settings = settings.spelt_out()
    default = nodename.DEFAULT_ACROSS_CLUSTERS if settings.contexts else nodename.DEFAULT
    plain = dict(node for inventory in inventories for node in _plain(inventory, settings))
    # A name may be made from mappings, so those that read the name need a second turn.
    reads_the_name = "nodename" in settings.attributes_read
    nodes = {key: dict(node) for key, node in plain.items()} if reads_the_name else plain
    for node in nodes.values():
        customise(node, settings.attributes, settings.mapping, settings.tags)
    names = nodename.names_of(nodes, settings.nodename_format or default, default)
    nodes = {identity: node for identity, node in plain.items() if identity in names}
    for identity, node in nodes.items():
        if reads_the_name:
            fixed = settings.attributes | {"nodename": names[identity]}
            customise(node, fixed, settings.mapping, settings.tags)
        node["nodename"] = names[identity]
    warn_of_typos(list(nodes.values()), settings)
    for key, node in product(settings.private_annotations, nodes.values()):
        node.pop(f"annotations:{key}", None)
    return nodes


def identity_of(inventory: Inventory, replica: PodContainer, numbering: Numbering) -> Identity:
    group, number, _, is_best = numbering
    sidecar = "" if replica.is_main else replica.container.name
    label = group.label if isinstance(group, LabelGroup) else ""
    cluster = inventory.cluster or ""
    return Identity(cluster, *replica.workload, sidecar, number, not is_best, replica.app, label)


def why_left_out(replica: PodContainer, selection: Selection) -> str | None:
    _, pod, container, app = replica
    if ONE_OFF in pod.labels:
        return "it is a one-off pod of the run step"
    if container.native_sidecar and not selection.include_sidecars:
        return "it is a native sidecar, and include_sidecars is off"
    if pod.init_containers and not container.native_sidecar and container not in pod.containers:
        return "it is an init container"
    if selection.main_container_only and container.name != app:
        return "it is not the main container, and main_container_only is on"
    if container.state == "terminated":
        return "the container has ended"
    if selection.running and (replica.status or "").lower() != "running":
        return f"its status is {replica.status}, and running is on"
    if has_finished(pod) and not selection.running:
        return f"the pod has finished ({pod.status})"
    return None


def numbered(inventory: Inventory, settings: Source) -> list[tuple[PodContainer, Numbering]]:
    kept = [each for each in containers_of(inventory.pods) if not why_left_out(each, settings)]
    if inventory.templates:
        busy = {replica.workload for replica in kept if replica.is_main}
        templates = containers_of(inventory.templates)
        kept += (each for each in templates if each.is_main and each.workload not in busy)
    return list(zip(kept, number_all(kept, settings), strict=True))


def _plain(inventory: Inventory, settings: Source) -> Iterator[tuple[Identity, Attributes]]:
    # Most nodes have the same step attributes, so they share one copy.
    @cache
    def step_attributes(
        group: str, app: str, is_idle: bool, route: str | None, namespace: str
    ) -> Attributes:
        listed_by = replace(_listed_by(inventory, settings, is_idle), group=group, app=app)
        if route is not None:
            listed_by = _routed(listed_by, inventory.routes, route, namespace)
        return _step_attributes(listed_by, inventory.cluster, settings)

    has_run_once: dict[str, bool] = {}
    for replica, numbering in numbered(inventory, settings):
        group, number, pod_count, is_best = numbering
        if settings.one_per_workload and number > 1:
            continue
        workload, pod, _, app = replica
        identity = identity_of(inventory, replica, numbering)
        run_once = is_best and not identity.sidecar
        namespace_labels = inventory.namespace_labels.get(pod.namespace, {})
        route = asked_by(pod, namespace_labels, settings.route_by) if settings.route_by else None

        node = attributes.of_container(
            replica, number, pod_count, run_once=run_once, emoticon=settings.emoticon
        )
        node |= step_attributes(
            identity.group,
            app if identity.sidecar and not workload.traits.is_one_app else "",
            pod.phase == IDLE,
            route,
            "" if route is None else pod.namespace,
        )
        if inventory.tasks and (tasks := inventory.tasks.get(workload.id)):
            # A node has one badge, so it tells of both the pod and its tasks.
            texts = [as_text(each.get("ui:status:text")) for each in (node, tasks)]
            node |= tasks | ({"ui:status:text": ", ".join(texts)} if all(texts) else {})
        if settings.group_by:
            node["default:group"] = group.name
        if namespace_labels:
            node |= attributes.prefixed("namespace_labels", namespace_labels)
        if settings.node_details:
            node |= attributes.of_host(inventory.host_labels.get(pod.host_name or "", {}))
        if number == 1:
            has_run_once[group.id] = run_once or has_run_once.get(group.id, False)
        yield identity, node
    warn_of_no_run_once(group for group, has_one in has_run_once.items() if not has_one)


def _listed_by(inventory: Inventory, settings: Source, is_idle: bool) -> ListedBy:
    selection = settings.selection
    if is_idle:
        selection = replace(selection, one_per_workload=True, main_container_only=True)
    return ListedBy(
        inventory.method,
        config_file=UNLOADABLE if settings.contexts else printable(settings.config_file),
        key_path=as_text(settings.attributes.get(KEY_PATH)),
        selection=selection,
        interpreter=settings.interpreter,
        route_by=settings.route_by,
    )


def _routed(
    listed_by: ListedBy, methods: Mapping[Route, SignInMethod], value: str, namespace: str
) -> ListedBy:
    listed_by = replace(listed_by, config_file=UNLOADABLE)
    if isinstance(route := granted(methods, value, namespace), Route):
        return replace(listed_by, method=methods[route], route=value)
    return replace(listed_by, route_error=sanitize(route))


def _step_attributes(listed_by: ListedBy, cluster: str | None, settings: Source) -> Attributes:
    our_steps = settings.set_executor or listed_by.config_file == UNLOADABLE
    # Default attributes may replace this path, and a step checks it against the node's.
    config_file = as_text(settings.attributes.get(CONFIG_FILE, listed_by.config_file))
    return {
        "default:cluster": cluster,
        # In a merge of two sources, a blank replaces the other's path, and a null would not.
        CONFIG_FILE: listed_by.config_file or ("" if our_steps else None),
        LISTED_BY: replace(listed_by, config_file=config_file).encode(),
        **({"default:route": listed_by.route} if listed_by.route else {}),
        **({"default:route_error": listed_by.route_error} if listed_by.route_error else {}),
        **(attributes.OUR_EXECUTOR if our_steps else {}),
        **attributes.NEVER_ON_THE_SERVER,
    }


def warn_of_typos(nodes: list[Attributes], settings: Source) -> None:
    """Warn of a result that is valid, but is probably not what the operator meant."""
    if not nodes:
        return  # That has a warning of its own.
    warn_of_absent(settings.attributes_read, nodes)

    listed = {node["default:namespace"] for node in nodes} if settings.namespace_filter else set()
    if empty := [name for name in settings.namespace_filter if name not in listed]:
        log.warning("namespace_filter: no pod of %s is listed. Check the name.", some(empty))


def warn_of_absent(settings_by_name: dict[str, str], nodes: list[Attributes]) -> None:
    for name, setting in settings_by_name.items():
        if nodes and name not in OCCASIONAL and not any(name in node for node in nodes):
            log.warning("%s: no node has the attribute %s.%s", setting, name, _hint(name, nodes))


def warn_of_no_run_once(groups: Iterable[str]) -> None:
    if names := sorted(groups):
        log.warning(
            "No main container of %s is listed, so the filter run_once: true passes over it.",
            some(names),
        )


def _hint(name: str, nodes: list[Attributes]) -> str:
    known = DEFAULT_NAMES.union(*nodes[:SAMPLE])
    if name in known:
        return " It comes with a setting that is off."
    near = closest(f"default:{name}", DEFAULT_NAMES, 0.9) or closest(name, known, 0.6)
    return f" Did you mean {near}?" if near else ""
