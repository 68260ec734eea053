"""Which waits of a step share its timeout, and which have one of their own. Time is simulated."""

import pytest

from contents import deadline
from contents.rollout.step import main as rollout
from contents.step import waiting

from ..controllers import deploy
from ..leases import rewrite_last_run

LOCKED = {"lock": "db", "once_per": "image"}


class Clock:
    def __init__(self):
        self.now, self.events = 0, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 1e-6
        while self.events and self.events[0][0] <= self.now:
            self.events.pop(0)[1]()


@pytest.fixture
def clock(monkeypatch):
    made = Clock()
    for module in (deadline, waiting):
        monkeypatch.setattr(module, "time", made)
    return made


@pytest.fixture
def lock_is_held(live, migrate, clock):
    def until(seconds):
        migrate(**LOCKED)
        rewrite_last_run(live, outcome="running")
        clock.events.append((seconds, lambda: rewrite_last_run(live, outcome="succeeded")))

    return until


@pytest.mark.parametrize(("freed", "done", "code"), [(50, 100, 0), (50, 120, 1), (70, 80, 255)])
def test_a_rollout_has_the_whole_timeout_after_its_wait_for_the_lock(
    step, web_deployment, clock, lock_is_held, freed, done, code
):
    lock_is_held(freed)
    clock.events.append((done, lambda: web_deployment["status"].update(availableReplicas=3)))
    web_deployment["status"]["availableReplicas"] = 0
    assert step(rollout, lock="db", timeout=60).code == code


@pytest.mark.parametrize(("done", "is_back"), [(100, True), (130, False)])
def test_an_undo_has_the_whole_timeout_again(live, step, clock, done, is_back):
    def becomes_available():
        live.objects["deployments"][0]["status"].update(availableReplicas=3, observedGeneration=9)

    live.objects["deployments"][0]["status"]["availableReplicas"] = 0
    clock.events.append((done, becomes_available))
    failed = step(rollout, action="set-image", image="app:2", undo_on_failure=True, timeout=60)
    assert failed.code == 1
    assert ("has rolled back" in failed.stdout) == is_back


@pytest.mark.parametrize(("execution", "code"), [("1", 0), ("2", 255)])
def test_only_the_wait_for_its_own_executions_command_has_no_timeout(
    migrate, lock_is_held, execution, code
):
    lock_is_held(200)
    assert migrate(execution=execution, timeout=60, **LOCKED).code == code


@pytest.mark.parametrize(("pod_comes", "code"), [(55, 0), (100, 255)])
def test_a_runs_waits_for_the_lock_and_for_a_pod_share_one_timeout(
    live, migrate, clock, lock_is_held, pod_comes, code
):
    lock_is_held(50)
    live.pods = []
    clock.events.append((pod_comes, lambda: deploy(live, revision="new", number=2)))
    assert migrate(task="seed", execution="2", timeout=60, **LOCKED).code == code
