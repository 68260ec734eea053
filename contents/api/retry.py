"""Try again what is safe to repeat."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from ..deadline import Deadline
from .errors import KeptFailing, Transient

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# Long enough to ride out a change of API server, and short enough to report a dead one soon.
PAUSES = (0.25, 0.5, 1, 2, 4)


def retry(action: Callable[[], Result], deadline: Deadline) -> Result:
    pauses = iter(PAUSES)
    while True:
        try:
            return action()
        except Transient as failure:
            pause = max(next(pauses, float("inf")), failure.retry_after)
            if pause >= deadline.remaining():
                raise KeptFailing(str(failure)) from failure
            log.debug("%s. Trying again in %g s.", failure, pause)
        time.sleep(pause)
