"""A one-off pod's manifest. How a cluster treats it is shown in e2e/."""

import json

import pytest

from contents.errors import NothingRan
from contents.run import one_off_manifest
from contents.settings.steps import RunSettings
from contents.workloads.controller import Controller
from contents.workloads.workload import Workload

from ..controllers import controller
from ..kubelet import ended
from ..pods import web

PROGRAM = ["sh", "-c", "echo $(a) $$"]
PROBE = {"exec": {"command": ["true"]}}
SERVING = {
    "ports": [{"containerPort": 80, "hostPort": 80}],
    **{name: dict(PROBE) for name in ("livenessProbe", "readinessProbe", "startupProbe")},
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
SELECTOR = {
    "matchLabels": {"app": "web"},
    "matchExpressions": [{"key": "track", "operator": "Exists"}],
}
NEVER_READY = [{"conditionType": "kubernetes-workloads/never-ready"}]
NEVER_DUE = PROBE | {"initialDelaySeconds": 315_360_000}
OURS = {"velero.io/exclude-from-backup": "true", "kubernetes-workloads/one-off": "task-1"}
MAIN = {
    "kubectl.kubernetes.io/default-container": "app",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "argocd.argoproj.io/sync-options": "Prune=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}


def settings(program, reads_stdin=True, **changes):
    shell, command = "" if reads_stdin else "none", " ".join(program)
    return RunSettings(task="t", place="one-off", command=command, shell=shell, **changes)


def made(kind="Deployment", manifest=None, revisions=(), **changes):
    manifest = manifest or controller(template=json.loads(json.dumps(TEMPLATE)), selector=SELECTOR)
    given = Controller(Workload("prod", kind, "web"), manifest, revisions)
    program = changes.pop("program", PROGRAM)
    return one_off_manifest.pod_manifest(
        given, settings(program, **changes), program, "pod", "task-1"
    )


def with_spec(**spec):
    return controller(template=TEMPLATE | {"spec": {"containers": [APP]} | spec}, selector=SELECTOR)


def cron_job(status=None, policy="Allow", **job):
    spec = {
        "containers": [APP | {"args": ["$(A)"]}, {"name": "upload"}],
        "restartPolicy": "OnFailure",
    }
    job_template = {"spec": {"template": {"spec": spec}, **job}}
    return {"spec": {"jobTemplate": job_template, "concurrencyPolicy": policy}, "status": status}


def test_a_whole_pod():
    assert made(image="app:2", skip_containers=("wait",), cpu="250m") == {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "pod",
            "labels": {"team": "shop", **OURS},
            "annotations": {"note": "kept", **MAIN},
        },
        "spec": {
            **KEPT,
            "restartPolicy": "Never",
            "readinessGates": NEVER_READY,
            "affinity": {"nodeAffinity": {"a": 1}},
            "initContainers": [
                {"name": "vault", "restartPolicy": "Always"},
                {
                    "name": "proxy",
                    "restartPolicy": "Always",
                    "livenessProbe": NEVER_DUE,
                    "readinessProbe": PROBE,
                    "startupProbe": PROBE,
                    "lifecycle": {"preStop": PROBE},
                },
            ],
            "containers": [
                {
                    **APP,
                    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), NEVER_DUE),
                    "image": "app:2",
                    "command": ["sh", "-c", "echo $$(a) $$$$"],
                    "resources": {"requests": {"cpu": "250m"}, "limits": {"cpu": "250m"}},
                    "stdin": True,
                    "stdinOnce": True,
                    "terminationMessagePath": "/dev/termination-log",
                    "terminationMessagePolicy": "File",
                }
            ],
        },
    }


@pytest.mark.parametrize(("time_limit", "deadline"), [(0, 8), (5, 5), (60, 8)])
def test_a_cron_jobs_own_command_runs_as_its_job_would(time_limit, deadline):
    own = {"program": [], "reads_stdin": False, "time_limit": time_limit}
    pod = made("CronJob", cron_job(activeDeadlineSeconds=8), **own)
    assert pod["metadata"]["annotations"] == MAIN | {"kubernetes-workloads/workers": "app,upload"}
    assert pod["spec"] == {
        "containers": [
            APP | {"args": ["$(A)"], "terminationMessagePolicy": "File"},
            {"name": "upload"},
        ],
        "restartPolicy": "Never",
        "readinessGates": NEVER_READY,
        "activeDeadlineSeconds": deadline,
    }
    assert (
        "activeDeadlineSeconds"
        not in made("CronJob", cron_job(activeDeadlineSeconds=8), time_limit=5)["spec"]
    )


