"""The ways in which a look at a workload tells a step to wait, or to stop waiting."""

from .pod import Pod


class NotYet(Exception):
    """The answer may change if the step waits.

    If a pod is in the way, it is given too, so that a step that gives up can quote its log.
    """

    def __init__(self, what: str, reason: str = "", pod: Pod | None = None) -> None:
        super().__init__(f"{what}: {reason}" if reason else what)
        self.pod = pod


class Stuck(NotYet):
    """Waiting would not help, so the step gives up at once. The message is a whole sentence."""


class Underway(NotYet):
    """The step waits for its own execution's command, and the timeout does not apply to that."""
