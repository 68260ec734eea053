import pytest

from ..pods import make_pod, replicas, web

BY_WORKLOAD = "${default:workload}"


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("$<default:namespace>.${ Default:Name }", "prod.solo"),
        ("${run_once}-${terminated}-${index}", "true-false-1"),
        ("a${nothing}${}b", "ab"),
        ("${labels:none} ${labels:none}", "solo-app"),
        ("${labels:again}", "$<index>"),
        ("$5{x}>", "$5{x}>"),
    ],
)
def test_template(listed, template, name):
    assert listed([make_pod(labels={"again": "$<index>"})], nodename_format=template).names == [
        name
    ]


SHARED = {
    "no namespace keeps it": (
        [web("a"), web("b", namespace="staging")],
        ["web-prod", "web-staging"],
        "add ${default:namespace} to",
    ),
    "no kind keeps it": (
        [web("a"), make_pod("b", owner="Odd Kind/web")],
        ["web-deployment", "web-odd-kind"],
        "add ${default:workload_kind} to",
    ),
    "the main container and the lowest index keep it": (
        replicas("web", 2, containers=["app", "proxy"]),
        ["web", "web-proxy", "web-2", "web-proxy-2"],
        "so 3 got a suffix, as in web-2. To choose the names yourself, "
        "add ${default:container_name} and ${index} to",
    ),
    "only those that still share it go on": (
        [web("a"), web("b"), web("c", namespace="lab")],
        ["web-prod", "web-prod-2", "web-lab"],
        "add ${default:namespace} and ${index} to",
    ),
    "a made-up name gives way to a rendered one": (
        [web("a"), web("b"), make_pod("web-2"), make_pod("web-2-2")],
        ["web", "web-2-3", "web-2", "web-2-2"],
        "add ${index} to",
    ),
    "the best of two main containers keeps it": (
        [web("old"), web("new", revision="n", created=1, containers=["server"])],
        ["web-2", "web"],
        "add ${index} to",
    ),
}


@pytest.mark.parametrize(("pods", "names", "advice"), SHARED.values(), ids=SHARED)
def test_a_shared_name(listed, pods, names, advice):
    run = listed(pods, nodename_format=BY_WORKLOAD)
    assert run.names == names
    assert advice in run.stderr
    assert run.stderr.count("\n") == 1


def test_workloads_that_share_a_name_have_no_keeper(listed):
    run = listed([web("a"), make_pod("b", deployment="api")], nodename_format="x")
    assert run.names == ["x-web", "x-api"]


def test_the_lowest_index_of_those_that_share_a_name_keeps_it(listed):
    pods = [web(name, labels={"role": role}) for name, role in ["ap", "br", "cr"]]
    assert listed(pods, nodename_format="${labels:role}").names == ["p", "r", "r-3"]


def test_counting_on_spares_a_name_that_another_node_asked_for(listed):
    apps = [("a", "head"), ("b", "worker"), ("c", "worker")]
    pods = [make_pod(name, owner="Ray/web", containers=[app]) for name, app in apps]
    assert listed(pods, nodename_format=BY_WORKLOAD).names == ["web", "web-3", "web-2"]


@pytest.mark.parametrize("template", ["", "$<default:name>-${default:container_name}"])
def test_under_the_default_format_the_last_listed_keeps_it(listed, template):
    pods = [make_pod("db", namespace=namespace) for namespace in ("b", "c", "a")]
    assert listed(pods, nodename_format=template).names == ["db-app-b", "db-app-c", "db-app"]


def test_a_given_name_that_repeats_in_a_workload_goes_to_its_best_main_container(listed):
    pods = replicas("billing", containers=["istio-proxy", "app"])
    pods[0]["status"]["conditions"] = []
    run = listed(pods, mapping="nodename.selector=default:workload")
    [node] = run.nodes
    keys = ("nodename", "index", "run_once", "default:name", "default:container_name")
    assert [node[key] for key in keys] == ["billing", 1, True, "billing-1", "app"]
    assert run.stderr == ""
    explained = listed(pods, "--explain", mapping="nodename.selector=default:workload").stdout
    assert "node      billing-1/app: billing, index 1" in explained
    assert explained.count("a better container has the same nodename") == 5


def test_a_pods_name_goes_to_its_main_container(listed):
    run = listed([make_pod(containers=["app", "proxy"])], mapping="nodename.selector=default:name")
    assert run.names == ["solo"]
    assert run.column("default:container_name") == ["app"]


def test_across_workloads_the_last_listed_keeps_a_given_name(listed):
    pods = [web("a", namespace="lab"), web("b"), web("c", namespace="lab")]
    run = listed(pods, mapping="nodename.selector=default:workload")
    assert run.names == ["web", "web-prod"]
    assert run.column("default:name") == ["a", "b"]
    assert "add ${default:namespace} to nodename_format, and set no nodename" in run.stderr


def test_a_given_name_wins_over_a_rendered_one(listed):
    pods = [make_pod("x"), make_pod("a", labels={"n": "x"})]
    run = listed(pods, mapping="nodename.selector=labels:n", nodename_format="${default:name}")
    assert run.names == ["x-2", "x"]


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("web-$index", "index"),
        ("$default:name-x", "default:name"),
        ("web-$(index)", "index"),
        ("${index}-{workload}", "workload"),
        ("{{ labels:app }}", "labels:app"),
        ("web-<index>", "index"),
    ],
)
def test_a_placeholder_in_another_spelling_is_refused(listed, template, name):
    listed([make_pod()], nodename_format=template).assert_failed(2, f"${{{name}}} or $<{name}>")


def test_a_given_name_is_text_and_needs_no_warning(listed):
    run = listed(replicas("web", 2), mapping="nodename.selector=index")
    assert (run.names, run.stderr) == (["1", "2"], "")
