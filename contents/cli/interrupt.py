"""What SIGTERM and Ctrl-C do. They end the step at once, unless it has a command to deal with."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

KILLED = 128 + signal.SIGTERM

_received: list[int] = []
_announcers: list[Callable[[], None]] = []


def listen() -> None:
    _received.clear()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: _on_signal(number))


def exit_code() -> int:
    return 128 + _received[0]


def was_killed() -> bool:
    return bool(_received)


@contextmanager
def deferred(announce: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Within this block, a signal is only noted, so that it cannot break off a write.

    announce is called as the signal arrives, because Rundeck closes the job's log a second later.
    """
    _announcers.append(announce)
    try:
        yield
    finally:
        _announcers.pop()


def _on_signal(number: int) -> None:
    is_insistent = number == signal.SIGINT and was_killed()
    _received.append(number)
    if is_insistent or not _announcers:
        # sys.exit runs the exit handlers, which end credential helpers and remove temporary keys.
        sys.exit(128 + number)
    if len(_received) == 1:
        _announcers[-1]()
