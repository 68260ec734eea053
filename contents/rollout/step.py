"""The rollout step: change a workload once, then wait as kubectl rollout status does."""

import time
from collections.abc import Callable
from functools import partial

from ..cli.output import say
from ..errors import NothingRan, OutcomeUnknown, log
from ..kube.errors import EXPECTED, advise
from ..kube.resources import running_jobs
from ..record.decision import Candidate
from ..record.execution import stamped, this_execution
from ..record.history import Change
from ..record.which_lock import labelled_lock
from ..settings.steps import RolloutSettings
from ..step.access import WorkloadAccess, run_workload_step
from ..step.waiting import GaveUp
from ..workloads.controller import Controller, are_alike
from ..workloads.not_yet import Stuck
from ..workloads.pod import Pod
from ..workloads.workload import KINDS
from . import progress
from .apply import Changing, change_under_lock, plan_change
from .plan import Changed, Plan, Receipt, back_to, is_helms, was_undone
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

    def run(self) -> int:
        settings = self._settings
        kind, name = self._workload.traits, self._name
        if settings.action not in kind.actions:
            able = ", ".join(each.name for each in KINDS if settings.action in each.actions)
            raise NothingRan(
                f"The action {settings.action} does not apply to a {kind.name}. It does to: {able}."
            )
        changed = None
        if settings.action != "wait" or self._lock:
            plan = partial(plan_change, settings, self._access, self._receipt)
            changed = self._change(self._line, self._receipt, plan, settings.image)
        self._access.report(changed=bool(changed))
        if changed:
            image = changed.before.container(settings.changed_container).image
            size = None if kind.runs_jobs else changed.before.replicas
            self._access.report(previous_image=image, previous_replicas=size)
        if changed and is_helms(changed.after) and settings.action != "restart":
            log.info("Helm manages %s, and will put its own value back at its next upgrade.", name)
        try:
            return self._await_outcome(changed)
        except EXPECTED as error:
            if not changed:
                raise
            raise OutcomeUnknown(
                f"{advise(error)} {name} has been changed, and may be rolling out."
            ) from error

    def _new_line(self, action: str, image: str) -> Change:
        change = Change(action=action, image=image, workload=self._name, note=self._settings.note)
        return stamped(change, self._execution)

    def _change(
        self, line: Change, receipt: Receipt, plan: Planner, image: str = ""
    ) -> Changed | None:
        access, force = self._access, self._settings.force
        if not force:
            plan = minding_tasks(access, plan, self._lock, image)
        changing = Changing(access, receipt, plan)
        if self._lock:
            step = Candidate(self._execution, force)
            changed = change_under_lock(access, self._lock, step, line, changing)
        else:
            changed = changing.make()
        # The time spent waiting for a task must not be taken from the rollout that follows.
        access.waiter.start_afresh()
        return changed

    def _await_outcome(self, changed: Changed | None) -> int:
        settings = self._settings
        if settings.action == "undo" and changed:
            self._succeeds(partial(progress.delete_stuck_pods, self._access, changed.before))
        if not settings.wait:
            return 0
        if self._workload.traits.runs_jobs and settings.action != "stop":
            # A CronJob has no rollout: its next Job is made from the template as it is then.
            return 0 if self._succeeds(partial(self._check_unchanged, changed)) else FAILED
        if self._succeeds(partial(self._report_if_done, changed)):
            return 0
        if settings.undo_on_failure and changed:
            try:
                self._undo(*changed)
            except EXPECTED as error:
                log.error("The change may not have been undone. %s", advise(error))
        return FAILED

    def _check_unchanged(self, changed: Changed | None) -> tuple[Controller, list[Pod]]:
        controller, pods = progress.look(self._access)
        if was_undone(controller, self._receipt):
            raise Stuck(f"This change of {self._name} has failed, and has been undone")
        progress.check_unchanged(controller, self._settings, changed)
        return controller, pods

    def _report_if_done(self, changed: Changed | None) -> None:
        """Say that the workload has rolled out or stopped, or raise what is left to wait for."""
        settings, (controller, pods) = self._settings, self._check_unchanged(changed)
        if settings.action != "stop":
            progress.check_rollout(controller, pods, settings.action, fail_fast=settings.fail_fast)
        else:
            progress.check_stopped(controller, pods, running_jobs(self._access.api, controller))
        if caution := progress.other_size(controller, settings):
            log.warning("%s", caution)
        else:
            say(f"{self._name} has {'stopped' if settings.action == 'stop' else 'rolled out'}.")

    def _undo(self, before: Controller, after: Controller) -> None:
        def plan(controller: Controller) -> Plan:
            if not are_alike(controller.template, after.template):
                return Plan(f"Someone has changed {self._name} since, so it is left alone.")
            if are_alike(before.template, after.template):
                return Plan(f"{self._name} already had this template, so it keeps it.")
            return back_to(controller, before)

        self._access.waiter.start_afresh()
        line = self._new_line("undo", before.container("").image or "")
        undone = self._change(line, self._receipt.undone(line.id), plan)
        self._access.report(undone=bool(undone))
        if undone:
            self._succeeds(partial(progress.delete_stuck_pods, self._access, undone.before))
            if self._succeeds(lambda: progress.check_rollout(*progress.look(self._access), "undo")):
                say(f"{self._name} has rolled back.")

    def _succeeds(self, check: Callable[[], object]) -> bool:
        try:
            self._access.waiter.until(check)
        except GaveUp as reason:
            log.error("%s", reason)
            return False
        return True
