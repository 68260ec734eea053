"""Steps meet at one lock in simulated time, with one mishap in each test."""

import json
import math
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from types import SimpleNamespace

import pytest
from greenlet import getcurrent

from contents.cli import interrupt
from contents.errors import Failure
from contents.kube.errors import OUTAGE, NetworkError
from contents.record import lock, messages
from contents.record.decision import Candidate, Execution, Work
from contents.record.execution import stamped
from contents.record.format import leases_of
from contents.record.history import Mark, Run
from contents.record.lifecycle import Place
from contents.step import waiting
from contents.step.outcome import Command, Interrupted, Outcome, Result

from ..leases import HISTORY
from ..world import WORKLOAD, World, access_in, make_a_mark, take_a_turn

[LEASE, *_] = leases_of("migrate", WORKLOAD, "workload", "db")
FOR_GOOD = 10_000
USUAL = {
    "key": "1",
    "force": False,
    "marks": None,
    "one_off": False,
    "timeout": 600,
    # Between taking the lock and being ready to send the command.
    "stalls": 0,
    # Between sending the command and its arrival, which nothing can call back.
    "delivery": 0,
    "lasts": 5,
    "result": Result.of_exit_code(0),
    # What the step makes of its command's end, if not the truth.
    "sees": None,
    "cut_off": (0, 0),
    # From the moment that its run is on record, before it has heard so.
    "then_cut_off_until": 0,
    "killed_at": math.inf,
}


class Scene(World):
    """Nothing goes wrong here by chance."""

    def __init__(self):
        super().__init__(seed=0, trouble=0)
        self.commands, self.cleared, self.steps = {}, [], []

    def travel(self):
        self.sleep(0.01)
        assert self.now < FOR_GOOD, "a step never ended"
        start, end = getcurrent().process.cut_off
        if start <= self.now < end:
            raise NetworkError("lost")

    def keep(self, body, **more):
        step = getcurrent().process
        if getattr(step, "then_cut_off_until", 0) and not more:
            step.cut_off = (0, step.then_cut_off_until)
        return super().keep(body, **more)

    def rewrite_runs(self, change):
        lease = json.loads(self.lease)
        annotations = lease["metadata"]["annotations"]
        record = json.loads(annotations[HISTORY])
        annotations[HISTORY] = json.dumps(record | {"runs": change(record["runs"])})
        self.keep(lease)

    @property
    def runs(self):
        return json.loads(json.loads(self.lease)["metadata"]["annotations"][HISTORY])["runs"]

    @property
    def outcomes(self):
        return [each["outcome"] for each in self.runs]

    @property
    def started(self):
        return [each.key for each in self.commands.values()]

    def step(self, at=0, **details):
        step = SimpleNamespace(**USUAL | details, is_killed=False, clock=0, code=None)
        step.who = Execution(*[str(len(self.steps))] * 2)
        self.steps.append(step)

        def take():
            try:
                step.code = exit_code(self, step)
            except Failure as failure:
                step.code = failure.exit_code
            except SystemExit as stop:
                step.code = stop.code
            except OUTAGE:
                step.code = 255

        self.spawn(take, at, step)

    def play(self):
        """Each step's exit code."""
        self.run()
        for earlier, later in pairwise(self.commands.values()):
            assert earlier.end <= later.start, "two commands ran at once"
        return [step.code for step in self.steps]


class Scripted(Command):
    def __init__(self, scene, line, step):
        self.scene, self.id, self.step = scene, line.id, step

    def start(self, confirm):
        scene, step = self.scene, self.step
        scene.sleep(step.stalls)
        confirm()
        scene.sleep(step.delivery)
        scene.commands[self.id] = SimpleNamespace(
            key=step.key, start=scene.now, end=scene.now + step.lasts, result=step.result
        )

    def look(self):
        if not (ran := self.scene.commands.get(self.id)):
            raise Interrupted("It never started.")
        return ran.result if self.scene.now >= ran.end else None

    def follow(self, may_stop):
        while not (result := self.look()):
            if interrupt.was_killed() and may_stop():
                ran = self.scene.commands[self.id]
                ran.end, ran.result = self.scene.now, Result(Outcome.KILLED)
            self.scene.sleep(1)
        if self.step.sees:
            self.scene.sleep(2)
        return self.step.sees or result

    def clear(self):
        self.scene.cleared.append(self.id)


