"""A step stays with its node's own workload and app, whatever owns the pods."""

import pytest

from contents.read.logs import main as logs
from contents.rollout.step import main as rollout

from ..controllers import controller, cron_job, deploy, job, pod_of
from ..pods import make_pod

BY_KEY = {"once_per": "key", "key": "k"}


def shop(owner):
    apps = [("postgres", 1), ("web", 0)]
    return [make_pod(n, owner=owner, containers=[n, "metrics"], created=at) for n, at in apps]


def test_pods_that_a_service_owns_are_workloads_of_their_own(live, node_of, execute):
    live.pods = [make_pod(name, owner="v1/Service/vcluster") for name in ("postgres", "web")]
    nodes = [node_of(position, one_per_workload=True) for position in (0, 1)]
    assert [node["default:workload_id"] for node in nodes] == ["prod/pod/postgres", "prod/pod/web"]
    assert execute(nodes[0]).code == 0
    del live.pods[0]
    execute(nodes[0]).assert_failed(255)
    assert live.started == ["postgres/app"]


@pytest.mark.parametrize(
    ("position", "settings"), [(0, {}), (1, {}), (0, {"main_container_only": True})]
)
def test_a_node_never_moves_to_another_app(
    live, step, migrate, node_of, execute, position, settings
):
    live.pods = shop("example.org/v1/Shop/shop")
    postgres, other = live.pods
    live.pods = [postgres]
    node = node_of(position, one_per_workload=True, **settings)
    live.pods = [other]
    execute(node).assert_failed(255, "prod/shop/shop has no pod", "postgres")
    migrate(node=node, **BY_KEY).assert_failed(255)
    migrate(node=node, container="metrics", **BY_KEY).assert_failed(255)
    step(logs, node=node, timeout=0.01).assert_failed(255)
    assert live.started == []

    postgres["metadata"]["name"] = "postgres-2"
    live.pods = [other, postgres]
    assert execute(node).code == 0
    assert migrate(node=node, **BY_KEY).code == 0
    assert live.started == [f"postgres-2/{node['default:container_name']}", "postgres-2/postgres"]


def test_a_step_can_name_one_of_several_apps_and_must_if_it_has_no_node(live, migrate, node_of):
    live.pods = shop("Shop/shop")
    live.pods[0]["metadata"]["labels"] = {"role": "primary"}
    of_web = node_of(2)
    named = {"workload": "prod/shop/shop", "url": live.url, "token": "t"}
    migrate(**named, **BY_KEY).assert_failed(255, "several apps: postgres, web")
    migrate(task="a", container="postgres", **named, **BY_KEY)
    migrate(task="b", container="postgres", node=of_web, **BY_KEY)
    migrate(task="c", selector="role=primary", node=of_web, **BY_KEY)
    assert live.started == ["postgres/postgres"] * 3


def test_a_step_never_takes_one_statefulset_for_its_namesake(live, step, migrate, node_of, execute):
    live.add("statefulsets", controller("db", selector={}))
    live.pods = [
        make_pod("a-0", owner="apps/v1/StatefulSet/db"),
        make_pod("b-1", owner="apps.kruise.io/v1beta1/StatefulSet/db"),
    ]
    ours, theirs = (node_of(position, one_per_workload=True) for position in (0, 1))
    assert theirs["default:workload_id"] == "prod/statefulset.apps.kruise.io/db"
    account = {"url": live.url, "token": "t"}
    by_name = [{"workload": f"prod/{k}.apps.kruise.io/db"} for k in ("statefulset", "sts.v1beta1")]
    for number, target in enumerate([{"node": theirs}, *(each | account for each in by_name)]):
        step(rollout, action="restart", **target).assert_failed(255, "does not apply")
        assert migrate(task=f"t{number}", **target, **BY_KEY).code == 0
    assert live.started == ["b-1/app"] * 3
    restart = {"action": "restart", "wait": False, "workload": "prod/statefulsets.v1.apps/db"}
    assert step(rollout, **restart, **account).stdout == "Restarted prod/statefulset/db.\n"
    del live.pods[0]
    execute(ours).assert_failed(255)


@pytest.fixture
def by_hand(live, web_deployment):
    live.add("cronjobs", cron_job())
    live.add(
        "jobs", job("try-again", "batch/v1/CronJob/report"), job("x", "k.io/v1/CronJob/report")
    )
    live.pods = [make_pod(name, owner=f"batch/v1/Job/{name}") for name in ("try-again", "x")]


def test_a_job_that_was_made_from_a_cron_job_belongs_to_it(
    live, step, migrate, by_hand, node_of, execute
):
    node = node_of(one_per_workload=True)
    assert node["default:workload_id"] == "prod/cronjob/report"
    assert node_of(1)["default:workload_id"] == "prod/job/x"
    execute(node)
    migrate(node=node, **BY_KEY)
    migrate(workload="prod/job/try-again", url=live.url, token="t", **BY_KEY)
    assert live.started == ["try-again/app"] * 3
    live.pods[0] = make_pod(
        "ended", owner="Job/try-again", phase="Failed", states={"app": "terminated"}
    )
    live.logs["ended"] = b"its last words\n"
    assert step(logs, node=node).stdout == "its last words\n"


def test_an_account_that_may_not_read_jobs_lists_the_job(live, by_hand, source, node_of, execute):
    live.forbidden.add("list jobs")
    run = source(url=live.url, token="t")
    assert run.column("default:workload_id") == ["prod/job/try-again", "prod/job/x"]
    assert run.stderr == ""
    node = node_of(one_per_workload=True)
    live.forbidden.clear()
    assert execute(node).code == 0


def test_a_name_that_a_replica_set_has_cut_short_is_never_shown(live, migrate, node_of, listed):
    name = "w" * 250
    live.pods, live.objects["replicasets"] = [], []
    deploy(live, name)
    cut = f"{name[:248]}-7f4b"
    [replica_set] = live.objects["replicasets"]
    replica_set["metadata"]["name"] = cut
    replica_set["metadata"]["ownerReferences"][0] |= {"kind": "Deployment", "apiVersion": "apps/v1"}
    for pod in live.pods:
        pod["metadata"]["ownerReferences"][0]["name"] = cut
    node = node_of(one_per_workload=True)
    assert node["default:workload_id"] == f"prod/deployment/{name}"
    assert migrate(node=node).code == 0
    assert listed(live.pods).nodes[0]["default:workload_id"] == f"prod/replicaset/{cut}"


def test_a_pod_of_a_deleted_workload_of_the_same_name_is_not_the_new_ones(live, step, migrate):
    # It is the oldest pod, and so would be the best.
    leftover = pod_of("web-7f4b-leftover", created=-1)
    leftover["metadata"]["ownerReferences"][0]["uid"] = "uid-of-the-deleted"
    live.pods.append(leftover)
    assert migrate().stdout == "web-7f4b-0\n"
    leftover["metadata"]["labels"]["pod-template-hash"] = "old"
    assert "has rolled out" in step(rollout, timeout=0.01).stdout
    assert migrate(task="other", wait_for="rollout").code == 0


def test_a_one_off_pod_with_its_workloads_labels_is_no_replica(live, step, migrate):
    # That of a DaemonSet even has one of its revisions as the owner.
    one_off = pod_of("web-7f4b-one-off", labels={"kubernetes-workloads/one-off": "lease"})
    del one_off["metadata"]["labels"]["pod-template-hash"]
    live.pods.append(one_off)
    assert "has rolled out" in step(rollout, timeout=0.01).stdout
    assert migrate(wait_for="rollout").stdout == "web-7f4b-0\n"
