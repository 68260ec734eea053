"""Follow a one-off pod to its end, whichever execution made it, and clear it away."""

import logging
from collections import deque
from contextlib import suppress
from threading import Event

from ..api.background import in_background
from ..api.errors import NotFound
from ..api.retry import retry
from ..cluster.lock import TaskLock
from ..cluster.logs import follow_log, log_of
from ..cluster.pods import PODS, find_pod, list_pods, watch_pod
from ..errors import NothingRan
from ..pod import Pod
from ..rules import one_off_status as status
from ..rules.history import Attempt, Outcome, Result
from ..workload import ONE_OFF
from .advice import EXPECTED, advise
from .output import to_stdout
from .waiting import GaveUp, Waiter
from .workload_step import Subject

log = logging.getLogger(__name__)

# A deleted pod stays for as long as its Kubernetes Node is down.
STOP_SECONDS = 90


class NeverStarted(NothingRan):
    """The pod itself proves that the command did not start."""


class OneOffPod:
    def __init__(self, subject: Subject, attempt: Attempt, waiter: Waiter) -> None:
        self._subject, self._waiter = subject, waiter
        self._namespace = subject.target.workload.namespace
        self._name, self._container = attempt.pod, attempt.container
        self.was_killed = self._was_seen_running = False

    def find(self) -> Pod | None:
        pod = find_pod(self._subject.api, self._namespace, self._name)
        self._was_seen_running |= pod is not None and status.has_run(pod, self._container)
        return pod

    def await_start(self) -> None:
        """For a pod that has not been sent its command: wait until it can take one."""
        pod = self._waiter.until(self._started)
        if pod is None:
            raise NeverStarted(f"The one-off pod {self._name} was deleted as it started.")
        if status.has_ended(pod, self._container):
            cause = self._why_never_started(pod) or "ended as it started"
            raise NeverStarted(f"The one-off pod {self._name} {cause}.")

    def follow(self) -> Result:
        try:
            self._waiter.until(self._started)
            return self.result(self._pass_on_output())
        except GaveUp as reason:
            # It may start at this very moment, so only its last state can tell.
            last = self.stop()
            if self._why_never_started(last):
                raise NeverStarted(str(reason)) from None
            return self.result(last)
        except SystemExit:
            return self._kill()

    def result(self, last: Pod | None) -> Result:
        if cause := self._why_never_started(last):
            raise NeverStarted(f"The one-off pod {self._name} {cause}.")
        return status.result_of(last, self._container)

    def stop(self) -> Pod | None:
        """Delete the pod, and return it as it was at the very end."""
        first = self.find()  # This fails at once in an outage, which a watch would wait out.
        states = watch_pod(self._subject.api, self._namespace, self._name, STOP_SECONDS)
        seen = deque([first and next(states, first)], maxlen=1)
        _delete(self._subject, self._name)
        seen.extend(states)
        return seen[0]

    def _why_never_started(self, pod: Pod | None) -> str | None:
        seen = self._was_seen_running
        return (
            status.why_never_started(pod, self._container, was_seen_running=seen) if pod else None
        )

    def _started(self) -> Pod | None:
        if pod := self.find():
            status.check_started(pod, self._container)
        return pod

    def _pass_on_output(self) -> Pod | None:
        api, ended, last = self._subject.api, Event(), None
        resource, query = log_of(self._namespace, self._name), {"container": self._container}
        output = in_background(lambda: follow_log(api, resource, query, to_stdout, ended.is_set))
        for last in watch_pod(api, self._namespace, self._name):
            if status.has_ended(last, self._container):
                break
            if last.deleting:
                log.warning("The one-off pod %s is being deleted. Waiting for its end.", self._name)
        ended.set()
        try:
            output.result()
        except EXPECTED as error:
            log.warning("The output may be incomplete. %s", advise(error))
        return last

    def _kill(self) -> Result:
        self.was_killed = True
        if (pod := self.find()) and status.has_ended(pod, self._container):
            return self.result(pod)
        self.result(self.stop())
        note = f"The job was killed, and the one-off pod {self._name} was deleted."
        return Result(Outcome.KILLED, note=note)


def clear_away(subject: Subject, lock: TaskLock) -> None:
    """Delete the task's one-off pods that hold no lock. A killed step may have left one."""
    try:
        labels = [f"{ONE_OFF}={lock.task.lease_name}"]
        pods = [p for p in list_pods(subject.api, lock.task.namespace, labels) if not p.deleting]
        # Read after the list: a pod is made only once its attempt is on record.
        in_use = {a.pod for a in lock.read().attempts if a.holds_the_lock} if pods else set()
        for pod in pods:
            if pod.name not in in_use:
                _delete(subject, pod.name)
    except EXPECTED as error:
        log.warning("A one-off pod may be left for the next run to delete. %s", advise(error))


def _delete(subject: Subject, name: str) -> None:
    api = subject.api
    with suppress(NotFound):
        retry(lambda: api.delete(PODS.at(subject.target.workload.namespace, name)), api.deadline)
