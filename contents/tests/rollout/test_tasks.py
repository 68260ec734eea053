"""A rollout ends no running task, and deploys no image that a task has failed for."""

import pytest

from contents.rollout.step import main as rollout

from ..controllers import controller, deploy, label, pod_of
from ..kubelet import ended
from ..leases import outcomes, rewrite_last_run
from ..pods import at

WAITS = "which this change would end"


@pytest.fixture
def change(step):
    return lambda **settings: step(rollout, **{"wait": False, "timeout": 0.01} | settings)


@pytest.mark.parametrize("of_task", [{}, {"lock": "db"}])
@pytest.mark.parametrize(
    ("settings", "waits"),
    [
        ({"action": "restart"}, True),
        ({"action": "restart", "lock": "other"}, True),
        ({"action": "set-image", "image": "app:2"}, True),
        ({"action": "scale", "replicas": 2}, True),
        ({"action": "stop"}, True),
        ({"action": "restart", "force": True}, False),
        ({"action": "set-image", "image": "app:1"}, False),
        ({"action": "scale", "replicas": 4}, False),
    ],
)
def test_only_a_change_that_would_end_its_pod_waits(
    migrate, live, change, web_deployment, of_task, settings, waits
):
    migrate(**of_task)
    rewrite_last_run(live, outcome="running")
    done, is_unchanged = change(**settings), web_deployment["metadata"]["resourceVersion"] == "0"
    assert done.code == (255 if waits else 0), done.stderr
    assert (WAITS in done.stderr) == waits
    assert is_unchanged == waits


@pytest.mark.parametrize(
    ("spec", "settings", "waits"),
    [
        ({}, {"action": "scale", "replicas": 2}, False),
        ({}, {"action": "scale", "replicas": 1}, True),
        ({"ordinals": {"start": 1}}, {"action": "scale", "replicas": 1}, False),
        ({"updateStrategy": {"rollingUpdate": {"partition": 2}}}, {"action": "restart"}, False),
        ({"updateStrategy": {"rollingUpdate": {"partition": 1}}}, {"action": "restart"}, True),
        ({"updateStrategy": {"type": "OnDelete"}}, {"action": "restart"}, False),
    ],
)
def test_a_stateful_set_ends_only_some_pods(live, migrate, change, node_of, spec, settings, waits):
    live.add("statefulsets", controller("db", **spec))
    live.pods = [pod_of("db-1", None, {"app": "db"}, owner="StatefulSet/db")]
    migrate(node=(node := node_of()), once_per="key", key="1", wait_for="nothing")
    rewrite_last_run(live, outcome="running")
    assert change(node=node, **settings).code == (255 if waits else 0)


def test_it_does_not_wait_for_a_one_off_pod_or_another_workload(live, migrate, change, node_of):
    deploy(live, "worker")
    migrate(node=node_of(label_selector="app=worker"), lock="db")
    rewrite_last_run(live, outcome="running")
    migrate()
    rewrite_last_run(live, 1, outcome="running", one_off=True)
    assert change(action="restart").code == 0


def test_it_goes_on_once_the_command_of_a_vanished_step_is_found_to_be_over(
    live, migrate, change, monkeypatch
):
    monkeypatch.setattr("contents.record.lock.SILENCE_SECONDS", 0)
    migrate()
    rewrite_last_run(live, outcome="running")
    live.forbidden = {"get pods/exec"}
    change(action="restart").assert_failed(255, WAITS)
    live.forbidden = set()
    assert change(action="restart").code == 0
    assert outcomes(live) == [("vanished", None)]


def test_an_image_that_a_task_has_failed_for_is_refused(live, migrate, change, kubelet):
    label(live, "web", lock="db")
    ahead, deploy_it = {"place": "one-off", "image": "app:2"}, {"action": "set-image"}
    kubelet.last = ended(3)
    assert migrate(**ahead).code == 3
    for image in ("app:2", "mirror.test/app:2"):
        change(image=image, **deploy_it).assert_failed(255, "migrate has failed for", "force")
    assert change(image="app:3", **deploy_it).code == 0
    assert change(image="app:2", force=True, **deploy_it).code == 0
    # A job that deploys and then migrates can be run again.
    assert change(image="app:2", **deploy_it).code == 0
    assert change(image="app:3", **deploy_it).code == 0
    kubelet.last = ended(0)
    assert migrate(execution="2", **ahead).code == 0
    assert change(image="app:2", **deploy_it).code == 0


def test_so_is_one_that_failed_before_the_lock(live, migrate, change, kubelet):
    kubelet.last = ended(3)
    migrate(place="one-off", image="app:2", once_per="image")
    change(action="set-image", image="app:2", lock="db").assert_failed(255, "has failed for")
    assert change(action="set-image", image="app:2").code == 0


def test_a_failure_under_another_lock_does_not_stop_it(live, migrate, change, kubelet):
    kubelet.last = ended(3)
    migrate(place="one-off", image="app:2", lock="search-index")
    assert change(action="set-image", image="app:2", lock="db").code == 0


def test_nor_does_one_that_was_not_for_the_image(live, migrate, change, kubelet):
    kubelet.last = ended(3)
    migrate(place="one-off", image="app:2", lock="db", once_per="key", key="1")
    assert change(action="set-image", image="app:2", lock="db").code == 0


def test_another_tasks_success_does_not_make_up_for_a_failure(live, migrate, change, kubelet):
    ahead = {"place": "one-off", "image": "app:2", "lock": "db"}
    kubelet.last = ended(3)
    migrate(**ahead)
    kubelet.last = ended(0)
    assert migrate(task="seed", **ahead).code == 0
    change(action="set-image", image="app:2", lock="db").assert_failed(255, "migrate has failed")


@pytest.mark.parametrize(("minute_without_lock", "is_refused"), [(1, False), (2, False), (3, True)])
def test_the_latest_line_counts_and_of_two_at_one_time_the_locks(
    live, migrate, change, kubelet, minute_without_lock, is_refused
):
    ahead = {"place": "one-off", "image": "app:2", "once_per": "image"}
    kubelet.last = ended(3)
    migrate(**ahead)
    kubelet.last = ended(0)
    assert migrate(lock="db", execution="2", **ahead).code == 0
    rewrite_last_run(live, 0, started=at(minute_without_lock))
    rewrite_last_run(live, 1, started=at(2))
    deployed = change(action="set-image", image="app:2", lock="db")
    assert deployed.code == (255 if is_refused else 0), deployed.stderr
