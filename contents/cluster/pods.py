"""Pods."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from functools import partial

from ..api.client import JSON, Api, parse_object
from ..api.errors import OUTAGE
from ..api.paging import COMPACT, list_all
from ..api.resource import Resource
from ..deadline import Deadline
from ..origin import Origin
from ..pod import Pod, read_pod

log = logging.getLogger(__name__)

PODS = Resource("v1", "Pod")
# The server ends each watch before a silent connection would count as lost.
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
    """The pods that match all these selectors. No namespace stands for all."""
    query = {
        "labelSelector": ",".join(filter(None, labels)),
        "fieldSelector": ",".join(filter(None, fields)),
        "resourceVersion": "0" if use_cache else "",
    }
    read = partial(read_pod, annotation_globs=annotations)
    # For a few pods, loading protobuf would take longer than it saves.
    return list_all(api, PODS.at(namespace), query, read, COMPACT if may_be_many else JSON)


def selected_pods(
    api: Api,
    namespace: str,
    origin: Origin,
    *,
    labels: str = "",
    name: str = "",
    use_cache: bool = False,
) -> list[Pod]:
    """The pods that a node's source would list now, narrowed by more labels or a name."""
    selection, (prefix, _, key) = origin.selection, origin.route_by.partition(":")
    return list_pods(
        api,
        namespace,
        [selection.label_selector, labels],
        [selection.field_selector, name and f"metadata.name={name}"],
        annotations=[key] if prefix == "annotations" else (),
        use_cache=use_cache,
        may_be_many=not (labels or name),
    )


def is_current(api: Api, pod: Pod, origin: Origin, labels: str) -> bool:
    """Whether a pod from the API server's cache is still just so.

    For a fresh list, an older cluster reads the whole namespace from etcd, whatever the labels.
    So steps choose from the cache and confirm by name, and list afresh only if that fails.
    """
    fresh = selected_pods(api, pod.namespace, origin, labels=labels, name=pod.name)
    return [each._replace(generation=pod.generation) for each in fresh] == [pod]


def find_pod(api: Api, namespace: str, name: str) -> Pod | None:
    # A list, so that no role needs "get" as well.
    return next(iter(list_pods(api, namespace, fields=[f"metadata.name={name}"])), None)


def watch_pod(api: Api, namespace: str, name: str, seconds: float = math.inf) -> Iterator[Pod]:
    """Each state of one pod until it is gone or the seconds have passed, through any outage.

    Polling would miss the exit code of an evicted pod, which is removed as soon as it ends.
    """
    query, is_cut_off = {"fieldSelector": f"metadata.name={name}"}, False
    deadline = Deadline(seconds)
    while remaining := deadline.remaining():
        try:
            api = api.within(2 * WATCH_SECONDS)
            body = api.request("list", PODS.at(namespace), query).read()
            listed, is_cut_off = parse_object(body, ("PodList",), api.server), False
            if not listed["items"]:
                return
            yield read_pod(listed["items"][0])
            since = {"resourceVersion": listed["metadata"]["resourceVersion"]}
            length = math.ceil(min(remaining, WATCH_SECONDS))
            for event in api.watch(PODS.at(namespace), query | since, length):
                yield read_pod(event["object"])
                if event["type"] == "DELETED":
                    return
        except OUTAGE as error:
            if not is_cut_off:
                log.info("Lost sight of the pod %s, which runs on: %s.", name, error)
            is_cut_off = True
        time.sleep(1)
