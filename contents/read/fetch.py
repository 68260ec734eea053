"""The fetch step: one file from a container to this machine, whole or not at all."""

import os
import posixpath
import signal
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from ..cli.output import STDOUT, write
from ..deadline import Deadline
from ..errors import BadSetting, NothingRan
from ..exec.channel import Channel, ConnectionLost
from ..exec.script import Tail, program, start_script
from ..kube.client import retry
from ..kube.logs import Sink
from ..settings.steps import FetchSettings
from ..step import pick
from ..step.access import WorkloadAccess, run_workload_step
from ..whole_file import replacing

# The file's size is sent after the file, but on another stream, so it may arrive first. The step
# then waits this long for more of the file.
QUIET_SECONDS = 15


def main(arguments: list[str]) -> int:
    return run_workload_step(FetchSettings, _fetch, arguments, preface="Nothing was fetched. ")


def _fetch(settings: FetchSettings, access: WorkloadAccess) -> int:
    def enter() -> Channel:
        [replica] = pick.for_reading(
            access.live(), settings, access.pod, lambda each: each.is_running, "a running container"
        )
        words = program(settings.shell, ("paths.sh", "send.sh"), posixpath.join(".", settings.path))
        return start_script(access.api.credentials, replica, words)

    # On SIGHUP, exit in an orderly way, which removes the part of the file that has arrived.
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))
    try:
        destination = _destination(settings, access)
        with closing(access.waiter.until(lambda: retry(enter, access.api.deadline))) as channel:
            destination.parent.mkdir(parents=True, exist_ok=True)
            with replacing(destination) as file:
                _download(channel, file)
    except OSError as error:
        name = error.filename or "the file"
        raise NothingRan(f"Cannot write {name}: {error.strerror}.") from None
    write(STDOUT, os.fsencode(destination) + b"\n")
    access.report(path=destination)
    return 0


def _destination(settings: FetchSettings, access: WorkloadAccess) -> Path:
    wanted, var = settings.destination, os.environ.get("RD_PLUGIN_VARDIR", "")
    if access.in_terminal:
        folder, wanted = _real(settings.folder), os.path.expanduser(wanted)
    elif settings.folder or var:
        folder = _real(settings.folder or Path(var, "kubernetes-workloads", "fetched"))
        wanted = wanted or _own_folder(settings)
    else:
        raise BadSetting("folder: set it in the project's settings for this step.")
    path = _real(folder / wanted)
    if wanted.endswith("/") or path.is_dir() or path == folder:
        path = _real(path / posixpath.basename(settings.path.rstrip("/")))
    # A job's author must not be able to write elsewhere on the Rundeck server, so a path outside
    # the folder is refused.
    if not (access.in_terminal or folder in path.parents):
        raise BadSetting(f'destination: "{wanted}" is outside {folder}. Give a path within it.')
    if path.exists() and not path.is_file():
        raise BadSetting(f"destination: {path} is there already, and is not a file.")
    return path


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _own_folder(settings: FetchSettings) -> str:
    """A folder for this node in this execution, so that no other fetch overwrites the file."""
    node = os.environ.get("RD_NODE_NAME") or os.environ.get("RD_NODE_NODENAME", "")
    parts = [os.environ.get("RD_JOB_EXECID", ""), node, *(settings.workload or ())]
    escaped = (quote(os.fsencode(part), safe="") for part in parts if part)
    return "".join(f"{part.replace('.', '%2E') if part[0] == '.' else part}/" for part in escaped)


def _download(channel: Channel, file: BinaryIO) -> None:
    said, quiet = Tail(), Deadline(QUIET_SECONDS)

    def hear(sink: Sink, data: bytes) -> None:
        nonlocal quiet
        sink(data)
        quiet = Deadline(QUIET_SECONDS)

    def is_over() -> bool:
        return said.data.endswith(b"\n") and (str(said) == str(file.tell()) or quiet.has_passed)

    try:
        channel.send(b"go\n")
        status = channel.read(partial(hear, file.write), partial(hear, said), is_over)
    except ConnectionLost as lost:
        raise NothingRan(f"The copy failed: {lost}.") from None
    if status and status.code != 0:
        raise NothingRan(f"The copy failed: {str(said) or status.message}.")
    if str(said) != str(file.tell()):
        raise NothingRan(f"Only {file.tell()} bytes arrived: the file shrank, or was cut off.")
