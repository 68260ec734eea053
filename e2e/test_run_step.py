"""The run step in a running pod. Runs are counted by the marks that they leave."""

import json
import sys
from contextlib import suppress

import pytest
import yaml

from contents.tests.scripts import ROOT

from .kube import BASH, BUSYBOX, MARKS, eventually
from .migrations import LONG, begin, migrate
from .steps import MIGRATE, Step, nodes_of, terminal, until_marked, version


@pytest.fixture
def shop(new_namespace):
    return new_namespace().allow("run-once")


@pytest.fixture
def web(shop):
    shop.deploy(shop.workload("web", **version(1)))
    return shop


def ready_after(word):
    probe = {"exec": {"command": ["grep", "-q", word, MARKS]}, "periodSeconds": 1}
    return {"readinessProbe": probe | {"timeoutSeconds": 30}}


def test_a_pod_that_needs_the_migration_gets_it_and_the_rollout_completes(web):
    [stale, *_] = nodes_of(web, "web")
    web.apply(web.workload("web", **version(2, **ready_after("ran 2"))))
    first, second = (Step("run", stale, task="migrate", command=MIGRATE).finish() for _ in "12")
    web.rolled_out("deployment/web")
    assert first.code == 0
    assert second.code == 0
    assert web.marks() == ["ran 2"]
    assert "already ran for this revision" in second.stdout


def test_mid_rollback_the_older_pods_have_the_current_code(web):
    held = web.workload("web", **version(2))
    held["spec"]["minReadySeconds"] = 500
    web.apply(held)
    web.settle(4)
    assert migrate(web).code == 0
    web.kubectl("rollout", "undo", "deployment/web")
    assert migrate(web).code == 0
    web.apply(held)
    assert "already ran" in migrate(web).stdout
    assert web.marks() == ["ran 2", "ran 1"]


def test_a_paused_deployment_is_refused_only_if_its_template_has_changed(web):
    web.patch("deployment/web", paused=True)
    assert migrate(web).code == 0
    web.kubectl("set", "env", "deployment/web", "VERSION=2")
    migrate(web).assert_failed(255, "paused with a changed template")
    assert web.marks() == ["ran 1"]


@pytest.mark.parametrize(
    ("kind", "name", "strategy"),
    [
        ("Deployment", "web", {"strategy": {"type": "Recreate"}}),
        ("StatefulSet", "db", {"updateStrategy": {"rollingUpdate": {"partition": 2}}}),
        ("DaemonSet", "agent", {}),
        ("Deployment", "w" * 60, {}),
    ],
    ids=["Recreate", "partition", "DaemonSet", "long name"],
)
def test_straight_after_a_deploy_it_runs_on_the_new_code(shop, kind, name, strategy):
    for number in (1, 2):
        manifest = shop.workload(name, kind=kind, **version(number))
        manifest["spec"] |= strategy
        (shop.deploy if number == 1 else shop.apply)(manifest)
        if number == 1:
            [stale, *_] = nodes_of(shop, name)
    runs = [Step("run", stale, task="migrate", command=MIGRATE).finish() for _ in "12"]
    assert [run.code for run in runs] == [0, 0]
    assert shop.marks() == ["ran 2"]


def test_a_workload_that_is_made_again_runs_again(web):
    for _ in range(2):
        assert migrate(web, wait_for="rollout").code == 0
        web.kubectl("delete", "deployment/web", "--wait=false")
        web.apply(web.workload("web", **version(1)))
    assert web.marks() == ["ran 1", "ran 1"]


