"""The settings of the steps that act on a workload."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .errors import BadSetting
from .settings import Connection, keyword, refuse_first, seconds, selector, setting, switch
from .text import closest, items, printable
from .workload import Workload

KINDS = {
    spelling: kind
    for kind, *short in (
        ("Deployment", "deploy"),
        ("StatefulSet", "sts"),
        ("DaemonSet", "ds"),
        ("CronJob", "cj"),
        ("Rollout", "ro"),
        ("Pod", "po"),
        ("Job",),
    )
    for spelling in (kind.lower(), f"{kind.lower()}s", *short)
}
UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 24 * 3600}
# What Rundeck leaves in place of an option that it does not know.
_UNEXPANDED = re.compile(r"\$\{|@[a-z]+\.[\w.-]+@|^\$RD_\w+$")


def workload_id(text: str) -> Workload:
    match = re.fullmatch(
        r"([a-z0-9-]+) */ *([a-z0-9]+)[a-z0-9.]* */ *([a-z0-9][a-z0-9.-]*)", text.lower()
    )
    if not match:
        raise BadSetting(f'"{text}" is not NAMESPACE/KIND/NAME, such as prod/deployment/billing.')
    namespace, kind, name = match.groups()
    # Any other kind may own pods, so only a near miss is taken for a slip.
    if kind not in KINDS and (near := closest(kind, KINDS, 0.85)):
        raise BadSetting(f'There is no kind "{kind}". Did you mean {KINDS[near].lower()}?')
    return Workload(namespace, KINDS.get(kind, kind), name)


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        for choice in choices:
            if keyword(choice) == keyword(text):
                return choice
        raise BadSetting(f'"{text}" is not one of: {", ".join(choices)}.')

    return parse


def choice(about: str, default: str, *others: str) -> Any:
    about = f"{about}: {default} (default), {', '.join(others)}"
    return setting(about, one_of(default, *others), default)


def expanded(text: str) -> str:
    if _UNEXPANDED.search(text):
        raise BadSetting(f'"{text}" was not replaced by a value. Check the name of the option.')
    return text


def task_name(text: str) -> str:
    # "Migrate" must not run what "migrate" has run.
    return " ".join(printable(expanded(text)).casefold().split())


def image_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([\w./:@+-]*\w)?", expanded(text), re.ASCII):
        raise BadSetting(f'"{text}" is not an image, such as billing:1.4.2. Is an option blank?')
    return text


def count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", expanded(text)):
        raise BadSetting(f'"{text}" is not a whole number, such as 3.')
    return int(text)


def line_count(text: str) -> int | None:
    return None if text.lower() in ("all", "-1") else count(text)


def duration(text: str) -> int:
    parts = re.findall("([0-9]{1,6})([smhd]?)", compact := text.lower().replace(" ", ""))
    total = sum(int(number) * UNITS[unit] for number, unit in parts)
    if not total or not re.fullmatch("[0-9]{1,6}|([0-9]{1,6}[smhd])+", compact):
        raise BadSetting(f'"{text}" is not a length of time, such as 90s, 10m, 1h30m or 2d.')
    return total


def file_path(text: str) -> str:
    if not expanded(text).isprintable():
        raise BadSetting("A path must be on one line, such as /tmp/dump.sql.")
    return text


def shell_text(text: str) -> str:
    # A browser sends a form's line breaks as CRLF, and a shell takes the CR for part of a word.
    return text.replace("\r\n", "\n")


@dataclass(frozen=True, repr=False)
class WorkloadStep(Connection):
    contexts: tuple[str, ...] = setting("the kubeconfig context to use", items, ())
    workload: Workload | None = setting("NAMESPACE/KIND/NAME", workload_id, None)
    timeout: float = setting("seconds to wait (600); never limits the command", seconds, 600)


@dataclass(frozen=True, repr=False)
class History(WorkloadStep):
    """Show what the run step has run for a workload."""

    task: str = setting("only this task", task_name)


@dataclass(frozen=True, repr=False)
class Run(WorkloadStep):
    """Run a command once, on a workload's new code, and keep a record."""

    command: str = setting("shell text; or give the words after --", shell_text)
    task: str = setting("required: a name for the work, such as migrate", task_name)
    once_per: str = choice("what it runs once for", "revision", "key", "execution")
    key: str = setting("any text, such as a version, for once_per=key", expanded)
    scope: str = choice("who shares the task", "workload", "namespace")
    place: str = choice("where it runs", "pod", "one-off")
    wait_for: str = choice("what a run in a pod waits for", "new-pod", "rollout", "nothing")
    selector: str = setting("labels that the pod must have now", selector)
    only_one: bool = switch("refuse if two pods match")
    image: str = setting("the image to wait for, or to run in a one-off pod", image_name)
    container: str = setting("the container, if not the main one")
    force: bool = switch("run although the record says done or unknown")
    dry_run: bool = switch("say what would happen, and change nothing")
    shell: str = setting("shell in the container; none runs the words without one")
    forward_options: bool = switch("give the command RD_OPTION_* and RD_JOB_*")
    keep_labels: bool = switch("give a one-off pod the labels of the workload's selector")
    skip_containers: tuple[str, ...] = setting("what a one-off pod leaves out", items, ())

    def __post_init__(self) -> None:
        by_key, one_off = self.once_per == "key", self.place == "one-off"
        mistakes = {
            "task: give the task a name, such as migrate.": not self.task,
            "key: once_per=key needs a key. Is an option blank?": by_key and not self.key,
            "key: it counts only with once_per=key. Set that, or clear it.": (
                self.key and not by_key
            ),
            "scope: workloads share no revision. Set once_per to key or execution.": (
                self.scope == "namespace" and self.once_per == "revision"
            ),
            "selector and only_one choose a running pod, so they need place=pod.": (
                one_off and (self.selector or self.only_one)
            ),
            "wait_for: a one-off pod waits for no rollout. Put a rollout step before it.": (
                one_off and self.wait_for == "rollout"
            ),
            "keep_labels and skip_containers need place=one-off.": (
                not one_off and (self.keep_labels or self.skip_containers)
            ),
            "forward_options needs a shell, or the values would be in the pod's spec.": (
                self.forward_options and self.without_shell
            ),
        }
        refuse_first(mistakes)
        self.words  # noqa: B018 - Bad quoting is refused here, before any request.

    @property
    def without_shell(self) -> bool:
        return self.shell.lower() == "none"

    @property
    def words(self) -> list[str]:
        """The command as a program and its arguments, with shell=none."""
        try:
            return shlex.split(self.command.replace("\\\n", "")) if self.without_shell else []
        except ValueError as error:
            raise BadSetting(f"command: {error}. Quote as in a shell.") from None


