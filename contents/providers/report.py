"""The one place where a failure becomes a message and an exit code."""

import logging
import signal
import sys
from collections.abc import Callable

from ..errors import Failure, NothingRan, OutcomeUnknown
from .advice import EXPECTED, advise

log = logging.getLogger(__name__.partition(".")[0])

KILLED = 128 + signal.SIGTERM


def show_debug(wanted: bool) -> None:
    # Only our own logger: the libraries' debug output has the Authorization header in it.
    log.setLevel(logging.DEBUG if wanted else logging.INFO)


class _OnlyOnce(logging.Filter):
    """A warning may come up again with each namespace, each try or each new token."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        is_new = record.getMessage() not in self._said
        self._said.add(record.getMessage())
        return is_new


def reported(provider: Callable[[], int], on_a_bug: int = Failure.exit_code) -> int:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("kubernetes-workloads: %(message)s"))
    handler.addFilter(_OnlyOnce())
    log.handlers, log.propagate = [handler], False
    show_debug(False)
    # An orderly exit ends credential helpers, and removes the client's temporary key files.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        return provider()
    except EXPECTED as error:
        failure = advise(error)
        log.error("%s", failure, exc_info=log.isEnabledFor(logging.DEBUG))
        return failure.exit_code
    except Exception as bug:
        log.error(
            "Unexpected %s. Turn on debug for a traceback, and please report it.",
            type(bug).__name__,
            exc_info=log.isEnabledFor(logging.DEBUG),
        )
        return on_a_bug


def reported_as_step(step: Callable[[], int], preface: str = "Nothing ran. ") -> int:
    """A step's exit code is its command's, so all its own failures share two codes."""

    def with_two_exit_codes() -> int:
        try:
            return step()
        except OutcomeUnknown:
            raise
        except EXPECTED as error:
            raise NothingRan(f"{preface}{advise(error)}") from error

    return reported(with_two_exit_codes, on_a_bug=OutcomeUnknown.exit_code)
