"""The settings of the workflow steps. A docstring is its command's help."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from ..errors import BadSetting
from ..text import items
from ..workloads.workload import Workload
from . import reading as values
from .reading import LARGEST_INPUT, choice, refuse_first, selector, setting, switch
from .source import ClusterSettings, Source

OfATask = TypeVar("OfATask", bound="TaskSettings")

CHECKED = ("executor", "run", "one-off", "rollout", "logs", "fetch", "status")


@dataclass(frozen=True, repr=False, eq=False)
class StepSettings(ClusterSettings):
    contexts: tuple[str, ...] = setting("the kubeconfig context to use", items, ())
    workload: Workload | None = setting("NAMESPACE/KIND/NAME", values.workload_id, None)
    timeout: float = setting("how long to wait for the cluster (600s)", values.timeout, 600)
    print_data: bool = switch("print RUNDECK:DATA lines for later steps")


@dataclass(frozen=True, repr=False, eq=False)
class TaskSettings(StepSettings):
    """Which task, and what it runs once for."""

    task: str = setting("a name for the work, such as migrate", values.task_name)
    lock: str = setting("a name for what it changes, if no label gives one", values.task_name)
    once_per: str = setting(
        "what it runs once for: image (default under a lock), revision (otherwise), key, execution",
        values.one_of("revision", "image", "key", "execution"),
    )
    key: str = setting("any text, such as a version, for once_per=key", values.expanded)
    scope: str = choice("who shares the task, with no lock", "workload", "namespace")
    place: str = choice("where it runs", "pod", "one-off")
    image: str = setting("the image to wait for, or to run in a one-off pod", values.image_name)
    container: str = setting("the container, if not the main one")

    def under(self: OfATask, lock: str) -> OfATask:
        """The settings that apply, once it is known which lock the step takes."""
        return replace(self, once_per=self.once_per or ("image" if lock else "revision"))

    def refuse_unclear_work(self) -> None:
        by_key, by_revision = self.once_per == "key", self.once_per in ("", "revision")
        mistakes = {
            "task: give the task a name, such as migrate.": not self.task,
            "key: once_per=key needs a key. Is an option blank?": by_key and not self.key,
            "key: it counts only with once_per=key. Set that, or clear it.": (
                self.key and not by_key
            ),
            "lock: it already shares the task, so it cannot have scope=namespace too.": (
                self.lock and self.scope == "namespace"
            ),
            "scope: workloads share no revision. Set once_per to image, key or execution.": (
                self.scope == "namespace" and by_revision
            ),
        }
        refuse_first(mistakes)


@dataclass(frozen=True, repr=False, eq=False)
class RunSettings(TaskSettings):
    """Run a command once, on a workload's new code, and keep a record.

    run prod/deployment/web --lock orders-db --task migrate -- ./manage.py migrate
    """

    command: str = setting("shell text; or give the words after --", values.shell_text)
    note: str = setting("any short text for the history, such as a ticket", values.short_text)
    input: bytes = setting("text for the command's stdin", values.input_text, b"", trim=False)
    variables: Mapping[str, str] = setting(
        "NAME=value for the command; it may be repeated", values.variables, {}, trim=False
    )
    time_limit: int = setting("end the command after this long, such as 90m", values.time_limit, 0)
    wait_for: str = choice("what a run in a pod waits for", "new-pod", "rollout", "nothing")
    selector: str = setting("labels that the pod must have now", selector)
    only_one: bool = switch("refuse if two pods match")
    force: bool = switch("run although the record says done or unknown")
    dry_run: bool = switch("say what would happen, and change nothing")
    shell: str = setting("shell in the container; none runs the words without one")
    forward_options: bool = switch("give the command RD_OPTION_* and RD_JOB_*")
    keep_labels: bool = switch("give a one-off pod the labels of the workload's selector")
    skip_containers: tuple[str, ...] = setting("what a one-off pod leaves out", items, ())
    memory: str = setting("a one-off pod's memory, such as 2Gi", values.memory)
    cpu: str = setting("a one-off pod's CPUs, such as 250m", values.cpu)

    def __post_init__(self) -> None:
        self.refuse_unclear_work()
        one_off, is_given_more = self.place == "one-off", self.input or self.variables
        mistakes = {
            "selector and only_one choose a running pod, so they need place=pod.": (
                one_off and (self.selector or self.only_one)
            ),
            "wait_for: a one-off pod waits for no rollout. Put a rollout step before it.": (
                one_off and self.wait_for == "rollout"
            ),
            "keep_labels, skip_containers, memory and cpu need place=one-off.": (
                not one_off and any((self.keep_labels, self.skip_containers, self.memory, self.cpu))
            ),
            "forward_options needs a shell, or the values would be in the pod's spec.": (
                self.forward_options and self.without_shell
            ),
            "input and variables need a command and a shell, or they would be in a spec or URL.": (
                is_given_more and (self.without_shell or not self.command)
            ),
            f"input: it may have {LARGEST_INPUT // 1024**2} MiB at most.": (
                len(self.input) > LARGEST_INPUT
            ),
            "time_limit: with no shell, nothing can end a command in a running pod.": (
                self.time_limit and self.without_shell and not one_off
            ),
        }
        refuse_first(mistakes)
        self.words  # noqa: B018 - Bad quoting is refused here, before any request.

    @property
    def without_shell(self) -> bool:
        return self.shell.lower() == "none"

    @property
    def is_sent_on_stdin(self) -> bool:
        """Whether a one-off pod waits for its command. If not, the command is in the pod's spec."""
        return bool(self.command) and not self.without_shell

    @property
    def words(self) -> list[str]:
        """The command as a program and its arguments, with shell=none."""
        try:
            return shlex.split(self.command.replace("\\\n", "")) if self.without_shell else []
        except ValueError as error:
            raise BadSetting(f"command: {error}. Quote as in a shell.") from None


