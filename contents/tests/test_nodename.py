import pytest

from .pods import make_pod, replicas, web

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
        "add ${default:name} to",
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
    pods = [web("old"), web("old2"), web("new", revision="n", created=1, containers=["server"])]
    assert listed(pods, nodename_format=BY_WORKLOAD).names == ["web-3", "web-2", "web"]


@pytest.mark.parametrize("template", ["", "$<default:name>-${default:container_name}"])
def test_under_the_default_format_the_last_listed_keeps_it(listed, template):
    pods = [make_pod("db", namespace=namespace) for namespace in ("b", "c", "a")]
    assert listed(pods, nodename_format=template).names == ["db-app-b", "db-app-c", "db-app"]


def test_a_given_name_is_never_altered(listed):
    pods = [
        make_pod(name, labels={"n": given}) for name, given in [("a", "x"), ("b", "x"), ("x", "")]
    ]
    run = listed(pods, mapping="nodename.selector=labels:n", nodename_format="${default:name}")
    assert run.names == ["x", "x", "x-2"]
    assert "repeats (x), and Rundeck will show only the last" in run.stderr


def test_a_given_name_is_text_and_needs_no_warning(listed):
    run = listed(replicas("web", 2), mapping="nodename.selector=index")
    assert (run.names, run.stderr) == (["1", "2"], "")