@dataclass(frozen=True, repr=False)
class Rollout(WorkloadStep):
    """Change a workload, and wait until its rollout is done."""

    action: str = choice("what to do first", "wait", "restart", "set-image", "scale")
    image: str = setting("the image, for set-image", image_name)
    replicas: int | None = setting("the number of pods, for scale", count, None)
    wait: bool = switch("wait for the rollout (on unless false)", blank=True)
    container: str = setting("the container for set-image, if not the main one")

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
        }
        refuse_first(mistakes)


@dataclass(frozen=True, repr=False)
class Logs(WorkloadStep):
    """Print a container's log."""

    tail: int | None = setting("this many of the last lines (200), or all", line_count, 200)
    since: int | None = setting("only lines newer than this, such as 10m", duration, None)
    previous: bool = switch("the log of the container's previous run, as after a crash")
    follow: bool = switch("go on until the container ends or the job is killed")
    all_pods: bool = switch("every replica's log, each line after its pod's name")
    container: str = setting("the container, if not the node's or the main one")

    def __post_init__(self) -> None:
        if self.previous and self.follow:
            raise BadSetting("follow: a previous run has ended, so there is nothing to follow.")


@dataclass(frozen=True, repr=False)
class Fetch(WorkloadStep):
    """Copy one file out of a container, whole or not at all."""

    path: str = setting("the file in the container", file_path)
    destination: str = setting("where to put it; a folder ends with /", file_path)
    folder: str = setting("what the destination is relative to")
    container: str = setting("the container, if not the node's or the main one")
    shell: str = setting("shell in the container, if not sh")

    def __post_init__(self) -> None:
        if not self.path:
            raise BadSetting("path: name the file to fetch, such as /tmp/dump.sql.")
