"""Read a pod's events, which alone tell why it is stuck or why its container was stopped."""

import time

from ..deadline import Deadline
from ..errors import log
from ..text import Json, excerpt, read_time
from ..workloads.pod import Container, Pod, read_pod
from .client import Api
from .errors import Forbidden, Resource
from .paging import list_all
from .resources import PODS, find_pod

# How long to wait for an event that the kubelet may be late in sending.
EVENT_SECONDS = 5


def last_warning(api: Api, namespace: str, kind: str, name: str) -> str:
    """The object's last warning event.

    Some trouble, such as a failed mount, shows only in events.
    """
    fields = f"involvedObject.kind={kind},involvedObject.name={name},type=Warning"
    events = _events(api, namespace, fields)
    return excerpt(events[-1].get("message", "")) if events else ""


def why_stopped(api: Api, pod: Pod, container: Container) -> str:
    """What the kubelet's events give as the reason for stopping this container, such as a probe."""
    return _reason_in(_events_of(api, pod, container))


def why_being_stopped(api: Api, was: Pod, container: Container) -> str:
    """Why the container is being stopped, or a blank if nothing is stopping it."""
    query = {"fieldSelector": f"metadata.name={was.name}"}
    found = list_all(api, PODS.at(was.namespace), query, dict)
    if not found or (pod := read_pod(found[0])).is_leaving(was):
        return "it was deleted"
    events = _events_of(api, pod, container)
    deadline = Deadline(_seconds_of_doubt(pod, found[0]["spec"], container.name, events))
    why = _reason_in(events) or _stop_in_status(pod, container)
    return why or _await_a_probes_verdict(api, pod, container, deadline)


def _stop_in_status(pod: Pod, container: Container) -> str:
    is_up = any(each.is_still(container) for each in pod.all_containers)
    return "" if is_up else "its container has stopped since"


def _await_a_probes_verdict(api: Api, pod: Pod, container: Container, deadline: Deadline) -> str:
    """Until the deadline, watch the pod's events and status for a stop by a probe.

    The kubelet stops a container first, and sends the event about it later.
    """
    if deadline.seconds > EVENT_SECONDS:
        log.info("Waiting %d seconds, in case a probe is stopping the container.", deadline.seconds)
    while not deadline.has_passed:
        time.sleep(1)
        api = api.within(api.deadline.seconds)
        why = why_stopped(api, pod, container)
        # If the pod was deleted only during this wait, that is not what ended the command.
        if not (now := find_pod(api, pod.namespace, pod.name)) or now.is_leaving(pod):
            return why if "will be restarted" in why else ""
        if why := why or _stop_in_status(now, container):
            return why
    return ""


def _seconds_of_doubt(pod: Pod, spec: Json, name: str, events: list[Json]) -> int:
    """How long to wait for an event or a status which shows that a probe has just failed.

    It is 0 if the container has no probe that could have failed just now.
    """
    everyone = (*spec["containers"], *spec.get("initContainers", ()))
    own: Json = next((each for each in everyone if each["name"] == name), {})
    probe = own.get("livenessProbe") or (not pod.ready and own.get("startupProbe"))
    is_ailing = not pod.ready or any(e.get("message", "").startswith("Liveness") for e in events)
    # A slow probe has to fail for a long time before it stops the container. With no failure on
    # record and a ready pod, such a probe cannot be stopping it now.
    if not (probe and (is_ailing or _seconds_to_fail(probe) <= EVENT_SECONDS)):
        return 0
    # The pod's status shows the stop only after the preStop hook, which may take the whole grace
    # period.
    hook = own.get("lifecycle", {}).get("preStop", {})
    grace: int = probe.get("terminationGracePeriodSeconds", pod.grace_seconds)
    does_more_than_sleep = "exec" in hook or "httpGet" in hook
    return EVENT_SECONDS + grace if does_more_than_sleep else EVENT_SECONDS


def _seconds_to_fail(probe: Json) -> int:
    return int((probe["failureThreshold"] - 1) * probe["periodSeconds"])


def _reason_in(events: list[Json]) -> str:
    said = {each.get("reason"): excerpt(each.get("message", "")) for each in events}
    reasons = ("Killing", "Unhealthy") if "Killing" in said else ()
    return "; ".join(said[reason] for reason in reasons if reason in said)


def _events_of(api: Api, pod: Pod, container: Container) -> list[Json]:
    try:
        of_pod = _events(api, pod.namespace, f"involvedObject.name={pod.name}")
    except Forbidden:
        return []
    return [
        each
        for each in of_pod
        if each["involvedObject"].get("fieldPath", "").endswith(f"{{{container.name}}}")
        # An event in the very second of the container's start may be about its previous run.
        and _time_of(each) > container.started
    ]


def _events(api: Api, namespace: str, fields: str) -> list[Json]:
    found = list_all(api, Resource("v1", "Event", namespace), {"fieldSelector": fields}, dict)
    return sorted(found, key=_time_of)


def _time_of(event: Json) -> float:
    moment = read_time(event.get("lastTimestamp") or event.get("eventTime"))
    return moment.timestamp() if moment else 0
