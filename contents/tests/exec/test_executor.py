"""The executor and the copier never start twice, and never take a fault for a success."""

import json

import pytest
from wsproto.events import Ping

from contents.exec import channel
from contents.exec.copier import main as copier

from ..pods import web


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
    assert execute(node_of()).code == 0
    assert live.started == ["web-0/app"]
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
    monkeypatch.setattr("contents.exec.live_command.LiveCommand.follow", lambda *_, **__: 1 / 0)
    execute(node).assert_failed(254, "Unexpected ZeroDivisionError")
    monkeypatch.setattr("contents.listing.Nodes", lambda *_: 1 / 0)
    source(config_file=node["kubernetes:config_file"]).assert_failed(1, "Unexpected")
