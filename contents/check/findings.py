"""What check finds, and how it is printed."""

import json
import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..cli.output import say
from ..errors import log
from ..kube.errors import EXPECTED, advise
from ..text import printable

# The states of a finding. A note is about something that works, but could work better. MISSING and
# FAULT make the check fail.
OK, NOTE, MISSING, FAULT = "ok", "note", "missing", "fault"


class Finding(NamedTuple):
    state: str
    text: str
    # A shell command that fixes what was found.
    command: str | None = None


Findings = Iterator[Finding]


def attempt(part: Findings, state: str = FAULT) -> Findings:
    """The findings of one part of the check. A failure becomes a finding, and other parts go on."""
    try:
        yield from part
    except EXPECTED as error:
        yield Finding(state, str(advise(error)))


class Report(logging.Filter):
    """The findings so far. A warning in the log counts as a fault, since a server would hide it."""

    def __init__(self) -> None:
        super().__init__()
        self._findings: list[Finding] = []

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING:
            self._findings.append(Finding(FAULT, record.getMessage()))
        return record.levelno != logging.WARNING

    def collect(self, findings: Findings) -> None:
        log.handlers[0].addFilter(self)
        for finding in attempt(findings):
            self._findings.append(finding)

    def show(self, output: str) -> int:
        findings = dict.fromkeys(
            each._replace(text=printable(each.text)) for each in self._findings
        )
        if output == "json":
            say(json.dumps([each._asdict() for each in findings], indent=2))
        else:
            say("\n".join(_lines(findings)))
        return int(any(each.state in (MISSING, FAULT) for each in findings))


def _lines(findings: Iterable[Finding]) -> Iterator[str]:
    printed = set()
    for state, text, command in findings:
        # Each command is printed only once, because it would fail if it were run a second time.
        fix = (
            ". A command above mends it"
            if command in printed
            else f". To mend it:\n{'':9}{command}"
        )
        yield f"{state:9}{text}{fix if command else ''}"
        printed.add(command)
