"""The node executor. It runs a command in a node's container, and exits with the command's code."""

import os
import secrets
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from ..cli import interrupt
from ..cli.output import reported_as_step, show_debug
from ..deadline import Deadline, gather
from ..errors import NothingRan, OutcomeUnknown, log
from ..kube.client import Api, connect, retry
from ..kube.errors import EXPECTED
from ..kube.owners import Ownership, with_owners
from ..kube.resources import controller_if_readable, list_pods
from ..settings.reading import read_settings
from ..settings.source import ExecutorSettings
from ..source.ranking import revisions_behind
from ..step import pick
from ..step.access import ENTRY_SECONDS
from ..step.live_workload import LiveWorkload
from ..step.node import RememberedPod, read_node
from ..step.outcome import Outcome
from ..step.sign_in import method_for
from ..workloads.controller import current_revision
from ..workloads.not_yet import NotYet
from ..workloads.pod import REVISION_LABELS
from ..workloads.workload import PodContainer, has_finished
from .live_command import LiveCommand
from .script import Launch, forwarded_options

Script = TypeVar("Script")

GRACE_SECONDS = 5
PATIENCE_SECONDS = 300
CHECK_SECONDS = 5


def main(_arguments: list[str]) -> int:
    return reported_as_step(_execute)


def _execute() -> int:
    settings = read_settings(ExecutorSettings, os.environ)
    show_debug(settings.debug)
    if not (text := os.environ.get("RD_EXEC_COMMAND")):
        raise NothingRan("The step has no command (RD_EXEC_COMMAND).")
    launch = Launch(text, forwarded_options(settings.forward_options))

    def prepare(api: Api, replica: PodContainer) -> LiveCommand:
        where = replica.pod.namespace, replica.pod.name, replica.container.name
        command = LiveCommand(api, secrets.token_hex(8), where, settings.shell, PATIENCE_SECONDS)
        command.prepare(replica, launch, GRACE_SECONDS, linger=2 * PATIENCE_SECONDS)
        return command

    killed = "The job was killed. Ending the command, whose work may be half done."
    command = enter(settings, prepare)
    with closing(command), interrupt.deferred(partial(log.error, killed)):
        command.start(confirm=lambda: None)
        result = command.follow(may_stop=lambda: True)
        command.clear()
    if result.outcome is Outcome.KILLED:
        log.error("%s", result.cause)
        return interrupt.KILLED
    if result.exit_code is None:
        raise OutcomeUnknown(f"{result.cause} Its outcome is unknown: check before a rerun.")
    if result.cause:
        log.error("%s", result.cause)
    return result.exit_code


def enter(settings: ExecutorSettings, prepare: Callable[[Api, PodContainer], Script]) -> Script:
    """Pick the node's container and call prepare for it, trying again after a passing failure.

    prepare may only leave a script waiting in the container, so that repeating it is safe.
    """
    node, deadline = read_node(os.environ), Deadline(ENTRY_SECONDS)
    remembered = RememberedPod(os.environ, node)
    earlier = remembered.recall()

    def sign_in_and_enter() -> tuple[Script, PodContainer]:
        api = connect(*method_for(node, settings), deadline)
        return retry(lambda: attempt(api), deadline)

    def attempt(api: Api) -> tuple[Script, PodContainer]:
        live = LiveWorkload(api, node)
        picked = pick.for_a_command(live, earlier)
        script = prepare(api, picked.replica)
        _warn_if_outdated(live, picked)
        return script, picked.replica

    # On a timeout, this thread is abandoned. That cannot start a command, because the waiting
    # script gets its input only from our caller.
    [(script, replica)] = gather({f"the pod {node.pod}": sign_in_and_enter}, deadline)
    # The pod is remembered only now that it has been entered. After a failure, the execution's next
    # step is free to pick another pod.
    remembered.record(pod := replica.pod.name)
    if pod != (expected := earlier or node.pod):
        log.info("Using %s in place of %s for %s.", replica.where, expected, node.group.id)
    return script


def _warn_if_outdated(live: LiveWorkload, picked: pick.Picked) -> None:
    replica = picked.replica
    # This is only a warning, so a failure to find out must not stop the step.
    with suppress(NotYet, *EXPECTED):
        if replica.pod.revision and _is_outdated(live, picked):
            log.warning(
                "The pod %s is not of the newest revision of %s. "
                "For a command that needs the new code, use the step kubernetes-workloads-run.",
                replica.pod.name,
                replica.workload.id,
            )


def _is_outdated(live: LiveWorkload, picked: pick.Picked) -> bool:
    replica, pods = picked
    api, workload, listed_by = live.api.within(CHECK_SECONDS), replica.workload, live.node.listed_by
    was_looked_at = live.node.stands_for_workload and not listed_by.group
    controller = live.controller if was_looked_at else controller_if_readable(api, workload)
    if controller and workload.traits.has_ordinals:
        return replica.pod.revision != current_revision(controller)
    # The source's selectors may hide the newer pods, so then the pods are listed without them.
    has_selectors = listed_by.selection.label_selector or listed_by.selection.field_selector
    if has_selectors or not was_looked_at:
        labels = controller.selector if controller else _likely_selector(replica)
        listed = list_pods(api, workload.namespace, [labels], use_cache=bool(labels))
        pods = with_owners(api, Ownership(api, listed).pods_of(workload))
    siblings = [pod for pod in pods if not has_finished(pod)]
    return revisions_behind(siblings).get(replica.pod.revision, 0) > 0


def _likely_selector(replica: PodContainer) -> str:
    """A guess at the workload's selector, for an account that may not read the workload itself."""
    labels, name = replica.pod.labels, replica.workload.name
    own_revision = (*REVISION_LABELS, "pod-template-generation")
    keys = [key for key, value in labels.items() if len(value) > 1 and value in name]
    keys = keys or [key for key in labels if key not in own_revision and "/pod-" not in key]
    return ",".join(f"{key}={labels[key]}" for key in keys)