class Anywhere(Place):
    def __init__(self, scene, step):
        self.scene, self.step = scene, step

    def work(self):
        return Work.for_key("migrate", self.step.key)

    @cached_property
    def line(self):
        line = stamped(self.work().as_a(Run), self.step.who)
        if self.step.one_off:
            return replace(line, one_off=True, outcome=Outcome.PREPARING)
        return line

    def prepare(self):
        return Scripted(self.scene, self.line, self.step)


def exit_code(scene, step):
    access, place = access_in(scene, step.timeout), Anywhere(scene, step)
    if step.marks:
        mark = stamped(replace(place.work().as_a(Mark), outcome=step.marks), step.who)
        make_a_mark(access, LEASE, place.work(), mark)
        return 0
    return take_a_turn(
        access, LEASE, Candidate(step.who, step.force), lambda: Anywhere(scene, step)
    )


@pytest.fixture
def scene(monkeypatch, capfd):
    made = Scene()
    made.replace_the_real_one(monkeypatch, lambda line: Scripted(made, line, getcurrent().process))
    for module in (interrupt, lock, messages, waiting):
        monkeypatch.setattr(
            module, "was_killed", lambda: made.now >= getcurrent().process.killed_at
        )
    monkeypatch.setattr(interrupt, "exit_code", lambda: interrupt.KILLED)
    return made


@pytest.mark.parametrize("one_off", [False, True])
def test_a_step_that_is_slow_to_start_keeps_its_turn(scene, one_off):
    scene.step(one_off=one_off, stalls=100)
    scene.step(at=1, key="2")
    assert scene.play() == [0, 0]
    assert scene.started == ["1", "2"]


def test_an_outage_that_both_steps_met_is_not_the_holders_silence(scene):
    scene.step(one_off=True, stalls=120, cut_off=(5, 108))
    scene.step(at=1, key="2", cut_off=(5, 100))
    assert scene.play() == [0, 0]
    assert scene.started == ["1", "2"]


def test_a_one_off_pod_gets_no_command_once_another_step_has_the_lock(scene):
    scene.step(one_off=True, stalls=60, cut_off=(5, 55))
    scene.step(at=1, key="2", lasts=60)
    assert scene.play() == [255, 0]
    assert scene.started == ["2"]
    assert scene.outcomes == ["succeeded"]


def test_a_step_that_stalled_before_the_start_does_not_start_beside_the_next(scene):
    scene.step(stalls=60, cut_off=(5, 55))
    scene.step(at=1, key="2", lasts=60)
    assert scene.play() == [255, 0]
    assert scene.started == ["2"]


@pytest.mark.parametrize("stalls", range(0, 60, 3))
def test_however_long_a_cut_off_step_stalls_it_never_starts_beside_the_next(scene, stalls):
    scene.step(stalls=stalls, delivery=9, lasts=100, timeout=1, cut_off=(0.5, FOR_GOOD))
    scene.step(at=1, key="2", lasts=100)
    assert scene.play()[1] == 0
    assert scene.started == (["1", "2"] if stalls < 20 else ["2"])


def test_a_step_that_stalled_and_kept_the_lock_tries_again(scene):
    scene.step(stalls=25, cut_off=(5, 30))
    assert scene.play() == [0]
    assert scene.started == ["1"]
    assert scene.outcomes == ["succeeded"]


@pytest.mark.parametrize("cut_off", [(0, 0), (2, 500)])
def test_a_step_that_has_seen_a_run_goes_on_waiting_when_the_lease_is_deleted(scene, cut_off):
    scene.step(lasts=100, cut_off=cut_off)
    scene.step(at=1, key="2")
    scene.spawn(scene.delete_the_lease, 3)
    scene.step(at=6, key="2")
    assert scene.play() == [0, 0, 0]
    assert scene.started == ["1", "2"]
    assert scene.outcomes == ["succeeded"] * 2


