"""A one-off pod behaves as its template's pods do."""

import hashlib
import random

import pytest

from .kube import BASH, MARKS, eventually
from .one_off_pods import begin, changed, init, one_offs, run
from .steps import terminal, until_marked

PATIENT = {"terminationGracePeriodSeconds": 3600}


@pytest.fixture
def shop(new_namespace):
    return new_namespace().allow("one-off", "run-once")


def test_sidecars_are_up_first_and_have_the_new_image(shop):
    note = f"echo $0 ${{BASH_VERSION:+new}} >>{MARKS}"
    manifest = shop.workload("web", 0)
    proxy = init(shop, "proxy", f"sleep 3; bash -c '{note}' proxy; touch /tmp/up; sleep 999")
    proxy["startupProbe"] = {
        "exec": {"command": ["test", "-e", "/tmp/up"]},
        "periodSeconds": 1,
        "failureThreshold": 99,
    }
    mesh = init(shop, "mesh", "sleep 999")
    mesh["lifecycle"] = {
        "postStart": {"exec": {"command": ["bash", "-c", f"sleep 3; {note}", "mesh"]}}
    }
    manifest["spec"]["template"]["spec"]["containers"] += [proxy, mesh]
    shop.apply(changed(manifest, initContainers=[init(shop, "assets", f"bash -c '{note}' assets")]))
    assert run(shop, image=BASH, container="app", command=f"echo command >>{MARKS}").code == 0
    assert shop.marks() == ["assets new", "proxy new", "mesh new", "command"]


def test_a_sidecar_that_holds_it_up_is_named(shop):
    manifest = shop.workload("web", 0)
    proxy = init(shop, "proxy", "exit 3") | {"startupProbe": {"exec": {"command": ["false"]}}}
    manifest["spec"]["template"]["spec"]["containers"] += [proxy]
    shop.apply(manifest)
    step = begin(shop)
    step.says("a sidecar proxy that ended with exit code 3 (skip_containers can leave out")
    step.process.terminate()
    assert step.finish().code == 143
    assert run(shop, skip_containers="proxy").code == 0


def test_a_cron_job_runs_as_its_job_would(shop):
    report = shop.cron_job("report", command=["sh", "-c", f"echo main | tee -a {MARKS}"])
    upload = init(shop, "upload", f"sleep 4; echo upload | tee -a {MARKS}; exit 5")
    report["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"] += [upload]
    slow = shop.cron_job("slow", command=["sleep", "999"])
    slow["spec"]["jobTemplate"]["spec"]["activeDeadlineSeconds"] = 70
    shop.apply(report, slow)
    steps = [begin(shop, f"cronjob/{name}", command="") for name in ("report", "slow")]
    assert steps[0].finish()[:2] == (5, "main\nupload\n")
    assert sorted(shop.marks()) == ["main", "upload"]
    steps[1].finish().assert_failed(254, "activeDeadlineSeconds")


def test_it_spoils_no_disruption_budget_and_outlives_its_lease(shop):
    manifest = shop.workload("web", 2)
    metadata = manifest["spec"]["template"]["metadata"]
    metadata["labels"] = metadata["labels"] | {"team": "shop"}
    shop.deploy(manifest)
    step = begin(shop, command=f"echo ran >>{MARKS}; echo up; {until_marked('go')}")
    step.prints("up")
    shop.kubectl("create", "pdb", "shop", "--selector", "team=shop", "--max-unavailable", "1")
    eventually(lambda: shop.get("pdb/shop")["status"].get("disruptionsAllowed") == 1)
    # Just after a renewal, the command can end before its step has noticed.
    assert shop.reader
    leases = shop.get("leases")
    eventually(lambda: shop.get("leases")["items"] != leases["items"])
    shop.kubectl("delete", "leases", "--all")
    second = begin(shop)
    second.says("Waiting for the")
    shop.mark("go")
    assert step.finish().code == 0
    assert second.finish().code == 0
    assert shop.marks() == ["ran", "go"]


def test_a_webhook_that_fails_for_a_while(shop):
    shop.apply(shop.workload("web", 0))
    hook = {"name": "down.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    hook["clientConfig"] = {"service": {"namespace": shop.name, "name": "absent"}}
    hook["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": shop.name}}
    hook["rules"] = [
        {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    ]
    kind = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
    }
    shop.apply(kind | {"metadata": {"name": shop.name}, "webhooks": [hook]})
    own = {"shell": "none", "command": "echo ran"}
    eventually(lambda: run(shop, timeout=2, force=True, **own).code == 255)
    step = begin(shop, force=True, **own)
    step.says("failed calling webhook")
    shop.kubectl("delete", "validatingwebhookconfiguration", shop.name)
    assert step.finish()[:2] == (0, "ran\n")


