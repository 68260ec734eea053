"""One time limit for a whole run, and the two ways of spending it: at once, and again."""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from functools import partial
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
        """Run named tasks side by side, until all are done, one fails, or time is up."""
        turns = Semaphore(AT_ONCE)

        def in_turn(task: Callable[[], Result]) -> Result:
            with turns:
                return task()

        futures = {name: in_background(partial(in_turn, task)) for name, task in tasks.items()}
        done, waiting = wait(futures.values(), self.remaining(), FIRST_EXCEPTION)
        results = [future.result() for future in futures.values() if future in done]
        if waiting:
            raise self.passed(", ".join(name for name in tasks if futures[name] in waiting))
        return results


def in_background(task: Callable[[], Result]) -> Future[Result]:
    """Run a task in a daemon thread.

    Unlike a thread pool's, it cannot hold up the exit, whatever it waits for: a name lookup,
    or a server that sends one byte a second.
    """
    future: Future[Result] = Future()

    def work() -> None:
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)

    Thread(target=work, daemon=True).start()
    return future
