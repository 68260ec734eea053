"""What TERM and Ctrl-C do: end the step at once, or wait until it has dealt with its command."""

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
    """Only note a kill, since an exception could break into the middle of a write.

    It is announced at once, because Rundeck closes the job's log a second later.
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
        # An orderly exit ends credential helpers, and removes the client's temporary key files.
        sys.exit(128 + number)
    if len(_received) == 1:
        _announcers[-1]()
