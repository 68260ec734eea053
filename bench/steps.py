"""Steps that run true, in a real cluster."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from contents.step.roles import STEPS

from . import fleet
from .apiserver import free_port
from .measure import ROOT, SOURCE, Program, figure, in_turns, last_release, python, verdict

EXECUTOR, RUN = ROOT / "contents/pods-node-executor.py", ROOT / "contents/workload-run.py"


def steps() -> Iterator[bool]:
    with _cluster() as kubeconfig, last_release() as release:
        few, many = _node(kubeconfig, "few", 10), _node(kubeconfig, "many", 10_000)
        task = {"RD_CONFIG_COMMAND": "true", "RD_CONFIG_TASK": "bench"}
        # The release has a record of its own, since it may not be able to read a newer format.
        old = task | {"RD_CONFIG_TASK": "old"}
        programs = {
            "executor": python(EXECUTOR, **few),
            "baseline": python(ROOT / "bench/step_baseline.py", **few),
            "run step": python(RUN, **few, **task, RD_CONFIG_FORCE="true"),
            "run step that skips": python(RUN, **few, **task),
            "executor among 10,000": python(EXECUTOR, **many),
            "run step among 10,000": python(RUN, **many, **task, RD_CONFIG_FORCE="true"),
            "release's run step": python(release / RUN.name, **few, **old, RD_CONFIG_FORCE="true"),
            "executor with a token": python(
                EXECUTOR, **_node(kubeconfig, "token", 10, by_token=True)
            ),
        }
        # A step is so short that fewer rounds leave its median to chance.
        costs = in_turns("A step among ten pods", programs, 41)
    executor, baseline, run, skip, crowded, crowded_run, released, by_token = (
        c.seconds for c in costs.values()
    )
    yield verdict("executor, share of the baseline's time", executor / baseline, 1 / 2)
    figure("executor with a token, share of the baseline's time", by_token / baseline)
    yield verdict("run step, against the release's", run / released, 1.1)
    yield verdict("run step, against the executor", run / executor, 1.5)
    yield verdict("skip, against the executor", skip / executor, 1)
    yield verdict("executor among 10,000, against ten", crowded / executor, 1.3)
    yield verdict("run step among 10,000, against ten", crowded_run / run, 1.3)


def output() -> Iterator[bool]:
    """200 MB go to a pipe, as they do under Rundeck. The container's tools are BusyBox's."""
    producers = {
        "lines": "yes 'INSERT INTO orders VALUES (1, 2, 3);' | head -c 200000000",
        "zeros, as fast as they can be made": "dd if=/dev/zero bs=100000 count=2000",
    }
    with _cluster() as kubeconfig:
        _node(kubeconfig, "few", 1)
        flags = ["--kubeconfig", str(kubeconfig), "-n", "few", "deploy/box"]
        run = [sys.executable, str(SOURCE), "run", *flags, "--task", "bench", "--force", "--"]
        kubectl = ["kubectl", "--cache-dir", str(kubeconfig.parent), "exec", *flags, "--"]
        piped: list[str | Path] = ["bash", "-o", "pipefail", "-c", '"$@" </dev/null | cat', "bash"]
        for name, text in producers.items():
            programs = {
                "run step": Program([*piped, *run, f"set +o pipefail; {text}"], dict(os.environ)),
                "kubectl exec": Program([*piped, *kubectl, "sh", "-c", text], dict(os.environ)),
            }
            ours, theirs = in_turns(f"200 MB of {name}", programs).values()
            figure("against kubectl", ours.seconds / theirs.seconds)
    return iter(())  # This part has no target.


def check() -> Iterator[bool]:
    with _cluster() as kubeconfig:
        for namespace, count in (("few", 10), ("many", 10_000)):
            _node(kubeconfig, namespace, count)
            flags = ("--kubeconfig", str(kubeconfig), "-n", namespace)
            programs = {
                "listing": python(SOURCE, *flags),
                "check": python(SOURCE, "check", "deploy/box", "--steps", ",".join(STEPS), *flags),
            }
            listing, checked = in_turns(f"Checking among {count:,} pods", programs).values()
            yield verdict("check, against one listing", checked.seconds / listing.seconds, 2)


@contextmanager
def _cluster() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        folder, script = Path(scratch, "cluster"), ROOT / "e2e/cluster.sh"
        ours = os.environ | {"PORT": str(free_port())}
        subprocess.run([script, "up", folder], env=ours, check=True, stdout=subprocess.DEVNULL)
        try:
            yield folder / "kubeconfig"
        finally:
            subprocess.run([script, "down", folder], env=ours, check=True)


def _node(
    kubeconfig: Path, namespace: str, pod_count: int, by_token: bool = False
) -> dict[str, str]:
    """The environment for a workload node whose namespace has this many pods."""
    kubectl = f"kubectl --kubeconfig {kubeconfig} --cache-dir {kubeconfig.parent} -n {namespace}"
    for command in (
        f"create namespace {namespace}",
        "create deployment box --image local/bash:1",
        "rollout status deployment/box",
    ):
        subprocess.run(f"{kubectl} {command}".split(), check=True, stdout=subprocess.DEVNULL)
    others = fleet.fleet(pod_count - 1)
    for pod in others:
        # With no owner, no Node and no scheduler, nothing deletes them or starts them.
        pod["metadata"] |= {"namespace": namespace, "ownerReferences": []}
        pod["spec"] |= {"nodeName": "", "schedulerName": "none"}
    config = yaml.safe_load(kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    fleet.load(cluster["server"], user["token"], cluster["certificate-authority"], others)

    account = {"RD_CONFIG_CONFIG_FILE": str(kubeconfig)}
    if by_token:
        account = {"RD_CONFIG_URL": cluster["server"], "RD_CONFIG_TOKEN": user["token"]}
        account["RD_CONFIG_SSL_CA_CERT"] = cluster["certificate-authority"]
    words, environment = python(SOURCE, "-n", namespace, "--one-per-workload", **account)
    nodes = json.loads(subprocess.check_output(words, env=environment))
    [node] = [each for each in nodes if each["default:workload"] == "box"]
    names = {key: "RD_NODE_" + key.upper().replace(":", "_") for key in node if node[key]}
    return (
        {name: str(node[key]) for key, name in names.items()}
        | account
        | {"RD_EXEC_COMMAND": "true"}
    )
