"""Which pod a step enters, with which token, and that it never starts twice."""

import json
import os

import pytest
import trustme
from wsproto.events import Ping

from contents.exec import channel
from contents.providers import copier, executor

from .fake_cluster import FakeCluster
from .pods import make_pod, replicas, web
from .test_credentials import prints_token


def test_a_workload_node_picks_the_live_index_1_and_an_execution_stays_on_it(
    live, node_of, execute
):
    node = node_of(one_per_workload=True, main_container_only=True)
    live.pods = [make_pod("other"), web("b")]
    assert "Using b in place of web-0" in execute(node).stderr
    live.pods.append(web("c", revision="new", created=1, containers=["renamed"]))
    assert "Using" not in execute(node).stderr
    execute(node, execution="2")
    live.pods[1] = web("b", deleting=True)
    assert "Using c in place of b" in execute(node).stderr
    assert live.started == ["b/app", "b/app", "c/renamed", "c/renamed"]


@pytest.mark.parametrize("one_per_workload", [True, False])
def test_a_sidecars_node_stays_with_that_container(live, node_of, execute, one_per_workload):
    live.pods = replicas("web", containers=["app", "proxy"])
    node = node_of(one_per_workload=one_per_workload) | {"default:container_name": "proxy"}
    execute(node)
    live.pods = replicas("web")
    execute(node).assert_failed(255, "container proxy")
    assert live.started == ["web-0/proxy"]


def test_a_pod_node_that_is_being_deleted_runs_with_a_warning(live, node_of, execute):
    node = node_of()
    live.pods = [web("web-0", deleting=True)]
    assert "web-0 is being deleted" in execute(node).stderr
    assert live.started == ["web-0/app"]


@pytest.mark.parametrize(
    ("settings", "details"),
    [
        ({}, {"deleting": True}),
        ({}, {"states": {"app": "waiting"}}),
        ({"running": True}, {"ready": False}),
    ],
)
def test_a_workload_with_no_usable_pod(live, node_of, execute, settings, details):
    node = node_of(one_per_workload=True, main_container_only=True, **settings)
    live.pods = [web("a", **details), make_pod("other")]
    execute(node).assert_failed(255, "prod/deployment/web has no pod", "its main container")
    assert live.started == []


@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        ([web("web-1")], "prod/web-0 is gone"),
        ([web("web-0", labels={"role": "replica"})], "no longer matches"),
        ([web("web-0", states={"app": "waiting"})], "no running container app"),
    ],
)
def test_a_pod_node_never_moves(live, node_of, execute, pods, cause):
    node = node_of(label_selector="role!=replica")
    live.pods = pods
    execute(node).assert_failed(255, cause)
    assert live.started == []


def test_old_choices_are_cleared(node_of, execute, tmp_path):
    node = node_of(one_per_workload=True)
    execute(node)
    old = list((folder := tmp_path / "kubernetes-workloads").iterdir())
    execute(node, execution="2")
    for file in old:
        os.utime(file, (0, 0))
    execute(node, execution="3")
    assert sorted(file.exists() for file in old) == [False, True]  # The note of the last clearing.
    assert len(list(folder.iterdir())) == 3


def container_gone(request):
    request.upgrade()
    request.send_frame(
        b"\x03" + json.dumps({"status": "Failure", "message": "not running"}).encode()
    )


@pytest.mark.parametrize(
    "fault",
    [
        lambda request: request.reply({}, 404),
        lambda request: request.upgrade(),
        lambda _: None,
        container_gone,
    ],
)
def test_what_provably_did_not_start_is_tried_again(live, node_of, execute, fault):
    live.answers = [fault, fault]
    assert (execute(node_of()).code, live.started) == (0, ["web-0/app"])
    live.answers = [fault] * 6
    execute(node_of()).assert_failed(255, "Nothing ran.")


def test_a_command_that_may_have_started_is_never_tried_again(live, node_of, execute):
    live.answers = [live.start]
    execute(node_of(one_per_workload=True)).assert_failed(
        254, "connection was cut", "still be running"
    )
    assert live.started == ["web-0/app"]


@pytest.mark.parametrize(
    ("after", "note"),
    [
        ([], "was deleted"),
        ([web("web-0", created=5)], "was deleted"),
        ([web("web-0", states={"app": "waiting"})], "stopped"),
    ],
)
def test_a_command_that_dies_with_its_pod_says_so(live, node_of, execute, after, note):
    def die(request):
        live.start(request)
        live.pods = after
        request.send_exit(137)

    live.answers = [die]
    execute(node_of()).assert_failed(137, note)


