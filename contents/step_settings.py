"""The settings of the steps that act on a workload."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .errors import BadSetting
from .settings import Connection, keyword, seconds, selector, setting, switch
from .text import items, printable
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
# What Rundeck leaves in place of an option that it does not know.
_UNEXPANDED = re.compile(r"\$\{|@[a-z]+\.[\w.-]+@|^\$RD_\w+$")


def workload_id(text: str) -> Workload:
    match = re.fullmatch(
        r"([a-z0-9-]+) */ *([a-z0-9]+)[a-z0-9.]* */ *([a-z0-9][a-z0-9.-]*)", text.lower()
    )
    if not match:
        raise BadSetting(f'"{text}" is not NAMESPACE/KIND/NAME, such as prod/deployment/billing.')
    namespace, kind, name = match.groups()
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
    if not re.fullmatch(r"[A-Za-z0-9][\w./:@+-]*\w", expanded(text), re.ASCII):
        raise BadSetting(f'"{text}" is not an image, such as billing:1.4.2. Is an option blank?')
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
    task: str = setting("names the lock and the history, such as migrate", task_name)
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


def refuse_first(mistakes: Mapping[str, object]) -> None:
    if made := [message for message, is_made in mistakes.items() if is_made]:
        raise BadSetting(made[0])
