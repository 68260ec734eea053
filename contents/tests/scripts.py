"""Run the real scripts as Rundeck does, and read what they print."""

import json
import re
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
# The samples of what releases have offered and stored.
RELEASE = ROOT / "contents/tests/release"
SOURCE, EXECUTOR, COPIER = "pods-resource-model.py", "pods-node-executor.py", "pods-copy-file.py"
PROGRESS = re.compile(r"(?m)^kubernetes-workloads: .*\n(?:  .*\n)*")


class Run(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def nodes(self):
        assert self.code == 0, self.stderr
        return json.loads(self.stdout)

    def column(self, attribute):
        return [node.get(attribute) for node in self.nodes]

    @property
    def names(self):
        return self.column("nodename")

    def with_progress_as_stderr(self):
        """Under Rundeck, a step's progress shares stdout with its command's output."""
        progress = "".join(PROGRESS.findall(self.stdout))
        return Run(self.code, PROGRESS.sub("", self.stdout), progress + self.stderr)

    def assert_failed(self, code, *words):
        assert self.code == code, f"It exited {self.code}, and not {code}:\n{self.stderr}"
        assert self.stdout == "", f"It printed on stdout:\n{self.stdout}"
        assert "Traceback" not in self.stderr, self.stderr
        for word in words:
            assert word in self.stderr, f"It did not say {word!r}:\n{self.stderr}"


def variables(prefix, values):
    """Spell settings or attributes as Rundeck does in a script's environment."""
    return {
        f"RD_{prefix}_" + "".join(c if c.isalnum() else "_" for c in key.upper()): (
            str(value).lower() if isinstance(value, bool) else str(value)
        )
        for key, value in values.items()
        if value is not None
    }


def command_line(script, *arguments):
    return [sys.executable, str(ROOT / "contents" / script), *map(str, arguments)]


def run_program(program, environment, **options):
    done = subprocess.run(
        program,
        env=environment,
        capture_output=True,
        timeout=300,
        text=True,
        errors="surrogateescape",
        **options,
    )
    return Run(done.returncode, done.stdout, done.stderr)


def run_source(*arguments, environment=None, **settings):
    environment = variables("CONFIG", settings) | (environment or {})
    return run_program(command_line(SOURCE, *arguments), environment)


def step_environment(node, settings=None, **others):
    return variables("NODE", node) | variables("CONFIG", settings or {}) | others


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (400 * 1024**2,) * 2)
