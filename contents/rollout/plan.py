"""What each action of the rollout step changes in a workload.

Each change also leaves a receipt on the workload, which keeps the job's other nodes from repeating
it.
"""

from typing import NamedTuple

from ..errors import NothingRan
from ..record.format import CHANGES, STOPPED
from ..settings.steps import RolloutSettings
from ..text import Json, fingerprint
from ..workloads.controller import (
    Controller,
    are_alike,
    current_revision,
    labels_of,
    number_of,
    without_hash,
)
from ..workloads.pod import whole_number
from ..workloads.workload import DEPLOYMENT

KEPT_CHANGES = 20
# The length of each of the two fingerprints in a receipt's change.
_HALF = 6
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
MANAGER = "kubernetes-workloads"
CHANGE_CAUSE = "kubernetes.io/change-cause"


class Receipt(NamedTuple):
    """A note on a workload, which tells an execution's other nodes that it has been changed."""

    # A fingerprint of the execution, followed by a fingerprint of the change that it asks for.
    change: str
    # A fingerprint of the Rundeck node whose step made the change.
    node: str
    # The start of the change's id, and its time in seconds, with a dot between them. A step whose
    # reply was lost finds its own change by this id.
    id_and_time: str

    @classmethod
    def of(cls, execution: str, asked: str, node: str, change_id: str, time: int) -> "Receipt":
        change = fingerprint(execution, length=_HALF) + fingerprint(asked, length=_HALF)
        return cls(change, node, f"{change_id[:8]}.{time}")

    def undone(self, change_id: str) -> "Receipt":
        change = self.execution + fingerprint("undone", self.change, length=_HALF)
        return Receipt(change, self.node, f"{change_id[:8]}.{self.time}")

    @property
    def execution(self) -> str:
        return self.change[:_HALF]

    @property
    def time(self) -> int:
        return whole_number(self.id_and_time.partition(".")[2])


def receipts(controller: Controller) -> list[Receipt]:
    words = controller.annotations.get(CHANGES, "").split()
    return [Receipt(*parts) for word in words if len(parts := word.split(":")) == 3]


def with_receipt(controller: Controller, ours: Receipt) -> dict[str, str]:
    return {CHANGES: " ".join(map(":".join, [*receipts(controller), ours][-KEPT_CHANGES:]))}


def made_by_another(controller: Controller, ours: Receipt, action: str, node_began: int) -> bool:
    """Whether another node of this execution has already made this change, for the same step.

    Rundeck does not say which step of a job is running, and a job may make the same change twice,
    as in stop, start, stop. So a receipt is taken to be from an earlier step in three cases: this
    node left it, this node's container started after it, or the execution has made another change
    since.

    The last case does not apply to restart and undo. Nor does it apply if the later changes are all
    from the node that left the receipt, which then simply went through the job first. A stop is
    made again even then, because this node's next step may rely on it.
    """
    own = [each for each in receipts(controller) if each.execution == ours.execution]
    for position, made in enumerate(own):
        if made.change == ours.change and made.node != ours.node and node_began <= made.time:
            later = {each.node for each in own[position + 1 :]}
            has_waited = later == {made.node} and action != "stop"
            if not later or action in ("restart", "undo") or has_waited:
                return True
    return False


def was_undone(controller: Controller, ours: Receipt) -> bool:
    undone = ours.undone("").change
    ours_or_undone = [r.change for r in receipts(controller) if r.change in (ours.change, undone)]
    return bool(ours_or_undone) and ours_or_undone[-1] == undone


