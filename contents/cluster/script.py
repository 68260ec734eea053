"""Start one of our shell scripts in a container, and leave it waiting for its input.

A script prints READY and changes nothing that matters until its input arrives. Any failure
before then is proof that nothing ran, which is what makes it safe to try again.
"""

import re
from pathlib import PurePosixPath

from ..errors import NothingRan
from ..text import excerpt
from ..workload import Replica
from .channel import STATUS, STDERR, STDOUT, Channel, ConnectionLost, read_ending
from .deadline import Transient
from .login import Login

READY = "kubernetes-workloads-ready"
# A script's own way to say that trying again would not help.
REFUSED = 78
BOURNE_SHELLS = ("sh", "ash", "bash", "dash", "ksh")
# Each runtime has its own words for a program that the image lacks.
_NO_PROGRAM = re.compile("executable file .*not found|no such file or directory", re.IGNORECASE)


def start_script(
    login: Login, replica: Replica, shell: str, script: str, arguments: list[str]
) -> Channel:
    program = shell if PurePosixPath(shell).name in BOURNE_SHELLS else "sh"
    channel = Channel(login, replica, [program, "-c", script, "sh", *arguments])
    try:
        _await_ready(channel, replica, program)
    except Exception:
        channel.close()
        raise
    return channel


def _await_ready(channel: Channel, replica: Replica, program: str) -> None:
    heard = {STDOUT: b"", STDERR: b""}
    where = f"the container {replica.container.name} of the pod {replica.pod.name}"
    try:
        for stream, data in channel.frames():
            if stream == STATUS:
                break
            if stream in heard:
                heard[stream] = (heard[stream] + data)[-4096:]
            if heard[STDOUT].endswith(f"{READY}\n".encode()):
                return
    except ConnectionLost as lost:
        raise Transient(f"Cannot enter {where}: {lost}.") from None

    ending = read_ending(data)
    said = excerpt(b" ".join(heard.values()).decode(errors="replace")) or ending.message
    if ending.code == REFUSED:
        raise NothingRan(f"In {where}: {said}.")
    if _NO_PROGRAM.search(f"{said} {ending.message}") and program in f"{said} {ending.message}":
        raise NothingRan(
            f"There is no shell {program} in {where}. Use an image that has one, "
            "or name its shell in the shell setting or the kube-pod-shell attribute."
        )
    raise Transient(f"Cannot enter {where}: {said}.")
