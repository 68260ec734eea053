"""Change a workload exactly once, even if the reply to the request is lost."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone

from ..cli.output import say
from ..errors import OutcomeUnknown, log
from ..kube.errors import EXPECTED, Conflict, StatusError, Transient, advise
from ..kube.resources import get_controller, patch_controller, revisions_of, running_jobs
from ..record.decision import Candidate
from ..record.execution import now
from ..record.format import LOCK, LeaseId
from ..record.history import Change
from ..record.lifecycle import Place
from ..record.turns import TurnTaking
from ..record.watch import ChangeCommand
from ..settings.steps import RolloutSettings
from ..step.access import WorkloadAccess
from ..step.outcome import Command, NeverStarted
from ..text import read_time
from ..workloads.controller import Controller
from ..workloads.not_yet import NotYet
from .plan import Changed, Plan, Receipt, made_by_another, planned, receipts, releasing_fields
from .progress import look

RELEASE_TRIES = 20


class Changing:
    def __init__(
        self, access: WorkloadAccess, receipt: Receipt, plan: Callable[[Controller], Plan]
    ) -> None:
        self._access, self._receipt, self._make_plan = access, receipt, plan
        self._workload, self._is_in_doubt = access.node.workload, False
        self._plan = Plan("")
        # The workload as it was when the last plan was made.
        self._before: Controller | None = None

    def make(self, confirm: Callable[[], None] = lambda: None) -> Changed | None:
        """Change the workload. None means that there was nothing to change."""
        try:
            changed = self._access.waiter.until(lambda: self._write(confirm))
        except EXPECTED as error:
            if not self._is_in_doubt:
                raise
            raise OutcomeUnknown(
                f"{advise(error)} {self._workload.id} may have been changed."
            ) from error
        if self._plan.said:
            say(self._plan.said)
        if changed:
            self._release_fields(changed.after)
        return changed

    def _write(self, confirm: Callable[[], None]) -> Changed | None:
        controller = get_controller(self._access.api, self._workload)
        if self._before and self._receipt in receipts(controller):
            # Our receipt shows that an earlier try has made the change, and that its reply was
            # lost. If others have changed the workload since, our plan tells what it was like right
            # after our change.
            is_ours = controller.generation <= self._before.generation + 1
            spec = controller.spec if is_ours else self._plan.applied_to(self._before).spec
            after = controller._replace(manifest=controller.manifest | {"spec": spec})
            return Changed(self._before, after)
        self._before, self._plan = controller, self._make_plan(controller)
        if self._plan.spec is None:
            return None
        if self._plan.caution:
            log.warning("%s", self._plan.caution)
        confirm()
        self._access.waiter.rides_out_outages = True
        was_in_doubt, self._is_in_doubt = self._is_in_doubt, True
        try:
            patch = self._plan.patch(controller, self._receipt)
            return Changed(controller, patch_controller(self._access.api, self._workload, patch))
        except StatusError as refusal:
            self._is_in_doubt = was_in_doubt or isinstance(refusal, Transient)
            if isinstance(refusal, Conflict):
                raise NotYet(f"others to finish writing to {self._workload.id}") from None
            raise

    def _release_fields(self, controller: Controller) -> None:
        cause = "Others keep writing to it."
        try:
            for _ in range(RELEASE_TRIES):
                try:
                    if patch := releasing_fields(controller):
                        patch_controller(self._access.api, self._workload, patch)
                    return
                except (Conflict, Transient):
                    controller = get_controller(self._access.api, self._workload)
        except EXPECTED as error:
            cause = str(advise(error))
        log.warning(
            "%s still has this plugin among its managedFields, so helm upgrade may report a "
            "conflict until this step has run again. %s",
            self._workload.id,
            cause,
        )


def plan_change(
    settings: RolloutSettings, access: WorkloadAccess, receipt: Receipt, controller: Controller
) -> Plan:
    began = read_time(os.environ.get("RD_NODE_DEFAULT_STARTED_AT"))
    node_began = int(began.timestamp()) if began else 0
    if made_by_another(controller, receipt, settings.action, node_began):
        return Plan(
            f"This step makes no {settings.action}, because another node of this execution has "
            f"already changed {controller.workload.id} in that way."
        )
    if settings.wait:
        # Make the requests that the wait will need. If a permission is missing, the step then fails
        # before it has changed anything.
        look(access, controller)
        running_jobs(access.api, controller)
    if settings.action == "undo":
        controller = controller._replace(revisions=revisions_of(access.api, controller))
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return planned(controller, settings, now)


class NothingToChange(NeverStarted):
    pass


def change_under_lock(
    access: WorkloadAccess, lock: str, step: Candidate, line: Change, changing: Changing
) -> Changed | None:
    """Wait for the lock, and hold it only while the change is made.

    To hold it through the rollout would shut out a migration that the new pods are waiting for.
    """
    lease = LeaseId(access.node.workload.namespace, lock, LOCK)
    command = _ChangeUnderLock(access, line, changing)
    with suppress(NothingToChange):
        TurnTaking(access, [lease], step).run(lambda _: command)
    return command.changed


class _ChangeUnderLock(ChangeCommand, Place):
    def __init__(self, access: WorkloadAccess, change: Change, changing: Changing) -> None:
        super().__init__(access, change)
        self._changing = changing
        self.changed: Changed | None = None

    @property
    def line(self) -> Change:
        return replace(self._change, started=now())

    def prepare(self) -> Command:
        return self

    def start(self, confirm: Callable[[], None]) -> None:
        if not (changed := self._changing.make(confirm)):
            raise NothingToChange
        self.changed = changed
