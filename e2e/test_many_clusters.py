"""One job across clusters, teams and CPU types, run by Rundeck."""

import re
import threading

import pytest

from contents.tests.scripts import run_source

from .kube import write_kubeconfig
from .rundeck import example_job, step_interpreters

MARK = example_job("clean-up")["sequence"]["commands"][0]


@pytest.fixture
def twins(cluster, second_cluster, new_namespace):
    """Two clusters with the same workloads under the same pod names."""
    east = new_namespace()
    west = new_namespace(second_cluster, east.name)
    for side in (east, west):
        side.start(*(side.workload(name, 2, kind="StatefulSet") for name in ("db", "queue")))
    return east, west


def through(relay, cluster):
    entry, user = cluster.as_rundeck
    return entry | {"server": relay.url}, user


@pytest.mark.own_clusters
def test_one_job_runs_once_per_workload_in_each_cluster(rundeck, twins, relay, tmp_path):
    east, west = twins
    line = relay(west.cluster.url)
    contexts = {"east": east.cluster.as_rundeck, "west": through(line, west.cluster)}
    settings = {
        "config_file": write_kubeconfig(tmp_path / "both", **contexts),
        "namespace_filter": east.name,
    }
    once = [["command", "db", "db-0"], ["command", "queue", "queue-0"]]

    rundeck.configure(settings | {"contexts": "*"}, text=step_interpreters())
    assert rundeck.run("run_once: true", MARK).failures == {}
    assert east.take_marks() == once
    assert west.take_marks() == once

    line.close()
    outcome = rundeck.run()
    assert outcome.errors[0].endswith("result: 5")
    assert "Cluster west: Cannot reach" in outcome.stderr

    sources = [settings | {"contexts": name} for name in contexts]
    rundeck.configure(*sources, text=step_interpreters())
    outcome = rundeck.run("run_once: true", MARK)
    assert len(outcome.errors) == 1
    assert east.take_marks() == once
    assert west.take_marks() == []


@pytest.mark.own_clusters
def test_the_examples_tell_two_clusters_apart(rundeck, twins, tmp_path):
    east, west = twins
    west.allow("run-once")
    both = write_kubeconfig(
        tmp_path / "both", east=east.cluster.as_rundeck, west=west.cluster.as_rundeck
    )
    rundeck.use_example({"contexts": "*"}, kubeconfig=both, namespace=east.name)
    [first, *_] = rundeck.nodes().values()
    chosen = {"workload": first["default:workload_id"], "cluster": "west"}
    assert rundeck.run_job("migrate-chosen", options=chosen).failures == {}
    assert len(east.take_marks()) == 0
    assert len(west.take_marks()) == 1

    # The same settings twice, as two sources.
    properties = rundeck.base / "projects/test/etc/project.properties"
    text = properties.read_text().replace("contexts=*", "contexts=east")
    properties.write_text(text + text.replace("source.1", "source.2").replace("=east", "=west"))
    assert len(rundeck.nodes()) == 4


@pytest.mark.own_clusters
def test_clusters_are_listed_at_the_same_time(cluster, second_cluster, relay, tmp_path):
    # Neither relay lets a connection through until the other has one too.
    together = threading.Barrier(2, timeout=60)
    sides = {"east": cluster, "west": second_cluster}
    contexts = {n: through(relay(c.url, on_connect=together.wait), c) for n, c in sides.items()}
    path = write_kubeconfig(tmp_path / "both", **contexts)
    # Another test's rollout would need more requests, and so more connections, of one cluster.
    run = run_source(config_file=path, contexts="*", namespace_filter="default", timeout=50)
    assert run.code == 0


def test_a_namespace_joins_when_it_is_labelled(rundeck, cluster, new_namespace):
    teams = {"cards": new_namespace(), "loans": new_namespace(), "risk": new_namespace()}
    department = f"department={teams['cards'].name}"
    for namespace in teams.values():
        namespace.start(namespace.workload("api", 1))
    settings = {
        "config_file": cluster.config_file,
        "namespace_selector": department,
        "mapping": "owner.selector=namespace_labels:team",
        "nodename_format": "${namespace_labels:team}-${default:workload}",
        "set_executor": True,
    }
    rundeck.configure(settings, text=step_interpreters())
    joined = set()
    for team, namespace in teams.items():
        cluster.kubectl("label", "namespace", namespace.name, department, f"team={team}")
        joined.add(f"{team}-api")
        assert set(rundeck.nodes()) == joined
    assert list(rundeck.nodes("namespace_labels:team: loans owner: loans")) == ["loans-api"]
    assert run_source(debug=True, **settings).stderr.count("GET ") == 2

    cluster.kubectl("label", "namespace", teams["risk"].name, "department-")
    assert list(rundeck.run(".*", MARK, stale=True).failures) == ["risk-api"]
    assert [len(namespace.take_marks()) for namespace in teams.values()] == [1, 1, 0]


