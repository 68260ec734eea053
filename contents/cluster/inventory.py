"""Fetch everything that the source's settings ask for, from every cluster at once."""

from collections.abc import Iterable
from functools import partial
from itertools import chain

from ..errors import BadSetting, Failure, Forbidden
from ..nodes import Inventory
from ..pod import Pod, read_pod
from ..route import Access
from ..settings import Source
from . import lists
from .access import clusters, for_steps, token_in
from .api import Api
from .credentials import sign_in
from .deadline import Deadline
from .saved import saved_items

NEED_A_SERVER = (
    "label_selector",
    "field_selector",
    "namespace_selector",
    "node_details",
    "contexts",
)


def take_inventories(settings: Source) -> list[Inventory]:
    deadline = Deadline(settings.timeout)
    if settings.pods_file:
        return deadline.gather({"pods_file": partial(_of_file, settings)})
    return deadline.gather(
        {
            f"the cluster {name}": partial(_of_cluster, name, access, settings, deadline)
            for name, access in clusters(settings, settings.contexts).items()
        }
    )


def _of_file(settings: Source) -> Inventory:
    for name in NEED_A_SERVER:
        if getattr(settings, name):
            raise BadSetting(f"{name} needs a cluster. Clear it, or clear pods_file.")
    pods = (read_pod(item, settings.annotations) for item in saved_items(settings.pods_file))
    wanted = (pod for pod in pods if _is_wanted(pod.namespace, settings))
    return Inventory(None, Access(), _distinct(wanted), {}, {})


def _of_cluster(name: str, access: Access, settings: Source, deadline: Deadline) -> Inventory:
    try:
        api = Api(partial(sign_in, access, token_in(settings), deadline), deadline)
        hosts = lists.host_labels(api) if settings.node_details else {}
        if settings.namespace_selector:
            namespaces = lists.namespace_labels(api, settings.namespace_selector)
            pods = _in_selected(api, [n for n in namespaces if _is_wanted(n, settings)], settings)
        else:
            namespaces, pods = {}, _in(api, settings.namespace_filter or [None], settings)
    except Failure as failure:
        if settings.contexts:
            failure.args = (f"Cluster {name}: {failure}",)
        raise
    return Inventory(name, for_steps(access, settings), _distinct(pods), namespaces, hosts)


def _in_selected(api: Api, namespaces: list[str], settings: Source) -> list[Pod]:
    """Pick many namespaces out of one list, unless the account has only Roles in them."""
    if len(namespaces) > 1 and not settings.namespace_filter:
        try:
            selected = set(namespaces)
            return [pod for pod in _in(api, [None], settings) if pod.namespace in selected]
        except Forbidden:
            pass
    return _in(api, namespaces, settings)


def _in(api: Api, namespaces: Iterable[str | None], settings: Source) -> list[Pod]:
    """List these namespaces side by side. None stands for all that are not excluded."""

    def pods_in(namespace: str | None) -> list[Pod]:
        excluded = () if namespace else settings.exclude_namespaces
        return lists.pods(
            api,
            namespace,
            settings.label_selector,
            [settings.field_selector, *(f"metadata.namespace!={name}" for name in excluded)],
            annotations=settings.annotations,
            use_cache=settings.use_cache,
        )

    server = api.login.server
    tasks = {
        f"pods in {n or 'all namespaces'} of {server}": partial(pods_in, n) for n in namespaces
    }
    return list(chain.from_iterable(api.deadline.gather(tasks)))


def _is_wanted(namespace: str, settings: Source) -> bool:
    if settings.namespace_filter:
        return namespace in settings.namespace_filter
    return namespace not in settings.exclude_namespaces


def _distinct(pods: Iterable[Pod]) -> list[Pod]:
    """A pod that is listed twice must not run a job twice."""
    return list({(pod.namespace, pod.name): pod for pod in pods}.values())
