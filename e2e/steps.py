"""Start the workflow steps as Rundeck does, each as a process of its own."""

import itertools
import subprocess

from contents.tests.scripts import Run, command_line, run_source, step_environment, variables

from .kube import MARKS

EXECUTIONS = itertools.count(1)
# The version comes from the pod's environment, so a mark says which code really ran.
MIGRATE = f"echo ran $VERSION >>{MARKS}"


def version(number, **details):
    return {"env": [{"name": "VERSION", "value": str(number)}], **details}


def until_marked(word):
    return f"until grep -q {word} {MARKS}; do sleep 0.1; done"


class Step:
    def __init__(self, name, node, execution=None, job=None, environment=None, **settings):
        job = {"execid": execution or f"10{next(EXECUTIONS)}", "username": "ada"} | (job or {})
        others = variables("JOB", job) | (environment or {})
        self.process = subprocess.Popen(
            command_line(f"workload-{name}.py"),
            env=step_environment(node, settings, **others),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def says(self, text):
        """Wait for a line of its own."""
        said = b""
        while text.encode() not in (line := self.process.stderr.readline()):
            assert line, said
            said += line

    def prints(self, text):
        assert self.process.stdout.readline().decode() == f"{text}\n", self.finish()

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def finish(self):
        stdout, stderr = self.process.stdout.read(), self.process.stderr.read()
        self.process.communicate()
        print(stdout[:2000].decode(), stderr.decode())
        return Run(self.process.returncode, stdout.decode(), stderr.decode())


def nodes_of(namespace, workload, **settings):
    usual = {"config_file": namespace.cluster.config_file, "namespace_filter": namespace.name}
    nodes = run_source(**usual | settings).nodes
    return [node for node in nodes if workload in (None, node["default:workload"])]


def start(name, namespace, workload, **settings):
    """A step with the workload setting, which needs no node."""
    account = {} if "url" in settings else {"config_file": namespace.cluster.config_file}
    return Step(name, {}, workload=f"{namespace.name}/{workload}", **account | settings)


def through(line, namespace):
    """The settings that take a step through a relay."""
    return namespace.cluster.by_url | {"url": line.url, "token": namespace.cluster.rundeck_token}
