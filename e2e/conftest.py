import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from contents.tests.scripts import ROOT

from .kube import NAMED_KUBECONFIG, Cluster, Namespace, write_kubeconfig
from .relay import Relay
from .rundeck import Rundeck, build_driver


@contextlib.contextmanager
def own_cluster(feature_gates=""):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"PORT": str(port), "FEATURE_GATES": feature_gates}
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        script, folder = ROOT / "e2e/cluster.sh", Path(scratch, "cluster")
        subprocess.run([script, "up", folder], env=environment, check=True)
        try:
            yield folder / "kubeconfig"
        finally:
            subprocess.run([script, "down", folder], env=environment, check=True)


@contextlib.contextmanager
def with_rundeck_account(kubeconfig, scratch):
    """Give a cluster the account of examples/rbac.yaml."""
    cluster, rbac = Cluster(kubeconfig, scratch), ROOT / "examples/rbac.yaml"
    # On a named cluster, an account that is there already must not be adopted and later deleted.
    assert not cluster.kubectl("get", "--ignore-not-found", "-f", rbac), (
        "the account exists already"
    )
    cluster.kubectl("create", "-f", rbac)
    cluster.rundeck_token = cluster.token("rundeck", "rundeck")
    cluster.as_rundeck = (cluster.entry, {"token": cluster.rundeck_token})
    cluster.config_file = write_kubeconfig(scratch / "rundeck.kubeconfig", test=cluster.as_rundeck)
    cluster.by_url = {"url": cluster.url, "ssl_ca_cert": cluster.ca_file}
    try:
        yield cluster
    finally:
        if NAMED_KUBECONFIG:
            cluster.kubectl("delete", "--ignore-not-found", "-f", rbac)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    started = contextlib.nullcontext(NAMED_KUBECONFIG) if NAMED_KUBECONFIG else own_cluster()
    with started as path, with_rundeck_account(path, tmp_path_factory.mktemp("east")) as ready:
        yield ready


@pytest.fixture(scope="session")
def second_cluster(tmp_path_factory):
    """It speaks only v4 of the exec protocol, as servers before 1.30 do."""
    started = own_cluster("TranslateStreamCloseWebsocketRequests=false")
    with started as path, with_rundeck_account(path, tmp_path_factory.mktemp("west")) as ready:
        yield ready


def namespaces(default_cluster):
    made = []

    def make(cluster=default_cluster, name=None):
        made.append(Namespace(cluster, name or f"e2e-{secrets.token_hex(3)}"))
        return made[-1]

    yield make
    for each in made:
        each.cluster.kubectl("delete", "namespace", each.name, "--wait=false")


@pytest.fixture
def new_namespace(cluster):
    yield from namespaces(cluster)


@pytest.fixture(scope="module")
def module_namespace(cluster):
    yield from namespaces(cluster)


@pytest.fixture(scope="session")
def three_deployments(cluster):
    """Three replicas each, billing with a sidecar. Tests must leave them as they are."""
    for make in namespaces(cluster):
        shop = make()
        shop.start(
            shop.workload("billing", sidecar=True), shop.workload("search"), shop.workload("web")
        )
        yield shop


@pytest.fixture
def relay():
    relays = []

    def make(*arguments, **options):
        relays.append(Relay(*arguments, **options))
        return relays[-1]

    yield make
    for each in relays:
        each.close()


@pytest.fixture(scope="session")
def class_path():
    return build_driver()


@pytest.fixture(scope="session")
def plugin_zip():
    built = subprocess.check_output([sys.executable, ROOT / "tools/build_zip.py"], text=True)
    return ROOT / built.strip()


@pytest.fixture
def rundeck(tmp_path, class_path, plugin_zip):
    return Rundeck(tmp_path / "rundeck", class_path, plugin_zip)


@pytest.fixture(scope="session")
def client_35(tmp_path_factory):
    """A Python with the oldest supported client."""
    folder = tmp_path_factory.mktemp("client-35")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "kubernetes==35.*"], check=True)
    return folder / "bin/python"
