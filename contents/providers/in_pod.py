"""place=pod: run the command in one of the workload's running pods."""

from dataclasses import replace
from functools import cached_property

from ..api.errors import NetworkError, ServerTrouble
from ..cluster.lock import TaskLock
from ..cluster.pods import is_current, list_pods, selected_pods
from ..errors import NothingRan
from ..exec.channel import Channel, ConnectionLost
from ..exec.command import Killed, NeverSent, deferred_kill, run_command, runner
from ..exec.script import NO_PROGRAM, open_exec, start_script
from ..pod import Pod
from ..rules import pick
from ..rules.history import SIGKILLED, Attempt, Outcome, Result
from ..rules.not_yet import NotYet
from ..rules.reasons import held_up
from ..rules.revision import current_revision
from ..rules.rollout import KINDS_THAT_ROLL_OUT, check_rolled_out
from ..workload import PodContainer, workload_of
from .command import ENDED_BY_SIGNAL, how_the_pod_ended
from .output import to_stderr, to_stdout
from .place import Place


class InPod(Place):
    @property
    def has_revisions(self) -> bool:
        return self.workload.kind in KINDS_THAT_ROLL_OUT

    @property
    def _hint(self) -> str:
        return "To run a CronJob now, set place=one-off." * (self.workload.kind == "CronJob")

    def revision(self) -> tuple[str, str]:
        if not self.has_revisions:
            raise NothingRan(
                f"The pods of {self.workload.id} have no revision to run once for. "
                f"Set once_per=key and give a key, or set once_per=execution. {self._hint}".strip()
            )
        return self.controller.uid, self._wanted_revision or self._member.pod.revision or ""

    def locate(self, wish: Attempt) -> Attempt:
        _, pod, container = self._member
        revision, image = pod.revision or "", container.image or ""
        return replace(wish, revision=revision, pod=pod.name, container=container.name, image=image)

    def prepare(self, attempt: Attempt) -> None:
        if not self.settings.without_shell:
            credentials = self.subject.api.credentials
            self.channel = start_script(credentials, self._member, runner(self.settings.shell))

    def run(self, attempt: Attempt, lock: TaskLock) -> Result:
        try:
            code = self._through_shell(self.channel) if self.channel else self._without_shell()
        except Killed:
            note = f"The job was killed, and the command in the pod {attempt.pod} was ended."
            return Result(Outcome.KILLED, note=note)
        except ConnectionLost as lost:
            if ending := how_the_pod_ended(self.subject.api, self._member):
                return Result(Outcome.DIED, note=ending)
            return Result(Outcome.DISCONNECTED, note=f"Lost the pod {attempt.pod}: {lost}.")
        # A command that dies with its pod has only a plain exit code to show for it.
        ending = (
            how_the_pod_ended(self.subject.api, self._member) if code in ENDED_BY_SIGNAL else None
        )
        # The pod's status may lag behind, and KILL leaves work half done whoever sends it.
        if ending or code == SIGKILLED:
            note = ending or "The command was killed (exit code 137), perhaps for lack of memory."
            return Result(Outcome.DIED, code, note)
        return Result.of_exit_code(code)

    def _through_shell(self, channel: Channel) -> int:
        line, self.may_have_started = self.command_line, True
        try:
            return run_command(channel, line, to_stdout, to_stderr)
        except NeverSent:
            self.may_have_started = False
            raise

    def _without_shell(self) -> int:
        """Connecting starts the program, and nothing in the container can stop it for us."""
        credentials, words = self.subject.api.credentials, self.settings.words
        with deferred_kill() as was_killed:
            try:
                self.channel = open_exec(credentials, self._member, words, stdin=False)
            except (NetworkError, ServerTrouble) as error:
                # A gateway may give up on a request that it has passed on. A 429 went no further.
                if isinstance(error, ServerTrouble) and error.status == 429:
                    raise
                self.may_have_started = True
                raise ConnectionLost(str(error)) from None
            self.may_have_started = True
            status = self.channel.read(to_stdout, to_stderr, until=was_killed)
        if status is None:
            raise ConnectionLost("the job was killed, and without a shell the command runs on")
        if status.code is not None:
            return status.code
        if NO_PROGRAM.search(status.message):
            self.may_have_started = False
            raise NothingRan(f"The image has no program {words[0]}: {status.message}.")
        raise ConnectionLost(status.message)

    @cached_property
    def _wanted_revision(self) -> str | None:
        """None means that a pod of any revision will do."""
        if not self.has_revisions:
            if self.settings.wait_for == "rollout":
                raise NothingRan(f"wait_for: {self.workload.id} has no rollouts. Use new-pod.")
            return None
        image = self.settings.image and self.controller.container(self.settings.container).image
        if image != self.settings.image:
            wanted = f"{self.workload.id} to get the image {self.settings.image}"
            raise NotYet(wanted, f"its template has {image}")
        if self.settings.wait_for == "nothing":
            return None
        return current_revision(self.with_revisions)

    @property
    def _container(self) -> str:
        """With image, it is the one whose image was checked, whatever a webhook has injected."""
        if self.settings.image and self.has_revisions:
            return self.controller.container(self.settings.container).name
        return self.settings.container

    @cached_property
    def _member(self) -> PodContainer:
        settings, revision = self.settings, self._wanted_revision
        controller = self.with_revisions if self.has_revisions else None
        if controller and settings.wait_for == "rollout":
            everyone = list_pods(self.subject.api, self.workload.namespace, [controller.selector])
            check_rolled_out(controller, everyone)
        pods = self._best_in_cache() or self._eligible_pods()
        member = pick.for_task(pods, self._container, revision, only_one=settings.only_one)
        if member and (controller or settings.image in ("", member.container.image)):
            self.subject.live().check_route(member.pod)
            return member
        if controller and pods and not pick.named(pods, self._container):
            controller.container(self._container)  # This refuses a name that no new pod will have.
        wanted = f"a running pod of {self.workload.id}"
        wanted += f" at revision {revision}" if revision else ""
        wanted += f" with {settings.selector}" if settings.selector else ""
        new = [pod for pod in pods if revision in (None, pod.revision)]
        raise held_up(wanted, controller, new, self._hint.rstrip("."))

    def _best_in_cache(self) -> list[Pod]:
        # Only a fresh list can show that no second pod matches.
        if self.settings.only_one or not self.has_revisions:
            return []
        pods, origin = self._eligible_pods(use_cache=True), self.subject.target.origin
        member = pick.for_task(pods, self._container, self._wanted_revision, only_one=False)
        if member and is_current(self.subject.api, member.pod, origin, self._labels):
            return [member.pod]
        return []

    @property
    def _labels(self) -> str:
        own = self.controller.selector if self.has_revisions else ""
        return ",".join(filter(None, [self.settings.selector, own]))

    def _eligible_pods(self, *, use_cache: bool = False) -> list[Pod]:
        api, origin = self.subject.api, self.subject.target.origin
        namespace = self.workload.namespace
        pods = selected_pods(api, namespace, origin, labels=self._labels, use_cache=use_cache)
        if self.has_revisions:
            return [pod for pod in pods if self.with_revisions.owns(pod)]
        return [pod for pod in pods if workload_of(pod).id == self.workload.id]
