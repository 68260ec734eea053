"""Fetch everything that the source's settings ask for, from every cluster at once."""

from collections.abc import Iterable
from functools import partial
from itertools import chain

from ..api.background import gather
from ..api.client import Api
from ..api.errors import ApiError, Forbidden
from ..auth.source_method import for_steps, methods_by_cluster, token_in
from ..deadline import Deadline, TimedOut
from ..errors import BadSetting, Failure
from ..nodes import Inventory
from ..origin import SignInMethod
from ..pod import Pod, read_pod
from ..settings import Source
from .connect import connect
from .labels import host_labels, namespace_labels
from .pods import list_pods
from .saved import saved_items

ALL_NAMESPACES = ""
NEED_A_SERVER = (
    "label_selector",
    "field_selector",
    "namespace_selector",
    "node_details",
    "contexts",
)


class ClusterFailed(Exception):
    """Names one cluster of several. The cause says what happened there."""


def take_inventories(settings: Source) -> list[Inventory]:
    deadline = Deadline(settings.timeout)
    if settings.pods_file:
        return gather({"pods_file": partial(_of_file, settings)}, deadline)
    return gather(
        {
            f"the cluster {name}": partial(_of_cluster, name, method, settings, deadline)
            for name, method in methods_by_cluster(settings, settings.contexts).items()
        },
        deadline,
    )


def _of_file(settings: Source) -> Inventory:
    for name in NEED_A_SERVER:
        if getattr(settings, name):
            raise BadSetting(f"{name} needs a cluster. Clear it, or clear pods_file.")
    pods = (read_pod(item, settings.annotations) for item in saved_items(settings.pods_file))
    wanted = (pod for pod in pods if _is_wanted(pod.namespace, settings))
    return Inventory(None, SignInMethod(), _distinct(wanted), {}, {})


def _of_cluster(name: str, method: SignInMethod, settings: Source, deadline: Deadline) -> Inventory:
    try:
        api = connect(method, token_in(settings), deadline)
        hosts = host_labels(api) if settings.node_details else {}
        if settings.namespace_selector:
            namespaces = namespace_labels(api, settings.namespace_selector)
            pods = _list_selected(api, [n for n in namespaces if _is_wanted(n, settings)], settings)
        else:
            namespaces, pods = (
                {},
                _list_namespaces(api, settings.namespace_filter or [ALL_NAMESPACES], settings),
            )
    except (Failure, ApiError, TimedOut) as failure:
        if settings.contexts:
            raise ClusterFailed(name) from failure
        raise
    return Inventory(name, for_steps(method, settings), _distinct(pods), namespaces, hosts)


def _list_selected(api: Api, namespaces: list[str], settings: Source) -> list[Pod]:
    """Pick many namespaces out of one list, unless the account has only Roles in them."""
    if len(namespaces) > 1 and not settings.namespace_filter:
        try:
            selected = set(namespaces)
            return [
                pod
                for pod in _list_namespaces(api, [ALL_NAMESPACES], settings)
                if pod.namespace in selected
            ]
        except Forbidden:
            pass
    return _list_namespaces(api, namespaces, settings)


def _list_namespaces(api: Api, namespaces: Iterable[str], settings: Source) -> list[Pod]:
    """List these namespaces side by side. A list of all leaves out the excluded."""

    def pods_in(namespace: str) -> list[Pod]:
        excluded = () if namespace else settings.exclude_namespaces
        return list_pods(
            api,
            namespace,
            [settings.label_selector],
            [settings.field_selector, *(f"metadata.namespace!={name}" for name in excluded)],
            annotations=settings.annotations,
            use_cache=settings.use_cache,
        )

    server = api.server
    tasks = {
        f"pods in {n or 'all namespaces'} of {server}": partial(pods_in, n) for n in namespaces
    }
    return list(chain.from_iterable(gather(tasks, api.deadline)))


def _is_wanted(namespace: str, settings: Source) -> bool:
    if settings.namespace_filter:
        return namespace in settings.namespace_filter
    return namespace not in settings.exclude_namespaces


def _distinct(pods: Iterable[Pod]) -> list[Pod]:
    """A pod that is listed twice must not run a job twice."""
    return list({(pod.namespace, pod.name): pod for pod in pods}.values())
