"""Protobuf and JSON give the same nodes, and the status is the server's own, for varied pods."""

import random

import pytest

from bench import fleet
from bench.apiserver import api_server
from contents.tests.scripts import run_source

pytestmark = [pytest.mark.own_clusters, pytest.mark.xdist_group("encodings")]

# Without protobuf's native code, the plugin asks for JSON.
JSON_ONLY = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
TEXTS = ["", "plain", "zoë \U0001f44d", "${private.x}\n\t", "x" * 5000]


def varied(number):
    chance, pod = random.Random(number), fleet.pod(number)
    metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]

    def some(**fields):
        return {
            key: chance.choice(values) for key, values in fields.items() if chance.random() < 0.8
        }

    def state():
        moment = [f"2026-01-0{day}T08:00:00Z" for day in (1, 5)]
        ended = some(reason=["Completed", "Error", "OOMKilled"], signal=[0, 9], message=TEXTS)
        return chance.choice(
            [
                {},
                *[{"running": some(startedAt=moment)}] * 4,
                {"waiting": some(reason=["CrashLoopBackOff", "PodInitializing"], message=TEXTS)},
                {"terminated": ended | {"exitCode": chance.choice([0, 0, 1, -1])}},
            ]
        )

    def reports(containers):
        flags = {"ready": [True, False], "started": [True, False], "containerID": ["c://1"]}
        return [
            {"name": c["name"], "state": state(), "lastState": state(), **some(**flags)}
            for c in containers
        ]

    names = chance.sample(["app", "istio-proxy", "worker"], chance.randint(1, 3))
    spec["containers"] = [{"name": name, "image": f"{name}:1"} for name in names]
    spec["initContainers"] = [
        {"name": f"init-{n}", "image": "i"} | some(restartPolicy=[None, "Always"])
        for n in range(chance.choice([0, 0, 1, 2]))
    ]
    metadata["annotations"] = some(note=TEXTS, **{"kubectl.kubernetes.io/default-container": names})
    metadata["labels"] |= some(
        empty=[""], release=["a", "b"], **{"pod-template-generation": ["1", "2"]}
    )
    metadata["finalizers"] = ["a.test/hold"]
    other = {"apiVersion": "apps/v1", "kind": chance.choice(["StatefulSet", "DaemonSet"])}
    other |= {"name": "other", "uid": "1"}
    metadata["ownerReferences"] = chance.choice(
        [[], [other], *[[other, *metadata["ownerReferences"]]] * 2]
    )
    status |= some(
        phase=["Running"] * 5 + ["Pending", "Failed"], reason=["", "", "Evicted", "NodeLost"]
    )
    status["conditions"] = [
        {"type": kind, "status": (met := chance.choice(["True", "True", "False", "Unknown"]))}
        | some(
            reason=["", "ContainersNotReady", "Done" if met == "True" else "SchedulingGated"],
            message=TEXTS,
        )
        for kind in chance.sample(["PodScheduled", "Initialized", "Ready", "DisruptionTarget"], 3)
    ]
    status["containerStatuses"] = reports(spec["containers"])
    status["initContainerStatuses"] = reports(spec["initContainers"])
    return pod


@pytest.fixture(scope="module")
def server():
    with api_server() as started:
        pods = [varied(number) for number in range(1100)]
        fleet.load(*started[:3], pods)
        for pod in pods[::9]:
            started.delete("/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"]))
        yield started


@pytest.mark.parametrize(
    "settings",
    [{}, {"annotations": "*", "include_sidecars": True, "group_by": "release", "use_cache": True}],
)
def test_both_encodings_give_identical_nodes(server, settings):
    settings = settings | {"config_file": server.kubeconfig, "debug": True}
    compact, plain = run_source(**settings), run_source(environment=JSON_ONLY, **settings)
    assert "200 application/vnd" in compact.stderr
    assert "application/vnd" not in plain.stderr
    assert compact.stdout == plain.stdout
    assert len(compact.nodes) > 1500


def test_the_status_is_the_one_that_the_server_prints_for_kubectl(server):
    printed = {
        row["cells"][0]: row["cells"][2] for row in server.get("/api/v1/pods", TABLE).json()["rows"]
    }
    nodes = run_source(config_file=server.kubeconfig).nodes
    ours = {node["default:name"]: node["default:pod_status"] for node in nodes}
    assert ours == {name: printed[name] for name in ours}
    assert len(set(ours.values())) >= 20


def test_a_refusal_in_protobuf_is_read(server):
    run = run_source(config_file=server.kubeconfig, field_selector="spec.colour=red")
    run.assert_failed(2, "field label not supported: spec.colour")
