"""Deployments and the other controllers, with the objects that hold their revisions."""

from functools import partial

from ..api.client import Api
from ..api.errors import ApiError, NotFound, is_refusal
from ..api.paging import list_all
from ..api.resource import Resource
from ..errors import NothingRan
from ..pod import Pod
from ..rules import idle
from ..rules.controller import API_VERSIONS, REVISION_KINDS, Controller
from ..schema import Json
from ..settings import Source
from ..workload import Workload


class NoSuchWorkload(NothingRan):
    pass


def _resource(workload: Workload) -> Resource:
    return Resource(API_VERSIONS[workload.kind], workload.kind, workload.namespace, workload.name)


def get_controller(api: Api, workload: Workload) -> Controller:
    try:
        return Controller(workload, api.get(_resource(workload)))
    except NotFound:
        raise NoSuchWorkload(
            f"There is no {workload.id} in {api.server}. Check the name, or refresh the nodes."
        ) from None


def patch_controller(api: Api, workload: Workload, patch: Json) -> None:
    api.patch(_resource(workload), patch)


def controller_if_readable(api: Api, workload: Workload) -> Controller | None:
    """For the parts of the plugin that need no more than pods, and only do better with it."""
    try:
        return get_controller(api, workload) if workload.kind in API_VERSIONS else None
    except NoSuchWorkload:
        return None
    except ApiError as error:
        if is_refusal(error):
            return None
        raise


def stand_ins(api: Api, namespace: str, settings: Source) -> list[Pod]:
    """The template of each workload that the source's selectors match."""

    def read(kind: str, item: Json) -> Pod | None:
        workload = Workload(item["metadata"]["namespace"], kind, item["metadata"]["name"])
        return idle.stand_in(Controller(workload, item), settings)

    resources = [Resource(API_VERSIONS[kind], kind, namespace) for kind in idle.KINDS]
    lists = (list_all(api, each, {}, partial(read, each.kind)) for each in resources)
    return [pod for listed in lists for pod in listed if pod]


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
