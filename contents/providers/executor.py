"""The node executor: the command's output and exit code become ours."""

import logging
import os
import re
import signal
from contextlib import closing

from .. import settings
from ..cluster import lists
from ..cluster.channel import ConnectionLost
from ..cluster.command import WRAPPER, Killed, run_command
from ..cluster.deadline import Deadline
from ..errors import Failure, NothingRan, OutcomeUnknown
from .step import Entry, enter, run_step

log = logging.getLogger(__name__)

FORWARDED = re.compile("RD_(OPTION|JOB)_[A-Za-z0-9_]+")
ENDED_BY_SIGNAL = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
# The cluster may be the very thing that is down, and the job is waiting.
INQUEST_SECONDS = 5


def main(_arguments: list[str]) -> int:
    return run_step(_execute)


def _execute(chosen: settings.Step) -> int:
    if not (command := os.environ.get("RD_EXEC_COMMAND")):
        raise NothingRan("The step has no command (RD_EXEC_COMMAND).")
    forwarded = filter(FORWARDED.fullmatch, os.environ) if chosen.forward_options else ()
    exports = {name: os.environ[name] for name in forwarded}

    entry = enter(chosen, WRAPPER, [chosen.shell])
    pod = entry.replica.pod.name
    try:
        with closing(entry.channel):
            code = run_command(entry.channel, command, exports)
    except Killed:
        log.error("The job was killed, and the command in the pod %s was ended.", pod)
        return 128 + signal.SIGTERM
    except ConnectionLost as lost:
        cause = _fate(entry) or f"Lost the pod {pod}: {lost}. The command may still be running."
        raise OutcomeUnknown(f"{cause} Its outcome is unknown: check before a rerun.") from None
    # A command that dies with its pod has only a plain exit code to show for it.
    if code in ENDED_BY_SIGNAL and (fate := _fate(entry)):
        log.error("%s", fate)
    return code


def _fate(entry: Entry) -> str | None:
    """Say what became of the pod, if it is what ended the command."""
    _, was, container = entry.replica
    deadline = Deadline(INQUEST_SECONDS)
    same_name = [f"metadata.name={was.name}"]
    try:
        [pods] = deadline.gather(
            {was.name: lambda: lists.pods(entry.connect(deadline), was.namespace, "", same_name)}
        )
    except Failure:
        return None
    # A StatefulSet gives the name to a new pod at once.
    if not pods or pods[0].deleting or pods[0].created != was.created:
        return f"The pod {was.name} was deleted while the command ran."
    if container not in pods[0].containers:
        return f"The container {container.name} of {was.name} stopped while the command ran."
    return None
