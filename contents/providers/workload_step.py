"""What the steps that act on a workload share: their settings, their workload, and signing in."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from ..api.client import Api
from ..auth.node_method import method_for
from ..auth.source_method import methods_by_cluster, token_in
from ..cluster.connect import connect
from ..cluster.pods import find_pod
from ..deadline import Deadline
from ..errors import BadSetting, NothingRan
from ..origin import SignInMethod
from ..settings import read_settings
from ..step_settings import WorkloadStep
from ..target import Target, read_target, target_of_workload
from ..workload import workload_of
from .entering import ENTRY_SECONDS
from .flags import step_flags
from .live_workload import LiveWorkload
from .remembered_pod import RememberedPod
from .report import reported_as_step, show_debug

Settings = TypeVar("Settings", bound=WorkloadStep)


class Subject(NamedTuple):
    """What a step acts on, and the way to its cluster."""

    target: Target
    signed_in: Api
    in_terminal: bool
    # The pod that the node names, or that an earlier step of this execution entered for it.
    pod: str = ""

    @property
    def api(self) -> Api:
        """A step may last for days, so each look at the cluster gets a time limit of its own."""
        return self.signed_in.within(ENTRY_SECONDS)

    def live(self) -> LiveWorkload:
        return LiveWorkload(self.api, self.target)


def run_workload_step(
    kind: type[Settings],
    step: Callable[[Settings, Subject], int],
    arguments: list[str],
    preface: str = "Nothing ran. ",
) -> int:
    """Rundeck gives no arguments. A terminal gives the command's name and its flags."""

    def sign_in_and_run() -> int:
        settings = read_settings(kind, os.environ, step_flags(kind, arguments) if arguments else {})
        show_debug(settings.debug)
        if getattr(settings, "shell", None) == "" and not settings.workload:
            # Rundeck hands this attribute to the executor, but not to a workflow step.
            of_node: dict[str, Any] = {
                "shell": os.environ.get("RD_NODE_KUBE_POD_SHELL", "").strip()
            }
            settings = replace(settings, **of_node)
        return step(settings, _subject(settings, in_terminal=bool(arguments)))

    return reported_as_step(sign_in_and_run, preface)


def _subject(settings: WorkloadStep, *, in_terminal: bool) -> Subject:
    deadline = Deadline(ENTRY_SECONDS)
    if settings.workload:
        api = connect(_own_method(settings, in_terminal), token_in(settings), deadline)
        return Subject(target_of_workload(settings.workload), api, in_terminal)
    if in_terminal:
        raise BadSetting("Name the workload, such as prod/deployment/billing.")

    node = read_target(os.environ)
    target = node.ungrouped()
    api, (namespace, kind, name) = connect(*method_for(target, settings), deadline), target.workload
    if not (kind and name):
        # A node of the official plugin names only its pod.
        if not (pod := find_pod(api, namespace, target.pod)):
            raise NothingRan(f"The pod {namespace}/{target.pod} is gone. Refresh the nodes.")
        target = target._replace(workload=workload_of(pod))
    LiveWorkload(api, target).check_route_of_workload()
    own_pod = RememberedPod(os.environ, node).recall() if node.stands_for_workload else node.pod
    return Subject(target, api, in_terminal, own_pod or "")


def _own_method(settings: WorkloadStep, in_terminal: bool) -> SignInMethod:
    # The server's own kubeconfig or service account would let a job reach past Rundeck's ACLs.
    if not (in_terminal or settings.config_file or settings.url):
        raise BadSetting(
            "workload: this needs config_file, or url and a token, in the project's settings "
            "for this step (project.plugin.WorkflowNodeStep.<step>.config_file). "
            "Or clear it, and let the job's filter select a node of the workload."
        )
    methods = methods_by_cluster(settings, settings.contexts)
    if len(methods) > 1:
        raise BadSetting(
            f"contexts: a step acts on one cluster. Choose from: {', '.join(methods)}."
        )
    return methods.popitem()[1]
