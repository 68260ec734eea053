"""The few facts about a pod that matter here, read from the API's JSON.

Any field may be absent or of the wrong type, and no pod may fail the whole list.
All text leaves this module disarmed.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timezone
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from .text import disarm

Json = dict[str, Any]
Labels = dict[str, str]

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
# Holds the whole manifest, with any literal environment values.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
STATES = ("terminated", "waiting", "running")
EPOCH = datetime.fromtimestamp(0, timezone.utc)


class Owner(NamedTuple):
    kind: str
    name: str
    uid: str | None


class Problem(NamedTuple):
    reason: str
    message: str | None


class Termination(NamedTuple):
    exit_code: int
    reason: str | None
    message: str | None
    seconds: int | None


class Container(NamedTuple):
    name: str
    image: str | None
    id: str | None
    state: str | None
    started: datetime | None
    main: bool
    native_sidecar: bool
    waiting_for: Problem | None
    # How it ended, or how its last run did if it has been started again.
    termination: Termination | None


class Pod(NamedTuple):
    name: str
    namespace: str
    labels: Labels
    annotations: Labels
    owner: Owner | None
    created: datetime
    deleting: bool
    phase: str | None
    ready: bool
    problem: Problem | None
    ip: str | None
    host_ip: str | None
    host_name: str | None
    containers: list[Container]
    init_containers: Sequence[Container]
    # Why the cluster has given up on the whole pod, such as Evicted.
    failure: Problem | None

    def container(self, name: str) -> Container | None:
        """The container of this name. No name stands for the main one."""
        everyone = (*self.containers, *self.init_containers)
        return next((each for each in everyone if (each.name == name if name else each.main)), None)


def read_pod(item: Json, annotation_globs: Sequence[str] = ()) -> Pod:
    metadata = _object(item.get("metadata"))
    spec = _object(item.get("spec"))
    status = _object(item.get("status"))
    annotations = _object(metadata.get("annotations"))
    conditions = _objects(status.get("conditions"))
    return Pod(
        name=_text(metadata.get("name")) or "",
        namespace=_text(metadata.get("namespace")) or "default",
        labels=_labels(metadata.get("labels")),
        annotations=_matching(annotations, annotation_globs),
        owner=_owner(_objects(metadata.get("ownerReferences"))),
        created=read_time(metadata.get("creationTimestamp")) or EPOCH,
        deleting=bool(metadata.get("deletionTimestamp")),
        phase=_text(status.get("phase")),
        ready=any(c.get("type") == "Ready" and c.get("status") == "True" for c in conditions),
        problem=_problem(conditions),
        ip=_text(status.get("podIP")),
        host_ip=_text(status.get("hostIP")),
        host_name=_text(spec.get("nodeName")),
        containers=_containers(spec, status, _text(annotations.get(DEFAULT_CONTAINER))),
        init_containers=_init_containers(spec, status),
        failure=_reason(status),
    )


def read_labels(item: Json) -> tuple[str, Labels]:
    """The name and labels of a pod's Namespace or Node."""
    metadata = _object(item.get("metadata"))
    return _text(metadata.get("name")) or "", _labels(metadata.get("labels"))


def read_time(value: object) -> datetime | None:
    try:
        # Before Python 3.11, fromisoformat does not take a Z.
        moment = datetime.fromisoformat((_text(value) or "").replace("Z", "+00:00"))
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        return None


def _owner(references: list[Json]) -> Owner | None:
    controlling = [each for each in references if each.get("controller") in (True, "true")]
    for reference in controlling + references:
        if name := _text(reference.get("name")):
            return Owner(_text(reference.get("kind")) or "", name, _text(reference.get("uid")))
    return None


def _problem(conditions: list[Json]) -> Problem | None:
    # A False DisruptionTarget is good news: an eviction was called off.
    failing = [
        condition
        for condition in reversed(conditions)
        if condition.get("status") == "False" and condition.get("type") != "DisruptionTarget"
    ]
    for condition in failing:
        if reason := _text(condition.get("reason")):
            return Problem(reason, _text(condition.get("message")))
    for condition in failing:
        if condition.get("type") == "Ready":
            return Problem("NotReady", _text(condition.get("message")))
    return None


def _reason(state: Json) -> Problem | None:
    reason = _text(state.get("reason"))
    return Problem(reason, _text(state.get("message"))) if reason else None


def _containers(spec: Json, status: Json, preferred: str | None) -> list[Container]:
    declared, reports = _by_name(spec.get("containers")), _by_name(status.get("containerStatuses"))
    main = preferred if preferred in declared else next(iter(declared), None)
    return [
        _container(name, declaration, reports.get(name, {}), main=name == main)
        for name, declaration in declared.items()
    ]


def _init_containers(spec: Json, status: Json) -> Sequence[Container]:
    if not (declared := spec.get("initContainers")):
        return ()
    reports = _by_name(status.get("initContainerStatuses"))
    return [
        _container(name, each, reports.get(name, {}), sidecar=each.get("restartPolicy") == "Always")
        for name, each in _by_name(declared).items()
    ]


def _container(
    name: str, declaration: Json, report: Json, *, main: bool = False, sidecar: bool = False
) -> Container:
    states = _object(report.get("state"))
    state = next((each for each in STATES if states.get(each) is not None), None)
    ended = states if state == "terminated" else _object(report.get("lastState"))
    return Container(
        name=name,
        image=_text(declaration.get("image")),
        id=_text(report.get("containerID")),
        state=state,
        started=read_time(_object(states.get("running")).get("startedAt")),
        main=main,
        native_sidecar=sidecar,
        waiting_for=_reason(_object(states["waiting"])) if state == "waiting" else None,
        termination=_termination(ended.get("terminated")),
    )


def _termination(state: object) -> Termination | None:
    if not isinstance(state, dict):
        return None
    code = _text(state.get("exitCode")) or ""
    started, finished = read_time(state.get("startedAt")), read_time(state.get("finishedAt"))
    return Termination(
        int(code) if re.fullmatch("-?[0-9]{1,10}", code) else 0,
        _text(state.get("reason")),
        _text(state.get("message")),
        round((finished - started).total_seconds()) if started and finished else None,
    )


def _by_name(value: object) -> dict[str, Json]:
    return {_text(each.get("name")) or "": each for each in _objects(value)}


def _matching(annotations: Json, globs: Sequence[str]) -> Labels:
    if not globs:
        return {}
    return {
        key: value
        for key, value in _labels(annotations).items()
        if key != LAST_APPLIED and any(fnmatchcase(key, glob) for glob in globs)
    }


def _labels(value: object) -> Labels:
    return {_text(key) or "": _text(text) or "" for key, text in _object(value).items()}


def _text(value: object) -> str | None:
    if isinstance(value, str):
        return disarm(value)
    return str(value).lower() if isinstance(value, int | float) else None


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