@dataclass(frozen=True, repr=False, eq=False)
class MarkSettings(TaskSettings):
    """Tell the record what you know: that a run succeeded, or must run again.

    mark prod/deployment/web --run 632bbe35 --outcome succeeded --reason "checked the schema"
    """

    run: str = setting("the start of the run's id; or name its task", values.run_id)
    outcome: str = setting("succeeded or failed", values.one_of("succeeded", "failed"))
    reason: str = setting("why, for the history", values.short_text)

    def __post_init__(self) -> None:
        mistakes = {
            "outcome: say succeeded (do not run it) or failed (run it again).": not self.outcome,
            "reason: say what you checked, for whoever reads the history.": not self.reason,
            "Name the run by its id, with run, or by its task.": not (self.run or self.task),
            "run: an id names the run by itself. Clear key and image, or clear run.": (
                self.run and (self.key or self.image)
            ),
        }
        refuse_first(mistakes)
        if not self.run:
            self.refuse_unclear_work()


@dataclass(frozen=True, repr=False, eq=False)
class ReportSettings(StepSettings):
    task: str = setting("only this task", values.task_name)
    lock: str = setting("only what ran under this lock", values.task_name)
    key: str = setting("only this key", values.expanded)
    output: str = choice("how to print it", "table", "json")


@dataclass(frozen=True, repr=False, eq=False)
class HistorySettings(ReportSettings):
    """Show what has run for a workload.

    history prod/deployment/web --task migrate
    """


@dataclass(frozen=True, repr=False, eq=False)
class StatusSettings(ReportSettings):
    """Show what is done, pending, running, failed or unknown.

    status --task migrate
    """

    contexts: tuple[str, ...] = setting("kubeconfig contexts, globs or alias=context", items, ())
    namespace_filter: tuple[str, ...] = setting("only these namespaces", values.namespaces, ())
    check: bool = switch("exit 1 unless there are rows and all are done")
    history: bool = switch("show the workload's runs too")


