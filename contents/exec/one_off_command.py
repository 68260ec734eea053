"""A command in a one-off pod: start it, pass on its log, and watch for its end."""

import math
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Event

from ..cli import output
from ..cli.interrupt import was_killed
from ..deadline import Deadline, in_background
from ..errors import OutcomeUnknown, log
from ..kube.errors import EXPECTED, OUTAGE, Conflict, ServerTrouble, Transient, advise
from ..kube.logs import follow_log, log_of, read_log
from ..kube.resources import PODS, delete_pod, find_pod, watch_pod
from ..step.access import WorkloadAccess
from ..step.outcome import Command, Interrupted, NeverStarted, Outcome, Result
from ..step.waiting import LAST_LINES, GaveUp
from ..text import Json
from ..workloads.not_yet import NotYet
from ..workloads.pod import Pod
from . import one_off_status as status
from .channel import Channel, ConnectionLost
from .script import Launch

# A deleted pod stays for as long as its Kubernetes Node is down. So the step waits only this long
# after the pod's grace period.
STOP_SECONDS = 60
TICK_SECONDS = 0.25
# one-off.sh prints these two markers around the command's output. If a log lacks one of them, part
# of the log has been lost.
START, END = b"kubernetes-workloads-start\n", b"kubernetes-workloads-end\n"


class OneOffCommand(Command):
    def __init__(self, access: WorkloadAccess, pod: str, container: str) -> None:
        self._access, self._waiter = access, access.waiter
        self._name, self._container = pod, container
        self._namespace = access.node.workload.namespace
        self._output = OneOffOutput(access, pod, container, at_end=self._let_it_end)
        # The attach connection. Only the step that has made the pod has one.
        self._channel: Channel | None = None
        # The pod's state in the last event of the Kubernetes watch.
        self._last: Pod | None = None
        self._was_seen_running = self._is_deleted = self._is_over = False

    def look(self) -> Result | None:
        if not (pod := self._find()):
            return Result(Outcome.VANISHED, cause=f"The one-off pod {self._name} is gone.")
        if status.has_ended(pod, self._container):
            return self._result(pod)
        if self._was_seen_running:
            return None
        # The pod may never start, and the step that made it is no longer there to give up on it. So
        # delete it, unless the watch shows that it has started by now.
        self._watch(must_delete=lambda: not self._was_seen_running, is_followed=False)
        return self._result(self._last) if self._is_deleted and self._is_over else None

    def follow(self, may_stop: Callable[[], bool]) -> Result:
        held_up = None
        try:
            if not self._was_seen_running:
                self._waiter.until(self._started)
        except GaveUp as reason:
            held_up = reason

        def must_delete() -> bool:
            # If the step's timeout ran out before the pod started, the pod is deleted. But the
            # Kubernetes watch must still show it as not started, so that no running command is
            # ended.
            return may_stop() if was_killed() else bool(held_up) and not self._was_seen_running

        self._watch(must_delete, is_followed=True)
        if not self._is_over:
            raise OutcomeUnknown(f"The one-off pod {self._name} was deleted, but has not ended.")
        if self._last and self._was_seen_running:
            self._output.finish(self._last, is_cut_short=self._is_deleted)
        if held_up and self._is_deleted and self._why_never_started(self._last):
            raise NeverStarted(str(held_up))
        result = self._result(self._last)
        is_killed = self._is_deleted and was_killed()
        if not is_killed or status.own_ending(self._last, self._container):
            return result
        cause = f"The job was killed, and the one-off pod {self._name} was deleted."
        return Result(Outcome.KILLED, cause=cause, digest=result.digest)

    def last_output(self) -> bytes:
        return self._output.last_lines()

    def clear(self) -> None:
        try:
            delete_pod(self._access.api, self._namespace, self._name)
        except EXPECTED as error:
            log.warning(
                "The pod %s is left for the next run to delete. %s", self._name, advise(error)
            )

    def close(self) -> None:
        if self._channel:
            self._channel.close()

    def _let_it_end(self) -> None:
        """Tell one-off.sh that the end of its log has been read.

        It waits for that before it exits.
        """
        if self._channel:
            with suppress(ConnectionLost):
                self._channel.send(b"\n")

    def _watch(self, must_delete: Callable[[], bool], *, is_followed: bool) -> None:
        """Watch the pod until its command has ended.

        If this step deletes it, watch until it is gone.
        """

        def watch() -> None:
            for pod in watch_pod(self._access.api, self._namespace, self._name):
                if deadline.has_passed:
                    return
                self._note(pod)
                self._last = pod
                if self._was_seen_running and is_followed:
                    self._output.begin()
                if self._is_deleted:
                    continue
                has_seen_enough = self._was_seen_running and not is_followed
                if has_seen_enough or status.has_ended(pod, self._container):
                    return
                if pod.deleting:
                    log.warning(
                        "The one-off pod %s is being deleted. Waiting for its end.", pod.name
                    )

        deadline = Deadline(math.inf)
        watching = in_background(watch)
        while not wait([watching], TICK_SECONDS).done and deadline.remaining():
            # The pod is deleted only after the Kubernetes watch has begun, or the watch could miss
            # its last state.
            if (pod := self._last) and not self._is_deleted and must_delete():
                self._delete()
                deadline = Deadline(pod.grace_seconds + STOP_SECONDS)
        if watching.done():
            watching.result()
        # If its Kubernetes Node is frozen or cut off, a deleted pod stays and its command runs on.
        # So the command is over only if the pod has ended or is really gone.
        has_ended = self._last is not None and status.has_ended(self._last, self._container)
        self._is_over = has_ended or (watching.done() and deadline.remaining() > 0)

    def _delete(self) -> None:
        self._is_deleted, deadline = True, Deadline(self._waiter.seconds)
        while deadline.remaining():
            with suppress(*OUTAGE):
                return delete_pod(self._access.api, self._namespace, self._name)
        return delete_pod(self._access.api, self._namespace, self._name)

    def _find(self) -> Pod | None:
        if pod := find_pod(self._access.api, self._namespace, self._name):
            self._note(pod)
        return pod

    def _note(self, pod: Pod) -> None:
        self._was_seen_running |= status.has_run(pod, self._container)

    def _started(self) -> Pod | None:
        if pod := self._find():
            status.check_started(pod, self._container)
        return pod

    def _result(self, last: Pod | None) -> Result:
        if cause := self._why_never_started(last):
            kind = Interrupted if cause == status.NEVER_RECEIVED else NeverStarted
            raise kind(f"The one-off pod {self._name} {cause}.")
        return status.result_of(last, self._container)

    def _why_never_started(self, pod: Pod | None) -> str | None:
        return status.why_never_started(pod, self._container, self._was_seen_running)


