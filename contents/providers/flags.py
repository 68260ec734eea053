"""Settings as flags, for a terminal."""

import argparse
import shlex
import sys
from dataclasses import fields
from typing import NoReturn

from ..errors import NothingRan
from ..settings import Connection, boolean
from ..text import closest


def add_flags(parser: argparse.ArgumentParser, kind: type[Connection], *, but: str = "") -> None:
    signing_in = parser.add_argument_group("connection")
    for declared in fields(kind):
        group = signing_in if declared.name in Connection.__annotations__ else parser
        flag, about = _flag(declared.name), declared.metadata["about"]
        if declared.metadata["parse"] is boolean:
            group.add_argument(flag, help=about, nargs="?", const="true", metavar="false")
        elif declared.name != but:
            group.add_argument(flag, help=about, metavar="TEXT")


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
    parser.add_argument("--kubeconfig", dest="config_file", help=argparse.SUPPRESS)
    add_flags(parser, kind, but="workload")
    parsed, unknown = parser.parse_known_args(_with_switches_closed(rest, kind))
    flags = vars(parsed)
    if unknown:
        parser.error(_about_unknown(unknown[0], kind, takes_words=takes_words))
    # As a setting, a blank is the same as none. As a flag, it is a variable that was not set.
    for key in ("image", "selector"):
        if not flags.get(key, "absent").strip():
            parser.error(f"--{key} is blank. Is a variable not set?")
    if words and "command" in flags:
        parser.error("give the command after --, or with --command, but not both")
    if words:
        # One word is shell text. Several were split by the user's shell, and must stay so.
        flags["command"] = words[0] if len(words) == 1 else shlex.join(words)
    return flags


def _flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _with_switches_closed(words: list[str], kind: type[Connection]) -> list[str]:
    """A switch may have a value, but must not take the workload or a path for one."""
    switches = [_flag(each.name) for each in fields(kind) if each.metadata["parse"] is boolean]
    return [
        f"{word}=true" if word in switches and "/" in following else word
        for word, following in zip(words, [*words[1:], ""], strict=False)
    ]


def _about_unknown(word: str, kind: type[Connection], *, takes_words: bool) -> str:
    if not word.startswith("--"):
        return f'"{word}" is not expected here' + ". The command goes after --" * takes_words
    near = closest(word, [_flag(each.name) for each in fields(kind)])
    return f"there is no flag {word}" + (f". Did you mean {near}?" if near else "")


class _StepParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse would exit 2, which could be taken for the command's own exit code.
        self.print_usage(sys.stderr)
        raise NothingRan(message[:1].upper() + message[1:] + "." * (not message.endswith("?")))
