"""The lock belongs to the app: labels, locks that are left out, and what a rollout minds."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from .database import Database
from .kube import BASH, MARKS
from .migrations import LONG, begin, mark, migrate, passes_the_check, shop_in, states
from .rundeck import example_job
from .steps import MIGRATE, nodes_of, start


@pytest.mark.own_clusters
def test_one_job_migrates_a_fleet_and_then_only_what_is_new(rundeck, new_namespace, cluster):
    def new_environment():
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        database = Database(shop := new_namespace(), folder)
        for name in ("web", "worker"):
            app = shop.workload(name, 2)
            app["spec"]["template"]["spec"] = database.pod(7, "exec sleep 86400")
            shop.deploy(app)
        shop.label("deploy/web", "deploy/worker", lock="orders-db", task="migrate")
        fleet.append(database)
        names = ",".join(each.namespace.name for each in fleet)
        source = {"config_file": cluster.config_file, "namespace_filter": names}
        rundeck.configure(source | {"include_tasks": True})
        return shop

    def run_job(**request):
        outcome = rundeck.run_job("migrate-once", **request)
        assert outcome.failures == {}
        assert [each.starts(7) for each in fleet] == [1] * len(fleet)
        return len(outcome.nodes), outcome.stderr.count("Running migrate")

    with ExitStack() as stack:
        fleet = []
        for _ in range(3):
            new_environment()
        assert [run_job(), run_job(stale=True), run_job()] == [(6, 3), (6, 0), (6, 0)]
        fourth = new_environment()
        assert states(fourth) == [("web", "pending"), ("worker", "pending")]
        assert [passes_the_check(each.namespace) for each in fleet] == [True] * 3 + [False]
        assert run_job() == (8, 1)
        assert passes_the_check(fourth)
        assert fleet[3].sql("select version_num from alembic_version") == ["v7"]


def test_the_fleet_job_succeeds_only_when_all_is_migrated(rundeck, new_namespace, cluster):
    def run_job(command=MIGRATE, **request):
        job = example_job("migrate-once")
        [step] = job["sequence"]["commands"]
        step["configuration"]["command"] = command
        return list(rundeck.run(job["nodefilters"]["filter"], step, **request).failures.values())

    shop = shop_in(new_namespace(), "web")
    shop.label("deploy/web", lock="orders-db", task="migrate")
    source = {"config_file": cluster.config_file, "namespace_filter": shop.name}
    rundeck.configure(source | {"include_tasks": True})
    [died], [retried] = run_job("kill -KILL $$"), run_job()
    assert "254" in died
    assert "254" in retried
    assert shop.marks() == []
    assert mark(shop, "--task", "migrate", "--outcome", "failed").code == 0
    assert run_job() == []
    assert run_job() == []
    assert shop.marks() == ["ran web"]

    # Rundeck's list still says done.
    shop.kubectl("set", "image", "deploy/web", f"app={BASH}")
    assert run_job(stale=True) == []
    assert shop.marks() == ["ran web"] * 2


def test_a_misspelt_lock_is_refused_and_each_tenant_has_its_own(new_namespace):
    shop = shop_in(new_namespace(), "web", "tenants")
    shop.label("deploy/web", lock="orders-db")
    migrate(shop, lock="order-db").assert_failed(255, "names the lock orders-db")
    restart = start("rollout", shop, "deploy/web", action="restart", lock="order-db")
    restart.finish().assert_failed(255, "names the lock orders-db")
    assert shop.marks() == []
    assert shop.get("deploy/web")["metadata"]["generation"] == 1

    for tenant in "abab":
        assert migrate(shop, "tenants", lock=tenant, command=f"echo {tenant} >>{MARKS}").code == 0
    migrate(shop, "tenants").assert_failed(255, "under the locks a, b")
    assert shop.marks() == ["a", "b"]


def test_a_step_that_leaves_the_lock_out_runs_neither_beside_nor_again(new_namespace):
    shop = shop_in(new_namespace(), "web")
    first = begin(shop, lock="orders-db", command=LONG)
    first.prints("up")
    beside = begin(shop)
    beside.says("Waiting for the lock that migrate took")
    shop.mark("go")
    assert first.finish().code == 0
    assert beside.finish().code == 0
    shop.roll_out("web")
    assert "already ran" in migrate(shop).stdout
    assert shop.marks() == ["ran web", "go"]


def test_a_restart_with_no_lock_waits_for_a_running_task(new_namespace):
    shop = shop_in(new_namespace(), "web")
    migration = begin(shop, command=f"{LONG}; echo ended >>{MARKS}")
    migration.prints("up")
    account = shop.account("deployer", "rollout")
    restart = start("rollout", shop, "deploy/web", action="restart", **account)
    restart.says("which this change would end")
    assert shop.get("deploy/web")["metadata"]["generation"] == 1
    shop.mark("go")
    assert migration.finish().code == 0
    assert restart.finish().code == 0
    assert shop.marks() == ["ran web", "go", "ended"]


def test_an_image_whose_migration_has_failed_is_not_deployed(new_namespace):
    shop = shop_in(new_namespace(), "web")
    shop.label("deploy/web", lock="orders-db")
    ahead = {"place": "one-off", "image": BASH}
    assert migrate(shop, command="exit 3", **ahead).code == 3

    def deploy():
        return start("rollout", shop, "deploy/web", action="set-image", image=BASH).finish()

    deploy().assert_failed(255, f"migrate has failed for {BASH}")
    assert shop.get("deploy/web")["metadata"]["generation"] == 1
    assert migrate(shop, **ahead).code == 0
    assert deploy().code == 0
    assert shop.marks() == ["ran web"]


def test_february_keeps_its_row_after_march(new_namespace):
    shop = shop_in(new_namespace(), "web")
    backfill = {"task": "backfill", "once_per": "key"}
    assert migrate(shop, key="february", command="exit 3", **backfill).code == 3
    assert migrate(shop, key="march", **backfill).code == 0
    assert states(shop) == [("web", "done"), ("web", "failed")]
    assert not passes_the_check(shop)
    assert migrate(shop, key="february", **backfill).code == 0
    assert passes_the_check(shop)
    assert shop.marks() == ["ran web"] * 2


def test_sql_in_a_config_map_runs_under_a_lock(new_namespace):
    shop = new_namespace()
    shop.allow("run-once")
    for name in ("one", "two"):
        shop.kubectl("create", "configmap", name, f"--from-literal=schema.sql={name}\n")
        volume = {"name": "sql", "configMap": {"name": name}}
        mount = {"name": "sql", "mountPath": "/sql"}
        shop.deploy(shop.workload("web", 1, volumes=[volume], volumeMounts=[mount]))
        shop.label("deploy/web", lock="orders-db")
        for _ in range(2):
            command = f"cat /sql/schema.sql >>{MARKS}"
            assert migrate(shop, once_per="revision", command=command).code == 0
    assert shop.marks() == ["one", "two"]
    [lease] = shop.get("leases")["items"]
    assert lease["metadata"]["name"].startswith("lock-orders-db-")


def test_what_is_done_waits_for_no_pod(new_namespace):
    shop = shop_in(new_namespace(), "web")
    shop.apply(shop.cron_job("report"))
    by_image = {"task": "migrate", "once_per": "image", "command": MIGRATE}
    assert start("run", shop, "cronjob/report", place="one-off", **by_image).finish().code == 0
    assert migrate(shop, wait_for="nothing").code == 0
    shop.kubectl("scale", "deploy/web", "--replicas=0")
    shop.settle(0)
    again = (start("run", shop, "cronjob/report", **by_image), begin(shop, wait_for="nothing"))
    for run in (each.finish() for each in again):
        assert run.code == 0
        assert "already ran" in run.stdout
        assert "Waiting" not in run.stderr
    assert len(shop.marks()) == 2


@pytest.mark.parametrize(
    ("release", "settings"),
    [("1.1.0", {}), ("1.2.0", {}), ("1.2.0", {"lock": "orders-db", "once_per": "image"})],
)
def test_what_a_release_wrote_counts_with_and_without_a_label(
    new_namespace, released, release, settings
):
    shop = shop_in(new_namespace(), "web", "worker")
    assert migrate(shop, contents=released(release), **settings).code == 0
    assert "already ran" in migrate(shop).stdout
    assert states(shop) == [("web", "done")]
    shop.label("deploy/web", "deploy/worker", lock="orders-db", task="migrate")
    shop.roll_out("web")
    assert states(shop) == [("web", "done"), ("worker", "done")]
    assert ["already ran" in migrate(shop, name).stdout for name in ("worker", "web")] == [True] * 2
    assert shop.marks() == ["ran web"]


def test_an_empty_label_stops_the_steps_and_not_the_node_source(new_namespace):
    shop = shop_in(new_namespace(), "web")
    shop.label("deploy/web", lock="", task="migrate")
    cause = f"The label kubernetes-workloads/lock of {shop.name}/deployment/web is empty"
    migrate(shop).assert_failed(255, cause)
    mark(shop, "--task", "migrate", "--outcome", "succeeded").assert_failed(255, cause)
    start("rollout", shop, "deploy/web", action="restart").finish().assert_failed(255, cause)
    [node] = nodes_of(shop, "web", include_tasks=True)
    assert node["tasks:migrate"] == "pending"
    assert not passes_the_check(shop)
    assert shop.marks() == []
