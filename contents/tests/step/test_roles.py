"""examples/rbac.yaml and the docs give what each part declares."""

import re

import pytest
import yaml

from contents.step import roles
from contents.workloads.workload import KINDS, Workload

from ..scripts import ROOT

DECLARED = [*roles.STEPS.values(), *(a for a in vars(roles).values() if isinstance(a, roles.Role))]
RULES = {
    each["metadata"]["name"]: each["rules"]
    for each in yaml.safe_load_all((ROOT / "examples/rbac.yaml").read_text())
    if each["kind"] == "ClusterRole"
}
EXPLAINING = {("list", "events", ""), ("get", "pods/log", "")}
# What a role has beyond its needs.
BEYOND = {
    "rundeck-run-once": EXPLAINING,
    "rundeck-one-off": {("list", "events", "")},
    # Only an undo that a StatefulSet's broken pod holds up deletes one.
    "rundeck-rollout": EXPLAINING | {("delete", "pods", "")},
    "rundeck-status": {("list", "rollouts", "argoproj.io")},
}


@pytest.mark.parametrize("name", RULES)
def test_a_role_has_what_its_parts_need_and_nothing_else(name):
    granted = {
        (verb, resource, group)
        for rule in RULES[name]
        for verb in rule["verbs"]
        for resource in rule["resources"]
        for group in rule["apiGroups"]
    }
    workloads = [None, *(Workload("prod", kind.name, "web") for kind in KINDS)]
    own = [role for role in DECLARED if role.name == name]
    needed = {each[:3] for role in own for it in workloads for each in role.permissions(it)}
    assert needed <= granted
    assert granted - needed == BEYOND.get(name, set())


def test_the_docs_name_each_role_beside_what_check_calls_its_step():
    rows = re.findall(
        r"(?m)^\| (.*) \| `(rundeck-.*?)` \|", (ROOT / "docs/security.md").read_text()
    )
    assert {name for _, name in rows} == set(RULES) == {role.name for role in DECLARED}
    documented = {step: name for part, name in rows for step in re.findall("`(.*?)`", part)}
    assert {step: role.name for step, role in roles.STEPS.items()}.items() <= documented.items()