@pytest.mark.parametrize(("answers_pings", "code"), [(True, 0), (False, 254)])
def test_pings_tell_a_silent_command_from_a_dead_line(
    live, node_of, execute, monkeypatch, answers_pings, code
):
    monkeypatch.setattr(channel, "PING_SECONDS", 0.25)
    monkeypatch.setattr(channel, "SILENCE_SECONDS", 60 if answers_pings else 1)

    def silent(request):
        live.start(request)
        for event in request.events():
            if answers_pings and isinstance(event, Ping):
                request.send_event(event.response())
                request.send_exit(0)

    live.answers = [silent]
    assert execute(node_of()).code == code


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (403, {}, '"get" and "create" on "pods/exec"'),
        (410, {}, "HTTP 410"),
        (302, {"Location": "/elsewhere"}, "edirect"),
    ],
)
def test_a_refused_exec(live, node_of, execute, status, headers, cause):
    live.answers = [lambda request: request.reply({}, status, **headers)] * 6
    execute(node_of()).assert_failed(255, cause)
    assert not any("elsewhere" in each.path for each in live.server.requests)


@pytest.mark.parametrize("forward", [True, False])
def test_only_options_are_forwarded_and_never_in_the_url(live, node_of, execute, forward):
    secrets = {"RD_OPTION_PW": "opt1on", "RD_PRIVATE_PW": "pr1vate", "RD_EXEC_COMMAND": ": c0mmand"}
    execute(node_of(), environment=secrets, forward_options=forward)
    [url] = [each.path for each in live.server.requests if "/exec" in each.path]
    assert [secret.strip(": ") in url for secret in secrets.values()] == [False] * 3
    assert [secret in live.input for secret in secrets.values()] == [forward, False, True]


KEY = "kubernetes:token_storage_path"


def test_a_token_goes_only_where_it_belongs(live, node_of, execute, serve):
    elsewhere = FakeCluster(serve, live.pods, live.folder)
    by_url = {"config_file": "", "url": live.url, "token": "source"}
    keyed, plain = node_of(attributes=f"{KEY}=keys/a", **by_url), node_of(**by_url)
    own = {"url": elsewhere.url, "token": "own"}

    execute(plain, **own).assert_failed(255, f"no token for {live.url}")
    execute(keyed, **own).assert_failed(255, "could not read the key keys/a")
    # Rundeck merged this node with one of the same name from another source.
    execute(plain | {KEY: "keys/b"}, node_token="b").assert_failed(255, "no token")
    execute(keyed | {KEY: "keys/b"}, node_token="b").assert_failed(255, "two sources")
    assert live.tokens == set()

    assert (execute(keyed, node_token="a\n", **own).code, live.tokens) == (0, {"a"})
    assert (execute(plain, url=f"{live.url}/", token="own").code, live.tokens) == (0, {"a", "own"})
    assert elsewhere.tokens == set()


def test_a_node_keeps_its_context_when_the_current_one_changes(
    live, node_of, execute, serve, kubeconfig
):
    node, elsewhere = node_of(), FakeCluster(serve, live.pods, live.folder)
    kubeconfig({"other": elsewhere.url, "test": live.url})
    assert (execute(node).code, elsewhere.tokens) == (0, set())
    execute(node | {"kubernetes:config_file": "/another"}).assert_failed(255, "two sources")


def test_a_step_never_reaches_another_server_than_was_listed(
    live, node_of, execute, serve, kubeconfig
):
    elsewhere = FakeCluster(serve, live.pods, live.folder)
    stronger = kubeconfig({"admin": elsewhere.url}, path="stronger")
    nodes = [node_of(), node_of(attributes=f"kubernetes:config_file={stronger}")]
    kubeconfig({"test": elsewhere.url})
    for node in nodes:
        execute(node).assert_failed(255, f"listed from {live.url}")
    assert elsewhere.tokens == set()


def test_merged_nodes_reach_the_later_sources_cluster_or_none(live, node_of, execute):
    by_file, by_url = node_of(), node_of(config_file="", url=live.url, token="t", set_executor=True)
    own = {"url": live.url, "token": "own"}
    assert (execute(by_file | by_url, **own).code, live.tokens) == (0, {"own"})
    execute(by_url | {"kubernetes:config_file": "/official"}, **own).assert_failed(
        255, "two sources"
    )


def test_an_execution_stays_on_a_pod_that_fails_a_readiness_probe(live, node_of, execute):
    node = node_of(one_per_workload=True, running=True)
    execute(node)
    live.pods[0] = web("web-0", ready=False)
    execute(node)
    execute(node, execution="2")
    assert live.started == ["web-0/app", "web-0/app", "web-1/app"]


def test_default_attributes_may_give_steps_another_kubeconfig(live, node_of, execute, kubeconfig):
    stronger = kubeconfig({"admin": live.url}, path="stronger")
    execute(node_of(attributes=f"kubernetes:config_file={stronger}"))
    assert live.tokens == {"s3cret-admin"}


def test_a_helper_is_found_with_none_of_the_servers_environment(
    live, source, execute, kubeconfig, helper, tmp_path
):
    path = kubeconfig({"test": live.url}, helper(prints_token("$HOME"), command="helper"))
    [node, *_] = source(config_file=path, environment={"PATH": str(tmp_path), "HOME": "/rd"}).nodes
    assert (execute(node).code, live.tokens) == (0, {"/rd"})


