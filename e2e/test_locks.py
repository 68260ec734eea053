"""One lock for a database, status, and the records of release 1.1.0."""

import json

import pytest

from contents.tests.scripts import run_source

from .kube import BASH, MARKS, write_kubeconfig
from .migrations import LONG, begin, history, mark, migrate, shop_in
from .steps import MIGRATE, start, terminal, through

LOCKED = {"lock": "orders-db", "once_per": "image"}


def test_twelve_steps_under_one_lock(new_namespace):
    shop = shop_in(new_namespace(), "web", "worker", "mail")
    steps = [
        start("rollout", shop, "deployment/mail", action="scale", replicas=2, lock="orders-db")
    ]
    for number in range(11):
        task, place = ("schema", "seed")[number % 2], "one-off" if number % 4 == 3 else "pod"
        command = f"echo in {task} >>{MARKS}; sleep 3; echo out {task} >>{MARKS}"
        name = ("web", "worker", "mail")[number % 3]
        steps.append(begin(shop, name, task=task, command=command, place=place, **LOCKED))
    assert [step.finish().code for step in steps] == [0] * 12
    schema, seed = ["in schema", "out schema"], ["in seed", "out seed"]
    assert shop.marks() in (schema + seed, seed + schema)
    assert sorted(run["task"] for run in history(shop, "--lock", "orders-db")) == [
        "scale",
        "schema",
        "seed",
    ]


def test_a_release_a_restart_a_downgrade_and_a_restore(new_namespace):
    shop = shop_in(new_namespace(), "web", "worker")
    migration = begin(shop, command=LONG, **LOCKED)
    migration.prints("up")
    restart = start("rollout", shop, "deployment/web", action="restart", lock="orders-db")
    restart.says("Waiting for the lock that migrate took")
    assert shop.get("deployment/web")["metadata"]["generation"] == 1
    shop.mark("go")
    assert migration.finish().code == 0
    assert restart.finish().code == 0
    assert [
        "already ran" in migrate(shop, name, **LOCKED).stdout for name in ("web", "worker")
    ] == [True] * 2
    assert migrate(shop, "worker", **LOCKED | {"lock": "mail-db"}).code == 0

    named = ["--task", "migrate", "--lock", "orders-db", "--once-per", "image"]
    assert mark(shop, *named, "--outcome", "failed").code == 0
    assert migrate(shop, **LOCKED).code == 0

    backup = shop.get("leases,deployments")["items"]
    shop.kubectl("delete", "leases,deployments", "--all")
    for item in backup:
        item["metadata"] = {k: item["metadata"].get(k) for k in ("name", "labels", "annotations")}
    shop.apply(*backup)
    assert "already ran" in migrate(shop, **LOCKED).stdout
    assert shop.marks() == ["ran web", "go", "ran worker", "ran web"]


def test_what_a_forced_restart_kills_stops_the_next_deploy(new_namespace):
    shop = shop_in(new_namespace(), "web")
    migration = begin(shop, command=LONG, **LOCKED)
    migration.prints("up")
    [run] = history(shop)
    mark(shop, "--run", run["id"], "--outcome", "failed").assert_failed(255, "still running")
    assert start("rollout", shop, "deployment/web", action="restart", force=True).finish().code == 0
    assert migration.finish().code == 254
    deploy = {"action": "set-image", "image": BASH, "lock": "orders-db"}
    start("rollout", shop, "deployment/web", **deploy).finish().assert_failed(254, run["id"][:8])
    migrate(shop, place="one-off", image=BASH, **LOCKED).assert_failed(254)
    assert mark(shop, "--run", run["id"], "--outcome", "succeeded").code == 0
    assert migrate(shop, place="one-off", image=BASH, **LOCKED).code == 0
    assert start("rollout", shop, "deployment/web", **deploy).finish().code == 0
    assert "already ran" in migrate(shop, **LOCKED).stdout
    assert shop.marks() == ["ran web"] * 2


