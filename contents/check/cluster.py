"""What the node source's account and the steps' accounts may do in one cluster."""

from dataclasses import replace

from ..auth.listed_by import KEY_PATH, LISTED_BY, ListedBy, SignInMethod
from ..auth.sign_in import for_steps, listed_server, methods_by_cluster, token_in
from ..kube.client import Api, connect
from ..kube.resources import labels_by_name
from ..nodes.attributes import Attributes
from ..settings.project import Project
from ..settings.source import ExecutorSettings, SignInSettings, Source
from ..settings.steps import CheckSettings
from ..source.download import ALL_NAMESPACES, is_wanted
from ..step import roles
from ..step.node import StepNode
from ..step.roles import Account, Role
from ..step.sign_in import method_for
from ..text import as_text
from ..workloads.workload import Workload
from .findings import FAULT, MISSING, NOTE, OK, Finding, Findings, attempt
from .workload import about_workload

Methods = dict[str, SignInMethod]


class Cluster:
    def __init__(
        self, source: Source, name: str, methods: Methods, api: Api, workload: Workload | None
    ) -> None:
        self._source, self._method, self.workload = source, (method := methods[name]), workload
        # Findings name the cluster only if the source has several.
        self._name = name if len(methods) > 1 else ""
        self._own = Account(api)
        self._accounts = {repr((method, token_in(source) if method.url else "")): self._own}
        self._namespaces = list(source.namespace_filter) or [ALL_NAMESPACES]
        self.nodes: list[Attributes] = []

    def nodes_in(self, namespace: str) -> list[Attributes]:
        if self.workload:
            return [node for node in self.nodes if node["default:workload_id"] == self.workload.id]
        return [node for node in self.nodes if namespace in ("", node["default:namespace"])]

    def about_account(self) -> Findings:
        source, account = self._source, self._own
        yield Finding(OK, f"Signed in to {account.api.server} as {account.user}")
        if source.node_details:
            yield from self._missing(account, roles.HOSTS, ALL_NAMESPACES)
        if source.namespace_selector:
            if missing := self._missing(account, roles.NAMESPACES, ALL_NAMESPACES):
                yield from missing
                return
            matching = labels_by_name(account.api, "Namespace", source.namespace_selector)
            self._namespaces = [name for name in matching if is_wanted(name, source)]
        wanted = [roles.PODS]
        if source.include_idle:
            wanted.append(roles.IDLE)
        if source.include_tasks:
            wanted.append(roles.TASKS)
        for role in (*wanted, roles.OWNERS):
            # If the account has the role in the whole cluster, no namespace needs asking about.
            if len(self._namespaces) == 1 or account.lacks(role, ALL_NAMESPACES):
                for namespace in self._namespaces:
                    state = MISSING if role in wanted else NOTE
                    yield from self._missing(account, role, namespace, state)

    def about_steps(self, asked: CheckSettings, project: Project | None) -> Findings:
        workload, key_path = self.workload, as_text(self._source.attributes.get(KEY_PATH))
        usual = ListedBy(for_steps(self._method, self._source), key_path=key_path)
        if workload and self.nodes and not self.nodes_in(""):
            yield from attempt(_about_no_node(workload, asked, project))
        namespaces = [workload.namespace] if workload else self._namespaces
        for namespace in namespaces:
            # With routes, the nodes of one namespace may have several accounts.
            texts = sorted({as_text(node[LISTED_BY]) for node in self.nodes_in(namespace)})
            for listed_by in [*map(ListedBy.decode, texts)] or [usual]:
                for step in asked.steps:
                    yield from attempt(self._about_step(step, namespace, listed_by, project))
        if workload:
            yield from attempt(self._about_workload(workload, asked, listed_by, project))

    def _about_workload(
        self, workload: Workload, asked: CheckSettings, listed_by: ListedBy, project: Project | None
    ) -> Findings:
        own = _settings_of(asked.steps[0], project) if project and asked.steps else self._source
        shells = asked.shell, as_text(self._source.attributes.get("kube-pod-shell"))
        of_executor = (
            getattr(_settings_of("executor", project), "shell", "")
            if project and "executor" in asked.steps
            else ""
        )
        asked = replace(asked, shell=next(filter(None, shells), of_executor))
        yield from about_workload(self._of_node(listed_by, own, project), workload, asked)

    def _about_step(
        self, step: str, namespace: str, listed_by: ListedBy, project: Project | None
    ) -> Findings:
        role, own = roles.STEPS[step], _settings_of(step, project) if project else self._source
        accounts = [self._of_node(listed_by, own, project)]
        if project and _may_name_a_workload(own):
            methods = methods_by_cluster(own, getattr(own, "contexts", ())).values()
            here = (each for each in methods if listed_server(each) == self._own.api.server)
            accounts += (self._account(each, token_in(own) if each.url else "") for each in here)
        for account in accounts:
            if self._source.namespace_selector:
                yield from self._missing(account, roles.NAMESPACES, ALL_NAMESPACES)
            missing, place = self._missing(account, role, namespace), self._place(role, namespace)
            if missing and not namespace and step != "status":
                advice = "Bind their role only where jobs run, and name those namespaces with -n."
                missing = [Finding(MISSING, f"{place}. {advice}")]
            yield from missing or [Finding(OK, f"{place}: allowed for {account.short_name}")]

    def _of_node(self, listed: ListedBy, own: SignInSettings, project: Project | None) -> Account:
        if project and listed.method.url and listed.key_path and isinstance(own, ExecutorSettings):
            own = replace(own, node_token=project.token_for(listed.key_path))
        node = StepNode(Workload("", "", ""), listed, "", "", listed.config_file, listed.key_path)
        return self._account(*method_for(node, own))

    def _account(self, method: SignInMethod, token: str) -> Account:
        if (key := repr((method, token))) not in self._accounts:
            self._accounts[key] = Account(connect(method, token, self._own.api.deadline))
        return self._accounts[key]

    def _missing(
        self, account: Account, role: Role, namespace: str, state: str = MISSING
    ) -> list[Finding]:
        workload = self.workload if role in roles.STEPS.values() else None
        if not (lacking := account.lacks(role, namespace, workload)):
            return []
        flags = ("--context", self._method.context) if self._name else ()
        command = account.binding(role, namespace, *flags)
        return [Finding(state, f"{self._place(role, namespace)}: {lacking}", command)]

    def _place(self, role: Role, namespace: str) -> str:
        place = " of ".join(filter(None, [namespace, self._name])) or "the whole cluster"
        return f"{role.purpose} in {place}"


def _settings_of(step: str, project: Project) -> SignInSettings:
    return project.provider("run" if step == "one-off" else step)


def _may_name_a_workload(own: SignInSettings) -> bool:
    """Whether this is a workflow step with an account of its own, which can do without a node."""
    return bool(own.config_file or own.url) and not isinstance(own, ExecutorSettings)


def _about_no_node(workload: Workload, asked: CheckSettings, project: Project | None) -> Findings:
    settings = [_settings_of(step, project) for step in asked.steps] if project else []
    state = NOTE if all(map(_may_name_a_workload, settings)) else FAULT
    yield Finding(state, f"{workload.id} has no node. Check the source, or turn on include_idle.")
