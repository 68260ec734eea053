"""A command in a live container, followed to its end through any number of broken connections."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..cli import output
from ..cli.interrupt import was_killed
from ..deadline import Deadline, TimedOut, gather
from ..errors import NothingRan, OutcomeUnknown, log
from ..kube.client import Api
from ..kube.errors import (
    EXPECTED,
    ApiError,
    NetworkError,
    NotSent,
    ServerTrouble,
    advise,
)
from ..kube.events import why_being_stopped, why_stopped
from ..kube.resources import find_pod
from ..step.access import ENTRY_SECONDS
from ..step.outcome import (
    PERHAPS_INTERRUPTED,
    SIGKILLED,
    SIGTERMED,
    UNKNOWN,
    Command,
    NeverStarted,
    Outcome,
    Result,
)
from ..workloads.workload import PodContainer, containers_named
from .channel import CannotEnter, Channel, ConnectionLost
from .live_connection import Ending, Found, Output, Runner, Visit, runner_program, visit_program
from .script import NO_PROGRAM, Launch, NoShell, Tail, open_exec, start_script

REQUEST_SECONDS = 15
PAUSE_SECONDS = 0.5
# How long to spend on finding out what became of a pod. It is short, because the cluster itself may
# be down while the job waits.
CHECK_SECONDS = 5


class LiveCommand(Command):
    def __init__(
        self, api: Api, run_id: str, where: tuple[str, str, str], shell: str, patience: float
    ) -> None:
        """where is a namespace, a pod and a container.

        patience is how many seconds an outage may last before the step gives up on the command.
        """
        self._signed_in, self._id, self._where = api, run_id, where
        self._shell, self._patience = shell, patience
        self._replica: PodContainer | None = None
        self._runner: Runner | None = None
        self._visit: Visit | None = None
        self._tail, self._is_followed = Tail(), False
        self._output = Output(self._write)

    def prepare(self, replica: PodContainer, launch: Launch, grace: int, linger: int = 0) -> None:
        """Leave a shell waiting in the container.

        The command does not run until start is called.
        """
        words = runner_program(self._id, self._shell, grace, linger, replica.container.started)
        channel = start_script(self._api.credentials, replica, words)
        self._replica, self._launch = replica, launch
        self._runner = Runner(channel, self._id, self._output, grace)
        if launch.input and not self._runner.has_folder:
            self.close()
            raise NothingRan(f"input: {replica.pod.name} has no /dev/shm or /tmp to write it to.")

    def start(self, confirm: Callable[[], None]) -> None:
        assert self._runner
        confirm()
        self._launch.send(self._runner.channel)

    def follow(self, may_stop: Callable[[], bool]) -> Result:
        self._is_followed = True
        try:
            result = self._stream(self._runner) if self._runner else None
            return result or self._come_back(may_stop)
        finally:
            if self._output.has_gaps:
                log.warning("Lines of the output may be missing, from when it was not followed.")

    def look(self) -> Result | None:
        try:
            return self._look(kill=False)
        except ConnectionLost as lost:
            raise CannotEnter(f"Cannot look into the pod {self._where[1]}: {lost}") from None

    def last_output(self) -> bytes:
        return self._tail.data

    def clear(self) -> None:
        if self._runner and (self._runner.clear() or not self._runner.has_folder):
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
        """Follow the command over its first connection.

        None means that the connection broke, so the step has to connect again.
        """
        try:
            ending, is_whole = runner.stream()
        except ConnectionLost as lost:
            self.close()
            if runner.has_folder:
                if runner.script_exit_code is None:
                    log.info("Lost the pod %s: %s. Connecting again.", self._where[1], lost)
                return None
            if runner.script_exit_code is not None:
                return self._result(Ending(runner.script_exit_code))
            return self._unknown(
                Outcome.DISCONNECTED,
                f"Lost the pod {self._where[1]}: {lost}. The command may still be running.",
            )
        if not is_whole and runner.has_folder:
            with suppress(*EXPECTED):
                is_whole = self.look() is not None
        self._output.has_gaps |= not is_whole
        try:
            return self._result(ending)
        except EXPECTED:
            # The cluster did not say how the pod is. If the container has kept the command's exit
            # code, the step can come back and try again.
            if not runner.has_folder:
                raise
        return None

    def _come_back(self, may_stop: Callable[[], bool]) -> Result:
        deadline = Deadline(self._patience)
        while True:
            try:
                if result := self._look(kill=was_killed() and may_stop()):
                    return result
                deadline = Deadline(self._patience)
            # An API server that has just restarted may refuse any request, so even a refusal is
            # tried again.
            except (ApiError, TimedOut, ConnectionLost) as error:
                if deadline.has_passed:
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
            return self._result(found)
        if found is Found.ALIVE:
            return None
        if found is Found.NO_TRACE:
            self._output.has_gaps = True
            cause = f"The pod {self._where[1]} has no trace of the command, which may have run on."
            return self._unknown(Outcome.VANISHED, cause)
        cause = f"The command in the pod {self._where[1]} was killed, or died with its container."
        return self._unknown(Outcome.DIED, cause)

    def _enter(self) -> Visit | None:
        """Connect to the container again. None means that the container is not running."""
        namespace, name, container = self._where
        pod = find_pod(self._api, namespace, name)
        now = next(iter(containers_named([pod] if pod else [], container)), None)
        if not (now and now.container.state == "running"):
            return None
        try:
            channel = start_script(self._api.credentials, now, visit_program(self._id, self._shell))
        # The missing shell may be from this step's setting, while the command was started with
        # another.
        except NoShell:
            channel = start_script(self._api.credentials, now, visit_program(self._id, "sh"))
        self._replica = self._replica or now
        self._visit = Visit(channel, self._id, self._output, now.pod.grace_seconds)
        return self._visit

    def _result(self, ending: Ending) -> Result:
        assert self._replica
        replica, started = self._replica, ending.container_started
        if started is not None and started != replica.container.started:
            # The container has been restarted since the command ran, and that may be what ended it.
            replica = replica._replace(container=replica.container._replace(id="", started=started))
        # The run step always sends a strict command. The executor never does, and keeps no record.
        is_a_run = not self._runner or self._launch.strict
        if is_a_run:
            return run_result_of(self._api, replica, ending)
        return result_of(self._api, replica, ending)

    def _unknown(self, outcome: Outcome, cause: str) -> Result:
        code = self._runner.script_exit_code if self._runner else None
        code = code if code in (SIGKILLED, SIGTERMED) else None
        death = self._replica and what_became_of(self._api, self._replica, is_suspect=bool(code))
        return Result(Outcome.DIED, code, death) if death else Result(outcome, code, cause)


class BareCommand(Command):
    """A command with shell=none. It starts as we connect, and no script of ours looks after it."""

    def __init__(self, api: Api, replica: PodContainer, words: list[str]) -> None:
        self._api, self._replica, self._words = api, replica, words
        self._channel: Channel | None = None
        self._trouble = ""

    def start(self, confirm: Callable[[], None]) -> None:
        credentials = self._api.within(ENTRY_SECONDS).credentials
        confirm()
        try:
            self._channel = open_exec(credentials, self._replica, self._words)
        except (NetworkError, ServerTrouble) as error:
            # After most errors, a gateway may already have passed the request on, so the command
            # may be running. Only with no connection, or with a 429, has it surely not started.
            if isinstance(error, NotSent) or getattr(error, "status", None) == 429:
                raise
            self._trouble = str(error)

    def follow(self, may_stop: Callable[[], bool]) -> Result:
        try:
            return run_result_of(self._api, self._replica, Ending(self._exit_code()))
        except ConnectionLost as lost:
            if death := what_became_of(self._api, self._replica):
                return Result(Outcome.DIED, cause=death)
            cause = f"Lost the pod {self._replica.pod.name}: {lost}."
            return Result(Outcome.DISCONNECTED, cause=cause)

    def close(self) -> None:
        if self._channel:
            self._channel.close()

    def _exit_code(self) -> int:
        if not self._channel:
            raise ConnectionLost(self._trouble)
        status = self._channel.read(
            lambda data: output.write(output.STDOUT, data),
            lambda data: output.write(output.STDERR, data),
            until=was_killed,
        )
        if status is None:
            raise ConnectionLost("the job was killed, and without a shell the command runs on")
        if status.code is not None:
            return status.code
        if NO_PROGRAM.search(status.message):
            raise NeverStarted(f"The image has no program {self._words[0]}: {status.message}.")
        if "unable to start container process" in status.message:
            raise NeverStarted(f"The program {self._words[0]} cannot start: {status.message}.")
        raise ConnectionLost(status.message)


def run_result_of(api: Api, replica: PodContainer, ending: Ending) -> Result:
    """The result for the run step, which also doubts an exit code if the pod was being stopped.

    A preStop hook may signal the command, which may then exit 0 with half of its work done.
    """
    result, (_, was, container, _) = result_of(api, replica, ending), replica
    if result.outcome in UNKNOWN or (code := ending.code) not in PERHAPS_INTERRUPTED:
        return result
    why = why_being_stopped(api.within(REQUEST_SECONDS), was, container)
    cause = f"The command exited {code}, perhaps as its pod {was.name} was being stopped ({why})."
    return Result(Outcome.DIED, code, cause, result.seconds) if why else result


def result_of(api: Api, replica: PodContainer, ending: Ending) -> Result:
    code, seconds, stopped, _ = ending
    if stopped != "no":
        why = "The job was killed" if stopped == "killed" else "Its time_limit was reached"
        cause = f"{why}, and the command in the pod {replica.pod.name} was ended."
        return Result(Outcome.KILLED, None, cause, seconds)
    # A command that dies with its pod just exits 137 or 143, so the pod is asked about. If no
    # duration was reported, our script has died too, and the pod's status is worth waiting for.
    if code in (SIGKILLED, SIGTERMED) and (
        death := what_became_of(api, replica, is_suspect=seconds is None)
    ):
        return Result(Outcome.DIED, code, death, seconds)
    # SIGKILL gives a command no chance to clean up. Its work may be half done, so the outcome is
    # unknown.
    if code == SIGKILLED:
        cause = "The command was killed (exit code 137), perhaps for lack of memory."
        return Result(Outcome.DIED, code, cause, seconds)
    return Result.of_exit_code(code, seconds)


def what_became_of(api: Api, replica: PodContainer, *, is_suspect: bool = False) -> str | None:
    """A sentence on how the pod or container was stopped, or None if it seems to be running."""
    deadline = Deadline(CHECK_SECONDS if is_suspect else 0)
    with suppress(*EXPECTED):
        while True:
            brief = api.within(CHECK_SECONDS)
            [death] = gather({replica.pod.name: partial(_death, brief, replica)}, brief.deadline)
            if death or deadline.has_passed:
                return death
            time.sleep(PAUSE_SECONDS)
    return None


def _death(api: Api, replica: PodContainer) -> str | None:
    _, was, container, _ = replica
    pod = find_pod(api, was.namespace, was.name)
    if not pod or pod.is_leaving(was):
        cause = f"The pod {was.name} was deleted while the command ran."
    elif (now := pod.container(container.name)) and now.is_still(container):
        return None
    else:
        reason = now.termination.reason if now and now.termination else None
        with suppress(*EXPECTED):
            reason = why_stopped(api, was, container) or reason
        why = f" ({reason})" if reason else ""
        cause = f"The container {container.name} of {was.name} stopped while the command ran{why}."
    return f"{cause} A run step with place=one-off gets a pod that no probe or rollout ends."
