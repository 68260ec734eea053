"""How a rule says that its answer may change by waiting."""

from ..pod import Pod


class NotYet(Exception):
    """The pod, if any, is the one whose events and log may say more."""

    def __init__(self, what: str, reason: str = "", pod: Pod | None = None) -> None:
        super().__init__(f"{what}: {reason}" if reason else what)
        self.pod = pod


class Stuck(NotYet):
    """Waiting would not help. The message is a sentence of its own."""


class Underway(NotYet):
    """It waits for the user's own command, which no timeout limits."""
