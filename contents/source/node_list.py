"""Turn pods into nodes: choose, number, describe and name them, and warn of likely mistakes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from ..auth.listed_by import CONFIG_FILE, KEY_PATH, LISTED_BY, UNLOADABLE, ListedBy, SignInMethod
from ..errors import log
from ..nodes import attributes, nodename
from ..nodes.attributes import DEFAULT_NAMES, Attributes
from ..nodes.mapping import customise
from ..nodes.nodename import Identity
from ..nodes.routes import Route, asked_by, granted
from ..settings.source import Selection, Source
from ..text import as_text, closest, did_you_mean, printable, sanitize, some
from ..workloads.pod import Labels, Pod
from ..workloads.workload import IDLE, PodContainer, containers_of, has_finished, is_one_off
from .ranking import Group, LabelGroup, Numbering, number_all

# A node has these attributes only when something is wrong, so their absence needs no warning.
OCCASIONAL = ("default:route_error", "ui:status:text", "ui:status:icon", "ui:status:color")
# How many nodes are searched for an attribute that a misspelt name may mean.
SAMPLE = 1000
# For include_tasks. It maps a workload's id to the state of each of its tasks, with the most urgent
# state first.
TaskStates = Mapping[str, Mapping[str, str]]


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
    # For --explain: the pods that each setting kept out of the list, or None if the account may not
    # list them.
    excluded: Mapping[str, list[Pod] | None] = {}
    tasks: TaskStates = {}  # noqa: RUF012


class Nodes(Mapping[Identity, Attributes]):
    """All the nodes.

    Each is made when it is asked for, since a node takes more memory than its pod.
    """

    def __init__(self, inventories: list[Inventory], settings: Source) -> None:
        self._settings = settings = settings.spelt_out()
        self._describers = {each.cluster or "": _describer(each, settings) for each in inventories}
        self._listed = dict(pair for each in inventories for pair in _listed(each, settings))
        self._reads_the_name = "nodename" in settings.attributes_read
        self._private = [f"annotations:{key}" for key in settings.private_annotations]
        default = nodename.DEFAULT_ACROSS_CLUSTERS if settings.contexts else nodename.DEFAULT
        is_usual = not (settings.nodename_format or settings.attributes or settings.mapping)
        unnamed = (
            (each, self._usual(each) if is_usual else self._made(each, {})) for each in self._listed
        )
        self._names = nodename.names_of(unnamed, settings.nodename_format or default, default)
        self._listed = {key: each for key, each in self._listed.items() if key in self._names}
        warn_of_absent(settings.attributes_read, partial(map, self._named, self._listed))
        in_use = {identity.namespace for identity in self._listed}
        if in_use and (empty := [name for name in settings.namespace_filter if name not in in_use]):
            log.warning("namespace_filter: no pod of %s is listed. Check the name.", some(empty))

    def __len__(self) -> int:
        return len(self._listed)

    def __iter__(self) -> Iterator[Identity]:
        return iter(self._listed)

    def __getitem__(self, identity: Identity) -> Attributes:
        node = self._named(identity)
        for name in self._private:
            node.pop(name, None)
        return node

    def _named(self, identity: Identity) -> Attributes:
        name: Attributes = {"nodename": self._names[identity]}
        # A name may be made from mapped attributes, so the mappings ran once before there was a
        # name. A mapping that reads the name gets it only now.
        node = self._made(identity, name if self._reads_the_name else {})
        node |= name
        return node

    def _made(self, identity: Identity, fixed: Attributes) -> Attributes:
        settings = self._settings
        node = self._describers[identity.cluster](identity, *self._listed[identity])
        customise(node, settings.attributes | fixed, settings.mapping, settings.tags)
        return node

    def _usual(self, identity: Identity) -> Attributes:
        """Just the attributes in a default name. That is faster than making the whole node."""
        (_, pod, container, _), _ = self._listed[identity]
        names: Attributes = {"default:name": pod.name, "default:container_name": container.name}
        return names | {"default:cluster": identity.cluster}


def identity_of(inventory: Inventory, replica: PodContainer, numbering: Numbering) -> Identity:
    group, number, _, is_best = numbering
    sidecar = "" if replica.is_main else replica.container.name
    label = group.label if isinstance(group, LabelGroup) else ""
    cluster = inventory.cluster or ""
    return Identity(cluster, *replica.workload, sidecar, number, not is_best, replica.app, label)


def why_left_out(replica: PodContainer, selection: Selection) -> str | None:
    _, pod, container, app = replica
    if is_one_off(pod):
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


def _listed(
    inventory: Inventory, settings: Source
) -> Iterator[tuple[Identity, tuple[PodContainer, Numbering]]]:
    has_run_once: dict[Group, bool] = {}
    for pair in numbered(inventory, settings):
        replica, (group, number, _, is_best) = pair
        if number == 1 and not has_run_once.get(group):
            has_run_once[group] = is_best and replica.is_main
        if number == 1 or not settings.one_per_workload:
            yield identity_of(inventory, *pair), pair
    if names := sorted(group.id for group, has_one in has_run_once.items() if not has_one):
        log.warning(
            "No main container of %s is listed, so the filter run_once: true passes over it.",
            some(names),
        )


def _describer(
    inventory: Inventory, settings: Source
) -> Callable[[Identity, PodContainer, Numbering], Attributes]:
    # Most nodes have the same step attributes, so they share one copy.
    @cache
    def step_attributes(
        group: str, app: str, is_idle: bool, route: str | None, namespace: str
    ) -> Attributes:
        listed_by = replace(_listed_by(inventory, settings, is_idle), group=group, app=app)
        if route is not None:
            listed_by = _routed(listed_by, inventory.routes, route, namespace)
        return _step_attributes(listed_by, inventory.cluster, settings)

    def describe(identity: Identity, replica: PodContainer, numbering: Numbering) -> Attributes:
        (workload, pod, _, app), (group, number, pod_count, is_best) = replica, numbering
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
        if inventory.tasks and (states := inventory.tasks.get(workload.id)):
            tasks = attributes.of_tasks(states)
            # A node has only one badge, so its text has both the pod's status and the tasks'
            # states.
            texts = [as_text(each.get("ui:status:text")) for each in (node, tasks)]
            node |= tasks | ({"ui:status:text": ", ".join(texts)} if all(texts) else {})
        if settings.group_by:
            node["default:group"] = group.name
        if namespace_labels:
            node |= attributes.prefixed("namespace_labels", namespace_labels)
        if settings.node_details:
            node |= attributes.of_host(inventory.host_labels.get(pod.host_name or "", {}))
        return node

    return describe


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
    # Default attributes may replace the kubeconfig's path. LISTED_BY gets the final path, because a
    # step compares it with the node's attribute.
    config_file = as_text(settings.attributes.get(CONFIG_FILE, listed_by.config_file))
    return {
        "default:cluster": cluster,
        # When Rundeck merges two sources, a blank replaces the other source's path, and a null does
        # not.
        CONFIG_FILE: listed_by.config_file or ("" if our_steps else None),
        LISTED_BY: replace(listed_by, config_file=config_file).encode(),
        **({"default:route": listed_by.route} if listed_by.route else {}),
        **({"default:route_error": listed_by.route_error} if listed_by.route_error else {}),
        **(attributes.OUR_EXECUTOR if our_steps else {}),
        **attributes.NEVER_ON_THE_SERVER,
    }


def warn_of_absent(read_by: dict[str, str], nodes: Callable[[], Iterable[Attributes]]) -> None:
    """Warn of each attribute that a setting reads and no node has.

    read_by has the setting for each attribute. With no nodes at all, there is no warning here.
    """
    for name, setting in read_by.items():
        is_absent = name not in OCCASIONAL and not any(name in node for node in nodes())
        if is_absent and (sample := list(islice(nodes(), SAMPLE))):
            log.warning("%s: no node has the attribute %s.%s", setting, name, _hint(name, sample))


def _hint(name: str, nodes: list[Attributes]) -> str:
    known = DEFAULT_NAMES.union(*nodes)
    if name in known:
        return " It comes with a setting that is off."
    near = closest(f"default:{name}", DEFAULT_NAMES, 0.9) or closest(name, known, 0.6)
    return did_you_mean(near)
