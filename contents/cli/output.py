"""Write to stdout and stderr, and turn a failure into a message and an exit code.

If the output cannot be written, the command still runs on, and its outcome is the same.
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
    """Write all the data, and wait for a slow reader unless the job is killed.

    If the write fails, the output is lost and the step goes on.
    """
    try:
        write_or_fail(stream, data, meanwhile)
    except OSError as error:
        _given_up.add(stream)
        # A closed pipe needs no warning. Rundeck closes it when it kills a job, and so does head.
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
                # A pipe that is ready for writing accepts PIPE_BUF bytes without blocking.
                rest = rest[os.write(stream, rest[: select.PIPE_BUF]) :]
            except BlockingIOError:
                continue
        elif was_killed():
            _given_up.add(stream)
        meanwhile()


def say(text: str, stream: int = STDOUT) -> None:
    """Print a line of the plugin's own. On stdout, it first ends a command's unfinished line."""
    start = "\n" if stream in _mid_line and stream == STDOUT else ""
    write(stream, f"{start}{text}\n".encode(errors="backslashreplace"))


def say_data(**values: object) -> None:
    """Print values for later steps. Rundeck's key-value-data log filter makes them ${data.key}."""
    for key, value in values.items():
        say(f"RUNDECK:DATA:{key}={sanitize(as_text(value))}")


def show_debug(wanted: bool) -> None:
    # Only our own logger is changed, because the libraries' debug output would show the token.
    log.setLevel(logging.DEBUG if wanted else logging.INFO)


class _Console(logging.Handler):
    def __init__(self, progress_stream: int) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(name)s: %(message)s"))
        self._progress_stream = progress_stream
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        # Each warning is printed once, although it may come up for each namespace or each try.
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
    """Run a step. Each failure of the plugin's own exits with 254 or 255.

    All other exit codes are left for the step's command.
    """

    def with_two_exit_codes() -> int:
        try:
            return step()
        except OutcomeUnknown:
            raise
        except EXPECTED as error:
            raise NothingRan(f"{preface}{advise(error)}") from error

    return reported(with_two_exit_codes, OutcomeUnknown.exit_code, progress_stream)
