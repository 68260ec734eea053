"""The record says only what was seen: shutdowns, frozen Nodes, late marks and tight limits."""

import base64
import json
import signal

import pytest

from .kube import BASH, BUSYBOX, MARKS, eventually
from .migrations import LONG, begin, history, mark, migrate, shop_in
from .steps import Step, nodes_of, start, through, version

TRAPS_TERM = "trap 'exit 0' TERM; echo $$ >/tmp/pid; echo up; while :; do sleep 0.1; done"


def outcomes(shop):
    return [run["outcome"] for run in history(shop)]


def by_key(key):
    return {"once_per": "key", "key": key}


@pytest.mark.parametrize(("stop", "code"), [("deleted", 0), ("unhealthy", 0), ("unhealthy", 143)])
def test_a_command_that_a_pre_stop_hook_ends_has_an_unknown_outcome(new_namespace, stop, code):
    shop = shop_in(new_namespace())
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "kill $(cat /tmp/pid); sleep 20"]}}}
    probe = {"exec": {"command": ["sh", "-c", f"! grep -q unhealthy {MARKS}"]}}
    probe |= {"periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 2}
    web = shop.workload("web", 1, lifecycle=hook, livenessProbe=probe)
    web["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 30
    shop.deploy(web)
    migration = begin(shop, command=TRAPS_TERM.replace("exit 0", f"exit {code}"))
    migration.prints("up")
    if stop == "deleted":
        shop.kubectl("delete", "pods", "-l", "app=web", "--wait=false")
    else:
        shop.mark("unhealthy")
    migration.finish().assert_failed(254, "was being stopped")
    assert outcomes(shop) == ["died"]


@pytest.mark.parametrize("code", [0, 143])
def test_an_end_that_is_found_after_its_container_has_restarted_is_unknown(new_namespace, code):
    shop = shop_in(new_namespace())
    until_noted = "until grep -q ^ended /dev/shm/*/notes; do sleep 0.1; done"
    hook = {"preStop": {"exec": {"command": ["sh", "-c", f"kill $(cat /tmp/pid); {until_noted}"]}}}
    probe = {"exec": {"command": ["sh", "-c", "! test -e /sick"]}}
    probe |= {"periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 2}
    web = shop.workload("web", 1, lifecycle=hook, livenessProbe=probe)
    web["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 10
    shop.deploy(web)
    command = f"echo ran >>{MARKS}; " + TRAPS_TERM.replace("exit 0", f"exit {code}")
    migration = begin(shop, command=command)
    migration.prints("up")
    migration.kill()
    shop.shell("deployment/web", "touch /sick")

    def is_back():
        [status] = shop.pods()[0]["status"]["containerStatuses"]
        return status["restartCount"] and status["ready"]

    eventually(is_back)
    later = migrate(shop, command=f"echo ran >>{MARKS}")
    assert later.code == 254
    assert "Liveness probe failed" in later.stderr
    [run] = history(shop)
    assert run["outcome"] == "died"
    assert run["exit_code"] == code
    assert shop.marks() == ["ran"]


@pytest.mark.own_clusters
@pytest.mark.xdist_group("spare")
def test_a_kill_on_a_frozen_node_keeps_the_lock_until_the_end_is_seen(spare_cluster, new_namespace):
    shop = shop_in(new_namespace(spare_cluster), "web")
    migration = begin(shop, place="one-off", command=LONG)
    migration.prints("up")
    spare_cluster.signal_kubelet("STOP")
    try:
        migration.process.terminate()
        migration.finish()
        [run] = history(shop)
        assert run["outcome"] == "running"
        refused = mark(shop, "--run", run["id"], "--outcome", "failed")
        refused.assert_failed(255, "kubectl delete node node1")
        migrate(shop, place="one-off", timeout=5, **by_key("2")).assert_failed(255, "the lock")
    finally:
        spare_cluster.signal_kubelet("CONT")
    eventually(lambda: not shop.get("pods", "-l", "kubernetes-workloads/one-off")["items"])
    assert mark(shop, "--run", run["id"], "--outcome", "failed").code == 0
    assert shop.marks() == ["ran web"]


def test_a_mark_that_waits_does_not_overrule_a_success(new_namespace):
    shop = shop_in(new_namespace(), "web")
    migration = begin(shop, command=LONG)
    migration.prints("up")
    # A step that is frozen does not renew, so the mark cannot tell yet whether its command lives.
    migration.process.send_signal(signal.SIGSTOP)
    marking = start("mark", shop, "deploy/web", task="migrate", outcome="failed", reason="stuck")
    marking.says("Waiting for a sign of life")
    shop.mark("go")
    marking.finish().assert_failed(255, "has a newer outcome, succeeded")
    migration.process.send_signal(signal.SIGCONT)
    assert migration.finish().code == 0
    assert migrate(shop).code == 0
    assert shop.marks() == ["ran web", "go"]


def test_a_step_that_waits_goes_on_waiting_when_the_lease_is_deleted(new_namespace):
    shop = shop_in(new_namespace(), "web")
    first = begin(shop, command=LONG, **by_key("1"))
    first.prints("up")
    second = begin(shop, command=f"echo second >>{MARKS}", **by_key("2"))
    second.says("Waiting for the lock")
    shop.kubectl("delete", "leases", "--all")
    eventually(lambda: shop.has_on_record("running"))
    shop.mark("go")
    assert first.finish().code == 0
    assert second.finish().code == 0
    assert shop.marks() == ["ran web", "go", "second"]


def test_nothing_of_a_task_starts_while_one_of_its_commands_may_run(new_namespace, relay):
    shop = shop_in(new_namespace(), "web")
    line, bare = relay(shop.cluster.url), {"shell": "none", "command": f"sh -c '{LONG}'"}
    first = begin(shop, **bare, **by_key("1"), **through(line, shop))
    first.prints("up")
    line.cut()
    assert first.finish().code == 254
    for force in (False, True):
        migrate(shop, force=force, **by_key("2")).assert_failed(254, "kubernetes-workloads mark")
    shop.mark("go")
    assert mark(shop, "--run", history(shop)[0]["id"], "--outcome", "succeeded").code == 0
    assert migrate(shop, **by_key("2")).code == 0
    assert shop.marks() == ["ran web", "go", "ran web"]


def test_a_lease_holds_25_000_keys(new_namespace):
    shop = shop_in(new_namespace(), "web")
    assert migrate(shop, **by_key("first")).code == 0
    [lease] = shop.get("leases")["items"]
    annotations = lease["metadata"]["annotations"]
    record = json.loads(annotations["kubernetes-workloads/history"])
    [first] = record["runs"]
    record["runs"] += [first | {"id": str(n), "occasion": f"{n:012x}"} for n in range(400)]
    record |= {"format": 2, "done": [f"f{n:011x}" for n in range(2300)]}
    annotations["kubernetes-workloads/history"] = json.dumps(record, separators=",:")
    shop.kubectl("replace", "-f", "-", input=json.dumps(lease))
    assert migrate(shop, **by_key("second")).code == 0

    [lease] = shop.get("leases")["items"]
    annotations = lease["metadata"]["annotations"]
    record = json.loads(annotations["kubernetes-workloads/history"])
    assert len(record["done"]) == 8 * (2300 + 402 - len(record["runs"]))
    more = b"".join(n.to_bytes(6, "little") for n in range(1, 25_000 - len(record["done"]) // 8))
    record["done"] += base64.b64encode(more).decode()
    record["runs"] = record["runs"][-60:]
    annotations["kubernetes-workloads/history"] = json.dumps(record, separators=",:")
    shop.kubectl("replace", "-f", "-", input=json.dumps(lease))
    assert migrate(shop, **by_key("third")).code == 0
    assert "long ago" in migrate(shop, **by_key("first")).stdout
    assert len(shop.marks()) == 3


@pytest.mark.own_clusters
@pytest.mark.parametrize("image", [BUSYBOX, BASH])
def test_with_few_processes_to_spare_it_is_all_or_nothing(new_namespace, image):
    shop = shop_in(new_namespace())
    shop.deploy(shop.workload("web", 1, image=image))
    group, codes = shop.cluster.processes_of(*shop.pods()), []
    for spare in (10, 14, 18, 24, 34):
        eventually(lambda: (group / "pids.current").read_text() == "1\n")
        (group / "pids.max").write_text(str(1 + spare))
        command = f"echo {spare} >>{MARKS}; seq 100000; exit 3"
        run = migrate(shop, command=command, timeout=5, **by_key(spare))
        assert (run.code, run.stdout.count("\n")) in [(255, 0), (3, 100_000)]
        codes.append(run.code)
    assert codes == [255] * 4 + [3]
    assert outcomes(shop) == ["failed"]
    assert shop.marks() == ["34"]


@pytest.mark.own_clusters
def test_a_one_off_pod_outlasts_a_command_that_takes_every_process(new_namespace):
    shop = shop_in(new_namespace(), "web")
    assert shop.marks() == []
    command = f"echo up; until read -r line <{MARKS}; do :; done; echo last; exit 3"
    migration = begin(shop, place="one-off", command=command)
    migration.prints("up")
    [pod] = shop.get("pods", "-l", "kubernetes-workloads/one-off")["items"]
    events = shop.cluster.processes_of(pod) / "pids.events"
    events.with_name("pids.max").write_text("1")
    eventually(lambda: events.read_text() != "max 0\n")
    shop.mark("go")
    assert migration.finish()[:2] == (3, "last\n")
    assert outcomes(shop) == ["failed"]


@pytest.mark.parametrize("image", [BUSYBOX, BASH])
def test_a_one_off_pod_ends_when_its_command_kills_its_whole_group(new_namespace, image):
    shop = shop_in(new_namespace())
    shop.apply(shop.workload("web", 0, image=image))
    migrate(shop, place="one-off", command="kill -9 0").assert_failed(254, "exit code 137")


@pytest.mark.parametrize("image", [BUSYBOX, BASH])
@pytest.mark.parametrize("place", ["pod", "one-off"])
def test_a_command_has_its_own_signals_in_both_places(new_namespace, place, image):
    shop = shop_in(new_namespace())
    shop.deploy(shop.workload("web", 1, image=image))
    tidy = """trap 'trap "" TERM; kill 0' EXIT; sleep 99 & echo done"""
    assert migrate(shop, place=place, command=tidy)[:2] == (0, "done\n")
    ignored = migrate(shop, place=place, task="ask", command="exec grep SigIgn /proc/self/status")
    # Signals from 32 on are the C library's, and may be ignored by the whole container runtime.
    assert int(ignored.stdout.split()[1], 16) % 2**31 == 0


@pytest.mark.parametrize("stop", ["killed", "evicted"])
def test_a_stop_in_a_one_off_pods_closing_wait_leaves_its_success(new_namespace, stop):
    shop = shop_in(new_namespace(), "web")
    migration = begin(shop, place="one-off", command=LONG)
    migration.prints("up")
    # The pod waits for its step to read the last line, which a frozen step does not.
    [pod] = shop.get("pods", "-l", "kubernetes-workloads/one-off")["items"]
    migration.process.send_signal(signal.SIGSTOP)
    shop.mark("go")
    name = pod["metadata"]["name"]
    eventually(lambda: "kubernetes-workloads-end" in shop.kubectl("logs", name))
    if stop == "evicted":
        shop.kubectl("delete", "pod", name)
    else:
        migration.process.terminate()
    migration.process.send_signal(signal.SIGCONT)
    assert migration.finish().code == 0
    assert outcomes(shop) == ["succeeded"]


@pytest.mark.own_clusters
@pytest.mark.xdist_group("spare")
def test_the_output_resumes_after_the_kubelet_restarts(spare_cluster, new_namespace):
    shop = shop_in(new_namespace(spare_cluster), "web")
    assert shop.marks() == []
    command = f"n=0; until grep -q go {MARKS}; do echo $((n += 1)); sleep 0.2; done; echo last"
    migration = begin(shop, place="one-off", command=command)
    migration.prints("1")
    spare_cluster.signal_kubelet("KILL")
    for number in range(2, 100):
        migration.prints(number)
    shop.mark("go")
    done = migration.finish()
    *numbers, last = done.stdout.split()
    assert done.code == 0
    assert last == "last"
    assert "missing" not in done.stderr
    assert numbers == [str(number) for number in range(100, 100 + len(numbers))]


def test_a_second_restart_from_a_new_pods_node_is_done(new_namespace):
    shop = shop_in(new_namespace())
    # A pod's start is known to the second, so this one starts well after the change.
    web = shop.workload("web", 1, **version(1))
    pod = web["spec"]["template"]["spec"]
    pod["initContainers"] = [pod["containers"][0] | {"name": "slow", "command": ["sleep", "2"]}]
    shop.deploy(web)
    for _ in range(2):
        [node] = nodes_of(shop, "web")
        assert "Restarted" in Step("rollout", node, "7", action="restart").finish().stdout
    assert shop.get("deploy/web")["metadata"]["generation"] == 3
