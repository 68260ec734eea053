"""A one-off pod's manifest, made from a workload's template."""

from copy import deepcopy
from typing import NamedTuple

from ..errors import NothingRan
from ..pod import DEFAULT_CONTAINER
from ..schema import Json
from ..workload import ONE_OFF
from .controller import Controller, labels_of

APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
# These would bring traffic, stop or restart the command, or keep the pod off its siblings' Nodes.
SERVING = ("ports", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle", "resizePolicy")


class Overrides(NamedTuple):
    """How the pod is to differ from the template."""

    container: str
    image: str
    # Nothing means the template's own command.
    program: list[str]
    reads_stdin: bool
    keep_labels: bool
    skip_containers: tuple[str, ...]


def pod_template(controller: Controller, overrides: Overrides) -> Json:
    if controller.spec.get("volumeClaimTemplates"):
        raise NothingRan(
            f"{controller.workload.id} has volume claim templates, so a one-off pod would not "
            "have its data. Use place=pod."
        )
    main = controller.container(overrides.container).name
    if main in [controller.container(name).name for name in overrides.skip_containers]:
        raise NothingRan(f"skip_containers: the command runs in {main}, so it cannot be left out.")
    template = deepcopy(controller.template)
    dropped = set() if overrides.keep_labels else controller.selector_keys
    annotations = {
        key: value
        for key, value in (template.get("metadata", {}).get("annotations") or {}).items()
        if not (
            key.startswith(APPARMOR) and key.removeprefix(APPARMOR) in overrides.skip_containers
        )
    }
    return {
        "metadata": {
            "labels": {k: v for k, v in labels_of(template).items() if k not in dropped},
            "annotations": annotations | {DEFAULT_CONTAINER: main},
        },
        "spec": _spec(template["spec"], main, overrides),
    }


def _spec(spec: Json, main: str, overrides: Overrides) -> Json:
    sidecars = [each | {"restartPolicy": "Always"} for each in spec["containers"]]
    containers = {
        each["name"]: _without(each, *SERVING, "restartPolicyRules")
        for each in (*spec.pop("initContainers", ()), *sidecars)
        if each["name"] not in overrides.skip_containers
    }
    spec["containers"] = [_main_container(containers.pop(main), overrides)]
    if containers:
        spec["initContainers"] = list(containers.values())
    spec.get("affinity", {}).pop("podAntiAffinity", None)
    # Nothing ever meets this gate, so no Service counts the pod as ready.
    never_ready = [{"conditionType": "kubernetes-workloads/never-ready"}]
    return _without(spec, "subdomain") | {"restartPolicy": "Never", "readinessGates": never_ready}


def _main_container(container: Json, overrides: Overrides) -> Json:
    container = _without(container, "restartPolicy", "tty", "stdin", "stdinOnce")
    if overrides.image:
        container["image"] = overrides.image
    if overrides.program:
        # Kubernetes expands $(NAME) in these, and turns $$ into $.
        words = [word.replace("$", "$$") for word in overrides.program]
        container = _without(container, "args") | {"command": words}
    if overrides.reads_stdin:
        container |= {"stdin": True, "stdinOnce": True}
        container["terminationMessagePath"] = "/dev/termination-log"
    # With the other policy, the end of the output would be copied into the pod's status.
    return container | {"terminationMessagePolicy": "File"}


def owned_pod(template: Json, name: str, lease: Json) -> Json:
    """With the Lease as its controller, no other controller adopts the pod."""
    owner = {key: lease["metadata"][key] for key in ("name", "uid")}
    reference = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "controller": True}
    metadata = {
        "name": name,
        "labels": template["metadata"]["labels"] | {ONE_OFF: owner["name"]},
        "annotations": template["metadata"]["annotations"],
        "ownerReferences": [reference | owner],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def _without(manifest: Json, *keys: str) -> Json:
    return {key: value for key, value in manifest.items() if key not in keys}
