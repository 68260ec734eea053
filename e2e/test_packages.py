"""The zip, the bundle and the wheel, each built in a copy of the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from contents import __version__
from contents.tests.scripts import ROOT, SOURCE, run_program

from .rundeck import Rundeck

NAME = f"kubernetes-workloads-{__version__}"
SHIPPED = {
    path.relative_to(ROOT / "contents").as_posix()
    for path in ROOT.glob("contents/**/*.*")
    if path.is_file() and not {"tests", "__pycache__"} & set(path.parts)
}


@pytest.fixture
def checkout(tmp_path):
    ignored = shutil.ignore_patterns(".git", ".venv*", "build", ".*_cache", "*.egg-info")
    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=ignored)


def make(checkout, *arguments):
    environment = os.environ | {"MAKEFLAGS": ""}
    subprocess.run(
        ["make", f"VENV={sys.prefix}", *arguments], cwd=checkout, env=environment, check=True
    )


@pytest.fixture
def bare_python(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "bare"], check=True)
    return tmp_path / "bare/bin/python3"


def test_make_and_gradle_build_the_same_bytes(checkout, tmp_path):
    built = checkout / f"build/{NAME}.zip"
    make(checkout, "zip")
    by_make = built.read_bytes()
    built.unlink()
    os.utime(checkout / "plugin.yaml", (10**9, 10**9))
    gradle = ["gradle", "--no-daemon", "--offline", "-g", tmp_path / "gradle", "build"]
    subprocess.run(gradle, cwd=checkout, check=True)
    assert built.read_bytes() == by_make

    names = zipfile.ZipFile(built).namelist()
    assert {f"{NAME}/contents/{path}" for path in SHIPPED} <= set(names)
    assert [name for name in names if "test" in name or "cache" in name] == []
    assert (
        f'version: "{__version__}"' in zipfile.ZipFile(built).read(f"{NAME}/plugin.yaml").decode()
    )


def test_the_bundle_needs_only_python3(
    checkout, bare_python, class_path, three_deployments, tmp_path
):
    shop = three_deployments
    make(checkout, "bundle")
    rundeck = Rundeck(tmp_path / "rundeck", class_path, checkout / f"build/{NAME}-bundle.zip")
    rundeck.python = bare_python
    settings = {"config_file": shop.cluster.config_file, "namespace_filter": shop.name}
    rundeck.configure(settings | {"set_executor": True})
    outcome = rundeck.run("labels:app: web run_once: true", {"script": "#!/bin/sh\necho ran\n"})
    assert (outcome.errors, outcome.stdout) == ([], "ran\n")


def unpacked_bundle(checkout, pip_options):
    make(checkout, "bundle", f"PIP_OPTIONS={pip_options}")
    zipfile.ZipFile(checkout / f"build/{NAME}-bundle.zip").extractall(checkout / "build")
    return checkout / f"build/{NAME}-bundle/contents" / SOURCE


def test_a_bundle_for_another_cpu_says_so(checkout, bare_python):
    script = unpacked_bundle(checkout, "--python-version 3.12 --platform manylinux2014_aarch64")
    run_program([bare_python, script], {}).assert_failed(
        7, "built for cpython-312-aarch64-linux-gnu"
    )


@pytest.mark.own_clusters
def test_a_bundle_for_another_python_runs_there(checkout):
    script = unpacked_bundle(checkout, "--python-version 3.10")
    python = f"{os.environ['TOOLS']}/bin/python3.10"
    assert run_program([python, script, "--pods-file", ROOT / "examples/pods.json"], {}).nodes


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_installs_one_package_and_a_command(
    checkout, bare_python, three_deployments, tmp_path, way
):
    if way == "wheel":
        make(checkout, "wheel")
        [wanted] = checkout.glob("build/*.whl")
    else:
        commit = "git init -q && git add . && git -c user.name=t -c user.email=t@test commit -qm t"
        subprocess.run(commit, shell=True, cwd=checkout, check=True)
        wanted = f"git+file://{checkout}"
    subprocess.run([bare_python, "-m", "pip", "install", "-q", "--no-compile", wanted], check=True)
    shutil.rmtree(checkout)

    [record] = (tmp_path / "bare").glob("lib/*/site-packages/kubernetes_workloads-*/RECORD")
    installed = {line.split("/")[0] for line in record.read_text().splitlines()}
    assert installed == {"..", "kubernetes_workloads", record.parent.name}
    assert [p for p in SHIPPED if f"kubernetes_workloads/{p}," not in record.read_text()] == []
    command = [
        bare_python.with_name("kubernetes-workloads"),
        "--pods-file",
        ROOT / "examples/pods.json",
    ]
    handed_over = run_program([*command, "--interpreter", sys.executable], {}, cwd="/")
    as_plugin = run_program(
        ["kubectl", "workloads", *command[1:]],
        {"PATH": f"{bare_python.parent}:{os.environ['PATH']}"},
    )
    assert as_plugin.names == handed_over.names
    assert run_program(command, {}, cwd="/").names == handed_over.names != []

    shop = three_deployments
    (project := tmp_path / "project").write_text("resources.source.1.type=kubernetes-workloads")
    flags = ["--project", project, "--kubeconfig", shop.cluster.config_file, "-n", shop.name]
    once = run_program([command[0], *flags, "--filter", "run_once: true"], {}, cwd="/")
    assert once.column("default:workload") == ["billing", "search", "web"]
    asked = ["check", "deploy/web", "--steps", "executor"]
    assert "which has sh" in run_program([command[0], *asked, *flags], {}, cwd="/").stdout


@pytest.mark.own_clusters
def test_a_package_below_its_lowest_version_gets_one_sentence(lowest_python, tmp_path):
    install = [lowest_python, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path]
    subprocess.run([*install, "urllib3==1.25.11"], check=True)
    source = [lowest_python, ROOT / "contents" / SOURCE, "--url=https://127.0.0.1:1", "--token=t"]
    refused = run_program(source, {"PYTHONPATH": str(tmp_path)})
    refused.assert_failed(7, "has urllib3 1.25.11, but the plugin needs 1.26.5 or newer")
    assert refused.stderr.count("\n") == 1
