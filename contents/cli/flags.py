"""Settings as flags, for a terminal, in our spelling and in kubectl's."""

import argparse
import fcntl
import inspect
import re
import select
import shlex
import sys
import termios
from contextlib import suppress
from dataclasses import fields
from typing import Any, NoReturn

from ..errors import BadSetting, NothingRan
from ..settings.reading import LARGEST_INPUT, boolean, variable
from ..settings.source import SignInSettings, Source
from ..text import closest

PROGRAM = "kubernetes-workloads"
A_SHELL = re.compile("(.*/)?(a|ba|da|k|z)?sh")
KUBECTL = {
    "config_file": ["--kubeconfig"],
    "contexts": ["--context"],
    "container": ["-c"],
    "selector": ["-l"],
    "label_selector": ["-l", "--selector"],
    "output": ["-o"],
    "variables": ["-e"],
    "follow": ["-f"],
    "previous": ["-p"],
}
# The headings of --help, each with its settings. Any other setting is listed before the headings.
HEADINGS = {
    "how often": "lock once_per key scope force dry_run",
    "where": "place image container wait_for selector only_one",
    "what the command is given": "input variables forward_options shell time_limit",
    "a one-off pod": "keep_labels skip_containers memory cpu",
    "rarely needed": "timeout print_data debug interpreter",
    "signing in": "contexts config_file url token token_storage_path ssl_ca_cert verify_ssl env",
}


def add_flags(parser: argparse.ArgumentParser, kind: type[SignInSettings]) -> None:
    names = [each.name for each in fields(kind)]
    headings = list(HEADINGS) if "once_per" in names else list(HEADINGS)[-2:]
    groups = {heading: parser.add_argument_group(heading) for heading in headings}
    group_of = {name: groups[heading] for heading in groups for name in HEADINGS[heading].split()}
    if "steps" in names:
        source = parser.add_argument_group("the node source")
        group_of = {each.name: source for each in fields(Source)} | group_of
    for declared in fields(kind):
        name, details = declared.name, dict[str, Any](metavar="TEXT")
        if declared.metadata["parse"] is boolean:
            details = {"nargs": "?", "const": "true", "metavar": "false"}
        elif name == "steps":
            details["action"] = "append"
        elif name == "variables":
            details = {"action": "append", "metavar": "NAME=value"}
        if name != "workload":
            spellings = (_flag(name), *KUBECTL.get(name, ()))
            group = group_of.get(name, parser)
            group.add_argument(*spellings, dest=name, help=declared.metadata["about"], **details)
    parser.add_argument("-n", "--namespace", action="append", metavar="TEXT", help="as for kubectl")
    if "namespace_filter" in names:
        parser.add_argument("-A", "--all-namespaces", action="store_true", help="the default")
    if "input" in names:
        about = "give the command this program's stdin"
        group_of["input"].add_argument("-i", "--stdin", action="store_true", help=about)


def with_namespace_flag(flags: dict[str, Any]) -> dict[str, Any]:
    """Apply -n.

    It is the namespace of the workload if one is named, and otherwise namespace_filter.
    """
    workload, given = flags.get("workload", ""), flags.pop("namespace", [])
    is_for_all = flags.pop("all_namespaces", False)
    if len(given) + is_for_all + (workload.count("/") > 1) + ("namespace_filter" in flags) > 1:
        raise BadSetting("The namespace is given twice. Keep one.")
    if workload and "namespace_filter" in flags:
        raise BadSetting("namespace_filter is for all workloads. Name this one's with -n.")
    if given and not given[0].strip():
        raise BadSetting("--namespace is blank. Is a variable not set?")
    if given and workload:
        return flags | {"workload": f"{given[0]}/{workload}"}
    return flags | {"namespace_filter": given[0]} if given else flags


