"""What holds for any pods and any text. The examples are seeded, so each run is the same."""

import json
from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from contents.auth.listed_by import SignInMethod
from contents.kube.pod import read_pod
from contents.settings.reading import read_settings
from contents.settings.source import Source
from contents.source.nodes import Inventory, nodes_of

from ..pods import make_pod
from ..scripts import variables

# Few values, which are also each other's suffixed forms, so that collisions are the rule.
WORDS = st.sampled_from(["a", "a-2", "a-b", "b", "a-a", "2"])
PODS = st.lists(
    st.builds(
        make_pod,
        name=st.builds("{}-{}".format, WORDS, st.integers(0, 11)) | WORDS,
        namespace=st.sampled_from(["a", "b"]),
        owner=st.none() | st.builds("{}/{}".format, st.sampled_from(["StatefulSet", "Job"]), WORDS),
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
    return nodes_of([inventory], read_settings(Source, variables("CONFIG", settings)))


@given(PODS, CHOSEN)
def test_groups_are_numbered_from_1_and_names_are_unique(pods, settings):
    found = nodes(pods, settings)
    groups, workloads = defaultdict(list), defaultdict(list)
    for node in found:
        container = None if settings["main_container_only"] else node["default:container_name"]
        groups[node["default:workload_id"], container].append(node)
        workloads[node["default:workload_id"]].append(node)

    for group in groups.values():
        size = 1 if settings["one_per_workload"] else group[0]["default:pod_count"]
        assert sorted(node["index"] for node in group) == list(range(1, size + 1))
    for members in workloads.values():
        has_main = any(node["default:main_container"] for node in members)
        assert sum(node["run_once"] for node in members) == has_main
    assert len({node["nodename"] for node in found}) == len(found)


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
