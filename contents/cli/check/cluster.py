"""What the node source's account and the steps' accounts may do in one cluster."""

from dataclasses import replace

from ...auth.listed_by import KEY_PATH, LISTED_BY, ListedBy, SignInMethod
from ...auth.sign_in import for_steps, method_for, token_in
from ...kube.client import Api, connect
from ...kube.resources import labels_by_name
from ...settings.project import InKeyStorage, Project
from ...settings.source import ExecutorSettings, SignInSettings, Source
from ...settings.steps import CheckSettings
from ...source.attributes import Attributes
from ...source.download import ALL_NAMESPACES, is_wanted
from ...step import roles
from ...step.node import StepNode
from ...step.roles import Account, Role
from ...text import as_text
from ...workload import Workload
from .findings import MISSING, NOTE, OK, Finding, Findings, attempt
from .workload import about_workload


class Cluster:
    def __init__(
        self, source: Source, name: str, method: SignInMethod, api: Api, workload: Workload | None
    ) -> None:
        self._source, self._name, self._method, self.workload = source, name, method, workload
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
        yield _signed_in(account)
        if source.node_details:
            yield from self._missing(account, roles.HOSTS, ALL_NAMESPACES)
        if source.namespace_selector:
            if missing := self._missing(account, roles.NAMESPACES, ALL_NAMESPACES):
                yield from missing
                return
            matching = labels_by_name(account.api, "Namespace", source.namespace_selector)
            self._namespaces = [name for name in matching if is_wanted(name, source)]
        wanted = [roles.PODS, *[roles.IDLE] * source.include_idle]
        wanted += [roles.TASKS] * source.include_tasks
        for role in (*wanted, roles.OWNERS):
            # One question may settle it for many namespaces.
            if len(self._namespaces) == 1 or account.lacks(role, ALL_NAMESPACES):
                state = MISSING if role in wanted else NOTE
                for namespace in self._namespaces:
                    yield from (
                        a._replace(state=state) for a in self._missing(account, role, namespace)
                    )

    def about_steps(self, asked: CheckSettings, project: Project | None) -> Findings:
        workload, key_path = self.workload, as_text(self._source.attributes.get(KEY_PATH))
        usual = ListedBy(for_steps(self._method, self._source), key_path=key_path)
        if workload and self.nodes and not self.nodes_in(""):
            yield Finding(NOTE, f"{workload.id} has no node, so no filter can select it")
        for namespace in [workload.namespace] if workload else self._namespaces:
            # With routes, the nodes of one namespace may have several accounts.
            texts = sorted({as_text(node[LISTED_BY]) for node in self.nodes_in(namespace)})
            for listed_by in [*map(ListedBy.decode, texts)] or [usual]:
                for step in asked.steps:
                    yield from attempt(self._about_step(step, namespace, listed_by, project))
        if workload:
            yield from attempt(self._about_workload(workload, asked, listed_by))

    def _about_workload(self, it: Workload, asked: CheckSettings, listed_by: ListedBy) -> Findings:
        account = self._own if listed_by.method.url else self._account(listed_by, self._source)
        yield from about_workload(account, it, asked)

    def _about_step(
        self, step: str, namespace: str, listed_by: ListedBy, project: Project | None
    ) -> Findings:
        role, settings = roles.STEPS[step], self._source
        try:
            own = _settings_of(step, listed_by, project) if project else None
        except InKeyStorage as secret:
            yield Finding(NOTE, f"{role.purpose}: not checked. {secret}")
            return
        if (account := self._account(listed_by, own or settings)) is not self._own:
            yield _signed_in(account)
        if settings.namespace_selector:
            yield from self._missing(account, roles.NAMESPACES, ALL_NAMESPACES)
        missing, place = self._missing(account, role, namespace), self._place(role, namespace)
        if missing and not namespace and step != "status":
            advice = "Bind their role only where jobs run, and name those namespaces with -n."
            missing = [Finding(MISSING, f"{place}. {advice}")]
        yield from missing or [Finding(OK, f"{place}: allowed")]

    def _account(self, listed_by: ListedBy, own: SignInSettings) -> Account:
        paths = listed_by.config_file, listed_by.key_path
        node = StepNode(Workload("", "", ""), listed_by, config_file=paths[0], key_path=paths[1])
        if (key := repr(way := method_for(node, own))) not in self._accounts:
            self._accounts[key] = Account(connect(*way, self._own.api.deadline))
        return self._accounts[key]

    def _missing(self, account: Account, role: Role, namespace: str) -> list[Finding]:
        workload = self.workload if role in roles.STEPS.values() else None
        if not (lacking := account.lacks(role, namespace, workload)):
            return []
        flags = ("--context", self._method.context) if self._source.contexts else ()
        command = account.binding(role, namespace, *flags)
        return [Finding(MISSING, f"{self._place(role, namespace)}: {lacking}", command)]

    def _place(self, role: Role, namespace: str) -> str:
        cluster = self._name if self._source.contexts else ""
        place = " of ".join(filter(None, [namespace, cluster])) or "the whole cluster"
        return f"{role.purpose} in {place}"


def _signed_in(account: Account) -> Finding:
    return Finding(
        OK, f"Signed in to {account.api.server}" + f" as {account.user}" * bool(account.user)
    )


def _settings_of(step: str, listed_by: ListedBy, project: Project) -> SignInSettings | None:
    """A source cannot hand its token on, so in a project each step needs one of its own."""
    if not (url := listed_by.method.url):
        return None
    own = project.provider("run" if step == "one-off" else step)
    if listed_by.key_path and isinstance(own, ExecutorSettings):
        return replace(own, node_token=project.token_for(url, listed_by.key_path))
    return own
