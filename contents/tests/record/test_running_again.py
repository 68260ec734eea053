"""When a command that has been tried may start again, and when it may not."""

import json

import pytest

from contents.record import lock
from contents.run.step import main as run

from ..kubelet import Kubelet, ended
from ..leases import LOCKED, rewrite_last_run, stored
from ..pods import make_pod


@pytest.mark.parametrize(("digest", "starts"), [("0a", 1), ("0b", 2)])
def test_an_image_with_a_digest_is_known_by_it_in_any_registry(live, step, digest, starts):
    kubelet = Kubelet(live)
    kubelet.last = ended(0)
    usual = {"task": "migrate", "command": "migrate", "place": "one-off", **LOCKED}
    for number, image in enumerate(["app@sha256:0a", f"mirror.test/app@sha256:{digest}"]):
        assert step(run, execution=number, image=image, **usual).code == 0
    assert kubelet.made == starts


def test_a_pod_with_no_controller_runs_once_for_each_of_its_images(live, migrate, node_of):
    live.pods = [make_pod("solo")]
    node = node_of()
    for number, image in enumerate(["app:1", "app:1", "app:2"]):
        live.pods[0]["spec"]["containers"][0]["image"] = image
        assert migrate(node=node, execution=number, once_per="image").code == 0
    assert len(live.started) == 2


def test_force_settles_an_unknown_run_of_the_same_image_by_another_name(live, migrate):
    migrate(**LOCKED)
    rewrite_last_run(live, outcome="died", occasion="0" * 32, image="mirror.test/app:1")
    migrate(execution="2", task="other", **LOCKED).assert_failed(254)
    assert migrate(execution="3", force=True, **LOCKED).code == 0
    assert migrate(execution="4", task="other", **LOCKED).code == 0


def test_force_answers_a_run_whose_pod_and_step_are_long_gone(live, migrate, monkeypatch):
    migrate(**LOCKED)
    rewrite_last_run(live, outcome="running", pod="gone", one_off=True)
    live.objects["leases"][0]["spec"]["renewTime"] = "2020-01-05T08:00:00.000000Z"
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0)
    assert migrate(execution="2", force=True, timeout=60, **LOCKED).code == 0
    assert [each["outcome"] for each in stored(live)["runs"]][1:] == ["succeeded"]


@pytest.mark.parametrize(
    ("message", "code", "next_code"),
    [('"migrate": executable file not found in $PATH', 255, 0), ("the runtime is gone", 254, 254)],
)
def test_without_a_shell_only_a_missing_program_proves_that_nothing_ran(
    live, migrate, message, code, next_code
):
    def fail(request):
        request.upgrade()
        request.send_frame(b"\x03" + json.dumps({"status": "Failure", "message": message}).encode())

    live.answers = [fail]
    migrate(shell="none", command="migrate").assert_failed(code)
    assert migrate(execution="2").code == next_code


@pytest.mark.parametrize(
    ("first", "code", "pods"),
    [
        (ended(78, message="kubernetes-workloads-never-started\n"), 0, 2),
        (ended(128, reason="StartError"), 255, 1),
    ],
)
def test_a_step_makes_another_pod_only_if_the_command_never_reached_the_first(
    live, migrate, first, code, pods
):
    kubelet, endings = Kubelet(live), [ended(0), first]
    kubelet.on_create = lambda: setattr(kubelet, "last", endings.pop())
    assert migrate(place="one-off", timeout=60).code == code
    assert kubelet.made == pods
