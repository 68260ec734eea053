"""Steps race for one lock in seeded schedules, and what really ran is counted from outside."""

import json
from collections import Counter
from dataclasses import replace
from functools import cached_property
from itertools import combinations, pairwise
from types import SimpleNamespace

import pytest
from greenlet import getcurrent

from contents.errors import Failure
from contents.kube.errors import OUTAGE, NotFound
from contents.record.decision import Candidate, Execution, Work
from contents.record.execution import stamped
from contents.record.format import leases_of
from contents.record.history import Change, Mark, Run
from contents.record.lifecycle import Place
from contents.step.outcome import Outcome

from ..world import WORKLOAD, World, access_in, make_a_mark, take_a_turn
from .simulated_commands import command_of


class Simulated(Place):
    def __init__(self, world, step):
        self.world, self.step = world, step

    def work(self):
        is_a_change = self.step.does == "rollout"
        return None if is_a_change else Work.for_key(self.step.task, self.step.key)

    @cached_property
    def line(self):
        if self.step.does == "rollout":
            return stamped(Change(action="restart"), self.step.who)
        line = stamped(self.work().as_a(Run), self.step.who)
        if self.step.does == "one-off":
            return replace(line, one_off=True, outcome=Outcome.PREPARING)
        return line

    def prepare(self):
        line, self.step.decided_on = self.line, [*self.step.reads]
        self.world.travel()
        if self.step.does == "pod":
            self.world.boxes[line.id] = "waiting"
        return command_of(self.world, line, self.step)


def exit_code(world, step, lease):
    access = access_in(world, step.timeout)
    place = Simulated(world, step)
    if step.does in ("succeeded", "failed"):
        mark = stamped(replace(place.work().as_a(Mark), outcome=Outcome(step.does)), step.who)
        step.mark = mark.id
        make_a_mark(access, lease, place.work(), mark)
        return 0
    return take_a_turn(
        access, lease, Candidate(step.who, step.force), lambda: Simulated(world, step)
    )


class Watched(World):
    """It notes each history that has reached a step."""

    def get(self, resource):
        reads = getcurrent().process.reads
        try:
            reads.append(lines_of(lease := super().get(resource)))
        except NotFound:
            reads.append([])
            raise
        return lease


def lines_of(lease):
    annotations = lease.get("metadata", {}).get("annotations", {})
    return json.loads(annotations.get("kubernetes-workloads/history", '{"runs": []}'))["runs"]


def play(seed, trouble, monkeypatch, deletes=False):
    world = Watched(seed, trouble)
    world.boxes, world.expires, world.changes, world.commands = {}, {}, {}, []
    world.steps, world.exits, world.seen = [], [], Counter()
    world.replace_the_real_one(monkeypatch, lambda line: command_of(world, line))
    choose, world.has_lock = world.random.choice, seed % 2
    lease, *_ = leases_of("a", WORKLOAD, "workload", "db" if world.has_lock else "")

    def take(step):
        getcurrent().process.reads = step.reads
        try:
            code = exit_code(world, step, lease)
        except Failure as failure:
            code = failure.exit_code
        except OUTAGE:
            code = 255
        world.exits.append(SimpleNamespace(**vars(step), code=code, at=world.now))

    for _ in range(world.random.randint(2, 7)):
        rollouts = ["rollout", "rollout"] if world.has_lock else []
        does = choose(["pod", "one-off"] * 5 + ["succeeded", "failed"] + rollouts)
        task = "restart" if does == "rollout" else choose("aab") if world.has_lock else "a"
        execution, delay = choose("12345"), choose([0, 0, 0.05, 2, 50, 120, 300])
        step = SimpleNamespace(does=does, task=task, key=choose("112"), arrival=delay)
        step.who, step.force = Execution(execution, execution), world.random.random() < 0.15
        step.timeout, step.reads, step.mark = choose([60, 600]) if trouble else 600, [], ""
        world.steps.append(step)
        world.spawn(lambda step=step: take(step), delay)
    if deletes:
        world.spawn(world.delete_the_lease, choose([1, 4, 25, 60, 130]))
    world.run()
    return world


def work(each):
    return each.task, each.key


def is_about(line, step):
    [once_for] = Work.for_key(step.task, step.key).fingerprints
    return (line.get("task", "a"), line["occasion"]) == (step.task, once_for)


