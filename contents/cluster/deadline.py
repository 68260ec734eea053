"""One time limit for a whole run, and the two ways of spending it: at once, and again."""

import logging
import time
from collections.abc import Callable, Mapping
from queue import Empty, SimpleQueue
from threading import Semaphore, Thread
from typing import TypeVar

from ..errors import Unreachable

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# Long enough to ride out a change of API server, and short enough to report a dead one soon.
PAUSES = (0.25, 0.5, 1, 2, 4)
# Enough to hide the round trips to many namespaces, without flooding a server's fair queue.
AT_ONCE = 16


class Transient(Exception):
    """A failure that changed nothing, and that may not happen again."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._end = time.monotonic() + seconds

    def remaining(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def passed(self, waiting_for: str) -> Unreachable:
        return Unreachable(
            f"Timeout: gave up after {self._seconds:g} seconds, waiting for {waiting_for}. "
            "Check that it answers. A source of many pods may need a higher timeout."
        )

    def retry(self, action: Callable[[], Result]) -> Result:
        pauses = iter(PAUSES)
        while True:
            try:
                return action()
            except Transient as failure:
                pause = max(next(pauses, float("inf")), failure.retry_after)
                if pause >= self.remaining():
                    raise Unreachable(str(failure)) from None
                log.debug("%s Trying again in %g s.", failure, pause)
                time.sleep(pause)

    def gather(self, tasks: Mapping[str, Callable[[], Result]]) -> list[Result]:
        """Run named tasks side by side, until all are done, one fails, or time is up.

        The threads are daemons, so nothing that they wait for can hold up the exit:
        not a name lookup, and not a server that sends one byte a second.
        """
        results: dict[str, Result] = {}
        finished: SimpleQueue[Exception | None] = SimpleQueue()
        turns = Semaphore(AT_ONCE)

        def work(name: str) -> None:
            try:
                with turns:
                    results[name] = tasks[name]()
                finished.put(None)
            except Exception as error:
                finished.put(error)

        for name in tasks:
            Thread(target=work, args=[name], daemon=True).start()
        try:
            for _ in tasks:
                if error := finished.get(timeout=self.remaining()):
                    raise error
        except Empty:
            raise self.passed(", ".join(name for name in tasks if name not in results)) from None
        return [results[name] for name in tasks]
