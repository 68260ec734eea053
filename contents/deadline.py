"""One time limit for a piece of work, and threads that are abandoned when it is up."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from threading import Thread
from typing import TypeVar

Value = TypeVar("Value")

# How many requests run side by side. This hides the round trips to many namespaces, and is too few
# to fill the API server's queue.
AT_ONCE = 16


class TimedOut(Exception):
    pass


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    def remaining(self) -> float:
        return max(self._end - time.monotonic(), 0)

    @property
    def has_passed(self) -> bool:
        return not self.remaining()

    def timed_out(self, waiting_for: str) -> TimedOut:
        return TimedOut(f"gave up after {self.seconds:g} seconds, waiting for {waiting_for}")


def in_background(task: Callable[[], Value]) -> Future[Value]:
    """Run a task in a daemon thread.

    A daemon thread cannot hold up the program's exit, as a pool's thread would while it waits for a
    name lookup or a very slow server.
    """
    future: Future[Value] = Future()

    def work() -> None:
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)

    Thread(target=work, daemon=True).start()
    return future


def gather(
    tasks: Mapping[str, Callable[[], Value]], deadline: Deadline, at_once: int = AT_ONCE
) -> list[Value]:
    """Run named tasks side by side, until all are done, one fails, or time is up."""
    queue, running, results = deque(tasks), set(), {}

    def take_tasks() -> None:
        while True:
            try:
                name = queue.popleft()
            except IndexError:
                return
            running.add(name)
            results[name] = tasks[name]()
            running.remove(name)

    workers = [in_background(take_tasks) for _ in range(min(at_once, len(tasks)))]
    done, waiting = wait(workers, deadline.remaining(), FIRST_EXCEPTION)
    queue.clear()
    for worker in workers:
        if worker in done:
            worker.result()
    if waiting:
        raise deadline.timed_out(", ".join(name for name in tasks if name in running))
    return [results[name] for name in tasks]
