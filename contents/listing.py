"""The node source's entry point, which prints all the nodes or none of them.

The drop-down for a job's option is made from the same nodes.
"""

import argparse
import json
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from . import __version__
from .cli.flags import PROGRAM, about_unknown, add_flags, with_namespace_flag
from .cli.output import reported, show_debug
from .cli.tables import nodes_table
from .errors import log
from .kube.client import Api
from .nodes.attributes import Attributes, full_name, tags_of
from .settings.reading import read_settings
from .settings.source import Options, Source
from .source.download import take_inventories
from .source.explain import explanation
from .source.node_list import Nodes, TaskStates, warn_of_absent
from .text import as_text, some
from .workloads.pod import Pod

OVERVIEW = """\
commands:
  check    Prove a set-up before a job depends on it
  run      Run a command once, on a workload's new code, and keep a record
  status   Show what is done, pending, running, failed or unknown
  history  Show what has run for a workload
  mark     Tell the record that a run succeeded, or must run again
  rollout  Change a workload, and wait until its rollout is done
  logs     Print a container's log
  fetch    Copy one file out of a container

With no command, it lists pods as Rundeck nodes, and takes the flags below.
Each setting is also read from RD_CONFIG_<SETTING>. The flag wins."""


def main(arguments: list[str]) -> int:
    parser = _parser()
    if arguments and not arguments[0].startswith("-"):
        parser.error(f'there is no command "{arguments[0]}". --help lists them.')
    parsed, unknown = parser.parse_known_args(arguments)
    if unknown:
        parser.error(about_unknown(unknown[0], Source))
    flags = vars(parsed)
    return reported(lambda: _print_nodes(with_namespace_flag(flags)))


def _print_nodes(flags: dict[str, str]) -> int:
    sources, merges = _sources(flags)
    show_debug(any(each.debug for each in sources))
    if "explain" in flags:
        lines = [line for each in sources for line in _explained(each)]
        return _print(["\n".join(lines) or "There are no pods here at all."])
    listed = [_nodes(each) for each in sources]
    # The nodes of a single source are made as they are printed, so they are never all in memory.
    nodes = listed[0].values() if len(listed) == 1 else _merged(listed, merges=merges)
    if "filter" in flags:
        from .nodes.node_filter import (
            selected,
        )  # This is imported only for --filter, which Rundeck never gives.

        nodes = selected(list(nodes), flags["filter"])
    if flags["output"] == "json":
        return _print(_as_json(nodes))
    own_attributes = [each.name for source in sources for each in source.mapping]
    if any(source.tags for source in sources):
        own_attributes.append("tags")
    return _print([nodes_table(list(nodes), own_attributes)])


def _as_json(nodes: Iterable[Attributes]) -> Iterator[str]:
    """A JSON list in pieces, with one node on each line."""
    encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode
    yield "["
    for position, node in enumerate(nodes):
        if position:
            yield ",\n"
        yield encode(node)
    yield "]"


def _print(pieces: Iterable[str]) -> int:
    # Exit without a message if the reader closes the pipe, as head and less do.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.stdout.writelines(pieces)
    print()
    return 0


def _sources(flags: dict[str, str]) -> tuple[list[Source], bool]:
    """The settings of each source, and whether Rundeck merges nodes that have the same name."""
    if "project" not in flags:
        return [read_settings(Source, os.environ, flags)], True
    # This is imported only for --project, which Rundeck never gives.
    from .settings.project import Project

    project = Project(flags["project"], flags)
    return [read() for read in project.sources.values()], project.merges


def _explained(settings: Source) -> Iterator[str]:
    inventories = take_inventories(settings, _task_states, explain=True)
    return explanation(inventories, Nodes(inventories, settings), settings)


def _nodes(settings: Source) -> Nodes:
    if program := shutil.which(os.path.expanduser(settings.interpreter)):
        # The nodes pass the interpreter on to their steps, which may have another PATH and another
        # working folder. So its path is made absolute.
        settings = replace(settings, interpreter=os.path.abspath(program))
    if not (nodes := Nodes(take_inventories(settings, _task_states), settings)):
        log.warning("No pod matched, so there are no nodes. Check: %s.", _selection(settings))
    return nodes


def _task_states(
    api: Api, namespaces: Iterable[str], pods: Callable[[], list[Pod]], at_once: int
) -> TaskStates:
    # This import is slow, and only include_tasks needs it.
    from .status.rows import task_states

    return task_states(api, namespaces, pods, at_once)


def _merged(lists: list[Nodes], *, merges: bool) -> list[Attributes]:
    """Join several sources as Rundeck does: a later source's values win, and its tags are added."""
    by_name: dict[object, Attributes] = {}
    for node in (node for nodes in lists for node in nodes.values()):
        if merges and (earlier := by_name.get(node["nodename"])):
            tags = ",".join(dict.fromkeys(tags_of(earlier) + tags_of(node)))
            given = {name: value for name, value in node.items() if value is not None}
            node = node | earlier | given | {"tags": tags}
        by_name[node["nodename"]] = node
    return list(by_name.values())


def _selection(settings: Source) -> str:
    selectors = (settings.namespace_selector, settings.label_selector, settings.field_selector)
    namespaces = f"the namespace {some(settings.namespace_filter)}"
    given = [namespaces] if settings.namespace_filter else []
    given += (f"the selector {selector}" for selector in selectors if selector)
    return ", ".join(given) or "that this is the right cluster or file"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        PROGRAM,
        usage="%(prog)s [COMMAND] [--FLAG VALUE ...] [--help]",
        description=OVERVIEW,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument("-o", "--output", choices=["json", "table"], default="json")
    parser.add_argument(
        "--project", metavar="FILE", help="take the settings from a project.properties"
    )
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--filter", metavar="TEXT", help="only what this Rundeck node filter selects"
    )
    either.add_argument(
        "--explain", action="store_true", help="say why each pod is best, listed or left out"
    )
    add_flags(parser, Source)
    return parser


def options(_arguments: list[str]) -> int:
    return reported(_print_options)


def _print_options() -> int:
    settings = read_settings(Options, os.environ)
    show_debug(settings.debug)
    attribute = full_name(settings.attribute, ())
    if attribute.startswith("annotations:"):
        settings = replace(settings, annotations=(attribute.partition(":")[2],))
    nodes = list(Nodes(take_inventories(settings, _task_states), settings).values())
    warn_of_absent({attribute: "attribute"}, lambda: nodes)
    values = {as_text(node.get(attribute)).strip() for node in nodes} - {""}
    # Rundeck would cut a value short at a colon, and take one that starts with # for a comment.
    unfit = {value for value in values if ":" in value or value.startswith("#")}
    if unfit:
        log.warning(
            'Rundeck cannot offer a value with ":" or a leading "#". Left out: %d, such as %s.',
            len(unfit),
            min(unfit),
        )
    lines = [f"{value}:{value}" for value in sorted(values - unfit)]
    print("==START_OPTIONS==", *lines, "==END_OPTIONS==", sep="\n")
    return 0
