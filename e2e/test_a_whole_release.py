"""examples/release.yaml under Rundeck's core, with PostgreSQL, Alembic and a Helm chart."""

import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from .database import PARTS, Database
from .kube import eventually
from .rundeck import Rundeck, example_job
from .steps import terminal

pytestmark = [pytest.mark.own_clusters, pytest.mark.xdist_group("spare")]
ROLLOUT_SETTING = "project.plugin.WorkflowNodeStep.kubernetes-workloads-rollout"


class Shop(Database):
    def __init__(self, namespace, folder):
        super().__init__(namespace, folder)
        self.helm("install", 1)

    def helm(self, verb, version):
        serve = "[ -e /shop/crash-$TAG ] && exit 1; exec sleep 86400"
        # With no probe, a pod that keeps crashing is ready for a moment after each start.
        probe = {"exec": {"command": ["sh", "-c", "[ ! -e /shop/crash-$TAG ]"]}}
        probe |= {"periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 99}
        values = json.dumps({"replicas": 1, "pod": self.pod(version, serve, startupProbe=probe)})
        self.namespace.helm(verb, "shop", PARTS / "chart", "-f", "-", input=values)
        self.namespace.rolled_out("deployment/web")

    def state(self):
        """The schema's version, the images of web and of the workers, and whether work goes on."""
        [schema] = self.sql("select version_num from alembic_version")
        assert self.sql("select max(tablename) from pg_tables where tablename ~ '^v\\d'") == [
            schema
        ]
        web, worker, report = (
            each["spec"]
            for each in self.namespace.get("deploy/web", "deploy/worker", "cj/report")["items"]
        )
        of_web, of_worker, of_report = (
            int(each["template"]["spec"]["containers"][0]["image"][-1])
            for each in (web, worker, report["jobTemplate"]["spec"])
        )
        assert of_report == of_worker
        return schema, of_web, of_worker, (worker["replicas"], report["suspend"]) == (1, False)


@pytest.fixture
def shop(spare_cluster, new_namespace):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Shop(new_namespace(spare_cluster), Path(folder))


@pytest.mark.timeout(1500)
def test_a_whole_release(shop, tmp_path, class_path, plugin_zip):
    namespace, hold = shop.namespace, shop.folder / "hold"
    kubeconfig, job = namespace.cluster.config_file, example_job("release", namespace.name)
    # The test images share one folder of migrations, so each names its own head.
    steps = json.dumps(job["sequence"]["commands"]).replace("registry.example", "local")
    steps = json.loads(steps.replace("upgrade head", "upgrade v$TAG"))
    one, other = (Rundeck(tmp_path / name, class_path, plugin_zip) for name in ("one", "other"))
    for rundeck in (one, other):
        granted = f"{ROLLOUT_SETTING}.config_file={kubeconfig}\n"
        rundeck.configure(
            {"config_file": kubeconfig, "namespace_filter": namespace.name}, text=granted
        )

    def begin(version, rundeck=one):
        return rundeck.start(
            filter=job["nodefilters"]["filter"], steps=steps, options={"version": str(version)}
        )

    def begin_held(version):
        hold.touch()
        process = begin(version)
        eventually(lambda: shop.starts(version))
        assert namespace.get("pods", "-l", "app=worker")["items"] == []
        return process

    def end(process, rundeck=one):
        answer, stdout, stderr = rundeck.finish(process)
        assert len(answer["nodes"]) == 1
        return not answer["failures"], stdout, stderr

    def step_of(rundeck, name):
        return ["-f", f"{rundeck.base}/libext/.*workload-{name}.py"]

    # Two executions at once.
    first, second = begin_held(2), begin(2, other)
    eventually(lambda: subprocess.run(["pgrep", *step_of(other, "rollout")]).returncode == 0)
    hold.unlink()
    (done, stdout, red), (done_too, *_) = end(first), end(second, other)
    assert done
    assert done_too
    assert red == ""
    assert "\nRUNDECK:DATA:changed=true\n" in stdout
    assert shop.state() == ("v2", 2, 2, True)
    assert shop.starts(2) == 1

    # The API server restarts in the middle of the migration.
    process = begin_held(3)
    namespace.cluster.restart_api_server()
    hold.unlink()
    assert end(process)[0] is True
    assert shop.state() == ("v3", 3, 3, True)
    assert shop.starts(3) == 1

    # The step is killed. The workers start only after its command, and the job is run again.
    process = begin_held(4)
    subprocess.run(["pkill", "-KILL", *step_of(one, "run")], check=True)
    eventually(lambda: subprocess.run(["pgrep", *step_of(one, "rollout")]).returncode == 0)
    assert shop.state() == ("v3", 3, 3, False)
    hold.unlink()
    assert end(process)[0] is False
    assert shop.state() == ("v4", 3, 3, True)
    assert end(begin(4))[0] is True
    assert shop.state() == ("v4", 4, 4, True)
    assert shop.starts(4) == 1

    # The migration fails. Then it works, and the new image crashes.
    (shop.folder / "fail").touch()
    assert end(begin(5))[0] is False
    assert shop.state() == ("v4", 4, 4, True)
    (shop.folder / "fail").rename(shop.folder / "crash-5")
    assert end(begin(5))[0] is False
    assert shop.state() == ("v5", 4, 4, True)
    assert shop.starts(5) == 2

    # The migration's pod is deleted.
    process = begin_held(6)
    namespace.kubectl("delete", "pods", "-l", "kubernetes-workloads/one-off")
    hold.unlink()
    assert not end(process)[0]
    done, _, red = end(begin(7))
    assert not done
    assert shop.state() == ("v5", 4, 4, False)
    assert shop.starts(7) == 0
    assert " unknown " in terminal(namespace, "status", "-n", namespace.name).stdout
    [printed] = set(re.findall("kubernetes-workloads (mark .* failed .*)", red))
    assert terminal(namespace, *shlex.split(printed)).code == 0
    assert end(begin(6))[0] is True
    assert shop.state() == ("v6", 6, 6, True)
    assert shop.starts(6) == 2

    # A downgrade, a mark, and the same version again. Then Helm takes over.
    namespace.shell("deployment/web", "alembic downgrade v5")
    named = ["--task", "migrate"]
    said = ["--outcome", "failed", "--reason", "downgraded"]
    assert terminal(namespace, "mark", f"{namespace.name}/deploy/web", *named, *said).code == 0
    assert end(begin(6))[0] is True
    assert shop.state() == ("v6", 6, 6, True)
    assert shop.starts(6) == 3
    assert terminal(namespace, "status", "-n", namespace.name, "--check").code == 0
    shop.helm("upgrade", 7)
    assert shop.state() == ("v6", 7, 7, True)
    assert " pending " in terminal(namespace, "status", "-n", namespace.name).stdout
