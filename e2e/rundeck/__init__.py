"""A Rundeck project, run by rundeck-core through Driver.java."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

from contents.tests.scripts import ROOT, Run

HERE = Path(__file__).parent
SERVER_NAME = "rundeck-server"
JAVA = [
    "java",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Xlog:disable",
]
EXECUTIONS = itertools.count(1)


def build_driver(plugin):
    """Fetch rundeck-core, which Maven caches, and return the class path."""
    folder = ROOT / "build/rundeck"
    shutil.rmtree(folder, ignore_errors=True)
    maven = ["mvn", "-q", "-B", "-f", HERE / "pom.xml", "dependency:copy-dependencies"]
    subprocess.run([*maven, f"-DoutputDirectory={folder}"], check=True)
    class_path, classes = f"{folder}/*", folder / "classes"
    subprocess.run(["javac", "-cp", class_path, "-d", classes, HERE / "Driver.java"], check=True)
    subprocess.run(["jar", "cf", folder / "driver.jar", "-C", classes, "."], check=True)
    # Java starts in half the time from an archive of the classes that one run has loaded.
    rehearsal = Rundeck(folder / "rehearsal", class_path, plugin)
    rehearsal.archive_option = "ArchiveClassesAtExit"
    pods = {"pods_file": ROOT / "examples/pods.json"}
    rehearsal.configure(pods)
    rehearsal.run(
        "run_once: true", {"type": "kubernetes-workloads-run", "configuration": {"task": "a"}}
    )
    return class_path


class Outcome(NamedTuple):
    nodes: dict
    failures: dict
    errors: list
    stdout: str
    # With the steps' progress. red is only what Rundeck would show as errors.
    stderr: str
    red: str


class Rundeck:
    def __init__(self, base, class_path, plugin):
        self.base, self.class_path, self.keys = base, class_path, {}
        self.properties = base / "projects/test/etc/project.properties"
        self.python, self.archive_option = Path(sys.executable), "SharedArchiveFile"
        for folder in ("etc", "libext", "var/tmp", "projects/test/etc"):
            (base / folder).mkdir(parents=True)
        (base / "etc/framework.properties").write_text(
            f"framework.server.name={SERVER_NAME}\nframework.server.hostname=localhost\n"
            f"framework.var.dir={base}/var\nframework.tmp.dir={base}/var/tmp\n"
        )
        shutil.copy(plugin, base / "libext")

    def configure(self, *sources, text=""):
        """Set the project's properties: this text, then the settings of each source."""
        for number, settings in enumerate(sources, 1):
            text += f"resources.source.{number}.type=kubernetes-workloads\n"
            text += "".join(
                f"resources.source.{number}.config.{k}={v}\n" for k, v in settings.items()
            )
        self.properties.write_bytes(text.encode("latin-1"))

    def use_example(self, *sources, kubeconfig, namespace):
        """Configure with examples/project.properties, as the project's only source."""
        text = example_project(kubeconfig, namespace).replace("source.2.", "source.1.")
        self.configure(*sources, text=text)

    def start(self, **request):
        (self.base / "answer.json").unlink(missing_ok=True)
        process = subprocess.Popen(
            [
                *JAVA,
                f"-XX:{self.archive_option}={ROOT}/build/rundeck/classes.jsa",
                "-cp",
                self.class_path,
                "Driver",
                self.base,
            ],
            env={
                "PATH": f"{self.python.parent}:{os.environ['PATH']}",
                "HOME": str(self.base),
                "LC_ALL": "C.UTF-8",
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        usual = {"do": "run", "filter": ".*", "options": {}, "execution": next(EXECUTIONS)}
        print(json.dumps(usual | {"keys": self.keys} | request), file=process.stdin, flush=True)
        return process

    def finish(self, process, last_words=None):
        stdout, stderr = process.communicate(last_words, timeout=300)
        assert process.returncode == 0, stderr
        stderr = re.sub("(?m)^SLF4J.*\n", "", stderr)
        print(stdout, stderr)
        return json.loads((self.base / "answer.json").read_text()), stdout, stderr

    def ask(self, what, **request):
        return self.finish(self.start(do=what, **request))[0]

    def run(self, filter=".*", *steps, **request):
        answer, *output = self.finish(self.start(filter=filter, steps=steps, **request))
        stdout, stderr = Run(0, *output).with_progress_as_stderr()[1:]
        return Outcome(
            answer["nodes"], answer["failures"], answer.get("errors"), stdout, stderr, output[1]
        )

    def nodes(self, filter=".*", **request):
        outcome = self.run(filter, **request)
        assert not outcome.errors, outcome.stderr
        return outcome.nodes

    def run_job(self, name, namespace="prod", **request):
        job = example_job(name, namespace)
        return self.run(job["nodefilters"]["filter"], *job["sequence"]["commands"], **request)


def example_project(kubeconfig, namespace):
    text = (ROOT / "examples/project.properties").read_text()
    text = re.sub(r"(?m)^# (\S+\.interpreter=).*", rf"\1{sys.executable}", text)
    text = text.replace("/etc/rundeck/kubeconfig", str(kubeconfig))
    return text.replace("=prod\n", f"={namespace}\n")


def example_job(name, namespace="prod"):
    text = (ROOT / "examples" / f"{name}.yaml").read_text()
    job, *others = yaml.safe_load(text.replace("prod/", f"{namespace}/"))
    # Only a server runs job references, so the driver is given the steps that they stand for.
    steps_of = {other["name"]: other["sequence"]["commands"] for other in others}

    def expanded(step):
        return steps_of[step["jobref"]["name"]] if "jobref" in step else [step]

    steps = [each for step in job["sequence"]["commands"] for each in expanded(step)]
    job["sequence"]["commands"] = [
        step | {"errorhandler": expanded(step["errorhandler"])} if "errorhandler" in step else step
        for step in steps
    ]
    return job


def step_interpreters(python=sys.executable):
    return (
        f"project.plugin.NodeExecutor.kubernetes-workloads-executor.interpreter={python}\n"
        f"project.plugin.FileCopier.kubernetes-workloads-copier.interpreter={python}\n"
    )
