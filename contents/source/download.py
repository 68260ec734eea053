"""Fetch everything that the source's settings ask for, from every cluster at once."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Protocol

from ..auth.listed_by import SignInMethod
from ..auth.sign_in import for_routes, for_steps, methods_by_cluster
from ..deadline import AT_ONCE, Deadline, gather, in_background
from ..errors import BadSetting
from ..kube.client import Api, in_each_cluster
from ..kube.errors import Forbidden, Resource
from ..kube.owners import with_owners
from ..kube.paging import list_all
from ..kube.resources import labels_by_name, list_pods
from ..settings.source import Source
from ..text import Json, as_text
from ..workloads.controller import Controller, matches
from ..workloads.pod import Labels, Owner, Pod, read_pod
from ..workloads.workload import IDLE, KINDS, Workload
from .node_list import Inventory, TaskStates

ALL_NAMESPACES = ""
SELECTORS = ("field_selector", "label_selector", "namespace_selector")
NEED_A_SERVER = ("node_details", "contexts", "include_idle", "include_tasks", "route_by")
# A function that lists the pods, or the idle workloads, of one namespace.
Lister = Callable[[Api, str, Source], list[Pod]]


class TaskReader(Protocol):
    """For include_tasks. The records are a higher layer's, so the entry point provides this."""

    def __call__(
        self, api: Api, namespaces: Iterable[str], pods: Callable[[], list[Pod]], at_once: int
    ) -> TaskStates: ...


def take_inventories(
    settings: Source, read_tasks: TaskReader, *, explain: bool = False
) -> list[Inventory]:
    if settings.pods_file:
        return gather({"pods_file": partial(_of_file, settings)}, Deadline(settings.timeout))
    methods = methods_by_cluster(settings, settings.contexts)
    take_inventory = inventory_taker(settings, methods, read_tasks, explain=explain)
    return in_each_cluster(settings, methods, take_inventory)