def check(world):
    lines = lines_of(json.loads(world.lease or "{}"))
    outcomes = {line["id"]: line["outcome"] for line in lines if line.get("kind", "run") == "run"}

    def was_marked(about, outcomes, by):
        return any(
            work(s) == work(about) and s.does in outcomes and s.arrival <= by for s in world.steps
        )

    # Never two at once.
    for earlier, later in pairwise(world.commands):
        assert earlier.end <= later.start
    for change in world.changes.values():
        assert not any(ran.start <= change.at < ran.end for ran in world.commands)

    # Never two starts. Force counts only for what had ended when its step arrived.
    for position, later in enumerate(world.commands):
        if same := [ran for ran in world.commands[:position] if work(ran) == work(later)]:
            is_forced = later.force and same[-1].start <= later.arrival
            may_repeat = (same[-1].code or is_forced) and later.who not in [r.who for r in same]
            assert may_repeat or was_marked(
                later, ["failed", "succeeded"] if later.force else ["failed"], later.start
            )

    # Under a lock, nothing follows a command that died until someone has dealt with it.
    starts = [(ran.start, ran) for ran in world.commands] + [
        (c.at, c) for c in world.changes.values()
    ]
    for died in (ran for ran in world.commands if ran.code is None and world.has_lock):
        for at, step in sorted(
            (pair for pair in starts if pair[0] > died.start), key=lambda p: p[0]
        ):
            assert step.force or was_marked(died, ["failed", "succeeded"], at)
            if work(step) == work(died):
                break

    # A mark overrules only an outcome that was there when it arrived.
    for step in (each for each in world.steps if each.mark in [line["id"] for line in lines]):
        own = [each for each in lines if each["id"] == step.mark or is_about(each, step)]
        for last, mark in pairwise(own):
            if mark["id"] == step.mark and "kind" not in last and last["outcome"] != "died":
                assert last["outcome"] == step.does or last in step.reads[0]
        world.seen["mark"] += 1

    # Never a false outcome, in an exit code or on record.
    for ending in (each for each in world.exits if each.does in ("pod", "one-off")):
        ended = [r.code for r in world.commands if work(r) == work(ending) and r.end <= ending.at]
        marked = [0] if was_marked(ending, ["succeeded"], ending.at) else []
        assert ending.code in (254, 255, *ended, *marked)
    true_outcomes = {0: "succeeded", 7: "failed", None: "died"}
    for ran in world.commands:
        assert outcomes.pop(ran.id) in ("running", true_outcomes[ran.code])
    assert set(outcomes.values()) <= {"preparing", "running"}


@pytest.mark.parametrize("first", range(0, 1200, 200))
def test_never_two_starts_never_two_at_once_and_never_a_false_success(first, monkeypatch, capfd):
    seen = Counter()
    for seed in range(first, first + 200):
        print("seed", seed)
        check(world := play(seed, (0.03, 0.1, 0.3)[seed % 3], monkeypatch))
        seen.update([ending.code for ending in world.exits], **world.seen)
        seen.update(ran.does for ran in (*world.commands, *world.changes.values()))
        seen["killed"] += len(world.steps) - len(world.exits)
    # The schedules do reach every kind of step and of ending.
    kinds = (0, 7, 254, 255, "killed", "came back", "shutdown", "mark", "pod", "one-off", "rollout")
    assert all(seen[kind] for kind in kinds), seen


@pytest.mark.parametrize("first", range(0, 600, 200))
def test_no_step_starts_beside_a_run_that_it_saw_in_a_deleted_lease(first, monkeypatch, capfd):
    waited = 0
    for seed in range(first, first + 200):
        print("seed", seed)
        world = play(seed, (0, 0.03, 0.1)[seed % 3], monkeypatch, deletes=True)
        for earlier, later in combinations(world.commands, 2):
            reads = [[line["id"] for line in lines] for lines in later.decided_on]
            if any(earlier.id in ids for ids in reads):
                assert earlier.end <= later.start
                waited += any(earlier.id in one and not next_ for one, next_ in pairwise(reads))
    assert waited


def test_without_faults_each_step_ends_as_a_command_did(monkeypatch, capfd):
    for seed in range(200):
        check(world := play(seed, 0, monkeypatch))
        assert len(world.exits) == len(world.steps)
        for ending in world.exits:
            assert ending.code in (
                (0, 255) if ending.does in ("succeeded", "failed") else (0, 7)
            ), seed
