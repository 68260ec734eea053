"""The run step in a one-off pod."""

import json
import re
from functools import partial
from pathlib import Path

import pytest

from .kube import BASH, MARKS, NO_SHELL, eventually
from .one_off_pods import begin, changed, init, one_offs, run
from .steps import MIGRATE, nodes_of, through, until_marked, version


@pytest.fixture
def shop(new_namespace):
    return new_namespace().allow("one-off")


def test_it_has_the_workloads_environment_volumes_and_account(shop):
    shop.kubectl("create", "configmap", "plain", "--from-literal=COLOUR=red")
    shop.kubectl("create", "secret", "generic", "hidden", "--from-literal=PIN=1234")
    shop.kubectl("create", "serviceaccount", "billing")
    details = {
        "envFrom": [{"configMapRef": {"name": "plain"}}, {"secretRef": {"name": "hidden"}}],
        "env": [
            {"name": "ACCOUNT", "valueFrom": {"fieldRef": {"fieldPath": "spec.serviceAccountName"}}}
        ],
        "volumes": [{"name": "plain", "configMap": {"name": "plain"}}],
        "volumeMounts": [{"name": "plain", "mountPath": "/plain"}],
    }
    shop.apply(
        changed(shop.workload("web", 0, sidecar=True, **details), serviceAccountName="billing")
    )
    command = "echo $COLOUR $PIN $ACCOUNT $(cat /plain/COLOUR) ${BASH_VERSION:+bash} >&2; exit 3"
    account = shop.account("documented", "one-off")
    assert run(shop, command=command, **account)[:2] == (3, "red 1234 billing red\n")
    assert run(shop, command=command, image=BASH, container="app")[:2] == (
        3,
        "red 1234 billing red bash\n",
    )
    eventually(lambda: not shop.pods())


def test_a_cron_job_runs_now(shop):
    shop.apply(shop.cron_job("report", command=["sh", "-c", "echo $0", "own command"]))
    now = {"workload": "cronjob/report", "once_per": "execution"}
    assert run(shop, command="", **now)[:2] == (0, "own command\n")
    assert run(shop, command="echo another", **now)[:2] == (0, "another\n")


def test_an_init_container_that_waits_for_the_migration_is_left_out(shop):
    inits = [
        init(shop, "prepare", f"echo prepared >>{MARKS}"),
        init(shop, "wait", until_marked("ran")),
    ]
    shop.apply(changed(shop.workload("web", 0, **version(1)), initContainers=inits))
    assert run(shop, skip_containers="wait").code == 0
    assert shop.marks() == ["prepared", "ran 1"]


def test_an_image_with_no_shell(shop):
    shop.apply(shop.workload("web", 0, image=NO_SHELL))
    run(shop).assert_failed(255, "shell=none")
    assert run(shop, shell="none", command="sleep 0").code == 0
    failed = run(shop, shell="none", command="sleep '$(HOSTNAME) $$'", task="words")
    assert failed.code == 1
    assert "'$(HOSTNAME) $$'" in failed.stdout


