"""Make a one-off pod's manifest from a workload's template.

Every field of the template that this file does not mention is kept as it is.
"""

import re
from collections.abc import Collection, Iterator
from copy import deepcopy

from ..errors import NothingRan
from ..settings.steps import RunSettings, TaskSettings
from ..text import Json
from ..workloads.controller import Controller, labels_of, matches, selector_text
from ..workloads.not_yet import NotYet
from ..workloads.pod import DEFAULT_CONTAINER, WORKERS
from ..workloads.workload import ONE_OFF

APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
LEAVE_ALONE = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    # The template's labels can make Argo CD take the pod for a stray part of its application.
    "argocd.argoproj.io/sync-options": "Prune=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}
# The pod is kept out of backups, because a restored pod would start its command again.
NO_BACKUP = {"velero.io/exclude-from-backup": "true"}
# Nothing ever meets this readiness gate, so the pod is never ready and gets no traffic.
NEVER_READY = [{"conditionType": "kubernetes-workloads/never-ready"}]
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
# No image has this program, so a container with it as its command pulls its image and then fails.
NO_PROGRAM = "/kubernetes-workloads-only-asks-for-the-digest"
TEN_YEARS = 10 * 365 * 24 * 3600
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def pod_manifest(
    controller: Controller, settings: RunSettings, program: list[str], name: str, lease: str
) -> Json:
    """The manifest of a one-off pod. With no program, it runs a CronJob's own command."""
    if controller.spec.get("volumeClaimTemplates"):
        raise NothingRan(
            f"{controller.workload.id} has volume claim templates, so a one-off pod would not "
            "have its data. Use place=pod."
        )
    main = controller.container_for(settings.image, settings.container).name
    skipped = settings.skip_containers
    if main in [controller.container(each).name for each in skipped]:
        raise NothingRan(f"skip_containers: the command runs in {main}, so it cannot be left out.")
    template = deepcopy(controller.template)
    spec = _spec(template["spec"], main, controller, settings, program)
    annotations = template.get("metadata", {}).get("annotations") or {}
    annotations = _without(annotations, *(APPARMOR + name for name in skipped))
    if not program:
        annotations[WORKERS] = ",".join(each["name"] for each in spec["containers"])
    metadata: Json = {
        "name": name,
        "labels": {**labels_of(template), **NO_BACKUP, ONE_OFF: lease},
        "annotations": annotations | LEAVE_ALONE | {DEFAULT_CONTAINER: main},
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    if not settings.keep_labels:
        _drop_labels(pod, controller.selector_keys)
    elif controller.workload.traits.adopts_pods:
        metadata["ownerReferences"] = [_owner_reference(controller)]
    return pod


def asking_manifest(controller: Controller, settings: TaskSettings, name: str, lease: str) -> Json:
    """The manifest of a pod that pulls the image as a one-off pod would, and runs nothing."""
    main = controller.container_for(settings.image, settings.container).name
    others = [each["name"] for each in controller.declared_containers if each["name"] != main]
    bare = RunSettings(
        task=settings.task,
        place="one-off",
        image=settings.image,
        container=main,
        skip_containers=tuple(others),
    )
    pod = pod_manifest(controller, bare, [NO_PROGRAM], name, lease)
    own = _without(pod["spec"]["containers"][0], "env", "envFrom", "volumeMounts", "volumeDevices")
    # The image is pulled by an init container that fails. So no other container starts, not even a
    # sidecar that a webhook adds.
    first = _without(own, *PROBES) | {"name": "kubernetes-workloads-pull"}
    spec = _without(pod["spec"], "volumes") | {"initContainers": [first], "containers": [own]}
    return pod | {"spec": spec}


def check_may_run_as_a_job(controller: Controller, settings: RunSettings) -> None:
    """Refuse a CronJob's own command if one pod cannot do all of a Job's work.

    If the CronJob forbids overlapping runs, wait while a scheduled run is active.
    """
    name = controller.workload
    if not settings.command and (count := controller.job_spec.get("completions") or 1) > 1:
        raise NothingRan(
            f"A Job of {name.id} needs {count} pods to succeed, and a one-off pod is just one. "
            f"Use: kubectl -n {name.namespace} create job NAME --from=cronjob/{name.name}"
        )
    is_alone = controller.spec.get("concurrencyPolicy") == "Forbid"
    if not settings.command and is_alone and controller.status.get("active"):
        raise NotYet(f"a scheduled run of {name.id} to end", "its concurrencyPolicy is Forbid")


def caution_for(controller: Controller, settings: RunSettings) -> str:
    left_out = (controller.container(settings.container).name, *settings.skip_containers)
    names = (each["name"] for each in controller.template["spec"]["containers"])
    others = ", ".join(name for name in names if name not in left_out)
    if not (controller.job_spec and settings.command and others):
        return ""
    return (
        f"Beside the command, {others} will run as in a Job, and is stopped when the command "
        "ends. To leave it out, name it in skip_containers."
    )


def _spec(
    spec: Json, main: str, controller: Controller, settings: RunSettings, program: list[str]
) -> Json:
    skipped = settings.skip_containers
    inits, others = (
        [_without_traffic(each) for each in spec.pop(key, ()) if each["name"] not in skipped]
        for key in ("initContainers", "containers")
    )
    [own] = (each for each in (*inits, *others) if each["name"] == main)
    old_image = own.get("image")
    for each in (*inits, *others):
        if settings.image and each.get("image") == old_image:
            each["image"] = settings.image
    inits, others = ([each for each in group if each is not own] for group in (inits, others))
    # A workload's other containers become native sidecars, which stop when the command ends. A
    # Job's containers stay as they are, because they end by themselves and must not be restarted.
    if not controller.workload.traits.runs_jobs:
        inits, others = [*inits, *(each | {"restartPolicy": "Always"} for each in others)], []
    spec["containers"] = [_main_container(own, settings, program), *others]
    if inits:
        spec["initContainers"] = inits

    # An anti-affinity could keep the pod off every Node that has a replica, and a subdomain would
    # give it a replica's DNS name. The pod's own resources would cap the memory and cpu settings.
    spec.get("affinity", {}).pop("podAntiAffinity", None)
    spec.pop("subdomain", None)
    if settings.memory or settings.cpu:
        spec.pop("resources", None)
    deadlines = (
        spec.get("activeDeadlineSeconds"),
        None if program else controller.job_spec.get("activeDeadlineSeconds"),
        # If the command is sent on stdin, one-off.sh keeps the time limit, and counts it from the
        # command's start.
        None if settings.is_sent_on_stdin else settings.time_limit,
    )
    if any(deadlines):
        spec["activeDeadlineSeconds"] = min(filter(None, deadlines))
    return spec | {"restartPolicy": "Never", "readinessGates": NEVER_READY}


def _without_traffic(container: Json) -> Json:
    """The container with no ports, no rules for restarting, and a liveness probe that never runs.

    Its startup probe stays, so that the command still waits for a sidecar to be up.
    """
    numbers = {port.get("name"): port["containerPort"] for port in container.get("ports", ())}
    for check in (*map(container.get, PROBES), *container.get("lifecycle", {}).values()):
        if not isinstance(check, dict):
            continue
        for action in check.values():
            if isinstance(action, dict) and "port" in action:
                action["port"] = numbers.get(action["port"], action["port"])
    _delay_probes(container, "livenessProbe")
    return _without(container, "ports", "resizePolicy", "restartPolicyRules")


def _delay_probes(container: Json, *probes: str) -> None:
    """Delay these probes so that they never run.

    They are not removed, as a policy may require them.
    """
    for probe in filter(None, map(container.get, probes)):
        probe["initialDelaySeconds"] = TEN_YEARS


def _main_container(container: Json, settings: RunSettings, program: list[str]) -> Json:
    container = _without(container, "restartPolicy", "tty", "stdin", "stdinOnce")
    if program:
        # The container's probes and hooks are meant for its usual program, which is replaced here.
        _delay_probes(container, *PROBES)
        # Kubernetes expands $(NAME) in a container's command, and turns $$ into $. So each $ is
        # doubled.
        words = [word.replace("$", "$$") for word in program]
        container = _without(container, "args", "lifecycle") | {"command": words}
    if settings.is_sent_on_stdin:
        container |= {"stdin": True, "stdinOnce": True}
        container["terminationMessagePath"] = "/dev/termination-log"
    for name, quantity in (("memory", settings.memory), ("cpu", settings.cpu)):
        if quantity:
            resources = container.setdefault("resources", {})
            resources.setdefault("requests", {})[name] = quantity
            resources.setdefault("limits", {})[name] = quantity
    # With FallbackToLogsOnError, the end of the output would be copied into the pod's status.
    return container | {"terminationMessagePolicy": "File"}


def _owner_reference(controller: Controller) -> Json:
    """An owner for the one-off pod of a DaemonSet, which would adopt the pod if it had none.

    Other one-off pods get no owner. A PodDisruptionBudget that selects a pod fails if the pod's
    owner cannot be scaled.
    """
    newest = max(controller.revisions, key=lambda each: each["revision"])["metadata"]
    kind = {"apiVersion": "apps/v1", "kind": controller.workload.traits.revisions_in}
    return kind | {"name": newest["name"], "uid": newest["uid"], "controller": True}


def _without(manifest: Json, *keys: str) -> Json:
    return {key: value for key, value in manifest.items() if key not in keys}


def _drop_labels(pod: Json, keys: Collection[str]) -> None:
    """Take the selector's labels off the pod, and fix the parts of its spec that relied on them."""
    metadata = pod["metadata"]
    before = metadata["labels"]
    metadata["labels"] = {key: value for key, value in before.items() if key not in keys}
    # A variable or a file that showed such a label gets its value from a new annotation instead.
    for number, reference in enumerate(_field_references(pod["spec"])):
        match = re.fullmatch(r"metadata\.labels\['(.*)'\]", reference["fieldPath"])
        if match and match[1] in keys and match[1] in before:
            name = f"kubernetes-workloads/label-{number}"
            metadata["annotations"][name] = before[match[1]]
            reference["fieldPath"] = f"metadata.annotations['{name}']"
    # A required affinity to the workload's own labels could no longer be met while the workload has
    # no pods. So such an affinity becomes a preference.
    affinity = pod["spec"].get("affinity", {}).get("podAffinity", {})
    for term in list(affinity.get(REQUIRED, ())):
        selector = selector_text(term.get("labelSelector") or {})
        if matches(selector, before.get) and not matches(selector, metadata["labels"].get):
            affinity[REQUIRED].remove(term)
            affinity.setdefault(PREFERRED, []).append({"weight": 100, "podAffinityTerm": term})


def _field_references(part: object) -> Iterator[Json]:
    if isinstance(part, dict) and isinstance(part.get("fieldRef"), dict):
        yield part["fieldRef"]
    elif isinstance(part, dict):
        yield from _field_references(list(part.values()))
    elif isinstance(part, list):
        for each in part:
            yield from _field_references(each)
