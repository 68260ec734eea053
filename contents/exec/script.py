"""Start one of our shell scripts in a container, and send it a command. README.md has the protocol.

A script prints READY and changes nothing that matters until its input arrives. Any failure
before then is proof that nothing ran, which is what makes it safe to try again.
"""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..auth.credentials import Credentials
from ..cli.interrupt import was_killed
from ..deadline import Deadline
from ..errors import NothingRan
from ..kube.errors import Resource
from ..step.outcome import Interrupted
from ..text import excerpt
from ..workloads.workload import PodContainer
from .channel import CannotEnter, Channel, ConnectionLost

READY = b"kubernetes-workloads-ready\n"
# The exit code with which a script says that trying again would not help.
REFUSED = 78
READY_SECONDS = 30
BOURNE_SHELLS = ("sh", "ash", "bash", "dash", "ksh")
# How container runtimes say that an image lacks a program. Each has its own wording.
NO_PROGRAM = re.compile("executable file .*not found|no such file or directory", re.IGNORECASE)
FRAME_BYTES = 256 * 1024
FORWARDED = re.compile("RD_(OPTION|JOB)_[A-Za-z0-9_]+")
# This matches a "set +o pipefail" at the start of a command. Only comments and other set commands
# may come before it, so the match is never inside quotes.
_OPTS_OUT = re.compile(
    r"\A((?:\s|#.*\n|set [-+\w ]*(?:[;\n]|#.*\n))*set [-+\w ]*\+\w*o +)pipefail\b"
)
_TOKENS = re.compile(r"\\.|\|\||\||\b(?:eval|trap)\b")
# These replacements make any real pipe a syntax error, because "do" cannot start a command. In
# quotes and in case patterns, "do" is harmless. eval and trap are replaced too, because they run
# quoted text, in which any bar may be a pipe.
_BREAKS_A_PIPE = {"|": "|do|", "eval": "do", "trap": "do"}


class NoShell(NothingRan):
    pass


class Tail:
    """It keeps the last 4 kB that a script has printed, to quote them in a message."""

    def __init__(self) -> None:
        self.data = b""

    def __call__(self, data: bytes) -> None:
        self.data = (self.data + data)[-4096:]

    def __str__(self) -> str:
        return excerpt(self.data.decode(errors="replace"))


def program(shell: str, scripts: tuple[str, ...], *arguments: str) -> list[str]:
    """The command line that runs these .sh files as one script.

    Comments and indentation are left out, to keep the URL short.
    """
    text = "".join(Path(__file__).with_name(name).read_text("utf-8") for name in scripts)
    interpreter = shell if PurePosixPath(shell).name in BOURNE_SHELLS else "sh"
    return [interpreter, "-c", re.sub(r"(?m)^ *(#.*\n|\n)?", "", text), "sh", *arguments]


def open_exec(
    credentials: Credentials, replica: PodContainer, words: list[str], **streams: str
) -> Channel:
    pod, container = replica.pod, replica.container
    query = {"container": container.name, "command": words, "stdout": "true", "stderr": "true"}
    endpoint = Resource("v1", "Pod", pod.namespace, pod.name, "exec")
    return Channel(credentials, endpoint, query | streams)


def start_script(credentials: Credentials, replica: PodContainer, words: list[str]) -> Channel:
    pod, container = replica.pod, replica.container
    channel = open_exec(credentials, replica, words, stdin="true")
    try:
        _await_ready(channel, f"the container {container.name} of the pod {pod.name}", words[0])
    except Exception:
        channel.close()
        raise
    return channel


def _await_ready(channel: Channel, where: str, shell: str) -> None:
    stdout, stderr, deadline = Tail(), Tail(), Deadline(READY_SECONDS)
    try:
        status = channel.read(
            stdout, stderr, until=lambda: stdout.data.endswith(READY) or deadline.has_passed
        )
    except ConnectionLost as lost:
        raise CannotEnter(f"Cannot enter {where}: {lost}") from None
    if not status:
        if stdout.data.endswith(READY):
            channel.greeting = stdout.data.removesuffix(READY)
            return
        raise CannotEnter(f"Cannot enter {where}: no shell started in {READY_SECONDS} seconds")
    said = f"{stdout} {stderr}".strip() or status.message
    if status.code == REFUSED:
        raise NothingRan(f"In {where}: {said}.")
    everything = f"{said} {status.message}"
    if NO_PROGRAM.search(everything) and shell in re.findall(r"[\w./+-]+", everything):
        raise NoShell(
            f"There is no shell {shell} in {where}. Name its shell in the shell setting or the "
            "kube-pod-shell attribute. If it has none, the run step can do without: --shell none."
        )
    raise CannotEnter(f"Cannot enter {where}: {said}")


class Launch(NamedTuple):
    """What a waiting script is sent, to make it start a command."""

    command: str
    variables: Mapping[str, str]
    input: bytes = b""
    # The time limit is in seconds, and 0 means that there is none.
    time_limit: int = 0
    # Whether the shell gets -e and pipefail. Without them, only the text's last command decides the
    # exit code, as with ssh.
    strict: bool = False

    def send(self, channel: Channel) -> None:
        try:
            channel.send(self._line)
            for start in range(0, len(self.input), FRAME_BYTES):
                if was_killed():
                    raise ConnectionLost("the job was killed")
                channel.send(self.input[start : start + FRAME_BYTES])
        except ConnectionLost as lost:
            # Our script in the container starts the command only once it has the whole line and all
            # the input. Some of that was never sent, so nothing has run.
            raise Interrupted(f"The command could not be sent: {lost}.") from None

    @property
    def _line(self) -> bytes:
        parts = strictly(self.command) if self.strict else (self.command, "", "")
        text, options, pipe_test = map(shlex.quote, parts)
        exports = (f"export {shlex.quote(f'{n}={v}')}; " for n, v in self.variables.items())
        line = (
            f"k_size={len(self.input)} k_limit={self.time_limit} "
            f"k_options={options} k_pipe_test={pipe_test}; "
            f'k_become() {{ {"".join(exports)}exec "$@" -c {text}; }}'
        )
        # Our script in the container reads a single line. Every line break in this text is inside
        # single quotes, so it is replaced by closing the quotes, writing $k_newline, and opening
        # them again.
        return os.fsencode(line.replace("\n", "'\"$k_newline\"'") + "\n")


def forwarded_options(wanted: bool) -> dict[str, str]:
    names = filter(FORWARDED.fullmatch, os.environ) if wanted else ()
    return {name: os.environ[name] for name in names}


def strictly(text: str) -> tuple[str, str, str]:
    """The text to run, the shell's options, and a test text that parses only if there is no pipe.

    Older versions of dash have no pipefail, so they may run only a text that has no pipe. k_check
    in prelude.sh gives the test text to the shell, since only its parser can tell a pipe from a
    quoted bar.
    """
    # A shell that has no pipefail fails even on turning it off. So "set +o pipefail" becomes "set
    # +o ignoreeof", which has no effect on a script.
    text, opts_out = _OPTS_OUT.subn(r"\1ignoreeof", text)
    if opts_out:
        return text, "-e", ""
    has_a_bar = "|" in _TOKENS.findall(text)
    broken = _TOKENS.sub(lambda found: _BREAKS_A_PIPE.get(found[0], found[0]), text)
    return text, "-e -o pipefail", broken if has_a_bar else ""
