"""A change minds the tasks on record: it ends no command, and deploys no image that failed."""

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
    """The same plans, held up or refused where a task says so. The image is that of set-image."""

    @cache
    def watch_of(lease: LeaseId) -> Watch:
        return Watch(access, [lease])

    def plan_minding_tasks(controller: Controller) -> Plan:
        plan, workload = planner(controller), controller.workload
        # A job that has deployed an image and failed to migrate may be run again.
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
                # If the run's step has vanished, an account that may exec finds out how it ended.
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
    """The workload's records from before its lock count too, as they do for a run."""
    counted = [history for history in histories if history.lock in ("", lock)]
    # Locks are listed first, but of two lines with one time the lock's is the later.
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
