"""What each part of the plugin must be allowed to do, and whether an account is allowed to.

Nothing here changes the cluster. An access review is sent as a create, but only asks a question.
"""

import shlex
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

from ..deadline import gather
from ..kube.client import Api, retry
from ..kube.errors import NotFound, Resource
from ..text import Json, printable, slug, some
from ..workloads.workload import KINDS, Workload

SERVICE_ACCOUNT = "system:serviceaccount:"
# How many reviews are sent side by side. Each more needs a new connection, which takes longer than
# several reviews on an open one.
AT_ONCE = 4


class Permission(NamedTuple):
    verb: str
    resource: str
    group: str
    name: str


class Role(NamedTuple):
    """A ClusterRole of examples/rbac.yaml, with the rights that a part cannot do without."""

    name: str
    purpose: str
    # Each entry is some verbs and a resource. A word in capitals stands for the resources that suit
    # the workload's kind.
    needs: tuple[str, ...]

    def permissions(self, workload: Workload | None) -> list[Permission]:
        kinds = [workload.traits] if workload else [each for each in KINDS if each.is_built_in]
        own = {
            f"{kind.name}s.{kind.api_version.partition('/')[0]}": kind
            for kind in kinds
            if kind.api_version
        }
        meanings = {
            "WORKLOAD": own,
            "CHANGEABLE": [name for name, kind in own.items() if kind.actions != ("wait",)],
            "ALL_WORKLOADS": () if workload else own,
            "REVISIONS": [f"{each.revisions_in}s.apps" for each in kinds if each.revisions_in],
            "JOBS": ["jobs.batch" for each in kinds if each.runs_jobs],
        }
        found: list[Permission] = []
        for *verbs, word in map(str.split, self.needs):
            for resource in meanings.get(word, [word]):
                plural, _, group = resource.lower().partition(".")
                name = workload.name if workload and resource in own else ""
                found += (Permission(verb, plural, group, name) for verb in verbs)
        return list(dict.fromkeys(found))


_LEASES = "leases.coordination.k8s.io"
_READING = ("list pods", "get WORKLOAD", "list REVISIONS")
_RECORDING = (*_READING, f"get list create update {_LEASES}")
# A WebSocket opens with a GET, and from Kubernetes 1.35 needs "create" as well. So exec needs both
# verbs.
_EXEC = ("list pods", "get create pods/exec")
_MAKING_PODS = ("watch create delete pods", "get create pods/attach", "get pods/log")
STEPS = {
    "executor": Role("rundeck-run-steps", "Commands and copies", _EXEC),
    "run": Role("rundeck-run-once", "Runs in a running pod", (*_RECORDING, *_EXEC)),
    "one-off": Role("rundeck-one-off", "One-off pods", (*_RECORDING, *_MAKING_PODS)),
    "rollout": Role("rundeck-rollout", "Rollouts", (*_RECORDING, "patch CHANGEABLE", "list JOBS")),
    "logs": Role("rundeck-logs", "Logs", ("list pods", "get pods/log")),
    "fetch": Role("rundeck-run-steps", "Fetching files", _EXEC),
    "status": Role(
        "rundeck-status", "Task states", (*_READING, "list ALL_WORKLOADS", f"list {_LEASES}")
    ),
}
PODS = Role("rundeck-list-pods", "Listing pods", ("list pods",))
NAMESPACES = Role("rundeck-list-namespaces", "Listing namespaces", ("list namespaces",))
HOSTS = Role("rundeck-list-nodes", "Listing Kubernetes Nodes", ("list nodes",))
IDLE = Role("rundeck-read-workloads", "Listing idle workloads", ("list ALL_WORKLOADS",))
TASKS = STEPS["status"]._replace(purpose="Listing task states")
WORKLOAD = Role(IDLE.name, "Reading a workload", ("get WORKLOAD",))
# The node source works without this role, but then has to guess a Deployment's newest revision.
OWNERS = Role(IDLE.name, "Knowing the newest revision", ("list replicasets.apps", "list JOBS"))


class Account:
    """The account that we are signed in as. A blank namespace stands for the whole cluster."""

    def __init__(self, api: Api) -> None:
        self.api, self._rules, self._asked = api, cache(self._rules_in), cache(self._ask)

    @cached_property
    def user(self) -> str:
        """The account's name.

        Before Kubernetes 1.28 the cluster does not tell it, and it is USER.
        """
        with suppress(NotFound):
            return printable(self._review("authentication", "", {})["userInfo"]["username"])
        return "USER"

    @property
    def short_name(self) -> str:
        return self.user.removeprefix(SERVICE_ACCOUNT)

    def lacks(self, role: Role, namespace: str, workload: Workload | None = None) -> str:
        """The permissions of the role that the account lacks, as part of a sentence, or a blank."""
        needed = role.permissions(workload)
        if namespace and (rules := self._rules(namespace)) is not None:
            answers = [any(_grants(rule, each) for rule in rules) for each in needed]
        else:
            tasks = {repr(each): partial(self._asked, each, namespace) for each in needed}
            answers = gather(tasks, self.api.deadline, AT_ONCE)
        lacking = (each for each, may in zip(needed, answers, strict=True) if not may)
        listed = some([f"{each.verb} {each.resource}" for each in lacking], 3)
        return listed and f"the account may not {listed}"

    def binding(self, role: Role, namespace: str, *cluster_flags: str) -> str:
        """The command that gives this account the role."""
        user, own, name = self.user, self.short_name, role.name
        if own != "rundeck:rundeck":
            # Another account's binding may already have the role's plain name.
            name += f"-{slug(own, 100)}"
        kind = f"-n {namespace} create rolebinding" if namespace else "create clusterrolebinding"
        who = ["--user" if own == user else "--serviceaccount", own]
        return shlex.join(
            ["kubectl", *cluster_flags, *kind.split(), name, "--clusterrole", role.name, *who]
        )

    def _rules_in(self, namespace: str) -> list[Json] | None:
        """The account's rules in a namespace, from a single request.

        None means that they are incomplete, as when a webhook also decides what is allowed.
        """
        status = self._review("authorization", "Rules", {"namespace": namespace})
        return None if status.get("incomplete") else status.get("resourceRules") or []

    def _ask(self, permission: Permission, namespace: str) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        given = {"resource": resource, "subresource": subresource, "namespace": namespace}
        spec = {"resourceAttributes": permission._asdict() | given}
        return bool(self._review("authorization", "Access", spec).get("allowed"))

    def _review(self, group: str, about: str, spec: Json) -> Json:
        resource = Resource(f"{group}.k8s.io/v1", f"SelfSubject{about}Review")
        body = {"apiVersion": resource.api_version, "kind": resource.kind}
        question = partial(self.api.create, resource, body | ({"spec": spec} if spec else {}))
        return retry(question, self.api.deadline).get("status") or {}


def _grants(rule: Json, permission: Permission) -> bool:
    verb, resource, group, name = permission
    any_parent = f"*/{resource.partition('/')[2]}"
    wanted = {"verbs": {verb}, "apiGroups": {group}, "resources": {resource, any_parent}}
    is_named = name in (rule.get("resourceNames") or [name])
    return is_named and all({"*", *wanted[key]} & set(rule.get(key) or ()) for key in wanted)
