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
from ..kube.resources import PODS, delete_pod, get_controller, list_pods, with_revisions
from ..record.decision import Execution, Work
from ..record.history import Run
from ..record.lifecycle import Place
from ..record.turns import TurnTaking, stamped
from ..rollout.progress import check_rolled_out
from ..settings.steps import RunSettings, TaskSettings
from ..step import pick
from ..step.access import WorkloadAccess
from ..step.outcome import Command, Outcome, Result
from ..step.why_not_up import held_up, suspects
from ..text import Json, slug
from ..workloads.controller import Controller, current_revision, revision_names
from ..workloads.images import is_copy_of
from ..workloads.main_container import main_container
from ..workloads.not_yet import NotYet
from ..workloads.pod import WORKERS, Pod
from ..workloads.workload import ONE_OFF, Health, PodContainer, Workload, has_finished
from .one_off_manifest import caution_for, check_may_run_as_a_job, pod_manifest


class WorkloadNow:
    """One look at a workload's controller, and the work that a task has there."""

    def __init__(
        self, settings: TaskSettings, access: WorkloadAccess, execution: Execution
    ) -> None:
        self._settings, self._access, self._execution = settings, access, execution
        self._workload = access.node.workload

    @cached_property
    def controller(self) -> Controller:
        return get_controller(self._access.api, self._workload)

    @cached_property
    def with_revisions(self) -> Controller:
        return with_revisions(self._access.api, self.controller)

    def work(self) -> Work:
        settings, kind = self._settings, self._workload.traits
        task, once_per = settings.task, settings.once_per
        is_one_off = settings.place == "one-off"
        if once_per == "key":
            return Work.for_key(task, settings.key)
        if once_per == "execution":
            return Work.for_execution(task, self._execution)
        if once_per == "image" and settings.image:
            return Work.for_image(task, settings.image)
        if not (kind.rolls_out or (kind.api_version and (is_one_off or once_per == "image"))):
            raise NothingRan(
                f"The pods of {self._workload.id} have no {once_per} to run once for. Set "
                "once_per=key and give a key, or set once_per=execution."
                + one_off_hint(self._workload)
            )
        if once_per == "image":
            return Work.for_image(task, self.controller.container(settings.container).image or "")
        if is_one_off and settings.image:
            return Work.for_image_as_revision(task, self.controller.uid, settings.image)
        return Work.for_revision(task, self.controller.uid, *revision_names(self.with_revisions))


class RunPlace(WorkloadNow, Place):
    _settings: RunSettings

    def __init__(
        self, settings: RunSettings, access: WorkloadAccess, execution: Execution, turns: TurnTaking
    ) -> None:
        super().__init__(settings.under(turns.lock.lease.lock), access, execution)
        self._turns, self._lock = turns, turns.lock

    def last_check(self) -> None:
        # Input may have arrived while the step waited, or while a one-off pod started.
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


def one_off_hint(workload: Workload) -> str:
    return f" To run a {workload.kind} now, set place=one-off." if workload.traits.runs_jobs else ""


