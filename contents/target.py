"""What a step's node stands for."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from .errors import NothingRan
from .origin import CONFIG_FILE, KEY_PATH, ORIGIN, Origin
from .ranking import Group, LabelGroup
from .settings import Selection
from .workload import Workload


class Target(NamedTuple):
    workload: Workload
    pod: str
    container: str
    origin: Origin
    config_file: str
    key_path: str
    is_main: bool = True

    @property
    def group(self) -> Group:
        label = self.origin.group
        return LabelGroup(self.workload.namespace, label) if label else self.workload

    @property
    def stands_for_workload(self) -> bool:
        return self.origin.selection.one_per_workload

    def ungrouped(self) -> "Target":
        selection = replace(self.origin.selection, group_by=())
        return self._replace(origin=replace(self.origin, group="", selection=selection))


def read_target(environment: Mapping[str, str]) -> Target:
    def attribute(name: str) -> str:
        return environment.get("RD_NODE_" + name.upper().replace(":", "_"), "")

    namespace, pod = attribute("default:namespace") or "default", attribute("default:name")
    # Both go into a URL's path or a selector, where other characters have a meaning.
    if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9.-]+", f"{namespace}/{pod}"):
        raise NothingRan(
            f'The node "{attribute("name")}" is not a pod: its default:namespace and default:name '
            "do not name one. Use this plugin's steps only on the nodes of a Kubernetes source."
        )
    return Target(
        Workload(namespace, attribute("default:workload_kind"), attribute("default:workload")),
        pod,
        attribute("default:container_name"),
        # The official plugin's nodes have no origin.
        Origin.decode(attribute(ORIGIN)) if attribute(ORIGIN) else Origin(),
        attribute(CONFIG_FILE),
        attribute(KEY_PATH),
        is_main=attribute("default:main_container") != "false",
    )


def target_of_workload(workload: Workload) -> Target:
    """As if a source had listed one node for this workload."""
    origin = Origin(selection=Selection(one_per_workload=True, main_container_only=True))
    return Target(workload, pod="", container="", origin=origin, config_file="", key_path="")
