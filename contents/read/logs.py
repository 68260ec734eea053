"""The logs step: a container's log, or every replica's."""

import select
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress
from functools import partial
from threading import Lock

from ..cli.output import STDOUT, write_or_fail
from ..deadline import in_background
from ..errors import NothingRan
from ..kube.errors import OUTAGE
from ..kube.logs import Sink, follow_log, last_ended_log, log_of, read_log
from ..kube.resources import find_pod
from ..settings.steps import LogsSettings
from ..step import pick
from ..step.access import ENTRY_SECONDS, WorkloadAccess, run_workload_step
from ..text import as_text
from ..workloads.not_yet import NotYet
from ..workloads.workload import PodContainer

# With all_pods, a line that is longer than this is broken, so that memory stays bounded.
LONGEST_LINE = 1024**2
_ONE_LINE_AT_A_TIME = Lock()
to_stdout = partial(write_or_fail, STDOUT)


def main(arguments: list[str]) -> int:
    return run_workload_step(LogsSettings, _print_logs, arguments, preface="")


def _print_logs(settings: LogsSettings, access: WorkloadAccess) -> int:
    def pass_on(replica: PodContainer) -> None:
        if not settings.all_pods:
            return _pass_on(settings, access, replica, to_stdout)
        lines = _NamedLines(replica.pod.name)
        _pass_on(settings, access, replica, lines.write)
        return lines.finish()

    replicas = access.waiter.until(partial(_sources, settings, access))
    access.report(pod=replicas[0].pod.name)
    try:
        if settings.follow:
            _while_read([in_background(partial(pass_on, each)) for each in replicas])
        else:
            for replica in replicas:
                pass_on(replica)
    except BrokenPipeError:
        pass  # The reader has closed the pipe, as head does. That is no failure.
    except OSError as error:
        raise NothingRan(f"Cannot write the log: {error.strerror}.") from None
    return 0


def _while_read(streams: list[Future[None]]) -> None:
    """Wait for the logs to end, or for the reader of stdout to close its pipe.

    The pipe is polled, because a quiet log writes nothing, and so would never notice.
    """
    reader = select.poll()
    reader.register(STDOUT, select.POLLERR)
    while not reader.poll(0):
        done, running = wait(streams, 0.5, FIRST_EXCEPTION)
        for stream in done:
            stream.result()
        if not running:
            return


def _sources(settings: LogsSettings, access: WorkloadAccess) -> list[PodContainer]:
    def has_a_log(replica: PodContainer) -> bool:
        return replica.is_running or has_ended_before(replica)

    def has_ended_before(replica: PodContainer) -> bool:
        return replica.container.termination is not None

    def find(will_do: pick.Condition) -> list[PodContainer]:
        live, what = access.live(), "a container with a log"
        return pick.for_reading(
            live, settings, access.pod, will_do, what, all_pods=settings.all_pods
        )

    replicas = find(has_a_log)
    if not settings.previous:
        return replicas
    try:
        return find(has_ended_before)
    except NotYet:
        raise NothingRan(
            f"The container {replicas[0].container.name} has not been restarted, "
            "so it has no previous run."
        ) from None


def _pass_on(
    settings: LogsSettings, access: WorkloadAccess, replica: PodContainer, sink: Sink
) -> None:
    pod, container = replica.pod, replica.container
    query = {
        "container": container.name,
        "tailLines": as_text(settings.tail),
        "sinceSeconds": as_text(settings.since),
    }

    def has_ended() -> bool:
        with suppress(*OUTAGE):
            now = find_pod(access.api, pod.namespace, pod.name)
            same = now.container(container.name) if now else None
            return not (same and same.is_still(container))
        return False

    api, resource = access.api.within(ENTRY_SECONDS), log_of(pod.namespace, pod.name)
    if settings.follow:
        follow_log(api, resource, query, sink, has_ended)
        return
    chunks = (
        last_ended_log(api, pod, query) if settings.previous else read_log(api, resource, query)
    )
    for chunk in chunks:
        sink(chunk)


class _NamedLines:
    """It writes one pod's log in whole lines, each after the pod's name, so that logs never mix."""

    def __init__(self, pod: str) -> None:
        self._name, self._unfinished = f"{pod} ".encode(), b""

    def write(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        with _ONE_LINE_AT_A_TIME:
            to_stdout(b"".join(self._name + line + b"\n" for line in lines))
        if len(self._unfinished) > LONGEST_LINE:
            self.finish()

    def finish(self) -> None:
        if self._unfinished:
            self.write(b"\n")
