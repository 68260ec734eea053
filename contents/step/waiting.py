"""Wait for the cluster, and say what for. On giving up, quote the cluster's events and logs."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ..cli.interrupt import was_killed
from ..deadline import Deadline
from ..errors import NothingRan, log
from ..kube.client import Api
from ..kube.errors import EXPECTED, OUTAGE
from ..kube.events import last_warning
from ..kube.logs import last_ended_log
from ..text import printable
from ..workloads.not_yet import NotYet, Stuck, Underway
from ..workloads.workload import Workload
from .why_not_up import crashing

Value = TypeVar("Value")

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 1
SHORTEST_LOOK, LONGEST_LOOK = 5, 60
DIAGNOSIS_SECONDS = 5
LAST_LINES = {"tailLines": "10", "limitBytes": "4096"}


class GaveUp(NothingRan):
    pass


class _Outage(NotYet):
    pass


class Waiter:
    """All the waits of one step share its timeout."""

    def __init__(self, api: Api, workload: Workload, seconds: float) -> None:
        self._api, self._workload, self._deadline = api, workload, Deadline(seconds)
        self._last_said = ""
        # An outage is waited out only once the cluster has answered. One that has never answered is
        # more likely misconfigured than briefly away.
        self.rides_out_outages = False

    @property
    def api(self) -> Api:
        """The connection, with a new time limit for one look at the cluster.

        A step may last for days.
        """
        return self._api.within(min(max(self._deadline.remaining(), SHORTEST_LOOK), LONGEST_LOOK))

    @property
    def seconds(self) -> float:
        return self._deadline.seconds

    @property
    def has_time(self) -> bool:
        return bool(self._deadline.remaining())

    def start_afresh(self) -> None:
        self._deadline = Deadline(self.seconds)

    def until(self, look: Callable[[], Value]) -> Value:
        """Look again and again, for as long as that raises NotYet."""
        pause = FIRST_PAUSE
        while True:
            try:
                return look()
            except Stuck as stuck:
                raise GaveUp(diagnosed(self._api, self._workload, stuck)) from None
            except NotYet as not_yet:
                waiting, self.rides_out_outages = not_yet, True
                if isinstance(waiting, Underway):
                    self.start_afresh()
            except OUTAGE as error:
                if not self.rides_out_outages:
                    raise
                waiting = _Outage("the cluster to answer", str(error))
            if was_killed():
                raise GaveUp(f"The step was stopped, waiting for {waiting}.")
            if self._deadline.has_passed:
                cause = diagnosed(self._api, self._workload, waiting)
                raise GaveUp(f"Gave up after {self.seconds:g} seconds, waiting for {cause}")
            if str(waiting) != self._last_said:
                log.info("Waiting for %s.", waiting)
                self._last_said = str(waiting)
            time.sleep(min(pause, self._deadline.remaining()))
            pause = min(pause * 1.5, LONGEST_PAUSE)


def diagnosed(api: Api, workload: Workload, waiting: NotYet) -> str:
    """Add the last warning event and a crash's last lines, where the account may read them."""
    api, pod, text = api.within(DIAGNOSIS_SECONDS), waiting.pod, f"{waiting}."
    if isinstance(waiting, _Outage):
        return text
    if pod and (container := crashing(pod)):
        query = {"container": container.name, **LAST_LINES}
        with suppress(*EXPECTED):
            output = b"".join(last_ended_log(api, pod, query))
            lines = map(printable, output.decode(errors="replace").splitlines())
            return "\n  ".join([f"{text} Its last lines:", *lines]) if output else text
    about = ("Pod", pod.name) if pod else (workload.kind, workload.name)
    with suppress(*EXPECTED):
        if (warning := last_warning(api, workload.namespace, *about)) and warning not in text:
            return f"{text} The last warning about {about[1]}: {warning}."
    return text