def test_the_restricted_pod_security_level_admits_it(shop):
    shop.cluster.kubectl(
        "label", "namespace", shop.name, "pod-security.kubernetes.io/enforce=restricted"
    )
    locked = {"runAsNonRoot": True, "runAsUser": 1000, "allowPrivilegeEscalation": False}
    locked |= {"capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}
    locked |= {"readOnlyRootFilesystem": True}
    manifest = shop.workload("web", 0, sidecar=True, securityContext=locked)
    for container in changed(manifest, volumes=[])["spec"]["template"]["spec"]["containers"]:
        container["volumeMounts"] = []
    shop.apply(manifest, shop.workload("lax", 0))
    assert run(shop, command="id -u")[:2] == (0, "1000\n")
    run(shop, "deployment/lax").assert_failed(255, "violates PodSecurity")


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "StatefulSet"])
@pytest.mark.parametrize("keep_labels", [False, True])
def test_it_gets_no_traffic_is_not_adopted_or_listed_and_outlives_a_rollout(
    shop, kind, keep_labels
):
    shop.deploy(shop.workload("web", 1, kind, **version(1)))
    shop.kubectl("create", "service", "clusterip", "web", "--tcp=80")
    secrets = {"key": "k3y-value", "environment": {"RD_OPTION_PIN": "opt1on-value"}}
    command = f"echo $RD_OPTION_PIN; {until_marked('go')}; {MIGRATE} # c0mmand-text"
    step = begin(
        shop, f"{kind}/web", command=command, keep_labels=keep_labels,
        once_per="key", forward_options=True, **secrets,
    )  # fmt: skip
    step.prints("opt1on-value")
    shop.deploy(shop.workload("web", 1, kind, **version(2)))

    [pod] = one_offs(shop)
    name = pod["metadata"]["name"]
    assert ("app" in pod["metadata"]["labels"]) == keep_labels
    owners = [owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())]
    assert owners == (["ControllerRevision"] if keep_labels and kind == "DaemonSet" else [])

    def ready_endpoints():
        slices = shop.get("endpointslices")["items"]
        endpoints = [each for one in slices for each in one["endpoints"] or ()]
        return [each["targetRef"]["name"] for each in endpoints if each["conditions"]["ready"]]

    assert name not in eventually(ready_endpoints)
    assert name not in json.dumps(nodes_of(shop, None))
    stored = json.dumps([pod, shop.get("leases")])
    assert re.findall("k3y-value|opt1on-value|c0mmand-text", stored) == []
    shop.mark("go")
    assert step.finish().code == 0
    assert shop.marks() == ["go", "ran 1"]


def test_after_a_kill_at_any_stage_the_next_execution_has_the_true_result(shop, relay):
    """The stages share one test, since each takes the 30 seconds in which a holder vanishes."""
    gate = init(shop, "gate", until_marked("open"))
    shop.apply(shop.workload("web", 0), changed(shop.workload("slow", 0), initContainers=[gate]))

    def stage(task, workload="deployment/web", **settings):
        command = f"echo {task} >>{MARKS}; echo up; {until_marked(f'end-{task}')}; exit 7"
        return begin(shop, workload, task=task, command=command, **settings)

    # The step never hears that its run is on record, so it cannot have made the pod.
    shop.allow("status")
    line, is_recorded = relay(shop.cluster.url), partial(shop.has_on_record, "preparing")
    line.holds_replies_when = is_recorded
    before = stage("before", **through(line, shop))
    eventually(is_recorded)
    assert one_offs(shop) == []
    before.kill()
    line.holds_replies_when = lambda: False
    starting = stage("starting", "deployment/slow")
    starting.says("init container gate that is still running")
    starting.kill()
    for task in ("running", "ended"):
        (step := stage(task)).prints("up")
        step.kill()
    shop.mark("open end-before end-starting end-ended")

    steps = {task: stage(task) for task in ("before", "running", "ended")}
    steps["starting"] = stage("starting", "deployment/slow")
    steps["running"].says("Following it")
    shop.mark("end-running")
    assert [step.finish()[:2] for step in steps.values()] == [(7, "up\n")] * 4
    assert sorted(mark for mark in shop.marks() if "end-" not in mark) == sorted(steps)
    eventually(lambda: not one_offs(shop))


def test_a_kill_deletes_the_pod_and_an_eviction_gives_term(shop):
    shop.apply(changed(shop.workload("web", 0), terminationGracePeriodSeconds=30))
    command = f"trap 'echo saved >>{MARKS}; exit 5' TERM; echo up; while :; do sleep 0.1; done"
    killed = begin(shop, command=command)
    killed.prints("up")
    killed.process.terminate()
    assert killed.finish().code == 143
    assert one_offs(shop) == []
    run(shop).assert_failed(254, "its job was killed")

    evicted = begin(shop, command=command, task="evicted")
    evicted.prints("up")
    name = one_offs(shop)[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/{shop.name}/pods/{name}/eviction"
    shop.cluster.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))
    assert evicted.finish().code == 5
    assert shop.marks() == ["saved", "saved"]