def inventory_taker(
    settings: Source,
    methods: dict[str, SignInMethod],
    read_tasks: TaskReader,
    *,
    explain: bool = False,
) -> Callable[[str, Api], Inventory]:
    routes = for_routes(methods, settings)
    # The threads are divided among the clusters, so that many clusters with many namespaces do not
    # start thousands.
    at_once = max(AT_ONCE // len(methods), 1)

    def of_cluster(name: str, api: Api) -> Inventory:
        def task_states() -> TaskStates:
            by_name = settings.namespace_filter or [ALL_NAMESPACES]
            names = listing.result()[0] if settings.namespace_selector else by_name
            return read_tasks(api, names, lambda: listing.result()[1], at_once)

        listing: Future[tuple[dict[str, Labels], list[Pod]]] = Future()
        tasks = in_background(task_states) if settings.include_tasks else None
        try:
            listing.set_result(_selected(api, _pods_in, settings, at_once))
        finally:
            listing.cancel()
        namespaces, pods = listing.result()
        return Inventory(
            name,
            for_steps(methods[name], settings),
            with_owners(api, pods, at_once),
            namespaces,
            labels_by_name(api, "Node") if settings.node_details else {},
            _selected(api, _idle_in, settings, at_once)[1] if settings.include_idle else (),
            routes[name],
            _excluded(api, pods, settings, at_once) if explain else {},
            tasks.result() if tasks else {},
        )

    return of_cluster


def _of_file(settings: Source) -> Inventory:
    # This imports YAML, which is slow and which a listing from a cluster may not need.
    from .pods_file import saved_items

    for name in (*SELECTORS, *NEED_A_SERVER):
        if getattr(settings, name):
            raise BadSetting(f"{name} needs a cluster. Clear it, or clear pods_file.")
    saved = saved_items(settings.pods_file)
    pods = _distinct(read_pod(each, settings.annotation_globs) for each in saved)
    wanted = [pod for pod in pods if is_wanted(pod.namespace, settings)]
    others = [pod for pod in pods if not is_wanted(pod.namespace, settings)]
    return Inventory(None, SignInMethod(), wanted, {}, {}, excluded={_by_name(settings): others})


def _selected(
    api: Api, lister: Lister, settings: Source, at_once: int
) -> tuple[dict[str, Labels], list[Pod]]:
    """List the namespaces that the settings select.

    The result has each namespace's labels, which are read only with namespace_selector, and the
    pods.
    """

    def side_by_side(namespaces: Iterable[str]) -> list[Pod]:
        tasks = {
            f"pods in {name or 'all namespaces'} of {api.server}": partial(
                lister, api, name, settings
            )
            for name in namespaces
        }
        found = chain.from_iterable(gather(tasks, api.deadline, at_once))
        return _distinct(pod for pod in found if is_wanted(pod.namespace, settings))

    if not settings.namespace_selector:
        return {}, side_by_side(settings.namespace_filter or [ALL_NAMESPACES])
    matching = labels_by_name(api, "Namespace", settings.namespace_selector)
    labels = {name: matching[name] for name in matching if is_wanted(name, settings)}
    # For several namespaces, one list of the whole cluster is faster. If the account may not make
    # that list, each namespace is listed by itself.
    if len(labels) > 1 and not settings.namespace_filter:
        try:
            return labels, [p for p in side_by_side([ALL_NAMESPACES]) if p.namespace in labels]
        except Forbidden:
            pass
    return labels, side_by_side(labels)


def _pods_in(api: Api, namespace: str, settings: Source) -> list[Pod]:
    excluded = () if namespace else settings.exclude_namespaces
    return list_pods(
        api,
        namespace,
        [settings.label_selector],
        [settings.field_selector, *(f"metadata.namespace!={name}" for name in excluded)],
        annotations=settings.annotation_globs,
        use_cache=settings.from_cache or settings.use_cache,
        may_be_many=True,
    )


def _excluded(
    api: Api, listed: list[Pod], settings: Source, at_once: int
) -> dict[str, list[Pod] | None]:
    """For --explain: the pods that each setting keeps out of the list.

    The server applies these settings, so the pods are listed again with one more setting cleared
    each time.
    """
    seen = {_key(pod) for pod in listed}
    excluded: dict[str, list[Pod] | None] = {}
    for name in (*SELECTORS, _by_name(settings)):
        if not getattr(settings, name):
            continue
        blank: dict[str, Any] = {name: ""}
        if name not in SELECTORS:
            blank = {"namespace_filter": (), "exclude_namespaces": ()}
        settings = replace(settings, route_by="", routes=(), **blank)
        try:
            pods = _selected(api, _pods_in, settings, at_once)[1]
        except Forbidden:
            return {**excluded, name: None}
        excluded[name] = [pod for pod in pods if _key(pod) not in seen]
        seen.update(map(_key, pods))
    return excluded


def _by_name(settings: Source) -> str:
    return "namespace_filter" if settings.namespace_filter else "exclude_namespaces"


def is_wanted(namespace: str, settings: Source) -> bool:
    if settings.namespace_filter:
        return namespace in settings.namespace_filter
    return namespace not in settings.exclude_namespaces


def _distinct(pods: Iterable[Pod]) -> list[Pod]:
    """Drop a pod that is listed twice, since a job would run twice in it."""
    return list({_key(pod): pod for pod in pods}.values())


def _key(pod: Pod) -> tuple[str, str, str]:
    # The kind is part of an idle workload's key, since a Deployment and a CronJob may share a name.
    return pod.namespace, pod.name, pod.owner.kind if pod.owner and pod.phase == IDLE else ""


def _idle_in(api: Api, namespace: str, settings: Source) -> list[Pod]:
    """For include_idle: the template of each workload that the source's selectors match."""

    def read(kind: str, item: Json) -> Pod | None:
        workload = Workload(item["metadata"]["namespace"], kind, item["metadata"]["name"])
        return _template_as_pod(Controller(workload, item), settings)

    kinds = (kind for kind in KINDS if kind.api_version and kind.is_built_in)
    resources = (Resource(kind.api_version, kind.name, namespace) for kind in kinds)
    lists = (list_all(api, each, {}, partial(read, each.kind)) for each in resources)
    return [pod for listed in lists for pod in listed if pod]


def _template_as_pod(controller: Controller, settings: Source) -> Pod | None:
    namespace, kind, name = controller.workload
    template = controller.template
    metadata = {**template.get("metadata", {}), "name": name, "namespace": namespace}
    manifest = {"metadata": metadata, "spec": template["spec"]}
    pod = read_pod(manifest, settings.annotation_globs)
    # A template has no status, so terms such as status.phase=Running are dropped.
    fields = re.sub(r"(^|,)status\.[^,]*", "", settings.field_selector)
    if controller.manifest["metadata"].get("deletionTimestamp") or not (
        matches(settings.label_selector, pod.labels.get)
        and matches(fields, lambda path: _field(manifest, path))
    ):
        return None
    return pod._replace(owner=Owner(kind, name, controller.uid), revision=None, phase=IDLE)


def _field(manifest: Json, path: str) -> str:
    section, _, key = path.partition(".")
    return as_text(manifest[section].get(key, False if key == "hostNetwork" else None))
