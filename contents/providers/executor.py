"""The node executor: the command's output and exit code become ours."""

import logging
import os
from contextlib import closing

from ..errors import NothingRan, OutcomeUnknown
from ..exec.channel import ConnectionLost
from ..exec.command import Killed, command_line, run_command, runner
from ..settings import Executor, read_settings
from .command import ENDED_BY_SIGNAL, exports, how_the_pod_ended
from .entering import enter
from .output import to_stderr, to_stdout
from .report import KILLED, reported_as_step, show_debug

log = logging.getLogger(__name__)


def main(_arguments: list[str]) -> int:
    return reported_as_step(_execute)


def _execute() -> int:
    settings = read_settings(Executor, os.environ)
    show_debug(settings.debug)
    if not (command := os.environ.get("RD_EXEC_COMMAND")):
        raise NothingRan("The step has no command (RD_EXEC_COMMAND).")
    line = command_line(command, exports(settings.forward_options))

    script = enter(settings, runner(settings.shell))
    pod = script.member.pod.name
    try:
        with closing(script.channel):
            code = run_command(script.channel, line, to_stdout, to_stderr)
    except Killed:
        log.error("The job was killed, and the command in the pod %s was ended.", pod)
        return KILLED
    except ConnectionLost as lost:
        lost_pod = f"Lost the pod {pod}: {lost}. The command may still be running."
        cause = how_the_pod_ended(script.api, script.member) or lost_pod
        raise OutcomeUnknown(f"{cause} Its outcome is unknown: check before a rerun.") from None
    # A command that dies with its pod has only a plain exit code to show for it.
    if code in ENDED_BY_SIGNAL and (ending := how_the_pod_ended(script.api, script.member)):
        log.error("%s", ending)
    return code
