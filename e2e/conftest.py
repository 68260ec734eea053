import contextlib
import fcntl
import os
import secrets
import shutil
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

# The tests run side by side, and share what is slow to make through this folder.
SHARED = "E2E_SHARED"
CLUSTER = ROOT / "e2e/cluster.sh"
RBAC = ROOT / "examples/rbac.yaml"


def pytest_configure(config):
    if SHARED not in os.environ:
        os.environ[SHARED] = tempfile.mkdtemp(dir="/tmp")
        config.add_cleanup(clear_up)


def clear_up():
    shared = Path(os.environ[SHARED])
    for kubeconfig in shared.glob("*/kubeconfig"):
        subprocess.run([CLUSTER, "down", kubeconfig.parent], check=True)
    if NAMED_KUBECONFIG and (shared / "east.made").exists():
        Cluster(NAMED_KUBECONFIG, shared).kubectl("delete", "--ignore-not-found", "-f", RBAC)
    shutil.rmtree(shared)


@contextlib.contextmanager
def alone_with(name):
    with Path(os.environ[SHARED], f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def made_once(name, make):
    """The text that make gives, in whichever worker asks first."""
    note = Path(os.environ[SHARED], f"{name}.made")
    with alone_with(name):
        if not note.exists():
            note.write_text(str(make()))
        return note.read_text()


def shared_cluster(name, scratch, kubeconfig=None, feature_gates=""):
    """It has the account of examples/rbac.yaml."""

    def make():
        path = kubeconfig or start_cluster(Path(os.environ[SHARED], name), feature_gates)
        cluster = Cluster(path, scratch)
        # On a named cluster, an account that is there already must not be adopted and deleted.
        assert not cluster.kubectl("get", "--ignore-not-found", "-f", RBAC), "the account exists"
        cluster.kubectl("create", "-f", RBAC)
        return path

    cluster = Cluster(made_once(name, make), scratch)
    cluster.rundeck_token = cluster.token("rundeck", "rundeck")
    cluster.as_rundeck = (cluster.entry, {"token": cluster.rundeck_token})
    cluster.config_file = write_kubeconfig(scratch / "rundeck.kubeconfig", test=cluster.as_rundeck)
    cluster.by_url = {"url": cluster.url, "ssl_ca_cert": cluster.ca_file}
    return cluster


def start_cluster(folder, feature_gates):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"PORT": str(port), "FEATURE_GATES": feature_gates}
    subprocess.run([CLUSTER, "up", folder], env=environment, check=True)
    return folder / "kubeconfig"


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    return shared_cluster("east", tmp_path_factory.mktemp("east"), NAMED_KUBECONFIG)


@pytest.fixture(scope="session")
def second_cluster(tmp_path_factory):
    """It speaks only v4 of the exec protocol, as servers before 1.30 do."""
    gates = "TranslateStreamCloseWebsocketRequests=false"
    return shared_cluster("west", tmp_path_factory.mktemp("west"), feature_gates=gates)


@pytest.fixture
def spare_cluster(tmp_path):
    """One that no other test uses meanwhile, so that its API server can be restarted."""
    with alone_with("using spare"):
        yield shared_cluster("spare", tmp_path)


def namespaces(default_cluster):
    made = []

    def make(cluster=default_cluster, name=None):
        made.append(Namespace(cluster, name or f"e2e-{secrets.token_hex(5)}"))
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
def released(tmp_path):
    """The contents folder of a release."""

    def unpack(version):
        commit = {"1.1.0": "6e44fde", "1.2.0": "d31f938"}[version]
        words = ["git", "archive", f"--prefix={version}/", commit, "contents"]
        archive = subprocess.run(words, cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip(f"this clone does not have release {version}")
        subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
        return tmp_path / version / "contents"

    return unpack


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
def class_path(plugin_zip):
    return made_once("driver", lambda: build_driver(plugin_zip))


@pytest.fixture(scope="session")
def plugin_zip():
    build = [sys.executable, ROOT / "tools/build_zip.py"]
    return ROOT / made_once("zip", lambda: subprocess.check_output(build, text=True).strip())


@pytest.fixture
def rundeck(tmp_path, class_path, plugin_zip):
    return Rundeck(tmp_path / "rundeck", class_path, plugin_zip)


@pytest.fixture(scope="session")
def lowest_python():
    """The oldest supported Python, with the lowest supported version of each package."""

    def make():
        folder, python = Path(os.environ[SHARED], "lowest"), f"{os.environ['TOOLS']}/bin/python3.10"
        subprocess.run([python, "-m", "venv", folder], check=True)
        install = [folder / "bin/pip", "install", "-q", "--no-compile"]
        subprocess.run([*install, "-r", ROOT / "requirements-lowest.txt"], check=True)
        return folder / "bin/python"

    return Path(made_once("lowest", make))
