"""A one-off pod: its manifest, made from a workload's template, and what its status means."""

from copy import deepcopy
from typing import NamedTuple

from ..errors import NothingRan
from ..pod import DEFAULT_CONTAINER, Pod
from ..schema import Json
from ..text import excerpt
from ..workload import ONE_OFF, has_finished
from .controller import Controller, labels_of
from .history import Outcome, Result
from .not_yet import NotYet, Stuck
from .reasons import why_not_up

NEVER_STARTED = "kubernetes-workloads-never-started"
APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
# These would bring traffic, stop or restart the command, or keep the pod off its siblings' Nodes.
SERVING = ("ports", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle", "resizePolicy")
HOPELESS = ("InvalidImageName", "ErrImageNeverPull")


class Wish(NamedTuple):
    """How the pod is to differ from the template."""

    container: str
    image: str
    # Nothing means the template's own command.
    program: list[str]
    reads_stdin: bool
    keep_labels: bool
    skip_containers: tuple[str, ...]


def pod_template(controller: Controller, wish: Wish) -> Json:
    if controller.spec.get("volumeClaimTemplates"):
        raise NothingRan(
            f"{controller.workload.id} has volume claim templates, so a one-off pod would not "
            "have its data. Use place=pod."
        )
    main = controller.container(wish.container).name
    if main in [controller.container(name).name for name in wish.skip_containers]:
        raise NothingRan(f"skip_containers: the command runs in {main}, so it cannot be left out.")
    template = deepcopy(controller.template)
    dropped = set() if wish.keep_labels else controller.selector_keys
    annotations = {
        key: value
        for key, value in (template.get("metadata", {}).get("annotations") or {}).items()
        if not (key.startswith(APPARMOR) and key.removeprefix(APPARMOR) in wish.skip_containers)
    }
    return {
        "metadata": {
            "labels": {k: v for k, v in labels_of(template).items() if k not in dropped},
            "annotations": annotations | {DEFAULT_CONTAINER: main},
        },
        "spec": _spec(template["spec"], main, wish),
    }


def _spec(spec: Json, main: str, wish: Wish) -> Json:
    sidecars = [each | {"restartPolicy": "Always"} for each in spec["containers"]]
    containers = {
        each["name"]: _without(each, *SERVING, "restartPolicyRules")
        for each in (*spec.pop("initContainers", ()), *sidecars)
        if each["name"] not in wish.skip_containers
    }
    spec["containers"] = [_main_container(containers.pop(main), wish)]
    if containers:
        spec["initContainers"] = list(containers.values())
    spec.get("affinity", {}).pop("podAntiAffinity", None)
    # Nothing ever meets this gate, so no Service counts the pod as ready.
    never_ready = [{"conditionType": "kubernetes-workloads/never-ready"}]
    return _without(spec, "subdomain") | {"restartPolicy": "Never", "readinessGates": never_ready}


def _main_container(container: Json, wish: Wish) -> Json:
    container = _without(container, "restartPolicy", "tty", "stdin", "stdinOnce")
    if wish.image:
        container["image"] = wish.image
    if wish.program:
        # Kubernetes expands $(NAME) in these, and turns $$ into $.
        words = [word.replace("$", "$$") for word in wish.program]
        container = _without(container, "args") | {"command": words}
    if wish.reads_stdin:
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


def check_started(pod: Pod, container: str) -> None:
    """Raise unless the container runs or has run."""
    if has_run(pod, container):
        return
    waits = (each.waiting_for for each in (*pod.init_containers, *pod.containers))
    if has_finished(pod) or any(wait and wait.reason in HOPELESS for wait in waits):
        raise Stuck(f"The one-off pod {pod.name} {why_not_up(pod)}", pod=pod)
    raise NotYet(f"the one-off pod {pod.name} to start", f"it {why_not_up(pod)}", pod)


def has_run(pod: Pod, container: str) -> bool:
    found = pod.container(container)
    # The kubelet also reports an end for a container that it never made, but then gives no id.
    return bool(found and found.id and found.state in ("running", "terminated"))


def has_ended(pod: Pod, container: str) -> bool:
    found = pod.container(container)
    return has_finished(pod) or (found is not None and found.state == "terminated")


def why_never_started(pod: Pod, container: str) -> str | None:
    """For a pod that has ended: the cause, if its command provably never started."""
    found = pod.container(container)
    if not (found and found.id):
        return why_not_up(pod)
    if not (ended := found.termination):
        return None
    if (said := ended.message or "").startswith(NEVER_STARTED):
        cause = excerpt(said.removeprefix(NEVER_STARTED)) or ended.reason
        return f"never received its command ({cause})"
    if ended.reason in ("StartError", "ContainerCannotRun"):
        return (
            f"cannot start its program ({excerpt(said)}). An image with no shell needs shell=none"
        )
    return None


def result_of(pod: Pod | None, container: str) -> Result:
    """For a pod whose command may have started, as it was last seen."""
    found = pod.container(container) if pod else None
    ended = found.termination if found and found.state == "terminated" else None
    if not (pod and ended):
        return Result(Outcome.DIED, note="The one-off pod went before it reported an exit code.")
    if "OOMKilled" in (ended.reason, ended.message) and ended.exit_code:
        note = "The command ran out of memory (OOMKilled). Raise the template's memory limit."
        return Result(Outcome.DIED, ended.exit_code, note)
    is_stopped = pod.deleting or pod.failure
    # "Unknown" is the runtime's word for a container that it lost, as in a reboot.
    is_cut_short = ended.exit_code == 137 or ended.reason == "Unknown"
    if is_cut_short or (ended.exit_code == 143 and is_stopped) or not 0 <= ended.exit_code < 256:
        cause = why_not_up(pod) if is_stopped else f"ended with exit code {ended.exit_code}"
        return Result(Outcome.DIED, ended.exit_code, f"The one-off pod {pod.name} {cause}.")
    return Result.of_exit_code(ended.exit_code)._replace(seconds=ended.seconds)


def _without(manifest: Json, *keys: str) -> Json:
    return {key: value for key, value in manifest.items() if key not in keys}
