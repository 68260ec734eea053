"""Read the few facts about a pod that the plugin needs.

Any field may be absent, because one odd pod must not fail the whole list. All text that leaves this
module is sanitized.
"""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from ..text import Json, sanitize
from .protobuf import Message, as_message

# A pod's labels or annotations. To save memory, pods with the same labels share one mapping.
Labels = Mapping[str, str]
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
# An annotation of a one-off pod that runs a CronJob's own command. It names the containers that
# must all succeed.
WORKERS = "kubernetes-workloads/workers"
# This annotation is never shown, because it holds the whole manifest, with any secrets in its
# environment variables.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
HASH, ROLLOUT_HASH = "pod-template-hash", "rollouts-pod-template-hash"
REVISION_LABELS = (HASH, ROLLOUT_HASH, "controller-revision-hash")


class Owner(NamedTuple):
    kind: str
    name: str
    uid: str | None
    # The owner's API group. It is blank for the core group, and if it is not known.
    group: str = ""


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
    native_sidecar: bool
    id: str | None = None
    # The digest of the container's image, such as sha256:1f0c... It is blank until the image has
    # been pulled.
    digest: str = ""
    state: str | None = None
    # When the container started, in seconds since 1970, or 0 if that is not known.
    started: int = 0
    waiting_for: Problem | None = None
    # How the container ended or, if it has been restarted, how its previous run ended.
    termination: Termination | None = None
    ran_before: bool = False

    def is_still(self, earlier: "Container") -> bool:
        """Whether the container is running, and has not been restarted since earlier was read."""
        return (self.id, self.state) == (earlier.id, "running")


class Pod(NamedTuple):
    name: str
    namespace: str
    labels: Labels
    annotations: Labels
    owner: Owner | None
    revision: str | None
    # The number of the pod's revision, which is higher for a newer revision. It is 0 if it is not
    # known.
    generation: int
    created: int
    deleting: bool
    phase: str | None
    status: str | None
    ready: bool
    problem: Problem | None
    ip: str | None
    host_ip: str | None
    host_name: str | None
    containers: Sequence[Container]
    # The container that the annotation DEFAULT_CONTAINER names, if the pod has several.
    default_container: str
    init_containers: Sequence[Container]
    # Why the cluster has given up on the whole pod, such as Evicted.
    failure: Problem | None
    grace_seconds: int

    @property
    def all_containers(self) -> tuple[Container, ...]:
        return (*self.containers, *self.init_containers)

    def is_leaving(self, earlier: "Pod") -> bool:
        # A StatefulSet gives a deleted pod's name to a new pod at once, so the times of creation
        # are compared.
        return self.deleting or self.created != earlier.created

    def container(self, name: str) -> Container | None:
        for each in self.all_containers:
            if each.name == name:
                return each
        return None


def read_pod(item: Json | Message, annotation_globs: Sequence[str] = ()) -> Pod:
    pod = as_message(item)
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    # [:] copies a repeated field into a list, which is twice as fast to go through.
    labels, conditions = _labels(metadata.labels[:]), status.conditions[:]
    met = {condition.type for condition in conditions if condition.status == "True"}
    owner, reports = _owner(metadata), status.containerStatuses[:]
    containers = _containers(spec.containers[:], reports)
    phase, failure = _shared_text(status.phase) or None, _reason(status)
    deleting = metadata.HasField("deletionTimestamp")
    # kubectl's STATUS column is slow to work out, so that is skipped for the many pods that simply
    # run.
    is_usual = (
        phase == "Running"
        and "PodScheduled" in met
        and not (deleting or failure or status.initContainerStatuses)
    )
    simply_runs = is_usual and [each.state for each in containers] == ["running"] * len(reports)
    return Pod(
        _text(metadata.name),
        _shared_text(metadata.namespace) or "default",
        labels,
        _matching(metadata.annotations, annotation_globs) if annotation_globs else {},
        owner,
        *_revision(labels, owner),
        metadata.creationTimestamp.seconds,
        deleting,
        phase,
        phase if simply_runs else _shared_text(_status_word(pod, met)) or None,
        "Ready" in met,
        _problem(conditions) if len(met) < len(conditions) else None,
        _text(status.podIP) or None,
        _shared_text(status.hostIP) or None,
        _shared_text(spec.nodeName) or None,
        containers,
        _default_container(metadata) if len(containers) > 1 else "",
        _init_containers(spec.initContainers, status),
        failure,
        spec.terminationGracePeriodSeconds,
    )


