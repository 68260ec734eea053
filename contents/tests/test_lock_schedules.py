"""Several steps race for one lock, on a server that fails at any point. Time is simulated."""

import json
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest
from greenlet import GreenletExit, getcurrent, greenlet

from contents import deadline
from contents.api.errors import OUTAGE, Conflict, NetworkError, NotFound
from contents.cluster import lock
from contents.errors import Failure, NothingRan
from contents.providers import turn_taking, waiting
from contents.providers.execution import Execution
from contents.providers.place import Place
from contents.rules.history import Outcome, Result, Task
from contents.step_settings import Run
from contents.workload import Workload

WORKLOAD = Workload("prod", "Deployment", "web")


class World:
    """Runs one step at a time. Every wait and every request is a chance for another to go first."""

    def __init__(self, seed, trouble):
        self.random, self.trouble, self.now = random.Random(seed), trouble, 0
        self.wake_at, self.scheduler, self.is_over = {}, getcurrent(), False
        self.lease, self.version, self.commands, self.exits = None, 0, [], {}
        start = self.random.uniform(0, 40)
        self.outage = (start, start + self.random.choice([0, 5, 50, 200]) * bool(trouble))

    def spawn(self, work, delay=0, process=None):
        thread = greenlet(work, self.scheduler)
        thread.process = process or SimpleNamespace(is_killed=False)
        self.wake_at[thread] = self.now + delay
        return thread

    def run(self):
        while self.wake_at:
            thread = min(self.wake_at, key=self.wake_at.get)
            self.now = self.wake_at.pop(thread)
            if not thread.process.is_killed:
                thread.switch()
        self.is_over = True

    def monotonic(self):
        # No two machines agree on the time.
        return self.now + id(getattr(getcurrent(), "process", 0)) % 100_000

    def sleep(self, seconds):
        if self.is_over or getcurrent().process.is_killed:
            raise GreenletExit  # Python is unwinding a killed step, which must do nothing more.
        self.wake_at[getcurrent()] = self.now + seconds + 1e-6
        self.scheduler.switch()

    def happens(self, likelihood=1):
        return self.random.random() < self.trouble * likelihood

    def travel(self):
        self.sleep(self.random.uniform(0, 40 if self.happens(0.05) else 0.05))
        if self.happens(0.03):
            getcurrent().process.is_killed = True
            self.scheduler.switch()
        if self.happens() or self.outage[0] <= self.now < self.outage[1]:
            raise NetworkError("lost")

    def serve(self, effect):
        self.travel()
        if self.happens(0.2):
            self.spawn(lambda: self.unheard(effect), self.random.uniform(0, 60))
            raise NetworkError("the request is still on its way")
        reply = effect()
        self.travel()
        return json.loads(reply)

    def unheard(self, effect):
        with suppress(Conflict, NotFound):
            effect()

    # The API, as the lock uses it.
    def within(self, _seconds):
        return self

    def get(self, resource):
        def read():
            if not self.lease:
                raise NotFound("", "get", resource, 404, "")
            return self.lease

        return self.serve(read)

    def update(self, resource, body):
        def write():
            if body["metadata"].get("resourceVersion", 0) != self.version:
                raise Conflict("", "update", resource, 409, "")
            self.version += 1
            metadata = body["metadata"] | {"resourceVersion": self.version, "namespace": "prod"}
            self.lease = json.dumps(body | {"metadata": metadata})
            return self.lease

        return self.serve(write)

    create = update

    # threading, as the lock uses it.
    def thread(self, target):
        made = []

        def join():
            while not made[0].dead:
                self.sleep(0.5)

        process = getcurrent().process
        return SimpleNamespace(start=lambda: made.append(self.spawn(target, 0, process)), join=join)

    def event(self):
        flag = []

        def wait(seconds):
            for _ in range(seconds):
                if not flag:
                    self.sleep(1)
            return bool(flag)

        return SimpleNamespace(set=lambda: flag.append(True), wait=wait)


