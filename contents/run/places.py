"""The two places in which a command can run: one of the workload's pods, or a one-off pod."""

import logging
from contextlib import suppress
from functools import cached_property

from ..errors import NothingRan, NotYet
from ..exec.live import BareCommand, LiveCommand
from ..exec.one_off import NewOneOffCommand
from ..exec.one_off_status import has_ended, has_run, why_never_started
from ..exec.script import Launch, forwarded_options, program
from ..kube.cluster import PODS, delete_pod, get_controller, list_pods, one_off_pods, with_revisions
from ..kube.controller import Controller, current_revision, revision_names
from ..kube.errors import EXPECTED, NotFound, advise
from ..kube.images import is_copy_of
from ..kube.logs import log_of
from ..kube.pod import DEFAULT_CONTAINER, Pod
from ..record.decision import Execution, Work
from ..record.history import Attempt
from ..record.lock import Lock
from ..record.turns import Place, new_attempt
from ..rollout.progress import check_rolled_out
from ..settings.steps import Run, TaskStep
from ..step import pick
from ..step.access import WorkloadAccess
from ..step.command import Command, Outcome
from ..step.pick import chosen_from_cache, selected_pods
from ..step.reasons import held_up, suspects
from ..text import Json, slug
from ..workload import KINDS, PodContainer, Workload, workload_of
from .one_off_pod import Overrides, cautions, pod_manifest

log = logging.getLogger(__name__)


class WorkloadNow:
    """One look at a workload's controller, and the work that a task has there."""

    def __init__(self, access: WorkloadAccess, execution: Execution) -> None:
        self.access, self.execution, self.workload = access, execution, access.node.workload

    @cached_property
    def controller(self) -> Controller:
        return get_controller(self.access.api, self.workload)

    @cached_property
    def with_revisions(self) -> Controller:
        return with_revisions(self.access.api, self.controller)

    def work_for(self, settings: TaskStep) -> Work:
        task, once_per, kind = settings.task, settings.once_per, self.workload.traits
        is_one_off = settings.place == "one-off"
        if once_per == "key":
            return Work.for_key(task, settings.key)
        if once_per == "execution":
            return Work.for_execution(task, self.execution)
        if once_per == "image" and settings.image:
            return Work.for_image(task, settings.image)
        if not (kind.rolls_out or (kind.api_version and (is_one_off or once_per == "image"))):
            raise NothingRan(
                f"The pods of {self.workload.id} have no {once_per} to run once for. Set "
                "once_per=key and give a key, or set once_per=execution."
                + one_off_hint(self.workload)
            )
        if once_per == "image":
            return Work.for_image(task, self.controller.container(settings.container).image or "")
        if is_one_off and settings.image:
            return Work.for_revision(task, self.controller.uid, settings.image)
        return Work.for_revision(task, self.controller.uid, *revision_names(self.with_revisions))


def launch_of(settings: Run) -> Launch:
    variables = {**forwarded_options(settings.forward_options), **settings.variables}
    return Launch(
        settings.command, variables, settings.input, settings.time_limit, stops_at_a_failure=True
    )


def one_off_hint(workload: Workload) -> str:
    return f" To run a {workload.kind} now, set place=one-off." if workload.traits.runs_jobs else ""


