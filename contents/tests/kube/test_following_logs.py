"""A log arrives whole and once, wherever its stream breaks."""

import itertools
import random
from types import SimpleNamespace

import pytest

from contents.kube import logs
from contents.kube.errors import NetworkError

LINES = [
    b"first\n",
    b"\n",
    b"same\n",
    b"same\n",
    b"2026-01-05T08:00:00Z own time\n",
    b"\xff\r\x00\n",
]
LINES += [b"x" * 300 + b"\n", *(b"%d\n" % n for n in range(20)), b"no end"]
# Two lines to a timestamp, and six to a second.
TIMED = [(f"2026-01-05T08:00:{n // 6:02}.{n // 2:09}Z", line) for n, line in enumerate(LINES)]


def followed(monkeypatch, stream, **query):
    clock = SimpleNamespace(sleep=lambda _: None, monotonic=itertools.count(1, 5).__next__)
    monkeypatch.setattr(logs, "time", clock)
    api, output = SimpleNamespace(stream=stream), []
    api.within = lambda _: api
    logs.follow_log(
        api, logs.log_of("prod", "pod"), {"container": "a", **query}, output.append, lambda: True
    )
    return b"".join(output)


def since(query, lines=TIMED):
    start = query.get("sinceTime", "").removesuffix("Z")
    return b"".join(f"{time} ".encode() + line for time, line in lines if time >= start)


@pytest.mark.parametrize("seed", range(5))
def test_broken_streams(monkeypatch, caplog, seed):
    chance = random.Random(seed)

    def stream(_verb, _resource, query):
        rest = since(query)
        while rest:
            size = chance.randint(1, 60)
            yield rest[:size]
            rest = rest[size:]
            if chance.random() < 0.1:
                raise NetworkError("cut")

    for _ in range(40):
        assert followed(monkeypatch, stream) == b"".join(LINES)


def test_a_stream_that_stops_early_with_the_kubelets_complaint(monkeypatch):
    streams = [since({}, TIMED[:3]) + b"failed to create fsnotify watcher: too many open files"]

    def stream(_verb, _resource, query):
        yield streams.pop() if streams else since(query)

    assert followed(monkeypatch, stream) == b"".join(LINES)


def test_a_line_whose_time_goes_backwards_repeats_nothing(monkeypatch, caplog):
    times = ["01.000000005", "01.000000007", "00.999999999", "01.000000006", "00.999999998", "02.0"]
    lines = [(f"2026-01-05T08:00:{time}Z", b"%d\n" % n) for n, time in enumerate(times)]
    for cut in range(1, len(lines)):
        streams = [since({}, lines[:cut])]

        def stream(_verb, _resource, query, streams=streams):
            yield streams.pop() if streams else since(query, lines)

        assert followed(monkeypatch, stream) == b"0\n1\n2\n3\n4\n5\n"
        assert caplog.text == ""


def test_with_no_tail_a_break_before_the_first_line_loses_none(monkeypatch):
    faults = [NetworkError("cut")]

    def stream(_verb, _resource, query):
        if faults:
            raise faults.pop()
        if query.get("sinceSeconds") == "5" or "sinceTime" in query:
            yield since(query)

    assert followed(monkeypatch, stream, tailLines="0") == b"".join(LINES)
