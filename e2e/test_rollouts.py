"""Undo, stop and start, Helm, and a "rolled out" that is true."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from contents.tests.scripts import SOURCE, command_line

from .kube import BASH, BUSYBOX, eventually, is_ready
from .steps import start, through, version

# It runs under the busybox image, and crashes under the other.
FUSSY = ["sh", "-c", "[ ! -e /bin/bash ] || { sleep ${DELAY:-0}; exit 3; }; exec sleep 86400"]
ABSENT = {"action": "set-image", "image": "absent:1"}
CAUSE = "kubernetes.io/change-cause"


@pytest.fixture
def shop(new_namespace):
    return new_namespace().allow("rollout", "logs")


def roll(shop, what, **settings):
    return start("rollout", shop, what, **settings).finish()


def images(shop):
    return [pod["spec"]["containers"][0]["image"] for pod in shop.pods() if is_ready(pod)]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_undo_and_undo_on_failure(shop, kind):
    shop.deploy(shop.workload("web", 1, kind, imagePullPolicy="Never"))
    what, first = f"{kind}/web", shop.get(f"{kind}/web")["spec"]["template"]
    failed = roll(shop, what, **ABSENT, undo_on_failure=True, fail_fast=True)
    assert failed.code == 1
    assert "ErrImageNeverPull" in failed.stderr
    assert images(shop) == [BUSYBOX]
    shop.deploy(shop.workload("web", 1, kind, image=BASH, **version(2)))
    assert roll(shop, what, action="undo").code == 0
    assert shop.get(what)["spec"]["template"] == first
    assert images(shop) == [BUSYBOX]


def test_a_stateful_set_that_a_broken_pod_holds_up(shop):
    shop.deploy(shop.workload("db", 1, "StatefulSet", imagePullPolicy="Never"))
    assert roll(shop, "sts/db", **ABSENT, fail_fast=True).code == 1
    shop.allow("run-once")
    assert roll(shop, "sts/db", action="set-image", image=BASH, wait=False).code == 0
    for step in (
        start("rollout", shop, "sts/db"),
        start("run", shop, "sts/db", task="a", command="true"),
    ):
        step.says(f"kubectl -n {shop.name} delete pod db-0")
        step.kill()


def test_a_stateful_set_must_stay_ready_and_counts_from_its_first_ordinal(shop):
    late = shop.workload(
        "late", 1, "StatefulSet", command=FUSSY, env=[{"name": "DELAY", "value": "8"}]
    )
    offset = shop.workload("offset", 2, "StatefulSet")
    offset["spec"] |= {
        "ordinals": {"start": 1},
        "updateStrategy": {"rollingUpdate": {"partition": 1}},
    }
    shop.start(late, offset)
    shop.patch("sts/late", minReadySeconds=500)
    crashing = start("rollout", shop, "sts/late", action="set-image", image=BASH, fail_fast=True)
    assert roll(shop, "sts/offset", action="set-image", image=BASH).code == 0
    assert crashing.finish().code == 1


def test_rolling_back_a_recreate_deployment_that_has_timed_out(shop):
    manifest = shop.workload("web", 1, imagePullPolicy="Never")
    manifest["spec"]["strategy"] = {"type": "Recreate"}
    shop.deploy(manifest)
    shop.patch("deployment/web", progressDeadlineSeconds=20)
    assert "ProgressDeadlineExceeded" in roll(shop, "deployment/web", **ABSENT).stderr
    shop.patch("deployment/web", progressDeadlineSeconds=600)
    assert roll(shop, "deployment/web", action="undo").code == 0
    assert images(shop) == [BUSYBOX]


def test_stop_and_start_beside_an_autoscaler(shop):
    shop.deploy(shop.workload("web", 2))
    shop.roll_out("web")
    shop.kubectl("autoscale", "deployment/web", "--min=2", "--max=4")
    assert [roll(shop, "deployment/web", action="stop").code for _ in "12"] == [0, 0]
    eventually(lambda: "ScalingDisabled" in json.dumps(shop.get("hpa/web")))
    assert shop.pods() == []
    shop.kubectl("rollout", "undo", "deployment/web")
    assert roll(shop, "deployment/web", action="start").code == 0
    assert images(shop) == [BUSYBOX] * 2


def test_a_stop_never_costs_a_stateful_set_its_volume_claims(shop):
    def policy(when_scaled):
        return {"persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled}}

    def claims():
        found = [each["metadata"] for each in shop.get("pvc")["items"]]
        return [each["uid"] for each in found if "deletionTimestamp" not in each]

    # The claim need not be bound to be deleted.
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    manifest = shop.workload("db", 1, "StatefulSet")
    manifest["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    manifest["spec"] |= policy("Delete")
    shop.apply(manifest)
    before = eventually(claims)
    for settings in ({"action": "stop"}, {"action": "scale", "replicas": 0}):
        roll(shop, "sts/db", **settings).assert_failed(255, "whenScaled: Delete")
    assert shop.get("sts/db")["metadata"]["generation"] == 1
    assert claims() == before
    shop.patch("sts/db", **policy("Retain"))
    assert roll(shop, "sts/db", action="stop").code == 0
    assert shop.pods() == []
    assert claims() == before


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_undo_leaves_the_change_cause_as_kubectl_does(shop, kind):
    def causes(name):
        shop.rolled_out(f"{kind}/{name}")
        rows = shop.kubectl("rollout", "history", f"{kind}/{name}").splitlines()[1:]
        return shop.get(f"{kind}/{name}")["metadata"]["annotations"].get(CAUSE), rows

    for number, annotations in enumerate([{}, {CAUSE: "second"}]):
        for name in ("ours", "theirs"):
            manifest = shop.workload(name, 1, kind, **version(number))
            manifest["metadata"]["annotations"] = annotations
            shop.deploy(manifest)
    for _ in range(2):
        assert roll(shop, f"{kind}/ours", action="undo").code == 0
        shop.kubectl("rollout", "undo", f"{kind}/theirs")
        assert causes("ours") == causes("theirs")


def test_a_cron_jobs_next_run_has_the_new_image(shop):
    shop.apply(shop.cron_job("report"))
    assert roll(shop, "cj/report", action="set-image", image=BASH).code == 0
    shop.kubectl("create", "job", "next", "--from", "cronjob/report")
    assert eventually(lambda: images(shop)) == [BASH]


def test_stop_waits_for_a_cron_jobs_run(shop):
    cron_job = shop.cron_job("report")
    cron_job["spec"]["schedule"] = "* * * * *"
    shop.apply(cron_job)
    eventually(lambda: shop.get("cj/report")["status"].get("active"))
    shop.kubectl("create", "job", "by-hand", "--from", "cronjob/report")
    stopping = start("rollout", shop, "cj/report", action="stop")
    stopping.says("by-hand")
    shop.kubectl("delete", "jobs", "--all")
    assert stopping.finish().code == 0
    assert shop.get("cj/report")["spec"]["suspend"] is True
    assert roll(shop, "cj/report", action="start").code == 0
    assert shop.get("cj/report")["spec"]["suspend"] is False


@pytest.mark.own_clusters
def test_helm_upgrades_and_rolls_back_after_every_action(shop):
    def helm(verb, number):
        values = json.dumps({"replicas": 1, "pod": shop.pod_spec(f"local/shop:{number}")})
        shop.helm(verb, "shop", Path(__file__).with_name("shop") / "chart", "-f", "-", input=values)

    helm("install", 1)
    actions = [{"action": name} for name in ("restart", "undo", "stop", "start")]
    actions += [{"action": "set-image", "image": BASH}, {"action": "scale", "replicas": 2}]
    for number, action in enumerate(actions, 2):
        done = roll(shop, "deployment/web", wait=False, **action)
        assert done.code == 0
        assert ("Helm manages" in done.stderr) == (action["action"] != "restart")
        helm("upgrade", number)
    assert roll(shop, "cj/report", action="stop").code == 0
    assert roll(shop, "deployment/web", action="set-image", image=BASH, wait=False).code == 0
    shop.helm("rollback", "shop", "1")
    spec = shop.get("deployment/web")["spec"]
    assert spec["replicas"] == 1
    assert spec["template"]["spec"]["containers"][0]["image"] == "local/shop:1"


def test_a_frozen_link_ends_at_the_timeout(shop, relay):
    shop.apply(shop.workload("web", 1, image="absent:1", imagePullPolicy="Never"))
    line = relay(shop.cluster.url)
    step = start("rollout", shop, "deployment/web", timeout=20, **through(line, shop))
    step.says("Waiting for")
    with line.freeze():
        step.finish().assert_failed(
            1, "Gave up after 20 seconds, waiting for the cluster to answer"
        )


def test_logs_ends_when_its_reader_does(shop):
    shop.deploy(shop.workload("web", 1, command=["sh", "-c", "echo only; sleep 86400"]))
    words = command_line(
        SOURCE, "logs", f"{shop.name}/deploy/web", "-f", "--kubeconfig", shop.cluster.config_file
    )
    following = subprocess.Popen(words, stdout=subprocess.PIPE)
    assert following.stdout.readline() == b"only\n"
    following.stdout.close()
    assert following.wait() == 0


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL], ids=["HUP", "KILL"])
def test_a_fetch_that_is_stopped_leaves_no_sender(shop, tmp_path, how):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup, the step would inherit deafness.
    shop.deploy(shop.workload("web", 1))
    shop.shell("deployment/web", "truncate -s 400M /tmp/huge")
    step = start(
        "fetch", shop, "deployment/web", path="/tmp/huge", folder=tmp_path, destination="x"
    )
    eventually(lambda: any(file.stat().st_size for file in tmp_path.iterdir()))
    step.process.send_signal(how)
    step.finish()
    eventually(lambda: "huge" not in shop.shell("deployment/web", "ls -l /proc/*/fd; true"))
    assert how == signal.SIGKILL or list(tmp_path.iterdir()) == []
