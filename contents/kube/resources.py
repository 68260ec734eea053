"""The requests for pods, controllers, revisions and labels."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from ..errors import NothingRan, log
from ..text import Json
from ..workloads.controller import Controller
from ..workloads.pod import WORKERS, Labels, Pod, read_labels, read_pod
from ..workloads.workload import Workload
from .client import JSON, Api, parse_object, retry
from .errors import OUTAGE, ApiError, NotFound, Resource, is_refusal
from .paging import COMPACT, METADATA_ONLY, list_all

PODS = Resource("v1", "Pod")
# The server is asked to end each watch after this long, which is before a quiet connection would
# time out.
WATCH_SECONDS = 50


def list_pods(
    api: Api,
    namespace: str,
    labels: Sequence[str] = (),
    fields: Sequence[str] = (),
    *,
    annotations: Sequence[str] = (),
    use_cache: bool = False,
    may_be_many: bool = False,
) -> list[Pod]:
    """The pods that match all these selectors. A blank namespace stands for all namespaces."""
    query = {
        "labelSelector": ",".join(filter(None, labels)),
        "fieldSelector": ",".join(filter(None, fields)),
        "resourceVersion": "0" if use_cache else "",
    }
    read = partial(read_pod, annotation_globs=annotations)
    # JSON is asked for if few pods are expected, since importing protobuf would take longer than it
    # saves.
    return list_all(api, PODS.at(namespace), query, read, COMPACT if may_be_many else JSON)


def find_pod(api: Api, namespace: str, name: str) -> Pod | None:
    # This lists by name and does not get the pod, so that no role needs "get" as well as "list".
    found = list_pods(api, namespace, fields=[f"metadata.name={name}"], annotations=[WORKERS])
    return next(iter(found), None)


def delete_pod(api: Api, namespace: str, name: str) -> None:
    with suppress(NotFound):
        retry(lambda: api.delete(PODS.at(namespace, name)), api.deadline)


def watch_pod(api: Api, namespace: str, name: str) -> Iterator[Pod]:
    """Yield each new state of a pod until the pod is gone, and go on through any outage.

    Polling would miss the exit code of an evicted pod, which is removed as soon as it ends.
    """
    query, is_cut_off = {"fieldSelector": f"metadata.name={name}"}, False
    while True:
        try:
            api = api.within(2 * WATCH_SECONDS)
            body = api.request("list", PODS.at(namespace), query).read()
            listed, is_cut_off = parse_object(body, ("PodList",), api.server), False
            if not listed["items"]:
                return
            yield read_pod(listed["items"][0], [WORKERS])
            since = {"resourceVersion": listed["metadata"]["resourceVersion"]}
            for event in api.watch(PODS.at(namespace), query | since, WATCH_SECONDS):
                yield read_pod(event["object"], [WORKERS])
                if event["type"] == "DELETED":
                    return
        except OUTAGE as error:
            if not is_cut_off:
                log.info("Lost sight of the pod %s, which runs on: %s.", name, error)
            is_cut_off = True
        time.sleep(1)


class NoSuchWorkload(NothingRan):
    pass


def _resource(workload: Workload) -> Resource:
    return Resource(workload.traits.api_version, workload.kind, workload.namespace, workload.name)


def get_controller(api: Api, workload: Workload) -> Controller:
    try:
        return Controller(workload, api.get(_resource(workload)))
    except NotFound:
        raise NoSuchWorkload(
            f"There is no {workload.id} in {api.server}. Check the name, or refresh the nodes."
        ) from None


def patch_controller(api: Api, workload: Workload, patch: Json) -> Controller:
    return Controller(workload, api.patch(_resource(workload), patch))


def controller_if_readable(api: Api, workload: Workload) -> Controller | None:
    """The controller, or None if it is gone or the account may not read it."""
    try:
        return get_controller(api, workload) if workload.traits.api_version else None
    except NoSuchWorkload:
        return None
    except ApiError as error:
        if is_refusal(error):
            return None
        raise


def with_revisions(api: Api, controller: Controller) -> Controller:
    """Add the controller's revisions, if they are needed to find its current one or its pods."""
    kind = controller.workload.traits
    is_plain = not kind.revisions_in or (kind.revision_field and not kind.hash_label)
    return controller if is_plain else controller._replace(revisions=revisions_of(api, controller))


def revisions_of(api: Api, controller: Controller) -> tuple[Json, ...]:
    resource = Resource("apps/v1", controller.workload.traits.revisions_in)
    return tuple(_owned(api, controller, resource))


def running_jobs(api: Api, controller: Controller) -> list[str]:
    """The names of a CronJob's Jobs that have not ended.

    The Jobs are listed, because the CronJob's status leaves out any that was made from it by hand.
    """
    names = [job["name"] for job in controller.status.get("active") or ()]
    if controller.workload.traits.runs_jobs:
        for job in _owned(api, controller, Resource("batch/v1", "Job")):
            conditions = job.get("status", {}).get("conditions") or ()
            if not any(each["type"] in ("Complete", "Failed") for each in conditions):
                names.append(job["metadata"]["name"])
    return list(dict.fromkeys(names))


def _owned(api: Api, controller: Controller, resource: Resource) -> list[Json]:
    def if_owned(item: Json) -> Json | None:
        owners = item["metadata"].get("ownerReferences") or ()
        return item if any(owner.get("uid") == controller.uid for owner in owners) else None

    here, query = resource.at(controller.workload.namespace), {"labelSelector": controller.selector}
    return list(filter(None, list_all(api, here, query, if_owned)))


def labels_by_name(api: Api, kind: str, selector: str = "", name: str = "") -> dict[str, Labels]:
    """The labels of each Namespace or Kubernetes Node, by its name. Only metadata is fetched."""
    query = {"labelSelector": selector, "fieldSelector": name and f"metadata.name={name}"}
    return dict(list_all(api, Resource("v1", kind), query, read_labels, METADATA_ONLY))
