"""A step takes the lock of its workload's label, or the one that it has left out."""

import json

import pytest

from contents.rollout.step import main as rollout
from contents.run.mark import main as mark
from contents.status.step import main as status

from ..controllers import WEB, cron_job, deploy, label, pod_of
from ..leases import bury, rewrite_last_run, store, stored
from ..pods import at

RESTART = {"action": "restart", "wait": False, "timeout": 0.01}


@pytest.fixture
def states(terminal):
    def shown(*flags):
        rows = json.loads(terminal(status, "status", "-o", "json", *flags).stdout)
        return [(row["workload"].rpartition("/")[2], row["state"]) for row in rows]

    return shown


def lease_names(live):
    return [each["metadata"]["name"][:-13] for each in live.objects["leases"]]


def test_runs_marks_and_rollouts_take_the_lock_of_the_label(live, migrate, step, worker):
    label(live, "web", "worker", lock="Orders-DB")
    assert "Taking the lock orders-db." in migrate().stderr
    assert "already ran for this image" in migrate(node=worker, lock="orders-db").stdout
    assert step(mark, worker, task="migrate", outcome="failed", reason="restored").code == 0
    assert step(rollout, **RESTART).code == 0
    assert [each.get("kind") for each in stored(live)["runs"]] == [None, "mark", "rollout"]
    assert lease_names(live) == ["lock-orders-db"]
    assert len(live.started) == 1


def test_scope_namespace_does_not_take_it(live, migrate):
    label(live, "web", lock="db")
    assert migrate(scope="namespace", once_per="image").code == 0
    assert lease_names(live) == ["task-migrate"]


def test_unless_the_task_has_run_under_it(live, migrate, worker):
    label(live, "web", "worker", lock="db")
    migrate()
    assert "already ran" in migrate(node=worker, scope="namespace", once_per="image").stdout


def test_another_lock_needs_force_or_a_history(live, migrate, step):
    label(live, "web", lock="orders-db")
    other = {"lock": "order-db", "task": "index"}
    said = {"outcome": "succeeded", "reason": "why"}
    for refused in (
        migrate(**other),
        step(mark, **other, **said),
        step(rollout, lock="order-db", **RESTART),
    ):
        refused.assert_failed(255, "names the lock orders-db")
    assert live.writes == []
    assert migrate(force=True, **other).code == 0
    assert migrate(**other | {"task": "more"}).code == 0
    assert lease_names(live) == ["lock-order-db"]
    assert len(live.started) == 2


def test_by_revision_under_a_lock_each_workload_has_its_own(live, migrate, worker):
    by_revision = {"lock": "db", "once_per": "revision"}
    for _ in range(2):
        assert migrate(**by_revision).code == 0
        assert migrate(node=worker, **by_revision).code == 0
    deploy(live, revision="restarted", number=2)
    assert migrate(**by_revision).stdout == "web-restarted-0\n"
    assert len(live.started) == 3


@pytest.mark.parametrize("more", [{}, {"scope": "namespace", "once_per": "image"}])
def test_a_lock_that_is_left_out_is_taken(live, migrate, more):
    migrate(lock="db")
    assert "already ran for this image" in migrate(execution="2", **more).stdout
    rewrite_last_run(live, outcome="running")
    migrate(execution="3", **more).assert_failed(255, "the lock that migrate took")
    assert lease_names(live) == ["lock-db"]
    assert len(live.started) == 1


def test_that_lock_is_remembered_however_long_ago_and_whoever_ran_last(live, migrate, worker):
    migrate(lock="db")
    migrate(node=worker, lock="db", force=True, execution="2")
    bury(live)
    migrate(lock="db", task="folding")
    assert "already ran" in migrate(execution="3").stdout
    assert len(live.started) == 3


def test_another_task_or_workload_does_not_inherit_it(live, migrate, worker):
    migrate(lock="db")
    assert migrate(task="clean").code == 0
    assert migrate(node=worker).code == 0
    assert lease_names(live) == ["lock-db", "task-clean-web", "task-migrate-worker"]


def test_a_lock_is_not_inherited_through_another_task_of_the_workload(live, migrate, worker):
    migrate(lock="db", task="seed")
    migrate(lock="db", node=worker)
    assert migrate().stdout == "web-7f4b-0\n"
    assert lease_names(live) == ["lock-db", "task-migrate-web"]


@pytest.mark.parametrize("labels", [{}, {"lock": "other"}])
def test_the_run_of_a_workload_that_does_not_share_the_label_does_not_count(
    live, migrate, worker, labels
):
    migrate()
    label(live, "web", **labels)
    label(live, "worker", lock="db")
    assert migrate(node=worker).stdout == "worker-7f4b-0\n"


def test_of_several_locks_none_is_guessed(live, migrate):
    assert [migrate(lock=each).code for each in "abab"] == [0] * 4
    migrate().assert_failed(255, "under the locks a, b.")
    assert len(live.started) == 2


def test_a_label_that_disagrees_with_the_record_is_settled_by_naming_its_lock_once(
    live, migrate, states
):
    migrate(lock="old")
    rewrite_last_run(live, started="2026-01-01T00:00:00Z")
    label(live, "web", lock="new")
    migrate().assert_failed(255, "under the lock old, but its label names new")
    assert migrate(lock="new").code == 0
    assert "already ran" in migrate(execution="2").stdout
    assert len(live.started) == 2
    assert states() == [("web", "done")]