@pytest.mark.parametrize("marks", [Outcome.FAILED, Outcome.SUCCEEDED])
def test_a_mark_that_waits_settles_no_unknown_outcome_that_nobody_has_checked(scene, marks):
    scene.step(lasts=3, sees=Result(Outcome.DISCONNECTED))
    scene.step(at=1, marks=marks)
    assert scene.play() == [254, 255]
    assert scene.outcomes == ["disconnected"]


@pytest.mark.parametrize(
    ("code", "marks", "then"),
    [(0, Outcome.FAILED, 255), (7, Outcome.SUCCEEDED, 255), (0, Outcome.SUCCEEDED, 0)],
)
def test_a_mark_that_waits_does_not_overrule_what_it_waited_for(scene, code, marks, then):
    scene.step(lasts=5, result=Result.of_exit_code(code))
    scene.step(at=1, marks=marks)
    assert scene.play() == [code, then]
    assert len(scene.outcomes) == (1 if then else 2)


@pytest.mark.parametrize("one_off", [False, True])
def test_a_run_whose_lease_is_deleted_takes_the_lock_again(scene, one_off):
    scene.step(one_off=one_off, lasts=100)
    scene.spawn(scene.delete_the_lease, 5)
    scene.step(at=20, key="2")
    scene.step(at=25)
    assert scene.play() == [0, 0, 0]
    assert scene.started == ["1", "2"]
    assert scene.outcomes == ["succeeded"] * 2


@pytest.mark.parametrize("cut_off", [(0, 0), (5, 27)])
def test_a_run_whose_lease_is_restored_in_place_takes_the_lock_again(scene, cut_off):
    scene.step(lasts=200, result=Result(Outcome.DIED), cut_off=cut_off)
    scene.spawn(lambda: scene.rewrite_runs(lambda runs: []), 100)
    scene.step(at=120)
    assert scene.play() == [254, 254]
    assert scene.started == ["1"]
    assert scene.outcomes == ["died"]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_step_that_has_taken_over_also_puts_the_run_back(scene, is_deleted):
    scene.step(lasts=200, timeout=1, cut_off=(2, FOR_GOOD))
    scene.step(at=1)
    scene.spawn(
        scene.delete_the_lease if is_deleted else lambda: scene.rewrite_runs(lambda _: []), 100
    )
    scene.step(at=120)
    assert scene.play() == [0, 0, 0]
    assert scene.started == ["1"]


def test_a_command_that_gave_an_exit_code_has_run_whatever_became_of_its_line(scene):
    scene.step(lasts=65, result=Result(Outcome.DIED, 137), cut_off=(1, 60))
    scene.spawn(lambda: scene.rewrite_runs(lambda runs: []), 40)
    assert scene.play() == [254]
    assert scene.outcomes == ["died"]


def test_an_unknown_outcome_is_recorded_although_the_lease_is_gone(scene):
    scene.step(result=Result(Outcome.DIED))
    scene.spawn(scene.delete_the_lease, 2)
    scene.step(at=20)
    assert scene.play() == [254, 254]
    assert scene.started == ["1"]


@pytest.mark.parametrize(
    ("cut_off", "code", "outcomes"), [((0, 0), 254, ["vanished"]), ((1, 60), 255, [])]
)
def test_only_a_step_that_was_cut_off_takes_a_missing_line_to_mean_that_nothing_ran(
    scene, cut_off, code, outcomes
):
    lasts = cut_off[1] + 5
    scene.step(lasts=lasts, result=Result(Outcome.VANISHED), cut_off=cut_off)
    scene.spawn(lambda: scene.rewrite_runs(lambda runs: []), lasts - 3 if code == 254 else 40)
    assert scene.play() == [code]
    assert scene.outcomes == outcomes


