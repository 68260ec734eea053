"""The check command. e2e/test_check.py compares its answers with what the steps may do."""

import json
import sys
from pathlib import Path

import pytest

from contents.check.command import main as check

from ..controllers import deploy, label

WEB = ("check", "-n", "prod", "deploy/web")
ALL = ("--steps", "executor,run,one-off,rollout,logs,fetch,status")


def failures(run):
    lines = [line[9:] for line in run.stdout.splitlines() if line.startswith(("fault", "missing"))]
    assert run.code == bool(lines)
    assert run.stderr == ""
    assert "s3cret" not in run.stdout
    return lines


@pytest.fixture
def of_project(terminal, tmp_path):
    def run(*words, text="", **settings):
        lines = [f"resources.source.1.config.{key}={value}" for key, value in settings.items()]
        lines += ["resources.source.1.type=kubernetes-workloads", text]
        (tmp_path / "project").write_text("\n".join(lines))
        return terminal(check, "check", "--project", str(tmp_path / "project"), *words)

    return run


def test_all_is_well_and_nothing_is_changed(terminal, live):
    run = terminal(check, *WEB, *ALL)
    assert failures(run) == []
    assert f"Signed in to {live.url} as system:serviceaccount:rundeck:rundeck\n" in run.stdout
    assert "The node source lists 3 nodes\n" in run.stdout
    assert "its main container is app, which has bash and can write to /dev/shm\n" in run.stdout
    assert live.writes == []
    assert list(live.folder.iterdir()) == []


@pytest.mark.parametrize(
    ("user", "binding"),
    [
        (
            "system:serviceaccount:rundeck:rundeck",
            "rundeck-run-steps {} --serviceaccount rundeck:rundeck",
        ),
        ("system:serviceaccount:ops:rd", "rundeck-run-steps-ops-rd {} --serviceaccount ops:rd"),
        ("ada $(id)", "rundeck-run-steps-ada-id {} --user 'ada $(id)'"),
    ],
)
def test_a_missing_role_is_bound_once_by_the_printed_command(terminal, live, user, binding):
    live.forbidden, live.user = {"create pods/exec"}, user
    run = terminal(check, *WEB, "--steps", "executor,", "--steps", "fetch")
    assert len(failures(run)) == 2
    words = binding.format("--clusterrole rundeck-run-steps")
    assert run.stdout.count(f"\n         kubectl -n prod create rolebinding {words}\n") == 1
    as_json = json.loads(terminal(check, *WEB, "--steps", "fetch", "-o", "json").stdout)
    assert [each["command"] for each in as_json if each["state"] == "missing"] == [
        f"kubectl -n prod create rolebinding {words}"
    ]


@pytest.mark.parametrize(
    ("flag", "forbidden", "role"),
    [
        ("--running", "list pods", "list-pods"),
        ("--node-details", "list nodes", "list-nodes"),
        ("--namespace-selector=a=b", "list namespaces", "list-namespaces"),
        ("--include-idle", "list cronjobs", "read-workloads"),
        ("--include-tasks", "list leases", "status"),
    ],
)
def test_each_setting_brings_its_permission(terminal, live, flag, forbidden, role):
    live.forbidden = {forbidden}
    [missing] = failures(run := terminal(check, "check", flag))
    assert f"may not {forbidden}" in missing
    assert f"kubectl create clusterrolebinding rundeck-{role} " in run.stdout


def rule(verbs, resources, group="", **more):
    return {"verbs": verbs.split(), "resources": resources.split(), "apiGroups": [group], **more}


# All that a rollout needs, but for the right to change its workload.
WATCHING = [rule("get list create update", "*", "*")]


@pytest.mark.parametrize(
    ("granting", "may_patch"),
    [
        (rule("patch", "deployments", "apps"), True),
        (rule("*", "deployments", "apps"), True),
        (rule("patch", "*", "apps"), True),
        (rule("patch", "deployments", "*"), True),
        (rule("patch", "deployments", "apps", resourceNames=["api", "web"]), True),
        (rule("patch", "deployments", "apps", resourceNames=["api", "web-2"]), False),
        (rule("delete", "deployments", "apps"), False),
        (rule("patch", "statefulsets deployments/scale", "apps"), False),
        (rule("patch", "*/scale", "apps"), False),
        (rule("patch", "deployments", "batch"), False),
        ({"verbs": ["patch"]}, False),
    ],
)
def test_a_rule_grants_only_what_all_its_fields_match(terminal, live, granting, may_patch):
    live.rules = [*WATCHING, granting]
    lacking = "Rollouts in prod: the account may not patch deployments. To mend it:"
    found = failures(terminal(check, *WEB, "--steps", "rollout"))
    assert found == ([] if may_patch else [lacking])