def test_the_official_plugins_nodes(live, execute, kubeconfig):
    node = {"default:name": "web-1", "default:namespace": "prod", "default:container_name": "app"}
    execute(node, url=live.url, token="own", node_token="stray")
    execute(
        node | {"kubernetes:config_file": kubeconfig({"node": live.url})}, url=live.url, token="x"
    )
    assert (live.started, live.tokens) == (["web-1/app"] * 2, {"own", "s3cret-node"})


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ({}, "not a pod"),
        ({"default:name": "a,b"}, "not a pod"),
        ({"default:name": "a", "kubernetes:route": "x"}, "kubernetes:route"),
    ],
)
def test_a_node_that_is_no_pod(execute, node, cause):
    execute(node).assert_failed(255, cause)


@pytest.mark.parametrize(
    ("file", "destination", "cause"),
    [
        ("/none", "/tmp/a", "Cannot read /none"),
        (__file__, "/tmp/a\nb", "one line"),
        (__file__, "", "one line"),
    ],
)
def test_a_copy_that_cannot_begin(provider, file, destination, cause):
    environment = {"RD_FILE_COPY_FILE": file, "RD_FILE_COPY_DESTINATION": destination}
    provider(copier, environment).assert_failed(255, cause)


def test_each_workload_of_an_execution_remembers_its_own_pod(live, node_of, execute):
    live.pods += replicas("api")
    web_node = node_of(one_per_workload=True)
    api_node = web_node | {"default:workload": "api", "default:name": "api-0"}
    for node in (web_node, api_node):
        execute(node)
    live.pods[0] = web("web-0", ready=False)
    execute(web_node)
    assert live.started == ["web-0/app", "api-0/app", "web-0/app"]


@pytest.mark.parametrize("one_per_workload", [True, False])
def test_a_step_holds_to_the_field_and_namespace_selectors(
    live, node_of, execute, one_per_workload
):
    [namespace] = live.add("namespaces", {"metadata": {"name": "prod", "labels": {"a": "b"}}})
    selectors = {"field_selector": "spec.nodeName=worker-1", "namespace_selector": "a=b"}
    node = node_of(one_per_workload=one_per_workload, **selectors)
    assert execute(node).code == 0
    namespace["metadata"]["labels"] = {}
    execute(node).assert_failed(255)
    namespace["metadata"]["labels"] = {"a": "b"}
    for pod in live.pods:
        pod["spec"]["nodeName"] = "worker-2"
    execute(node).assert_failed(255)
    assert live.started == ["web-0/app"]


@pytest.mark.parametrize(
    "status",
    [
        {"status": "Failure", "message": "runtime crashed"},
        {"status": "Failure", "details": {"causes": [{"reason": "ExitCode", "message": "256"}]}},
        "nonsense",
    ],
)
def test_no_exit_code_is_never_a_success(live, node_of, execute, status):
    def end_without_a_code(request):
        live.start(request)
        request.send_frame(b"\x03" + json.dumps(status).encode())

    live.answers = [end_without_a_code]
    execute(node_of()).assert_failed(254, "outcome is unknown")


def test_a_fault_in_the_plugin_is_never_a_success(node_of, execute, source, monkeypatch):
    node = node_of()
    monkeypatch.setattr(executor.LiveCommand, "follow", lambda *_, **__: 1 / 0)
    execute(node).assert_failed(254, "Unexpected ZeroDivisionError")
    monkeypatch.setattr("contents.providers.source.nodes_of", lambda *_: 1 / 0)
    source(config_file=node["kubernetes:config_file"]).assert_failed(1, "Unexpected")


def test_exec_verifies_the_server_and_shows_the_client_certificate(
    live, execute, kubeconfig, serve, authority, tmp_path
):
    for name, issuer in (("server", authority), ("client", authority), ("fake", trustme.CA())):
        pair = issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pair.write_to_path(tmp_path / f"{name}.pem")

    def respond(request):
        if swap:
            # The list was genuine. Whoever answers the next connection is not.
            request.server.socket.context.load_cert_chain(tmp_path / "fake.pem")
        live.respond(request)

    server = serve(respond, tmp_path / "server.pem", tmp_path / "ca.crt")
    user = {"client-certificate": "client.pem", "client-key": "client.pem"}
    path = kubeconfig({"test": server.url}, user, {"certificate-authority": "ca.crt"})
    node, swap = {"default:namespace": "prod", "default:name": "web-0"}, False
    assert execute(node, config_file=path).code == 0
    swap = True
    execute(node, config_file=path).assert_failed(255, "TLS failed")
    assert live.started == ["web-0/app"]


def test_a_pod_that_cannot_be_entered_does_not_hold_the_execution(live, node_of, execute):
    def fail_and_turn_unready(request):
        live.pods[0] = web("web-0", ready=False)
        request.reply({}, 500)

    node, live.answers = node_of(one_per_workload=True), [fail_and_turn_unready]
    assert ([execute(node).code for _ in "12"], live.started) == ([0, 0], ["web-1/app"] * 2)
