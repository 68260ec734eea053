"""Deployments and the other controllers, with the objects that hold their revisions."""

from ..api.client import Api
from ..api.errors import NotFound
from ..api.paging import list_all
from ..api.resource import Resource
from ..errors import NothingRan
from ..rules.controller import API_VERSIONS, REVISION_KINDS, Controller
from ..workload import Workload


class NoSuchWorkload(NothingRan):
    pass


def resource_of(workload: Workload) -> Resource:
    return Resource(API_VERSIONS[workload.kind], workload.kind, workload.namespace, workload.name)


def get_controller(api: Api, workload: Workload) -> Controller:
    try:
        return Controller(workload, api.get(resource_of(workload)))
    except NotFound:
        raise NoSuchWorkload(
            f"There is no {workload.id} in {api.server}. Check the name, or refresh the nodes."
        ) from None


def with_revisions(api: Api, controller: Controller) -> Controller:
    if not (kind := REVISION_KINDS.get(controller.workload.kind)):
        return controller
    resource = Resource("apps/v1", kind, controller.workload.namespace)
    owned = (
        each
        for each in list_all(api, resource, {"labelSelector": controller.selector}, dict)
        if any(
            owner.get("uid") == controller.uid
            for owner in each["metadata"].get("ownerReferences") or ()
        )
    )
    return controller._replace(revisions=tuple(owned))
