"""Which container is the app, for nodes and for every step."""

import pytest

from contents.read.logs import main as logs
from contents.rollout.step import main as rollout

from ..controllers import pod_of
from ..pods import make_pod, web

DEFAULT = "kubectl.kubernetes.io/default-container"
ONE_OFF = {"place": "one-off", "dry_run": True}


@pytest.mark.parametrize(
    ("containers", "details", "main", "reason"),
    [
        ("proxy app", {}, "proxy", "first that is no well-known sidecar"),
        ("web app", {"annotations": {DEFAULT: "app"}}, "app", DEFAULT),
        ("app istio-proxy", {"annotations": {DEFAULT: "istio-proxy"}}, "istio-proxy", DEFAULT),
        ("app web", {"annotations": {DEFAULT: "gone"}}, "web", "name of its workload"),
        ("app web-server", {}, "app", "first"),
        ("kube-rbac-proxy shop", {}, "shop", "first"),
        ("istio-proxy linkerd-proxy app", {}, "app", "first"),
        ("oauth2-proxy cloud-sql-proxy cloudsql-proxy pgbouncer app", {}, "app", "first"),
        ("fluent-bit filebeat vector app", {}, "app", "first"),
        ("config-reloader server-configmap-reload grafana-sc-dashboard app", {}, "app", "first"),
        ("istio-proxy linkerd-proxy", {}, "istio-proxy", "all are"),
        ("istio-proxy config-reloader fluentd", {}, "fluentd", "all are"),
        ("pgbouncer exporter", {"labels": {"component": "pgbouncer"}}, "pgbouncer", "labels"),
        ("fluentd app", {"labels": {"logging": "fluentd"}}, "app", "first"),
    ],
)
def test_the_rule_and_its_reason(listed, containers, details, main, reason):
    pods = [web("a", containers=containers.split(), **details)]
    assert [n["default:container_name"] for n in listed(pods).nodes if n["run_once"]] == [main]
    assert listed(pods, main_container_only=True).column("default:container_name") == [main]
    [line] = [each for each in listed(pods, "--explain").stdout.split("\n") if "  main  " in each]
    assert line.split()[1] == f"{main}:"
    assert reason in line


def test_a_static_pods_namesake(listed):
    pod = make_pod("etcd-cp1", owner="v1/Node/cp1", containers=["etcdctl", "etcd"])
    assert listed([pod], main_container_only=True).names == ["etcd-cp1-etcd"]


@pytest.fixture
def having(live, web_deployment):
    """Give the Deployment and its pod these containers. The result reads their images."""

    def give(images, annotations=None):
        template = web_deployment["spec"]["template"]
        template["metadata"]["annotations"] = annotations or {}
        template["spec"]["containers"] = [{"name": n, "image": i} for n, i in images.items()]
        stored = live.objects["replicasets"][0]["spec"]["template"]
        stored["spec"], stored["metadata"]["annotations"] = (
            dict(template["spec"]),
            annotations or {},
        )
        live.pods = [pod_of("web-0", containers=images, annotations=annotations)]
        return lambda: [each["image"] for each in template["spec"]["containers"]]

    return give


@pytest.mark.parametrize(("first", "main"), [("kube-rbac-proxy", "shop"), ("front", "web")])
def test_every_step_takes_the_main_container(live, having, step, migrate, source, first, main):
    images = having({first: f"{first}:1", main: f"{main}:1"})
    assert f"in the container {main} of the pod web-0 ({main}:1)" in migrate().stderr
    assert live.started == [f"web-0/{main}"]
    assert f"the container {main} of the one-off pod" in migrate(task="t", **ONE_OFF).stdout
    assert f"Using the container {main} of web-0" in step(logs).stderr
    assert live.server.requests[-1].query["container"] == [main]
    done = step(rollout, action="set-image", image=f"{main}:2", wait=False)
    assert f"Set the image of {main} in prod/deployment/web to {main}:2" in done.stdout
    assert images() == [f"{first}:1", f"{main}:2"]
    live.pods = []
    idle = source(url=live.url, token="t", include_idle=True)
    assert idle.column("default:container_name") == [main]


FRONT_AND_SHOP = {"front": "local/bash:1", "shop": "local/busybox:1"}


@pytest.mark.parametrize(
    ("images", "image"),
    [
        (FRONT_AND_SHOP, "local/busybox:2"),
        (FRONT_AND_SHOP, "local/other:2"),
        ({"front": "a.example/server:1", "shop": "b.example/server:1"}, "b.example/server:2"),
    ],
)
def test_an_image_of_another_repository_needs_container(live, having, step, migrate, images, image):
    having(images)
    for refused in (
        step(rollout, action="set-image", image=image),
        step(rollout, action="set-image", image=image, container="*"),
        migrate(image=image),
        migrate(image=image, place="one-off"),
        migrate(image=image, place="one-off", once_per="image", lock="db"),
        migrate(image=image, place="one-off", once_per="key", key="k"),
    ):
        refused.assert_failed(255, "container: ", "front (", "shop (")
    assert (live.writes, live.started) == ([], [])


@pytest.mark.parametrize(
    ("image", "container", "annotations", "changed"),
    [
        ("local/bash:2", "", {}, "front"),
        ("local/bash@sha256:" + "0" * 64, "", {}, "front"),
        ("mirror.example/hub/local/bash:2", "", {}, "front"),
        ("local/busybox:2", "shop", {}, "shop"),
        ("local/other:2", "", {DEFAULT: "shop"}, "shop"),
    ],
)
def test_an_image_whose_container_is_clear(
    having, step, migrate, image, container, annotations, changed
):
    images, given = having(FRONT_AND_SHOP, annotations), {"image": image, "container": container}
    assert f"the container {changed} of" in migrate(**given, **ONE_OFF).stdout
    assert f"image of {changed} in" in step(rollout, action="set-image", wait=False, **given).stdout
    assert images() == [*(FRONT_AND_SHOP | {changed: image}).values()]


@pytest.mark.parametrize("names", [["app"], ["app", "worker"]])
def test_any_image_will_do_where_it_goes_to_every_container(having, step, names):
    images = having(dict.fromkeys(names, "old:1"))
    step(
        rollout,
        action="set-image",
        image="new:2",
        container="*" if len(names) > 1 else "",
        wait=False,
    )
    assert images() == ["new:2"] * len(names)
