"""Set things up in a real cluster, through kubectl."""

import base64
import contextlib
import functools
import http.client
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import urllib3

NAMED_KUBECONFIG = os.environ.get("E2E_KUBECONFIG")
BASH, BUSYBOX, NO_SHELL = (
    ("bash:5", "busybox:1", "registry.k8s.io/pause:3.10")
    if NAMED_KUBECONFIG
    else ("local/bash:1", "local/busybox:1", "local/pause:1")
)
MARKS = "/tmp/marks.log"
# This only keeps a broken test from hanging.
PATIENCE_SECONDS = 400


def eventually(check):
    """Wait for the controllers."""
    end = time.monotonic() + PATIENCE_SECONDS
    while not (result := check()):
        assert time.monotonic() < end, "the cluster never got there"
        time.sleep(0.5)
    return result


class Cluster:
    def __init__(self, kubeconfig, scratch):
        self.kubeconfig, self.scratch = Path(kubeconfig).resolve(), scratch
        view = self.kubectl("config", "view", "--minify", "--flatten", "-o", "json")
        self.entry = json.loads(view)["clusters"][0]["cluster"]
        self.url, self.ca_file = self.entry["server"], scratch / "ca.crt"
        self.ca_file.write_bytes(base64.b64decode(self.entry["certificate-authority-data"]))

    def kubectl(self, *arguments, input=None):
        ours = ["--kubeconfig", self.kubeconfig, "--cache-dir", self.scratch / "cache"]
        done = subprocess.run(
            ["kubectl", *ours, *arguments], input=input, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def restart_api_server(self):
        subprocess.run(
            [Path(__file__).with_name("cluster.sh"), "crash", self.kubeconfig.parent], check=True
        )

    def signal_kubelet(self, name):
        """After KILL, it is started again."""
        own = f"^kubelet .*{self.kubeconfig.with_name('kubelet.yaml')}"
        subprocess.run(["pkill", f"-{name}", "-f", own], check=True)

    def processes_of(self, pod):
        """The cgroup that limits the number of processes in the pod's first container."""
        id = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
        groups = self.kubeconfig.with_name("cgroups").read_text().split()
        [group] = next(Path(each) for each in groups if "/pids/" in each).glob(f"**/{id}")
        return group

    def push(self, content, tag):
        """Let a tag in the Node's registry stand for the content a, b or c, and give its name."""
        kind = "application/vnd.docker.distribution.manifest.v2+json"
        with contextlib.closing(http.client.HTTPConnection("registry")) as registry:
            registry.sock = socket.socket(socket.AF_UNIX)
            registry.sock.connect(str(self.kubeconfig.with_name("registry.sock")))
            registry.request("GET", f"/v2/pushed/manifests/{content}", headers={"Accept": kind})
            manifest = registry.getresponse().read()
            registry.request("PUT", f"/v2/pushed/manifests/{tag}", manifest, {"Content-Type": kind})
            assert registry.getresponse().status == 201
        return f"localhost:5000/pushed:{tag}"

    def token(self, namespace, account):
        return self.kubectl("-n", namespace, "create", "token", account, "--duration=2h").strip()


def write_kubeconfig(path, **contexts):
    """Each context is a cluster's entry and a user's. The first is current."""
    config = {
        "current-context": next(iter(contexts)),
        "contexts": [
            {"name": name, "context": {"cluster": name, "user": name}} for name in contexts
        ],
        "clusters": [{"name": name, "cluster": entry} for name, (entry, _) in contexts.items()],
        "users": [{"name": name, "user": user} for name, (_, user) in contexts.items()],
    }
    path.write_text(json.dumps(config))
    return path


class Namespace:
    """One in which the account of examples/rbac.yaml may run steps."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        cluster.kubectl("create", "namespace", name)
        self.allow_steps("rundeck:rundeck")
        eventually(lambda: "default" in self.kubectl("get", "serviceaccounts"))

    def kubectl(self, *arguments, input=None):
        return self.cluster.kubectl("-n", self.name, *arguments, input=input)

    def helm(self, *arguments, input=None):
        ours = ["--kubeconfig", self.cluster.kubeconfig, "-n", self.name]
        environment = os.environ | {"HOME": str(self.cluster.scratch)}
        subprocess.run(
            ["helm", *ours, *arguments], input=input, text=True, env=environment, check=True
        )

    def allow_steps(self, account):
        role = ["--clusterrole", "rundeck-run-steps", "--serviceaccount", account]
        self.kubectl("create", "rolebinding", account.split(":")[1], *role)

    def allow(self, *roles, account="rundeck:rundeck"):
        """Bind more roles of examples/rbac.yaml."""
        for role in roles:
            binding = ["--clusterrole", f"rundeck-{role}", "--serviceaccount", account]
            self.kubectl("create", "rolebinding", f"{account.split(':')[1]}-{role}", *binding)
        return self

    def account(self, name, *roles):
        """Connection settings for a new account that has only these roles."""
        self.kubectl("create", "serviceaccount", name)
        self.allow(*roles, account=f"{self.name}:{name}")
        return self.cluster.by_url | {"token": self.cluster.token(self.name, name)}

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "-o", "json"))

    def has_on_record(self, outcome):
        """It needs the role status. kubectl starts too slowly to be asked about each reply."""
        url = f"{self.cluster.url}/apis/coordination.k8s.io/v1/namespaces/{self.name}/leases"
        token = {"Authorization": f"Bearer {self.cluster.rundeck_token}"}
        with urllib3.PoolManager(ca_certs=self.cluster.ca_file) as pool:
            return f'\\"{outcome}\\"' in pool.request("GET", url, headers=token).data.decode()

    def patch(self, what, **spec):
        self.kubectl("patch", what, "--type", "merge", "-p", json.dumps({"spec": spec}))

    def label(self, *workloads, **labels):
        pairs = [f"kubernetes-workloads/{name}={value}" for name, value in labels.items()]
        self.kubectl("label", "--overwrite", *workloads, *pairs)

    def apply(self, *manifests):
        self.kubectl("apply", "-f", "-", input="\n".join(map(json.dumps, manifests)))

    def mutate(self, resource, patch, operations=("CREATE", "UPDATE")):
        """Change what is admitted here, as a webhook would. The patch is a JSON patch in CEL."""
        name = f"{self.name}-{resource}"
        rule = {"apiGroups": ["", "apps"], "apiVersions": ["v1"], "resources": [resource]}
        policy = {
            "reinvocationPolicy": "Never",
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
                "resourceRules": [rule | {"operations": operations}],
            },
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        }
        named = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": name}}
        self.apply(
            named | {"kind": "MutatingAdmissionPolicy", "spec": policy},
            named | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": name}},
        )

    def admitted(self, manifest):
        trial = ("create", "--dry-run=server", "-o", "json", "-f", "-")
        return self.kubectl(*trial, input=json.dumps(manifest))

    def pod_spec(self, image=BUSYBOX, sidecar=False, volumes=(), **container):
        """All pods of the namespace share one file of marks, which outlives them."""
        marks = {"path": f"/var/{self.name}.marks", "type": "FileOrCreate"}
        mounts = [{"name": "marks", "mountPath": MARKS}, *container.pop("volumeMounts", [])]
        usual = {"image": image, "imagePullPolicy": "IfNotPresent", "volumeMounts": mounts}
        if image != NO_SHELL:
            usual["command"] = ["sleep", "86400"]
        return {
            "terminationGracePeriodSeconds": 1,
            "volumes": [{"name": "marks", "hostPath": marks}, *volumes],
            "containers": [
                usual | container | {"name": n} for n in ["app", "proxy"][: 1 + sidecar]
            ],
        }

    def pod(self, name, **details):
        spec = self.pod_spec(**details)
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}

    def workload(self, name, replicas=3, kind="Deployment", **details):
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": self.pod_spec(**details)}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        if kind == "DaemonSet":
            del spec["replicas"]
        return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}

    def cron_job(self, name, **details):
        template = {"spec": self.pod_spec(**details) | {"restartPolicy": "Never"}}
        spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}}
        metadata = {"name": name}
        return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec}

    def deploy(self, manifest):
        self.apply(manifest)
        self.rolled_out(f"{manifest['kind']}/{manifest['metadata']['name']}")

    def rolled_out(self, what):
        self.kubectl("rollout", "status", what, f"--timeout={PATIENCE_SECONDS}s")

    def start(self, *manifests):
        self.apply(*manifests)
        self.settle(sum(manifest["spec"].get("replicas", 1) for manifest in manifests))

    def pods(self):
        return self.get("pods")["items"]

    def settle(self, count):
        """Wait until there are just this many pods, all ready."""
        eventually(lambda: [is_ready(pod) for pod in self.pods()] == [True] * count)

    def roll_out(self, name):
        self.kubectl("rollout", "restart", f"deployment/{name}")
        self.rolled_out(f"deployment/{name}")

    def shell(self, pod, script):
        return self.kubectl("exec", pod, "-c", "app", "--", "sh", "-c", script)

    @functools.cached_property
    def reader(self):
        """A pod that belongs to no workload, for looking at the marks whatever the others do."""
        self.apply(self.pod("reader"))
        eventually(lambda: is_ready(self.get("pod/reader")))
        return "reader"

    def marks(self):
        return self.shell(self.reader, f"cat {MARKS}").splitlines()

    def mark(self, text):
        self.shell(self.reader, f"echo {text} >>{MARKS}")

    def take_marks(self):
        pod = next(pod for pod in self.pods() if is_ready(pod))["metadata"]["name"]
        return [line.split() for line in self.shell(pod, f"cat {MARKS}; : >{MARKS}").splitlines()]


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]