@dataclass(frozen=True, repr=False, eq=False)
class RolloutSettings(StepSettings):
    """Change a workload, and wait until its rollout is done.

    rollout prod/deployment/web --action set-image --image web:1.4.2 --undo-on-failure
    """

    action: str = choice(
        "what to do first", "wait", "restart", "set-image", "scale", "undo", "stop", "start"
    )
    image: str = setting("the image, for set-image", values.image_name)
    replicas: int | None = setting("the number of pods, for scale", values.count, None)
    wait: bool = switch("wait for the rollout (on unless false)", blank=True)
    container: str = setting("the container for set-image; * is all with the main one's image")
    undo_on_failure: bool = switch("put the template back if this change does not roll out")
    fail_fast: bool = switch("give up as soon as a new pod has clearly failed")
    lock: str = setting("the lock to take, if no label gives one", values.task_name)
    note: str = setting("any short text for the lock's history", values.short_text)
    force: bool = switch("go ahead although a task has failed, is unknown, or runs with no lock")

    def __post_init__(self) -> None:
        sets_image, scales = self.action == "set-image", self.action == "scale"
        has_replicas = self.replicas is not None
        mistakes = {
            "image: set-image needs one. Is an option blank?": sets_image and not self.image,
            "replicas: scale needs a number. Is an option blank?": scales and not has_replicas,
            "image: it counts only with action=set-image.": self.image and not sets_image,
            "replicas: it counts only with action=scale.": has_replicas and not scales,
            "wait: with no other action, there would be nothing to do.": (
                self.action == "wait" and not self.wait
            ),
            "undo_on_failure and fail_fast need wait, or no failure would be seen.": (
                (self.undo_on_failure or self.fail_fast) and not self.wait
            ),
            "undo_on_failure puts a template back, so it needs set-image, restart or undo.": (
                self.undo_on_failure and self.action not in ("set-image", "restart", "undo")
            ),
        }
        refuse_first(mistakes)

    @property
    def changed_container(self) -> str:
        """The container whose image is set or reported. A blank stands for the main one."""
        return self.container.strip("*") if self.action == "set-image" else ""


@dataclass(frozen=True, repr=False, eq=False)
class ReadSettings(StepSettings):
    container: str = setting("the container, if not the node's or the main one")
    selector: str = setting("labels that the pod must have now", selector)
    only_one: bool = switch("refuse if two pods match")


@dataclass(frozen=True, repr=False, eq=False)
class LogsSettings(ReadSettings):
    """Print a container's log.

    logs prod/deployment/web --all-pods --since 10m
    """

    tail: int | None = setting("this many of the last lines (200), or all", values.line_count, 200)
    since: int | None = setting("only lines newer than this, such as 10m", values.duration, None)
    previous: bool = switch("the log of the container's previous run, as after a crash")
    follow: bool = switch("go on until the container ends or the job is killed")
    all_pods: bool = switch("every replica's log, each line after its pod's name")

    def __post_init__(self) -> None:
        if self.previous and self.follow:
            raise BadSetting("follow: a previous run has ended, so there is nothing to follow.")


@dataclass(frozen=True, repr=False, eq=False)
class FetchSettings(ReadSettings):
    """Copy one file out of a container, whole or not at all.

    fetch prod/statefulset/db --path /tmp/dump.sql --destination dumps/
    """

    path: str = setting("the file in the container", values.file_path, trim=False)
    destination: str = setting("where to put it; a folder ends with /", values.file_path)
    folder: str = setting("what the destination is relative to")
    shell: str = setting("shell in the container, if not sh")

    def __post_init__(self) -> None:
        if not self.path:
            raise BadSetting("path: name the file to fetch, such as /tmp/dump.sql.")


@dataclass(frozen=True, repr=False, eq=False)
class CheckSettings(Source):
    """Prove a set-up, and change nothing. It takes the node source's settings too.

    check -n prod deploy/web --steps run,one-off
    """

    workload: Workload | None = setting("NAMESPACE/KIND/NAME", values.workload_id, None)
    steps: tuple[str, ...] = setting(
        f"also check these: {', '.join(CHECKED)}",
        lambda text: tuple(map(values.one_of(*CHECKED), items(text))),
        (),
    )
    project: str = setting("take the settings from this project.properties")
    shell: str = setting("the shell that the steps name, or none")
    output: str = choice("how to print it", "table", "json")
