"""One time limit for a piece of work."""

import time


class TimedOut(Exception):
    pass


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    def remaining(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def passed(self, waiting_for: str) -> TimedOut:
        return TimedOut(f"gave up after {self.seconds:g} seconds, waiting for {waiting_for}")
