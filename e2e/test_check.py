"""check, beside what the steps really may do."""

import json
import shlex

import pytest

from contents.step.roles import STEPS
from contents.tests.scripts import EXECUTOR, command_line, run_program, step_environment

from .kube import BASH, MARKS, NO_SHELL, eventually
from .steps import nodes_of, terminal

ROLES = sorted({role.name.removeprefix("rundeck-") for role in STEPS.values()})


@pytest.fixture(scope="module")
def shop(module_namespace):
    shop = module_namespace()
    shop.start(shop.workload("web", 1, image=BASH), shop.workload("bare", 1, image=NO_SHELL))
    return shop


def as_flags(account):
    return [word for key in account for word in (f"--{key.replace('_', '-')}", str(account[key]))]


def check(shop, account, *words):
    run = terminal(shop, "check", "-n", shop.name, *words, *as_flags(account))
    assert account["token"] not in run.stdout + run.stderr
    return run


def test_following_what_check_prints_is_enough_and_check_makes_nothing(new_namespace):
    shop = new_namespace()
    shop.start(shop.workload("web", 1))
    account, asked = shop.account("new", "list-pods"), ("deploy/web", "--steps", "one-off,rollout")
    eventually(lambda: check(shop, account).code == 0)
    one_off = ("run", f"{shop.name}/deploy/web", "--task", "a", "--place", "one-off")
    dry_run = terminal(shop, *one_off, "--dry-run", *as_flags(account), "--", "true")
    dry_run.assert_failed(255, "The role rundeck-one-off is missing")

    first = check(shop, account, *asked)
    commands = [line.strip() for line in first.stdout.splitlines() if line.startswith(" ")]
    assert first.code == 1
    assert first.stdout.count("missing ") == 2
    assert dry_run.stderr.splitlines()[-1].strip() in commands
    for command in commands:
        shop.cluster.kubectl(*shlex.split(command)[1:])
    eventually(lambda: check(shop, account, *asked).code == 0)
    assert shop.get("leases")["items"] == []
    assert len(shop.pods()) == 1
    assert "-pull-" not in shop.kubectl("get", "events")
    assert terminal(shop, *one_off, *as_flags(account), "--", f"echo ran >>{MARKS}").code == 0
    assert shop.marks() == ["ran"]


@pytest.mark.xdist_group("check")
@pytest.mark.parametrize("how", ["only", "without"])
@pytest.mark.parametrize("role", ROLES)
def test_check_passes_exactly_when_the_step_is_allowed(shop, how, role, tmp_path):
    name = f"{how}-{role}"
    account = shop.account(name, *(each for each in ROLES if (each == role) == (how == "only")))
    eventually(lambda: check(shop, account).code == 0)
    [node] = nodes_of(shop, "web", config_file=None, **account)
    environment = step_environment(node, account, RD_EXEC_COMMAND="true")

    def works(command, *words):
        run = terminal(shop, command, f"{shop.name}/deploy/web", *as_flags(account), *words)
        assert run.code == 0 or "Forbidden" in run.stderr, run.stderr
        return run.code == 0

    allowed = {
        "executor": run_program(command_line(EXECUTOR), environment).code == 0,
        "run": works("run", "--task", f"a-{name}", "--", "true"),
        "one-off": works("run", "--task", f"b-{name}", "--place", "one-off", "--", "true"),
        "rollout": works("rollout", "--action", "scale", "--replicas", "1"),
        "logs": works("logs"),
        "fetch": works("fetch", "--path", MARKS, "--destination", tmp_path),
        "status": works("status"),
    }
    passes = {step: check(shop, account, "deploy/web", "--steps", step).code == 0 for step in STEPS}
    assert passes == allowed


@pytest.mark.xdist_group("check")
def test_a_workload_adds_its_shell_and_labels(shop):
    account = shop.account("all", *ROLES)
    shop.label("deploy/web", task="migrate")
    eventually(lambda: check(shop, account, "deploy/web", "--steps", "run").code == 0)
    said = [
        each["text"] for each in json.loads(check(shop, account, "deploy/web", "-o", "json").stdout)
    ]
    web = f"{shop.name}/deployment/web"
    assert f"{web}: its main container is app, which has bash and can write to /dev/shm" in said
    assert f"{web}: its labels name no lock and the task migrate" in said
    bare = check(shop, account, "deploy/bare", "--steps", "run")
    assert bare.code == 1
    assert "fault    There is no shell" in bare.stdout
    assert check(shop, account, "deploy/bare", "--steps", "run", "--shell", "none").code == 0