def test_a_rule_for_one_name_does_not_cover_the_namespace_or_a_list(terminal, live):
    live.rules = [*WATCHING, rule("patch", "*", "*", resourceNames=["web"])]
    [missing] = failures(terminal(check, "check", "-n", "prod", "--steps", "rollout"))
    assert "may not patch deployments" in missing
    live.rules = [rule("list", "pods", resourceNames=["web"])]
    [missing] = failures(terminal(check, *WEB))
    assert "may not list pods" in missing


def test_a_workloads_name_in_a_rule_about_pods_does_not_cover_its_pods(terminal, live):
    live.rules = [rule("list", "*", "*"), rule("get create", "pods/exec", resourceNames=["web"])]
    [missing] = failures(terminal(check, *WEB, "--steps", "executor"))
    assert "may not get pods/exec" in missing


@pytest.mark.parametrize(
    ("resources", "may_exec"),
    [("pods/exec", True), ("*/exec", True), ("*", True), ("pods", False), ("*/attach", False)],
)
def test_a_subresource_needs_a_rule_of_its_own(terminal, live, resources, may_exec):
    live.rules = [rule("list", "*", "*"), rule("get create", resources)]
    found = failures(terminal(check, "check", "-n", "prod", "--steps", "executor"))
    assert len(found) == (0 if may_exec else 1), found


@pytest.mark.parametrize("forbidden", [set(), {"create pods/exec"}])
def test_if_a_webhook_has_a_say_each_permission_is_asked_about(terminal, live, forbidden):
    live.has_a_webhook, live.rules, live.forbidden = True, [], forbidden
    found = failures(terminal(check, *WEB, "--steps", "executor"))
    assert len(found) == len(forbidden), found


def test_it_never_advises_a_steps_role_for_the_whole_cluster(terminal, live):
    live.forbidden = {"create pods"}
    run = terminal(check, "check", "--steps", "one-off")
    assert "name those namespaces with -n" in failures(run)[0]
    assert "kubectl" not in run.stdout


def test_only_the_workloads_own_kind_counts(terminal, live):
    live.forbidden = {"patch statefulsets"}
    assert failures(terminal(check, *WEB, "--steps", "rollout")) == []
    assert failures(terminal(check, "check", "-n", "prod", "--steps", "rollout"))


def test_a_warning_of_the_source_and_an_empty_list_are_faults(terminal, live):
    [fault] = failures(terminal(check, "check", "--mapping", "a.selector=imag"))
    assert "Did you mean default:image?" in fault
    assert "lists no nodes" in failures(terminal(check, "check", "-l", "a=b"))[0]


def test_labels_and_the_images_tag(terminal, live, web_deployment):
    web_deployment["spec"]["template"]["metadata"]["labels"]["kubernetes-workloads/lock"] = "db"
    assert "its pod label" in failures(run := terminal(check, *WEB))[0]
    assert "kubectl -n prod label deployment/web kubernetes-workloads/lock=db\n" in run.stdout
    label(live, "web", lock="db", tasks="migrate")
    assert (
        "label kubernetes-workloads/tasks counts for nothing" in failures(terminal(check, *WEB))[0]
    )
    label(live, "web", task="migrate")
    assert "name the lock db and the task migrate\n" in terminal(check, *WEB).stdout
    for pod in live.pods:
        pod["spec"]["containers"][0]["image"] = "app:latest"
    assert failures(terminal(check, *WEB, "--steps", "logs")) == []
    assert "version tag" in failures(terminal(check, *WEB, "--steps", "run"))[0]