@pytest.mark.own_clusters
def test_an_argo_rollout(shop):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": "v1alpha1", "served": True, "storage": True}
    definition = {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "Rollout", "plural": "rollouts"},
        "versions": [
            served | {"schema": {"openAPIV3Schema": anything}, "subresources": {"status": {}}}
        ],
    }
    shop.apply(
        {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        | {"metadata": {"name": "rollouts.argoproj.io"}, "spec": definition}
    )

    def is_served():
        with suppress(AssertionError):
            return shop.get("rollouts")

    eventually(is_served)
    shop.apply(shop.workload("web", kind="Rollout") | {"apiVersion": "argoproj.io/v1alpha1"})
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web"}
    owner |= {"uid": shop.get("rollouts/web")["metadata"]["uid"], "controller": True}
    # The current revision has the older pod, as after an abort.
    for number in (2, 1):
        replicas = shop.workload("web", 1, "ReplicaSet", **version(number))
        labels = replicas["spec"]["selector"]["matchLabels"]
        labels["rollouts-pod-template-hash"] = f"h{number}"
        replicas["metadata"] = {"name": f"web-h{number}", "labels": labels}
        replicas["metadata"]["ownerReferences"] = [owner]
        shop.apply(replicas)
        shop.settle(3 - number)
    status = json.dumps({"status": {"observedGeneration": "1", "currentPodHash": "h2"}})
    shop.kubectl("patch", "rollouts/web", "--subresource=status", "--type=merge", "-p", status)
    [node, _] = nodes_of(shop, "web")
    runs = [Step("run", node, task="migrate", command=MIGRATE).finish() for _ in "12"]
    assert [run.code for run in runs] == [0, 0]
    assert shop.marks() == ["ran 2"]


@pytest.mark.parametrize("code", [0, 7])
def test_twelve_steps_at_once_make_one_run_and_end_alike(shop, code):
    shop.deploy(shop.workload("web", sidecar=True, **version(1)))
    command = f"{MIGRATE}; {until_marked('go')}; exit {code}"
    steps = [
        Step("run", node, execution, task="migrate", command=command)
        for node in nodes_of(shop, "web")
        for execution in ("1", "2")
    ]
    for step in steps:
        step.says("migrate")
    shop.mark("go")
    assert [step.finish().code for step in steps] == [code] * 12
    assert shop.marks() == ["ran 1", "go"]


def test_different_keys_take_turns(web):
    command = f"echo in >>{MARKS}; sleep 1; echo out >>{MARKS}"
    steps = [begin(web, once_per="key", key=key, command=command) for key in "abcd"]
    assert [step.finish().code for step in steps] == [0] * 4
    assert web.marks() == ["in", "out"] * 4


def test_a_retry_skips_what_succeeded_and_repeats_what_failed(web):
    codes = []
    for execution, first in (("5", "0"), ("6", "5"), ("7", "5")):
        job = {"job": {"retryinitialexecid": first}, "execution": execution}
        for task, ending in (("schema", "true"), ("data", f"[ {execution} != 5 ]")):
            command = f"echo {task} >>{MARKS}; {ending}"
            codes.append(migrate(web, task=task, command=command, once_per="execution", **job).code)
    assert codes == [0, 1, 0, 0, 0, 0]
    assert web.marks() == ["schema", "data", "data"]


def test_after_an_unknown_outcome_only_force_runs_it_again(web):
    watched, abandoned = (begin(web, task=task, command=LONG) for task in "ab")
    for step in (watched, abandoned):
        step.prints("up")
    abandoned.kill()
    web.kubectl("delete", "pods", "-l", "app=web")
    watched.finish().assert_failed(254, "was deleted while the command ran", "place=one-off")
    for task in "ab":
        migrate(web, task=task).assert_failed(254, "unknown", "force")
    assert web.marks() == ["ran 1"] * 2
    assert [migrate(web, task=task, force=True).code for task in "ab"] == [0] * 2
    assert web.marks() == ["ran 1"] * 4


def test_a_long_run_keeps_its_lock_even_against_force(web):
    holder = begin(web, command=LONG)
    holder.prints("up")
    migrate(web, force=True, timeout=35).assert_failed(
        255, "waiting for the lock that migrate took"
    )
    web.mark("go")
    assert holder.finish().code == 0
    assert web.marks() == ["ran 1", "go"]


def test_the_documented_role_is_enough_and_each_missing_verb_is_named(web):
    assert migrate(web, **web.account("documented", "run-once")).code == 0
    roles = yaml.safe_load_all((ROOT / "examples/rbac.yaml").read_text())
    [rules] = [role["rules"] for role in roles if role["metadata"]["name"] == "rundeck-run-once"]
    needed = [
        ("get", "deployments"),
        ("list", "replicasets"),
        ("list", "pods"),
        ("get", "pods/exec"),
    ]
    needed += [(verb, "leases") for verb in ("get", "create", "update")]
    for number, (verb, resource) in enumerate(needed):
        less = [
            rule | {"resources": [each], "verbs": [one]}
            for rule in rules
            for each in rule["resources"]
            for one in rule["verbs"]
            if (one, each) != (verb, resource)
        ]
        name = f"less-{number}"
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "rules": less}
        web.apply(role | {"metadata": {"name": name}})
        web.kubectl(
            "create", "rolebinding", name, "--role", name, "--serviceaccount", f"{web.name}:{name}"
        )
        run = migrate(web, task=name, **web.account(name))
        run.assert_failed(255, f'Grant "{verb}"', f'on "{resource}" in the namespace {web.name}')
    assert web.marks() == ["ran 1"]


def test_a_label_picks_the_primary(shop):
    shop.deploy(shop.workload("db", 2, "StatefulSet"))
    primary = {"selector": "role=primary", "only_one": True, "command": "hostname"}
    waiting = begin(shop, "statefulset/db", **primary)
    waiting.says("with role=primary")
    shop.kubectl("label", "pod", "db-1", "role=primary")
    assert waiting.finish().stdout == "db-1\n"
    shop.kubectl("label", "pod", "db-0", "role=primary")
    migrate(shop, "statefulset/db", task="other", **primary).assert_failed(255, "2 pods match")


