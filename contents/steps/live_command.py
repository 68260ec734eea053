"""A command in a live container, followed through any number of broken connections."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from ..api.client import Api
from ..api.errors import ApiError
from ..cluster.pods import find_pod
from ..console import output
from ..console.advice import EXPECTED, advise
from ..deadline import Deadline, TimedOut
from ..errors import NothingRan, OutcomeUnknown
from ..exec.channel import CannotEnter, ConnectionLost
from ..exec.command import Launch
from ..exec.runner import Ending, Output, Refused, Runner, runner_program
from ..exec.script import NoShell, Tail, start_script
from ..exec.visit import Found, Visit, visit_program
from ..kill import was_killed
from ..rules.attempt import SIGKILLED, SIGTERMED, Outcome, Result
from ..text import excerpt
from ..workload import PodContainer, workload_of
from .command import Command, Interrupted, NeverStarted
from .ending import result_of, what_became_of

log = logging.getLogger(__name__)

REQUEST_SECONDS = 15
PAUSE_SECONDS = 0.5


class LiveCommand(Command):
    def __init__(
        self, api: Api, run_id: str, where: tuple[str, str, str], shell: str, patience: float
    ) -> None:
        """where is a namespace, a pod and a container. Patience is for each outage, in seconds."""
        self._signed_in, self._id, self._where = api, run_id, where
        self._shell, self._patience = shell, patience
        self._replica: PodContainer | None = None
        self._runner: Runner | None = None
        self._visit: Visit | None = None
        self._tail, self._is_followed = Tail(), False
        self._output = Output(self._write)

    def prepare(self, replica: PodContainer, launch: Launch, grace: int, linger: int = 0) -> None:
        """Leave a shell waiting in the container. Nothing runs until start."""
        words = runner_program(self._id, self._shell, grace, linger)
        channel = start_script(self._api.credentials, replica, words)
        self._replica, self._launch = replica, launch
        self._runner = Runner(channel, self._id, self._output, grace)
        if launch.input and not self._runner.is_kept:
            self.close()
            raise NothingRan(f"input: {replica.pod.name} has no /dev/shm or /tmp to write it to.")

    def start(self, confirm: Callable[[], None]) -> None:
        assert self._runner
        confirm()
        try:
            self._launch.send(self._runner.channel)
        except ConnectionLost as lost:
            raise Interrupted(f"The command could not be sent: {lost}.") from None

    def follow(self, may_stop: Callable[[], bool]) -> Result:
        self._is_followed = True
        try:
            result = self._stream(self._runner) if self._runner else None
            return result or self._come_back(may_stop)
        except Refused as refusal:
            raise _never_started(refusal) from None
        finally:
            if self._output.has_gaps:
                log.warning("Lines of the output may be missing, from when it was not followed.")

    def look(self) -> Result | None:
        try:
            return self._look(kill=False)
        except Refused as refusal:
            raise _never_started(refusal) from None
        except ConnectionLost as lost:
            raise CannotEnter(f"Cannot look into the pod {self._where[1]}: {lost}") from None

    def last_output(self) -> bytes:
        return self._tail.data

    def clear(self) -> None:
        if self._runner and (self._runner.clear() or not self._runner.is_kept):
            return
        try:
            if visit := self._visit or self._enter():
                visit.clear()
        except (*EXPECTED, ConnectionLost) as error:
            log.debug("Cannot remove the run's folder in the container: %s", error)

    def close(self) -> None:
        if self._runner:
            self._runner.channel.close()
        if self._visit:
            self._visit.channel.close()
        self._visit = None

    @property
    def _api(self) -> Api:
        return self._signed_in.within(REQUEST_SECONDS)

    def _write(self, stream: int, data: bytes, meanwhile: Callable[[], None]) -> None:
        if self._is_followed:
            output.write(stream, data, meanwhile)
        else:
            self._tail(data)

    def _stream(self, runner: Runner) -> Result | None:
        """None means that the rest is to be had only by coming back."""
        assert self._replica
        try:
            ending, is_whole = runner.stream()
        except ConnectionLost as lost:
            self.close()
            if runner.is_kept:
                if runner.own_code is None:
                    log.info("Lost the pod %s: %s. Connecting again.", self._where[1], lost)
                return None
            if runner.own_code is not None:
                return result_of(self._api, self._replica, Ending(runner.own_code))
            return self._unknown(
                Outcome.DISCONNECTED,
                f"Lost the pod {self._where[1]}: {lost}. The command may still be running.",
            )
        if not is_whole and runner.is_kept:
            with suppress(*EXPECTED):
                is_whole = self.look() is not None
        self._output.has_gaps |= not is_whole
        return result_of(self._api, self._replica, ending)

    def _come_back(self, may_stop: Callable[[], bool]) -> Result:
        deadline = Deadline(self._patience)
        while True:
            try:
                if result := self._look(kill=was_killed() and may_stop()):
                    return result
                deadline = Deadline(self._patience)
            # A server that has just restarted may refuse anything, so no refusal is final.
            except (ApiError, TimedOut, ConnectionLost) as error:
                if not deadline.remaining():
                    raise OutcomeUnknown(
                        f"Could not get back to the pod {self._where[1]} in {self._patience:g} "
                        f"seconds. {advise(error)} The command may still be running."
                    ) from None
            time.sleep(PAUSE_SECONDS)

    def _look(self, *, kill: bool) -> Result | None:
        try:
            visit = self._visit or self._enter()
            found = visit.look(kill=kill) if visit else Found.DEAD
        except NoShell:
            found = Found.NO_TRACE
        except ConnectionLost:
            self.close()
            raise
        if isinstance(found, Ending):
            assert self._replica
            return result_of(self._api, self._replica, found)
        if found is Found.ALIVE:
            return None
        self._output.has_gaps |= found is Found.NO_TRACE
        if found is Found.NO_TRACE:
            cause = f"The pod {self._where[1]} has no trace of the command, which may have run on."
            return self._unknown(Outcome.VANISHED, cause)
        cause = f"The command in the pod {self._where[1]} was killed, or died with its container."
        return self._unknown(Outcome.DIED, cause)

    def _enter(self) -> Visit | None:
        """None means that the container does not run."""
        namespace, name, container = self._where
        pod = find_pod(self._api, namespace, name)
        if not (pod and (found := pod.container(container)) and found.state == "running"):
            return None
        now = PodContainer(workload_of(pod), pod, found)
        try:
            channel = start_script(self._api.credentials, now, visit_program(self._id, self._shell))
        except NoShell:  # It may be this step's own, and not the command's.
            channel = start_script(self._api.credentials, now, visit_program(self._id, "sh"))
        self._replica = self._replica or now
        self._visit = Visit(channel, self._id, self._output, pod.grace_seconds)
        return self._visit

    def _unknown(self, outcome: Outcome, cause: str) -> Result:
        code = self._runner.own_code if self._runner else None
        code = code if code in (SIGKILLED, SIGTERMED) else None
        death = self._replica and what_became_of(self._api, self._replica, is_suspect=bool(code))
        return Result(Outcome.DIED, code, death) if death else Result(outcome, code, cause)


def _never_started(refusal: Refused) -> NeverStarted:
    if str(refusal) == "input":
        return NeverStarted("The input was cut off, or does not fit in the container's /dev/shm.")
    if str(refusal) == "late":
        return Interrupted("The command did not reach its pod in time.")
    return NeverStarted(f"{excerpt(str(refusal))}.")
