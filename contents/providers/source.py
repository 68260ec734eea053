"""The node source: all nodes on stdout, or none."""

import argparse
import gc
import json
import logging
import os
import shutil
import signal
import sys
from dataclasses import replace

from .. import __version__
from ..attributes import Attributes
from ..cluster.inventory import take_inventories
from ..explanation import explanation
from ..nodes import nodes_of
from ..settings import Source, read_settings
from .flags import add_flags
from .report import reported, show_debug
from .table import table

log = logging.getLogger(__name__)


def main(arguments: list[str]) -> int:
    flags = vars(_parser().parse_args(arguments))
    return reported(lambda: _explain(flags) if "explain" in flags else _print_nodes(flags))


def live_nodes(settings: Source) -> list[Attributes]:
    show_debug(settings.debug)
    # Parsed pods have no cycles, and searching them for some takes longer than parsing them.
    gc.disable()
    try:
        return nodes_of(take_inventories(settings), settings)
    finally:
        gc.freeze()
        gc.enable()


def _explain(flags: dict[str, str]) -> int:
    settings = read_settings(Source, os.environ, flags)
    show_debug(settings.debug)
    inventories = take_inventories(settings, explain=True)
    lines = list(explanation(inventories, nodes_of(inventories, settings), settings))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    print("\n".join(lines) or "There are no pods here at all.")
    return 0


def _print_nodes(flags: dict[str, str]) -> int:
    settings = read_settings(Source, os.environ, flags)
    if program := shutil.which(os.path.expanduser(settings.interpreter)):
        # Steps inherit it, and may have neither this PATH nor this folder.
        settings = replace(settings, interpreter=os.path.abspath(program))
    nodes = live_nodes(settings)
    if not nodes:
        log.warning("No pod matched, so there are no nodes. Check: %s.", _selection(settings))
    # End quietly when the reader is head or less.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if flags["output"] == "table":
        print(table(nodes))
    else:
        # One node to a line, so that the whole text is never in memory.
        encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode
        sys.stdout.write("[")
        for position, node in enumerate(nodes):
            sys.stdout.write((",\n" if position else "") + encode(node))
        print("]")
    return 0


def _selection(settings: Source) -> str:
    selectors = (settings.namespace_selector, settings.label_selector, settings.field_selector)
    namespaces = f"the namespace {' or '.join(settings.namespace_filter)}"
    given = [namespaces] if settings.namespace_filter else []
    given += (f"the selector {selector}" for selector in selectors if selector)
    return ", ".join(given) or "that this is the right cluster or file"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kubernetes-workloads",
        usage=(
            "%(prog)s [--SETTING VALUE ...] [--output table | --explain] [--help]\n"
            "       %(prog)s {run,history,rollout,logs,fetch} NAMESPACE/KIND/NAME [--help]"
        ),
        description="List Kubernetes pods as Rundeck nodes, each with its workload.",
        epilog=(
            "Each setting is also read from RD_CONFIG_<SETTING>. The flag wins. "
            "The commands: run a task once, show the history of runs, change a workload and wait "
            "for its rollout, print logs, and fetch a file."
        ),
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument("--output", choices=["json", "table"], default="json")
    parser.add_argument(
        "--explain", action="store_true", help="say why each pod is best, listed or left out"
    )
    add_flags(parser, Source)
    return parser
