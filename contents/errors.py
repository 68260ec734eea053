"""One error for each exit code, the ways to say "not yet", and the log for all else.

A message gives the cause, then the way out.
"""

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .kube.pod import Pod


log = logging.getLogger("kubernetes-workloads")


class Failure(Exception):
    exit_code = 1


class BadSetting(Failure):
    exit_code = 2


class BadCredentials(Failure):
    exit_code = 3


class NotPermitted(Failure):
    exit_code = 4


class Unreachable(Failure):
    exit_code = 5


class NotAPodList(Failure):
    exit_code = 6


class MissingPackage(Failure):
    exit_code = 7


class OutcomeUnknown(Failure):
    exit_code = 254


class NothingRan(Failure):
    exit_code = 255


class NotYet(Exception):
    """The answer may change by waiting. The pod is one whose events and log may say more."""

    def __init__(self, what: str, reason: str = "", pod: "Pod | None" = None) -> None:
        super().__init__(f"{what}: {reason}" if reason else what)
        self.pod = pod


class Stuck(NotYet):
    """Waiting would not help. The message is a sentence of its own."""


class Underway(NotYet):
    """It waits for the user's own command, which no timeout limits."""