def test_output_is_whole_although_the_stream_breaks(shop, relay):
    shop.apply(shop.workload("web", 0))
    line = relay(shop.cluster.url)
    lines = "for n in $(seq 0 39); do seq ${n}001 ${n}500; sleep 0.1; done"
    step = begin(shop, command=f"echo first; {lines}; printf last", **through(line, shop))
    step.prints("first")
    received = []
    for _ in range(4):
        received += [step.process.stdout.readline().decode() for _ in range(3000)]
        line.cut()
    ended = step.finish()
    expected = "".join(f"{n * 1000 + m}\n" for n in range(40) for m in range(1, 501))
    assert ended.code == 0
    assert "".join(received) + ended.stdout == f"{expected}last"


def test_200_mb_of_output_take_under_100_mb_of_memory(shop):
    shop.apply(shop.workload("web", 0))
    # The kubelet drops some of a log as it rotates it, so print until enough has arrived.
    more = f"yes {'x' * 9999} | head -n 500 || true; sleep 0.1"
    step = begin(shop, command=f"until grep -q go {MARKS}; do {more}; done")
    for _ in range(200):
        assert set(step.process.stdout.read(1_000_000)) == set(b"x\n")
    status = Path(f"/proc/{step.process.pid}/status").read_text()
    peak_kb = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    shop.mark("go")
    print(f"peak memory: {peak_kb} kB")
    assert step.finish().code == 0
    assert peak_kb < 100_000


def test_a_pod_that_cannot_start_says_why_and_blocks_nothing(shop):
    secret = [{"secretRef": {"name": "absent"}}]
    volume = [{"name": "absent", "secret": {"secretName": "absent"}}]
    mount = [{"name": "absent", "mountPath": "/absent"}]
    faults = {
        "image": (shop.workload("image", 0, image="absent:1", imagePullPolicy="Never"), "absent:1"),
        "node": (changed(shop.workload("node", 0), nodeSelector={"a": "b"}), "nodes are available"),
        "secret": (shop.workload("secret", 0, envFrom=secret), 'secret "absent" not found'),
        "volume": (
            shop.workload("volume", 0, volumes=volume, volumeMounts=mount),
            'secret "absent" not found',
        ),
        "fails": (
            changed(
                shop.workload("fails", 0), initContainers=[init(shop, "i", "echo oops; exit 9")]
            ),
            "exit code 9 (skip_containers can leave out any of: i). Its last lines:\n  oops",
        ),
        "hangs": (
            changed(shop.workload("hangs", 0), initContainers=[init(shop, "i", "sleep 999")]),
            "init container i that is still running",
        ),
    }
    shop.apply(*(manifest for manifest, _ in faults.values()))
    once = {"once_per": "key", "key": "1"}
    steps = [begin(shop, f"deployment/{name}", timeout=70, **once) for name in faults]
    for step, (_, reason) in zip(steps, faults.values(), strict=True):
        step.finish().assert_failed(255, reason)
    eventually(lambda: not shop.pods())

    shop.apply(*(shop.workload(name, 0, **version(1)) for name in faults))
    shop.kubectl("create", "quota", "none", "--hard=pods=0")
    eventually(lambda: shop.get("quota/none")["status"])
    run(shop, "deployment/image", **once).assert_failed(255, "exceeded quota")
    shop.kubectl("delete", "quota", "none")
    steps = [begin(shop, f"deployment/{name}", **once) for name in faults]
    assert [step.finish().code for step in steps] == [0] * 6
    assert shop.marks() == ["ran 1"] * 6


def test_out_of_memory_is_named(shop):
    shop.apply(shop.workload("web", 0, resources={"limits": {"memory": "30Mi"}}))
    run(shop, command="exec tail /dev/zero").assert_failed(254, "out of memory")


def test_a_pod_that_the_kubelet_evicts_does_not_run_again(shop):
    shop.apply(shop.workload("web", 0, resources={"limits": {"ephemeral-storage": "1Mi"}}))
    command = f"echo ran >>{MARKS}; head -c 9000000 /dev/zero >/tmp/big; sleep 999"
    run(shop, command=command).assert_failed(254, "Evicted")
    run(shop, command=command).assert_failed(254, "force")
    assert shop.marks() == ["ran"]
