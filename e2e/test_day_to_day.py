"""The rollout, logs and fetch steps, from stale nodes and through a kubeconfig's second context."""

import hashlib
import re
import subprocess
import time
from pathlib import Path

import pytest

from contents.tests.scripts import EXECUTOR, command_line, run_program, step_environment

from .kube import BASH, BUSYBOX, MARKS, eventually, write_kubeconfig
from .steps import Step, nodes_of, start, through, until_marked, version

CRASH = ["sh", "-c", f"echo run >>{MARKS}; echo attempt $(wc -l <{MARKS}); exit 3"]


@pytest.fixture
def shop(new_namespace):
    return new_namespace().allow("rollout", "logs")


@pytest.fixture
def listed(shop, tmp_path):
    """A workload's nodes. The current context is one that leads nowhere."""
    nowhere = {"server": "https://127.0.0.1:1"}, {"token": "unused"}
    path = write_kubeconfig(tmp_path / "two", first=nowhere, second=shop.cluster.as_rundeck)
    return lambda name, **more: nodes_of(shop, name, config_file=path, contexts="second", **more)


def step(name, node, **settings):
    return Step(name, node, **settings).finish()


def kubectl_agrees(shop, what):
    command = ["kubectl", "--kubeconfig", shop.cluster.kubeconfig, "-n", shop.name]
    command += ["--cache-dir", shop.cluster.scratch, "rollout", "status", what, "--watch=false"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, "Waiting" in done.stdout


def images(shop):
    return [pod["spec"]["containers"][0]["image"] for pod in shop.pods()]


@pytest.mark.parametrize(
    ("kind", "count"), [("Deployment", 2), ("StatefulSet", 2), ("DaemonSet", 1)]
)
def test_a_rollout_ends_when_kubectl_says_so_and_the_old_pods_are_gone(shop, listed, kind, count):
    shop.deploy(shop.workload("web", count, kind, sidecar=True))
    nodes, what = listed("web"), f"{kind}/web"
    assert step("rollout", nodes[0], action="set-image", image=BASH, container="app").code == 0
    assert images(shop) == [BASH] * count
    assert kubectl_agrees(shop, what) == (0, False)

    steps = [Step("rollout", node, "7", action="restart") for node in nodes]
    runs = [each.finish() for each in steps]
    assert {run.code for run in runs} == {0}
    assert kubectl_agrees(shop, what) == (0, False)
    assert sum("Restarted" in run.stdout for run in runs) == 1
    assert len(re.findall(r"(?m)^\d", shop.kubectl("rollout", "history", what))) == 3

    for replicas in (1, 0) if kind != "DaemonSet" else ():
        assert step("rollout", nodes[0], action="scale", replicas=replicas).code == 0
        assert len(shop.pods()) == replicas


def test_a_passed_progress_deadline_names_the_pod_the_reason_and_its_last_lines(shop, listed):
    shop.deploy(shop.workload("web", 1))
    [node] = listed("web")
    broken = shop.workload("web", 1, command=CRASH, readinessProbe={"exec": {"command": ["false"]}})
    shop.apply(broken)
    # However long the pod takes to start, the deadline passes only after it has crashed.
    eventually(lambda: "CrashLoopBackOff" in shop.kubectl("get", "pods"))
    broken["spec"]["progressDeadlineSeconds"] = 8
    shop.apply(broken)

    def between_two_starts():
        """For a moment after each start, the container runs and has no crash to show."""
        failed = step("rollout", node)
        failed.assert_failed(1, "ProgressDeadlineExceeded")
        return "last lines" in failed.stderr and failed

    failed = eventually(between_two_starts)
    failed.assert_failed(1, "exit code 3", "last lines:\n  attempt")
    assert re.search(r"the pod web-\w+-\w+ has a container app", failed.stderr)
    assert kubectl_agrees(shop, "deployment/web")[0] == 1

    # The failure of the last rollout must not be taken for the next one's.
    shop.apply(shop.workload("web", 1, **version(3)))
    assert step("rollout", node).code == 0


def test_a_partition_and_on_delete(shop, listed):
    shop.deploy(shop.workload("db", 2, "StatefulSet"))
    [node, _] = listed("db")
    shop.patch("statefulset/db", updateStrategy={"rollingUpdate": {"partition": 1}})
    assert step("rollout", node, action="set-image", image=BASH).code == 0
    assert images(shop) == [BUSYBOX, BASH]
    assert kubectl_agrees(shop, "sts/db") == (0, False)
    shop.patch("statefulset/db", updateStrategy={"type": "OnDelete", "rollingUpdate": None})
    step("rollout", node).assert_failed(kubectl_agrees(shop, "sts/db")[0], "OnDelete")
    assert step("rollout", node, action="scale", replicas=3).code == 0


def test_logs(shop, listed):
    talk = f"seq 300; echo $HOSTNAME; tail -n 0 -f {MARKS}"
    shop.deploy(shop.workload("web", 2, sidecar=True, command=["sh", "-c", talk]))
    [stale, *_] = listed("web")
    shop.roll_out("web")
    shop.settle(2)
    pods = [pod["metadata"]["name"] for pod in shop.pods()]
    lines = step("logs", stale).stdout.splitlines()
    assert len(lines) == 200
    assert lines[-1] in pods
    assert len(step("logs", stale, tail="all", container="proxy").stdout.splitlines()) == 301
    each = step("logs", stale, tail=1, all_pods=True).stdout.splitlines()
    assert sorted(each) == [f"{pod} {pod}" for pod in pods]
    time.sleep(2)
    assert step("logs", stale, since="1s")[:2] == (0, "")

    one = Step("logs", stale, follow=True, tail=1)
    both = Step("logs", stale, follow=True, tail=1, all_pods=True)
    for stream in (one, both, both):
        stream.process.stdout.readline()
    shop.mark("news")
    one.prints("news")
    assert {both.process.stdout.readline().decode() for _ in pods} == {f"{p} news\n" for p in pods}
    one.process.terminate()
    assert one.finish().code == 143
    shop.kubectl("delete", "deployment/web")
    assert both.finish().code == 0


def test_the_previous_run_of_a_container_that_crashed(shop, listed):
    count = f"echo run >>{MARKS}; n=$(grep -c run {MARKS}); echo attempt $n"
    twice = f"{count}; [ $n = 2 ] && {until_marked('go')}; false"
    shop.apply(shop.workload("web", 1, command=["sh", "-c", twice]))
    [node] = eventually(lambda: listed("web", one_per_workload=True))
    eventually(lambda: step("logs", node).stdout == "attempt 2\n")
    shop.settle(1)  # The pod's status may lag behind its log.
    assert step("logs", node, previous=True).stdout == "attempt 1\n"
    shop.mark("go")
    eventually(lambda: "CrashLoopBackOff" in shop.kubectl("get", "pods"))
    assert re.match(r"attempt [2-9]\n", step("logs", node, previous=True).stdout)


@pytest.mark.parametrize("image", [BUSYBOX, BASH])
def test_fetch(shop, listed, relay, tmp_path, image):
    shop.deploy(shop.workload("web", 1, image=image))
    [stale] = listed("web")
    shop.roll_out("web")
    shop.settle(1)
    megabytes, kept = 150 if image == BUSYBOX else 9, tmp_path / "dumps/kept"
    make = f"cd /tmp; : >empty; dd if=/dev/urandom bs=1M count={megabytes} | tee large | sha256sum"
    checksum = shop.shell("deployment/web", make)[:64]
    into = {"folder": kept.parent, "destination": "kept"}

    assert step("fetch", stale, path="/tmp/empty", **into)[:2] == (0, f"{kept}\n")
    assert kept.read_bytes() == b""
    large, peak_kb = Step("fetch", stale, path="/tmp/large", **into), 0
    while large.process.poll() is None:
        status = Path(f"/proc/{large.process.pid}/status").read_text()
        peak_kb = max([peak_kb, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        time.sleep(0.01)
    print(f"peak memory: {peak_kb} kB")
    assert large.finish().code == 0
    assert 0 < peak_kb < 100_000
    assert hashlib.sha256(kept.read_bytes()).hexdigest() == checksum

    kept.write_text("old")
    step("fetch", stale, path="/tmp/absent", **into).assert_failed(255, "no file /tmp/absent")
    step("fetch", stale, path="/tmp", **into).assert_failed(255, "is a folder")
    line = relay(shop.cluster.url, cut_after_bytes=5_000_000)
    cut = start("fetch", shop, "deployment/web", path="/tmp/large", **into, **through(line, shop))
    cut.finish().assert_failed(255, "connection was cut")
    assert [file.read_text() for file in kept.parent.iterdir()] == ["old"]


def test_a_job_deploys_only_what_has_migrated(rundeck, shop):
    shop.allow("one-off")
    shop.deploy(shop.workload("billing", 2))
    rundeck.configure({"config_file": shop.cluster.config_file, "namespace_filter": shop.name})
    # Here the version picks one of the test images, and only bash's migration works.
    both = {"lock": "billing-db", "image": "${option.version}"}
    command = f'echo tried >>{MARKS}; [ "$BASH_VERSION" ]'
    settings = {
        "run": both | {"task": "migrate", "place": "one-off", "command": command},
        "rollout": both | {"action": "set-image"},
    }
    steps = [{"type": f"kubernetes-workloads-{n}", "configuration": settings[n]} for n in settings]

    def release(version):
        return rundeck.run(".*", *steps, options={"version": version}).failures

    assert [release(BASH), release(BASH)] == [{}, {}]
    assert shop.take_marks() == [["tried"]]
    assert images(shop) == [BASH] * 2
    assert len(release(BUSYBOX)) == 2
    shop.settle(2)
    assert shop.take_marks() == [["tried"]]
    assert images(shop) == [BASH] * 2


def test_logs_and_fetch_under_rundeck(rundeck, shop):
    shop.deploy(shop.workload("web", 1, command=["sh", "-c", "echo hello | tee /tmp/x; sleep 999"]))
    rundeck.use_example(kubeconfig=shop.cluster.config_file, namespace=shop.name)
    steps = {"logs": {}, "fetch": {"path": "/tmp/x", "folder": "/tmp"}}
    job = [{"type": f"kubernetes-workloads-{n}", "configuration": steps[n]} for n in steps]
    log, path = rundeck.run(".*", *job, execution=5).stdout.splitlines()
    assert (
        path
        == f"{rundeck.base}/projects/test/var/kubernetes-workloads/fetched/5/{shop.name}-web-test/x"
    )
    assert log == "hello"
    assert Path(path).read_text() == "hello\n"


def test_the_executor_says_why_a_workload_has_no_pod(shop, listed):
    def with_spec(name, **spec):
        manifest = shop.workload(name, 1)
        manifest["spec"]["template"]["spec"] |= spec
        return manifest

    [waiting] = shop.pod_spec()["containers"]
    reasons = {
        "exit code 3. Its last lines:\n  attempt": shop.workload("a", 1, command=CRASH),
        "absent:1": shop.workload("b", 1, image="absent:1", imagePullPolicy="Never"),
        "container i that is still running": with_spec(
            "c", initContainers=[waiting | {"name": "i"}]
        ),
        "is not scheduled (Unschedulable": with_spec("d", nodeSelector={"a": "b"}),
        "scaled to zero": shop.workload("e", 0),
    }
    shop.apply(*reasons.values())
    for reason, manifest in reasons.items():
        [node] = listed(manifest["metadata"]["name"], include_idle=True, one_per_workload=True)
        environment = step_environment(node, RD_EXEC_COMMAND="true")

        def says_why(environment=environment, reason=reason):
            run = run_program(command_line(EXECUTOR), environment)
            return run.code == 255 and reason in run.stderr

        eventually(says_why)
