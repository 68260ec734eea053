"""What is particular to one workload: its main container and shell, its image's tag, its labels."""

import re
import shlex
from contextlib import closing

from ..errors import NothingRan
from ..exec.script import program, start_script
from ..kube.client import Api, retry
from ..kube.resources import get_controller
from ..record.which_lock import LOCK_LABEL, TASK_LABEL, label
from ..settings.steps import CheckSettings
from ..step import pick, roles
from ..step.live_workload import LiveWorkload
from ..step.node import node_for_workload
from ..step.roles import Account
from ..text import closest
from ..workloads.controller import Controller, labels_of
from ..workloads.images import names_its_code
from ..workloads.workload import PodContainer, Workload
from .findings import FAULT, NOTE, OK, Finding, Findings, attempt

IN_A_RUNNING_POD = {"executor", "run", "fetch"}
RECORDED = {"run", "one-off"}


def about_workload(account: Account, workload: Workload, asked: CheckSettings) -> Findings:
    """Check one workload.

    A problem is a fault if one of the steps that are being checked would refuse it. Otherwise it is
    a note.
    """
    api, kind, steps, name = account.api, workload.traits, set(asked.steps), workload.id

    def may(role: roles.Role) -> bool:
        return not account.lacks(role, workload.namespace, workload)

    if not kind.api_version and (unfit := steps & {"one-off", "rollout"}):
        yield Finding(FAULT, f"{name} has no template, which {' and '.join(sorted(unfit))} needs.")
    if not may(roles.PODS):
        return  # The missing permission has already been reported.
    controller = get_controller(api, workload) if kind.api_version and may(roles.WORKLOAD) else None
    replica = None
    try:
        replica = pick.for_a_command(LiveWorkload(api, node_for_workload(workload))).replica
        container = replica.container
    except NothingRan as no_pod:
        is_needed = steps & IN_A_RUNNING_POD or not controller
        yield Finding(FAULT if is_needed else NOTE, str(no_pod).partition("\n")[0])
        if not controller:
            return
        container = controller.container("")
    said = f"{name}: its main container is {container.name}"
    has_none = asked.shell.lower() == "none"
    if replica and may(roles.STEPS["executor"]):
        is_needed = steps & ({"executor", "fetch"} if has_none else IN_A_RUNNING_POD | RECORDED)
        probe = _about_shell(api, replica, "" if has_none else asked.shell, said)
        yield from attempt(probe, FAULT if is_needed else NOTE)
    else:
        yield Finding(NOTE, f"{said}, which check could not enter to see its shell.")

    lock, image = label(controller, LOCK_LABEL), container.image or ""
    if names_its_code(image):
        yield Finding(OK, f"{name}: a task can run once for its image, {image}")
    else:
        yield Finding(
            FAULT if lock and steps & RECORDED else NOTE,
            f"{name}: no task can run once for its image, {image}, as it does by default under a "
            "lock. Give the image a version tag or a digest.",
        )
    if controller:
        task = label(controller, TASK_LABEL)
        names = f"the lock {lock}" if lock else "no lock", f"the task {task}" if task else "no task"
        yield Finding(OK, f"{name}: its labels name {' and '.join(names)}")
        yield from _misplaced_labels(controller)


def _about_shell(api: Api, replica: PodContainer, shell: str, said: str) -> Findings:
    words = program(shell, ("prelude.sh", "probe.sh"), shell)
    with closing(retry(lambda: start_script(api.credentials, replica, words), api.deadline)) as it:
        lines = [line.partition(" ") for line in it.greeting.decode(errors="replace").splitlines()]
    found = {key: value for key, _, value in lines}
    lacking = [value for key, _, value in lines if key == "lacks"]
    writes = f" and can write to {found['place']}" if "place" in found else ""
    yield Finding(OK, f"{said}, which has {found.get('shell')}{writes}")
    tools = ", ".join(each for each in lacking if each != "pipefail")
    weaknesses = {
        "can write to neither /dev/shm nor /tmp, so a cut connection leaves an outcome unknown. "
        "Mount an emptyDir at /tmp": not writes,
        f"lacks {tools}, which steps need to come back to a command, to copy and to keep time. "
        "Add coreutils or BusyBox to the image": tools,
        "has a shell with no pipefail, so the run step refuses a command with a pipe. "
        "Add bash to the image": "pipefail" in lacking,
    }
    name = replica.workload.id
    yield from (Finding(NOTE, f"{name} {text}.") for text, holds in weaknesses.items() if holds)


def _misplaced_labels(controller: Controller) -> Findings:
    """Find a lock or task label that is misspelt or misplaced, and that steps would ignore."""
    own = labels_of(controller.manifest)
    template = (controller.job_spec or controller.spec).get("template") or {}
    places = {"label": own, "annotation": controller.annotations, "pod label": labels_of(template)}
    namespace, kind, name = controller.workload
    for place, labels in places.items():
        for key, value in labels.items():
            if (meant := closest(key.lower(), [LOCK_LABEL, TASK_LABEL], 0.9)) and meant not in own:
                usable = re.sub("[^A-Za-z0-9_.]+", "-", value).strip("-")
                fix = ["kubectl", "-n", namespace, "label", f"{kind.lower()}/{name}"]
                said = f"{controller.workload.id}: its {place} {key} counts for nothing"
                yield Finding(FAULT, said, shlex.join([*fix, f"{meant}={usable}"]))
