import pytest

from ..pods import make_pod


def test_a_whole_node(listed):
    run = listed([make_pod("web-a", deployment="web", labels={"app": "shop"})], set_executor=True)
    assert run.stderr == ""
    assert run.nodes == [
        {
            "nodename": "web-a-app",
            "hostname": "10.0.0.1",
            "description": "running",
            "status": "running",
            "terminated": False,
            "tags": "pods",
            "index": 1,
            "run_once": True,
            "default:name": "web-a",
            "default:namespace": "prod",
            "default:cluster": None,
            "default:pod_id": "10.0.0.1",
            "default:host_id": "192.0.2.1",
            "default:host_name": "worker-1",
            "default:labels": "app:shop,pod-template-hash:7f4b",
            "default:container_name": "app",
            "default:container_id": "containerd://app",
            "default:image": "app:1",
            "default:started_at": "2026-01-05 08:00:00",
            "default:main_container": True,
            "default:status": "running",
            "default:status_message": None,
            "default:pod_status": "Running",
            "default:ready": True,
            "default:workload": "web",
            "default:workload_kind": "Deployment",
            "default:workload_id": "prod/deployment/web",
            "default:revision_hash": "7f4b",
            "default:pod_count": 1,
            "labels:app": "shop",
            "labels:pod-template-hash": "7f4b",
            "kubernetes:config_file": "",
            "kubernetes:route": "{}",
            "node-executor": "kubernetes-workloads-executor",
            "local-node-executor": "kubernetes-workloads-executor",
            "file-copier": "kubernetes-workloads-copier",
            "local-file-copier": "kubernetes-workloads-copier",
        }
    ]


def test_no_node_runs_its_steps_on_the_server_whatever_its_name(listed):
    [node] = listed([make_pod()]).nodes
    assert {key: node[key] for key in node if key.endswith(("node-executor", "file-copier"))} == {
        "local-node-executor": "kubernetes-workloads-executor",
        "local-file-copier": "kubernetes-workloads-copier",
    }


@pytest.mark.parametrize(("setting", "shown"), [("", None), ("~/my\tconfig", "~/my config")])
def test_config_file_is_the_setting(listed, setting, shown):
    assert listed([make_pod()], config_file=setting).column("kubernetes:config_file") == [shown]


def failing(kind, reason=None, message=None):
    return {"type": kind, "status": "False", "reason": reason, "message": message}


@pytest.mark.parametrize(
    ("state", "conditions", "status", "description"),
    [
        ("running", [], "running", "\U0001f44d running"),
        ("waiting", [], "waiting", "\u274c waiting"),
        ("none", [], "Running", "Running"),
        (
            "running",
            [failing("A", "One", "a"), failing("B", "Two", "b"), failing("C")],
            "Two",
            "Two(b)",
        ),
        (
            "waiting",
            [failing("Ready", "ContainersNotReady")],
            "ContainersNotReady",
            "\u274c ContainersNotReady",
        ),
        ("running", [failing("Ready", None, "node lost")], "NotReady", "NotReady(node lost)"),
        ("running", [failing("Gate")], "running", "\U0001f44d running"),
        ("running", [failing("DisruptionTarget", "Spared")], "running", "\U0001f44d running"),
    ],
)
def test_status(listed, state, conditions, status, description):
    [node] = listed([make_pod(states={"app": state}, conditions=conditions)], emoticon=True).nodes
    assert (node["default:status"], node["description"]) == (status, description)


@pytest.mark.parametrize("label", ["rollouts-pod-template-hash", "controller-revision-hash"])
def test_revision_hash(listed, label):
    assert listed([make_pod(labels={label: "abc"})]).column("default:revision_hash") == ["abc"]


def test_start_time_is_in_utc(listed):
    pod = make_pod()
    pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] = (
        "2026-01-05T10:00:00+02:00"
    )
    assert listed([pod]).column("default:started_at") == ["2026-01-05 08:00:00"]


@pytest.mark.parametrize(
    ("wanted", "keys"), [("", []), ("a.io/*, b", ["a.io/x", "b"]), ("*", ["a.io/x", "b", "c"])]
)
def test_annotations_are_chosen_and_never_the_last_applied(listed, wanted, keys):
    secret = {"kubectl.kubernetes.io/last-applied-configuration": "PASSWORD=s3cret"}
    pod = make_pod(annotations={"a.io/x": "1", "b": "2", "c": "3"} | secret)
    [node] = listed([pod], annotations=wanted).nodes
    assert [key for key in node if "annotations" in key] == [f"annotations:{key}" for key in keys]


def test_text_from_the_cluster_stays_text(listed):
    annotations = {
        "a": "${private.pw}\x00\n\x85\ud800\uffffé",
        "long": "x" * 5000,
        "l": "$",
        "r": "{x}",
    }
    pod = make_pod(annotations=annotations, labels={f"k{n}": "v" * 60 for n in range(600)})
    [node] = listed(
        [pod], annotations="*", nodename_format="$<annotations:l>$<annotations:r>"
    ).nodes
    assert node["annotations:a"] == "$ {private.pw}     é"
    assert node["nodename"] == "$ {x}"
    assert len(node["annotations:long"]) == 4096
    assert len(node["default:labels"]) == 32768


def test_table(listed):
    pods = [make_pod("web-b", deployment="web"), make_pod("web-a", deployment="web")]
    assert listed(pods, "--output", "table", nodename_format="${default:workload}").stdout == (
        "NODE   WORKLOAD             INDEX  RUN_ONCE  READY  IMAGE  POD\n"
        "web    prod/deployment/web  1      true      true   app:1  web-a\n"
        "web-2  prod/deployment/web  2      false     true   app:1  web-b\n"
    )
