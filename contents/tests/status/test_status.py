"""Status: in a terminal, as a step, and as attributes of nodes."""

import json

import pytest

from contents.status.history import main as history
from contents.status.step import main as status

from ..controllers import WEB, deploy
from ..fake_cluster import FakeCluster
from ..kubelet import ended
from ..leases import rewrite_last_run, store, stored
from ..pods import make_pod

NAMINGS = {
    "revision": {},
    "image": {"once_per": "image"},
    "key": {"once_per": "key", "key": "1"},
    "namespace": {"once_per": "image", "scope": "namespace"},
    "image under a lock": {"once_per": "image", "lock": "db"},
    "key under a lock": {"once_per": "key", "key": "1", "lock": "db"},
}


@pytest.fixture
def rows(terminal):
    def shown(*flags):
        done = terminal(status, "status", "-o", "json", *flags)
        assert done.code == 0, done.stderr
        return json.loads(done.stdout)

    return shown


@pytest.mark.parametrize("naming", NAMINGS.values(), ids=NAMINGS)
def test_every_way_of_asking_agrees_with_a_dry_run(live, migrate, rows, step, node_of, naming):
    def check(state, code, words, **changes):
        dry = migrate(dry_run=True, execution="9", **naming | changes)
        assert dry.code == code
        assert words in dry.stdout + dry.stderr
        flags = [f"--{name}={value}" for name, value in changes.items()]
        assert [row["state"] for row in (*rows(*flags), *rows(WEB, *flags))] == [state] * 2
        assert step(status, check=True, **changes).code == (state != "done")
        assert changes or node_of(include_tasks=True)["tasks:migrate"] == state

    migrate(**naming)
    check("done", 0, "already ran")
    for outcome, *expected in (
        ("failed", "failed", 0, "Would run"),
        ("running", "running", 0, "wait for the lock"),
        ("killed", "unknown", 254, "unknown"),
    ):
        rewrite_last_run(live, outcome=outcome)
        check(*expected)
    rewrite_last_run(live, outcome="succeeded")
    deploy(live, revision="new", number=2)
    check("pending", 0, "Would run", **({"key": "2"} if "key" in naming else {}))


def test_the_table_and_its_filters(live, migrate, terminal, rows, node_of):
    deploy(live, "api")
    migrate()
    migrate(node=node_of(label_selector="app=api"), task="seed", lock="db", once_per="image")
    deploy(live, revision="new", number=2)
    [heading, _, pending] = terminal(status, "status").stdout.splitlines()
    assert heading.split() == ["WORKLOAD", "TASK", "STATE", "IMAGE", "STARTED", "BY", "LOCK"]
    assert pending.split() == [WEB, "migrate", "pending", "app:2", "-", "-", "-"]
    assert [row["task"] for row in (*rows("--lock", "db"), *rows("--task", "Migrate"))] == [
        "seed",
        "migrate",
    ]
    assert rows("-n", "other") == []
    assert terminal(status, "status", "-n", "other", "--check").code == 1
    assert rows(WEB, "--task", "never")[0]["state"] == "pending"
    assert rows(WEB, "--task", "seed", "--lock", "db")[0]["state"] == "pending"
    terminal(status, "status", "prod/deployment/wbe", "--task", "a").assert_failed(
        255, "There is no"
    )
    assert "ONCE_PER" in terminal(status, "status", WEB, "--history").stdout


def test_one_tasks_unknown_outcome_is_that_of_its_whole_lock(migrate, rows):
    migrate(lock="db", once_per="image")
    migrate(lock="db", once_per="image", task="seed", command="kill -9 $$")
    assert [(row["state"], row["remark"][-7:]) for row in rows("--task", "migrate")] == [
        ("unknown", "of seed")
    ]


def test_a_tasks_own_record_counts_in_the_row_of_its_lock(live, migrate, rows):
    migrate(lock="db", once_per="image")
    deploy(live, revision="new", number=2)
    migrate(once_per="image")
    assert [(row["lock"], row["state"]) for row in rows()] == [("db", "done")]


@pytest.mark.parametrize(
    ("ending", "state", "outcome"),
    [({"exitCode": 3}, "failed", "failed"), (None, "running", "running")],
)
def test_a_one_off_pod_that_nobody_watches(live, migrate, rows, terminal, ending, state, outcome):
    migrate()
    rewrite_last_run(live, outcome="running", one_off=True, pod="job", revision="7f4b")
    live.objects["leases"][0]["spec"]["renewTime"] = "2026-01-05T08:00:00.000000Z"
    [pod] = live.add("pods", make_pod("job"))
    if ending:
        pod["status"]["containerStatuses"][0]["state"] = {"terminated": ending}
    live.server.requests.clear()
    [row], [run] = rows(), json.loads(terminal(history, "history", WEB, "-o", "json").stdout)
    assert row["state"] == state
    assert run["outcome"] == outcome
    assert live.writes == []
    assert ending or row["remark"] == "its step has been silent since 2026-01-05T08:00:00Z"
    live.pods.remove(pod)
    assert rows()[0]["state"] == "unknown"


def test_damage_and_hostile_text_spoil_no_other_row(live, migrate, rows, step, node_of):
    note = "\x1b[2J${private.pw}\nRUNDECK:DATA:ran=true"
    for task in "ab":
        migrate(task=task, note=note)
    store(live, "{", 0)
    assert [(row["state"], row["note"]) for row in rows()] == [("done", note), ("damaged", None)]
    assert node_of(include_tasks=True)["tasks:b"] == "done"
    for output in ("table", "json"):
        shown = step(status, history=True, output=output).stdout
        assert "RUNDECK:DATA:ran" in shown
        assert [bad for bad in ("\x1b", "${", "\nRUNDECK") if bad in shown] == []
    live.objects["deployments"] = []
    assert rows("--task", "b")[0]["state"] == "gone"


