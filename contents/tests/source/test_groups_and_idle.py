"""Nodes for a group of workloads, for a workload with no pod, and for a native sidecar."""

import pytest

from contents.listing import options
from contents.run.step import main as run

from ..controllers import controller, pod_of, template
from ..pods import make_pod
from ..scripts import variables

STABLE = "${default:namespace}-${default:workload}-${default:container_name}-${index}"


def of_shop(name, deployment, **details):
    return pod_of(name, deployment, {"release": "shop"}, **details)


@pytest.fixture
def listing(source, live, kubeconfig):
    return lambda *flags, **settings: source(
        *flags, config_file=kubeconfig({"test": live.url}), **settings
    )


def test_a_group_has_one_index_1_whatever_its_containers_are_called(listed):
    pods = [
        of_shop("web-a", "web", containers=["web", "proxy"]),
        of_shop("worker-a", "worker", containers=["worker", "proxy"], created=1),
        pod_of("shop-a", "shop"),
        pod_of("by-other-key", "x", {"Deployment": "shop"}),
        of_shop("web-b", "web", namespace="lab"),
    ]
    run = listed(pods, group_by="release, labels:Deployment", one_per_workload=True)
    assert run.names == [
        *("worker-a-worker", "worker-a-proxy", "shop-a-app", "by-other-key-app", "web-b-app")
    ]
    assert set(run.column("default:group")) == {"shop"}
    assert run.column("default:pod_count") == [2, 2, 1, 1, 1]


def test_one_workload_in_two_groups_keeps_both_nodes(listed):
    pods = [pod_of(name, labels={"track": name}) for name in ("blue", "green")]
    run = listed(pods, group_by="track", one_per_workload=True, nodename_format=STABLE)
    assert len(set(run.names)) == 2


def test_an_old_knative_revision_that_wakes_up_is_not_the_newest(listed):
    def revision(number, created):
        labels = {"service": "hello", "serving.knative.dev/configurationGeneration": str(number)}
        return pod_of(f"hello-{number}", f"hello-{number}", labels, created=created)

    run = listed([revision(9, created=5), revision(10, created=0)], group_by="service")
    assert run.column("run_once") == [False, True]


def test_a_groups_node_finds_the_live_best_pod(live, node_of, execute):
    live.pods = [of_shop("blue-a", "blue")]
    node = node_of(group_by="tier, release", one_per_workload=True)
    live.pods = [
        of_shop("green-a", "green", containers=["renamed"]),
        pod_of("shop-a", "shop", created=1),
        pod_of("tiered", "blue", {"release": "shop", "tier": "x"}, created=1),
    ]
    assert execute(node).code == 0
    assert live.started == ["green-a/renamed"]


def test_a_bad_label_key(listed):
    listed([], group_by="app=web").assert_failed(2, "group_by", "key of a label")


def test_an_idle_workload_has_the_name_that_it_has_when_running(live, web_deployment, listing):
    settings = {"include_idle": True, "one_per_workload": True, "nodename_format": STABLE}
    [running] = listing(**settings).nodes
    for live.pods in ([], [pod_of("web-a", states={"app": "terminated"})]):
        [idle] = listing(**settings).nodes
        same = ["nodename", "run_once", "default:workload_id", "default:image", "labels:app"]
        assert [idle[key] for key in same] == [running[key] for key in same]
        assert (idle["default:status"], idle["default:pod_count"]) == ("idle", 0)


def test_each_kind_is_listed_once_and_ranks_last_in_its_group(live, listing):
    live.pods = [pod_of("a", "other", {"app": "job"})]
    for plural in ("deployments", "statefulsets", "daemonsets"):
        live.add(plural, controller("job"))
    live.add("cronjobs", controller("job", jobTemplate={"spec": {"template": template("job")}}))
    kinds = listing(include_idle=True).column("default:workload_kind")
    assert kinds == ["Deployment", "Deployment", "StatefulSet", "DaemonSet", "CronJob"]
    grouped = listing(include_idle=True, group_by="app", one_per_workload=True)
    assert grouped.names == ["a-app"]
    assert grouped.column("default:pod_count") == [1]


@pytest.mark.parametrize(
    ("settings", "is_listed"),
    [
        *(
            ({"label_selector": text}, True)
            for text in ("app=web", "app == web,n", "app in (a, web),!x", "x notin (a)", "n>1,x!=a")
        ),
        *(
            ({"label_selector": text}, False)
            for text in ("app=we", "x", "!app", "app notin (web)", "app=web,n<2", "app!=web", "x=")
        ),
        ({"field_selector": "status.phase=Running,metadata.namespace=prod"}, True),
        ({"field_selector": "spec.nodeName=worker-1"}, False),
        ({"exclude_namespaces": "prod"}, False),
    ],
)
def test_a_template_is_held_to_the_selectors(live, listing, settings, is_listed):
    live.pods, [idle] = [], live.add("deployments", controller())
    idle["spec"]["template"]["metadata"]["labels"]["n"] = "2"
    assert len(listing(include_idle=True, **settings).nodes) == is_listed