class Plan(NamedTuple):
    said: str
    # The merge patch for the workload's spec. None means that there is nothing to change.
    spec: Json | None = None
    labels: dict[str, str | None] = {}  # noqa: RUF012
    caution: str = ""
    annotations: dict[str, str | None] = {}  # noqa: RUF012

    def patch(self, controller: Controller, receipt: Receipt) -> Json:
        labels = {"labels": self.labels} if self.labels else {}
        annotations = self.annotations | with_receipt(controller, receipt)
        return _as_of(controller, annotations=annotations, **labels) | {"spec": self.spec}

    def applied_to(self, controller: Controller) -> Controller:
        """The workload as this plan would leave it.

        A webhook may make the server store something else.
        """
        spec = _merged(controller.spec, self.spec or {})
        return controller._replace(manifest=controller.manifest | {"spec": spec})

    def changes_template(self, controller: Controller) -> bool:
        after = self.applied_to(controller)
        return bool(self.spec) and not are_alike(controller.template, after.template)

    def may_end(self, controller: Controller, pod: str) -> bool:
        """Whether this change could make the controller delete the pod of this name."""
        kind, size = controller.workload.traits, self.applied_to(controller).replicas
        # A StatefulSet loses its last pods when it shrinks, and replaces no pod below its
        # partition. Any other kind may lose any pod, so there each pod counts as the last.
        position = controller.position_of(pod) if kind.has_ordinals else controller.replicas
        if size < controller.replicas:
            return position >= size
        is_held = controller.spec.get("paused") or controller.updates_on_delete or kind.runs_jobs
        return (
            not is_held and position >= controller.partition and self.changes_template(controller)
        )


class Changed(NamedTuple):
    """A workload just before this step's change, and as the server then stored it."""

    before: Controller
    after: Controller


def planned(controller: Controller, settings: RolloutSettings, now: str) -> Plan:
    """The plan for the step's action. For undo, the controller must come with its revisions."""
    name, action = controller.workload.id, settings.action
    is_held = controller.spec.get("paused") and action in ("restart", "set-image", "undo")
    if is_held and (settings.wait or action != "set-image"):
        raise NothingRan(f"{name} is paused. Resume it with kubectl rollout resume.")
    match action:
        case "restart":
            template = {"metadata": {"annotations": {RESTARTED_AT: now}}}
            return Plan(f"Restarted {name}.", {"template": template})
        case "set-image":
            return _with_image(controller, settings.container, settings.image)
        case "undo":
            return back_to(controller, _previous_revision(controller))
        case "scale":
            size = settings.replicas
            if not size:
                _check_keeps_its_data(controller)
            return Plan(f"Scaled {name} to {size}.", {"replicas": size}, {STOPPED: None})
        case "stop":
            return _stopped(controller)
        case "start":
            return _started(controller)
    return Plan("")


def back_to(controller: Controller, earlier: Controller) -> Plan:
    template = without_hash(earlier.template)
    main = earlier.container("")
    image = f"{main.image} in {main.name}" if earlier.has_several_containers else main.image
    said = f"Put {controller.workload.id} back to its previous template, with the image {image}."
    change = Plan(said, {"template": _difference(controller.template, template)})
    # As with kubectl, a Deployment gets its earlier change-cause annotation back. Otherwise its
    # controller would copy the cause of the undone change onto the earlier ReplicaSet.
    if controller.workload.traits is DEPLOYMENT:
        return change._replace(annotations={CHANGE_CAUSE: earlier.annotations.get(CHANGE_CAUSE)})
    return change


def releasing_fields(controller: Controller) -> Json | None:
    """A patch that takes this plugin out of the workload's managedFields, if one is needed.

    Server-side apply, as in Helm 4, fails on a field that another client has written last.
    """
    entries = controller.manifest["metadata"].get("managedFields") or []
    others = [each for each in entries if each.get("manager") != MANAGER]
    is_applied = is_helms(controller) or any(each.get("operation") == "Apply" for each in others)
    # The server ignores an empty list of managedFields. A list with one empty entry clears them.
    patch = _as_of(controller, managedFields=others or [{}])
    return patch if is_applied and others != entries else None


def is_helms(controller: Controller) -> bool:
    return "meta.helm.sh/release-name" in controller.annotations