def simulated_place(world, execution):
    class Simulated(Place):
        def revision(self):
            raise AssertionError("every step here has a key")

        def locate(self, wish):
            return replace(wish, pod="pod")

        def prepare(self, attempt):
            world.travel()

        def run(self, attempt, _lock):
            if world.happens():
                raise NothingRan("the command could not be sent")
            self.may_have_started = True
            seconds, code = world.random.choice([0.01, 3, 45]), world.random.choice([0, 0, 7])
            command = {"key": self.settings.key, "execution": execution, "code": code}
            world.commands.append(command | {"start": world.now, "end": world.now + seconds})
            if world.happens():
                return Result(Outcome.DISCONNECTED)
            world.sleep(seconds)
            return Result.of_exit_code(code)

    return Simulated


def play(seed, trouble, monkeypatch):
    world = World(seed, trouble)
    for module in (deadline, lock, turn_taking, waiting):
        monkeypatch.setattr(module, "time", world)
    monkeypatch.setattr(lock, "Thread", world.thread)
    monkeypatch.setattr(lock, "Event", world.event)
    monkeypatch.setattr(waiting, "diagnosed", lambda *_: "")
    subject = SimpleNamespace(api=world, target=SimpleNamespace(workload=WORKLOAD))

    def step(number, key, execution):
        settings = Run(task="migrate", command="true", once_per="key", key=key, timeout=400)
        task_lock = lock.TaskLock(world, Task.of("migrate", WORKLOAD, "workload"), patience=60)
        who, place = Execution(execution, execution, "ada", ""), simulated_place(world, execution)
        try:
            code = turn_taking.TurnTaking(settings, subject, who, task_lock, place).run()
        except Failure as failure:
            code = failure.exit_code
        except OUTAGE:
            code = 255
        world.exits[number] = {"key": key, "execution": execution, "code": code, "at": world.now}

    world.steps = world.random.randint(2, 6)
    for number in range(world.steps):
        arguments = number, world.random.choice("aab"), world.random.choice("123")
        delay = world.random.choice([0, 0, 0.05, 2, 50, 120])
        world.spawn(lambda arguments=arguments: step(*arguments), delay)
    world.run()
    return world


def check_never_twice_and_never_falsely_done(world, seed):
    for key in "ab":
        commands = [command for command in world.commands if command["key"] == key]
        for earlier, later in pairwise(commands):
            assert earlier["code"] != 0, seed
            assert earlier["end"] <= later["start"], seed
        assert len({command["execution"] for command in commands}) == len(commands), seed
        for ending in (each for each in world.exits.values() if each["key"] == key):
            ended = [command["code"] for command in commands if command["end"] <= ending["at"]]
            assert ending["code"] in (254, 255, *ended), seed


@pytest.mark.parametrize("first", range(0, 1200, 200))
def test_no_command_starts_twice_and_none_is_falsely_done(first, monkeypatch, capsys):
    seen = Counter()
    for seed in range(first, first + 200):
        world = play(seed, (0.03, 0.1, 0.3)[seed % 3], monkeypatch)
        check_never_twice_and_never_falsely_done(world, seed)
        seen.update(ending["code"] for ending in world.exits.values())
        seen["killed"] += world.steps - len(world.exits)
    # The schedules do reach every kind of ending.
    assert all(seen[ending] > 10 for ending in (0, 7, 254, 255, "killed")), seen


def test_without_faults_steps_take_turns_and_each_ends_as_a_command_did(monkeypatch, capsys):
    for seed in range(200):
        world = play(seed, 0, monkeypatch)
        check_never_twice_and_never_falsely_done(world, seed)
        assert [ending["code"] in (0, 7) for ending in world.exits.values()] == [True] * world.steps
        for earlier, later in pairwise(world.commands):
            assert earlier["end"] <= later["start"], seed
