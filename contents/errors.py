"""One error for each exit code, and the log for every other message.

A message gives the cause, then the way out.
"""

import logging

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