def test_each_teams_commands_run_under_its_own_account(rundeck, cluster, new_namespace, tmp_path):
    teams = {"red": new_namespace(), "blue": new_namespace()}
    contexts = {}
    for team, namespace in teams.items():
        namespace.allow_steps(f"{namespace.name}:default")
        contexts[team] = (cluster.entry, {"token": cluster.token(namespace.name, "default")})
        pod = namespace.pod("api")
        spoofed = [
            "kubernetes.route",
            "kubernetes_config_file",
            "default.namespace",
            "node-executor",
        ]
        pod["metadata"]["labels"] = dict.fromkeys(spoofed, "blue")
        pod["metadata"]["annotations"] = dict.fromkeys(spoofed, '{"access":{"context":"blue"}}')
        namespace.start(pod)
    shared = {"config_file": write_kubeconfig(tmp_path / "teams", **contexts), "annotations": "*"}
    sources = [
        shared | {"contexts": team, "namespace_filter": ns.name} for team, ns in teams.items()
    ]
    rundeck.configure(*sources, text=step_interpreters())
    assert rundeck.run(".*", MARK).failures == {}

    # Blue's account may now enter red's pod, and red's may only list it.
    red = teams["red"]
    red.kubectl("delete", "rolebinding", "default")
    red.allow_steps(f"{teams['blue'].name}:default")
    role = ["--clusterrole", "rundeck-list-pods", "--serviceaccount", f"{red.name}:default"]
    red.kubectl("create", "rolebinding", "list", *role)
    outcome = rundeck.run(".*", MARK)
    assert list(outcome.failures) == ["api-app-red"]
    assert f'"system:serviceaccount:{red.name}:default" cannot' in outcome.stderr
    assert [len(namespace.take_marks()) for namespace in teams.values()] == [1, 2]


def test_a_job_ships_the_tool_for_each_pods_cpu(rundeck, cluster, new_namespace, tmp_path):
    shop = new_namespace()
    shop.start(shop.pod("worker"))
    stranded = shop.pod("stranded")
    stranded["spec"]["nodeName"] = "gone"
    # The garbage collector would otherwise remove it in the middle of the test.
    stranded["metadata"]["finalizers"] = ["example.com/hold"]
    shop.apply(stranded)
    listed = run_source(
        config_file=cluster.config_file, namespace_filter=shop.name, node_details=True
    )
    assert [node["nodename"] for node in listed.nodes if not node["osArch"]] == ["stranded-app"]
    shop.kubectl("patch", "pod", "stranded", "-p", '{"metadata":{"finalizers":null}}')
    for cpu in ("amd64", "arm64"):
        (tmp_path / f"tool-{cpu}").write_text(f"#!/bin/sh\ncommand -v python3 || echo {cpu}\n")
        (tmp_path / f"tool-{cpu}").chmod(0o755)
    rundeck.use_example({"node_details": True}, kubeconfig=cluster.config_file, namespace=shop.name)

    steps = [
        {"copy": f"{tmp_path}/tool-${{node.os-arch}}", "to": "/tmp/tool"},
        {"exec": "/tmp/tool"},
    ]
    cpu = cluster.kubectl("get", "nodes", "-o=jsonpath={.items[0].status.nodeInfo.architecture}")
    assert rundeck.run("osFamily: unix", *steps).stdout == f"{cpu}\n"


def test_the_drop_down_offers_live_workloads_and_the_job_runs_on_the_chosen(
    rundeck, cluster, three_deployments
):
    shop = three_deployments
    rundeck.use_example(kubeconfig=cluster.config_file, namespace=shop.name)
    shop.allow("run-once")
    offered = rundeck.ask("options")["options"]
    assert offered == [f"{shop.name}/deployment/{name}" for name in ("billing", "search", "web")]
    rundeck.run_job("migrate-chosen", options={"workload": offered[0], "cluster": "test"})
    assert [mark[:2] for mark in shop.take_marks()] == [["command", "billing"]]

    [_, option] = example_job("migrate-chosen")["options"]
    offered.append("prod/deployment/shop.example.com")
    typed = [*offered, ".*", f"{shop.name}/deployment/.*", f"{shop.name}/deployment/...", "a/b/c d"]
    assert [value for value in typed if re.fullmatch(option["regex"], value)] == offered
