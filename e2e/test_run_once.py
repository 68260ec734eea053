"""Jobs, run by Rundeck, while the pods change under them."""

import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from .kube import BASH, BUSYBOX, MARKS
from .rundeck import SERVER_NAME, example_job, example_project, step_interpreters

COMMAND = example_job("clean-up")["sequence"]["commands"][0]
BY_POD = {"one_per_workload": False, "main_container_only": False, "nodename_format": ""}


def use(rundeck, namespace, **changes):
    rundeck.use_example(changes, kubeconfig=namespace.cluster.config_file, namespace=namespace.name)


def names(namespace):
    return {pod["metadata"]["name"] for pod in namespace.pods()}


@pytest.mark.parametrize("changes", [{}, BY_POD], ids=["one_per_workload", "run_once"])
def test_the_example_job_leaves_one_mark_per_deployment_and_step(
    rundeck, three_deployments, changes
):
    use(rundeck, three_deployments, **changes)
    assert rundeck.run_job("clean-up").failures == {}
    marks = three_deployments.take_marks()
    workloads = ("billing", "search", "web")
    assert [mark[:2] for mark in marks] == [
        [s, w] for w in workloads for s in ("command", "script")
    ]
    assert len({pod for *_, pod in marks}) == 3


@pytest.mark.parametrize("set_executor", [True, ""])
def test_a_workload_named_like_the_server_runs_in_its_pod(rundeck, new_namespace, set_executor):
    shop = new_namespace()
    shop.start(shop.workload(SERVER_NAME, 1))
    use(rundeck, shop, nodename_format="${default:workload}", set_executor=set_executor)
    assert list(rundeck.run_job("clean-up").nodes) == [SERVER_NAME]
    assert [pod for *_, pod in shop.take_marks()] == [*names(shop)] * 2


def test_the_example_project_keeps_a_new_projects_own_node(rundeck, three_deployments):
    shop = three_deployments
    example = example_project(shop.cluster.config_file, shop.name)
    rundeck.configure(text=f"resources.source.1.type=local\n{example}")
    workloads = {f"{shop.name}-{name}-test" for name in ("billing", "search", "web")}
    assert set(rundeck.nodes()) == {SERVER_NAME, *workloads}


def test_behind_a_stale_list_a_workload_node_follows_and_a_pod_node_fails(rundeck, new_namespace):
    shop = new_namespace()
    shop.start(shop.workload("web"))
    for changes, follows in (({}, True), (BY_POD, False)):
        use(rundeck, shop, **changes)
        [listed] = rundeck.nodes("run_once: true").values()
        shop.roll_out("web")
        shop.settle(3)
        outcome, marks = rundeck.run_job("clean-up", stale=True), shop.take_marks()
        if follows:
            [(_, _, pod), (_, _, same)] = marks
            assert outcome.failures == {}
            assert pod == same
            assert pod in names(shop)
            assert outcome.stderr.count(f"Using {pod} in place of {listed['default:name']}") == 1
        else:
            assert marks == []
            assert [text[-3:] for text in outcome.failures.values()] == ["255"]
            assert f"{listed['default:name']} is gone" in outcome.stderr


def test_a_node_follows_the_primary_label(rundeck, new_namespace):
    shop = new_namespace()
    shop.start(shop.workload("db", 2, kind="StatefulSet"))
    shop.kubectl("label", "pod", "db-0", "role=primary")
    use(rundeck, shop, label_selector="role=primary")
    rundeck.nodes()
    shop.kubectl("label", "pod", "db-0", "role-")
    shop.kubectl("label", "pod", "db-1", "role=primary")
    rundeck.run(".*", COMMAND, stale=True)
    assert shop.take_marks() == [["command", "db", "db-1"]]