@pytest.mark.parametrize(
    ("runs", "takes_the_labels"),
    [
        (["new", "old", "new"], True),
        (["old", "new", "old"], False),
        (["old", "old", "new"], True),
        (["new", "new", "old"], False),
        (["old", "new", "other"], False),
    ],
)
def test_the_labels_lock_is_taken_only_if_the_tasks_last_run_was_under_it(
    live, migrate, runs, takes_the_labels
):
    for minute, lock in enumerate(runs):
        assert migrate(lock=lock, once_per="key", key=minute).code == 0
        rewrite_last_run(live, lease_names(live).index(f"lock-{lock}"), started=at(minute))
    label(live, "web", lock="new")
    left_out = migrate(once_per="key", key="next")
    if takes_the_labels:
        assert left_out.code == 0, left_out.stderr
        assert "Taking the lock new." in left_out.stderr
    else:
        left_out.assert_failed(255, "lock: name one.")


def test_of_two_locks_with_runs_at_one_time_neither_is_guessed(live, migrate):
    for position, lock in enumerate(["old", "new"]):
        migrate(lock=lock)
        rewrite_last_run(live, position, started=at(0))
    label(live, "web", lock="new")
    migrate().assert_failed(255, "lock: name one.")


def test_a_damaged_lock_stops_only_the_workloads_that_it_names(live, migrate, worker):
    migrate(lock="db")
    store(live, json.dumps(stored(live))[:-1].replace("web", "worker-2") + f'"{WEB}"')
    migrate().assert_failed(255, "is damaged")
    assert migrate(node=worker).code == 0


def test_a_run_from_before_the_label_counts_for_all_its_workloads(live, migrate, worker, states):
    migrate()
    label(live, "worker", lock="db", task="migrate")
    assert states() == [("web", "done"), ("worker", "pending")]
    label(live, "web", lock="db")
    assert states() == [("web", "done"), ("worker", "done")]
    assert states("prod/deploy/worker") == [("worker", "done")]
    assert "already ran" in migrate(node=worker).stdout
    assert len(live.started) == 1


@pytest.mark.parametrize("labels", [{}, {"lock": "db"}])
def test_a_task_label_is_pending_from_the_start(live, migrate, states, node_of, terminal, labels):
    label(live, "web", task="Migrate", **labels)
    for state, code in (("pending", 1), ("done", 0)):
        assert states() == states(WEB) == states("--task", "migrate") == [("web", state)]
        assert node_of(include_tasks=True)["tasks:migrate"] == state
        assert terminal(status, "status", "--check").code == code
        migrate()
    assert states("--task", "other") == states("--lock", "other") == []


def test_it_shows_the_run_of_another_workload_of_the_lock(live, migrate, worker, states):
    label(live, "web", "worker", lock="db")
    label(live, "worker", task="migrate")
    migrate(command="false")
    assert states() == [("web", "failed"), ("worker", "failed")]
    migrate(execution="2")
    assert states() == [("web", "done"), ("worker", "done")]
    deploy(live, "worker", "new", 2)
    label(live, "worker", lock="db", task="migrate")
    assert states() == [("web", "done"), ("worker", "pending")]
    store(live, "{")
    assert {state for _, state in states()} == {"damaged"}


def test_a_task_label_in_a_namespace_with_no_record(live, migrate, states):
    migrate()
    [report] = live.add("cronjobs", cron_job())
    report["metadata"] |= {"namespace": "new", "labels": {"kubernetes-workloads/task": "migrate"}}
    live.forbidden = {"list rollouts"}
    assert states() == [("report", "pending"), ("web", "done")]


@pytest.mark.parametrize("empty", ["lock", "task"])
def test_an_empty_label_is_an_error_that_costs_no_node(
    live, source, terminal, step, migrate, empty
):
    migrate()
    label(live, "web", **{empty: ""})
    cause = f"The label kubernetes-workloads/{empty} of {WEB} is empty"
    migrate().assert_failed(255, cause)
    for shown in (terminal(status, "status", "--check"), step(status, check=True)):
        assert shown.code == 1
        assert cause in shown.stdout
    listed = source(url=live.url, token="t", include_tasks=True)
    assert len(listed.nodes) == 3
    assert cause in listed.stderr


def test_a_failed_key_keeps_its_row_until_it_succeeds_or_is_marked(live, migrate, step, states):
    by_key = {"once_per": "key", "lock": "db"}
    for key, command in (("jan", "false"), ("feb", "false"), ("mar", "true")):
        migrate(key=key, command=command, **by_key)
    bury(live)
    migrate(key="apr", **by_key)
    shown = ("--task", "migrate")
    assert states(*shown) == [("web", "done"), ("web", "failed"), ("web", "failed")]
    assert states(*shown, "--key", "apr") == [("web", "done")]
    migrate(key="feb", execution="2", **by_key)
    step(mark, task="migrate", key="jan", outcome="succeeded", reason="by hand", **by_key)
    assert states(*shown) == [("web", "done")]


@pytest.mark.parametrize("settings", [{}, {"once_per": "image"}, {"wait_for": "nothing"}])
def test_what_is_done_waits_for_no_pod(live, migrate, settings):
    migrate(**settings)
    live.pods = []
    assert "already ran" in migrate(execution="2", **settings).stdout
    migrate(task="new", **settings).assert_failed(255, "a running pod")


def test_nor_does_it_on_a_cron_job_or_a_pod_that_has_crashed(live, migrate, node_of):
    live.add("cronjobs", cron_job())
    live.pods = [pod_of("report-x", None, owner="Job/report-29460000"), pod_of("solo", None)]
    nodes = [node_of(position) for position in range(2)]
    assert [node["default:workload_kind"] for node in nodes] == ["CronJob", "Pod"]
    assert [migrate(node=each, once_per="image").code for each in nodes] == [0, 0]
    live.pods = [pod_of("solo", None, states={"app": "waiting"}, ready=False)]
    assert all("already ran" in migrate(node=each, once_per="image").stdout for each in nodes)
