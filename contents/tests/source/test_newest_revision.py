"""The source and the executor know which pods have the new code, or say that they guess."""

import pytest

from contents.exec.copier import main as copier

from ..controllers import controller, deploy, pod_of, replica_set
from ..pods import make_pod
from ..scripts import step_environment


@pytest.fixture
def rolled_back(live, web_deployment):
    """The revision 7f4b is current again, although the pods of bad are younger."""
    deploy(live, revision="bad", number=2)
    for pod in live.pods[3:]:
        pod["metadata"]["creationTimestamp"] = "2026-02-01T00:00:00Z"
    good = live.objects["replicasets"][0]["metadata"]
    good["annotations"]["deployment.kubernetes.io/revision"] = "3"


def asked(live):
    return [each.path.split("?")[0].rpartition("/")[2] for each in live.server.requests]


def test_it_asks_only_when_a_deployment_has_several_revisions(
    live, web_deployment, source, kubeconfig
):
    live.pods += [
        pod_of("evicted", revision="old", phase="Failed"),
        pod_of("b", "api", revision="x"),
    ]
    source(config_file=kubeconfig({"test": live.url}))
    assert asked(live) == ["pods"]


@pytest.mark.parametrize(("may_ask", "best"), [(True, "7f4b"), (False, "bad")])
def test_mid_rollback(live, rolled_back, source, kubeconfig, execute, may_ask, best):
    live.forbidden = set() if may_ask else {"list replicasets", "get deployments"}
    live.pods += [pod_of(name, revision=name, namespace="lab") for name in "xy"]
    listing = source(config_file=kubeconfig({"test": live.url}), one_per_workload=True)
    step = execute(listing.nodes[0] | {"default:name": "gone"})
    assert listing.nodes[0]["default:revision_hash"] == best
    assert live.started == [f"web-{best}-0/app"]
    assert [run.stderr.count("guessed") for run in (listing, step)] == [not may_ask] * 2


@pytest.mark.parametrize("forbidden", [set(), {"get deployments"}])
@pytest.mark.parametrize(
    "settings",
    [{}, {"one_per_workload": True}, {"one_per_workload": True, "label_selector": "new!=1"}],
)
def test_entering_an_old_pod_gets_a_warning(
    live, web_deployment, node_of, execute, provider, settings, forbidden
):
    node, live.forbidden = node_of(**settings), forbidden
    assert execute(node).stderr == ""
    live.add(
        "pods", pod_of("web-new-0", revision="new", labels={"new": "1"}, created=1, ready=False)
    )
    live.add("replicasets", replica_set(revision="new", number=2))
    paths = {"RD_FILE_COPY_FILE": __file__, "RD_FILE_COPY_DESTINATION": "copy"}
    for run in (execute(node), provider(copier, step_environment(node, **paths))):
        assert run.code == 0
        assert "web-7f4b-0 is not of the newest revision" in run.stderr
        assert "kubernetes-workloads-run" in run.stderr


def test_a_server_that_fails_for_workloads_still_serves_pods(live, rolled_back, node_of, execute):
    def fail_for_workloads(request):
        return request.reply({}, 503) if "/apis/apps" in request.path else live.respond(request)

    live.server.respond = fail_for_workloads
    run = execute(node_of(one_per_workload=True))
    assert run.code == 0
    assert "guessed" in run.stderr


def test_a_stateful_sets_controller_names_its_newest_revision(live, node_of, execute):
    labels = {"app": "db", "controller-revision-hash": "db-old"}
    live.pods = [make_pod("db-0", owner="StatefulSet/db", labels=labels)]
    live.add("statefulsets", controller("db", status={"updateRevision": "db-new"}))
    assert "not of the newest revision" in execute(node_of()).stderr


def test_a_step_lists_only_its_own_workload_where_it_may(live, web_deployment, node_of, execute):
    execute(node_of(one_per_workload=True))
    lists = [
        each.query for each in live.server.requests if each.path.split("?")[0].endswith("/pods")
    ]
    assert [query["labelSelector"] for query in lists] == [["app=web"]] * 2
