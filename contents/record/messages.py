"""What a step says about a run, and the exit code that goes with it."""

import logging
import shlex
from functools import partial
from typing import NamedTuple

from ..cli.interrupt import KILLED, was_killed
from ..cli.output import say
from ..errors import OutcomeUnknown, log
from ..kube.errors import advise
from ..step.outcome import UNKNOWN, Outcome, Result
from ..text import printable
from ..workloads.pod import Pod
from .decision import unsettled_in
from .history import History, Holder, Line, Mark, Run

WILL_RUN_AGAIN = "A later execution will run it again."


def where(run: Run, names_container: bool = True) -> str:
    container = f"the container {run.container} of " if names_container and run.container else ""
    pod = "the one-off pod" if run.one_off else "the pod"
    return printable(f"{run.task} in {container}{pod} {run.pod} ({run.image})")


def lock_held(holder: Holder) -> str:
    return f"the lock that {_name(holder)} took {_when(holder)}"


def announce(line: Holder, history: History, names_container: bool) -> None:
    if history.lock and not history.lines:
        # Saying so helps the operator to notice a lock whose name is misspelt.
        log.info("This is the first use of the lock %s.", printable(history.lock))
    if isinstance(line, Run):
        log.info("Running %s.", where(line, names_container))


def still_running(run: Run, pod: Pod | None) -> str:
    said = f"As far as can be seen, {where(run)} is still running. Let it end first."
    if not (pod and pod.host_name):
        return said
    return (
        f"{said} If its Kubernetes Node no longer answers, switch that machine off, so that the "
        f"command is surely over, and then run: kubectl delete node {shlex.quote(pod.host_name)}"
    )


def killed_after_the_end(line: Holder, result: Result) -> None:
    outcome = "an unknown outcome" if result.outcome in UNKNOWN else f"exit code {result.exit_code}"
    has = "succeeded" if result.outcome is Outcome.SUCCEEDED else f"ended with {outcome}"
    log.warning("The job was killed, but %s has already %s. Recording that.", _name(line), has)


def left_running(line: Holder, error: BaseException) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"{advise(error)} The outcome of {_name(line)} is unknown for now, and it keeps its lock. "
        "Run this step again: it follows the command to its end, and does not start another."
    )


class Messages(NamedTuple):
    """The messages on how a run has ended.

    Some of them give a mark command, which needs cluster_flags to reach the same cluster.
    """

    cluster_flags: tuple[str, ...]

    def exit_code(self, line: Line, result: Result | None = None) -> int:
        """Say how a run or a mark has ended, and return the step's exit code.

        result is how the command ended if this step saw that happen. It is None if the step only
        read the outcome in the record.
        """
        if isinstance(line, Run):
            return self._of_own(line, result) if result else self._of_earlier(line)
        if isinstance(line, Mark):
            how = f"as was marked {_when(line)}: {line.reason.rstrip('.')}"
            say(printable(f"{line.task} already ran for this {line.once_per}, {how}."))
        return 0

    def warn_of_unknown(self, line: Holder, histories: list[History]) -> None:
        if not (unsettled := unsettled_in(histories)):
            return
        unknown = unsettled[-1]
        if not (isinstance(line, Run) and line.answers(unknown)):
            log.warning(
                "A run before this one, started %s, has an unknown outcome: %s. %s",
                _when(unknown),
                UNKNOWN[unknown.outcome],
                self._how_to_mark(unknown),
            )

    def killed(self, line: Holder, is_ours: bool) -> None:
        unless = "" if is_ours else ", unless the step that started it comes back"
        if isinstance(line, Run):
            log.error(
                "The job was killed. Ending %s%s. Its outcome is then unknown. %s",
                where(line),
                unless,
                self._advice(line),
            )

    def stopped_by(self, unknown: Run, lock: str) -> OutcomeUnknown:
        which = f"under the lock {lock}" if lock else f"for another {printable(unknown.once_per)}"
        return OutcomeUnknown(
            f"This step has changed nothing, because the outcome of {_name(unknown)} "
            f"{which} is unknown. {self._story(unknown)}"
        )

    def abandoned(self, run: Run, output: bytes) -> None:
        ending, advice = f"it {run.outcome.value} with exit code {run.exit_code}.", ""
        if run.is_unknown:
            ending, advice = "its outcome is unknown.", f"\n{self._how_to_mark(run)}"
        lines = [printable(line) for line in output.decode(errors="replace").splitlines()[-10:]]
        last_lines = "\n  ".join([" Its last lines:", *lines]) if lines else ""
        log.log(
            logging.INFO if run.outcome is Outcome.SUCCEEDED else logging.WARNING,
            "Nobody was following %s, started %s: %s%s%s",
            where(run),
            _when(run),
            ending,
            last_lines,
            advice,
        )

    def _of_own(self, run: Run, result: Result) -> int:
        if result.outcome is Outcome.KILLED and was_killed():
            log.error("%s", result.cause)
            return KILLED
        if result.exit_code is None or result.outcome in UNKNOWN:
            advice = self._advice(run.ended(result))
            raise OutcomeUnknown(f"{result.cause} The outcome of {run.task} is unknown. {advice}")
        if result.exit_code:
            log.error("%s failed with exit code %d. %s", run.task, result.exit_code, WILL_RUN_AGAIN)
        return result.exit_code

    def _of_earlier(self, run: Run) -> int:
        task, work = _name(run), printable(f"this {run.once_per}")
        if run.outcome is Outcome.SUCCEEDED:
            how = f"in {printable(run.image)} {_when(run)}" if run.id else "long ago"
            say(f"{task} already ran for {work}, {how}.")
            return 0
        if run.outcome is Outcome.FAILED:
            how = f"with exit code {run.exit_code} when it ran {_when(run)}"
            log.error("%s failed %s. %s", task, how, WILL_RUN_AGAIN)
            return run.exit_code or 1
        raise OutcomeUnknown(f"The outcome of {task} for {work} is unknown. {self._story(run)}")

    def _story(self, run: Run) -> str:
        start = f"It started in the pod {printable(run.pod)} {_when(run)}"
        return f"{start}, and {UNKNOWN[run.outcome]}. {self._advice(run)}"

    def _advice(self, run: Run) -> str:
        container = f" (container {run.container})" if run.container else ""
        place = f"the pod {run.pod}{container}"
        also = f", and that it no longer runs in {place}" if run.may_still_run else ""
        return printable(f"Check what it changed{also}. ") + self._how_to_mark(run)

    def _how_to_mark(self, run: Run) -> str:
        mark = partial(self.mark_command, run.workload, {"run": run.id[:8]}, "what you checked")
        return (
            f"If all its work is done:{mark('succeeded')}\n"
            f"If not, this (or force in its step) lets {_name(run)} run again:"
            f"{mark('failed')}"
        )

    def mark_command(self, workload: str, flags: dict[str, str], reason: str, outcome: str) -> str:
        """A mark command, on a line of its own, to add to a message. Blank flags are left out."""
        words = [workload, *self.cluster_flags]
        words += (word for name, value in flags.items() if value for word in (f"--{name}", value))
        return (
            f"\n  kubernetes-workloads mark {printable(shlex.join(words))} "
            f'--outcome {outcome} --reason "{reason}"'
        )


def _name(line: Holder) -> str:
    return printable(line.task if isinstance(line, Run) else line.action)


def _when(line: Line) -> str:
    link = f" ({line.link})" if line.link else ""
    return printable(f"at {line.started} by {line.by}{link}")
