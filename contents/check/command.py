"""Go through a set-up: its Python, each node source, and then the steps in each cluster."""

import os
import platform
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..auth.sign_in import methods_by_cluster
from ..cli.flags import PROGRAM, step_flags
from ..cli.output import reported, show_debug
from ..deadline import in_background
from ..errors import BadSetting
from ..kube.client import Api, in_each_cluster
from ..settings.project import Project
from ..settings.reading import read_settings
from ..settings.source import Source
from ..settings.steps import CheckSettings
from ..source.download import inventory_taker, take_inventories
from ..source.node_list import Inventory, Nodes
from ..status.rows import task_states
from ..step.access import with_namespace
from .cluster import Cluster
from .findings import FAULT, MISSING, OK, Finding, Findings, Report, attempt

# This starts a Python just as Rundeck starts a provider, so it meets the same missing packages.
_START = "import sys; sys.path[0] = sys.argv[1]; import launch; launch.start('packages', '')"


def main(arguments: list[str]) -> int:
    def check() -> int:
        set_up, report = _SetUp(), Report()
        report.collect(set_up.findings(arguments))
        return report.show(set_up.asked.output)

    return reported(check)


class _SetUp:
    def __init__(self) -> None:
        self.asked = CheckSettings()
        self._project: Project | None = None
        self._clusters: list[Cluster] = []

    def findings(self, arguments: list[str]) -> Findings:
        self._flags = step_flags(CheckSettings, arguments)
        asked = self.asked = read_settings(CheckSettings, {}, self._flags)
        show_debug(asked.debug)
        project = self._project = Project(asked.project, self._flags) if asked.project else None
        others = project.interpreters if project and not asked.interpreter else []
        pythons = [in_background(partial(_about_python, each)) for each in others]
        usual = {"The node source": partial(read_settings, Source, os.environ, self._flags)}
        for name, read in (project.sources if project else usual).items():
            yield from attempt(self._about_source(name, read))
        # If some of the clusters have nodes of the named workload, only those clusters are checked.
        listing_it = [each for each in self._clusters if each.workload and each.nodes_in("")]
        for cluster in listing_it or self._clusters:
            yield from cluster.about_steps(asked, project)
        if project:
            yield from attempt(
                self._about_source("The drop-down for job options", project.drop_down)
            )
        yield from (each.result() for each in pythons)

    def _about_source(self, name: str, read: Callable[[], Source | None]) -> Findings:
        project, wanted, clusters = self._project, self.asked.workload, dict[str, Cluster]()
        if not (settings := read()):
            return
        if settings.pods_file and (self.asked.steps or wanted):
            raise BadSetting("Steps and workloads need a cluster. Clear pods_file.")
        if settings.pods_file:
            yield _listing(name, len(Nodes(take_inventories(settings, task_states), settings)))
            return
        methods = methods_by_cluster(settings, settings.contexts)
        workloads = {key: with_namespace(wanted, methods[key]) for key in methods if wanted}
        if wanted and not (project or settings.namespace_filter):
            own = {each.namespace for each in workloads.values()}
            settings = replace(settings, namespace_filter=tuple(own))
        take_inventory = inventory_taker(settings, methods, task_states)

        def look(key: str, api: Api) -> tuple[list[Finding], Inventory | None]:
            clusters[key] = Cluster(settings, key, methods, api, workloads.get(key))
            found = list(clusters[key].about_account())
            is_allowed = all(each.state != MISSING for each in found)
            return found, take_inventory(key, api) if is_allowed else None

        looks = in_each_cluster(settings, methods, look)
        self._clusters += map(clusters.__getitem__, methods)
        yield Finding(OK, f"Python {platform.python_version()} has the packages that it needs")
        yield from (finding for found, _ in looks for finding in found)
        if inventories := [inventory for _, inventory in looks if inventory]:
            for identity, node in (nodes := Nodes(inventories, settings)).items():
                clusters[identity.cluster].nodes.append(node)
            yield _listing(name, len(nodes))


def _listing(source: str, count: int) -> Finding:
    if not count:
        return Finding(FAULT, f"{source} lists no nodes. {PROGRAM} --explain says why.")
    return Finding(OK, f"{source} lists {count} {'node' if count == 1 else 'nodes'}")


def _about_python(path: str) -> Finding:
    words = [os.path.expanduser(path), "-c", _START, str(Path(__file__).parents[1])]
    try:
        tried = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        advice = "Run check on the Rundeck server, or name another Python with --interpreter."
        return Finding(FAULT, f'interpreter: cannot run "{path}": {error.strerror}. {advice}')
    if tried.returncode:
        said = tried.stderr.removeprefix("kubernetes-workloads: ")
        return Finding(FAULT, f"interpreter: {' '.join(said.split())}")
    return Finding(OK, f"The interpreter {path} has the packages that it needs")
