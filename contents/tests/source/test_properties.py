"""What holds for any pods and any text. The examples are seeded, so each run is the same."""

import json
from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from contents.auth.listed_by import SignInMethod
from contents.settings.reading import read_settings
from contents.settings.source import Source
from contents.source.node_list import Inventory, Nodes
from contents.workloads.pod import read_pod

from ..pods import BEGINNING, make_pod
from ..scripts import variables

# Few values, which are also each other's suffixed forms, so that collisions are the rule.
WORDS = st.sampled_from(["a", "a-2", "a-b", "b", "a-a", "2"])
PODS = st.lists(
    st.builds(
        make_pod,
        name=st.builds("{}-{}".format, WORDS, st.integers(0, 11)) | WORDS,
        namespace=st.sampled_from(["a", "b"]),
        owner=st.none() | st.builds("{}/{}".format, st.sampled_from(["StatefulSet", "Ray"]), WORDS),
        deployment=st.none() | st.sampled_from(["a", "a-2"]),
        revision=st.sampled_from("xy"),
        labels=st.fixed_dictionaries({"l": WORDS}),
        containers=st.lists(WORDS, min_size=1, max_size=2, unique=True),
        created=st.integers(0, 2),
        states=st.dictionaries(WORDS, st.sampled_from(["waiting", "terminated"]), max_size=1),
        ready=st.booleans(),
        deleting=st.booleans(),
    ),
    max_size=14,
    unique_by=lambda pod: (pod["metadata"]["namespace"], pod["metadata"]["name"]),
)
PLACEHOLDERS = ["${index}", "$<default:workload>", "${default:name}", "${labels:l}", "${none}", "-"]
CHOSEN = st.fixed_dictionaries(
    {
        "nodename_format": st.lists(st.sampled_from(PLACEHOLDERS) | WORDS, max_size=3).map("".join),
        "running": st.booleans(),
        "main_container_only": st.booleans(),
        "one_per_workload": st.booleans(),
    }
)


def nodes(pods, settings):
    inventory = Inventory("test", SignInMethod(), [read_pod(pod) for pod in pods], {}, {})
    return [*Nodes([inventory], read_settings(Source, variables("CONFIG", settings))).values()]


@given(PODS, CHOSEN)
def test_a_workload_has_one_run_once_and_names_are_unique(pods, settings):
    found = nodes(pods, settings)
    workloads = defaultdict(list)
    for node in found:
        workloads[node["default:workload_id"]].append(node)
    for members in workloads.values():
        has_main = any(node["default:main_container"] for node in members)
        assert sum(node["run_once"] for node in members) == has_main
    assert len({node["nodename"] for node in found}) == len(found)


CONTAINERS = st.sampled_from(["a", "app", "server", "istio-proxy", "fluent-bit"])
MINUTE = int(BEGINNING.timestamp() // 60)


@st.composite
def pods_of_built_in_kinds(draw, name):
    revision, label = draw(st.integers(1, 3)), "controller-revision-hash"
    owners = [
        f"ReplicaSet/a-{revision}",
        "StatefulSet/a",
        "DaemonSet/a",
        f"Job/a-{MINUTE - revision}",
    ]
    owner = draw(st.sampled_from(owners))
    return make_pod(
        name,
        owner=owner,
        labels={"pod-template-hash" if owner == owners[0] else label: str(revision)},
        annotations={"kubectl.kubernetes.io/default-container": draw(CONTAINERS | st.just(""))},
        containers=draw(st.lists(CONTAINERS, min_size=1, max_size=3, unique=True)),
        states=draw(st.dictionaries(CONTAINERS, st.sampled_from(["waiting", "terminated"]))),
        created=draw(st.integers(0, 2)),
        ready=draw(st.booleans()),
        deleting=draw(st.booleans()),
    )


@settings(max_examples=300)
@given(st.tuples(*(pods_of_built_in_kinds(f"a-{n}") for n in range(9))), CHOSEN)
def test_a_workload_has_exactly_one_pod_with_each_index_from_1(pods, chosen):
    workloads = defaultdict(set)
    for node in nodes(pods, chosen):
        kind = node["default:workload_kind"]
        assert kind in ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
        workloads[kind].add((node["index"], node["default:name"], node["default:pod_count"]))
    for members in workloads.values():
        indexes, names, counts = zip(*sorted(members), strict=True)
        size = 1 if chosen["one_per_workload"] else counts[0]
        assert indexes == tuple(range(1, size + 1))
        assert len(set(names)) == size


@given(PODS, CHOSEN, st.randoms(use_true_random=False))
def test_arrival_order_does_not_matter(pods, settings, random):
    # Under the default format, the order decides which node keeps a shared name.
    keys = ["default:namespace", "default:name", "default:container_name", "index", "run_once"]
    keys += ["nodename"] if settings["nodename_format"] else []

    def outcome(listed):
        return sorted([node[key] for key in keys] for node in nodes(listed, settings))

    assert outcome(random.sample(pods, len(pods))) == outcome(pods)


SYNTAX = ["${", "}", "$<", ">", "=", ",", " ", "\n", "'", '"', "\\", "a", "\udc80", "index"]
SYNTAX += [".selector", ".default", "tag.selector=", "default:", "nodename"]
TEXT = st.lists(st.sampled_from(SYNTAX) | st.text(max_size=2), max_size=8).map("".join)


@settings(max_examples=250)
@given(st.sampled_from(["nodename_format", "mapping", "tags", "attributes"]), TEXT)
def test_any_text_gives_a_result_or_exit_2(listed, setting, text):
    run = listed([make_pod()], **{setting: text})
    if run.code:
        run.assert_failed(2, f"{setting}: ")
    else:
        assert len(run.names) == 1


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def test_no_field_of_any_type_fails_the_source(listed):
    template = json.dumps(make_pod(owner="Job/x-1", labels={"a": "b"}, ready=False))
    pods = []
    for position in range(2, len(list(slots(json.loads(template))))):
        for odd in (None, "", 7, True, [], [None], {}, {"x": []}, "0001-01-01T00:00:00+09:00"):
            pod = json.loads(template)
            pod["metadata"]["namespace"] = f"n{len(pods)}"
            parent, key = list(slots(pod))[position]
            parent[key] = odd
            pods.append(pod)
    names = listed([{}, *pods], annotations="*", emoticon=True).names
    assert len(set(names)) == len(names) > len(pods) / 2
