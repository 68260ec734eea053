"""python -m bench [lists] [step]. It exits 1 if a target is missed."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from . import fleet
from .apiserver import ApiServer, api_server, free_port
from .measure import ROOT, SOURCE, in_turns, verdict
from .replay import as_one_workload, record, replaying


def lists() -> Iterator[bool]:
    with api_server() as server:
        yield from _against_baseline(server)
        pages = record(server)
    print(f"\nA pod takes {sum(map(len, pages)) / 10_000:.0f} bytes in a reply.")
    yield from _at_scale(pages)


def _against_baseline(server: ApiServer) -> Iterator[bool]:
    url, token, ca_file, kubeconfig = server
    programs: dict[str, list[str | Path]] = {
        "ours": [SOURCE],
        "baseline": [ROOT / "bench/baseline.py"],
        "bare download": [ROOT / "bench/download.py", url, token, ca_file],
    }
    for loaded, count, share in ((0, 100, 1 / 2), (100, 10_000, 1 / 1.6)):
        fleet.load(url, token, ca_file, fleet.fleet(count - loaded, start=loaded))
        costs = in_turns(f"{count:,} pods", programs, 5, {"RD_CONFIG_CONFIG_FILE": kubeconfig})
        ours, baseline = costs["ours"], costs["baseline"]
        yield verdict("share of the baseline's time", ours.seconds / baseline.seconds, share)
    yield verdict("share of the baseline's memory", ours.megabytes / baseline.megabytes, 1 / 3)


def _at_scale(pages: list[bytes]) -> Iterator[bool]:
    shapes = {
        "10,000": (pages, 1, ""),
        "150,000": (pages, 15, ""),
        "150,000 in one workload": ([as_one_workload(page) for page in pages], 15, ""),
        "150,000 of one name": (pages, 15, "same"),
    }
    with ExitStack() as servers:
        programs: dict[str, list[str | Path]] = {}
        for name, (served, laps, template) in shapes.items():
            url = servers.enter_context(replaying(served, laps))
            programs[name] = [SOURCE, "--url", url, "--token", "t", "--nodename-format", template]
        costs = in_turns("Replayed pods", programs, 3, {})
    small = costs.pop("10,000")
    for name, cost in costs.items():
        yield verdict(
            f"{name}, time per pod against 10,000", cost.seconds / 15 / small.seconds, 1.3
        )
        yield verdict(f"{name}, GB", cost.megabytes * 1024**2 / 1e9, 1)


def step() -> Iterator[bool]:
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        folder, script = f"{scratch}/cluster", ROOT / "e2e/cluster.sh"
        ours = os.environ | {"PORT": str(free_port())}
        ours |= {"KUBECONFIG": f"{folder}/kubeconfig", "KUBECACHEDIR": scratch}
        subprocess.run([script, "up", folder], env=ours, check=True, stdout=subprocess.DEVNULL)
        try:
            for command in ("run box --image local/bash:1", "wait --for condition=Ready pod/box"):
                subprocess.run(["kubectl", *command.split()], env=ours, check=True)
            programs: dict[str, list[str | Path]] = {
                "ours": [ROOT / "contents/pods-node-executor.py"],
                "baseline": [ROOT / "bench/step_baseline.py"],
            }
            node = {
                "RD_NODE_KUBERNETES_CONFIG_FILE": ours["KUBECONFIG"],
                "RD_NODE_DEFAULT_NAME": "box",
            }
            costs = in_turns(
                "A step that runs true", programs, 9, node | {"RD_EXEC_COMMAND": "true"}
            )
        finally:
            subprocess.run([script, "down", folder], env=ours, check=True)
    share = costs["ours"].seconds / costs["baseline"].seconds
    yield verdict("share of the baseline's time", share, 1 / 2)


parts = {"lists": lists, "step": step}
print(f"Python {sys.version.split()[0]}, client {version('kubernetes')}, {os.cpu_count()} cores")
verdicts = [met for name in sys.argv[1:] or parts for met in parts[name]()]
sys.exit(not all(verdicts))
