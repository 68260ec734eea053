import threading

import pytest

from contents.listing import options

from ..canned import PODS, URL
from ..pods import make_pod, page, replicas
from ..scripts import variables

SERVERS = {"prod-eu": URL, "prod-us": "https://us.test", "arn:aws:eks:1/lab": "https://lab.test"}


@pytest.fixture
def three(source, kubeconfig, canned):
    for url in SERVERS.values():
        canned.get(f"{url}/api/v1/pods", json=page(replicas("web", 1)))
    return lambda **settings: source(config_file=kubeconfig(SERVERS), **settings)


def test_each_context_gives_its_own_nodes(three, canned):
    run = three(contexts="prod-*, lab = arn:aws:eks:1/lab, us=prod-us")
    assert run.names == ["web-0-app-prod-eu", "web-0-app-us", "web-0-app-lab"]
    assert run.column("run_once") == [True] * 3
    assert set(run.column("node-executor")) == {"kubernetes-workloads-executor"}
    tokens = {each.hostname: each.headers["Authorization"] for each in canned.history}
    assert tokens["us.test"] == "Bearer s3cret-prod-us"


def test_clusters_that_share_a_name_all_get_a_suffix(three):
    run = three(contexts="prod-eu, arn*", nodename_format="${default:workload}")
    assert run.names == ["web-prod-eu", "web-arn-aws-eks-1-lab"]
    assert "add ${default:cluster} to" in run.stderr


def test_the_official_steps_cannot_load_such_a_nodes_kubeconfig(three, source):
    [path] = three(contexts="prod-us").column("kubernetes:config_file")
    source(config_file=path).assert_failed(3, "no such file")


@pytest.mark.parametrize(
    ("contexts", "cause"),
    [("prod-eu, stage*", "It has: prod-eu, prod-us"), ("x=prod-*", "two clusters")],
)
def test_bad_contexts(three, contexts, cause):
    three(contexts=contexts).assert_failed(2, cause)


def test_two_contexts_for_one_server_would_run_a_job_twice(source, kubeconfig):
    path = kubeconfig({"a": "https://k8s.test", "b": "https://K8S.test:443/"})
    source(config_file=path, contexts="*").assert_failed(2, "a and b", "twice")


def test_contexts_need_a_kubeconfig(cluster):
    cluster(contexts="a").assert_failed(2, "config_file")


def test_one_failing_cluster_fails_the_source_by_name(three, canned):
    canned.get("https://us.test/api/v1/pods", status_code=403)
    three(contexts="*").assert_failed(4, "Cluster prod-us: ")


def when_all_have_asked(count):
    """Answer only once this many requests wait together, which listing in turn never reaches."""
    together = threading.Barrier(count, timeout=20)

    def respond(request):
        together.wait()
        request.reply(page([make_pod(namespace=request.path.split("/")[-2])]))

    return respond


def test_clusters_are_listed_at_the_same_time(source, kubeconfig, serve):
    respond = when_all_have_asked(3)
    path = kubeconfig({name: serve(respond).url for name in "abc"})
    assert source(config_file=path, contexts="*").column("default:cluster") == list("abc")


def labelled(kind, **named):
    return page(
        [{"metadata": {"name": n, "labels": labels}} for n, labels in named.items()], kind=kind
    )


NAMESPACES = labelled("PartialObjectMetadataList", a={"team": "x"}, b={"team": "y"}, c={})


def test_namespace_selector_costs_one_more_list(cluster, canned):
    canned.get(f"{URL}/api/v1/namespaces?labelSelector=d%3Dpay", json=NAMESPACES)
    canned.get(PODS, json=page(make_pod(namespace=name) for name in "abcd"))
    template = "${namespace_labels:team}"
    run = cluster(namespace_selector="d=pay", exclude_namespaces="c", nodename_format=template)
    assert run.names == ["x", "y"]
    assert len(canned.history) == 2


def test_namespace_selector_with_only_roles_lists_side_by_side(source, serve):
    in_namespace = when_all_have_asked(3)

    def respond(request):
        if request.path.startswith("/api/v1/namespaces?"):
            return request.reply(NAMESPACES)
        return in_namespace(request) if "/namespaces/" in request.path else request.reply({}, 403)

    run = source(url=serve(respond).url, token="t", namespace_selector="d=pay")
    assert run.column("default:namespace") == list("abc")


def test_node_details(cluster, canned):
    labels = {
        "topology.kubernetes.io/zone": "eu-1a",
        "topology.kubernetes.io/region": "eu-1",
        "karpenter.sh/nodepool": "spot",
        "kubernetes.io/arch": "arm64",
        "kubernetes.io/os": "linux",
    }
    hosts = labelled("NodeList", a=labels, b={"kubernetes.io/os": "windows"})
    pods = [make_pod(name) for name in ("a", "b", "gone")]
    for pod in pods:
        pod["spec"]["nodeName"] = pod["metadata"]["name"]
    canned.get(f"{URL}/api/v1/nodes", json=hosts)
    canned.get(PODS, json=page(pods))
    keys = ["default:zone", "default:region", "default:node_pool", "osArch", "osFamily", "osName"]
    assert [[node[key] for key in keys] for node in cluster(node_details=True).nodes] == [
        ["eu-1a", "eu-1", "spot", "arm64", "unix", "linux"],
        [None, None, None, None, "windows", "windows"],
        [None] * 6,
    ]


@pytest.mark.parametrize(
    ("settings", "offered"),
    [
        ({}, ["prod/deployment/api", "prod/deployment/web"]),
        ({"attribute": "Default:Namespace"}, ["prod"]),
        ({"attribute": "workload"}, ["api", "web"]),
        ({"attribute": "annotations:a"}, ["fine"]),
        ({"attribute": "annotations:a", "annotations": "a"}, ["fine"]),
    ],
)
def test_options_are_sorted_distinct_and_whole(provider, kubeconfig, canned, settings, offered):
    pods = replicas("web", annotations={"a": "cut:short"}) + replicas(
        "api", annotations={"a": "fine"}
    )
    canned.get(PODS, json=page(pods))
    run = provider(options, variables("CONFIG", {"config_file": kubeconfig(), **settings}))
    lines = [f"{value}:{value}" for value in offered]
    assert run.stdout.splitlines() == ["==START_OPTIONS==", *lines, "==END_OPTIONS=="]
    assert ("cut:short" in run.stderr) == (offered == ["fine"])
