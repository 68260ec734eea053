"""The rollout step: change a workload once, then wait as kubectl rollout status does."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..cli.output import say
from ..errors import NothingRan, OutcomeUnknown, log
from ..kube.errors import EXPECTED, advise
from ..kube.resources import running_jobs
from ..record.decision import Candidate
from ..record.format import LOCK, LeaseId
from ..record.history import Change
from ..record.turns import TurnTaking, stamped, this_execution
from ..record.which_lock import labelled_lock
from ..settings.steps import RolloutSettings
from ..step.access import WorkloadAccess, run_workload_step
from ..step.waiting import GaveUp
from ..workloads.controller import Controller, are_alike
from ..workloads.not_yet import Stuck
from ..workloads.pod import Pod
from ..workloads.workload import KINDS
from . import progress
from .apply import ChangeUnderLock, Changing, NothingToChange, plan_change
from .plan import Plan, Receipt, back_to, is_helms, was_undone
from .tasks import Planner, minding_tasks

FAILED = 1


def main(arguments: list[str]) -> int:
    def roll_out(settings: RolloutSettings, access: WorkloadAccess) -> int:
        return _RollingOut(settings, access).run()

    return run_workload_step(RolloutSettings, roll_out, arguments, preface="Nothing changed. ")


class _RollingOut:
    def __init__(self, settings: RolloutSettings, access: WorkloadAccess) -> None:
        self._settings, self._access, self._workload = settings, access, access.node.workload
        self._name, self._execution = self._workload.id, this_execution()
        self._line = self._new_line(settings.action, settings.image)
        asked = repr((settings.action, settings.image, settings.replicas, settings.container))
        self._receipt = Receipt.of(
            self._execution.id, asked, access.node_id, self._line.id, int(time.time())
        )
        labelled = labelled_lock(access.api, self._workload, settings.lock, force=settings.force)
        self._lock = settings.lock or labelled
        plan = partial(plan_change, settings, access, self._receipt)
        self._changing = self._new_change(self._receipt, plan, settings.image)
        self._caution = ""

    def run(self) -> int:
        settings, changing = self._settings, self._changing
        kind, name = self._workload.traits, self._name
        if settings.action not in kind.actions:
            able = ", ".join(each.name for each in KINDS if settings.action in each.actions)
            raise NothingRan(
                f"The action {settings.action} does not apply to a {kind.name}. It does to: {able}."
            )
        if settings.action != "wait" or self._lock:
            self._in_turn(changing, self._line)
        self._access.report(changed=bool(changing.after))
        if changing.after and (before := changing.before):
            image = before.container(settings.changed_container).image
            size = None if kind.runs_jobs else before.replicas
            self._access.report(previous_image=image, previous_replicas=size)
        if changing.after and is_helms(changing.after) and settings.action != "restart":
            log.info("Helm manages %s, and will put its own value back at its next upgrade.", name)
        try:
            return self._await_outcome()
        except EXPECTED as error:
            if not changing.after:
                raise
            raise OutcomeUnknown(
                f"{advise(error)} {name} has been changed, and may be rolling out."
            ) from error

    def _new_line(self, action: str, image: str) -> Change:
        change = Change(action=action, image=image, workload=self._name, note=self._settings.note)
        return stamped(change, self._execution)

    def _new_change(self, receipt: Receipt, plan: Planner, image: str = "") -> Changing:
        if not self._settings.force:
            plan = minding_tasks(self._access, plan, self._lock, image)
        return Changing(self._access, receipt, plan)

    def _in_turn(self, changing: Changing, line: Change) -> None:
        """The lock is held only for the change, since new pods may be waiting for a migration."""
        if self._lock:
            lease = LeaseId(self._workload.namespace, self._lock, LOCK)
            step = Candidate(self._execution, self._settings.force)
            with suppress(NothingToChange):
                turns = TurnTaking(self._access, lambda: [lease], step)
                turns.run(partial(ChangeUnderLock, self._access, line, changing))
        else:
            changing.make()
        # The wait for a task must not leave a healthy rollout too little time.
        self._access.waiter.start_afresh()

    def _await_outcome(self) -> int:
        settings, before, after = self._settings, self._changing.before, self._changing.after
        if settings.action == "undo" and before and after:
            self._succeeds(partial(progress.delete_stuck_pods, self._access, before))
        if not settings.wait:
            return 0
        if self._workload.traits.runs_jobs and settings.action != "stop":
            # A CronJob has no rollout: its next Job is made from the template as it is then.
            return 0 if self._succeeds(self._check_unchanged) else FAILED
        if self._succeeds(self._check):
            if self._caution:
                log.warning("%s", self._caution)
            else:
                say(f"{self._name} has {'stopped' if settings.action == 'stop' else 'rolled out'}.")
            return 0
        if settings.undo_on_failure and before and after:
            try:
                self._undo(before, after)
            except EXPECTED as error:
                log.error("The change may not have been undone. %s", advise(error))
        return FAILED

    def _check_unchanged(self) -> tuple[Controller, list[Pod]]:
        controller, pods = progress.look(self._access)
        if was_undone(controller, self._receipt):
            raise Stuck(f"This change of {self._name} has failed, and has been undone")
        before, after = self._changing.before, self._changing.after
        progress.check_unchanged(controller, self._settings, before, after)
        return controller, pods

    def _check(self) -> None:
        settings, (controller, pods) = self._settings, self._check_unchanged()
        self._caution = progress.other_size(controller, settings)
        if settings.action != "stop":
            progress.check_rollout(controller, pods, settings.action, fail_fast=settings.fail_fast)
        else:
            progress.check_stopped(controller, pods, running_jobs(self._access.api, controller))

    def _undo(self, before: Controller, after: Controller) -> None:
        def plan(controller: Controller) -> Plan:
            if not are_alike(controller.template, after.template):
                return Plan(f"Someone has changed {self._name} since, so it is left alone.")
            if are_alike(before.template, after.template):
                return Plan(f"{self._name} already had this template, so it keeps it.")
            return back_to(controller, before)

        self._access.waiter.start_afresh()
        line = self._new_line("undo", before.container("").image or "")
        undoing = self._new_change(self._receipt.undone(line.id), plan)
        self._in_turn(undoing, line)
        self._access.report(undone=bool(undoing.after))
        if undoing.before and undoing.after:
            self._succeeds(partial(progress.delete_stuck_pods, self._access, undoing.before))
            if self._succeeds(lambda: progress.check_rollout(*progress.look(self._access), "undo")):
                say(f"{self._name} has rolled back.")

    def _succeeds(self, check: Callable[[], object]) -> bool:
        try:
            self._access.waiter.until(check)
        except GaveUp as reason:
            log.error("%s", reason)
            return False
        return True
