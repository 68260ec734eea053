"""--project. e2e/test_like_rundeck.py compares its nodes with Rundeck's."""

import sys

import pytest

from ..fake_cluster import FakeCluster
from ..pods import replicas
from ..scripts import ROOT

FIRST = "resources.source.1."
SAVED = f"{FIRST}type=kubernetes-workloads\n{FIRST}config.pods_file={ROOT}/examples/pods.json\n"


@pytest.fixture
def project(source, tmp_path):
    def run(text, *flags, encoding="utf-8", **options):
        (tmp_path / "project.properties").write_bytes(text.encode(encoding))
        return source("--project", str(tmp_path / "project.properties"), *flags, **options)

    return run


def by_key(number, url, key="keys/a"):
    prefix = f"resources.source.{number}."
    config = f"{prefix}config.url={url}\n{prefix}config.token_storage_path={key}\n"
    return f"{prefix}type=kubernetes-workloads\n{config}"


def test_escapes_continued_lines_references_and_other_sources(project):
    text = f"""env=caf\\u00e9
        {SAVED}{FIRST}config.attributes = a=${{env}} \\
            b=2
        resources.source.2.type=file
        resources.source.2.config.file=/nowhere
        project.plugin.NodeExecutor.Kubernetes-node-executor.config_file=/nowhere"""
    run = project(text.replace("\n", "\r\n"))
    assert run.nodes[0]["a"] == "café"
    assert run.nodes[0]["b"] == "2"
    assert run.stderr == ""


def test_a_flag_wins_and_the_environment_does_not_count(project):
    text = f"{SAVED}{FIRST}config.tags=file"
    assert project(text, tags="environment").nodes[0]["tags"] == "pods,file"
    assert project(text, "--tags", "flag").nodes[0]["tags"] == "pods,flag"


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        (f"{FIRST}config.namespace=prod", "Did you mean namespace_filter?"),
        ("mapping=team.selector=labels:team", f"Write {FIRST}config.mapping."),
        (f"{FIRST}confg.tags=a", f"Did you mean {FIRST}config.tags?"),
        ("resource.source.1.config.tags=a", f"Did you mean {FIRST}config.tags?"),
        ("project.plugin.NodeExecutor.kubernetes-workloads-executor.shel=sh", "mean shell?"),
        ("project.plugin.WorkflowStep.kubernetes-workloads-run.url=a", "WorkflowNodeStep"),
        ("project.plugin.WorkflowNodeStep.kubernetes-workloads-run.lock=a", "has no setting"),
        ("service.NodeExecutor.default.provider=kubernetes-workload-executor", "Did you mean"),
        (f"{FIRST}config.running=yes", "exactly true or false"),
        (f"{FIRST}config.running=true ", "exactly true or false"),
        (f"{FIRST}config.tags=a\n{FIRST}config.tags=b", "set twice"),
        (f"{FIRST}config.tags=café", "as Latin-1"),
        ("resources.source.3.type=kubernetes-workloads", "Rundeck stops at 2"),
        ("resources.source.2.type=kubernetes-workloads ", "no space after it"),
    ],
)
def test_what_rundeck_would_pass_over_or_misread_is_named(project, line, warning):
    run = project(SAVED + line)
    assert run.nodes
    assert warning in run.stderr, run.stderr
    assert run.stderr.count("\n") == 1, run.stderr


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (f"{FIRST}type=local", "utf-8", "no node source of the type kubernetes-workloads"),
        (SAVED, "utf-8-sig", "byte order mark"),
        (SAVED, "utf-16", "in ASCII"),
        (f"{SAVED}a=C:\\users", "utf-8", "four hex digits"),
        (f"{SAVED}a=${{b}}\nb=${{a}}", "utf-8", "refers to itself"),
        (f"{SAVED}{FIRST}config.timeout=soon", "utf-8", f"{FIRST}config.timeout: "),
        (f"{SAVED}{FIRST}config.config_file=${{rdeck.base}}/k", "utf-8", "only the server knows"),
    ],
)
def test_a_file_that_cannot_be_used_gets_one_message(project, text, encoding, cause):
    (run := project(text, encoding=encoding)).assert_failed(2, cause)
    assert run.stderr.count("\n") == 1


def test_a_missing_file_or_package(source, project, monkeypatch):
    source("--project", "/no/file").assert_failed(2, "No such file")
    monkeypatch.setitem(sys.modules, "javaproperties", None)
    project(SAVED).assert_failed(7, "pip install javaproperties")


def test_a_token_stands_in_for_a_key_and_reaches_only_its_server(project, live, serve, tmp_path):
    other = FakeCluster(serve, replicas("db"), tmp_path / "other")
    project(by_key(1, live.url)).assert_failed(2, "key storage", "--token")
    assert project(by_key(1, live.url), "--token", "s3cret").nodes
    plain = by_key(2, other.url, "") + "resources.source.2.config.token=its-own"
    project(by_key(1, live.url) + plain, "--token", "whose").assert_failed(2, "keys/a=TOKEN")
    assert len(project(by_key(1, live.url) + plain, "--token", "keys/a=s3cret").nodes) == 6
    both = by_key(1, live.url) + by_key(2, other.url, "keys/b")
    assert len(project(both, token="keys/b=its-own, keys/a=s3cret").nodes) == 6
    project(plain.replace(".2.", ".1."), "--url", live.url).assert_failed(3, "no token arrived")
    assert live.tokens == {"s3cret"}
    assert other.tokens == {"its-own"}
