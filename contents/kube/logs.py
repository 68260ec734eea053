"""Read a container's log, or follow it to its end even if connections break."""

import io
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import chain

from ..deadline import Deadline
from ..errors import log
from ..text import excerpt, read_time
from ..workloads.pod import Pod
from .client import Api, Query, retry
from .errors import OUTAGE, Invalid, NotFound, Resource, ServerTrouble, Transient
from .resources import find_pod

Sink = Callable[[bytes], object]

REQUEST_SECONDS = 120
# How long the step keeps trying to read the rest of a log after its container has ended.
LAST_TRY_SECONDS = 60
# If the kubelet cannot read a log, it sends one of these messages as if that were the log. Unlike a
# line of a log, the message has no line break at its end.
_COMPLAINT = re.compile(rb'(unable to retrieve container logs for |failed to .* "/.*\.log": ).*')
_TIMESTAMP = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d)) ")


def log_of(namespace: str, pod: str) -> Resource:
    return Resource("v1", "Pod", namespace, pod, "log")


def read_log(api: Api, resource: Resource, query: Query) -> Iterator[bytes]:
    return retry(lambda: _open_log(api, resource, query), api.deadline)


def last_ended_log(api: Api, pod: Pod, query: Query) -> Iterator[bytes]:
    """The log of the container's last run that has ended.

    The kubelet serves that as the current log while the container is terminated, and as the
    previous log once the container is waiting or running again.
    """

    def begin() -> Iterator[bytes]:
        now = (find_pod(api, pod.namespace, pod.name) or pod).container(query["container"])
        previous = "" if now and now.state == "terminated" else "true"
        return _open_log(api, log_of(pod.namespace, pod.name), {**query, "previous": previous})

    # A container that keeps crashing may change its state between the two requests, so both are
    # tried again together.
    return retry(begin, api.deadline)


def _open_log(api: Api, resource: Resource, query: Query) -> Iterator[bytes]:
    chunks = api.stream("get", resource, query)
    if _COMPLAINT.fullmatch(first := next(chunks, b"")):
        said = excerpt(first.decode(errors="replace"))
        raise Transient(f"The kubelet cannot read the log of {resource.name}: {said}")
    return chain([first], chunks)


def follow_log(
    api: Api, resource: Resource, query: Query, sink: Sink, has_ended: Callable[[], bool]
) -> bool:
    """Pass on each byte of a log once, until the container has ended.

    False means that the log was gone before its end could be read.
    """
    cursor, last_try, began = _Cursor(resource.name, sink), None, None
    while True:
        # A stream may stop early and still look complete. The end is proved only by a stream that
        # was opened after the container had ended, and that brought nothing new.
        was_over, before, pause = has_ended(), cursor.position, 0.2
        start = query
        if cursor.time:
            start = {"container": query["container"], "sinceTime": cursor.second}
        elif began and query.get("tailLines") == "0":
            seconds = math.ceil(time.monotonic() - began)
            start = {"container": query["container"], "sinceSeconds": str(seconds)}
        began = began or time.monotonic()
        following = {**start, "follow": "true", "timestamps": "true"}
        try:
            cursor.pass_on(api.within(REQUEST_SECONDS).stream("get", resource, following))
            if was_over and cursor.position == before:
                return True
        except (NotFound, Invalid):
            # A kubelet that has just started does not know its pods yet, so a missing log is final
            # only once the container has ended.
            if was_over:
                return False
            pause = 1
        except OUTAGE as error:
            if was_over and not (last_try := last_try or Deadline(LAST_TRY_SECONDS)).remaining():
                raise
            if isinstance(error, ServerTrouble):
                log.warning("Cannot read the log of %s for now: %s.", resource.name, error.answer)
                pause = max(error.retry_after, 1)
        if cursor.position == before:
            time.sleep(pause)


class _Cursor:
    """How far a log has been passed on: the time of its last line, and the bytes with that time."""

    def __init__(self, pod: str, sink: Sink) -> None:
        self._pod, self._sink = pod, sink
        self.time, self._count = b"", 0
        # The highest time so far. It can differ from the last line's, because times can go
        # backwards between a container's stdout and its stderr.
        self._latest = b""

    @property
    def position(self) -> tuple[bytes, int]:
        return self.time, self._count

    @property
    def second(self) -> str:
        """The time from which to ask for the log again.

        It is a second early, because a later line may have an earlier time.
        """
        moment = read_time(re.sub(r"\.\d+", "", self.time.decode()))
        return (moment - timedelta(seconds=1)).strftime("%Y-%m-%dT%H:%M:%SZ") if moment else ""

    def pass_on(self, chunks: Iterable[bytes]) -> None:
        # The server resumes a log only at a whole second, so the lines that it repeats are skipped.
        is_repeat, to_skip = bool(self.time), self._count
        for pieces in _timed_pieces(chunks):
            news = []
            for moment, piece in pieces:
                if is_repeat and self.time != moment <= self._latest:
                    continue
                if is_repeat and moment == self.time:
                    piece, to_skip = piece[to_skip:], max(to_skip - len(piece), 0)
                    is_repeat = bool(to_skip)
                elif is_repeat:
                    log.warning("The log of %s was rotated: lines may be missing.", self._pod)
                    is_repeat = False
                self._count = len(piece) + (self._count if moment == self.time else 0)
                self.time, self._latest = moment, max(moment, self._latest)
                news.append(piece)
            self._sink(b"".join(news))


def _timed_pieces(chunks: Iterable[bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
    """Split each chunk of a log into lines or parts of lines, each with its line's timestamp."""
    moment: bytes | None = None
    head = b""
    for chunk in chunks:
        pieces = []
        for piece in io.BytesIO(head + chunk):
            head, is_last_of_line = b"", piece.endswith(b"\n")
            if moment is None and (stamp := _TIMESTAMP.match(piece)):
                moment, piece = stamp[1], piece[stamp.end() :]
            elif moment is None and not is_last_of_line and len(piece) < 40:
                head = piece
            elif moment is None:
                # A line with no time is the kubelet's own error message, or the rest of an earlier
                # line.
                moment = b""
            if moment:
                pieces.append((moment, piece))
            if is_last_of_line:
                moment = None
        yield pieces
