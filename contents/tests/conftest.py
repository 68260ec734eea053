import json
import os
import signal
import threading
from types import SimpleNamespace

import pytest
import trustme
import urllib3
import yaml
from hypothesis import HealthCheck, settings

from contents.auth.kubeconfig import parsed
from contents.exec.executor import main as executor
from contents.kube import client as retry
from contents.listing import main as source_provider
from contents.run.step import main as run_provider

from .canned import URL, CannedAnswers
from .controllers import deploy
from .fake_cluster import FakeCluster
from .kubelet import Kubelet
from .pods import page, replicas
from .scripts import Run, step_environment, variables
from .servers import Server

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
    monkeypatch.setattr(retry, "time", SimpleNamespace(sleep=waited.append))
    return waited


@pytest.fixture
def provider(monkeypatch, capfd, tmp_path, pauses):
    """Run a provider in this process, with nothing of the machine's own environment."""

    def run(main, environment, *arguments):
        parsed.cache_clear()
        handled = (signal.SIGTERM, signal.SIGINT)
        handlers = {number: signal.getsignal(number) for number in handled}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {"HOME": str(tmp_path), **environment})
            # The source lets SIGPIPE end it, and here any server's thread could raise that.
            patch.setattr(signal, "SIG_DFL", signal.SIG_IGN)
            try:
                code = main(list(arguments))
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
    def run(*arguments, environment=None, **settings):
        environment = variables("CONFIG", settings) | (environment or {})
        return provider(source_provider, environment, *arguments)

    return run


@pytest.fixture
def listed(source, tmp_path):
    """The source's result for these pods."""

    def run(pods, *arguments, **settings):
        (tmp_path / "pods.json").write_text(json.dumps(page(pods)))
        return source(*arguments, pods_file=tmp_path / "pods.json", **settings)

    return run


@pytest.fixture
def canned(monkeypatch):
    answers = CannedAnswers()
    for pool in (urllib3.PoolManager, urllib3.ProxyManager):
        monkeypatch.setattr(pool, "urlopen", answers.urlopen)
    return answers


@pytest.fixture
def cluster(source, canned):
    """The source's result against whatever canned serves at URL."""
    # Nothing here has TLS, and loading the system's CAs would take most of each test's time.
    usual = {"url": URL, "token": "s3cret", "verify_ssl": False}
    return lambda **settings: source(**usual | settings)


@pytest.fixture
def serve():
    servers = []

    def start(respond, *tls):
        servers.append(Server(respond, *tls))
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


@pytest.fixture
def authority(tmp_path):
    made = trustme.CA()
    made.cert_pem.write_to_path(tmp_path / "ca.crt")
    return made


@pytest.fixture
def live(serve, tmp_path):
    """A cluster with three pods of the Deployment web."""
    return FakeCluster(serve, replicas("web"), tmp_path / "container")


@pytest.fixture
def node_of(source, live, kubeconfig):
    def listed_at(position=0, **settings):
        nodes = source(**{"config_file": kubeconfig({"test": live.url})} | settings).nodes
        live.server.requests.clear()
        return nodes[position]

    return listed_at


@pytest.fixture
def execute(provider, tmp_path):
    def run(node, command="true", execution="1", environment=None, **settings):
        job = {
            "RD_EXEC_COMMAND": command,
            "RD_JOB_EXECID": execution,
            "RD_PLUGIN_TMPDIR": str(tmp_path),
        }
        return provider(executor, step_environment(node, settings, **job | (environment or {})))

    return run


@pytest.fixture
def web_deployment(live):
    """The live cluster has just this Deployment, and its pods."""
    live.pods = []
    return deploy(live)


@pytest.fixture
def step(provider, node_of, web_deployment, tmp_path):
    """Run a workflow step as Rundeck does, on a node that was listed when the test began."""
    listed = node_of()

    def run(main, node=listed, execution="1", job=None, **settings):
        job = variables("JOB", {"execid": execution, "username": "ada"} | (job or {}))
        folders = {"RD_PLUGIN_TMPDIR": str(tmp_path), "RD_PLUGIN_VARDIR": str(tmp_path / "var")}
        environment = step_environment(node, settings, **job, **folders)
        return provider(main, environment).with_progress_as_stderr()

    return run


@pytest.fixture
def migrate(step):
    usual = {"task": "migrate", "command": "echo $HOSTNAME", "timeout": 0.01}
    return lambda **settings: step(run_provider, **usual | settings)


@pytest.fixture
def terminal(provider, kubeconfig, live, web_deployment):
    path = kubeconfig({"test": live.url})
    return lambda main, *words: provider(main, {"KUBECONFIG": path}, *words)


@pytest.fixture
def kubelet(live, step):
    return Kubelet(live)


@pytest.fixture
def worker(live, web_deployment, node_of):
    deploy(live, "worker")
    return node_of(label_selector="app=worker")


@pytest.fixture
def backfill(step):
    usual = {"task": "backfill", "command": "backfill", "place": "one-off", "timeout": 0.01}
    return lambda **settings: step(run_provider, **usual | settings)