class InPod(Place):
    def __init__(self, settings: Run, now: WorkloadNow) -> None:
        self._settings, self._now = settings, now
        self._access, self._workload = now.access, now.workload
        self._has_revisions = now.workload.traits.rolls_out

    def work(self) -> Work:
        settings = self._settings
        if self._has_revisions and settings.once_per == "revision":
            revision = self._wanted_revision or self._replica.pod.revision or ""
            return Work.for_revision(settings.task, self._now.controller.uid, revision)
        if not self._has_revisions and settings.once_per == "image" and not settings.image:
            return Work.for_image(settings.task, self._replica.container.image or "")
        return self._now.work_for(settings)

    def locate(self, work: Work) -> Attempt:
        _, pod, container = self._replica
        attempt = new_attempt(self._now.execution, work, self._workload, self._settings.note)
        revision, image = pod.revision or "", work.image or container.image or ""
        shell = self._settings.shell if self._settings.lock else ""
        return attempt._replace(
            revision=revision, pod=pod.name, container=container.name, image=image, shell=shell
        )

    def prepare(self, attempt: Attempt) -> Command:
        settings, api, replica = self._settings, self._access.api, self._replica
        if settings.without_shell:
            return BareCommand(api, replica, settings.words)
        where = self._workload.namespace, attempt.pod, attempt.container
        command = LiveCommand(api, attempt.id, where, settings.shell, settings.timeout)
        command.prepare(replica, launch_of(settings), replica.pod.grace_seconds)
        return command

    @cached_property
    def _wanted_image(self) -> str:
        """Blank means that a pod of any image will do."""
        settings = self._settings
        if not (self._has_revisions and (settings.image or settings.once_per == "image")):
            return settings.image
        image = self._now.controller.container(settings.container).image or ""
        if settings.image and not is_copy_of(image, settings.image):
            wanted = f"{self._workload.id} to get the image {settings.image}"
            raise NotYet(wanted, f"its template has {image}")
        return image

    @cached_property
    def _wanted_revision(self) -> str | None:
        """None means that a pod of any revision will do."""
        self._wanted_image  # noqa: B018 - The revision that counts is the one with that image.
        if not self._has_revisions and self._settings.wait_for == "rollout":
            raise NothingRan(f"wait_for: {self._workload.id} has no rollouts. Use new-pod.")
        if not self._has_revisions or self._settings.wait_for == "nothing":
            return None
        return current_revision(self._now.with_revisions)

    @property
    def _container(self) -> str:
        """With an image, it is the one whose image was checked, whatever a webhook has injected."""
        if self._wanted_image and self._has_revisions:
            return self._now.controller.container(self._settings.container).name
        return self._settings.container

    @cached_property
    def _replica(self) -> PodContainer:
        settings, revision, api = self._settings, self._wanted_revision, self._access.api
        controller = self._now.with_revisions if self._has_revisions else None
        namespace, listed_by = self._workload.namespace, self._access.node.listed_by
        labels = ",".join(filter(None, [settings.selector, controller and controller.selector]))
        if controller and settings.wait_for == "rollout":
            check_rolled_out(controller, list_pods(api, namespace, [controller.selector]))
        # Only a fresh list can show that no second pod matches.
        may_be_cached = controller and not settings.only_one
        if may_be_cached and (
            best := chosen_from_cache(api, namespace, listed_by, labels, self._best)
        ):
            return self._routed(best)
        pods = self._own(selected_pods(api, namespace, listed_by, labels=labels))
        if best := self._best(pods):
            return self._routed(best)

        if controller and pods and not pick.named(pods, self._container):
            controller.container(self._container)  # This refuses a name that no new pod will have.
        wanted = f"a running pod of {self._workload.id}"
        wanted += f" at revision {revision}" if revision else ""
        wanted += (
            f" of the image {self._wanted_image}" if self._wanted_image and not revision else ""
        )
        wanted += f" with {settings.selector}" if settings.selector else ""
        new = suspects(controller, pods, revision)
        raise held_up(wanted, controller, new, one_off_hint(self._workload).strip(" ."))

    def _best(self, pods: list[Pod]) -> PodContainer | None:
        def has_the_code(replica: PodContainer) -> bool:
            if self._wanted_revision:
                return replica.pod.revision == self._wanted_revision
            image = self._wanted_image
            return not image or is_copy_of(replica.container.image or "", image)

        only_one = self._settings.only_one
        return pick.for_task(self._own(pods), self._container, has_the_code, only_one=only_one)

    def _own(self, pods: list[Pod]) -> list[Pod]:
        if self._has_revisions:
            return [pod for pod in pods if self._now.with_revisions.owns(pod)]
        return [pod for pod in pods if workload_of(pod).id == self._workload.id]

    def _routed(self, replica: PodContainer) -> PodContainer:
        self._access.live().check_route(replica.pod)
        return replica