def test_what_release_1_1_0_wrote_in_every_outcome(new_namespace, released, relay):
    shop, old_release = shop_in(new_namespace(), "web"), released("1.1.0")
    line = relay(shop.cluster.url)

    def old(key, command=LONG, **settings):
        return begin(
            shop, once_per="key", key=key, command=command, contents=old_release, **settings
        )

    for key, command in {"succeeded": "true", "failed": "false", "died": "kill -9 $$"}.items():
        old(key, command).finish()
    for key in ("killed", "disconnected", "vanished"):
        step = old(key, "echo up; sleep 999", **through(line, shop))
        step.prints("up")
        {"killed": step.process.terminate, "disconnected": line.cut, "vanished": step.process.kill}[
            key
        ]()
        step.finish()
    running = old("running")
    running.prints("up")
    [lease] = shop.get("leases")["items"]
    written = json.loads(lease["metadata"]["annotations"]["kubernetes-workloads/history"])["runs"]
    keys = [run["outcome"] for run in written]
    assert keys == ["succeeded", "failed", "died", "killed", "disconnected", "vanished", "running"]

    shop.mark("go")
    assert running.finish().code == 0
    before = history(shop)

    def codes(*keys):
        return [migrate(shop, once_per="key", key=key, command="exit 9").code for key in keys]

    # Two of the commands still run, so nothing else of the task may start until they are marked.
    assert codes(*keys, "new") == [0, 254, 254, 254, 254, 254, 0, 254]
    for run in before[4:6]:
        assert mark(shop, "--run", run["id"], "--outcome", "succeeded").code == 0
    assert codes(*keys, "new") == [0, 9, 254, 254, 0, 0, 0, 9]
    assert history(shop)[: len(before)] == before
    assert shop.marks() == ["ran web", "go"]


@pytest.mark.own_clusters
def test_status_in_two_clusters_with_only_the_role_for_reading(
    new_namespace, second_cluster, tmp_path
):
    east = shop_in(new_namespace(), "web")
    west = shop_in(new_namespace(second_cluster, east.name), "web")
    tasks = {
        "by-revision": {},
        "by-image": {"once_per": "image"},
        "by-key": {"once_per": "key", "key": "1"},
        "locked": LOCKED,
    }
    accounts = {
        name: (side.cluster.entry, {"token": side.account("reader", "status")["token"]})
        for name, side in (("east", east), ("west", west))
    }
    both = write_kubeconfig(tmp_path / "both", **accounts)

    def states():
        flags = ["--kubeconfig", both, "--contexts", "*", "-o", "json"]
        rows = json.loads(terminal(east, "status", "-n", east.name, *flags).stdout)
        found = {(row["cluster"], row["task"]): row["state"] for row in rows}
        nodes = run_source(
            config_file=both, contexts="*", namespace_filter=east.name, include_tasks=True
        ).nodes
        for node in (each for each in nodes if each["default:workload"] == "web"):
            assert [node[f"tasks:{t}"] for t in tasks] == [
                found[node["default:cluster"], t] for t in tasks
            ]
        said = {"done": "already ran", "running": "Would not run", "unknown": "unknown"}
        for (name, task), state in found.items():
            dry = migrate(east if name == "east" else west, task=task, dry_run=True, **tasks[task])
            assert said.get(state, "Would run") in dry.stdout + dry.stderr
        return [[found[name, task] for task in tasks] for name in accounts]

    commands = ["true", "false", "kill -9 $$", LONG]
    steps = [begin(east, task=task, command="true", **naming) for task, naming in tasks.items()]
    steps += [
        begin(west, task=t, command=c, **tasks[t]) for t, c in zip(tasks, commands, strict=True)
    ]
    for step in steps[:-1]:
        step.finish()
    steps[-1].prints("up")
    assert states() == [["done"] * 4, ["done", "failed", "unknown", "running"]]
    east.kubectl("set", "image", "deployment/web", f"app={BASH}")
    east.rolled_out("deployment/web")
    west.roll_out("web")
    steps[-1].finish()
    assert states() == [
        ["pending", "pending", "done", "pending"],
        ["pending", "failed", "unknown", "unknown"],
    ]
    terminal(east, "status", "--kubeconfig", both).assert_failed(255, "namespace_filter")


def test_the_example_job_fails_on_what_is_unknown(rundeck, new_namespace):
    shop = shop_in(new_namespace(), "web", "worker")
    for name in ("web", "worker"):
        migrate(shop, name, once_per="image", command="true")
    source = {"config_file": shop.cluster.config_file, "namespace_filter": shop.name}
    rundeck.configure(source | {"include_tasks": True})
    assert rundeck.run_job("watch").failures == {}
    migrate(shop, "worker", once_per="image", command="kill -9 $$", force=True)
    assert len(rundeck.run_job("watch").failures) == 1


def test_any_setting_of_a_step_can_be_an_option(rundeck, new_namespace):
    shop = shop_in(new_namespace(), "web")
    rundeck.configure({"config_file": shop.cluster.config_file, "namespace_filter": shop.name})
    chosen = {name: f"${{option.{name}}}" for name in ("force", "dry_run", "place")}
    run = {"task": "a", "command": f"{MIGRATE} ${{option.unset}}"} | chosen
    steps = [
        {"type": "kubernetes-workloads-run", "configuration": run},
        {"type": "kubernetes-workloads-rollout", "configuration": {"action": "${option.action}"}},
    ]
    for options in ({"place": "pod", "action": "wait"}, {"force": ""}, {"force": "true"}):
        assert rundeck.run("labels:app: web", *steps, options=options).failures == {}
    assert shop.marks() == ["ran web"] * 2
