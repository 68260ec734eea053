import importlib
import re
import shutil
import subprocess
import sys

import pytest

from contents import __version__
from contents.auth.sign_in import LOWEST

from .scripts import EXECUTOR, ROOT, SOURCE, command_line, run_program, run_source, step_environment


def without_packages(script, environment):
    python, *rest = command_line(script, "--version")
    return run_program([python, "-S", *rest], environment)


@pytest.mark.parametrize(
    ("script", "code", "key"), [(SOURCE, 7, "config"), (EXECUTOR, 255, "copier")]
)
def test_a_missing_package_gives_the_install_command_and_the_property(script, code, key):
    without_packages(script, {}).assert_failed(
        code, "pip install kubernetes", f"{key}.interpreter="
    )


def test_a_python_without_packages_hands_over_to_the_interpreter():
    run = without_packages(SOURCE, {"RD_CONFIG_INTERPRETER": f" {sys.executable}\n"})
    assert (run.code, run.stdout) == (0, f"kubernetes-workloads {__version__}\n")


@pytest.mark.parametrize("script", [EXECUTOR, "workload-run.py"])
def test_a_step_with_no_interpreter_uses_the_one_that_listed_its_node(script):
    [node, *_] = run_source(interpreter=sys.executable, pods_file=ROOT / "examples/pods.json").nodes
    python, path = command_line(script)
    run = run_program([python, "-S", path], step_environment(node))
    run.assert_failed(255, "Nothing ran.")
    own = step_environment(node, {"interpreter": "/no/python"})
    run_program([python, path], own).assert_failed(255, '"/no/python"')


def test_a_missing_interpreter():
    run_source("--interpreter", "/no/python").assert_failed(7, '"/no/python"', "No such file")
    run_source(interpreter=sys.prefix).assert_failed(7, "is a folder")


def test_an_old_python():
    old = "import sys; sys.version_info = (3, 9); import launch; launch.source()"
    run_program([sys.executable, "-c", old], {}, cwd=ROOT / "contents").assert_failed(7, "too old")


@pytest.mark.parametrize("ending", ["return 143", "sys.exit(143)"])
def test_no_library_is_torn_down_under_a_thread_that_still_uses_it(ending):
    # An object's finalizer runs before OpenSSL's clean-up, so it stands in for that rare crash.
    program = f"""if True:
        import atexit, os, sys, launch

        class Crashing:
            def __del__(self, abort=os.abort):
                abort()

        def main(_arguments):
            sys.crashing = Crashing()
            atexit.register(print, "cleared up", end="")
            {ending}

        launch.load = lambda _provider: main
        launch.start("run", "")
    """
    run = run_program([sys.executable, "-c", program], {}, cwd=ROOT / "contents")
    assert run == (143, "cleared up", "")


def test_nodes_that_cannot_be_written_are_no_success(tmp_path):
    (tmp_path / "pods.json").write_text("[]")
    with open("/dev/full", "w") as full:
        program = command_line(SOURCE, "--pods-file", tmp_path / "pods.json")
        assert subprocess.run(program, env={}, stdout=full, stderr=subprocess.PIPE).returncode


def test_a_bundle_for_another_machine(tmp_path):
    shutil.copytree(ROOT / "contents", tmp_path / "plugin", ignore=shutil.ignore_patterns("tests"))
    (tmp_path / "plugin/vendor").mkdir()
    (tmp_path / "plugin/vendor/BUILT_FOR").write_text("cpython-399-vax")
    run = run_program([sys.executable, tmp_path / "plugin" / SOURCE], {})
    run.assert_failed(7, "built for cpython-399-vax", "plain zip")


@pytest.mark.parametrize(
    ("module", "version"),
    [
        *(("urllib3", "1.25.11"), ("websocket", "0.59.0"), ("kubernetes", "11.0.0b2")),
        *(("yaml", "5.3"), ("requests", "2.9.1")),
    ],
)
def test_a_package_that_is_too_old_is_named(live, node_of, execute, monkeypatch, module, version):
    node = node_of()
    monkeypatch.setattr(importlib.import_module(module), "__version__", version)
    package, lowest = LOWEST[module]
    execute(node).assert_failed(255, f"has {package} {version}, but the plugin needs {lowest} or")
    assert live.server.requests == []


def test_the_lowest_versions_are_the_same_wherever_they_are_declared_or_tested():
    def versions(file, pattern):
        return dict(re.findall(pattern, (ROOT / file).read_text()))

    tested = versions("requirements-lowest.txt", "(.+)==(.+)")
    assert versions("pyproject.toml", r' "([\w-]+)>=([\d.]+)",') == tested
    assert versions("docs/install.md", r"\| ([\w-]+) \| ([\d.]+) \|") == tested
    assert dict(LOWEST.values()).items() <= tested.items()
