"""A one-off pod's manifest. How a cluster treats it is shown in e2e/."""

import pytest

from contents.errors import NothingRan
from contents.rules import one_off
from contents.rules.controller import Controller
from contents.workload import Workload

from .controllers import controller
from .pods import web

WISH = one_off.Overrides("", "", ["sh", "-c", "echo $(a) $$"], True, False, ())
PROBE = {"exec": {"command": ["true"]}}
SERVING = {
    "ports": [{"containerPort": 80, "hostPort": 80}],
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), PROBE),
    "lifecycle": {"preStop": PROBE},
}
APP = {"name": "app", "image": "app:1", "env": [{"name": "A", "value": "$(B)"}]}
KEPT = {
    "serviceAccountName": "web",
    "securityContext": {"runAsUser": 1000},
    "volumes": [{"name": "config", "configMap": {"name": "web"}}],
    "tolerations": [{"operator": "Exists"}],
}
APPARMOR = "container.apparmor.security.beta.kubernetes.io/wait"
TEMPLATE = {
    "metadata": {
        "labels": {"app": "web", "track": "blue", "team": "shop"},
        "annotations": {"note": "kept", APPARMOR: "runtime/default"},
    },
    "spec": {
        **KEPT,
        "restartPolicy": "Always",
        "subdomain": "web",
        "affinity": {"nodeAffinity": {"a": 1}, "podAntiAffinity": {"b": 2}},
        "initContainers": [{"name": "wait"}, {"name": "vault", "restartPolicy": "Always"}],
        "containers": [
            APP | SERVING | {"args": ["serve"], "tty": True},
            {"name": "proxy"} | SERVING,
        ],
    },
}
SELECTOR = {"matchLabels": {"app": "web"}, "matchExpressions": [{"key": "track"}]}
NEVER_READY = [{"conditionType": "kubernetes-workloads/never-ready"}]
MAIN = {"kubectl.kubernetes.io/default-container": "app"}


def made(kind="Deployment", manifest=None, **changes):
    manifest = manifest or controller(template=TEMPLATE, selector=SELECTOR)
    given = Controller(Workload("prod", kind, "web"), manifest)
    return one_off.pod_template(given, WISH._replace(**changes))


def test_a_whole_pod():
    lease = {"metadata": {"name": "task-1", "uid": "u"}}
    assert one_off.owned_pod(made(image="app:2", skip_containers=("wait",)), "pod", lease) == {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "pod",
            "labels": {"team": "shop", "kubernetes-workloads/one-off": "task-1"},
            "annotations": {"note": "kept", **MAIN},
            "ownerReferences": [
                {
                    "apiVersion": "coordination.k8s.io/v1",
                    "kind": "Lease",
                    "name": "task-1",
                    "uid": "u",
                    "controller": True,
                }
            ],
        },
        "spec": {
            **KEPT,
            "restartPolicy": "Never",
            "readinessGates": NEVER_READY,
            "affinity": {"nodeAffinity": {"a": 1}},
            "initContainers": [
                {"name": "vault", "restartPolicy": "Always"},
                {"name": "proxy", "restartPolicy": "Always"},
            ],
            "containers": [
                {
                    **APP,
                    "image": "app:2",
                    "command": ["sh", "-c", "echo $$(a) $$$$"],
                    "stdin": True,
                    "stdinOnce": True,
                    "terminationMessagePath": "/dev/termination-log",
                    "terminationMessagePolicy": "File",
                }
            ],
        },
    }


def test_a_cron_jobs_own_command():
    spec = {"containers": [APP | {"args": ["$(A)"]}], "restartPolicy": "OnFailure"}
    manifest = {"spec": {"jobTemplate": {"spec": {"template": {"spec": spec}}}}}
    assert made("CronJob", manifest, program=[], reads_stdin=False) == {
        "metadata": {"labels": {}, "annotations": MAIN},
        "spec": {
            "containers": [APP | {"args": ["$(A)"], "terminationMessagePolicy": "File"}],
            "restartPolicy": "Never",
            "readinessGates": NEVER_READY,
        },
    }


def test_another_container_and_kept_labels():
    template = made(container="proxy", keep_labels=True)
    assert template["metadata"]["labels"] == TEMPLATE["metadata"]["labels"]
    names = [[c["name"] for c in template["spec"][key]] for key in ("initContainers", "containers")]
    assert names == [["wait", "vault", "app"], ["proxy"]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"skip_containers": ("wiat",)}, "It has: app, proxy, wait, vault"),
        ({"skip_containers": ("app",)}, "cannot be left out"),
        ({"manifest": controller(volumeClaimTemplates=[{}])}, "would not have its data"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(NothingRan, match=cause):
        made(**changes)


def test_the_source_never_lists_one(listed):
    pods = [web("a"), web("b", labels={"kubernetes-workloads/one-off": "task-1"})]
    assert listed(pods).names == ["a-app"]
