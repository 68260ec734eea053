import json

import pytest
import yaml

from contents.kube.client import MAX_BYTES

from ..pods import make_pod, page
from ..scripts import SOURCE, cap_memory, command_line, run_program

A, B = make_pod("a", labels={"v": "1.10"}), make_pod("b", namespace="lab")
LIST = {"apiVersion": "v1", "items": [A, B], "kind": "List"}
JSON, YAML = json.dumps(LIST, indent=4), yaml.safe_dump(LIST)


@pytest.fixture
def saved(source, tmp_path):
    def run(content, **settings):
        (tmp_path / "saved").write_bytes(content.encode() if isinstance(content, str) else content)
        return source(pods_file=tmp_path / "saved", **settings)

    return run


FORMS = {
    "YAML": YAML,
    "YAML typed without quotes": YAML.replace("'", ""),
    "YAML documents": "---\n" + yaml.safe_dump_all([A, page([B]), None]),
    "JSON documents": json.dumps(A) + "\n" + json.dumps(page([B])),
    "JSON documents between dashes": json.dumps(A) + "\n---\n" + json.dumps(B),
    "only the items": json.dumps([A, B]),
    "a pod saved twice": JSON + json.dumps(A),
    "JSON with a BOM": JSON.encode("utf-8-sig"),
    "YAML with a BOM": YAML.encode("utf-8-sig"),
    "JSON from PowerShell": JSON.replace("\n", "\r\n").encode("utf-16"),
    "YAML from PowerShell": YAML.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_nodes(saved, content):
    assert saved(content).nodes == saved(JSON).nodes != []


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize("rest", [{}, {"apiVersion": "v1"}])
def test_one_pod_needs_no_kind(saved, dump, rest):
    pod = {key: A[key] for key in ("metadata", "spec", "status")} | rest
    assert saved(dump(pod)).column("nodename") == ["a-app"]


FAULTS = {
    "empty": (" \n", "empty"),
    "a table": ("NAME READY\nweb-1 1/1\n", "kubectl's table"),
    "cut-off JSON": (JSON[:-40], "line "),
    "cut-off YAML": (YAML[: YAML.rindex("- apiVersion")], "cut off"),
    "appended YAML": (YAML + YAML, "---"),
    "broken YAML": ("a: [s3cret\nb: :", "line 2"),
    "deployments": (json.dumps({"kind": "List", "items": [{"kind": "Deployment"}]}), "Deployment"),
    "an empty list of something else": (json.dumps(page(kind="NodeList")), "NodeList"),
    "other JSON": ("{}", "different object"),
    "binary": (b"\x1f\x8b\x08\xff\xfe", "decode"),
    "deep JSON": ("[" * 200_000, "nested too deeply"),
    "huge YAML": (
        "#" * (32 * 1024**2 + 1),
        "32 MiB at most. Save the list with: kubectl get pods -A -o json",
    ),
    "deep YAML": ("- " * 200_000, "nested too deeply"),
}


@pytest.mark.parametrize(("content", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_file_that_is_no_pod_list(saved, content, cause):
    run = saved(content)
    run.assert_failed(6, cause)
    assert "s3cret" not in run.stderr


def test_the_namespace_settings_apply(saved):
    assert saved(JSON, exclude_namespaces="prod").names == ["b-app"]
    assert saved(JSON, namespace_filter="prod, x", exclude_namespaces="prod").names == ["a-app"]


@pytest.mark.parametrize(
    "setting",
    [
        "label_selector",
        "field_selector",
        "namespace_selector",
        "node_details",
        "contexts",
        "include_idle",
    ],
)
def test_settings_that_need_a_server_are_refused(saved, setting):
    saved(JSON, **{setting: "1"}).assert_failed(2, f"{setting} needs a cluster")


def test_a_missing_file(source, tmp_path):
    source(pods_file=tmp_path / "none").assert_failed(2, "pods_file: ", "No such file")


def test_standard_input():
    run = run_program(command_line(SOURCE, "--pods-file", "-"), {}, input=YAML)
    assert run.names == ["a-app", "b-app"]


@pytest.mark.parametrize(
    ("size", "cause"), [(MAX_BYTES + 1, "limit of 2 GiB"), (450 * 1024**2, "memory")]
)
def test_a_huge_file_under_a_memory_cap(tmp_path, size, cause):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(size)
    program = command_line(SOURCE, "--pods-file", tmp_path / "huge")
    run_program(program, {}, preexec_fn=cap_memory).assert_failed(6, cause)
