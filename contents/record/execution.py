"""Who is writing to the record, and when."""

import getpass
import os
import secrets
import socket
from dataclasses import replace
from datetime import datetime, timezone
from typing import TypeVar

from ..text import sanitize
from .decision import Execution
from .history import Line

AnyLine = TypeVar("AnyLine", bound=Line)


def stamped(line: AnyLine, execution: Execution) -> AnyLine:
    """Give a new line its id, and say when and by whom it was made."""
    return replace(
        line,
        id=secrets.token_hex(8),
        started=now(),
        by=execution.user,
        execution=execution.id,
        first_execution=execution.first_id,
        link=execution.link,
    )


def this_execution() -> Execution:
    """The Rundeck execution that this step is part of. In a terminal, each call is a new one."""

    def job(name: str) -> str:
        return sanitize(os.environ.get(f"RD_JOB_{name}", ""))[:300]

    if not (number := job("EXECID")):
        unique = f"terminal {secrets.token_hex(8)}"
        return Execution(unique, unique, _local_user(), "")
    # Two Rundeck servers use the same execution numbers, so an id includes the server. If the
    # execution is not a retry, Rundeck gives 0 as the number of its first attempt.
    server, first = job("SERVERURL").rstrip("/"), job("RETRYINITIALEXECID").lstrip("0") or number
    own = f"{number} {server} {uuid}" if (uuid := job("EXECUTIONUUID")) else f"{number} {server}"
    return Execution(own, f"{first} {server}", job("USERNAME") or "Rundeck", job("URL"))


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def _local_user() -> str:
    try:
        return sanitize(f"{getpass.getuser()}@{socket.gethostname()}")
    except (KeyError, OSError):  # In a container, the user may have a number and no name.
        return f"uid {os.getuid()}"