class NewOneOffCommand(OneOffCommand):
    def __init__(self, access: WorkloadAccess, manifest: Json, launch: Launch | None) -> None:
        """A launch is sent to the pod once it runs.

        With no launch, the command is in the manifest, and starts as soon as the pod is made.
        """
        name, [main, *_] = manifest["metadata"]["name"], manifest["spec"]["containers"]
        super().__init__(access, name, main["name"])
        self._manifest, self._launch, self._may_exist = manifest, launch, False
        self._output.has_markers = launch is not None

    def start(self, confirm: Callable[[], None]) -> None:
        if self._launch:
            self._waiter.until(lambda: self._create(confirm=lambda: None))
            self._channel = self._waiter.until(self._attach)
            confirm()
            self._launch.send(self._channel)
            return
        try:
            self._waiter.until(lambda: self._create(confirm))
        except EXPECTED as error:
            if not self._may_exist:
                raise
            raise OutcomeUnknown(
                f"{advise(error)} The pod {self._name} may have been made, and may be running."
            ) from error

    def _create(self, confirm: Callable[[], None]) -> None:
        # If an earlier try may have made the pod, look for it first. A second create could fail on
        # a full quota, and hide that the pod exists.
        if self._may_exist and self._find():
            return
        confirm()
        try:
            self._access.api.create(PODS.at(self._namespace), self._manifest)
        except Conflict as refusal:
            # A Conflict means either that an earlier try has made the pod, or that other writers
            # are updating a ResourceQuota just now.
            if not (self._may_exist and self._find()):
                raise NotYet("the cluster to admit the one-off pod", refusal.said) from None
        except Transient as error:
            if isinstance(error, ServerTrouble) and (
                error.status == 429 or "webhook" in error.said
            ):
                raise NotYet("the cluster to admit the one-off pod", error.answer) from None
            self._may_exist = True
            raise

    def _attach(self) -> Channel:
        if not (pod := self._started()):
            raise NeverStarted(f"The one-off pod {self._name} was deleted as it started.")
        if status.has_ended(pod, self._container):
            cause = self._why_never_started(pod) or "ended as it started"
            raise NeverStarted(f"The one-off pod {self._name} {cause}.")
        endpoint = PODS.at(self._namespace, self._name, "attach")
        query = {"container": self._container, "stdin": "true"}
        return Channel(self._access.api.credentials, endpoint, query)


class OneOffOutput:
    """The command's output, which is the one-off pod's log without the two markers."""

    def __init__(
        self, access: WorkloadAccess, pod: str, container: str, at_end: Callable[[], None]
    ) -> None:
        self._access, self._container, self._at_end = access, container, at_end
        self._resource = log_of(access.node.workload.namespace, pod)
        self.has_markers = True
        self._ended, self._unseen, self._held = Event(), {START, END}, b""
        self._following: Future[bool] | None = None

    def begin(self) -> None:
        self._following = self._following or in_background(lambda: self._follow(self._container))

    def finish(self, pod: Pod, *, is_cut_short: bool) -> None:
        """Wait for the rest of the log. Then pass on the logs of a CronJob's other containers."""
        self._ended.set()
        if not (following := self._following):
            return
        while not wait([following], 1).done:
            if was_killed():
                return
        try:
            is_whole = following.result() and not (self.has_markers and self._unseen)
            for other in status.workers(pod, self._container)[1:]:
                log.info("The output of the container %s:", other)
                is_whole &= self._follow(other)
            if not (is_whole or is_cut_short):
                log.warning("Lines of the output may be missing: the pod's log is not whole.")
        except EXPECTED as error:
            log.warning("Lines of the output may be missing. %s", advise(error))

    def last_lines(self) -> bytes:
        with suppress(*EXPECTED):
            query = {"container": self._container, **LAST_LINES}
            lines = b"".join(read_log(self._access.api, self._resource, query))
            return lines.removeprefix(START).removesuffix(END)
        return b""

    def _follow(self, container: str) -> bool:
        api, query = self._access.api, {"container": container}
        try:
            return follow_log(api, self._resource, query, self._write, self._ended.is_set)
        finally:
            held, self._held = self._held, b""
            output.write(output.STDOUT, held)

    def _write(self, data: bytes) -> None:
        data = self._held + data
        # The end of an unfinished line is held back, since it may be the first half of a marker.
        cut = max(data.rfind(b"\n") + 1, len(data) - len(START))
        data, self._held = data[:cut], data[cut:]
        for marker in [each for each in self._unseen if each in data]:
            self._unseen.remove(marker)
            data = data.replace(marker, b"", 1)
            if marker == END:
                self._at_end()
        output.write(output.STDOUT, data)
