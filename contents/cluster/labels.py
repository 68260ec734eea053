"""The labels of Namespaces and of Kubernetes Nodes, which is all that is needed of them."""

from ..api.client import Api
from ..api.paging import METADATA_ONLY, list_all
from ..api.resource import Resource
from ..pod import Labels, read_labels


def namespace_labels(api: Api, selector: str, name: str = "") -> dict[str, Labels]:
    query = {"labelSelector": selector, "fieldSelector": name and f"metadata.name={name}"}
    return dict(list_all(api, Resource("v1", "Namespace"), query, read_labels, METADATA_ONLY))


def host_labels(api: Api) -> dict[str, Labels]:
    return dict(list_all(api, Resource("v1", "Node"), {}, read_labels, METADATA_ONLY))
