"""The logs step: a container's log, or every replica's."""

from concurrent.futures import as_completed
from contextlib import suppress
from functools import partial
from threading import Lock

from ..api.background import in_background
from ..api.errors import OUTAGE
from ..cluster.logs import follow_log, last_ended_log, log_of, read_log
from ..cluster.pods import find_pod
from ..errors import NothingRan
from ..exec.channel import Sink
from ..rules.not_yet import NotYet
from ..step_settings import Logs
from ..text import as_text
from ..workload import PodContainer
from .output import to_stdout
from .reading import readable
from .waiting import Waiter
from .workload_step import Subject, run_workload_step

# A longer line is broken, so that memory stays bounded.
LONGEST_LINE = 1024**2
_ONE_LINE_AT_A_TIME = Lock()


def main(arguments: list[str]) -> int:
    return run_workload_step(Logs, _print_logs, arguments, preface="")


def _print_logs(settings: Logs, subject: Subject) -> int:
    waiter = Waiter(subject.api, subject.target.workload, settings.timeout)
    members = waiter.until(partial(_sources, settings, subject))
    if not settings.all_pods:
        _pass_on(settings, subject, members[0], to_stdout)
        return 0

    def with_its_name(member: PodContainer) -> None:
        lines = _NamedLines(member.pod.name)
        _pass_on(settings, subject, member, lines.write)
        lines.finish()

    if settings.follow:
        for stream in as_completed([in_background(partial(with_its_name, m)) for m in members]):
            stream.result()
    else:
        for member in members:
            with_its_name(member)
    return 0


def _sources(settings: Logs, subject: Subject) -> list[PodContainer]:
    def has_a_log(member: PodContainer) -> bool:
        return member.container.state == "running" or has_ended_before(member)

    def has_ended_before(member: PodContainer) -> bool:
        return member.container.termination is not None

    find = partial(readable, subject, settings.container, all_pods=settings.all_pods)
    members = find(has_a_log, "a container with a log")
    if not settings.previous:
        return members
    try:
        return find(has_ended_before, "a container with a log")
    except NotYet:
        raise NothingRan(
            f"The container {members[0].container.name} has not been restarted, "
            "so it has no previous run."
        ) from None


def _pass_on(settings: Logs, subject: Subject, member: PodContainer, sink: Sink) -> None:
    _, pod, container = member
    query = {
        "container": container.name,
        "tailLines": as_text(settings.tail),
        "sinceSeconds": as_text(settings.since),
    }

    def has_ended() -> bool:
        with suppress(*OUTAGE):
            now = find_pod(subject.api, pod.namespace, pod.name)
            same = now.container(container.name) if now else None
            return not same or (same.id, same.state) != (container.id, "running")
        return False

    api, resource = subject.api, log_of(pod.namespace, pod.name)
    if settings.follow:
        follow_log(api, resource, query, sink, has_ended)
        return
    chunks = (
        last_ended_log(api, pod, query) if settings.previous else read_log(api, resource, query)
    )
    for chunk in chunks:
        sink(chunk)


class _NamedLines:
    """Write whole lines only, each after its pod's name, so that two pods never share one."""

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
