"""Write to stdout and stderr, and turn a failure into a message and an exit code.

No trouble with the output changes a command's outcome.
"""

import logging
import os
import select
from collections.abc import Callable

from ..errors import Failure, NothingRan, OutcomeUnknown, log
from ..kube.errors import EXPECTED, advise
from ..text import as_text, sanitize
from . import interrupt
from .interrupt import was_killed

STDOUT, STDERR = 1, 2
TICK_SECONDS = 0.5
_given_up: set[int] = set()
_mid_line: set[int] = set()


def write(stream: int, data: bytes, meanwhile: Callable[[], None] = lambda: None) -> None:
    """Wait for a slow reader, unless the job is killed. A failure loses only the output."""
    try:
        write_or_fail(stream, data, meanwhile)
    except OSError as error:
        _given_up.add(stream)
        # Rundeck closes its end as it kills us, and so does head.
        if not isinstance(error, BrokenPipeError):
            log.warning("Cannot write the output, so the rest of it is lost: %s.", error.strerror)


def write_or_fail(stream: int, data: bytes, meanwhile: Callable[[], None] = lambda: None) -> None:
    if data.endswith(b"\n"):
        _mid_line.discard(stream)
    elif data:
        _mid_line.add(stream)
    rest = memoryview(data)
    while rest and stream not in _given_up:
        if select.select([], [stream], [], TICK_SECONDS)[1]:
            try:
                # A pipe that is ready takes this much without blocking.
                rest = rest[os.write(stream, rest[: select.PIPE_BUF]) :]
            except BlockingIOError:
                continue
        elif was_killed():
            _given_up.add(stream)
        meanwhile()


def say(text: str, stream: int = STDOUT) -> None:
    """A line of the plugin's own."""
    start = "\n" if stream in _mid_line and stream == STDOUT else ""
    write(stream, f"{start}{text}\n".encode(errors="backslashreplace"))


def say_data(**values: object) -> None:
    """Rundeck's key-value-data log filter hands these to later steps, as ${data.key}."""
    for key, value in values.items():
        say(f"RUNDECK:DATA:{key}={sanitize(as_text(value))}")


def show_debug(wanted: bool) -> None:
    # Only our own logger: the libraries' debug output has the Authorization header in it.
    log.setLevel(logging.DEBUG if wanted else logging.INFO)


class _Console(logging.Handler):
    def __init__(self, progress_stream: int) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(name)s: %(message)s"))
        self._progress_stream = progress_stream
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        # A warning may come up again with each namespace, each try or each new token.
        if text in self._warned:
            return
        if record.levelno == logging.WARNING:
            self._warned.add(text)
        is_progress = record.levelno == logging.INFO
        say(text, self._progress_stream if is_progress else STDERR)


def reported(
    provider: Callable[[], int],
    on_a_bug: int = Failure.exit_code,
    progress_stream: int = STDERR,
) -> int:
    log.handlers, log.propagate = [_Console(progress_stream)], False
    show_debug(False)
    _given_up.clear()
    _mid_line.clear()
    interrupt.listen()
    try:
        return provider()
    except EXPECTED as error:
        failure = advise(error)
        log.error("%s", failure, exc_info=log.isEnabledFor(logging.DEBUG))
        return failure.exit_code
    except Exception as bug:
        message = "Unexpected %s. Turn on debug for a traceback, and please report it."
        log.error(message, type(bug).__name__, exc_info=log.isEnabledFor(logging.DEBUG))
        return on_a_bug


def reported_as_step(
    step: Callable[[], int], preface: str = "Nothing ran. ", progress_stream: int = STDERR
) -> int:
    """A step's exit code is its command's, so all its own failures share two codes."""

    def with_two_exit_codes() -> int:
        try:
            return step()
        except OutcomeUnknown:
            raise
        except EXPECTED as error:
            raise NothingRan(f"{preface}{advise(error)}") from error

    return reported(with_two_exit_codes, OutcomeUnknown.exit_code, progress_stream)
