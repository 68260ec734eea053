"""Pods."""

from collections.abc import Sequence
from functools import partial

from ..api.client import Api
from ..api.paging import list_all
from ..api.resource import Resource
from ..pod import Pod, read_pod
from ..settings import Selection
from .labels import is_namespace_selected

PODS = Resource("v1", "Pod")


def list_pods(
    api: Api,
    namespace: str,
    labels: Sequence[str] = (),
    fields: Sequence[str] = (),
    *,
    annotations: Sequence[str] = (),
    use_cache: bool = False,
) -> list[Pod]:
    """The pods that match all these selectors. No namespace stands for all."""
    query = {
        "labelSelector": ",".join(filter(None, labels)),
        "fieldSelector": ",".join(filter(None, fields)),
        "resourceVersion": "0" if use_cache else "",
    }
    return list_all(api, PODS.at(namespace), query, partial(read_pod, annotation_globs=annotations))


def selected_pods(
    api: Api, namespace: str, selection: Selection, *, labels: str = "", name: str = ""
) -> list[Pod]:
    """The pods that a node's source would list now, narrowed by more labels or a name."""
    if not is_namespace_selected(api, namespace, selection.namespace_selector):
        return []
    fields = [selection.field_selector, name and f"metadata.name={name}"]
    return list_pods(api, namespace, [selection.label_selector, labels], fields)


def find_pod(api: Api, namespace: str, name: str) -> Pod | None:
    # A list, so that no role needs "get" as well.
    return next(iter(list_pods(api, namespace, fields=[f"metadata.name={name}"])), None)
