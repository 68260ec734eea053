"""Steps choose their pod from the API server's cache. One that lags must not mislead them."""

from copy import deepcopy

import pytest

from contents.run.step import main as run

from ..controllers import pod_of


@pytest.fixture(params=["executor", "run step"])
def enter(request, live, node_of, execute, step):
    """Freeze the cache, and give a way to run a command in the workload."""
    node, live.cached_pods = node_of(one_per_workload=True), deepcopy(live.pods)
    if request.param == "executor":
        return lambda: execute(node)
    return lambda: step(run, task="migrate", command="true")


def test_no_list_makes_etcd_read_the_whole_namespace(live, enter):
    assert enter().code == 0
    lists = [each.query for each in live.server.requests if "/pods?" in each.path]
    cached, *named = [(query.get("resourceVersion"), query.get("fieldSelector")) for query in lists]
    assert cached == (["0"], None)
    assert named in ([(None, ["metadata.name=web-7f4b-0"])] * count for count in (1, 2))


@pytest.mark.parametrize("now", [[], [pod_of("web-7f4b-0", revision="7f4b", ready=False)]])
def test_a_pod_that_has_gone_or_turned_unready_is_passed_over(live, enter, now):
    live.pods[:1] = now
    assert enter().code == 0
    assert live.started == ["web-7f4b-1/app"]


def test_a_pod_that_the_cache_lacks_is_found(live, enter):
    live.cached_pods = []
    assert enter().code == 0
    assert live.started == ["web-7f4b-0/app"]


def test_an_execution_stays_in_a_pod_that_the_cache_lacks(live, web_deployment, node_of, execute):
    node = node_of(one_per_workload=True)
    execute(node)
    live.cached_pods = live.pods[1:]
    execute(node)
    assert live.started == ["web-7f4b-0/app"] * 2


def test_only_one_sees_a_second_pod_that_the_cache_lacks(live, step):
    live.cached_pods = live.pods[:1]
    step(run, task="migrate", command="true", only_one=True).assert_failed(255, "3 pods match")
