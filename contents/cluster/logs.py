"""A container's log: as it is, or followed to its end through broken connections."""

import io
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from ..api.client import Api, Query
from ..api.errors import OUTAGE, Invalid, NotFound, Transient
from ..api.resource import Resource
from ..api.retry import retry
from ..deadline import Deadline
from ..exec.channel import Sink
from ..pod import Pod
from .pods import find_pod

log = logging.getLogger(__name__)

REQUEST_SECONDS = 120
# How long a log that has ended may stay unreadable.
LAST_TRY_SECONDS = 60
# The kubelet says this as if it were the log, with the status 200.
REMOVED = b"unable to retrieve container logs for "
_TIMESTAMP = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d)) ")


def log_of(namespace: str, pod: str) -> Resource:
    return Resource("v1", "Pod", namespace, pod, "log")


def read_log(api: Api, resource: Resource, query: Query) -> Iterator[bytes]:
    return api.stream("get", resource, query)


def last_ended_log(api: Api, pod: Pod, query: Query) -> Iterator[bytes]:
    """The kubelet keeps one ended run of a container, and calls it current until it backs off."""

    def begin() -> Iterator[bytes]:
        now = (find_pod(api, pod.namespace, pod.name) or pod).container(query["container"])
        previous = "" if now and now.state == "terminated" else "true"
        chunks = read_log(api, log_of(pod.namespace, pod.name), {**query, "previous": previous})
        if (first := next(chunks, b"")).startswith(REMOVED):
            raise Transient(f"The kubelet no longer has the log of the last run in {pod.name}")
        return chain([first], chunks)

    # A crash loop may move on between the two requests.
    return retry(begin, api.deadline)


def follow_log(
    api: Api, resource: Resource, query: Query, sink: Sink, has_ended: Callable[[], bool]
) -> None:
    """Pass on each byte once. The query says where to begin, and in which container."""
    cursor, last_try = _Cursor(resource.name, sink), None
    while True:
        # A stream may stop early and look complete, so only one with no news proves the end.
        was_over, before = has_ended(), cursor.position
        start = (
            {"container": query["container"], "sinceTime": cursor.second} if cursor.time else query
        )
        following = {**start, "follow": "true", "timestamps": "true"}
        try:
            cursor.pass_on(read_log(api.within(REQUEST_SECONDS), resource, following))
            if was_over and cursor.position == before:
                return
        except (NotFound, Invalid):
            return  # The pod is gone, or its container is.
        except OUTAGE:
            if was_over and not (last_try := last_try or Deadline(LAST_TRY_SECONDS)).remaining():
                raise
        if cursor.position == before:
            time.sleep(0.2)


class _Cursor:
    """The time of the last line that was passed on, and how many bytes had that very time."""

    def __init__(self, pod: str, sink: Sink) -> None:
        self._pod, self._sink = pod, sink
        self.time, self._count = b"", 0

    @property
    def position(self) -> tuple[bytes, int]:
        return self.time, self._count

    @property
    def second(self) -> str:
        return re.sub(r"\.\d+", "", self.time.decode())

    def pass_on(self, chunks: Iterable[bytes]) -> None:
        # The server resumes only at a whole second, so it repeats some of what was passed on.
        is_repeat, to_skip = bool(self.time), self._count
        for pieces in _timed_pieces(chunks):
            news = []
            for moment, piece in pieces:
                if is_repeat and moment < self.time:
                    continue
                if is_repeat and moment == self.time:
                    piece, to_skip = piece[to_skip:], max(to_skip - len(piece), 0)
                    is_repeat = bool(to_skip)
                elif is_repeat:
                    log.warning("The log of %s was rotated: lines may be missing.", self._pod)
                    is_repeat = False
                self._count = len(piece) + (self._count if moment == self.time else 0)
                self.time = moment
                news.append(piece)
            self._sink(b"".join(news))


def _timed_pieces(chunks: Iterable[bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
    """Each chunk as lines or parts of lines, with their times. A line may be of any length."""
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
                moment = b""  # The kubelet's own complaint, or the rest of an earlier line.
            if moment:
                pieces.append((moment, piece))
            if is_last_of_line:
                moment = None
        yield pieces
