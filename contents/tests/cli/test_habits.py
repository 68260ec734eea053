"""The habits of kubectl in a terminal, and of Rundeck in a job."""

import json
import re
import shlex

import pytest
import yaml

from contents import launch
from contents.read.logs import main as logs
from contents.run.step import main as run

from ..scripts import SOURCE, command_line, run_program, step_environment

TASK = ["--task", "a", "--", "echo", "ran"]


@pytest.fixture
def kubectl(live, web_deployment, kubeconfig, tmp_path):
    path = kubeconfig({"other": "https://127.0.0.1:1", "test": live.url})
    config = yaml.safe_load((tmp_path / "kubeconfig").read_text())
    config["contexts"][1]["context"]["namespace"] = "prod"
    (tmp_path / "kubeconfig").write_text(json.dumps(config, indent="\t"))
    return lambda *words: run_program(
        command_line(SOURCE, "--kubeconfig", path, "--context=test", *words), {}
    )


@pytest.mark.parametrize(
    "words",
    [
        ["run", "deploy/web"],
        ["run", "-n", "prod", "deployments.apps/web", "-c", "app", "-l", "app=web"],
        ["-n", "prod", "run", "deploy/web"],
        ["-nprod", "run", "deploy/web"],
    ],
)
def test_kubectls_spellings(kubectl, words):
    assert kubectl(*words, *TASK)[:2] == (0, "ran\n")


def test_the_printed_mark_command_names_the_cluster(kubectl, tmp_path):
    died = kubectl("run", "deploy/web", "--task", "a", "--", "kill -KILL $$")
    flags = f"--kubeconfig {tmp_path / 'kubeconfig'} --context test"
    died.assert_failed(254, f"mark prod/deployment/web {flags} --run ")


@pytest.mark.parametrize(("choice", "output"), [("done:", "a already ran"), ("again:", "ran\n")])
def test_either_printed_mark_command_does_what_it_says(kubectl, choice, output):
    died = kubectl("run", "deploy/web", "--task", "a", "--", "kill -KILL $$")
    _, *words = shlex.split(died.stderr.partition(f"{choice}\n")[2].splitlines()[0])
    assert kubectl(*words).code == 0
    assert kubectl("run", "deploy/web", "--task", "a", "--", "echo ran").stdout.startswith(output)


def test_a_rollout_takes_its_action_first_and_a_timeout_with_a_unit(kubectl, web_deployment):
    assert kubectl("rollout", "status", "deploy/web", "--timeout=5m").code == 0
    restarted = kubectl("rollout", "restart", "deploy/web", "--wait=false")
    assert restarted[:2] == (0, "Restarted prod/deployment/web.\n")
    kubectl("rollout", "restrat", "deploy/web").assert_failed(255, "not one of: wait, restart")
    kubectl("rollout", "restart").assert_failed(255, "Name the workload")


def test_a_command_may_follow_kubectls_flags_but_is_never_the_value_of_another(kubectl):
    assert kubectl("-o", "json", "status").stdout == "[]\n"
    assert "the namespace logs" in kubectl("--namespace-filter", "logs").stderr
    kubectl("status", "deploy/web", "--namespace-filter", "a").assert_failed(255, "with -n")


def test_a_misspelt_command():
    run_program(command_line(SOURCE, "stauts"), {}).assert_failed(2, 'no command "stauts"')


def test_the_source_takes_them_too(kubectl):
    assert kubectl("-n", "prod", "-l", "app=web", "-o", "table").stdout.count("\n") == 4


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["history", "-n", "a", "prod/deploy/web"], 255),
        (["status", "-n", "a", "--namespace-filter", "b"], 255),
        (["-n", "a", "-A"], 2),
    ],
)
def test_a_namespace_that_is_given_twice(kubectl, words, code):
    kubectl(*words).assert_failed(code, "given twice")


def test_help_starts_with_the_commands_and_theirs_with_an_example():
    top = "\n".join(run_program(command_line(SOURCE, "--help"), {}).stdout.splitlines()[:12])
    assert re.findall(r"(?m)^  (\w+)  +[A-Z]", top) == launch.COMMANDS
    text = run_program(command_line(SOURCE, "run", "--help"), {}).stdout
    assert text.startswith("usage: kubernetes-workloads run prod/deployment/web --lock")
    assert "\na one-off pod:\n  --keep-labels" in text


def test_a_successful_step_shows_no_error_and_hands_on_data(provider, node_of, web_deployment):
    settings = {"task": "a", "command": "printf half", "print_data": True, "force": ""}
    first, second = (provider(run, step_environment(node_of(), settings)) for _ in "12")
    assert first.stderr == ""
    assert first.stdout.startswith("kubernetes-workloads: Running a")
    assert "half\nRUNDECK:DATA:ran=true\nRUNDECK:DATA:outcome=succeeded\n" in first.stdout
    assert "RUNDECK:DATA:ran=false\n" in second.stdout


def test_no_pod_matched_names_only_a_few_namespaces(listed):
    warning = listed([], namespace_filter=",".join(f"n{n}" for n in range(200))).stderr
    assert "n4 and 195 more" in warning
    assert "n5" not in warning


@pytest.mark.parametrize("status", [429, 500])
@pytest.mark.parametrize("follow", [False, True])
def test_logs_tries_again(live, step, status, follow):
    live.usual_log, faults = b"2026-01-05T08:00:00.1Z a\n", [status]

    def fail_once(request):
        if "/log" in request.path:
            live.pods[0]["status"]["containerStatuses"][0]["state"] = {"terminated": {}}
        return (
            request.reply({}, faults.pop())
            if faults and "/log" in request.path
            else live.respond(request)
        )

    live.server.respond = fail_once
    done = step(logs, follow=follow)
    assert done.stdout.endswith("a\n")
    assert (f"HTTP {status}" in done.stderr) == follow


def test_a_token_needs_no_kubernetes_package(live, tmp_path):
    (tmp_path / "kubernetes.py").write_text("raise ImportError('hidden')")
    words = command_line(SOURCE, "--url", live.url, "--token", "t")
    assert len(run_program(words, {"PYTHONPATH": str(tmp_path)}).nodes) == 3
