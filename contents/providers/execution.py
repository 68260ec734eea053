"""The execution that a step is part of, and who started it."""

import getpass
import os
import secrets
import socket
from typing import NamedTuple

from ..text import disarm


class Execution(NamedTuple):
    id: str
    # The execution that this one retries, or else the same.
    first_id: str
    user: str
    link: str


def this_execution() -> Execution:
    """In a terminal, each call is an execution of its own."""

    def job(name: str) -> str:
        return disarm(os.environ.get(f"RD_JOB_{name}", ""))[:300]

    if not (number := job("EXECID")):
        unique = f"terminal {secrets.token_hex(8)}"
        return Execution(unique, unique, _local_user(), "")
    # Ids are counters, so two Rundeck servers share them. The first attempt retries number 0.
    server, first = job("SERVERURL").rstrip("/"), job("RETRYINITIALEXECID").lstrip("0") or number
    return Execution(
        f"{number} {server}", f"{first} {server}", job("USERNAME") or "Rundeck", job("URL")
    )


def _local_user() -> str:
    try:
        return disarm(f"{getpass.getuser()}@{socket.gethostname()}")
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"
