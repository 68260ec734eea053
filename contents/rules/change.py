"""What each action of the rollout step changes, as a merge patch."""

from typing import NamedTuple

from ..errors import NothingRan
from ..kinds import DEPLOYMENT
from ..pod import read_pod, whole_number
from ..schema import Json
from ..step_settings import Rollout
from .controller import Controller, labels_of
from .receipts import Receipt, with_receipt
from .revision import current_revision, number_of
from .templates import without_hash

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
# On a workload that we stopped: how many pods it had, or "suspended". It is a label, because
# kubectl rollout undo replaces a Deployment's annotations.
STOPPED = "kubernetes-workloads/stopped"
MANAGER = "kubernetes-workloads"
CHANGE_CAUSE = "kubernetes.io/change-cause"


class Change(NamedTuple):
    said: str
    # None means that there is nothing to change.
    spec: Json | None = None
    labels: dict[str, str | None] = {}  # noqa: RUF012
    caution: str = ""
    annotations: dict[str, str | None] = {}  # noqa: RUF012

    def patch(self, controller: Controller, receipt: Receipt) -> Json:
        labels = {"labels": self.labels} if self.labels else {}
        annotations = self.annotations | with_receipt(controller, receipt)
        return _as_of(controller, annotations=annotations, **labels) | {"spec": self.spec}

    def applied_to(self, controller: Controller) -> Json:
        """The spec that it gives, but for what the server makes of that."""
        return _merged(controller.spec, self.spec or {})


def planned(controller: Controller, settings: Rollout, now: str) -> Change:
    """For undo, the controller must come with its revisions."""
    name, action = controller.workload.id, settings.action
    is_held = controller.spec.get("paused") and action in ("restart", "set-image", "undo")
    if is_held and (settings.wait or action != "set-image"):
        raise NothingRan(f"{name} is paused. Resume it with kubectl rollout resume.")
    match action:
        case "restart":
            template = {"metadata": {"annotations": {RESTARTED_AT: now}}}
            return Change(f"Restarted {name}.", {"template": template})
        case "set-image":
            return _with_image(controller, settings.container, settings.image)
        case "undo":
            return back_to(controller, _previous_revision(controller))
        case "scale":
            size = settings.replicas
            if not size:
                _check_keeps_its_data(controller)
            return Change(f"Scaled {name} to {size}.", {"replicas": size}, {STOPPED: None})
        case "stop":
            return _stopped(controller)
        case "start":
            return _started(controller)
    return Change("")


def back_to(controller: Controller, earlier: Controller) -> Change:
    template = without_hash(earlier.template)
    image = getattr(read_pod(template).container(""), "image", "")
    said = f"Put {controller.workload.id} back to its previous template, with the image {image}."
    change = Change(said, {"template": _difference(controller.template, template)})
    # As with kubectl, only a Deployment gets its earlier cause back. Its controller would
    # otherwise copy the cause of the undone change onto the earlier ReplicaSet.
    if controller.workload.traits is DEPLOYMENT:
        return change._replace(annotations={CHANGE_CAUSE: earlier.annotations.get(CHANGE_CAUSE)})
    return change


def disowning(controller: Controller) -> Json | None:
    """Server-side apply, as in Helm 4, fails on a field that another client has last written."""
    entries = controller.manifest["metadata"].get("managedFields") or []
    others = [each for each in entries if each.get("manager") != MANAGER]
    is_applied = is_helms(controller) or any(each.get("operation") == "Apply" for each in others)
    # An empty list would mean "no change".
    return (
        _as_of(controller, managedFields=others or [{}])
        if is_applied and others != entries
        else None
    )


def is_helms(controller: Controller) -> bool:
    return "meta.helm.sh/release-name" in controller.annotations


