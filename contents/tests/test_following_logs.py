"""A log arrives whole and once, wherever its stream breaks."""

import random
from types import SimpleNamespace

import pytest

from contents.api.errors import NetworkError
from contents.cluster import logs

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


def followed(monkeypatch, stream):
    monkeypatch.setattr(logs, "time", SimpleNamespace(sleep=lambda _: None))
    api, output = SimpleNamespace(stream=stream), []
    api.within = lambda _: api
    logs.follow_log(
        api, logs.log_of("prod", "pod"), {"container": "a"}, output.append, lambda: True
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