def step_flags(kind: type[SignInSettings], arguments: list[str]) -> dict[str, Any]:
    """Read a step's command line, which has the form COMMAND WORKLOAD --flag ... -- WORD ..."""
    name, *rest = arguments
    takes_words = "command" in [declared.name for declared in fields(kind)]
    words: list[str] = []
    if takes_words and "--" in rest:
        rest, words = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    summary, example = inspect.cleandoc(kind.__doc__ or "").split("\n\n")
    parser = _StepParser(
        f"{PROGRAM} {name}",
        usage=f"{PROGRAM} {example}",
        description=summary,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("workload", nargs="?", help="NAMESPACE/KIND/NAME, or kubectl's KIND/NAME")
    add_flags(parser, kind)
    parsed, unknown = parser.parse_known_args(_with_switches_closed(rest, kind))
    flags = vars(parsed)
    # kubectl puts the action first, as in rollout restart deploy/web, so that order is accepted
    # too.
    if name == "rollout" and "/" not in flags.get("workload", "/") and "action" not in flags:
        action = flags.pop("workload")
        flags["action"] = {"status": "wait"}.get(action, action)
        flags["workload"] = unknown.pop(0) if unknown else ""
    if unknown:
        parser.error(about_unknown(unknown[0], kind, takes_words=takes_words))
    if "steps" in flags:
        flags["steps"] = ",".join(flags["steps"])
    # A blank setting counts as not set. But a blank flag is most likely a shell variable that was
    # not set, so it is refused.
    for key in ("image", "selector", "lock", "key", "project", "steps"):
        if not flags.get(key, "absent").strip():
            parser.error(f"--{key} is blank. Is a variable not set?")
    if words and "command" in flags:
        parser.error("give the command after --, or with --command, but not both")
    match words:
        # kubectl users write sh -c TEXT. TEXT is taken as the command, so that it gets -e and
        # pipefail like any other.
        case [shell, "-c", text] if A_SHELL.fullmatch(shell) and text.strip():
            words = [text] if flags.setdefault("shell", shell) == shell else words
    if words:
        # A single word is shell text. Several words were split by the user's shell, so they are
        # quoted to keep them apart.
        flags["command"] = words[0] if len(words) == 1 else shlex.join(words)
    if "variables" in flags:
        try:
            flags["variables"] = dict(variable(t, n) for n, t in enumerate(flags["variables"], 1))
        except BadSetting as error:
            raise BadSetting(f"variables: {error}") from None
    if flags.pop("stdin", False):
        if "input" in flags:
            parser.error("give the input with -i, or with --input, but not both")
        flags["input"] = sys.stdin.buffer.read(LARGEST_INPUT + 1)
    return with_namespace_flag(flags)


def refuse_unread_input(seconds: float = 0) -> None:
    if has_unread_input(seconds):
        raise BadSetting(
            "There is input on stdin, which the command would not get. "
            "Pass it on with -i, or add </dev/null if it is not for the command."
        )


def has_unread_input(seconds: float = 0) -> bool:
    """Whether stdin is a file or a pipe with bytes waiting, as in psql <file. No byte is read."""
    with suppress(OSError):
        if (stdin := sys.__stdin__) and not stdin.isatty():
            select.select([stdin], [], [], seconds)
            return any(fcntl.ioctl(stdin, termios.FIONREAD, bytes(4)))
    return False


def _flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _with_switches_closed(words: list[str], kind: type[SignInSettings]) -> list[str]:
    """Write --force as --force=true where the next word has a slash.

    A switch may be followed by a value, so argparse would otherwise take the workload for that
    value.
    """
    names = [each.name for each in fields(kind) if each.metadata["parse"] is boolean]
    switches = [flag for name in names for flag in (_flag(name), *KUBECTL.get(name, ()))]
    return [
        f"{word}=true" if word in switches and "/" in following else word
        for word, following in zip(words, [*words[1:], ""], strict=False)
    ]


def about_unknown(word: str, kind: type[SignInSettings], *, takes_words: bool = False) -> str:
    if not word.startswith("-"):
        hint = ". The command goes after --" if takes_words else ""
        return f'"{word}" is not expected here{hint}'
    word = word.partition("=")[0]  # What follows the = is not repeated, since it may be a token.
    near = closest(word, [_flag(each.name) for each in fields(kind)])
    return f"there is no flag {word}" + (f". Did you mean {near}?" if near else "")


class _StepParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse would exit 2, which could be taken for the command's own exit code.
        self.print_usage(sys.stderr)
        end = "" if message.endswith("?") else "."
        raise NothingRan(f"{message[:1].upper()}{message[1:]}{end}")
