"""The three lists that this plugin asks for, and the permission that each needs."""

from collections.abc import Sequence
from functools import partial

from ..pod import Labels, Pod, read_labels, read_pod
from .api import Api
from .session import Listing

METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


def pods(
    api: Api,
    namespace: str | None,
    label_selector: str = "",
    field_selectors: Sequence[str] = (),
    *,
    annotations: Sequence[str] = (),
    use_cache: bool = False,
) -> list[Pod]:
    query = {
        "labelSelector": label_selector,
        "fieldSelector": ",".join(filter(None, field_selectors)),
        "resourceVersion": "0" if use_cache else "",
    }
    if namespace:
        path, scope = f"/api/v1/namespaces/{namespace}/pods", f"in the namespace {namespace}"
    else:
        path, scope = "/api/v1/pods", "with a ClusterRole (or set namespace_filter, for a Role)"
    listing = Listing(path, ("PodList",), f'"list" on "pods" {scope}', query)
    return api.read_all(listing, partial(read_pod, annotation_globs=annotations))


def namespace_labels(api: Api, label_selector: str, field_selector: str = "") -> dict[str, Labels]:
    query = {"labelSelector": label_selector, "fieldSelector": field_selector}
    return _labels(api, "namespaces", "NamespaceList", query)


def host_labels(api: Api) -> dict[str, Labels]:
    return _labels(api, "nodes", "NodeList", {})


def _labels(api: Api, resource: str, kind: str, query: dict[str, str]) -> dict[str, Labels]:
    listing = Listing(
        f"/api/v1/{resource}",
        (kind, "PartialObjectMetadataList"),
        f'"list" on "{resource}" with a ClusterRole',
        query,
        METADATA_ONLY,
    )
    return dict(api.read_all(listing, read_labels))
