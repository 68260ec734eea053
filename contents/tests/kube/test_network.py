"""Faults that need a real socket. Each hangs for ever, or runs out of memory, if it is not met."""

import gzip
import itertools
import json
import os
import socket
import struct
import sys

import pytest

from contents.kube import client

from ..pods import make_pod, page
from ..scripts import ROOT, SOURCE, cap_memory, command_line, run_program, run_source

GOOD = json.dumps(page([make_pod()])).encode()


def reset(request):
    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    os.close(request.connection.detach())


def cut_off(request):
    request.reply(GOOD[:50], **{"Content-Length": len(GOOD)})


def cut_off_between_chunks(request):
    request.begin(**{"Transfer-Encoding": "chunked"})
    request.wfile.write(b"5\r\n" + GOOD[:5] + b"\r\n")


@pytest.mark.parametrize("fault", [reset, cut_off, cut_off_between_chunks])
def test_a_broken_connection_is_retried(source, serve, fault):
    answers = iter([fault, lambda request: request.reply(GOOD)])
    server = serve(lambda request: next(answers)(request))
    assert source(url=server.url, token="t").names == ["solo-app"]


def test_a_closed_port(source):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        source(url=url, token="t").assert_failed(5, f"Cannot reach {url}", "refused")


def stall(request):
    request.server.stopped.wait()


def trickle(request):
    request.begin()
    while not request.server.stopped.wait(0.02):
        request.wfile.write(b" ")


def endless_pages(request, numbers=itertools.count()):  # noqa: B008
    request.reply(page([], f"token-{next(numbers)}"))


@pytest.mark.parametrize("fault", [stall, trickle, endless_pages])
def test_a_server_that_never_finishes_ends_at_the_timeout(serve, fault):
    run_source(url=serve(fault).url, token="t", timeout=0.3).assert_failed(5, "Timeout", "0.3")


def test_a_hanging_helper_ends_at_the_timeout_with_its_children(kubeconfig, helper, tmp_path):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    user = helper("trap '' TERM; exec 3>held; sleep 600 & echo started >&3; wait")
    # On a busy machine, this import alone would use up the timeout before the helper had started.
    loaded = (
        "import sys, contents.auth.context; from contents.listing import main;"
        "sys.exit(main(sys.argv[1:]))"
    )
    program = [sys.executable, "-c", loaded, "--config-file", kubeconfig(user=user), "--timeout=3"]
    run_program(program, {}, cwd=ROOT).assert_failed(5, "Timeout")
    # The pipe ends only when every process that holds it is gone.
    os.set_blocking(held, True)
    with open(held) as pipe:
        assert pipe.read() == "started\n"


def test_a_reply_that_announces_too_much_is_not_read(serve):
    server = serve(lambda request: request.begin(**{"Content-Length": client.MAX_BYTES + 1}))
    program = command_line(SOURCE, "--url", server.url, "--token", "t")
    run_program(program, {}, preexec_fn=cap_memory).assert_failed(6, "limit of 2 GiB")


@pytest.mark.parametrize(("share", "cause"), [(16, "limit of 0.125 GiB"), (1, "fit in memory")])
def test_a_reply_without_an_end_stops_at_the_limit_or_when_memory_runs_out(serve, share, cause):
    block = gzip.compress(b" " * 16 * 1024**2)

    def bomb(request):
        request.begin(**{"Content-Encoding": "gzip"})
        while True:
            request.wfile.write(block)

    lowered = (
        "import sys; from contents.kube import client; from contents.listing import main;"
        f"client.MAX_BYTES //= {share}; sys.exit(main(sys.argv[1:]))"
    )
    program = [sys.executable, "-c", lowered, "--url", serve(bomb).url, "--token", "t"]
    run = run_program(program, {}, preexec_fn=cap_memory, cwd=ROOT)
    run.assert_failed(6, cause)
