"""The rollout step: change a workload once, then wait as kubectl rollout status does."""

import logging
import os
import secrets
import sys
from datetime import datetime, timezone

from ..api.errors import Conflict, StatusError, Transient
from ..cluster.pods import list_pods
from ..cluster.workloads import get_controller, patch_controller, with_revisions
from ..errors import NothingRan, OutcomeUnknown
from ..pod import Pod
from ..rules import change
from ..rules.controller import Controller
from ..rules.not_yet import NotYet, Stuck
from ..rules.rollout import KINDS_THAT_ROLL_OUT, check_rolled_out
from ..step_settings import Rollout
from ..text import digest
from .advice import EXPECTED, advise
from .execution import this_execution
from .waiting import GaveUp, Waiter
from .workload_step import Subject, run_workload_step

log = logging.getLogger(__name__)

FAILED = 1


def main(arguments: list[str]) -> int:
    return run_workload_step(
        Rollout, lambda *given: _RollingOut(*given).run(), arguments, preface="Nothing changed. "
    )


class _RollingOut:
    def __init__(self, settings: Rollout, subject: Subject) -> None:
        self._settings, self._subject, self._workload = settings, subject, subject.target.workload
        self._waiter = Waiter(subject.api, self._workload, settings.timeout)
        self._may_have_changed = False
        asked = repr((settings.action, settings.image, settings.replicas, settings.container))
        self._receipt = change.Receipt(
            digest(this_execution().id, asked, length=12),
            digest(
                os.environ.get("RD_NODE_NAME", ""),
                subject.target.pod,
                subject.target.container,
                length=8,
            ),
            secrets.token_hex(4),
        )

    def run(self) -> int:
        if self._workload.kind not in KINDS_THAT_ROLL_OUT:
            kinds = ", ".join(KINDS_THAT_ROLL_OUT)
            raise NothingRan(f"{self._workload.id} has no rollouts. These kinds do: {kinds}.")
        try:
            if self._settings.action != "wait":
                print(self._waiter.until(self._change), flush=True)
            return self._await_rollout() if self._settings.wait else 0
        except EXPECTED as error:
            if not self._may_have_changed:
                raise
            unknown = f"{self._workload.id} may have been changed, and may be rolling out."
            raise OutcomeUnknown(f"{advise(error)} {unknown}") from error

    def _change(self) -> str:
        settings, name = self._settings, self._workload.id
        controller = get_controller(self._subject.api, self._workload)
        done = {
            "restart": f"Restarted {name}.",
            "set-image": f"Set the image of {name} to {settings.image}.",
            "scale": f"Scaled {name} to {settings.replicas}.",
        }[settings.action]
        if self._receipt in change.receipts(controller):
            return done
        if change.is_made(controller, self._receipt):
            self._may_have_changed = False
            return f"Another node of this execution has already changed {name}."
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        patch = change.patch_for(controller, settings, self._receipt, now)
        if settings.wait:
            self._look(controller)  # Meet a missing permission while nothing has changed.

        was_in_doubt, self._may_have_changed = self._may_have_changed, True
        self._waiter.rides_out_outages = True
        try:
            patch_controller(self._subject.api, self._workload, patch)
        except StatusError as refusal:
            self._may_have_changed = was_in_doubt or isinstance(refusal, Transient)
            if isinstance(refusal, Conflict):
                raise NotYet(f"others to finish writing to {name}") from None
            raise
        return done

    def _await_rollout(self) -> int:
        try:
            self._waiter.until(self._check)
        except GaveUp as reason:
            log.error("%s", reason)
            return FAILED
        print(f"{self._workload.id} has rolled out.")
        return 0

    def _check(self) -> None:
        settings, name = self._settings, self._workload.id
        controller, pods = self._look(get_controller(self._subject.api, self._workload))
        partition = controller.partition
        if controller.updates_on_delete:
            if settings.action != "scale":
                raise Stuck(
                    f"{name} has the strategy OnDelete, so there is no rollout to wait for. "
                    "Delete its pods to update them, and turn off wait"
                )
            partition = sys.maxsize
        image = settings.image and controller.container(settings.container).image
        if self._may_have_changed and image != settings.image:
            raise Stuck(f"Someone else has since set the image of {name} to {image}")
        try:
            check_rolled_out(controller, pods, partition=partition)
        except NothingRan as paused:
            raise Stuck(str(paused).rstrip(".")) from None

    def _look(self, controller: Controller) -> tuple[Controller, list[Pod]]:
        api = self._subject.api
        pods = list_pods(api, self._workload.namespace, [controller.selector])
        return with_revisions(api, controller), pods