def _as_of(controller: Controller, **metadata: object) -> Json:
    """The patch fails if anything has changed since it was worked out."""
    version = controller.manifest["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, **metadata}}


def _with_image(controller: Controller, container: str, image: str) -> Change:
    named, pod = controller.container(container.strip("*")), controller.template["spec"]
    lists = {key: pod[key] for key in ("containers", "initContainers") if key in pod}
    alike = [c["name"] for key in lists for c in lists[key] if c.get("image") == named.image]
    chosen = alike if container == "*" else [named.name]
    # A merge patch replaces a list whole.
    spec = {
        key: [each | {"image": image} if each["name"] in chosen else each for each in containers]
        for key, containers in lists.items()
    }
    caution = ""
    if (left := [name for name in alike if name not in chosen]) and image != named.image:
        caution = f"This leaves {', '.join(left)} on {named.image}. To change all, set container=*."
    said = f"Set the image of {controller.workload.id} to {image}."
    patch: Json = {"template": {"spec": spec}}
    if controller.workload.traits.runs_jobs:
        patch = {"jobTemplate": {"spec": patch}}
    return Change(said, patch, caution=caution)


def _previous_revision(controller: Controller) -> Controller:
    current_revision(controller)  # This waits until the newest revision is among them.
    match sorted(controller.revisions, key=number_of):
        case [*_, previous, _]:
            template: Json = previous.get("data", previous)["spec"]["template"]
            spec = {"template": {key: value for key, value in template.items() if key != "$patch"}}
            return Controller(controller.workload, {"metadata": previous["metadata"], "spec": spec})
    raise NothingRan(f"{controller.workload.id} has no earlier revision to go back to.")


def _stopped(controller: Controller) -> Change:
    name, size = controller.workload.id, controller.replicas
    if controller.is_stopped:
        return Change(f"{name} is already stopped.")
    if controller.workload.traits.runs_jobs:
        return Change(f"Suspended {name}.", {"suspend": True}, {STOPPED: "suspended"})
    _check_keeps_its_data(controller)
    return Change(f"Stopped {name}, from {size} pods.", {"replicas": 0}, {STOPPED: str(size)})


def _check_keeps_its_data(controller: Controller) -> None:
    """Going to zero pods is a pause. A step that only shrinks a set follows its owner's policy."""
    policy = controller.spec.get("persistentVolumeClaimRetentionPolicy") or {}
    has_claims = controller.replicas and controller.spec.get("volumeClaimTemplates")
    if has_claims and policy.get("whenScaled") == "Delete":
        raise NothingRan(
            f"{controller.workload.id} has persistentVolumeClaimRetentionPolicy.whenScaled: "
            "Delete, so with no pods it would lose its volume claims and their data. "
            "Set that field to Retain first."
        )


def _started(controller: Controller) -> Change:
    name, before = controller.workload.id, labels_of(controller.manifest).get(STOPPED)
    if not before:
        return Change(f"{name} has no stop of this plugin to undo, so it is left as it is.")
    if not controller.is_stopped:
        caution = (
            f"Something else has already started {name}, so it may have been running since its "
            "stop. An autoscaler or a GitOps tool does that unless it is paused."
        )
        return Change(f"{name} is left as it is.", {}, {STOPPED: None}, caution)
    if controller.workload.traits.runs_jobs:
        return Change(f"Resumed {name}.", {"suspend": False}, {STOPPED: None})
    if not (size := whole_number(before)):
        raise NothingRan(f"The label {STOPPED} of {name} is not a number. Use scale.")
    return Change(f"Started {name}, with {size} pods.", {"replicas": size}, {STOPPED: None})


def _difference(old: Json, new: Json) -> Json:
    def value(key: str) -> object:
        are_mappings = isinstance(old.get(key), dict) and isinstance(new.get(key), dict)
        return _difference(old[key], new[key]) if are_mappings else new.get(key)

    return {key: value(key) for key in old | new if old.get(key) != new.get(key)}


def _merged(old: Json, patch: Json) -> Json:
    merged = old | patch
    for key, value in patch.items():
        if isinstance(old.get(key), dict) and isinstance(value, dict):
            merged[key] = _merged(old[key], value)
    return {key: value for key, value in merged.items() if value is not None}
