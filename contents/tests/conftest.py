import json
import os
import signal
import threading
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import HealthCheck, settings

from contents.cluster import deadline
from contents.providers import source as source_provider

from .pods import page
from .scripts import Run, variables
from .servers import Server

URL = "https://k8s.test:6443"
PODS = f"{URL}/api/v1/pods"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def pauses(monkeypatch):
    """The waits between retries, which take no time here."""
    waited = []
    clock = SimpleNamespace(monotonic=deadline.time.monotonic, sleep=waited.append)
    monkeypatch.setattr(deadline, "time", clock)
    return waited


@pytest.fixture
def provider(monkeypatch, capfd, tmp_path, pauses):
    """Run a provider in this process, with nothing of the machine's own environment."""

    def run(module, environment, *arguments):
        handled = (signal.SIGTERM, signal.SIGINT, signal.SIGPIPE)
        handlers = {number: signal.getsignal(number) for number in handled}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {"HOME": str(tmp_path), **environment})
            try:
                code = module.main(list(arguments))
            finally:
                # A failure abandons the other tasks, whose requests must not reach the next test.
                while busy := [t for t in threading.enumerate() if t.name.endswith("(work)")]:
                    busy[0].join()
                for number, handler in handlers.items():
                    signal.signal(number, handler)
        return Run(code, *capfd.readouterr())

    return run


@pytest.fixture
def source(provider):
    def run(*arguments, environment=None, **chosen):
        environment = variables("CONFIG", chosen) | (environment or {})
        return provider(source_provider, environment, *arguments)

    return run


@pytest.fixture
def listed(source, tmp_path):
    """The source's result for these pods."""

    def run(pods, *arguments, **chosen):
        (tmp_path / "pods.json").write_text(json.dumps(page(pods)))
        return source(*arguments, pods_file=tmp_path / "pods.json", **chosen)

    return run


@pytest.fixture
def cluster(source, requests_mock):
    """The source's result against whatever requests_mock serves at URL."""
    return lambda **chosen: source(**{"url": URL, "token": "s3cret"} | chosen)


@pytest.fixture
def serve():
    servers = []

    def start(respond, certificate=None):
        servers.append(Server(respond, certificate))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def kubeconfig(tmp_path):
    """Write a kubeconfig with a context for each named server. The first is current."""

    def write(servers=None, user=None, cluster=None, path="kubeconfig"):
        servers = servers or {"test": URL}
        config = {
            "current-context": next(iter(servers)),
            "contexts": [{"name": n, "context": {"cluster": n, "user": n}} for n in servers],
            "clusters": [
                {"name": name, "cluster": {"server": url, **(cluster or {})}}
                for name, url in servers.items()
            ],
            "users": [
                {"name": name, "user": {"token": f"s3cret-{name}"} if user is None else user}
                for name in servers
            ],
        }
        file = tmp_path / path
        file.parent.mkdir(exist_ok=True)
        file.write_text(yaml.safe_dump(config))
        return str(file)

    return write


@pytest.fixture
def helper(tmp_path):
    """A kubeconfig user whose credential helper is this shell script."""

    def user(script, **more):
        (tmp_path / "helper").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "helper").chmod(0o755)
        return {
            "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./helper", **more}
        }

    return user
