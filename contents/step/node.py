"""What a step's node stands for, and which pod its execution chose for it."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..auth.listed_by import CONFIG_FILE, KEY_PATH, LISTED_BY, ListedBy
from ..errors import NothingRan
from ..settings.source import Selection
from ..source.ranking import Group, LabelGroup
from ..text import fingerprint
from ..whole_file import replacing
from ..workloads.workload import PodContainer, Workload

# How long a remembered pod is kept. Each step touches its file, so only a single step that takes
# longer than this could lose its pod.
KEEP_SECONDS = 7 * 24 * 3600
CLEARING_SECONDS = 24 * 3600
FOLDER = "kubernetes-workloads"


class StepNode(NamedTuple):
    workload: Workload
    listed_by: ListedBy
    pod: str = ""
    container: str = ""
    config_file: str = ""
    key_path: str = ""
    is_main: bool = True
    # The name of the main container in the node's pod. It is blank if the node does not tell.
    app: str = ""

    @property
    def group(self) -> Group:
        label = self.listed_by.group
        return LabelGroup(self.workload.namespace, label) if label else self.workload

    @property
    def stands_for_workload(self) -> bool:
        return self.listed_by.selection.one_per_workload

    def is_of_its_app(self, replica: PodContainer) -> bool:
        """Whether a container's pod runs the same app as the node.

        An operator's workload may have pods of a database and of a web server, and a node stands
        for only one of the two.
        """
        return self.workload.traits.is_one_app or self.app in ("", replica.app)

    def ungrouped(self) -> "StepNode":
        selection = replace(self.listed_by.selection, group_by=())
        return self._replace(listed_by=replace(self.listed_by, group="", selection=selection))


def read_node(environment: Mapping[str, str]) -> StepNode:
    def attribute(name: str) -> str:
        return environment.get("RD_NODE_" + name.upper().replace(":", "_"), "")

    namespace, pod = attribute("default:namespace") or "default", attribute("default:name")
    # The namespace and the name go into URLs and selectors, where other characters have a meaning.
    if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9.-]+", f"{namespace}/{pod}"):
        raise NothingRan(
            f'The node "{attribute("name")}" is not a pod: its default:namespace and default:name '
            "do not name one. Use this plugin's steps only on the nodes of a Kubernetes source."
        )
    # The official plugin's nodes do not have this attribute, nor default:main_container.
    listed_by = ListedBy.decode(attribute(LISTED_BY)) if attribute(LISTED_BY) else ListedBy()
    is_main, container = attribute("default:main_container"), attribute("default:container_name")
    return StepNode(
        Workload(namespace, attribute("default:workload_kind"), attribute("default:workload")),
        listed_by,
        pod,
        container,
        attribute(CONFIG_FILE),
        attribute(KEY_PATH),
        is_main=is_main != "false",
        app=container if is_main == "true" else listed_by.app,
    )


def node_for_workload(workload: Workload) -> StepNode:
    """A node for a workload that a step names, as one_per_workload would have listed it."""
    listed_by = ListedBy(selection=Selection(one_per_workload=True, main_container_only=True))
    return StepNode(workload, listed_by)


class RememberedPod:
    """The pod that an execution has entered for a workload node, kept in a file.

    Rundeck runs a script step as a copy and three commands, each in a process of its own, and all
    four need the same pod.
    """

    def __init__(self, environment: Mapping[str, str], node: StepNode) -> None:
        folder, execution = environment.get("RD_PLUGIN_TMPDIR"), environment.get("RD_JOB_EXECID")
        name = fingerprint(execution or "", node.listed_by.encode(), *node.workload, node.container)
        can_move = node.stands_for_workload
        self._file = Path(folder, FOLDER, name) if folder and execution and can_move else None

    def recall(self) -> str:
        with suppress(OSError):
            return self._file.read_text() if self._file else ""
        return ""

    def record(self, pod: str) -> None:
        if not self._file:
            return
        if self.recall() == pod:
            self._file.touch()
            return
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self._file) as file:
                file.write(pod.encode())
        except OSError as error:
            raise NothingRan(
                f"Cannot note the chosen pod in {self._file.parent}: {error.strerror}. "
                "Let Rundeck's user write there."
            ) from None
        _clear_now_and_then(self._file.parent)


def _clear_now_and_then(folder: Path) -> None:
    """Delete the files of old executions. That takes long, so only one step a day does it."""
    # Another step may be deleting the same files, so errors are ignored.
    with suppress(OSError):
        last_time, now = folder / "cleared", time.time()
        if last_time.exists() and now - last_time.stat().st_mtime < CLEARING_SECONDS:
            return
        last_time.touch()
        for record in folder.iterdir():
            with suppress(OSError):
                if now - record.stat().st_mtime > KEEP_SECONDS:
                    record.unlink()
