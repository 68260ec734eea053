"""What the run step makes of each way in which a one-off pod can end, or fail to."""

import json

import pytest

from contents.cluster import lock
from contents.providers import one_off_pod, run

from .pods import at

LOST = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
EVICTED = {"phase": "Failed", "reason": "Evicted"}
SHELLS = ["", "none"]


def state(of_app, *, has_id=True, earlier=None, **of_pod):
    report = {"name": "app", "state": of_app, "lastState": earlier or {}}
    report |= {"containerID": "containerd://1"} if has_id else {}
    return {"phase": "Running", "containerStatuses": [report], **of_pod}


def ended(code, **of_container):
    return state({"terminated": {"exitCode": code, **of_container}})


RUNNING = state({"running": {}})
PULLING = state({"waiting": {"reason": "ImagePullBackOff"}}, has_id=False, phase="Pending")
NEVER_MADE = state(LOST, has_id=False, phase="Failed")


class Kubelet:
    """A one-off pod starts in one state, and is in another once it is followed or deleted."""

    def __init__(self, live):
        self.live, self.made, self.pod = live, 0, None
        self.first, self.last, self.when_deleted, self.is_evicted = RUNNING, None, None, False
        live.server.respond = self.respond

    def respond(self, request):
        path, pod = request.path, self.pod
        is_ours = pod and pod["metadata"]["name"] in path and pod in self.live.pods
        if is_ours and "/attach" in path:
            request.upgrade()
            return next(request.input())
        if is_ours and "watch=true" in path:
            return request.reply(self.event())
        if is_ours and request.command == "DELETE":
            pod["metadata"]["deletionTimestamp"] = at(1)
            return request.reply({})
        if request.command == "POST" and path.endswith("/pods"):
            self.made, self.pod = self.made + 1, json.loads(request.body) | {"status": self.first}
            self.pod["metadata"]["namespace"], self.pod["spec"]["nodeName"] = "prod", "worker"
            self.live.pods.append(self.pod)
            return request.reply(self.pod, 201)
        return self.live.respond(request)

    def event(self):
        is_deleted = "deletionTimestamp" in self.pod["metadata"]
        if not (status := self.when_deleted if is_deleted else self.last):
            return b""
        self.pod["status"] = status
        if self.is_evicted:
            self.pod["metadata"]["deletionTimestamp"] = at(1)
        if is_deleted:
            self.live.pods.remove(self.pod)
        event = {"type": "DELETED" if is_deleted else "MODIFIED", "object": self.pod}
        return json.dumps(event).encode() + b"\n"


@pytest.fixture
def kubelet(live, step):
    return Kubelet(live)


@pytest.fixture
def backfill(step):
    usual = {"task": "backfill", "command": "backfill", "place": "one-off", "timeout": 0.01}
    return lambda **settings: step(run, **usual | settings)


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("last", "is_evicted", "code", "runs_again"),
    [
        (ended(0), False, 0, False),
        (ended(78), False, 78, True),
        (ended(75), True, 75, True),
        (ended(0), True, 254, False),
        (ended(0) | EVICTED, False, 254, False),
        (ended(143), True, 254, False),
        (ended(137, reason="OOMKilled"), False, 254, False),
        (ended(255, reason="Unknown"), False, 254, False),
        (state(LOST, has_id=False, earlier=LOST, **EVICTED), False, 254, False),
        (state(LOST, has_id=False, **EVICTED), False, 254, False),
        (RUNNING | {"phase": "Failed"}, True, 254, False),
        (ended(78, message="kubernetes-workloads-never-started\n"), False, 255, True),
        (ended(128, reason="StartError"), False, 255, True),
    ],
)
def test_a_pod_that_was_seen_running(kubelet, backfill, shell, last, is_evicted, code, runs_again):
    kubelet.last, kubelet.is_evicted = last, is_evicted
    assert [backfill(shell=shell, execution=number).code for number in "12"] == [code] * 2
    assert kubelet.made == 1 + runs_again


@pytest.mark.parametrize(
    ("first", "when_deleted", "code"),
    [
        (PULLING, NEVER_MADE, 255),
        ({"phase": "Failed", "reason": "OutOfcpu"}, {"phase": "Failed", "reason": "OutOfcpu"}, 255),
        # The Kubernetes Node is cut off, or has been removed. The command may run there.
        (PULLING, None, 254),
        (PULLING, PULLING | {"phase": "Failed"}, 254),
        (PULLING, state(LOST, has_id=False, earlier=LOST, **EVICTED), 254),
    ],
)
def test_only_the_kubelet_can_prove_that_a_command_in_the_spec_never_started(
    kubelet, backfill, monkeypatch, first, when_deleted, code
):
    if not when_deleted:
        monkeypatch.setattr(one_off_pod, "STOP_SECONDS", 0)
    kubelet.first, kubelet.when_deleted = first, when_deleted
    assert backfill(shell="none").code == code


@pytest.mark.parametrize(("left_behind", "code"), [(PULLING, 0), (RUNNING, 255)])
def test_a_vanished_steps_pod_keeps_the_lock_only_if_it_runs(
    live, kubelet, backfill, monkeypatch, left_behind, code
):
    kubelet.last, kubelet.when_deleted = ended(0), NEVER_MADE
    backfill(shell="none", once_per="key", key="1")
    annotations = live.objects["leases"][0]["metadata"]["annotations"]
    for key, text in annotations.items():
        annotations[key] = text.replace("succeeded", "running")
    kubelet.pod["status"] = left_behind
    del kubelet.pod["metadata"]["deletionTimestamp"]

    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0)
    assert backfill(shell="none", once_per="key", key="2", execution="2").code == code
