"""What a command is given: input, variables and resources."""

import hashlib
import json
import os
import pty
import random
import socket

import pytest

from contents.run.step import main as run

from ..controllers import WEB
from ..leases import outcomes
from ..scripts import SOURCE, command_line, run_program


def test_input_and_variables_arrive_as_typed_and_are_stored_nowhere(live, migrate):
    variables = "\ufeffPW=s3cret '$(x)' \r\n\r\n# no\r\nexport PATH = /bin:/usr/bin"
    variables += "\r\nEMPTY=\r\nk_shell=a=b"
    command = 'cat; printf "[%s]" "$PW" "$PATH" "${EMPTY-unset}" "$k_shell"'
    done = migrate(command=command, variables=variables, input=" s3cret\r\né ")
    assert done.stdout == " s3cret\né [s3cret '$(x)' ][/bin:/usr/bin][][a=b]"
    assert "s3cret" not in json.dumps([live.objects, [each.path for each in live.server.requests]])


@pytest.mark.parametrize(("size", "code"), [(16 * 1024**2, 0), (16 * 1024**2 + 1, 255)])
def test_a_terminals_stdin_up_to_the_limit(live, web_deployment, kubeconfig, tmp_path, size, code):
    (tmp_path / "input").write_bytes(data := random.Random(1).randbytes(size))
    flags = ["--kubeconfig", kubeconfig({"test": live.url}), "--task", "a", "-i"]
    with (tmp_path / "input").open() as stdin:
        done = run_program(
            command_line(SOURCE, "run", WEB, *flags, "--", "sha256sum"), {}, stdin=stdin
        )
    assert done.code == code
    assert bool(live.writes) == (not code)
    assert done.stdout[:64] == ("" if code else hashlib.sha256(data).hexdigest())


@pytest.fixture
def without_the_flag(live, web_deployment, kubeconfig):
    flags = ["--kubeconfig", kubeconfig({"test": live.url}), "--task", "a", "--", "cat"]
    return lambda **options: run_program(command_line(SOURCE, "run", WEB, *flags), {}, **options)


@pytest.fixture
def stdin_of(tmp_path):
    """The end that the step reads, and the end that stays open for writing."""
    opened = []

    def make(kind):
        makers = {
            "file": lambda: [os.open(tmp_path / "in", os.O_CREAT | os.O_RDWR) for _ in "rw"],
            "pipe": os.pipe,
            "socket": lambda: [each.detach() for each in socket.socketpair()],
            "terminal": lambda: pty.openpty()[::-1],
        }
        opened.extend(makers[kind]())
        return opened

    yield make
    for descriptor in opened:
        os.close(descriptor)


@pytest.mark.parametrize("kind", ["file", "pipe", "socket"])
def test_input_without_the_flag_is_refused_and_left_unread(live, without_the_flag, stdin_of, kind):
    stdin, writer = stdin_of(kind)
    os.write(writer, b"select 1")
    without_the_flag(stdin=stdin).assert_failed(255, "-i", "</dev/null")
    assert live.writes == []
    assert live.started == []
    assert os.read(stdin, 99) == b"select 1"


@pytest.mark.parametrize("kind", ["file", "pipe", "socket", "terminal"])
def test_an_empty_stdin_and_a_terminal_go_ahead(without_the_flag, stdin_of, kind):
    stdin, writer = stdin_of(kind)
    os.write(writer, b"typed ahead\n" if kind == "terminal" else b"")
    assert without_the_flag(stdin=stdin)[:2] == (0, "")


def test_a_closed_stdin_goes_ahead(without_the_flag):
    assert without_the_flag(preexec_fn=lambda: os.close(0))[:2] == (0, "")


@pytest.mark.parametrize(
    ("after_the_start", "code", "words"), [(False, 255, "</dev/null"), (True, 254, "Use -i")]
)
def test_input_that_comes_late(live, without_the_flag, stdin_of, after_the_start, code, words):
    stdin, writer = stdin_of("pipe")

    def write_meanwhile(request):
        if live.started if after_the_start else live.writes:
            os.write(writer, b"select 1")
        live.respond(request)

    live.server.respond = write_meanwhile
    ended = without_the_flag(stdin=stdin)
    assert ended.code == code
    assert words in ended.stderr
    assert len(live.started) == after_the_start
    assert outcomes(live) == ([("unfed", 0)] if after_the_start else [])


def test_half_of_the_input_runs_nothing(live, migrate):
    def cut_after_the_line(request):
        whole = request.input
        request.input = lambda: (data for _, data in zip(range(2), whole(), strict=False))
        live.run_locally(request)

    live.answers = [cut_after_the_line]
    migrate(command="touch ran", input="x" * 300_000).assert_failed(255, "input was cut off")
    assert migrate(command="ls").stdout == ""
    assert len(live.started) == 2


def test_the_flag_repeats_and_a_value_may_have_lines(terminal):
    flags = ["--task", "a", "-e", "A=1\n2", "--variables", "B=3"]
    assert terminal(run, "run", WEB, *flags, "--", 'echo "$A" $B').stdout == "1\n2 3\n"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"variables": "A=1\n2B=s3cret"}, "Entry 2 is not NAME=value"),
        ({"variables": "s3cret"}, "NAME=value"),
        ({"variables": "A=1", "shell": "none"}, "need a command and a shell"),
        ({"memory": "1Gi"}, "place=one-off"),
        *(
            ({"place": "one-off", "memory": m}, "512Mi")
            for m in ("512", "512m", "1GB", "0Gi", "-1Gi")
        ),
        *(({"place": "one-off", "cpu": c}, "250m") for c in ("1,5", "0", "2Gi", "two")),
        ({"time_limit": "soon"}, "length of time"),
        ({"time_limit": "5m", "shell": "none"}, "nothing can end"),
        ({"task": "x" * 40_000}, "may have 500"),
        ({"note": "x" * 501}, "may have 500"),
        ({"env": "PW=s3cret"}, "--variables"),
    ],
)
def test_bad_input_is_refused_before_any_request(live, migrate, settings, cause):
    refused = migrate(**settings)
    refused.assert_failed(255, cause)
    assert live.server.requests == []
    assert "s3cret" not in refused.stderr


def test_an_option_that_rundeck_has_left_unset_is_empty_and_the_shells_own_stay(migrate):
    assert migrate(command="d=a; echo ${d}/${option.unset}/${X:-y}").stdout == "a//y\n"
