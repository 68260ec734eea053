"""What the steps that run a command share: its variables, and what may have ended it."""

import os
import re

from ..api.background import gather
from ..api.client import Api
from ..cluster.pods import find_pod
from ..rules.history import SIGKILLED, SIGTERMED
from ..workload import PodContainer
from .advice import EXPECTED

FORWARDED = re.compile("RD_(OPTION|JOB)_[A-Za-z0-9_]+")
ENDED_BY_SIGNAL = (SIGKILLED, SIGTERMED)
# The cluster may be the very thing that is down, and the job is waiting.
POD_CHECK_SECONDS = 5


def exports(forward_options: bool) -> dict[str, str]:
    names = filter(FORWARDED.fullmatch, os.environ) if forward_options else ()
    return {name: os.environ[name] for name in names}


def how_the_pod_ended(api: Api, member: PodContainer) -> str | None:
    """Say what became of the pod, if it is what ended the command."""
    _, was, container = member
    api = api.within(POD_CHECK_SECONDS)
    try:
        [pod] = gather({was.name: lambda: find_pod(api, was.namespace, was.name)}, api.deadline)
    except EXPECTED:
        return None
    # A StatefulSet gives the name to a new pod at once.
    if not pod or pod.deleting or pod.created != was.created:
        return f"The pod {was.name} was deleted while the command ran."
    if container != pod.container(container.name):
        return f"The container {container.name} of {was.name} stopped while the command ran."
    return None
