"""From a node to a script that waits in its live container."""

import logging
import os
from typing import NamedTuple

from ..api.background import gather
from ..api.client import Api
from ..api.retry import retry
from ..auth.node_method import method_for
from ..cluster.connect import connect
from ..deadline import Deadline
from ..exec.channel import Channel
from ..exec.script import start_script
from ..settings import Executor
from ..target import read_target
from ..workload import PodContainer
from .live_workload import LiveWorkload
from .outdated import warn_if_outdated
from .remembered_pod import RememberedPod

log = logging.getLogger(__name__)

ENTRY_SECONDS = 60


class WaitingScript(NamedTuple):
    channel: Channel
    member: PodContainer
    api: Api


def enter(settings: Executor, program: list[str]) -> WaitingScript:
    target, deadline = read_target(os.environ), Deadline(ENTRY_SECONDS)
    remembered = RememberedPod(os.environ, target)
    earlier = remembered.recall()

    def sign_in_and_enter() -> WaitingScript:
        api = connect(*method_for(target, settings), deadline)
        return retry(lambda: attempt(api), deadline)

    def attempt(api: Api) -> WaitingScript:
        live = LiveWorkload(api, target)
        member = live.running_container(earlier)
        channel = start_script(api.credentials, member, program)
        warn_if_outdated(live, member)
        return WaitingScript(channel, member, api)

    # A thread that is abandoned here cannot start anything: only the caller sends the input.
    [script] = gather({f"the pod {target.pod}": sign_in_and_enter}, deadline)
    # Only now, or a pod that cannot be entered would hold on to the whole execution.
    remembered.record(pod := script.member.pod.name)
    if pod != (expected := earlier or target.pod):
        log.info("Using %s in place of %s for %s.", pod, expected, target.group.id)
    return script