def test_an_outcome_is_recorded_after_an_outage_however_short_the_timeout(scene):
    scene.step(timeout=1, cut_off=(2, 50), result=Result.of_exit_code(7))
    assert scene.play() == [7]
    assert scene.outcomes == ["failed"]
    assert scene.cleared == list(scene.commands)


def test_an_outcome_that_cannot_be_recorded_is_left_for_the_next_step_to_find(scene):
    scene.step(timeout=1, cut_off=(2, FOR_GOOD), result=Result.of_exit_code(7))
    assert scene.play() == [7]
    assert scene.outcomes == ["running"]
    assert scene.cleared == []


@pytest.mark.parametrize("code", [0, 7])
def test_a_step_that_missed_the_end_takes_the_outcome_that_another_saw(scene, code):
    result = Result.of_exit_code(code)
    scene.step(lasts=60, cut_off=(2, 70), result=result, sees=Result(Outcome.VANISHED))
    scene.step(at=1)
    assert scene.play() == [code, code]
    assert scene.outcomes == [result.outcome]


def test_a_step_that_saw_the_end_corrects_another_that_did_not(scene):
    scene.step(lasts=60, cut_off=(2, 70))
    scene.step(at=1, sees=Result(Outcome.VANISHED))
    assert scene.play() == [0, 254]
    assert scene.outcomes == ["succeeded"]


def test_a_kill_ends_the_steps_own_command(scene):
    scene.step(lasts=100, killed_at=10)
    assert scene.play() == [interrupt.KILLED]
    assert scene.outcomes == ["killed"]


@pytest.mark.parametrize("one_off", [False, True])
def test_a_kill_before_the_start_starts_nothing_and_blocks_nothing(scene, one_off):
    scene.step(one_off=one_off, stalls=5, killed_at=2)
    assert scene.play() == [interrupt.KILLED]
    assert scene.started == []
    assert scene.outcomes == []


@pytest.mark.parametrize(
    ("back_at", "outcome"), [(45, "succeeded"), (62, "succeeded"), (FOR_GOOD, "killed")]
)
def test_a_kill_of_a_step_that_took_over_ends_the_command_only_if_its_own_step_stays_away(
    scene, back_at, outcome
):
    scene.step(lasts=100, timeout=1, cut_off=(2, back_at))
    scene.step(at=1, killed_at=60)
    assert scene.play()[1] == interrupt.KILLED
    assert scene.outcomes == [outcome]


@pytest.mark.parametrize("key", ["1", "2"])
def test_force_waits_for_a_command_whose_step_is_gone(scene, key):
    scene.step(lasts=100, timeout=1, cut_off=(2, FOR_GOOD))
    scene.step(at=1, key=key, force=True)
    assert scene.play() == [0, 0]
    assert scene.started == sorted({"1", key})


@pytest.mark.parametrize("details", [{}, {"cut_off": (2, 150)}, {"one_off": True, "stalls": 60}])
def test_a_run_that_lives_cannot_be_marked(scene, details):
    scene.step(lasts=100, **details)
    scene.step(at=1, marks=Outcome.FAILED)
    assert scene.play() == [0, 255]
    assert scene.outcomes == ["succeeded"]


@pytest.mark.parametrize(("until", "code", "outcomes"), [(10, 0, ["succeeded"]), (90, 255, [])])
def test_a_lock_that_was_taken_with_no_reply_is_used_or_given_back(scene, until, code, outcomes):
    scene.step(timeout=1, then_cut_off_until=until)
    assert scene.play() == [code]
    assert scene.outcomes == outcomes
    assert len(scene.started) == len(outcomes)


def test_two_steps_that_arrive_together_start_one_command_and_both_end_as_it_did(scene):
    for _ in range(2):
        scene.step(result=Result.of_exit_code(7))
    assert scene.play() == [7, 7]
    assert scene.started == ["1"]
    assert scene.outcomes == ["failed"]


def test_a_step_that_gives_up_makes_no_lease_in_place_of_a_deleted_one(scene):
    scene.step(stalls=5, killed_at=2)
    scene.spawn(scene.delete_the_lease, 1)
    assert scene.play() == [interrupt.KILLED]
    assert scene.lease is None