def test_its_own_labels_its_size_and_a_policy_that_requires_probes(shop):
    label = {"fieldRef": {"fieldPath": "metadata.labels['app']"}}
    term = {
        "labelSelector": {"matchLabels": {"app": "web"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    manifest = shop.workload(
        *("web", 0),
        env=[{"name": "APP", "valueFrom": label}],
        volumes=[{"name": "own", "downwardAPI": {"items": [{"path": "app", **label}]}}],
        volumeMounts=[{"name": "own", "mountPath": "/own"}],
        livenessProbe={"exec": {"command": ["false"]}, "periodSeconds": 1, "failureThreshold": 1},
        resources={"requests": {"cpu": "64", "memory": "1Ti"}},
    )
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    shop.apply(changed(manifest, affinity=affinity))
    step = begin(
        shop,
        command=f"sleep 4; echo $APP $(cat /own/app); {until_marked('go')}",
        cpu="100m",
        memory="64Mi",
    )
    step.prints("web web")
    [container] = one_offs(shop)[0]["spec"]["containers"]
    assert container["resources"]["limits"] == {"cpu": "100m", "memory": "64Mi"}
    assert "livenessProbe" in container
    shop.mark("go")
    assert step.finish().code == 0


@pytest.mark.parametrize("place", ["pod", "one-off"])
def test_16_mib_of_input_and_a_variable(shop, tmp_path, place):
    shop.deploy(shop.workload("web", 1))
    (tmp_path / "input").write_bytes(data := random.Random(1).randbytes(16 * 1024**2))
    words = [f"{shop.name}/deploy/web", "--task", "a", "--place", place, "-i", "-e", "PW=it's"]
    with (tmp_path / "input").open() as stdin:
        done = terminal(shop, "run", *words, "--", 'echo "$PW"; sha256sum', stdin=stdin)
    assert done.stdout.split()[:2] == ["it's", hashlib.sha256(data).hexdigest()]


def test_adopting_a_pod_whose_log_was_rotated_warns(shop):
    shop.apply(shop.workload("web", 0))
    flood = f"{until_marked('flood')}; yes {'x' * 9999} | head -n 1500 || true"
    step = begin(shop, command=f"echo up; {flood}; {until_marked('go')}")
    step.prints("up")
    step.kill()
    shop.mark("flood")
    [pod] = one_offs(shop)
    eventually(
        lambda: "start" not in shop.kubectl("logs", "--limit-bytes=99", pod["metadata"]["name"])
    )
    shop.mark("go")
    ended = run(shop)
    assert ended.code == 0
    assert "may be missing" in ended.stderr


@pytest.mark.own_clusters
def test_an_injected_sidecar_holds_nothing_up_and_argo_cd_is_asked_not_to_prune(shop):
    """The sidecar comes first and ignores TERM, and its grace period outlasts the test."""
    mesh = f"name: 'mesh', image: '{BASH}', imagePullPolicy: 'Never'"
    added = f"op: 'add', path: '/spec/containers/0', value: Object.spec.containers{{{mesh}}}"
    shop.mutate("pods", f"[JSONPatch{{{added}}}]", ["CREATE"])
    eventually(lambda: '"mesh"' in shop.admitted(shop.pod("trial")))
    report = shop.cron_job("report", command=["sh", "-c", f"echo own >>{MARKS}"])
    report["spec"]["jobTemplate"]["spec"]["template"]["spec"] |= PATIENT
    shop.apply(changed(shop.workload("web", 0), **PATIENT), report)
    steps = [
        begin(shop, command=f"echo text >>{MARKS}; echo out; exit 3"),
        begin(shop, command=f"sh -c 'echo words >>{MARKS}'", shell="none", task="words"),
        begin(shop, "cronjob/report", command=""),
    ]
    assert [step.finish()[:2] for step in steps] == [(3, "out\n"), (0, ""), (0, "")]
    for pod in (pods := one_offs(shop)):
        states = {each["name"]: [*each["state"]] for each in pod["status"]["containerStatuses"]}
        assert states["app"] == ["terminated"]
        assert "deletionTimestamp" in pod["metadata"]
        annotations = pod["metadata"]["annotations"]
        assert annotations["argocd.argoproj.io/sync-options"] == "Prune=false"
        assert annotations["argocd.argoproj.io/compare-options"] == "IgnoreExtraneous"
    # The pods that are left do not hold up the next run either.
    assert len(pods) == 3
    assert run(shop, command=f"echo again >>{MARKS}").code == 0
    assert sorted(shop.marks()) == ["again", "own", "text", "words"]
    shop.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