def test_mid_rollout_the_job_runs_on_the_new_image(rundeck, new_namespace):
    shop = new_namespace()
    shop.start(shop.workload("web", image=BUSYBOX))
    use(rundeck, shop)
    rundeck.nodes()
    held = shop.workload("web", image=BASH)
    held["spec"]["minReadySeconds"] = 500
    shop.apply(held)
    shop.settle(4)
    rundeck.run(".*", COMMAND, stale=True)
    [new] = [pod for pod in shop.pods() if pod["spec"]["containers"][0]["image"] == BASH]
    assert shop.take_marks() == [["command", "web", new["metadata"]["name"]]]


def test_twenty_runs_during_continuous_rollouts(rundeck, new_namespace):
    shop, done = new_namespace(), threading.Event()
    shop.start(shop.workload("web"))
    use(rundeck, shop)
    rundeck.nodes()

    def keep_rolling():
        while not done.is_set():
            shop.roll_out("web")

    def succeeds(number):
        step = {"exec": f"echo {number} $HOSTNAME >>{MARKS}"}
        return not rundeck.run(".*", step, stale=True).failures

    with ThreadPoolExecutor() as pool:
        rolling = pool.submit(keep_rolling)
        try:
            successes = [number for number in range(20) if succeeds(number)]
        finally:
            done.set()
        rolling.result()
    shop.settle(3)
    marks = shop.take_marks()
    counts = Counter(int(number) for number, _ in marks)
    print(f"{len(successes)} of 20 succeeded, in {len({pod for _, pod in marks})} pods")
    assert len(successes) >= 15
    assert set(counts.values()) == {1}
    assert set(successes) <= set(counts)
    assert len({pod for _, pod in marks}) > 1


def test_killing_the_job_ends_the_command_even_if_it_ignores_term(rundeck, new_namespace):
    shop = new_namespace()
    shop.start(shop.pod("worker"))
    use(rundeck, shop)
    script = "#!/bin/sh\ntrap '' TERM\necho started\nsleep 777\n"
    job = rundeck.start(steps=[{"script": script}])
    assert job.stdout.readline() == "started\n"
    answer, *_ = rundeck.finish(job, "kill\n")
    assert "interrupted" in answer["failures"][f"{shop.name}-worker-test"]
    assert "sleep 777" not in shop.shell("worker", "ps")


def test_a_read_only_root_needs_a_folder_for_scripts(rundeck, new_namespace):
    shop = new_namespace()
    locked = shop.pod(
        "locked",
        securityContext={"readOnlyRootFilesystem": True, "runAsUser": 1000},
        volumes=[{"name": "scratch", "emptyDir": {}}],
        volumeMounts=[{"name": "scratch", "mountPath": "/scratch"}],
    )
    shop.start(locked)
    step = {"script": "#!/bin/sh\ndirname $0\n"}
    use(rundeck, shop)
    outcome = rundeck.run(".*", step)
    assert len(outcome.failures) == 1
    assert outcome.stdout == ""
    assert "file-copy-destination-dir" in outcome.stderr
    use(rundeck, shop, attributes="file-copy-destination-dir=/scratch")
    assert rundeck.run(".*", step).stdout == "/scratch\n"


@pytest.mark.own_clusters
@pytest.mark.parametrize("client", ["newest", "lowest"])
def test_two_sources_by_url_each_reach_their_own_cluster_with_their_own_key(
    rundeck, cluster, second_cluster, new_namespace, lowest_python, client
):
    python = sys.executable if client == "newest" else lowest_python
    sides = {"east": new_namespace(), "west": new_namespace(second_cluster)}
    sources = []
    for side, namespace in sides.items():
        namespace.start(namespace.workload(side, 1))
        rundeck.keys[f"keys/{side}"] = namespace.cluster.rundeck_token
        sources.append(
            namespace.cluster.by_url
            | {"token_storage_path": f"keys/{side}", "namespace_filter": namespace.name}
            | {"attributes": f"kubernetes:token_storage_path=keys/{side}"}
            | {"set_executor": True, "interpreter": python}
        )
    rundeck.configure(*sources, text=step_interpreters(python))
    assert rundeck.run_job("clean-up").failures == {}
    for side, namespace in sides.items():
        assert [mark[:2] for mark in namespace.take_marks()] == [
            ["command", side],
            ["script", side],
        ]
