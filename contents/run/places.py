"""The two places in which a command can run: one of the workload's pods, or a one-off pod."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from ..cli.flags import has_unread_input, refuse_unread_input
from ..errors import NothingRan, log
from ..exec.live_command import BareCommand, LiveCommand
from ..exec.one_off_command import NewOneOffCommand
from ..exec.one_off_status import has_ended, has_run, why_never_started
from ..exec.script import Launch, forwarded_options, program
from ..kube.errors import EXPECTED, NotFound, advise
from ..kube.logs import log_of
from ..kube.owners import Ownership
from ..kube.resources import PODS, delete_pod, list_pods
from ..record.decision import Execution, Work
from ..record.execution import stamped
from ..record.history import Run
from ..record.lifecycle import Place
from ..record.lock import read_record
from ..record.watch import Reading
from ..rollout.progress import check_rolled_out
from ..settings.steps import RunSettings
from ..step import pick
from ..step.access import WorkloadAccess
from ..step.outcome import Command, Outcome, Result
from ..text import Json, slug
from ..workloads.controller import current_revision
from ..workloads.images import is_copy_of
from ..workloads.main_container import main_container
from ..workloads.not_yet import NotYet
from ..workloads.pod import WORKERS, Pod
from ..workloads.workload import ONE_OFF, PodContainer, containers_named
from .one_off_manifest import caution_for, check_may_run_as_a_job, pod_manifest
from .work_now import WorkloadNow


class RunPlace(WorkloadNow, Place):
    _settings: RunSettings

    def __init__(
        self, settings: RunSettings, access: WorkloadAccess, execution: Execution, reading: Reading
    ) -> None:
        super().__init__(settings.under(reading.lease.lock), access, execution)
        self._reading = reading

    def last_check(self) -> None:
        # A command gets no input without -i, so input on stdin is refused. It may have arrived
        # while the step waited or a one-off pod started, so stdin is checked again here.
        if self._access.in_terminal:
            refuse_unread_input()

    def judged(self, result: Result) -> Result:
        if result.outcome is Outcome.SUCCEEDED and self._access.in_terminal and has_unread_input():
            cause = "Input arrived after the command had started, and it got none. Use -i."
            return result._replace(outcome=Outcome.UNFED, cause=cause)
        return result

    def _new_run(self) -> Run:
        run = replace(self.work().as_a(Run), workload=self._workload.id, note=self._settings.note)
        return stamped(run, self._execution)

    def _launch(self) -> Launch:
        settings = self._settings
        variables = {**forwarded_options(settings.forward_options), **settings.variables}
        return Launch(settings.command, variables, settings.input, settings.time_limit, strict=True)


class InPod(RunPlace):
    """place=pod: choose one of the workload's running pods."""

    @property
    def _has_revisions(self) -> bool:
        return self._workload.traits.rolls_out

    def work(self) -> Work:
        """Read the revision or the image from the controller where possible.

        A task that is already done can then say so without waiting for a pod.
        """
        settings = self._settings
        by_revision = settings.once_per == "revision" and self._has_revisions
        # With wait_for=nothing, the step waits for no revision, and runs once for the best pod's.
        if by_revision and not self._wanted_revision and isinstance(self._found, PodContainer):
            revision = self._found.pod.revision or ""
            return Work.for_revision(settings.task, self.controller.uid, revision)
        by_pods_image = settings.once_per == "image" and not (self._has_revisions or settings.image)
        if by_pods_image and (replica := self._container_with_the_image()):
            return Work.for_image(settings.task, replica.container.image or "")
        return super().work()

    def _container_with_the_image(self) -> PodContainer | None:
        """A container that shows the image, for a kind of workload that has no revisions.

        It need not be running. None means that the image has to be read from the template.
        """
        if isinstance(found := self._found, PodContainer):
            return found
        if found.pod and (down := containers_named([found.pod], self._settings.container)):
            return down[0]
        # With no template to read the image from, the step has to wait for a pod.
        if not self._workload.traits.api_version:
            raise found
        return None

    @cached_property
    def line(self) -> Run:
        (_, pod, container, _), run = self._replica, self._new_run()
        run = replace(run, revision=pod.revision or "", image=run.image or container.image or "")
        run = replace(run, digest=container.digest, shell=self._settings.shell)
        return replace(run, pod=pod.name, container=container.name)

    @property
    def has_several_containers(self) -> bool:
        return len(self._replica.pod.containers) > 1

    def prepare(self) -> Command:
        settings, api, replica = self._settings, self._access.api, self._replica
        if settings.without_shell:
            return BareCommand(api, replica, settings.words)
        where = self._workload.namespace, replica.pod.name, replica.container.name
        command = LiveCommand(api, self.line.id, where, settings.shell, settings.timeout)
        command.prepare(replica, self._launch(), replica.pod.grace_seconds)
        return command

    @cached_property
    def _wanted_image(self) -> str:
        """The image that the pod must have, or a blank if any will do."""
        settings = self._settings
        if not (self._has_revisions and (settings.image or settings.once_per == "image")):
            return settings.image
        image = self.controller.container_for(settings.image, settings.container).image or ""
        if settings.image and not is_copy_of(image, settings.image):
            wanted = f"{self._workload.id} to get the image {settings.image}"
            raise NotYet(wanted, f"its template has {image}")
        return image

    @cached_property
    def _wanted_revision(self) -> str:
        """The revision that the pod must have, or a blank if any will do."""
        # This waits until the template has the image, so that no earlier revision is taken.
        self._wanted_image  # noqa: B018
        if not self._has_revisions and self._settings.wait_for == "rollout":
            raise NothingRan(f"wait_for: {self._workload.id} has no rollouts. Use new-pod.")
        if not self._has_revisions or self._settings.wait_for == "nothing":
            return ""
        return current_revision(self.with_revisions)

    @property
    def _container(self) -> str:
        """The container to run in. A blank stands for the pod's main container."""
        # A webhook may add a container that passes for the main one. If the template's image is
        # what counts, the template's container is therefore taken by its name.
        if self._wanted_image and self._has_revisions:
            return self.controller.container(self._settings.container).name
        return self._settings.container

    @property
    def _replica(self) -> PodContainer:
        if isinstance(self._found, NotYet):
            raise self._found
        return self._found

    @cached_property
    def _found(self) -> PodContainer | NotYet:
        """The container to run in, or the reason to wait for one.

        The step looks only once for each decision. A second look could find a new pod, with another
        revision or image than the decision was about.
        """
        try:
            return self._find()
        except NotYet as waiting:
            return waiting

    def _find(self) -> PodContainer:
        code = pick.Code(self._wanted_revision, self._wanted_image, self._container)
        controller = self.with_revisions if self._has_revisions else None
        live = self._access.live(controller)
        if controller and self._settings.wait_for == "rollout":
            # The whole rollout counts, also the pods that the source's selectors leave out.
            pods = list_pods(live.api, self._workload.namespace, [controller.selector])
            own = Ownership(live.api, pods).pods_of(self._workload, controller)
            check_rolled_out(controller, own)
        return pick.for_a_run(live, self._settings, code, self._is_preferred)

    def _is_preferred(self, replica: PodContainer) -> bool:
        """A forced run prefers a pod whose image digest the task has no success for.

        Otherwise the next step would meet that digest again, and refuse again.
        """
        task, digest = self._settings.task, replica.container.digest
        has_run = (history.has_run_in(task, digest) for history in self._reading.histories)
        return self._settings.force and not any(has_run)


