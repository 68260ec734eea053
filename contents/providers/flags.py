"""Settings as flags, for a terminal."""

import argparse
import shlex
import sys
from dataclasses import fields
from typing import NoReturn

from ..errors import NothingRan
from ..settings import Connection, boolean


def add_flags(parser: argparse.ArgumentParser, kind: type[Connection], *, but: str = "") -> None:
    for declared in fields(kind):
        flag, about = "--" + declared.name.replace("_", "-"), declared.metadata["about"]
        if declared.metadata["parse"] is boolean:
            parser.add_argument(flag, help=about, nargs="?", const="true", metavar="false")
        elif declared.name != but:
            parser.add_argument(flag, help=about, metavar="TEXT")


def step_flags(kind: type[Connection], arguments: list[str]) -> dict[str, str]:
    """Read COMMAND WORKLOAD --flag ... -- WORD ..."""
    name, *rest = arguments
    takes_words = "command" in [declared.name for declared in fields(kind)]
    words: list[str] = []
    if takes_words and "--" in rest:
        rest, words = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    parser = _StepParser(
        f"kubernetes-workloads {name}",
        usage="%(prog)s NAMESPACE/KIND/NAME [--SETTING VALUE ...]" + " -- COMMAND" * takes_words,
        description=kind.__doc__,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("workload", help="such as prod/deployment/billing")
    parser.add_argument("--context", dest="contexts", help=argparse.SUPPRESS)
    add_flags(parser, kind, but="workload")
    flags = vars(parser.parse_args(rest))
    if words and "command" in flags:
        parser.error("give the command after --, or with --command, but not both")
    if words:
        # One word is shell text. Several were split by the user's shell, and must stay so.
        flags["command"] = words[0] if len(words) == 1 else shlex.join(words)
    return flags


class _StepParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse would exit 2, which could be taken for the command's own exit code.
        self.print_usage(sys.stderr)
        raise NothingRan(f"{message[:1].upper()}{message[1:]}.")
