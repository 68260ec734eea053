"""Simulated time, and one Lease on a server that fails at any point."""

import json
import random
from contextlib import suppress
from types import SimpleNamespace

from greenlet import GreenletExit, getcurrent, greenlet

from contents import deadline
from contents.kube import events
from contents.kube.errors import Conflict, NetworkError, NotFound
from contents.record import lifecycle, lock, watch
from contents.record.marks import add_mark
from contents.record.messages import Messages
from contents.record.turns import TurnTaking
from contents.step import waiting
from contents.workloads.pod import read_pod
from contents.workloads.workload import Workload

WORKLOAD = Workload("prod", "Deployment", "web")


def take_a_turn(access, lease, candidate, new_place):
    """The exit code of a step that takes its turn at this Lease."""
    ended = TurnTaking(access, [lease], candidate).run(lambda _: new_place())
    return Messages(()).exit_code(ended.line, ended.result)


def make_a_mark(access, lease, work, mark):
    watching = watch.Watch(access, [lease])
    add_mark(watching, access.waiter, access.waiter.until(watching.read), work, mark)


def access_in(world, timeout):
    return SimpleNamespace(api=world, waiter=waiting.Waiter(world, None, timeout), cluster_flags=())


class World:
    """Runs one step at a time. Every wait and every request is a chance for another to go first."""

    def __init__(self, seed, trouble):
        self.random, self.trouble, self.now = random.Random(seed), trouble, 0
        self.wake_at, self.scheduler, self.is_over = {}, getcurrent(), False
        self.lease, self.version, self.threads, self.pod = None, 0, [], None
        start = self.random.uniform(0, 40)
        length = self.random.choice([0, 5, 50, 200])
        self.outage = (start, start + length if trouble else start)

    def replace_the_real_one(self, monkeypatch, command_of):
        for module in (deadline, lock, lifecycle, waiting):
            monkeypatch.setattr(module, "time", self)
        monkeypatch.setattr(lock, "Thread", self.thread)
        monkeypatch.setattr(lock, "Event", self.event)
        monkeypatch.setattr(waiting, "diagnosed", lambda *_: "")
        monkeypatch.setattr(watch, "find_pod", lambda *_: self.pod and read_pod(self.pod))
        monkeypatch.setattr(events, "list_all", lambda *_: [self.pod])
        monkeypatch.setattr(watch, "as_it_stands", lambda _, record: record.history)
        monkeypatch.setattr(watch, "command_of", lambda _, line, __: command_of(line))

    def spawn(self, work, delay=0, process=None):
        thread = greenlet(work, self.scheduler)
        thread.process = process or SimpleNamespace(
            is_killed=False, clock=self.random.randrange(10**5)
        )
        self.wake_at[thread] = self.now + delay
        self.threads.append(thread)
        return thread

    def run(self):
        while self.wake_at:
            thread = min(self.wake_at, key=self.wake_at.get)
            self.now = self.wake_at.pop(thread)
            if not thread.process.is_killed:
                thread.switch()
        self.is_over = True
        for thread in self.threads:
            thread.throw()

    def monotonic(self):
        # No two machines agree on the time.
        return self.now + getattr(getattr(getcurrent(), "process", None), "clock", 0)

    def sleep(self, seconds):
        if self.is_over or getcurrent().process.is_killed:
            raise GreenletExit  # Python is unwinding a killed step, which must do nothing more.
        self.wake_at[getcurrent()] = self.now + seconds + 1e-6
        self.scheduler.switch()

    def happens(self, likelihood=1):
        return self.random.random() < self.trouble * likelihood

    def travel(self):
        self.sleep(self.random.uniform(0, 90 if self.happens(0.05) else 0.05))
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

    def create(self, resource, body):
        def write():
            if self.lease:
                raise Conflict("", "create", resource, 409, "")
            return self.keep(body, uid=f"uid-{self.version}", namespace="prod")

        return self.serve(write)

    def update(self, resource, body):
        def write():
            if not self.lease:
                raise NotFound("", "update", resource, 404, "")
            if body["metadata"]["resourceVersion"] != self.version:
                raise Conflict("", "update", resource, 409, "")
            return self.keep(body)

        return self.serve(write)

    def keep(self, body, **more):
        self.version += 1
        metadata = body["metadata"] | more | {"resourceVersion": self.version}
        self.lease = json.dumps(body | {"metadata": metadata})
        return self.lease

    def delete_the_lease(self):
        self.lease = None

    # threading, as the lock uses it.
    def thread(self, target, daemon):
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