class OneOff(RunPlace):
    """place=one-off: plan a new pod, made from the workload's template."""

    def work(self) -> Work:
        if self._settings.once_per == "revision":
            # Making the manifest refuses a template that cannot run, before any wait for its
            # revision.
            self._manifest("")
        return super().work()

    @cached_property
    def line(self) -> Run:
        settings, run = self._settings, self._new_run()
        if run.once_per == "revision":
            run = replace(run, revision=settings.image or current_revision(self.with_revisions))
        if settings.is_sent_on_stdin:
            run = replace(run, outcome=Outcome.PREPARING)
        main, *_ = self._manifest("")["spec"]["containers"]
        readable = (slug(self._workload.name, 30), slug(settings.task, 20), run.id[:10])
        check_may_run_as_a_job(self.controller, settings)
        if caution := caution_for(self.controller, settings):
            log.warning("%s", caution)
        pod = "-".join(filter(None, readable))
        return replace(run, pod=pod, container=main["name"], image=main["image"], one_off=True)

    @property
    def has_several_containers(self) -> bool:
        return self.controller.has_several_containers

    def prepare(self) -> Command:
        # Try each request that following the pod will need, on a pod that does not exist yet. A
        # missing permission then stops the step now, and not in the middle of the command.
        api, namespace, name = self._access.api, self._workload.namespace, self.line.pod
        watch = {"watch": "true", "fieldSelector": f"metadata.name={name}"}
        api.request("watch", PODS.at(namespace), watch).close()
        with suppress(NotFound):
            api.request("get", log_of(namespace, name)).close()
        delete_pod(api, namespace, name)
        self._deal_with_leftovers()
        launch = self._launch() if self._settings.is_sent_on_stdin else None
        return NewOneOffCommand(self._access, self._manifest(name), launch)

    def _deal_with_leftovers(self) -> None:
        """Delete the one-off pods of earlier steps, or wait for any that is still in use.

        A pod is left over if its step was killed. It may still be in use if its Lease was deleted.
        """
        api, lease = self._access.api, self._reading.lease
        labels = [f"{ONE_OFF}={lease.lease_name}"]
        pods = list_pods(api, lease.namespace, labels, annotations=[WORKERS])
        # A step records its run before it makes its pod. So if the record is unchanged after the
        # list, none of these pods belongs to a run that has started since our decision.
        if pods and read_record(api, lease).version != self._reading.version:
            raise NotYet("another step to finish writing the record")
        for pod in pods:
            self._check_abandoned(pod)
            try:
                delete_pod(api, pod.namespace, pod.name)
            except EXPECTED as error:
                log.warning("Cannot delete the old one-off pod %s. %s", pod.name, advise(error))

    def _check_abandoned(self, pod: Pod) -> None:
        main = main_container(pod, self._workload.name).name
        if pod.deleting or not has_run(pod, main) or why_never_started(pod, main):
            return
        if not has_ended(pod, main):
            raise NotYet(f"the one-off pod {pod.name}, which still runs")
        lines = self._reading.histories[0].lines
        is_on_record = any(isinstance(each, Run) and each.pod == pod.name for each in lines)
        if not (is_on_record or self._reading.has_gone_silent):
            raise NotYet(f"the step of the one-off pod {pod.name} to record its outcome")

    def _manifest(self, name: str) -> Json:
        settings, controller, words = self._settings, self.controller, self._settings.words
        if settings.keep_labels and self._workload.traits.adopts_pods:
            # The newest revision will be the pod's owner, so this raises NotYet until it exists.
            current_revision(controller := self.with_revisions)
        if settings.is_sent_on_stdin:
            grace = controller.template["spec"].get("terminationGracePeriodSeconds", 30)
            words = program(
                settings.shell, ("prelude.sh", "one-off.sh"), str(grace), settings.shell
            )
        return pod_manifest(controller, settings, words, name, self._reading.lease.lease_name)
