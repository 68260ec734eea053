import pytest

from ..pods import BEGINNING, make_pod, web

NOW = int(BEGINNING.timestamp() // 60)
DAY = 24 * 60


@pytest.mark.parametrize(
    ("owner", "labels", "expected"),
    [
        ("ReplicaSet/my-web-7f4b", {"pod-template-hash": "7f4b"}, "deployment/my-web"),
        ("ReplicaSet/web7f4b", {"pod-template-hash": "7f4b"}, "replicaset/web7f4b"),
        ("ReplicationController/shop-3", {"deploymentconfig": "shop"}, "deploymentconfig/shop"),
        ("ReplicationController/shop-3", {}, "replicationcontroller/shop-3"),
        ("DaemonSet/agent", {"deploymentconfig": "shop"}, "daemonset/agent"),
        (f"Job/a-b-{NOW - 30 * DAY}", {}, "cronjob/a-b"),
        (f"Job/a-{NOW - 30 * DAY - 1}", {}, f"job/a-{NOW - 30 * DAY - 1}"),
        (f"Job/a-{NOW + DAY}", {}, "cronjob/a"),
        (f"Job/a-{NOW + DAY + 1}", {}, f"job/a-{NOW + DAY + 1}"),
        ("Job/migrate-20260105", {}, "job/migrate-20260105"),
        ("Job/migrate", {}, "job/migrate"),
        (f"Workflow/a-{NOW}", {}, f"workflow/a-{NOW}"),
        ("Node/cp1", {}, "staticpod/etcd"),
        ("longhorn.io/v1/Node/cp1", {}, "node/cp1"),
        ("ReplicationController/shop-3", {"deploymentconfig": "other"}, "deploymentconfig/shop"),
        ("ReplicationController/old", {"deploymentconfig": "x"}, "replicationcontroller/old"),
        ("StatefulSet/db-1", {"pod-template-hash": "1"}, "statefulset/db-1"),
        ("apps/v1/StatefulSet/db", {}, "statefulset/db"),
        ("extensions/v1beta1/DaemonSet/agent", {}, "daemonset/agent"),
        ("apps.kruise.io/v1beta1/StatefulSet/db", {}, "statefulset.apps.kruise.io/db"),
        ("apps.kruise.io/v1alpha1/CloneSet/db", {}, "cloneset/db"),
        (f"batch.volcano.sh/v1alpha1/Job/a-{NOW}", {}, f"job/a-{NOW}"),
        ("v1/Service/vcluster", {}, "pod/etcd-cp1"),
        ("ConfigMap/anchor", {}, "pod/etcd-cp1"),
        ("example.org/v1/Service/shop", {}, "service/shop"),
        (None, {"pod-template-hash": "cp1"}, "pod/etcd-cp1"),
    ],
)
def test_the_owner_names_the_workload(listed, owner, labels, expected):
    run = listed([make_pod("etcd-cp1", owner=owner, labels=labels)])
    assert run.column("default:workload_id") == [f"prod/{expected}"]


@pytest.mark.parametrize(("controls", "expected"), [(True, "second"), (False, "first")])
def test_the_controlling_owner_wins_else_the_first(listed, controls, expected):
    pod = make_pod()
    pod["metadata"]["ownerReferences"] = [
        {"kind": "Thing", "name": "first"},
        {"kind": "Thing", "name": "second", "controller": controls},
    ]
    assert listed([pod]).column("default:workload") == [expected]


def db(name, **details):
    return make_pod(name, owner="StatefulSet/db", **details)


def revised(name, kind, revision, generation="", **details):
    labels = {"controller-revision-hash": revision, "pod-template-generation": str(generation)}
    return make_pod(name, owner=f"{kind}/x", labels=labels, **details)


BEST_FIRST = {
    "health": [
        web("d", created=3),
        web("c", created=2, ready=False),
        web("b", created=1, deleting=True),
        web("a", states={"app": "waiting"}),
    ],
    "health before revision": [web("b"), web("a", revision="new", created=9, ready=False)],
    "a revision is as old as its oldest pod": [
        web("c", revision="new", created=5),
        web("b", created=0),
        web("a", created=9),
    ],
    "ordinal before age": [db("db-2", created=9), db("db-10"), db("db-odd")],
    "health before ordinal": [db("db-1"), db("db-0", ready=False)],
    "only a StatefulSet has ordinals": [web("web-10"), web("web-2", created=1)],
    "any kind with a revision label": [
        revised("a", "CloneSet", "new", created=1),
        revised("b", "CloneSet", "old"),
    ],
    "a DaemonSet counts its revisions, even in a rollback": [
        revised("first", "DaemonSet", "good", 1),
        revised("back", "DaemonSet", "good", 3, created=9),
        revised("bad", "DaemonSet", "bad", 2, created=5),
    ],
    "a StatefulSet keeps its order": [
        revised("db-0", "StatefulSet", "old"),
        revised("db-1", "StatefulSet", "new", created=1),
    ],
    "so does OpenKruise's": [
        make_pod("db-0", owner="apps.kruise.io/v1beta1/StatefulSet/db", created=1),
        make_pod("db-1", owner="apps.kruise.io/v1beta1/StatefulSet/db"),
    ],
    "a DeploymentConfig numbers its revisions": [
        make_pod(
            name,
            owner=f"ReplicationController/{name}",
            labels={"deploymentconfig": "api"},
            created=n,
        )
        for name, n in [("api-10", 1), ("api-9", 2), ("api-8", 0)]
    ],
    "age before name": [web("b"), web("a", created=1)],
    "name": [web("a"), web("b")],
}


@pytest.mark.parametrize("pods", BEST_FIRST.values(), ids=BEST_FIRST)
def test_index_order(listed, pods):
    assert listed(pods[::-1]).column("index") == list(range(len(pods), 0, -1))


def test_an_evicted_pod_does_not_age_the_revision_rolled_back_to(listed):
    pods = [
        web("evicted", phase="Failed"),
        web("bad", revision="b", created=5),
        web("back", created=9),
    ]
    assert listed(pods, one_per_workload=True).names == ["back-app"]


def test_namespace_kind_and_name_each_make_a_group(listed):
    pods = [web("a"), web("b", namespace="lab"), make_pod("c", owner="DaemonSet/web"), db("d")]
    assert listed(pods).column("index") == [1, 1, 1, 1]


def test_a_renamed_main_container_makes_no_second_node(listed):
    pods = [web("old"), web("new", revision="n", created=1, containers=["server", "proxy"])]
    run = listed(pods, main_container_only=True)
    assert run.column("index") == [2, 1]
    assert run.column("default:pod_count") == [2, 2]
    run = listed(pods)
    assert run.column("index") == [2, 1, 1]
    assert run.column("run_once") == [False, True, False]


def test_a_new_sidecar_has_its_pods_index(listed):
    new = web("new", revision="n", created=1, containers=["app", "proxy"], ready=False)
    run = listed([web("old"), new])
    assert run.column("index") == [1, 2, 2]
    assert run.column("default:pod_count") == [2, 2, 2]


def test_a_pod_whose_main_container_has_ended_comes_last(listed):
    both = {"containers": ["app", "proxy"], "ready": False}
    pods = [
        web("a", states={"app": "terminated"}, **both),
        web("b", states={"app": "waiting"}, **both),
    ]
    run = listed(pods, one_per_workload=True)
    assert run.names == ["b-app", "b-proxy"]
    assert run.column("run_once") == [True, False]


@pytest.mark.parametrize(
    ("settings", "indexes"),
    [
        ({}, [1, 1, 1, 1, 2, 2]),
        ({"main_container_only": True}, [1, 2, 3]),
        ({"group_by": "team"}, [1, 1, 2, 2, 3, 3]),
    ],
)
def test_an_operators_apps_are_ranked_apart_unless_joined(listed, settings, indexes):
    pods = [
        make_pod(name, owner="RayCluster/ray", containers=[app, "log"], labels={"team": "ml"})
        for name, app in [("a", "head"), ("b", "worker"), ("c", "worker")]
    ]
    run = listed(pods, **settings)
    assert run.column("index") == indexes
    assert run.column("run_once").count(True) == 1


def test_run_once_never_falls_to_a_sidecar(listed):
    pod = web("a", containers=["app", "proxy"], states={"app": "terminated"})
    run = listed([pod])
    assert run.column("run_once") == [False]
    assert "No main container of prod/deployment/web" in run.stderr


@pytest.mark.parametrize(
    ("running", "kept"),
    [(False, ["up", "unready", "waiting", "unreported", "bare"]), (True, ["up", "unreported"])],
)
def test_what_is_kept(listed, running, kept):
    pods = [
        make_pod("up"),
        make_pod("unready", ready=False),
        make_pod("waiting", states={"app": "waiting"}),
        make_pod("unreported", states={"app": "none"}),
        make_pod("bare", states={"app": "none"}, phase=None),
        make_pod("ended", states={"app": "terminated"}),
        make_pod("done", states={"app": "none"}, phase="Succeeded"),
        make_pod("evicted", states={"app": "none"}, phase="Failed"),
    ]
    assert listed(pods, running=running).column("default:name") == kept
