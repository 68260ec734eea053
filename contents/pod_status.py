"""The word under STATUS in kubectl get pods, by the rules of Kubernetes 1.34."""

from .schema import Message


def pod_status(pod: Message, met_conditions: set[str]) -> str:
    status = pod.status
    if pod.metadata.HasField("deletionTimestamp"):
        if status.reason == "NodeLost":
            return "Unknown"
        if status.phase not in ("Succeeded", "Failed"):
            return "Terminating"
    word: str = status.reason or status.phase
    if "PodScheduled" not in met_conditions and _is_gated(status):
        word = "SchedulingGated"
    if status.initContainerStatuses and (starting := _of_init_containers(pod)):
        word = f"Init:{starting}"
        if "Initialized" not in met_conditions:
            return word
    return _of_containers(status.containerStatuses, word, is_ready="Ready" in met_conditions)


def _is_gated(status: Message) -> bool:
    return any((c.type, c.reason) == ("PodScheduled", "SchedulingGated") for c in status.conditions)


def _of_init_containers(pod: Message) -> str | None:
    declared = pod.spec.initContainers
    sidecars = [each.name for each in declared if each.restartPolicy == "Always"]
    for done, report in enumerate(pod.status.initContainerStatuses):
        state = report.state
        has_ended = state.HasField("terminated")
        if (has_ended and not state.terminated.exitCode) or (
            report.name in sidecars and report.started
        ):
            continue
        if has_ended:
            return _of_ending(state.terminated)
        if state.waiting.reason not in ("", "PodInitializing"):
            return str(state.waiting.reason)
        return f"{done}/{len(declared)}"
    return None


def _of_containers(reports: list[Message], otherwise: str, *, is_ready: bool) -> str:
    """The first container that has something to say speaks for the pod."""
    word, one_runs = "", False
    for report in reports:
        state = report.state
        if state.HasField("waiting"):
            word = word or state.waiting.reason
        elif state.HasField("terminated"):
            word = word or _of_ending(state.terminated)
        elif report.ready and state.HasField("running"):
            one_runs = True
    if (word := word or otherwise) == "Completed" and one_runs:
        return "Running" if is_ready else "NotReady"
    return word


def _of_ending(ending: Message) -> str:
    number = f"Signal:{ending.signal}" if ending.signal else f"ExitCode:{ending.exitCode}"
    return ending.reason or number
