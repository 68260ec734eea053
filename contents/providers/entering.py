"""From a node to a script that waits in its live container."""

import logging
import os
from typing import NamedTuple

from ..api.background import gather
from ..api.client import Api
from ..api.retry import retry
from ..auth.node_method import method_for
from ..cluster.connect import connect
from ..cluster.pods import selected_pods
from ..deadline import Deadline
from ..exec.channel import Channel
from ..exec.script import start_script
from ..rules import pick
from ..settings import Executor
from ..target import Target, read_target
from ..workload import PodContainer
from .remembered_pod import RememberedPod

log = logging.getLogger(__name__)

ENTRY_SECONDS = 60


class WaitingScript(NamedTuple):
    channel: Channel
    member: PodContainer
    api: Api


def enter(settings: Executor, program: list[str]) -> WaitingScript:
    target, deadline = read_target(os.environ), Deadline(ENTRY_SECONDS)

    def sign_in_and_enter() -> WaitingScript:
        api = connect(*method_for(target, settings), deadline)

        def attempt() -> WaitingScript:
            member = _live_container(api, target)
            return WaitingScript(start_script(api.credentials, member, program), member, api)

        return retry(attempt, deadline)

    # A thread that is abandoned here cannot start anything: only the caller sends the input.
    [script] = gather({f"the pod {target.pod}": sign_in_and_enter}, deadline)
    return script


def _live_container(api: Api, target: Target) -> PodContainer:
    namespace, selection = target.workload.namespace, target.origin.selection
    if not selection.one_per_workload:
        member = pick.in_own_pod(target, selected_pods(api, namespace, selection, name=target.pod))
        if member.pod.deleting:
            log.warning("The pod %s is being deleted, and may stop at any moment.", target.pod)
        return member

    remembered = RememberedPod(os.environ, target)
    earlier = remembered.recall()
    member = pick.in_workload(target, selected_pods(api, namespace, selection), earlier)
    remembered.record(member.pod.name)
    if member.pod.name != (expected := earlier or target.pod):
        log.info("Using %s in place of %s for %s.", member.pod.name, expected, target.workload.id)
    return member
