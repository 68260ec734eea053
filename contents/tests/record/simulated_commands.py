"""Commands that run in simulated time, and behave as the scripts in a container do."""

from contextlib import suppress
from types import SimpleNamespace

from contents.errors import OutcomeUnknown
from contents.exec.live_command import run_result_of
from contents.exec.live_connection import Ending
from contents.exec.one_off_status import result_of
from contents.kube.errors import NetworkError
from contents.record.history import Change
from contents.rollout.apply import NothingToChange
from contents.step.outcome import Command, Interrupted, Outcome, Result
from contents.workloads.pod import read_pod
from contents.workloads.workload import containers_named

from ..kubelet import ended
from ..pods import make_pod


class InContainer(Command):
    """As run.sh and visit.sh: the first of a start and a cancellation wins."""

    def __init__(self, world, line, step=None):
        self.world, self.id, self.step = world, line.id, step

    def start(self, confirm):
        confirm()
        # The step may stall here, and what it has sent may arrive after the step is gone.
        self.world.sleep(self.world.random.uniform(0, 90) * self.world.happens(0.5))
        self.world.spawn(self.arrive, self.world.random.uniform(0, 90) * self.world.happens(0.5))

    def arrive(self):
        world = self.world
        if self.is_open() and world.boxes[self.id] == "waiting":
            code = None if world.happens() else world.random.choice([0, 0, 7])
            end = world.now + world.random.choice([0.01, 3, 45, 150])
            world.boxes[self.id] = ran = SimpleNamespace(
                **vars(self.step), id=self.id, start=world.now, end=end, code=code
            )
            # Its pod is deleted, and the command exits 0 on TERM with its work half done.
            ran.is_shut_down = code is None and world.random.random() < 0.5
            world.commands.append(ran)

    def is_open(self):
        return self.id in self.world.boxes

    def cancel(self):
        self.world.boxes[self.id] = "cancelled"

    def look(self):
        world = self.world
        world.travel()
        if world.boxes.get(self.id) == "waiting":
            self.cancel()
        match world.boxes.get(self.id):
            case None:
                return Result(Outcome.VANISHED)
            case "cancelled":
                raise Interrupted("It never started.")
            case ran if ran == "waiting" or world.now < ran.end:
                return None
            case ran if ran.is_shut_down:
                world.seen["shutdown"] += 1
                return self.exited_0(make_pod(deleting=True) | {"status": ended(0)})
            case ran:
                return Result(Outcome.DIED) if ran.code is None else Result.of_exit_code(ran.code)

    def exited_0(self, pod):
        self.world.pod = pod
        return run_result_of(self.world, *containers_named([read_pod(pod)], ""), Ending(0))

    def follow(self, may_stop):
        heard = self.world.now
        while self.world.now < heard + 100:
            self.world.sleep(2)
            with suppress(NetworkError):
                if result := self.look():
                    return result
                heard = self.world.now
                self.world.seen["came back"] += not self.step
        raise OutcomeUnknown("It cannot be reached.")

    def clear(self):
        with suppress(NetworkError):
            self.world.travel()
            box = self.world.boxes.pop(self.id, None)
            assert getattr(box, "end", 0) <= self.world.now, "a command that lives was cleared away"


class InOneOffPod(InContainer):
    """As one-off.sh: nobody can cancel it, but it gives up after a minute with no command."""

    def start(self, confirm):
        self.world.travel()
        self.world.boxes[self.id], self.world.expires[self.id] = "waiting", self.world.now + 60
        self.world.sleep(self.world.random.choice([1, 20]))
        super().start(confirm)

    def exited_0(self, pod):
        return result_of(read_pod(pod), "app")

    def is_open(self):
        return super().is_open() and self.world.now < self.world.expires[self.id]

    def cancel(self):
        if not self.is_open():
            super().cancel()


class Patch(InContainer):
    def start(self, confirm):
        confirm()
        self.world.changes[self.id] = SimpleNamespace(**vars(self.step), at=self.world.now)
        try:
            self.world.travel()
        except NetworkError:
            raise OutcomeUnknown("The reply was lost.") from None

    def look(self):
        self.world.travel()
        if self.id not in self.world.changes:
            raise NothingToChange
        return Result(Outcome.SUCCEEDED)

    def follow(self, may_stop):
        return Result(Outcome.SUCCEEDED, 0)


def command_of(world, line, step=None):
    kind = Patch if isinstance(line, Change) else InOneOffPod if line.one_off else InContainer
    return kind(world, line, step)