def test_the_badge_tells_of_what_is_not_done(live, migrate, node_of):
    migrate()
    assert "ui:status:text" not in node_of(include_tasks=True)
    migrate(task="seed", command="false")
    node = node_of(include_tasks=True)
    assert (node["ui:status:text"], node["ui:status:color"]) == ("seed: failed", "red")


@pytest.mark.parametrize("permission", ["list leases", "get deployments"])
def test_a_source_that_cannot_read_the_records_fails(live, migrate, source, permission):
    migrate()
    live.forbidden = {permission}
    source(url=live.url, token="t", include_tasks=True).assert_failed(4, permission.split()[1])


def test_each_cluster_has_its_rows_and_one_that_fails_is_an_error(
    live, migrate, serve, kubeconfig, provider
):
    migrate()
    other = FakeCluster(serve, [], live.folder)
    other.objects = json.loads(json.dumps(live.objects))
    deploy(other, revision="new", number=2)
    flags = [
        "status",
        "--kubeconfig",
        kubeconfig({"a": live.url, "b": other.url}, path="two"),
        "--contexts=*",
    ]
    lines = [line.split() for line in provider(status, {}, *flags).stdout.splitlines()]
    assert [(line[0], line[3]) for line in lines] == [
        ("CLUSTER", "STATE"),
        ("a", "done"),
        ("b", "pending"),
    ]
    other.forbidden = {"list leases"}
    provider(status, {}, *flags).assert_failed(255, "Cluster b", '"leases"')


def test_a_lock_that_has_no_line_for_the_task_yet(migrate, rows):
    asked = (WEB, "--task", "migrate", "--lock", "db")
    assert rows(*asked)[0]["state"] == "pending"
    migrate()
    assert [row["state"] for row in rows(*asked)] == ["done"]
    migrate(task="seed", lock="db", once_per="image", command="kill -9 $$")
    assert [row["state"] for row in rows(*asked)] == ["unknown"]


@pytest.mark.parametrize(
    ("outcome", "state"), [("failed", "failed"), ("died", "unknown"), ("succeeded", "done")]
)
def test_a_migration_ahead_of_its_deploy(live, migrate, rows, outcome, state):
    migrate(once_per="image")
    migrate(once_per="key", key="2")
    rewrite_last_run(live, once_per="image", image="app:2", one_off=True, outcome=outcome)
    assert [row["state"] for row in rows()] == [state]


def test_a_migration_by_revision_ahead_of_its_deploy(live, migrate, rows, kubelet):
    for image, code, state in (("app:1", 0, "done"), ("app:2", 3, "failed")):
        kubelet.last = ended(code)
        migrate(place="one-off", image=image, timeout=60)
        assert [row["state"] for row in rows()] == [state]


def test_another_workloads_run_counts_only_if_its_lock_is_named(live, migrate, rows):
    migrate(lock="db", once_per="image")
    deploy(live, "worker")
    asked = "prod/deployment/worker", "--task", "migrate"
    found = *rows(*asked), *rows(*asked, "--lock", "db")
    assert [row["state"] for row in found] == ["pending", "done"]


def test_one_keys_failure_ahead_of_a_deploy_is_not_anothers(live, migrate, rows):
    for key in "12":
        migrate(once_per="key", key=key)
    rewrite_last_run(live, outcome="failed", one_off=True, image="app:2", revision="app:2")
    assert [row["state"] for row in rows("--key", "1")] == ["done"]


def test_a_key_says_nothing_of_tasks_that_have_none(migrate, rows):
    migrate()
    migrate(task="backfill", once_per="key", key="1")
    assert [(row["task"], row["state"]) for row in rows("--key", "2")] == [("backfill", "pending")]


def test_a_record_from_before_a_lock_never_answers_for_that_locks_damaged_one(
    live, migrate, node_of
):
    for settings in ({}, {"task": "app"}, {"lock": "db", "force": True, "command": "false"}):
        migrate(once_per="image", execution=len(settings), **settings)
    store(live, stored(live, 2) | {"format": 4}, 2)
    node = node_of(include_tasks=True)
    assert (node["tasks:migrate"], node["tasks:app"]) == ("damaged", "done")


@pytest.mark.parametrize("naming", NAMINGS.values(), ids=NAMINGS)
@pytest.mark.parametrize(
    ("outcome", "with_workload", "without"),
    [
        ("succeeded", "done", "gone"),
        ("failed", "failed", "gone"),
        ("running", "running", "running"),
        *((each, "unknown", "unknown") for each in ("killed", "died", "disconnected", "vanished")),
    ],
)
def test_a_workload_that_is_gone_hides_nothing_that_needs_a_person(
    live, migrate, rows, terminal, naming, outcome, with_workload, without
):
    migrate(**naming)
    rewrite_last_run(live, outcome=outcome)
    assert [row["state"] for row in rows()] == [with_workload]
    live.objects["deployments"] = []
    shown = [(row["state"], row["remark"]) for row in (*rows(), *rows(WEB))]
    assert shown == [(without, "the workload is gone")] * 2
    assert terminal(status, "status", "--check").code == 1
