"""The node source: all nodes on stdout, or none."""

import argparse
import gc
import json
import logging
import os
import signal
import sys
from dataclasses import fields

from .. import __version__, settings
from ..attributes import Attributes
from ..cluster.inventory import take_inventories
from ..nodes import nodes_of
from .report import reported, show_debug
from .table import table

log = logging.getLogger(__name__)


def main(arguments: list[str]) -> int:
    flags = vars(_parser().parse_args(arguments))
    return reported(lambda: _print_nodes(flags))


def live_nodes(chosen: settings.Source) -> list[Attributes]:
    show_debug(chosen.debug)
    # Parsed JSON has no cycles, and searching it for them takes longer than parsing it.
    gc.disable()
    try:
        return nodes_of(take_inventories(chosen), chosen)
    finally:
        gc.freeze()
        gc.enable()


def _print_nodes(flags: dict[str, str]) -> int:
    chosen = settings.read(settings.Source, os.environ, flags)
    nodes = live_nodes(chosen)
    if not nodes:
        log.warning("No pod matched, so there are no nodes. Check: %s.", _selection(chosen))
    # End quietly when the reader is head or less.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if flags["output"] == "table":
        print(table(nodes))
    else:
        # One node to a line, so that the whole text is never in memory.
        sys.stdout.write("[")
        for position, node in enumerate(nodes):
            sys.stdout.write((",\n" if position else "") + json.dumps(node))
        print("]")
    return 0


def _selection(chosen: settings.Source) -> str:
    selectors = (chosen.namespace_selector, chosen.label_selector, chosen.field_selector)
    namespaces = f"the namespace {' or '.join(chosen.namespace_filter)}"
    given = [namespaces] if chosen.namespace_filter else []
    given += (f"the selector {selector}" for selector in selectors if selector)
    return ", ".join(given) or "that this is the right cluster or file"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kubernetes-workloads",
        usage="%(prog)s [--SETTING VALUE ...] [--output table] [--help]",
        description="List Kubernetes pods as Rundeck nodes, each with its workload.",
        epilog="Each setting is also read from RD_CONFIG_<SETTING>. The flag wins.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument("--output", choices=["json", "table"], default="json")
    for declared in fields(settings.Source):
        flag, about = "--" + declared.name.replace("_", "-"), declared.metadata["about"]
        if declared.metadata["parse"] is settings.boolean:
            parser.add_argument(flag, help=about, nargs="?", const="true", metavar="false")
        else:
            parser.add_argument(flag, help=about, metavar="TEXT")
    return parser