def test_a_shell_and_its_tools(terminal, live, tmp_path):
    live.path = str(tmp_path)
    (tmp_path / "sh").symlink_to("/bin/sh")
    run = terminal(check, *WEB, "--steps", "run")
    assert failures(run) == []
    assert "note     prod/deployment/web lacks cat, dd, " in run.stdout
    assert "no shell zsh" in failures(terminal(check, *WEB, "--steps", "run", "--shell", "zsh"))[0]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--url", "https://127.0.0.1:1", "--token", "s3cret"), "Cannot reach https://127.0.0.1:1"),
        (("--project", "/no/file"), "No such file"),
        (("--steps", "migrate"), "is not one of: executor, run"),
        (("prod/deploy/nope",), "There is no prod/deployment/nope"),
    ],
)
def test_one_fault_gets_one_message(terminal, words, cause):
    [fault] = failures(terminal(check, "check", *words))
    assert cause in fault


def test_a_misspelt_flag_does_not_show_its_value(terminal):
    run = terminal(check, "check", "--tokn=s3cret")
    assert run[:2] == (1, "fault    There is no flag --tokn. Did you mean --token?\n")


def test_a_projects_keys_and_interpreter(of_project):
    [misspelt] = failures(
        of_project(runing="true", interpreter=Path(sys.executable).with_name("python3"))
    )
    assert "Did you mean running?" in misspelt
    [absent] = failures(of_project(interpreter="/no/python"))
    assert 'cannot run "/no/python"' in absent


def test_a_projects_python_that_lacks_the_packages(of_project, tmp_path):
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    (tmp_path / "python").chmod(0o755)
    assert "pip install" in failures(of_project(interpreter=tmp_path / "python"))[0]


def test_in_a_project_each_step_needs_a_token_of_its_own(of_project, live):
    source = {"url": live.url, "token_storage_path": "keys/a"}
    words = ("--token", "s3cret", "--steps", "executor,logs")
    assert ["no token" in each for each in failures(of_project(*words, **source))] == [True] * 2
    step = "project.plugin.WorkflowNodeStep.kubernetes-workloads-logs"
    source |= {"attributes": "kubernetes:token_storage_path=keys/a"}
    text = f"{step}.url={live.url}\n{step}.token=for-logs"
    assert failures(of_project(*words, text=text, **source)) == []
    assert live.tokens == {"s3cret", "for-logs"}
    run = of_project(*words, text=text.replace("token=", "token_storage_path="), **source)
    assert "=TOKEN" in failures(run)[0]


def test_what_a_project_gives_its_other_providers_is_tried(of_project):
    def fault(line, *words):
        return failures(of_project(*words, text=f"project.plugin.{line}"))[0]

    step = "WorkflowNodeStep.kubernetes-workloads-rollout.config_file=/no/file"
    assert "/no/file" in fault(step, *WEB[1:], "--steps", "rollout")
    assert "timeout: " in fault("OptionValues.kubernetes-workloads-options.timeout=soon")
    shell = "NodeExecutor.kubernetes-workloads-executor.shell=zsh"
    assert "no shell zsh" in fault(shell, *WEB[1:], "--steps", "executor")


def test_no_job_of_a_project_can_reach_a_workload_that_has_no_node(of_project, live):
    deploy(live, "other")
    [fault] = failures(of_project(*WEB[1:], "--steps", "run", label_selector="app=other"))
    assert "prod/deployment/web has no node" in fault


def test_an_account_that_may_not_read_workloads_still_meets_their_faults(terminal, live):
    live.forbidden = {"get deployments"}
    assert (
        "has no pod" in failures(terminal(check, "check", "prod/deploy/no", "--steps", "logs"))[0]
    )
    assert "no shell" in failures(terminal(check, *WEB, "--steps", "fetch", "--shell", "zsh"))[0]


def test_steps_are_checked_with_the_account_that_they_would_use(of_project, live, kubeconfig):
    stronger = kubeconfig({"steps": live.url}, path="steps")
    run = of_project("--steps", "logs", attributes=f"kubernetes:config_file={stronger}")
    assert failures(run) == []
    asked = [each for each in live.server.requests if b'"log"' in (each.body or b"")]
    assert {each.headers["Authorization"] for each in asked} == {"Bearer s3cret-steps"}


@pytest.mark.parametrize(
    ("place", "forbidden", "role"),
    [("pod", "get pods/exec", "run-once"), ("one-off", "create pods", "one-off")],
)
def test_a_dry_run_names_the_missing_role(migrate, live, place, forbidden, role):
    live.forbidden = {forbidden}
    migrate(dry_run=True, place=place).assert_failed(255, f"The role rundeck-{role} is missing")
    assert live.writes == []
