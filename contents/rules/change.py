"""The patch that restarts, scales or re-images a workload, once for all nodes of an execution."""

from typing import NamedTuple

from ..errors import NothingRan
from ..schema import Json
from ..step_settings import Rollout
from .controller import Controller

CHANGES = "kubernetes-workloads/changes"
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
KEPT_CHANGES = 20


class Receipt(NamedTuple):
    """Digests that a change leaves on its workload, written as change:node:process."""

    # Of the execution and what it asks for.
    change: str
    node: str
    # So that a step that has lost the reply to its write can find it.
    process: str


def receipts(controller: Controller) -> list[Receipt]:
    text = (controller.manifest["metadata"].get("annotations") or {}).get(CHANGES, "")
    return [Receipt(*parts) for word in text.split() if len(parts := word.split(":")) == 3]


def is_made(controller: Controller, ours: Receipt) -> bool:
    """If the node that made a change asks for it again, that is a later step of the job."""
    alike = [each for each in receipts(controller) if each.change == ours.change]
    return ours in alike or any(each.node != ours.node for each in alike)


def patch_for(controller: Controller, settings: Rollout, ours: Receipt, now: str) -> Json:
    name, kind = controller.workload.id, controller.workload.kind
    if kind == "Rollout" or (kind, settings.action) == ("DaemonSet", "scale"):
        raise NothingRan(f"The action {settings.action} does not apply to a {kind}.")
    is_held = controller.spec.get("paused") and settings.action != "scale"
    if is_held and (settings.wait or settings.action == "restart"):
        raise NothingRan(f"{name} is paused. Resume it with kubectl rollout resume.")

    spec: Json = {"replicas": settings.replicas}
    if settings.action == "restart":
        spec = {"template": {"metadata": {"annotations": {RESTARTED_AT: now}}}}
    elif settings.action == "set-image":
        spec = {"template": {"spec": _with_image(controller, settings)}}
    kept = [*receipts(controller), ours][-KEPT_CHANGES:]
    metadata = {
        # The patch fails if anything has changed since it was worked out.
        "resourceVersion": controller.manifest["metadata"]["resourceVersion"],
        "annotations": {CHANGES: " ".join(map(":".join, kept))},
    }
    return {"metadata": metadata, "spec": spec}


def _with_image(controller: Controller, settings: Rollout) -> Json:
    """A merge patch replaces a list whole."""
    name, spec = controller.container(settings.container).name, controller.template["spec"]
    key = "containers" if any(c["name"] == name for c in spec["containers"]) else "initContainers"
    return {key: [c | {"image": settings.image} if c["name"] == name else c for c in spec[key]]}
