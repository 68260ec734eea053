"""What the executor and the copier share: from a node to a script waiting in its container."""

import logging
import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from .. import settings
from ..cluster import lists
from ..cluster.api import Api
from ..cluster.channel import Channel
from ..cluster.credentials import sign_in
from ..cluster.deadline import Deadline
from ..cluster.node_access import access_to
from ..cluster.script import start_script
from ..errors import Failure, NothingRan, OutcomeUnknown
from ..pod import Pod
from ..target import Target, read_target, replica_of_pod, replica_of_workload
from ..workload import Replica
from .choice import Choice
from .report import reported, show_debug

log = logging.getLogger(__name__)

ENTRY_SECONDS = 60


class Entry(NamedTuple):
    channel: Channel
    replica: Replica
    connect: Callable[[Deadline], Api]


def run_step(step: Callable[[settings.Step], int]) -> int:
    def with_two_exit_codes() -> int:
        try:
            chosen = settings.read(settings.Step, os.environ)
            show_debug(chosen.debug)
            return step(chosen)
        except OutcomeUnknown:
            raise
        except Failure as failure:
            raise NothingRan(f"Nothing ran. {failure}") from failure

    return reported(with_two_exit_codes, on_a_bug=OutcomeUnknown.exit_code)


def enter(chosen: settings.Step, script: str, arguments: list[str]) -> Entry:
    target = read_target(os.environ)
    deadline = Deadline(ENTRY_SECONDS)

    def connect(deadline: Deadline) -> Api:
        access, token = access_to(target, chosen)
        return Api(partial(sign_in, access, token, deadline), deadline)

    def attempt(api: Api) -> Entry:
        replica = _live_replica(api, target)
        channel = start_script(api.login, replica, chosen.shell, script, arguments)
        return Entry(channel, replica, connect)

    # A thread that is abandoned here cannot start anything: only the caller sends the input.
    [entry] = deadline.gather(
        {f"the pod {target.pod}": lambda: deadline.retry(partial(attempt, connect(deadline)))}
    )
    return entry


def _live_replica(api: Api, target: Target) -> Replica:
    if not target.route.one_per_workload:
        replica = replica_of_pod(target, _selected_pods(api, target, f"metadata.name={target.pod}"))
        if replica.pod.deleting:
            log.warning("The pod %s is being deleted, and may stop at any moment.", target.pod)
        return replica

    choice = Choice(os.environ, target)
    earlier = choice.recall()
    replica = replica_of_workload(target, _selected_pods(api, target), earlier)
    choice.record(replica.pod.name)
    if replica.pod.name != (expected := earlier or target.pod):
        log.info("Using %s in place of %s for %s.", replica.pod.name, expected, target.workload.id)
    return replica


def _selected_pods(api: Api, target: Target, narrower: str = "") -> list[Pod]:
    route, namespace = target.route, target.workload.namespace
    if route.namespace_selector:
        by_name = f"metadata.name={namespace}"
        if namespace not in lists.namespace_labels(api, route.namespace_selector, by_name):
            return []
    return lists.pods(api, namespace, route.label_selector, [route.field_selector, narrower])