class OneOff(Place):
    def __init__(self, settings: Run, now: WorkloadNow, lock: Lock) -> None:
        self._settings, self._now, self._lock = settings, now, lock
        self._access, self._workload = now.access, now.workload
        # Otherwise the command is in the pod's spec, and making the pod starts it.
        self._reads_stdin = bool(settings.command) and not settings.without_shell
        if not self._workload.traits.api_version:
            kinds = ", ".join(kind.name for kind in KINDS if kind.api_version)
            raise NothingRan(
                f"{self._workload.id} has no template for a one-off pod. These do: {kinds}."
            )

    def work(self) -> Work:
        if self._settings.once_per == "revision":
            self._manifest("")  # What cannot run at all is refused before any wait.
        return self._now.work_for(self._settings)

    def locate(self, work: Work) -> Attempt:
        settings, revision = self._settings, ""
        if work.once_per == "revision":
            revision = settings.image or current_revision(self._now.with_revisions)
        container, *_ = self._manifest("")["spec"]["containers"]
        attempt = new_attempt(self._now.execution, work, self._workload, settings.note)
        readable = (slug(self._workload.name, 30), slug(settings.task, 20), attempt.id[:10])
        for caution in cautions(self._now.controller, self._overrides):
            log.warning("%s", caution)
        return attempt._replace(
            revision=revision,
            pod="-".join(filter(None, readable)),
            container=container["name"],
            image=container["image"],
            one_off=True,
            outcome=Outcome.PREPARING if self._reads_stdin else Outcome.RUNNING,
        )

    def prepare(self, attempt: Attempt) -> Command:
        # Meet a missing permission now, on a pod that is not there, and not mid-command.
        api, namespace = self._access.api, self._workload.namespace
        watch = {"watch": "true", "fieldSelector": f"metadata.name={attempt.pod}"}
        api.request("watch", PODS.at(namespace), watch).close()
        with suppress(NotFound):
            api.request("get", log_of(namespace, attempt.pod)).close()
        delete_pod(api, namespace, attempt.pod)
        self._deal_with_leftovers()
        launch = launch_of(self._settings) if self._reads_stdin else None
        manifest = self._manifest(attempt.pod)
        return NewOneOffCommand(self._access, attempt, manifest, launch)

    def _deal_with_leftovers(self) -> None:
        """A killed step may have left a pod. So may a live one, if its Lease was deleted."""
        api, lease = self._access.api, self._lock.lease
        pods = one_off_pods(api, lease.namespace, lease.lease_name)
        seen = self._lock.latest.version
        # Read after the list: a pod is made only once its run is on record.
        if pods and self._lock.read().version != seen:
            raise NotYet("another step to finish writing the record")
        for pod in pods:
            self._check_abandoned(pod)
            try:
                delete_pod(api, pod.namespace, pod.name)
            except EXPECTED as error:
                log.warning("Cannot delete the old one-off pod %s. %s", pod.name, advise(error))

    def _check_abandoned(self, pod: Pod) -> None:
        main = pod.annotations.get(DEFAULT_CONTAINER, "")
        if pod.deleting or not has_run(pod, main) or why_never_started(pod, main):
            return
        if not has_ended(pod, main):
            raise NotYet(f"the one-off pod {pod.name}, which still runs")
        is_on_record = any(each.pod == pod.name for each in self._lock.latest.history.attempts)
        if not (is_on_record or self._lock.has_gone_silent):
            raise NotYet(f"the step of the one-off pod {pod.name} to record its outcome")

    @cached_property
    def _overrides(self) -> Overrides:
        settings, shell = self._settings, self._settings.shell
        grace = self._now.controller.template["spec"].get("terminationGracePeriodSeconds", 30)
        waits_for_stdin = program(shell, ("prelude.sh", "one-off.sh"), str(grace), shell)
        return Overrides(
            settings.container,
            settings.image,
            waits_for_stdin if self._reads_stdin else settings.words,
            self._reads_stdin,
            settings.keep_labels,
            settings.skip_containers,
            settings.memory,
            settings.cpu,
            settings.time_limit,
        )

    def _manifest(self, name: str) -> Json:
        needs_owner = self._settings.keep_labels and self._workload.traits.adopts_pods
        if needs_owner:
            current_revision(self._now.with_revisions)  # This waits until there is one.
        controller = self._now.with_revisions if needs_owner else self._now.controller
        return pod_manifest(controller, self._overrides, name, self._lock.lease.lease_name)
