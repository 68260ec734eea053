"""A label picks the account for a node's steps. There is no fallback."""

import pytest

from contents.read.fetch import main as fetch
from contents.read.logs import main as logs
from contents.rollout.step import main as rollout
from contents.run.step import main as run

from ..controllers import pod_of

ROUTES = "pci pci-admin payments pro*\r\nbatch batch-runner lab;"
STEPS = {
    run: {"task": "t", "command": "true"},
    rollout: {"action": "restart", "wait": False},
    logs: {},
    fetch: {"path": __file__},
}


@pytest.fixture
def routed(live, web_deployment, source, kubeconfig):
    servers = dict.fromkeys(["test", "pci-admin", "batch-runner"], live.url)
    path = kubeconfig(servers | {"far": "https://far.test"}, path="routes")

    def listing(**settings):
        usual = {"config_file": path, "route_by": "labels:access", "routes": ROUTES}
        listed = source(**usual | settings)
        live.server.requests.clear()
        return listed

    return listing


def label(live, value, place="labels"):
    live.pods = [pod_of("web-0")]
    if value is not None:
        live.pods[0]["metadata"][place]["access"] = value


@pytest.fixture
def every_step(execute, step):
    return lambda node: [execute(node), *(step(each, node, **STEPS[each]) for each in STEPS)]


@pytest.mark.parametrize(("value", "account"), [(None, "test"), ("pci", "pci-admin")])
def test_each_step_uses_the_routes_account(live, routed, every_step, value, account):
    label(live, value)
    [node] = routed().nodes
    assert node.get("default:route") == value
    assert [each.code for each in every_step(node)] == [0] * 5
    assert live.tokens == {f"s3cret-{account}"}


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("batch", 'The route "batch" is not granted to the namespace prod'),
        ("PCI", 'There is no route "PCI"'),
        ("", 'There is no route ""'),
    ],
)
def test_an_ungranted_or_unknown_route_runs_nothing(live, routed, every_step, value, error):
    label(live, value)
    [node] = routed().nodes
    assert error in node["default:route_error"]
    assert "default:route" not in node
    # Nor may the official plugin's steps fall back to the source's account.
    assert node["kubernetes:config_file"].startswith("/dev/null/")
    for result in every_step(node):
        result.assert_failed(255, error)
    assert live.server.requests == []


@pytest.mark.parametrize("one_per_workload", [False, True])
@pytest.mark.parametrize(("listed", "now"), [("pci", "batch"), ("pci", None), (None, "pci")])
@pytest.mark.parametrize("place", ["labels", "annotations"])
def test_a_relabelled_pod_runs_nothing(
    live, routed, every_step, listed, now, one_per_workload, place
):
    label(live, listed, place)
    [node] = routed(
        route_by=f"{place}:access", annotations="*", one_per_workload=one_per_workload
    ).nodes
    label(live, now, place)
    for result in every_step(node):
        result.assert_failed(255, "web-0 now asks for")
    assert (live.started, live.writes) == ([], [])


@pytest.mark.parametrize("main", [run, logs, fetch])
def test_a_pod_that_comes_while_a_step_waits_is_checked_too(live, routed, step, main):
    def relabel_after_the_first_list(request):
        live.respond(request)
        if "/pods?" in request.path:
            label(live, "batch")

    label(live, "pci")
    [node] = routed().nodes
    live.server.respond = relabel_after_the_first_list
    step(main, node, **STEPS[main]).assert_failed(255, "web-0 now asks for")
    assert live.started == []


def test_a_namespaces_label_and_an_idle_workloads_template(
    live, routed, web_deployment, step, execute
):
    [namespace] = live.add(
        "namespaces", {"metadata": {"name": "prod", "labels": {"access": "pci"}}}
    )
    [node, *_] = routed(route_by="namespace_labels:access", namespace_selector="access").nodes
    assert execute(node).code == 0
    assert live.tokens == {"s3cret-pci-admin"}
    namespace["metadata"]["labels"]["access"] = "batch"
    execute(node).assert_failed(255, 'now asks for the route "batch"')

    live.pods = []
    [idle] = routed(include_idle=True).nodes
    web_deployment["spec"]["template"]["metadata"]["labels"]["access"] = "pci"
    step(run, idle, place="one-off", **STEPS[run]).assert_failed(255, "The template of")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"routes": "a absent *"}, "has no context absent"),
        ({"routes": "a far *"}, "reaches https://far.test"),
        ({"routes": "pci pci-admin"}, "a value, a context and namespaces"),
        ({"routes": "pci pci-admin x, batch batch-runner *"}, 'Put ";" between routes'),
        ({"route_by": ""}, "set route_by"),
        ({"route_by": "access"}, "labels:KEY"),
        ({"route_by": "annotations:access"}, "add access to annotations"),
        ({"route_by": "namespace_labels:access"}, "namespace_selector"),
        ({"config_file": "", "url": "https://k8s.test", "token": "t"}, "Set config_file"),
    ],
)
def test_bad_settings(routed, settings, cause):
    routed(**settings).assert_failed(2, cause)
