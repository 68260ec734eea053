"""Routes: a pod's label picks the account for its steps, where the administrator has granted it."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..errors import BadSetting, NothingRan
from ..text import printable
from ..workloads.pod import Labels, Pod


class Route(NamedTuple):
    value: str
    context: str
    namespaces: tuple[str, ...]


def parse_route_by(text: str) -> str:
    if not re.fullmatch(r"(labels|annotations|namespace_labels):[\w./-]+", text):
        raise BadSetting(
            f'"{text}" is not labels:KEY, annotations:KEY or namespace_labels:KEY. '
            "A step can check only these on a live pod."
        )
    return text


def parse_routes(text: str) -> tuple[Route, ...]:
    routes = []
    for line in re.split(r"[;\r\n]", text):
        match printable(line).replace(",", " ").split():
            case []:
                continue
            case [value, context, *namespaces] if namespaces and _are_names(namespaces, line):
                routes.append(Route(value, context, tuple(namespaces)))
            case _:
                raise BadSetting(
                    f'"{line.strip()}" is not a value, a context and namespaces, such as '
                    '"pci pci-admin payments billing-*". Put ";" between routes.'
                )
    return tuple(routes)


def _are_names(namespaces: list[str], line: str) -> bool:
    # Check that the words are namespaces. "a ctx-a *, b ctx-b x" is two routes with the wrong
    # separator, and as one route it would grant too much.
    is_run_together = any(len(part.split()) > 1 for part in line.split(",")[1:])
    return not is_run_together and all(re.fullmatch(r"[a-z0-9*?\[\]!-]+", n) for n in namespaces)


def asked_by(pod: Pod, namespace_labels: Labels, route_by: str) -> str | None:
    prefix, _, key = route_by.partition(":")
    places = {"labels": pod.labels, "annotations": pod.annotations}
    return places.get(prefix, namespace_labels).get(key)


def granted(routes: Iterable[Route], value: str, namespace: str) -> Route | str:
    """The route for this value in this namespace, or else a sentence on why there is none."""
    if not (known := [route for route in routes if route.value == value]):
        return f'There is no route "{value}" for this cluster'
    for route in known:
        if any(fnmatchcase(namespace, pattern) for pattern in route.namespaces):
            return route
    return f'The route "{value}" is not granted to the namespace {namespace}'


def check_route(pod: Pod, namespace_labels: Labels, route_by: str, listed: str) -> None:
    """Refuse a pod that now asks for another route than the one that its node was listed with."""
    asked = asked_by(pod, namespace_labels, route_by) if route_by else None
    if asked != (listed or None):
        raise NothingRan(
            f"{pod.name} now asks for {_named(asked)} ({route_by}), but its node was "
            f"listed with {_named(listed or None)}. Refresh the nodes."
        )


def _named(route: str | None) -> str:
    return "no route" if route is None else f'the route "{route}"'