class InPod(RunPlace):
    """place=pod: choose one of the workload's running pods."""

    @property
    def _has_revisions(self) -> bool:
        return self._workload.traits.rolls_out

    def work(self) -> Work:
        """A pod tells it only where the controller does not, so what is done waits for none."""
        settings, found = self._settings, None
        if self._has_revisions and settings.once_per == "revision":
            if not self._wanted_revision and isinstance(found := self._found, PodContainer):
                return Work.for_revision(
                    settings.task, self.controller.uid, found.pod.revision or ""
                )
        elif not self._has_revisions and settings.once_per == "image" and not settings.image:
            if isinstance(found := self._found, NotYet) and found.pod:
                found = next(iter(pick.named([found.pod], settings.container)), found)
            if isinstance(found, PodContainer):
                return Work.for_image(settings.task, found.container.image or "")
            if not self._workload.traits.api_version:
                raise found
        return super().work()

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
    def _wanted_revision(self) -> str | None:
        """The revision that the pod must have, or None if any will do."""
        self._wanted_image  # noqa: B018 - The revision that counts is the one with that image.
        if not self._has_revisions and self._settings.wait_for == "rollout":
            raise NothingRan(f"wait_for: {self._workload.id} has no rollouts. Use new-pod.")
        if not self._has_revisions or self._settings.wait_for == "nothing":
            return None
        return current_revision(self.with_revisions)

    @property
    def _container(self) -> str:
        """The container to run in. It is the one whose image was checked, and no injected one."""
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
        """A wait is kept too, or a pod could turn up that has other code than was decided on."""
        try:
            return self._find()
        except NotYet as waiting:
            return waiting

    def _find(self) -> PodContainer:
        settings, revision, live = self._settings, self._wanted_revision, self._access.live()
        controller = self.with_revisions if self._has_revisions else None
        labels = ",".join(filter(None, [settings.selector, controller and controller.selector]))
        if controller and settings.wait_for == "rollout":
            own = list_pods(live.api, self._workload.namespace, [controller.selector])
            check_rolled_out(controller, own)
        # Only a fresh list can show that no second pod matches.
        best = None
        if controller and not settings.only_one:
            best = live.from_cache(labels, lambda pods: self._best(self._own(live, pods)))
        pods = [] if best else self._own(live, live.selected(labels))
        if best := best or self._best(pods):
            live.check_route(best.pod)
            return best

        if controller and pods and not pick.named(pods, self._container):
            controller.container(self._container)  # This refuses a name that no new pod will have.
        wanted, image = f"a running pod of {self._workload.id}", self._wanted_image
        wanted += f" at revision {revision}" if revision else image and f" of the image {image}"
        wanted += f" with {settings.selector}" if settings.selector else ""
        new = suspects(controller, pods, revision)
        raise held_up(wanted, controller, new, one_off_hint(self._workload).strip(" ."))

    def _best(self, pods: list[Pod]) -> PodContainer | None:
        """A pod need not be ready, since it may be waiting for this very task."""
        named = pick.named(pods, self._container)
        running = [each for each in named if each.health <= Health.RUNNING]
        if self._settings.only_one:
            pick.check_only_one(running)
        return min(filter(self._has_the_code, running), key=self._is_no_news, default=None)

    def _is_no_news(self, replica: PodContainer) -> bool:
        """A forced run prefers a digest that the task has not run in, so that this counts next."""
        task = self._settings.task
        digest, histories = replica.container.digest, self._turns.histories
        return self._settings.force and any(a.has_run_in(task, digest) for a in histories)

    def _has_the_code(self, replica: PodContainer) -> bool:
        if self._wanted_revision:
            return replica.pod.revision == self._wanted_revision
        image = self._wanted_image
        return not image or is_copy_of(replica.container.image or "", image)

    def _own(self, live: pick.LiveWorkload, pods: list[Pod]) -> list[Pod]:
        if self._has_revisions:
            return [pod for pod in pods if self.with_revisions.owns(pod)]
        settings = self._settings
        pods = live.of_its_app(live.own_pods(pods), settings.container, settings.selector)
        apps = {a.app for a in pick.named(pods, settings.container) if not has_finished(a.pod)}
        if len(apps) > 1 and not (self._workload.traits.is_one_app or settings.selector):
            raise NothingRan(
                f"{self._workload.id} has pods of several apps: {', '.join(sorted(apps))}. "
                "Choose one with container or selector."
            )
        return pods


class OneOff(RunPlace):
    """place=one-off: plan a new pod, made from the workload's template."""

    def work(self) -> Work:
        if self._settings.once_per == "revision":
            self._manifest("")  # What cannot run at all is refused before any wait.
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
        # Meet a missing permission now, on a pod that is not there, and not mid-command.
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
        """A killed step may have left a pod. So may a live one, if its Lease was deleted."""
        api, lease = self._access.api, self._lock.lease
        labels = [f"{ONE_OFF}={lease.lease_name}"]
        pods = list_pods(api, lease.namespace, labels, annotations=[WORKERS])
        seen = self._lock.latest.version
        # A pod is made only once its run is on record, so a read after the list shows that run.
        if pods and self._lock.read().version != seen:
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
        lines = self._lock.latest.history.lines
        is_on_record = any(isinstance(each, Run) and each.pod == pod.name for each in lines)
        if not (is_on_record or self._lock.has_gone_silent):
            raise NotYet(f"the step of the one-off pod {pod.name} to record its outcome")

    def _manifest(self, name: str) -> Json:
        settings, controller, words = self._settings, self.controller, self._settings.words
        if settings.keep_labels and self._workload.traits.adopts_pods:
            # The newest revision will own the pod, so this waits until there is one.
            current_revision(controller := self.with_revisions)
        if settings.is_sent_on_stdin:
            grace = controller.template["spec"].get("terminationGracePeriodSeconds", 30)
            words = program(
                settings.shell, ("prelude.sh", "one-off.sh"), str(grace), settings.shell
            )
        return pod_manifest(controller, settings, words, name, self._lock.lease.lease_name)
