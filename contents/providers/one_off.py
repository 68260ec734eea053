"""place=one-off: run the command in a new pod, made from the workload's template."""

import sys
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from ..api.errors import Conflict, NotFound, StatusError, Transient
from ..api.retry import retry
from ..cluster.lock import TaskLock
from ..cluster.logs import log_of
from ..cluster.pods import PODS, find_pod
from ..errors import NothingRan
from ..exec.channel import Channel, ConnectionLost
from ..exec.script import program
from ..rules import one_off
from ..rules.controller import API_VERSIONS
from ..rules.history import Attempt, Outcome, Result
from ..rules.revision import current_revision
from ..schema import Json
from ..text import slug
from .one_off_pod import NeverStarted, OneOffPod
from .place import Place
from .report import KILLED


class OneOff(Place):
    def revision(self) -> tuple[str, str]:
        self._template  # noqa: B018 - What cannot run at all is refused before any wait.
        return self.controller.uid, self.settings.image or current_revision(self.with_revisions)

    def locate(self, wish: Attempt) -> Attempt:
        [container] = self._template["spec"]["containers"]
        readable = (slug(self.workload.name, 30), slug(self.settings.task, 20), wish.id[:10])
        return replace(
            wish,
            revision=self.revision()[1] if wish.once_per == "revision" else "",
            pod="-".join(filter(None, readable)),
            container=container["name"],
            image=container["image"],
            one_off=True,
            outcome=Outcome.PREPARING if self._reads_stdin else Outcome.RUNNING,
        )

    def prepare(self, attempt: Attempt) -> None:
        """Meet a missing permission now, on a pod that is not there, and not mid-command."""
        api, namespace = self.subject.api, self.workload.namespace
        watch = {"watch": "true", "fieldSelector": f"metadata.name={attempt.pod}"}
        api.request("watch", PODS.at(namespace), watch).close()
        with suppress(NotFound):
            api.request("get", log_of(namespace, attempt.pod)).close()
        with suppress(NotFound):
            api.delete(PODS.at(namespace, attempt.pod))

    def run(self, attempt: Attempt, lock: TaskLock) -> Result:
        pod = OneOffPod(self.subject, attempt, self.waiter)
        self._create(one_off.owned_pod(self._template, attempt.pod, lock.latest.manifest))
        try:
            if self._reads_stdin:
                pod.await_start()
                self._send_command(attempt, lock)
            return pod.follow()
        except NeverStarted:
            self.may_have_started = False
            if pod.was_killed:
                sys.exit(KILLED)
            raise

    @property
    def _reads_stdin(self) -> bool:
        """Otherwise the command is in the pod's spec, and creating the pod starts it."""
        return bool(self.settings.command) and not self.settings.without_shell

    @cached_property
    def _template(self) -> Json:
        settings, shell = self.settings, self.settings.shell
        if self.workload.kind not in API_VERSIONS:
            raise NothingRan(
                f"{self.workload.id} has no template for a one-off pod. "
                f"These kinds have one: {', '.join(API_VERSIONS)}."
            )
        waits_for_stdin = program(shell, ("prelude.sh", "one-off.sh"), shell)
        overrides = one_off.Overrides(
            settings.container,
            settings.image,
            waits_for_stdin if self._reads_stdin else settings.words,
            self._reads_stdin,
            settings.keep_labels,
            settings.skip_containers,
        )
        return one_off.pod_template(self.controller, overrides)

    def _create(self, manifest: Json) -> None:
        api, namespace, is_in_doubt = self.subject.api, self.workload.namespace, False

        def create() -> None:
            nonlocal is_in_doubt
            # A quota would refuse a repeat before the server noticed that the name is taken.
            if is_in_doubt and find_pod(api, namespace, manifest["metadata"]["name"]):
                return
            self.may_have_started = not self._reads_stdin
            try:
                api.create(PODS.at(namespace), manifest)
            except Transient:
                is_in_doubt = True
                raise
            except Conflict:
                return  # The name is this attempt's own.
            except StatusError:
                self.may_have_started &= is_in_doubt
                raise

        retry(create, api.deadline)

    def _send_command(self, attempt: Attempt, lock: TaskLock) -> None:
        api, line = self.subject.api, self.command_line
        endpoint = PODS.at(self.workload.namespace, attempt.pod, "attach")
        query = {"container": attempt.container, "stdin": "true"}
        self.channel = retry(lambda: Channel(api.credentials, endpoint, query), api.deadline)
        if not lock.advance(replace(attempt, outcome=Outcome.RUNNING), [Outcome.PREPARING]):
            raise NothingRan("This step was cut off for so long that another took the lock.")
        self.may_have_started = True
        # Whether it arrived is for the pod to say.
        with suppress(ConnectionLost):
            self.channel.send(line)
