"""How a workflow step begins: it reads its settings, finds its workload, and signs in."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..auth.listed_by import UNLOADABLE, SignInMethod
from ..auth.sign_in import default_namespace, methods_by_cluster, token_in
from ..cli.flags import step_flags
from ..cli.output import STDERR, STDOUT, reported_as_step, say_data, show_debug
from ..deadline import Deadline
from ..errors import BadSetting, NothingRan
from ..kube.client import Api, connect
from ..kube.owners import with_owners
from ..kube.resources import find_pod
from ..settings.reading import read_settings
from ..settings.steps import StepSettings
from ..text import fingerprint
from ..workloads.controller import Controller
from ..workloads.workload import Workload, containers_named
from .live_workload import LiveWorkload
from .node import RememberedPod, StepNode, node_for_workload, read_node
from .sign_in import method_for
from .waiting import Waiter

Settings = TypeVar("Settings", bound=StepSettings)

ENTRY_SECONDS = 60
UNSET_OPTION = re.compile(
    r"\$\{(option|secureOption|job|node|data|globals|export|result)\.[^{}\s]+\}"
)


@dataclass(frozen=True)
class WorkloadAccess:
    """What a step acts on, the way to its cluster, and the time that it has."""

    node: StepNode
    waiter: Waiter
    in_terminal: bool
    prints_data: bool
    # The flags that a command in a terminal needs to reach the same cluster, such as --context.
    cluster_flags: tuple[str, ...] = ()
    # The pod that the node names, or that an earlier step of this execution entered for it.
    pod: str = ""

    @property
    def api(self) -> Api:
        return self.waiter.api

    @property
    def node_id(self) -> str:
        """A fingerprint that tells this step's node from the execution's other nodes."""
        name = os.environ.get("RD_NODE_NAME", "")
        return fingerprint(name, self.node.pod, self.node.container, length=8)

    def live(self, known: Controller | None = None) -> LiveWorkload:
        return LiveWorkload(self.api, self.node, known)

    def report(self, **values: object) -> None:
        if self.prints_data:
            say_data(**values)


def run_workload_step(
    kind: type[Settings],
    step: Callable[[Settings, WorkloadAccess], int],
    arguments: list[str],
    preface: str = "Nothing ran. ",
) -> int:
    def sign_in_and_run(settings: Settings) -> int:
        return step(settings, access_for(settings, in_terminal=bool(arguments)))

    return run_step(kind, sign_in_and_run, arguments, preface)


def run_step(
    kind: type[Settings], step: Callable[[Settings], int], arguments: list[str], preface: str
) -> int:
    """Read a step's settings and run it.

    Under Rundeck there are no arguments. In a terminal, they are the command's name and its flags.
    """

    def read_and_run() -> int:
        flags = step_flags(kind, arguments) if arguments else _without_unset_options()
        settings = read_settings(kind, os.environ, flags)
        show_debug(settings.debug)
        if getattr(settings, "shell", None) == "" and not settings.workload:
            # Rundeck makes the node's kube-pod-shell attribute the executor's shell setting. For a
            # workflow step it does not, so the step reads the attribute itself.
            shell = os.environ.get("RD_NODE_KUBE_POD_SHELL", "").strip()
            of_node: dict[str, Any] = {"shell": shell}
            settings = replace(settings, **of_node)
        return step(settings)

    # Under Rundeck, progress goes to stdout, because each line of stderr is shown as an error.
    return reported_as_step(read_and_run, preface, STDERR if arguments else STDOUT)


def _without_unset_options() -> dict[str, str]:
    """Remove each ${option.x} that Rundeck 6.1 has left in these settings because it is not set.

    Other versions of Rundeck replace it by nothing, and jobs rely on that.
    """
    return {
        name: UNSET_OPTION.sub("", os.environ.get(f"RD_CONFIG_{name.upper()}", ""))
        for name in ("command", "variables", "input")
    }


def access_for(settings: StepSettings, *, in_terminal: bool) -> WorkloadAccess:
    if not (settings.workload or in_terminal):
        return _access_by_node(settings)
    if not settings.workload:
        raise BadSetting("Name the workload, such as prod/deployment/billing.")
    if not (settings.workload.namespace or in_terminal):
        raise BadSetting("workload: a job must name it in full, as NAMESPACE/KIND/NAME.")
    method = _own_method(settings, in_terminal)
    api = connect(method, token_in(settings), Deadline(ENTRY_SECONDS))
    workload = with_namespace(settings.workload, method)
    flags = ("--kubeconfig", settings.config_file) if in_terminal and settings.config_file else ()
    return WorkloadAccess(
        node_for_workload(workload),
        Waiter(api, workload, settings.timeout),
        in_terminal,
        settings.print_data,
        (*flags, "--context", method.context) if settings.contexts else flags,
    )


def with_namespace(workload: Workload, method: SignInMethod) -> Workload:
    return workload._replace(namespace=workload.namespace or default_namespace(method))


def _access_by_node(settings: StepSettings) -> WorkloadAccess:
    listed = read_node(os.environ)
    node, namespace = listed.ungrouped(), listed.workload.namespace
    method, token = method_for(node, settings)
    api = connect(method, token, Deadline(ENTRY_SECONDS))
    if not (node.workload.kind and node.workload.name):
        # A node of the official plugin names only its pod.
        if not (found := find_pod(api, namespace, node.pod)):
            raise NothingRan(f"The pod {namespace}/{node.pod} is gone. Refresh the nodes.")
        [main] = containers_named(with_owners(api, [found]), "")
        node = node._replace(workload=main.workload, app=main.app)
    waiter = Waiter(api, node.workload, settings.timeout)
    LiveWorkload(waiter.api, node).check_route_of_workload()
    pod = RememberedPod(os.environ, listed).recall() if listed.stands_for_workload else listed.pod
    flags = ("--context", method.context) if node.config_file == UNLOADABLE else ()
    return WorkloadAccess(node, waiter, False, settings.print_data, flags, pod)


def _own_method(settings: StepSettings, in_terminal: bool) -> SignInMethod:
    # A job may not fall back on the Rundeck server's own kubeconfig or service account. With those,
    # it could reach workloads whose nodes Rundeck's ACLs keep from it.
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