def test_the_terminal_runs_and_shows_the_history(web):
    ran = terminal(
        web, "run", "-n", web.name, "deploy/web", "--task", "Migrate DB", "--", "echo", "a  b"
    )
    assert ran.stdout == "a  b\n"
    [_, row] = terminal(web, "history", f"{web.name}/deploy/web").stdout.splitlines()
    assert row.split()[1:4] == ["migrate", "db", "succeeded"]


def test_a_job_migrates_once_although_it_selects_every_replica(rundeck, shop):
    shop.deploy(shop.workload("billing"))
    source = {"config_file": shop.cluster.config_file, "namespace_filter": shop.name}
    rundeck.configure(source | {"interpreter": sys.executable})
    rundeck.python = rundeck.python.resolve()  # The step has to take the source's Python.
    settings = {"task": "migrate", "lock": "billing-db", "command": MIGRATE}
    for _ in range(2):
        outcome = rundeck.run(".*", {"type": "kubernetes-workloads-run", "configuration": settings})
        assert len(outcome.nodes) == 3
        assert outcome.failures == {}
    assert outcome.stdout.count("by operator (http://rundeck.test/execution/") == 3
    assert len(shop.take_marks()) == 1


def test_a_jobs_author_cannot_reach_past_the_nodes(rundeck, web):
    kubeconfig = web.cluster.config_file
    rundeck.configure({"config_file": kubeconfig, "namespace_filter": web.name})
    settings = {"task": "t", "command": MIGRATE, "workload": f"{web.name}/deployment/web"}
    step = {
        "type": "kubernetes-workloads-run",
        "configuration": settings | {"config_file": str(kubeconfig)},
    }
    assert "in the project's settings" in rundeck.run("run_once: true", step).stderr
    granted = f"project.plugin.WorkflowNodeStep.kubernetes-workloads-run.config_file={kubeconfig}\n"
    rundeck.configure({"config_file": kubeconfig, "namespace_filter": web.name}, text=granted)
    assert rundeck.run("run_once: true", step).failures == {}
    assert web.marks() == ["ran 1"]


@pytest.mark.parametrize("place", ["pod", "one-off"])
@pytest.mark.parametrize("image", [BASH, BUSYBOX])
def test_a_failure_in_any_line_or_pipe_is_recorded_and_runs_again(shop, image, place):
    shop.allow("one-off")
    shop.deploy(shop.workload("web", 1, image=image))
    ran = f"echo ran >>{MARKS}"
    commands = [f"{ran}; (exit 3)\necho never >>{MARKS}", f"{ran}; (exit 4) | cat"]
    commands += [f"set +e +o pipefail; (exit 3)\n(exit 4) | {ran}", ran]
    assert [migrate(shop, place=place, command=each).code for each in commands] == [3, 4, 0, 0]
    assert shop.marks() == ["ran"] * 3


@pytest.mark.own_clusters
@pytest.mark.parametrize("place", ["pod", "one-off"])
def test_under_dash_a_failed_pipe_is_no_success(shop, place):
    shop.allow("one-off")
    shop.deploy(shop.workload("web", 1, image=BASH))
    piped, dash = f"(exit 4) | echo ran >>{MARKS}", {"shell": "sh", "place": place}
    migrate(shop, command=piped, **dash).assert_failed(255, "no pipefail")
    assert migrate(shop, command=f"(exit 3)\necho 'a|b' >>{MARKS}", **dash).code == 3
    assert migrate(shop, command=f"set +o pipefail\n{piped}", **dash).code == 0
    assert shop.marks() == ["ran"]


def test_input_without_the_flag_is_refused_before_anything_is_recorded(web):
    words = ["run", f"{web.name}/deploy/web", "--task", "fix"]
    command = ["--", f"cat >>{MARKS}"]
    terminal(web, *words, *command, input="fixed\n").assert_failed(255, "-i", "</dev/null")
    assert web.get("leases")["items"] == []
    assert terminal(web, *words, "-i", *command, input="fixed\n").code == 0
    assert web.marks() == ["fixed"]


@pytest.mark.own_clusters
def test_both_places_with_the_lowest_versions_of_the_packages(web, lowest_python):
    lowest = {"interpreter": lowest_python, "command": f"cat >>{MARKS}; exit 3"}
    assert migrate(web, input="pod\n", **lowest).code == 3
    migrate(web, **lowest | web.account("weak", "one-off")).assert_failed(255, "pods/exec")
    web.allow("one-off")
    assert migrate(web, input="one-off\n", place="one-off", **lowest).code == 3
    assert web.marks() == ["pod", "one-off"]
