"""Warn when the executor or the copier enters a pod that has old code."""

import logging
from contextlib import suppress

from ..cluster.pods import list_pods
from ..cluster.replica_sets import with_generations
from ..cluster.workloads import controller_if_readable
from ..rules import pick
from ..rules.not_yet import NotYet
from ..rules.revision import current_revision
from ..workload import PodContainer
from .advice import EXPECTED
from .live_workload import LiveWorkload

log = logging.getLogger(__name__)

CHECK_SECONDS = 5


def warn_if_outdated(live: LiveWorkload, member: PodContainer) -> None:
    # Nothing that goes wrong in finding this out may stop the step.
    with suppress(NotYet, *EXPECTED):
        if member.pod.revision and _is_outdated(live, member):
            log.warning(
                "The pod %s is not of the newest revision of %s. "
                "For a command that needs the new code, use the step kubernetes-workloads-run.",
                *(member.pod.name, member.workload.id),
            )


def _is_outdated(live: LiveWorkload, member: PodContainer) -> bool:
    api, workload, origin = live.api.within(CHECK_SECONDS), member.workload, live.target.origin
    was_looked_at = live.target.stands_for_workload and not origin.group
    controller = live.controller if was_looked_at else controller_if_readable(api, workload)
    if controller and workload.kind == "StatefulSet":
        return member.pod.revision != current_revision(controller)
    # The source's selectors may hide the very pods that are newer.
    if was_looked_at and not (origin.selection.label_selector or origin.selection.field_selector):
        return pick.is_outdated(member, live.pods)
    labels = controller.selector if controller else pick.likely_selector(member)
    siblings = list_pods(api, workload.namespace, [labels], use_cache=bool(labels))
    return pick.is_outdated(member, with_generations(api, siblings))
