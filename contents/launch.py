"""Start a provider under the right Python, or say what is missing.

Rundeck starts this with whichever python3 it finds. That may be old, so this file keeps to the
syntax of Python 3.6.
"""

import argparse
import atexit
import gc
import importlib.machinery
import importlib.util
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

HERE = Path(__file__).resolve().parent
VENDOR = HERE / "vendor"
PACKAGE = "kubernetes_workloads"
HANDED_OVER = "KUBERNETES_WORKLOADS_HANDED_OVER"
MISSING_SOFTWARE = 7
# Most of a step's exit codes are its command's, so every failure to start has this one code.
NOTHING_RAN = 255
NODE_STEPS = ["executor", "copier"]
COMMANDS = ["check", "run", "status", "history", "mark", "rollout", "logs", "fetch"]
# The function behind each provider. It takes the terminal's arguments, and returns an exit code.
PROVIDERS = {
    "source": "listing:main",
    "options": "listing:options",
    "executor": "exec.executor:main",
    "copier": "exec.copier:main",
    "run": "run.step:main",
    "mark": "run.mark:main",
    "rollout": "rollout.step:main",
    "status": "status.step:main",
    "history": "status.history:main",
    "logs": "read.logs:main",
    "fetch": "read.fetch:main",
    "check": "check.command:main",
    "packages": "auth.sign_in:check_packages",
}
# As with kubectl, these flags may come before the command.
LEADING_FLAG = re.compile(r"-[no](.+)?|--(?:namespace|context|kubeconfig|output)(=.*)?")
PROPERTIES = {
    "executor": "project.plugin.NodeExecutor.kubernetes-workloads-executor",
    "copier": "project.plugin.FileCopier.kubernetes-workloads-copier",
    "options": "project.plugin.OptionValues.kubernetes-workloads-options",
    **{name: f"project.plugin.WorkflowNodeStep.kubernetes-workloads-{name}" for name in COMMANDS},
    **dict.fromkeys(["source", "check", "packages"], "resources.source.N.config"),
}
VENV = "/opt/rundeck-python"


class MissingSoftware(Exception):
    pass


def source() -> NoReturn:
    """The terminal program. It runs the command that it is given, or else the node source."""
    words, position = sys.argv, 1
    while position < len(words):
        flag = LEADING_FLAG.fullmatch(words[position])
        if not flag:
            break
        has_its_value = any(flag.groups())
        position += 1 if has_its_value else 2
    command = "source"
    if position < len(words) and words[position] in COMMANDS:
        command = words.pop(position)
        words.insert(1, command)
    start(command, str(HERE / "pods-resource-model.py"))


def start(provider: str, script: str) -> NoReturn:
    endings: list[SystemExit] = []
    # Exit handlers run in reverse order, so this one runs after all that a provider registers.
    atexit.register(_exit_at_once, endings)
    signal.signal(signal.SIGINT, lambda number, _: sys.exit(128 + number))
    # Imports and pod lists make many objects and hardly any garbage, so the garbage collector would
    # only waste time. It runs rarely in a step, and never in the node source.
    gc.set_threshold(0 if provider == "source" else 100_000)
    try:
        _hand_over(script)
        if sys.version_info < (3, 10):  # noqa: UP036
            raise MissingSoftware(f"Python {sys.version.split()[0]} is too old.")
        _use_bundled_packages()
        _register_package()
        main = load(provider)
    except ImportError as error:
        cause = f"{sys.executable or 'python3'} lacks a package that kubernetes brings: {error}."
    except MissingSoftware as error:
        cause = str(error)
    else:
        try:
            sys.exit(main(sys.argv[1:]))
        except SystemExit as ending:
            endings.append(ending)
            raise
    print("kubernetes-workloads:", cause, _way_out(provider), file=sys.stderr)
    codes = {**dict.fromkeys(NODE_STEPS + COMMANDS, NOTHING_RAN), "check": 1}
    sys.exit(codes.get(provider, MISSING_SOFTWARE))


def _exit_at_once(endings: "list[SystemExit]") -> None:
    """End the process with the provider's exit code, and skip the C libraries' own clean-up.

    A background thread may still be in the middle of a request. If OpenSSL freed its memory under
    that thread, the process would crash, and its exit code would be lost.
    """
    code = endings[0].code if endings else None
    if isinstance(code, int):
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(code)


def load(provider: str, package: str = PACKAGE) -> Any:
    module, function = PROVIDERS[provider].split(":")
    return getattr(importlib.import_module(f"{package}.{module}"), function)


def _way_out(provider: str) -> str:
    if VENDOR.is_dir() and os.environ.get("RD_CONFIG_INTERPRETER", "").strip():
        return "The bundle runs under python3: clear the interpreter setting, or name its Python."
    if VENDOR.is_dir():
        return "Build the bundle for this server's Python (3.10 or newer), or use the plain zip."
    # Advise on the executor and the copier together, since a job needs both.
    providers = NODE_STEPS if provider in NODE_STEPS else [provider]
    return "\n  ".join(
        [
            "In the project's configuration, name a Python 3.10+ with the kubernetes package:",
            *(f"{PROPERTIES[each]}.interpreter={VENV}/bin/python" for each in providers),
            f"To make one: python3 -m venv {VENV} && {VENV}/bin/pip install kubernetes protobuf",
        ]
    )


def _hand_over(script: str) -> None:
    """If the interpreter setting names a Python, start this program again under that Python.

    Rundeck cannot do that itself for a node source.
    """
    parser = argparse.ArgumentParser("kubernetes-workloads", add_help=False, allow_abbrev=False)
    parser.add_argument("--interpreter", default=os.environ.get("RD_CONFIG_INTERPRETER", ""))
    wanted = parser.parse_known_args()[0].interpreter.strip() or _interpreter_of_node()
    if os.environ.pop(HANDED_OVER, None) or not wanted:
        return
    program = shutil.which(os.path.expanduser(wanted)) or wanted
    try:
        os.execve(program, [program, script, *sys.argv[1:]], {**os.environ, HANDED_OVER: "1"})
    except OSError as error:
        cause = "it is a folder" if os.path.isdir(program) else error.strerror
        raise MissingSoftware(f'interpreter: cannot run "{wanted}": {cause}.') from None


def _interpreter_of_node() -> str:
    """The Python that listed the step's node, or a blank.

    If the node's attribute is damaged, the provider reports that later.
    """
    try:
        return str(json.loads(os.environ["RD_NODE_KUBERNETES_ROUTE"])["interpreter"])
    except (ValueError, LookupError, TypeError):
        return ""


def _use_bundled_packages() -> None:
    if not VENDOR.is_dir():
        return
    # This is a name such as cpython-312-x86_64-linux-gnu, which compiled modules have in theirs.
    running = importlib.machinery.EXTENSION_SUFFIXES[0].split(".")[1]
    built_for = (VENDOR / "BUILT_FOR").read_text()
    if built_for != running:
        raise MissingSoftware(f"This bundle was built for {built_for}, but runs under {running}.")
    sys.path.insert(0, str(VENDOR))


def _register_package() -> None:
    """Make this folder a package, whatever name Rundeck unpacked it under."""
    if PACKAGE not in sys.modules:
        # If this folder stayed on the path, one of our modules could hide a library of the same
        # name.
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != HERE]
        spec = importlib.util.spec_from_file_location(PACKAGE, HERE / "__init__.py")
        assert spec
        assert spec.loader
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE])