@pytest.mark.parametrize(
    ("details", "settings", "names"),
    [
        ({}, {}, ["web-0-app", "web-0-proxy"]),
        ({"states": {"proxy": "terminated"}}, {}, ["web-0-app"]),
        ({"states": {"app": "terminated"}}, {}, ["web-0-proxy", "web-app"]),
        ({"states": {"app": "terminated"}}, {"main_container_only": True}, ["web-app"]),
        ({"states": {"app": "terminated"}}, {"one_per_workload": True}, ["web-0-proxy", "web-app"]),
        ({"states": {"app": "waiting"}}, {}, ["web-0-app", "web-0-proxy"]),
        ({"states": {"app": "waiting"}}, {"running": True}, ["web-0-proxy", "web-app"]),
        ({"phase": "Failed"}, {}, ["web-app"]),
        ({"deleting": True}, {}, ["web-0-app", "web-0-proxy"]),
    ],
)
def test_a_workload_is_idle_exactly_when_no_main_container_of_it_is_listed(
    live, listing, details, settings, names
):
    live.pods = [pod_of("web-0", containers=["app", "proxy"], **details)]
    [idle] = live.add("deployments", controller())
    idle["spec"]["template"]["spec"]["containers"] += [{"name": "proxy"}]
    listed = listing(include_idle=True, **settings)
    assert listed.names == names
    assert listed.column("run_once").count(True) == 1


def test_steps_on_an_idle_node(live, web_deployment, node_of, execute, step, provider):
    pods, live.pods, web_deployment["spec"]["replicas"] = live.pods, [], 0
    node = node_of(include_idle=True)
    execute(node).assert_failed(255, "scaled to zero", "place=one-off")
    planned = step(run, node, task="t", command="true", place="one-off", dry_run=True)
    assert "Would run t in the one-off pod" in planned.stdout
    settings = {"config_file": node["kubernetes:config_file"], "include_idle": True}
    assert "prod/deployment/web" in provider(options, variables("CONFIG", settings)).stdout
    live.pods = pods
    assert execute(node).code == 0


@pytest.mark.parametrize("one_per_workload", [False, True])
def test_a_step_enters_a_native_sidecar(live, source, kubeconfig, execute, one_per_workload):
    live.pods = [pod := make_pod(annotations={"kubectl.kubernetes.io/default-container": "agent"})]
    pod["spec"]["initContainers"] = [
        {"name": "setup"},
        {"name": "agent", "restartPolicy": "Always"},
    ]
    pod["status"]["initContainerStatuses"] = [{"name": "agent", "state": {"running": {}}}]
    settings = {"config_file": kubeconfig({"test": live.url}), "one_per_workload": one_per_workload}
    assert source(**settings).names == ["solo-app"]
    app, agent = source(include_sidecars=True, **settings).nodes
    assert app["default:main_container"] is True
    assert agent["default:main_container"] is False
    assert execute(agent).code == 0
    assert live.started == ["solo/agent"]


def test_explain(live, listing):
    live.pods = [
        pod_of("web-new", revision="new", created=1, containers=["app", "proxy"]),
        pod_of("web-old"),
        pod_of("web-sick", ready=False),
        pod_of("web-canary", labels={"canary": "1"}),
        make_pod("db-1", owner="StatefulSet/db"),
        make_pod("db-0", owner="StatefulSet/db", deleting=True),
        make_pod("done", states={"app": "terminated"}),
        make_pod("elsewhere", namespace="lab"),
    ]
    settings = {"running": True, "one_per_workload": True, "main_container_only": True}
    run = listing("--explain", label_selector="canary!=1", namespace_filter="prod", **settings)
    assert run.stdout.splitlines() == [
        "lab/pod/elsewhere",
        "  left out  elsewhere: namespace_filter does not let it through",
        "prod/deployment/web",
        "  best      web-new: it is ready, and it has a newer revision than web-old",
        "  main      app: it is the first that is no well-known sidecar",
        "  node      web-new/app: web-new-app, index 1",
        "  left out  web-old/app: it has index 2, and one_per_workload is on",
        "  left out  web-new/proxy: it is not the main container, and main_container_only is on",
        "  left out  web-sick/app: its status is ContainersNotReady, and running is on",
        "  left out  web-canary: label_selector does not let it through",
        "prod/pod/done",
        "  left out  done/app: the container has ended",
        "prod/statefulset/db",
        "  best      db-1: it is ready, and db-0 is being deleted",
        "  node      db-1/app: db-1-app, index 1",
        "  left out  db-0/app: it has index 2, and one_per_workload is on",
    ]
