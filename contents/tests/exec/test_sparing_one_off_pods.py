"""A one-off pod whose command may be running is neither deleted nor forgotten."""

from functools import partial

import pytest

from contents.record import lock

from ..kubelet import PULLING, RUNNING, ended, state
from ..leases import rewrite_last_run, store, stored


@pytest.fixture
def backfill(backfill):
    return partial(backfill, once_per="key", key="1")


@pytest.mark.parametrize("at_first", [RUNNING, PULLING], ids=["runs", "starts just then"])
def test_another_step_leaves_a_vanished_steps_pod_to_run(
    live, kubelet, backfill, monkeypatch, at_first
):
    kubelet.last = ended(0)
    backfill(shell="none")
    rewrite_last_run(live, outcome="running")
    del kubelet.pod["metadata"]["deletionTimestamp"]
    kubelet.pod["status"], kubelet.last, kubelet.when_deleted = at_first, RUNNING, ended(143)
    live.server.requests.clear()

    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0)
    backfill(shell="none", key="2", execution="2").assert_failed(255, "its command runs")
    assert live.writes == []
    assert "deletionTimestamp" not in kubelet.pod["metadata"]
    assert kubelet.made == 1
    assert stored(live)["runs"][-1]["outcome"] == "running"


def test_a_pod_that_would_succeed_gets_no_command_once_the_lock_is_lost(live, kubelet, backfill):
    def take_the_lock():
        store(live, stored(live) | {"runs": []})
        live.objects["leases"][0]["metadata"]["resourceVersion"] = "theirs"

    kubelet.on_create, kubelet.last = take_the_lock, ended(0)
    backfill().assert_failed(255, "another took the lock")
    assert kubelet.received == []
    assert stored(live)["runs"] == []


def test_an_init_container_that_succeeded_is_no_proof_that_the_command_never_started(
    kubelet, backfill, web_deployment
):
    web_deployment["spec"]["template"]["spec"]["initContainers"] = [{"name": "wait"}]
    [report] = state({"terminated": {"exitCode": 0}})["containerStatuses"]
    kubelet.first = PULLING
    kubelet.when_deleted = PULLING | {
        "phase": "Failed",
        "initContainerStatuses": [report | {"name": "wait"}],
    }
    assert backfill(shell="none").code == 254


def test_a_pod_that_starts_as_the_timeout_passes_is_followed_to_its_end(live, kubelet, backfill):
    kubelet.first, kubelet.last = PULLING, ended(0)
    assert backfill(shell="none").code == 0
    assert stored(live)["runs"][-1]["outcome"] == "succeeded"


def test_the_pod_of_a_step_that_has_just_taken_the_lock_is_no_leftover(live, kubelet, backfill):
    kubelet.last = ended(0)
    backfill()
    del kubelet.pod["metadata"]["deletionTimestamp"]
    kubelet.pod["status"], respond = PULLING, live.server.respond

    def take_the_lock_before_the_pods_are_listed(request):
        if "labelSelector=kubernetes-workloads%2Fone-off" in request.path:
            rewrite_last_run(live, outcome="preparing")
            live.objects["leases"][0]["metadata"]["resourceVersion"] = "theirs"
        respond(request)

    live.server.respond = take_the_lock_before_the_pods_are_listed
    backfill(key="2", execution="2").assert_failed(255, "Gave up")
    assert "deletionTimestamp" not in kubelet.pod["metadata"]
    assert kubelet.made == 1