@pytest.mark.parametrize(
    ("manifest", "command", "code", "words"),
    [
        (cron_job({"active": [{}]}), "", 0, "Running"),
        (cron_job(policy="Forbid", parallelism=3), "", 0, "Running"),
        (cron_job({"active": [{}]}, "Forbid"), "", 255, "waiting for a scheduled run"),
        (cron_job(completions=3), "", 255, "needs 3 pods to succeed"),
        (cron_job({"active": [{}]}, "Forbid", completions=3), "true", 0, "upload will run"),
    ],
)
def test_a_cron_jobs_own_command_runs_only_as_a_job_would(
    live, migrate, kubelet, manifest, command, code, words
):
    live.add("cronjobs", manifest | {"metadata": {"name": "web", "namespace": "prod", "uid": "1"}})
    kubelet.last = ended(0) | {"phase": "Succeeded"}
    kubelet.last["containerStatuses"] += [kubelet.last["containerStatuses"][0] | {"name": "upload"}]
    named = {"workload": "prod/cronjob/web", "url": live.url, "token": "t"}
    done = migrate(place="one-off", command=command, **named)
    assert done.code == code
    assert words in done.stderr
    assert kubelet.made == int(not code)


def test_another_container_and_kept_labels():
    pod = made(container="proxy", keep_labels=True)
    assert pod["metadata"]["labels"] == TEMPLATE["metadata"]["labels"] | OURS
    names = [[c["name"] for c in pod["spec"][key]] for key in ("initContainers", "containers")]
    assert names == [["wait", "vault", "app"], ["proxy"]]
    assert "ownerReferences" not in pod["metadata"]


def test_a_daemon_set_is_kept_from_adopting_a_pod_with_its_labels():
    revisions = [{"revision": n, "metadata": {"name": f"r{n}", "uid": "u"}} for n in (2, 1)]
    [owner] = made("DaemonSet", revisions=revisions, keep_labels=True)["metadata"][
        "ownerReferences"
    ]
    assert (owner["name"], owner["controller"]) == ("r2", True)


def test_each_container_with_the_main_image_gets_the_new_one():
    inits = [{"name": "assets", "image": "app:1"}, {"name": "wait", "image": "busybox:1"}]
    manifest = with_spec(initContainers=inits, containers=[APP, {"name": "side", "image": "app:1"}])
    spec = made(manifest=manifest, image="app:2")["spec"]
    images = [each["image"] for each in (*spec["initContainers"], *spec["containers"])]
    assert images == ["app:2", "busybox:1", "app:2", "app:2"]


def test_a_probe_finds_its_port_although_the_ports_are_gone():
    ports = [{"name": "sql", "containerPort": 5432}]
    proxy = {"name": "proxy", "ports": ports, "startupProbe": {"tcpSocket": {"port": "sql"}}}
    [sidecar] = made(manifest=with_spec(containers=[APP, proxy]))["spec"]["initContainers"]
    assert sidecar["startupProbe"] == {"tcpSocket": {"port": 5432}}


@pytest.mark.parametrize(
    ("selector", "stays_required"),
    [
        ({"matchLabels": {"app": "web"}}, False),
        ({"matchExpressions": [{"key": "track", "operator": "In", "values": ["blue"]}]}, False),
        ({"matchExpressions": [{"key": "track", "operator": "Exists"}]}, False),
        ({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]}, True),
        ({"matchLabels": {"team": "shop"}}, True),
        ({"matchLabels": {"app": "cache"}}, True),
    ],
)
def test_an_affinity_to_its_own_labels_becomes_a_preference(selector, stays_required):
    required, term = "requiredDuringSchedulingIgnoredDuringExecution", {"labelSelector": selector}
    pod = made(manifest=with_spec(affinity={"podAffinity": {required: [term]}}))
    rules = [rule for rules in pod["spec"]["affinity"]["podAffinity"].values() for rule in rules]
    assert rules == [term if stays_required else {"weight": 100, "podAffinityTerm": term}]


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
