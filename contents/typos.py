"""Warn of a result that is valid, but is probably not what the operator meant."""

import logging
from collections.abc import Iterable

from .attributes import DEFAULT_NAMES, Attributes
from .settings import Source
from .text import closest

log = logging.getLogger(__name__)

# These are rightly missing for as long as all is well.
OCCASIONAL = ("default:route_error", "ui:status:text", "ui:status:icon", "ui:status:color")
# Enough nodes to find a likely name among.
SAMPLE = 1000


def warn_of_typos(nodes: list[Attributes], settings: Source) -> None:
    """An empty list has a warning of its own."""
    if not nodes:
        return
    template = settings.nodename_format
    named = {
        "nodename_format": template.attributes if template else (),
        "mapping": [each.source for each in settings.mapping if each.source != each.name],
        "tags": [tag.text for tag in settings.tags if tag.is_selector],
        "group_by": [f"labels:{key}" for key in settings.group_by],
        "route_by": filter(None, [settings.route_by]),
    }
    warn_of_absent({name: setting for setting in named for name in named[setting]}, nodes)

    listed = {node["default:namespace"] for node in nodes} if settings.namespace_filter else set()
    if empty := [name for name in settings.namespace_filter if name not in listed]:
        log.warning("namespace_filter: no pod of %s is listed. Check the name.", _some(empty))


def warn_of_absent(settings_by_name: dict[str, str], nodes: list[Attributes]) -> None:
    for name, setting in settings_by_name.items():
        if nodes and name not in OCCASIONAL and not any(name in node for node in nodes):
            log.warning("%s: no node has the attribute %s.%s", setting, name, _hint(name, nodes))


def warn_of_no_run_once(groups: Iterable[str]) -> None:
    if names := sorted(groups):
        log.warning(
            "No main container of %s is listed, so the filter run_once: true passes over it.",
            _some(names),
        )


def _hint(name: str, nodes: list[Attributes]) -> str:
    known = DEFAULT_NAMES.union(*nodes[:SAMPLE])
    if name in known:
        return " It comes with a setting that is off."
    near = f"default:{name}" if f"default:{name}" in known else closest(name, known, 0.6)
    return f" Did you mean {near}?" if near else ""


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(names[:5]) + more
