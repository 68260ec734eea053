"""Seeded schedules of the whole run step, with labels, forgotten locks and a tag that moves."""

import json
from collections import Counter
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from types import SimpleNamespace

import pytest
from greenlet import getcurrent

from contents.errors import Failure
from contents.kube.errors import OUTAGE, Conflict, NotFound
from contents.record import which_lock
from contents.record.decision import Execution, Work
from contents.record.execution import stamped
from contents.record.history import Run
from contents.record.lifecycle import Place
from contents.run import step as run_step
from contents.settings.steps import RunSettings
from contents.step.outcome import Outcome
from contents.workloads.pod import read_pod
from contents.workloads.workload import Workload

from ..controllers import controller, pod_of
from ..world import World, access_in
from .simulated_commands import command_of

IMAGE = "app:1"


class Namespace(World):
    """Any number of Leases, and Deployments whose label and content change at given times."""

    def __init__(self, seed, trouble):
        super().__init__(seed, trouble)
        self.leases, self.boxes, self.expires, self.commands = {}, {}, {}, []
        self.exits, self.seen = [], Counter()
        self.labelled_at = self.random.choice([-1, -1, 0.1, 30, 1e9, 1e9])
        self.moved_at = self.random.choice([0.2, 40, 200, 1e9])

    def digest(self, at=None):
        return "sha256:b" if (self.now if at is None else at) >= self.moved_at else "sha256:a"

    def get(self, resource):
        def read():
            if resource.kind == "Deployment":
                made = controller(resource.name)
                if self.now >= self.labelled_at:
                    made["metadata"]["labels"] = {which_lock.LOCK_LABEL: "db"}
                return json.dumps(made)
            if resource.name not in self.leases:
                raise NotFound("", "get", resource, 404, "")
            return json.dumps(self.leases[resource.name])

        return self.serve(read)

    def update(self, resource, body):
        def write():
            metadata = body["metadata"]
            stored = self.leases.get(metadata["name"], {}).get("metadata", {})
            if metadata.get("resourceVersion") != stored.get("resourceVersion"):
                raise Conflict("", "update", resource, 409, "")
            self.version += 1
            metadata = metadata | {"resourceVersion": self.version, "namespace": "prod"}
            self.leases[metadata["name"]] = body | {"metadata": metadata}
            return json.dumps(self.leases[metadata["name"]])

        return self.serve(write)

    create = update

    def read_leases(self, _api, _namespace, _owners, read):
        return list(map(read, self.serve(lambda: json.dumps(list(self.leases.values())))))

    def pods(self):
        self.travel()
        pod = pod_of("web-1")
        pod["status"]["containerStatuses"][0]["imageID"] = self.digest()
        return SimpleNamespace(pods=[read_pod(pod)])


class Simulated(Place):
    def __init__(self, settings, access, execution, reading):
        self.world, self.step = access.api, getcurrent().process.step
        self.once_per = settings.under(reading.lease.lock).once_per
        self.digest = self.world.digest()

    def work(self):
        if self.once_per == "image":
            return Work.for_image("migrate", IMAGE)
        return Work.for_revision("migrate", self.step.workload.id, self.digest)

    @cached_property
    def line(self):
        about = {"workload": self.step.workload.id, "image": IMAGE, "digest": self.digest}
        line = stamped(replace(self.work().as_a(Run), **about), self.step.who)
        is_one_off = self.step.does == "one-off"
        return replace(line, one_off=True, outcome=Outcome.PREPARING) if is_one_off else line

    def prepare(self):
        self.world.travel()
        if self.step.does == "pod":
            self.world.boxes[self.line.id] = "waiting"
        step = SimpleNamespace(**vars(self.step), digest=self.digest)
        return command_of(self.world, self.line, step)


def play(seed, trouble, monkeypatch):
    world = Namespace(seed, trouble)
    world.replace_the_real_one(monkeypatch, lambda line: command_of(world, line))
    monkeypatch.setattr(which_lock, "read_leases", world.read_leases)
    monkeypatch.setattr("contents.record.execution.now", lambda: f"{world.now:012.3f}")
    monkeypatch.setattr(run_step, "this_execution", lambda: getcurrent().process.step.who)
    monkeypatch.setattr(run_step, "InPod", Simulated)
    choose = world.random.choice
    once_per = choose(["", "image"])

    def take(step):
        getcurrent().process.step, access = step, access_in(world, 600)
        access.node, access.live = SimpleNamespace(workload=step.workload), world.pods
        access.in_terminal, access.report = False, lambda **_: None
        given = {"lock": step.lock, "force": step.force, "once_per": once_per}
        try:
            code = run_step._run(RunSettings(task="migrate", command="true", **given), access)
        except Failure as failure:
            code = failure.exit_code
            world.seen["moved"] += "but it is now sha256:" in str(failure)
        except OUTAGE:
            code = 255
        world.exits.append(SimpleNamespace(**vars(step), code=code, at=world.now))

    # With no label, nothing says that two workloads share a database.
    names = ["web", "worker"] if world.labelled_at < 0 else ["web"]
    for _ in range(world.random.randint(2, 6)):
        execution, delay = choose("12345"), choose([0, 0, 0.05, 0.15, 2, 50, 120, 300])
        step = SimpleNamespace(does=choose(["pod", "one-off"]), lock=choose(["", "", "db"]))
        step.workload, step.arrival = Workload("prod", "Deployment", choose(names)), delay
        step.who, step.force = Execution(execution, execution), world.random.random() < 0.15
        world.spawn(lambda step=step: take(step), delay)
    world.run()
    return world


def check(world):
    for earlier, later in pairwise(world.commands):
        assert earlier.end <= later.start, "two commands ran at once"
    for position, later in enumerate(world.commands):
        if before := world.commands[:position]:
            same = [ran for ran in before if ran.digest == later.digest]
            is_forced = later.force and before[-1].start <= later.arrival
            # A failure asks for another run, also one in other content under the same name.
            assert not same or same[-1].code or before[-1].code or is_forced, "a second start"
    for ending in (each for each in world.exits if each.code == 0):
        deployed = {world.digest(ending.arrival), world.digest(ending.at)}
        done = {ran.digest for ran in world.commands if ran.code == 0 and ran.end <= ending.at}
        assert deployed & done, "exit 0 for code that the task has not run in"


@pytest.mark.parametrize("first", range(0, 1200, 200))
def test_no_second_start_no_overlap_and_no_success_for_other_code(first, monkeypatch, capfd):
    seen = Counter()
    for seed in range(first, first + 200):
        print("seed", seed)
        check(world := play(seed, (0, 0.03, 0.1)[seed % 3], monkeypatch))
        seen.update([ending.code for ending in world.exits], **world.seen)
        seen["two records"] += len(world.leases) > 1
    assert all(seen[kind] for kind in (0, 7, 254, 255, "moved", "two records")), seen
