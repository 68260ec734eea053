"""Name nodes from a template, and make the names unique.

If several nodes have the same name, Rundeck silently keeps only the last.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from ..errors import BadSetting, log
from ..text import as_text, sanitize
from .attributes import Attributes, canonical, full_name

_PLACEHOLDER = re.compile(r"\$\{([^${}]*)\}|\$<([^$<>]*)>")
# What looks like a placeholder of a shell or of another template language, such as $name or
# {{name}}.
_LOOKALIKE = re.compile(r"\$\(?([a-zA-Z_][\w:./]*)\)?|[{<]+ *([\w:./-]+) *[}>]+")


class Template(NamedTuple):
    """Literal text with a %s for each attribute."""

    text: str
    attributes: tuple[str, ...]

    def render(self, node: Attributes) -> str:
        name = self.text % tuple([as_text(node.get(each)) for each in self.attributes])
        # Each value has been sanitized, but one may end in $ and the next may start with {. Rundeck
        # would expand that, so the whole name is sanitized again.
        return sanitize(name).strip()


def parse_template(text: str) -> Template:
    pieces = tuple(_PLACEHOLDER.split(text)[::3])
    if any("${" in piece or "$<" in piece for piece in pieces):
        raise BadSetting(
            f'"{text}" has an unclosed placeholder. Write ${{attribute}} or $<attribute>.'
        )
    for match in (each for piece in pieces for each in _LOOKALIKE.finditer(piece)):
        name = match[1] or match[2]
        if match[1] or name == "index" or ":" in full_name(name, ()):
            raise BadSetting(f'"{match[0]}" is no placeholder. Write ${{{name}}} or $<{name}>.')
    found = _PLACEHOLDER.findall(text)
    text = "%s".join(piece.replace("%", "%%") for piece in pieces)
    return Template(text, tuple(canonical(curly or angled) for curly, angled in found))


_DEFAULT = "${default:name}-${default:container_name}"
DEFAULT = parse_template(_DEFAULT)
DEFAULT_ACROSS_CLUSTERS = parse_template(_DEFAULT + "-${default:cluster}")


class Identity(NamedTuple):
    """What tells one node from another.

    If nodes would share a name, they get a suffix for each of the first six fields in which they
    differ. LEVELS has the attribute for each of those fields.
    """

    cluster: str
    namespace: str
    kind: str
    workload: str
    sidecar: str  # The container's name, or a blank for a main container.
    number: int
    # If a workload runs several apps, each app has a pod with number 1. passed_over is false only
    # for the best of those pods, and the app's name orders the rest.
    passed_over: bool
    app: str
    # The pods of one workload can be in two groups, and each group has a pod with number 1.
    group: str

    @property
    def preference(self) -> tuple[object, ...]:
        return self.number, bool(self.sidecar), self.passed_over, self


LEVELS = (
    "default:cluster",
    "default:namespace",
    "default:workload_kind",
    "default:workload",
    "default:container_name",
    "index",
)
CONTAINER, INDEX = 4, 5


class Claim(NamedTuple):
    """The name that a node asks for, after suffixes have been added to tell it from others.

    suffixed has the positions in LEVELS of the attributes that those suffixes came from.
    """

    name: str
    identity: Identity
    suffixed: tuple[int, ...]


def names_of(
    nodes: Iterable[tuple[Identity, Attributes]], template: Template, default: Template
) -> dict[Identity, str]:
    """Each node's name. A node that gets no name here is left out of the list."""
    given: dict[str, dict[object, Identity]] = defaultdict(dict)
    rendered = defaultdict(list)
    for identity, node in nodes:
        if "nodename" in node and (name := as_text(node["nodename"])):
            # If a mapping gives the same nodename to several containers of a workload, only the
            # best of them is listed.
            workload = identity[:CONTAINER], identity.group
            rival = given[name].pop(workload, identity)
            given[name][workload] = min(identity, rival, key=lambda each: each.preference)
        else:
            rendered[template.render(node) or default.render(node)].append(identity)

    names, kept, made_up = {}, set(), []
    wishes = chain(
        ((name, list(best.values()), True) for name, best in given.items()),
        ((name, rivals, template == default) for name, rivals in rendered.items()),
    )
    for name, rivals, last_keeps in wishes:
        if len(rivals) == 1 and name not in given:
            names[rivals[0]] = name
            continue
        for claim in _split(name, rivals, last_keeps):
            if claim.suffixed or name in kept:
                made_up.append(claim)
            else:
                names[claim.identity] = name
                kept.add(name)
    names.update(_number_until_free(made_up, taken={*given, *rendered}))
    _warn_of_renames(made_up, in_place_of_given=bool(given))
    return names


def _split(
    name: str,
    rivals: list[Identity],
    last_keeps: bool,
    level: int = 0,
    suffixed: tuple[int, ...] = (),
) -> Iterator[Claim]:
    """Add a suffix for each level at which the nodes that still share a name differ."""
    if len(rivals) == 1 or level == len(LEVELS):
        yield from (Claim(name, identity, suffixed) for identity in sorted(rivals))
        return
    by_value = defaultdict(list)
    for identity in rivals:
        by_value[identity[level]].append(identity)
    keeper = _keeper(level, rivals, last_keeps)
    for value, alike in by_value.items():
        if len(by_value) == 1 or value == keeper:
            yield from _split(name, alike, last_keeps, level + 1, suffixed)
        else:
            suffix = re.sub("[^a-z0-9._-]", "-", str(value).lower())
            yield from _split(f"{name}-{suffix}", alike, last_keeps, level + 1, (*suffixed, level))


def _keeper(level: int, rivals: list[Identity], last_keeps: bool) -> object:
    """Among nodes that share a name, the value of this attribute whose nodes get no suffix.

    None means that all of them get a suffix.
    """
    if level == CONTAINER:
        return ""
    if level == INDEX:
        return min(identity.number for identity in rivals)
    # Under the official plugin, a default or mapped name stands for the node that is listed last,
    # so that node keeps it. With any other template all nodes get a suffix, so that a new workload
    # cannot take over a name that jobs rely on.
    return rivals[-1][level] if last_keeps else None


def _number_until_free(claims: list[Claim], taken: set[str]) -> Iterator[tuple[Identity, str]]:
    """If a name with a suffix is taken too, add -2, -3 and so on until it is free."""
    counts: dict[str, int] = {}
    # Longer names go first. So a node that wants web-2 gets it before a second web counts up to it.
    for planned, identity, _ in sorted(claims, key=lambda each: (-len(each.name), each.identity)):
        name = planned
        while name in taken:
            counts[planned] = counts.get(planned, 1) + 1
            name = f"{planned}-{counts[planned]}"
        taken.add(name)
        yield identity, name


def _warn_of_renames(made_up: list[Claim], *, in_place_of_given: bool) -> None:
    if made_up:
        levels = sorted({level for claim in made_up for level in claim.suffixed})
        missing = [LEVELS[level] for level in levels] or ["default:name"]
        also = ", and set no nodename in a mapping or Default attributes"
        log.warning(
            "Node names were not unique, so %d got a suffix, as in %s. "
            "To choose the names yourself, add %s to nodename_format%s.",
            len(made_up),
            made_up[0].name,
            " and ".join(f"${{{attribute}}}" for attribute in missing),
            also if in_place_of_given else "",
        )
