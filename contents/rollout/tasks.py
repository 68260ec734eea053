"""A change must not end a task's running command, nor deploy an image whose task has failed."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from ..errors import NothingRan
from ..kube.errors import EXPECTED
from ..record.format import LeaseId
from ..record.history import History, Run
from ..record.messages import where
from ..record.search import as_it_stands, lease_of, records_about
from ..record.watch import Watch
from ..step.access import WorkloadAccess
from ..step.outcome import Outcome
from ..text import printable
from ..workloads.controller import Controller
from ..workloads.images import is_same_code
from ..workloads.not_yet import NotYet
from .plan import Plan

Planner = Callable[[Controller], Plan]


def minding_tasks(access: WorkloadAccess, planner: Planner, lock: str, image: str) -> Planner:
    """Wrap a planner so that it waits or refuses where a task on record is in the way.

    image is the new image of a set-image, and is blank for any other action.
    """

    @cache
    def watch_of(lease: LeaseId) -> Watch:
        return Watch(access, [lease])

    def plan_minding_tasks(controller: Controller) -> Plan:
        plan, workload = planner(controller), controller.workload
        # A change that keeps the template replaces no pod. So a job may set an image that is
        # already deployed, and go on to retry its failed migration.
        is_new = plan.changes_template(controller)
        if not (is_new or plan.applied_to(controller).replicas < controller.replicas):
            return plan
        records = records_about(access.api, workload)
        if image and lock and is_new:
            _refuse_if_failed([each.history for each in records], lock, image)
        for record in records:
            holder = record.history.holder
            if not isinstance(holder, Run) or holder.one_off or holder.workload != workload.id:
                continue
            if plan.may_end(controller, holder.pod) and as_it_stands(access.api, record).holder:
                # If the run's step has vanished, try to find out how its command ended. That needs
                # the right to exec, and without it the change goes on waiting.
                with suppress(NotYet, *EXPECTED):
                    _wait_for_holder(watch_of(lease_of(record)))
                    continue
                raise NotYet(f"{where(holder)}, which this change would end", "force goes ahead")
        return plan

    return plan_minding_tasks


def _wait_for_holder(watch: Watch) -> None:
    [history] = watch.read().histories
    if history.holder:
        watch.wait_for(history.holder)


def _refuse_if_failed(histories: list[History], lock: str, image: str) -> None:
    """Refuse an image for which the last run of any task has failed.

    As for the run step, both the lock's record and the workload's records from before the lock
    count.
    """
    counted = [history for history in histories if history.lock in ("", lock)]
    # If two lines have the same time, the one under the lock counts as the later. Locks are listed
    # first, so the order is reversed here, and the sort below keeps it.
    lines = [each for history in reversed(counted) for each in history.task_lines]
    lines = [each for each in lines if each.once_per == "image" and is_same_code(each.image, image)]
    for last in {each.task: each for each in sorted(lines, key=lambda each: each.started)}.values():
        if last.outcome is Outcome.FAILED:
            raise NothingRan(
                printable(
                    f"{last.task} has failed for {image}, at {last.started}. "
                    "Run it again or mark it first, or turn on force."
                )
            )
