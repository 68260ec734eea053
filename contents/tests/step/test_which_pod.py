"""Which pod a step enters."""

import os

import pytest

from ..controllers import controller, pod_of, replica_set
from ..pods import make_pod, replicas, web


def test_a_workload_node_picks_the_live_index_1_and_an_execution_stays_on_it(
    live, node_of, execute
):
    node = node_of(one_per_workload=True, main_container_only=True)
    live.pods = [make_pod("other"), web("b")]
    assert "Using b in place of web-0" in execute(node).stderr
    live.pods.append(web("c", revision="new", created=1, containers=["renamed"]))
    assert "Using" not in execute(node).stderr
    execute(node, execution="2")
    live.pods[1] = web("b", deleting=True)
    assert "Using c in place of b" in execute(node).stderr
    assert live.started == ["b/app", "b/app", "c/renamed", "c/renamed"]


@pytest.mark.parametrize("one_per_workload", [True, False])
def test_a_sidecars_node_stays_with_that_container(live, node_of, execute, one_per_workload):
    live.pods = replicas("web", containers=["app", "proxy"])
    node = node_of(1, one_per_workload=one_per_workload)
    execute(node)
    live.pods = replicas("web")
    execute(node).assert_failed(255, "container proxy")
    assert live.started == ["web-0/proxy"]


def test_a_pod_node_that_is_being_deleted_runs_with_a_warning(live, node_of, execute):
    node = node_of()
    live.pods = [web("web-0", deleting=True)]
    assert "web-0 is being deleted" in execute(node).stderr
    assert live.started == ["web-0/app"]


@pytest.mark.parametrize(
    ("settings", "details"),
    [
        ({}, {"deleting": True}),
        ({}, {"states": {"app": "waiting"}}),
        ({"running": True}, {"ready": False}),
    ],
)
def test_a_workload_with_no_usable_pod(live, node_of, execute, settings, details):
    node = node_of(one_per_workload=True, main_container_only=True, **settings)
    live.pods = [web("a", **details), make_pod("other")]
    execute(node).assert_failed(255, "prod/deployment/web has no pod", "its main container")
    assert live.started == []


@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        ([web("web-1")], "prod/web-0 is gone"),
        ([web("web-0", labels={"role": "replica"})], "no longer matches"),
        ([web("web-0", states={"app": "waiting"})], "no running container app"),
    ],
)
def test_a_pod_node_never_moves(live, node_of, execute, pods, cause):
    node = node_of(label_selector="role!=replica")
    live.pods = pods
    execute(node).assert_failed(255, cause)
    assert live.started == []


def test_old_choices_are_cleared(node_of, execute, tmp_path):
    node = node_of(one_per_workload=True)
    execute(node)
    old = list((folder := tmp_path / "kubernetes-workloads").iterdir())
    execute(node, execution="2")
    for file in old:
        os.utime(file, (0, 0))
    execute(node, execution="3")
    assert sorted(file.exists() for file in old) == [False, True]  # The note of the last clearing.
    assert len(list(folder.iterdir())) == 3


def test_an_execution_stays_on_a_pod_that_fails_a_readiness_probe(live, node_of, execute):
    node = node_of(one_per_workload=True, running=True)
    execute(node)
    live.pods[0] = web("web-0", ready=False)
    execute(node)
    execute(node, execution="2")
    assert live.started == ["web-0/app", "web-0/app", "web-1/app"]


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ({}, "not a pod"),
        ({"default:name": "a,b"}, "not a pod"),
        ({"default:name": "a", "kubernetes:route": "x"}, "kubernetes:route"),
    ],
)
def test_a_node_that_is_no_pod(execute, node, cause):
    execute(node).assert_failed(255, cause)


def test_each_workload_of_an_execution_remembers_its_own_pod(live, node_of, execute):
    live.pods += replicas("api")
    web_node = node_of(one_per_workload=True)
    api_node = web_node | {"default:workload": "api", "default:name": "api-0"}
    for node in (web_node, api_node):
        execute(node)
    live.pods[0] = web("web-0", ready=False)
    execute(web_node)
    assert live.started == ["web-0/app", "api-0/app", "web-0/app"]


@pytest.mark.parametrize("one_per_workload", [True, False])
def test_a_step_holds_to_the_field_and_namespace_selectors(
    live, node_of, execute, one_per_workload
):
    [namespace] = live.add("namespaces", {"metadata": {"name": "prod", "labels": {"a": "b"}}})
    selectors = {"field_selector": "spec.nodeName=worker-1", "namespace_selector": "a=b"}
    node = node_of(one_per_workload=one_per_workload, **selectors)
    assert execute(node).code == 0
    namespace["metadata"]["labels"] = {}
    execute(node).assert_failed(255)
    namespace["metadata"]["labels"] = {"a": "b"}
    for pod in live.pods:
        pod["spec"]["nodeName"] = "worker-2"
    execute(node).assert_failed(255)
    assert live.started == ["web-0/app"]


def test_a_pod_that_cannot_be_entered_does_not_hold_the_execution(live, node_of, execute):
    def fail_and_turn_unready(request):
        live.pods[0] = web("web-0", ready=False)
        request.reply({}, 500)

    node, live.answers = node_of(one_per_workload=True), [fail_and_turn_unready]
    assert [execute(node).code for _ in "12"] == [0, 0]
    assert live.started == ["web-1/app"] * 2


def test_a_main_containers_node_follows_a_rename(live, node_of, execute):
    node = node_of(one_per_workload=True)
    live.pods.append(web("new", revision="n", created=1, containers=["server", "proxy"]))
    assert "Using the container server of new in place of web-0" in execute(node).stderr
    assert live.started == ["new/server"]


def test_a_sidecars_node_goes_to_the_pod_with_index_1(live, node_of, execute):
    details = {"containers": ["app", "proxy"], "ready": False}
    live.pods = [web("a", states={"app": "waiting"}, **details), web("b", created=1, **details)]
    execute(node_of(1, one_per_workload=True))
    assert live.started == ["b/proxy"]


def test_a_run_in_a_sidecar_stays_in_the_first_pod_although_its_app_is_down(live, migrate, node_of):
    live.add("statefulsets", controller("db", selector={}))
    details = {"owner": "StatefulSet/db", "containers": ["app", "tools"], "ready": False}
    live.pods = [
        make_pod("db-0", states={"app": "waiting"}, **details),
        make_pod("db-1", **details),
    ]
    migrate(node=node_of(), container="tools", wait_for="nothing", once_per="key", key="repair")
    assert live.started == ["db-0/tools"]


def test_in_a_rollback_a_run_that_waits_for_nothing_takes_the_pod_with_index_1(
    live, migrate, node_of
):
    live.add("replicasets", replica_set(revision="bad", number=0))
    live.pods.append(pod_of("web-bad-0", revision="bad", created=5))
    best = node_of(one_per_workload=True)["default:name"]
    assert best == "web-7f4b-0"
    assert migrate(wait_for="nothing").stdout == f"{best}\n"