def _as_of(controller: Controller, **metadata: object) -> Json:
    """A patch of the metadata that fails if the workload has changed since it was read."""
    version = controller.manifest["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, **metadata}}


def _with_image(controller: Controller, container: str, image: str) -> Plan:
    pod = controller.template["spec"]
    # If every container has the same image, container=* changes them all, and the new image need
    # not suit the main container's.
    is_for_all = container == "*" and len({each.get("image") for each in pod["containers"]}) == 1
    named = controller.container_for("" if is_for_all else image, container.strip("*"))
    lists = {key: pod[key] for key in ("containers", "initContainers") if key in pod}
    alike = [c["name"] for key in lists for c in lists[key] if c.get("image") == named.image]
    chosen = alike if container == "*" else [named.name]
    # A merge patch replaces a whole list, so it has to include the containers that do not change.
    spec = {
        key: [each | {"image": image} if each["name"] in chosen else each for each in containers]
        for key, containers in lists.items()
    }
    caution = ""
    if (left := [name for name in alike if name not in chosen]) and image != named.image:
        caution = f"This leaves {', '.join(left)} on {named.image}. To change all, set container=*."
    has_a_choice = sum(map(len, lists.values())) > 1
    which = f"{', '.join(chosen)} in " if has_a_choice else ""
    said = f"Set the image of {which}{controller.workload.id} to {image}."
    patch: Json = {"template": {"spec": spec}}
    if controller.workload.traits.runs_jobs:
        patch = {"jobTemplate": {"spec": patch}}
    return Plan(said, patch, caution=caution)


def _previous_revision(controller: Controller) -> Controller:
    current_revision(controller)  # This raises NotYet until the newest revision has been made.
    match sorted(controller.revisions, key=number_of):
        case [*_, previous, _]:
            template: Json = previous.get("data", previous)["spec"]["template"]
            spec = {"template": {key: value for key, value in template.items() if key != "$patch"}}
            return Controller(controller.workload, {"metadata": previous["metadata"], "spec": spec})
    raise NothingRan(f"{controller.workload.id} has no earlier revision to go back to.")


def _stopped(controller: Controller) -> Plan:
    name, size = controller.workload.id, controller.replicas
    if controller.is_stopped:
        return Plan(f"{name} is already stopped.")
    if controller.workload.traits.runs_jobs:
        return Plan(f"Suspended {name}.", {"suspend": True}, {STOPPED: "suspended"})
    _check_keeps_its_data(controller)
    return Plan(f"Stopped {name}, from {size} pods.", {"replicas": 0}, {STOPPED: str(size)})


def _check_keeps_its_data(controller: Controller) -> None:
    """Refuse to take a StatefulSet to zero pods if that would delete its volume claims.

    Whoever stops a workload expects to start it again with its data. Scaling down to one pod or
    more is left to the StatefulSet's own policy.
    """
    policy = controller.spec.get("persistentVolumeClaimRetentionPolicy") or {}
    has_claims = controller.replicas and controller.spec.get("volumeClaimTemplates")
    if has_claims and policy.get("whenScaled") == "Delete":
        raise NothingRan(
            f"{controller.workload.id} has persistentVolumeClaimRetentionPolicy.whenScaled: "
            "Delete, so with no pods it would lose its volume claims and their data. "
            "Set that field to Retain first."
        )


def _started(controller: Controller) -> Plan:
    name, before = controller.workload.id, labels_of(controller.manifest).get(STOPPED)
    if not before:
        return Plan(f"{name} has no stop of this plugin to undo, so it is left as it is.")
    if not controller.is_stopped:
        caution = (
            f"Something else has already started {name}, so it may have been running since its "
            "stop. An autoscaler or a GitOps tool does that unless it is paused."
        )
        return Plan(f"{name} is left as it is.", {}, {STOPPED: None}, caution)
    if controller.workload.traits.runs_jobs:
        return Plan(f"Resumed {name}.", {"suspend": False}, {STOPPED: None})
    if not (size := whole_number(before)):
        raise NothingRan(f"The label {STOPPED} of {name} is not a number. Use scale.")
    return Plan(f"Started {name}, with {size} pods.", {"replicas": size}, {STOPPED: None})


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