def read_labels(item: Json) -> tuple[str, Labels]:
    """The name and labels of a pod's Namespace or Node."""
    metadata = as_message(item).metadata
    return _text(metadata.name), _labels(metadata.labels)


def whole_number(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 19 else 0


def read_owner(item: Json) -> Owner | None:
    """The owner of a Job or a ReplicaSet, such as its CronJob or Deployment."""
    return _owner(as_message(item).metadata)


def _owner(metadata: Message) -> Owner | None:
    if not (named := [each for each in metadata.ownerReferences[:] if each.name]):
        return None
    first = named[0] if len(named) == 1 else min(named, key=lambda each: not each.controller)
    return _shared_owner(first.kind, first.name, first.uid, first.apiVersion)


def _revision(labels: Labels, owner: Owner | None) -> tuple[str | None, int]:
    """The name of the pod's revision, and the revision's number if the pod itself shows that."""
    for key in REVISION_LABELS:
        if key in labels:
            return labels[key], whole_number(labels.get("pod-template-generation"))
    # A DeploymentConfig's pods have no revision label, but their ReplicationController has a
    # number, as in api-10.
    if owner and owner.kind == "ReplicationController" and "deploymentconfig" in labels:
        return owner.name, whole_number(owner.name.rpartition("-")[2])
    return None, 0


def _problem(conditions: Sequence[Message]) -> Problem | None:
    # DisruptionTarget is the one condition for which False is good: an eviction was called off.
    failing = [c for c in conditions if c.status == "False" and c.type != "DisruptionTarget"]
    for condition in reversed(failing):
        if condition.reason:
            return _reason(condition)
    for condition in reversed(failing):
        if condition.type == "Ready":
            return Problem("NotReady", _text(condition.message) or None)
    return None


def _reason(state: Message) -> Problem | None:
    return Problem(_text(state.reason), _text(state.message) or None) if state.reason else None


def _containers(declared: Sequence[Message], reports: Sequence[Message]) -> Sequence[Container]:
    images = {_shared_text(each.name): each.image for each in declared}
    reported = {_shared_text(each.name): each for each in reports}
    return [_container(name, image, reported.get(name), False) for name, image in images.items()]


def _default_container(metadata: Message) -> str:
    named = [each.value for each in metadata.annotations[:] if each.key == DEFAULT_CONTAINER]
    return _shared_text(named[0]) if named else ""


def _init_containers(declared: Sequence[Message], status: Message) -> Sequence[Container]:
    if not declared:
        return ()
    reported = {_shared_text(each.name): each for each in status.initContainerStatuses}
    return [
        _container(name, each.image, reported.get(name), each.restartPolicy == "Always")
        for name, each in {_shared_text(each.name): each for each in declared}.items()
    ]


def _container(name: str, image: str, report: Message, sidecar: bool) -> Container:
    declared = name, _shared_text(image) or None, sidecar
    if report is None:
        return Container(*declared)
    ids = _text(report.containerID) or None, _digest(report.imageID)
    state, earlier = report.state, report.lastState
    ran_before = earlier.HasField("terminated")
    if state.HasField("terminated"):
        ended = _termination(state.terminated)
        return Container(*declared, *ids, "terminated", 0, None, ended, ran_before)
    last = _termination(earlier.terminated) if ran_before else None
    if state.HasField("waiting"):
        return Container(*declared, *ids, "waiting", 0, _reason(state.waiting), last, ran_before)
    if state.HasField("running"):
        started = state.running.startedAt.seconds
        return Container(*declared, *ids, "running", started, None, last, ran_before)
    return Container(*declared, *ids, termination=last, ran_before=ran_before)


def _termination(state: Message) -> Termination:
    started, finished = state.startedAt.seconds, state.finishedAt.seconds
    seconds = finished - started if started and finished else None
    reason, message = _shared_text(state.reason) or None, _text(state.message) or None
    return Termination(state.exitCode, reason, message, seconds)


def _matching(annotations: Sequence[Message], globs: Sequence[str]) -> Labels:
    return {
        key: _text(each.value)
        for each in annotations
        if (key := _shared_text(each.key)) != LAST_APPLIED
        and any(fnmatchcase(key, glob) for glob in globs)
    }


def _labels(entries: Sequence[Message]) -> Labels:
    return _shared_labels(*[(each.key, each.value) for each in entries])


def _text(value: str | bytes) -> str:
    # Protobuf returns bytes in place of a string that is not valid UTF-8.
    return sanitize(value.decode(errors="replace") if isinstance(value, bytes) else value)


# What many pods have in common is sanitized once, and held in memory once.
_shared_text = lru_cache(maxsize=4096)(_text)


@lru_cache(maxsize=256)
def _digest(image_id: str) -> str:
    """The digest in a container's imageID, without any repository or scheme before it."""
    return _text(image_id).rpartition("/")[2].rpartition("@")[2]


@lru_cache(maxsize=256)
def _shared_labels(*pairs: tuple[str, str]) -> Labels:
    return {_shared_text(key): _shared_text(value) for key, value in pairs}


@lru_cache(maxsize=256)
def _shared_owner(kind: str, name: str, uid: str, api_version: str) -> Owner:
    group = _text(api_version).rpartition("/")[0]
    return Owner(_shared_text(kind), _text(name), _text(uid) or None, group)


def _status_word(pod: Message, met_conditions: set[str]) -> str:
    """The word under STATUS in kubectl get pods, by the rules of Kubernetes 1.34."""
    status = pod.status
    if pod.metadata.HasField("deletionTimestamp"):
        if status.reason == "NodeLost":
            return "Unknown"
        if status.phase not in ("Succeeded", "Failed"):
            return "Terminating"
    word: str = status.reason or status.phase
    if "PodScheduled" not in met_conditions and _is_gated(status):
        word = "SchedulingGated"
    if status.initContainerStatuses and (starting := _of_init_containers(pod)):
        word = f"Init:{starting}"
        if "Initialized" not in met_conditions:
            return word
    return _of_containers(status.containerStatuses, word, is_ready="Ready" in met_conditions)


def _is_gated(status: Message) -> bool:
    return any((c.type, c.reason) == ("PodScheduled", "SchedulingGated") for c in status.conditions)


def _of_init_containers(pod: Message) -> str | None:
    declared = pod.spec.initContainers
    sidecars = [each.name for each in declared if each.restartPolicy == "Always"]
    for done, report in enumerate(pod.status.initContainerStatuses):
        state = report.state
        has_ended, is_up = state.HasField("terminated"), report.name in sidecars and report.started
        if is_up or (has_ended and not state.terminated.exitCode):
            continue
        if has_ended:
            return _of_ending(state.terminated)
        if state.waiting.reason not in ("", "PodInitializing"):
            return str(state.waiting.reason)
        return f"{done}/{len(declared)}"
    return None


def _of_containers(reports: list[Message], otherwise: str, *, is_ready: bool) -> str:
    """The pod's STATUS for kubectl: the reason of its first waiting or terminated container."""
    word, one_runs = "", False
    for report in reports:
        state = report.state
        if state.HasField("waiting"):
            word = word or state.waiting.reason
        elif state.HasField("terminated"):
            word = word or _of_ending(state.terminated)
        elif report.ready and state.HasField("running"):
            one_runs = True
    if (word := word or otherwise) == "Completed" and one_runs:
        return "Running" if is_ready else "NotReady"
    return word


def _of_ending(ending: Message) -> str:
    number = f"Signal:{ending.signal}" if ending.signal else f"ExitCode:{ending.exitCode}"
    return ending.reason or number
