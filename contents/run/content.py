"""Find out whether an image's tag has been pushed again since a task ran in it."""

import secrets
from contextlib import suppress

from ..cli import interrupt
from ..errors import NothingRan, log
from ..exec.one_off_command import OneOffCommand
from ..exec.one_off_status import check_started
from ..kube.errors import Conflict
from ..kube.resources import PODS, controller_if_readable, find_pod, with_revisions
from ..record.decision import Work
from ..record.format import NAMESPACE
from ..record.messages import Messages
from ..record.watch import Reading
from ..settings.steps import TaskSettings
from ..step.access import WorkloadAccess
from ..step.why_not_up import held_up, suspects
from ..text import printable, slug
from ..workloads.controller import Controller, current_revision
from ..workloads.images import digests_in, is_copy_of
from ..workloads.not_yet import NotYet
from .one_off_manifest import asking_manifest


class Content:
    """The content, or digest, that the name of a task's image stands for now."""

    def __init__(
        self, settings: TaskSettings, access: WorkloadAccess, reading: Reading, work: Work
    ) -> None:
        self._settings, self._access, self._work = settings, access, work
        self._lease, self._histories = reading.lease, reading.histories
        self._workload = access.node.workload

    def check(self, digests: list[str]) -> None:
        """Refuse if the task has no success on record for any one of these image digests.

        The step does not run the task again by itself, because one image can have several digests.
        """
        work, lease, histories = self._work, self._lease, self._histories
        if not (new := work.new_content(digests, histories)):
            return
        flags = {
            "task": work.task,
            "lock": lease.lock,
            "scope": "" if lease.owner else NAMESPACE,
            "once-per": work.once_per,
            "place": "" if work.image else "one-off",
            "container": self._settings.container,
            "image": f"{work.name}@{new[0]}",
        }
        messages = Messages(self._access.cluster_flags)
        raise NothingRan(
            printable(
                f"{work.task} has run in {work.name} when that was "
                f"{work.recorded_content(histories)[-1]}, but it is now {new[0]}. To run "
                "it again, turn on force. For a tag that moves, set once_per=revision and leave "
                "image blank. If the code is the same, as on another platform, mark it as done:"
            )
            + messages.mark_command(self._workload.id, flags, "same code", "succeeded")
        )

    def to_pull(self, *, in_any_case: bool = False) -> Controller | None:
        """The controller, if a new pod might get other content than the running pods have."""
        if not (controller := controller_if_readable(self._access.api, self._workload)):
            return None
        name = controller.container(self._settings.container).name
        [own] = (each for each in controller.declared_containers if each["name"] == name)
        # A folded line has a blank image. It only ever counts for exactly this name.
        names = {each.image for each in self._work.lines_in(*self._histories)}
        may_differ = own.get("imagePullPolicy") == "Always" or not names & {"", self._work.name}
        return controller if may_differ or in_any_case else None

    def in_pods(self, awaited: Controller | None = None) -> list[str]:
        """The digests that the workload's pods have for the image.

        If awaited is given and its template has the image, only its newest revision counts, and
        NotYet is raised until a pod of that revision shows a digest.
        """
        pods, container, name = self._access.live().pods, self._settings.container, self._work.name
        image = awaited.container(container).image if awaited and awaited.wants_pods else None
        if awaited and image and is_copy_of(image, name):
            with suppress(NothingRan):  # A paused Deployment makes no new pod to wait for.
                revision = current_revision(with_revisions(self._access.api, awaited))
                new = [pod for pod in pods if pod.revision == revision]
                if found := digests_in(new, container, name):
                    return found
                wanted = f"a pod of {self._workload.id} to show which content {name} has now"
                raise held_up(wanted, awaited, suspects(awaited, pods, revision))
        return digests_in(pods, container, name)

    def by_pulling(self, controller: Controller) -> str:
        access, namespace, lease = self._access, self._workload.namespace, self._lease
        name = f"{slug(self._workload.name, 30)}-pull-{secrets.token_hex(5)}"
        manifest = asking_manifest(controller, self._settings, name, lease.lease_name)
        [first] = manifest["spec"]["initContainers"]

        def look() -> str:
            # Another step may delete this pod as a leftover, so it is made again if it is missing.
            if not (pod := find_pod(access.api, namespace, name)):
                with suppress(Conflict):
                    access.api.create(PODS.at(namespace), manifest)
            elif (found := pod.container(first["name"])) and found.digest:
                return found.digest
            else:
                check_started(pod, first["name"])
            raise NotYet(f"the pod {name} to pull the image")

        log.info("Asking the cluster which content %s has now.", self._work.name)
        with interrupt.deferred():
            try:
                return access.waiter.until(look)
            finally:
                OneOffCommand(access, name, first["name"]).clear()
