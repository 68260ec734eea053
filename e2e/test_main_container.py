"""Which container is the app, and which workload a pod is of, as real controllers name them."""

import json

import pytest

from contents.tests.scripts import EXECUTOR, command_line, run_program, step_environment

from .kube import BASH, BUSYBOX, MARKS, eventually, is_ready
from .steps import Step, nodes_of, start

SAY_WHERE = f"echo $WHERE >>{MARKS}"


def containers(shop, images):
    [usual] = shop.pod_spec()["containers"]
    return [
        usual | {"name": name, "image": image, "env": [{"name": "WHERE", "value": name}]}
        for name, image in images.items()
    ]


def deployed(shop, images):
    shop.allow("run-once", "one-off", "rollout", "logs")
    web = shop.workload("web", 1)
    web["spec"]["template"]["spec"]["containers"] = containers(shop, images)
    shop.deploy(web)


def images_of(shop):
    return [c["image"] for c in shop.get("deploy/web")["spec"]["template"]["spec"]["containers"]]


def execute(node):
    environment = step_environment(node, RD_EXEC_COMMAND=SAY_WHERE)
    return run_program(command_line(EXECUTOR), environment)


@pytest.mark.own_clusters
def test_every_step_passes_over_an_auth_proxy(new_namespace, tmp_path):
    shop = new_namespace()
    deployed(shop, {"kube-rbac-proxy": BUSYBOX, "shop": "local/shop:1"})
    [node] = [each for each in nodes_of(shop, "web", one_per_workload=True) if each["run_once"]]
    assert execute(node).code == 0
    for place in ("pod", "one-off"):
        run = Step("run", node, task=place, place=place, command=SAY_WHERE).finish()
        assert run.code == 0
        assert "the container shop" in run.stderr
    assert "the container shop" in start("logs", shop, "deploy/web").finish().stderr
    only_in_shop = {"path": "/bin/bash", "folder": tmp_path}
    assert start("fetch", shop, "deploy/web", **only_in_shop).finish().code == 0
    assert Step("rollout", node, action="set-image", image="local/shop:2").finish().code == 0
    assert images_of(shop) == [BUSYBOX, "local/shop:2"]
    assert shop.marks() == ["shop"] * 3


@pytest.mark.own_clusters
def test_the_main_container_of_a_static_pod_is_its_namesake(new_namespace):
    shop = new_namespace()
    etcd = shop.pod("etcd")
    etcd["metadata"]["namespace"] = shop.name
    etcd["spec"]["containers"] = containers(shop, {"etcdctl": BUSYBOX, "etcd": BUSYBOX})
    manifest = shop.cluster.kubeconfig.with_name("static") / f"{shop.name}.json"
    manifest.write_text(json.dumps(etcd))
    try:
        shop.settle(1)
        [node] = nodes_of(shop, "etcd", main_container_only=True, one_per_workload=True)
        assert node["nodename"] == "etcd-node1-etcd"
        assert execute(node).code == 0
    finally:
        manifest.unlink()
    assert shop.marks() == ["etcd"]


@pytest.mark.own_clusters
def test_an_image_of_another_repository_needs_container(new_namespace):
    shop = new_namespace()
    deployed(shop, {"front": "local/shop:1", "shop": BUSYBOX})
    for name, settings in (
        ("rollout", {"action": "set-image"}),
        ("run", {"place": "one-off", "task": "migrate", "command": SAY_WHERE}),
    ):
        refused = start(name, shop, "deploy/web", image=BASH, **settings).finish()
        refused.assert_failed(255, "container: say which one")
    assert images_of(shop) == ["local/shop:1", BUSYBOX]
    assert len(shop.pods()) == 1
    assert shop.get("leases")["items"] == []

    run = start("rollout", shop, "deploy/web", action="set-image", image="local/shop:2").finish()
    assert run.code == 0
    assert "the image of front in" in run.stdout
    assert images_of(shop) == ["local/shop:2", BUSYBOX]


def test_a_job_that_is_made_by_hand_belongs_to_its_cron_job(new_namespace):
    shop = new_namespace()
    shop.apply(shop.cron_job("report", env=[{"name": "WHERE", "value": "report"}]))
    shop.kubectl("create", "job", "--from=cronjob/report", "try-again")
    shop.settle(1)
    [node] = nodes_of(shop, None, one_per_workload=True)
    assert node["default:workload_id"] == f"{shop.name}/cronjob/report"
    assert execute(node).code == 0
    [node] = nodes_of(shop, None, config_file="", **shop.account("weak", "list-pods"))
    assert node["default:workload_id"] == f"{shop.name}/job/try-again"
    assert shop.marks() == ["report"]


def test_a_deployment_keeps_a_name_that_its_replica_set_cuts_short(new_namespace):
    shop, name = new_namespace(), "w" * 250
    web = shop.workload("web", 1)
    web["metadata"]["name"] = name
    shop.apply(web)
    eventually(lambda: any(map(is_ready, shop.pods())))
    assert [node["default:workload"] for node in nodes_of(shop, None)] == [name]
