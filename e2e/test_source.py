"""The node source against real controllers, RBAC and sign-in."""

import base64
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from contents.tests.scripts import (
    EXECUTOR,
    SOURCE,
    command_line,
    run_program,
    run_source,
    step_environment,
)

from .kube import BASH, MARKS, eventually, is_ready, write_kubeconfig
from .steps import Step, version

STABLE = "${default:namespace}-${default:workload}"


def nodes_in(namespace, **settings):
    settings = {
        "config_file": namespace.cluster.config_file,
        "namespace_filter": namespace.name,
    } | settings
    return run_source(**settings)


def test_three_deployments_of_three_give_nine_nodes_and_three_with_index_1(three_deployments):
    run = nodes_in(three_deployments, main_container_only=True)
    places = [(node["default:workload"], node["index"]) for node in run.nodes]
    assert sorted(places) == [(w, n) for w in ("billing", "search", "web") for n in (1, 2, 3)]
    assert run.stderr == ""


def test_a_name_survives_a_rollout_and_a_scale_and_index_1_stays_ready(new_namespace):
    shop = new_namespace()
    probe = {"exec": {"command": ["true"]}, "initialDelaySeconds": 2, "periodSeconds": 1}
    shop.start(shop.workload("web", readinessProbe=probe | {"timeoutSeconds": 30}))

    def only_node():
        [node] = nodes_in(shop, one_per_workload=True, nodename_format=STABLE).nodes
        assert (node["nodename"], node["default:ready"]) == (f"{shop.name}-web", True)
        return node

    seen = [only_node()]
    with ThreadPoolExecutor() as pool:
        rollout = pool.submit(shop.roll_out, "web")
        while not rollout.done():
            seen.append(only_node())
        rollout.result()
    assert max(node["default:pod_count"] for node in seen) > 3
    assert only_node()["default:revision_hash"] != seen[0]["default:revision_hash"]
    for count in (5, 1):
        shop.kubectl("scale", "deployment/web", f"--replicas={count}")
        shop.settle(count)
        assert only_node()["default:pod_count"] == count


def test_the_new_code_is_best_in_a_rollback_and_when_an_old_pod_is_made_again(new_namespace):
    shop = new_namespace()
    shop.start(shop.workload("web", 1, **version(1)))
    shop.patch("deployment/web", minReadySeconds=500)

    def best(**account):
        run = nodes_in(shop, one_per_workload=True, **account)
        return shop.shell(run.nodes[0]["default:name"], "echo $VERSION").strip(), run.stderr

    [old] = shop.pods()
    time.sleep(1)  # Ages are in whole seconds.
    shop.kubectl("set", "env", "deployment/web", "VERSION=2")
    shop.settle(2)
    time.sleep(1)
    shop.kubectl("delete", "pod", old["metadata"]["name"])
    shop.settle(2)
    guess, warning = best(config_file="", **shop.account("weak", "list-pods"))
    assert best() == ("2", "")
    assert guess == "1"
    assert warning.count("guessed") == 1

    shop.kubectl("rollout", "undo", "deployment/web")
    eventually(lambda: shop.get("deployment/web")["status"]["observedGeneration"] == 4)
    assert best() == ("1", "")


def test_the_status_is_kubectls_and_an_unhealthy_node_is_marked(rundeck, new_namespace):
    shop = new_namespace()

    def pod(name, script="sleep 999", init=None, spec=None, **details):
        made = shop.pod(name, command=["sh", "-c", script], **details)
        if init:
            [first] = shop.pod_spec(command=["sh", "-c", init.pop("script")])["containers"]
            made["spec"]["initContainers"] = [first | {"name": "first"} | init]
        made["spec"] |= spec or {}
        return made

    expected = {
        "Running": pod("up", init={"script": "sleep 999", "restartPolicy": "Always"}),
        "CrashLoopBackOff": pod("crashing", "exit 1"),
        "Init:0/1": pod("waiting", init={"script": "sleep 999"}),
        "Init:CrashLoopBackOff": pod("failing", init={"script": "exit 1"}),
        "ErrImageNeverPull": pod("absent", image="absent:1", imagePullPolicy="Never"),
        "Pending": pod("nowhere", spec={"nodeSelector": {"a": "b"}}),
        "SchedulingGated": pod("gated", spec={"schedulingGates": [{"name": "a.test/b"}]}),
        "Terminating": pod("leaving", spec={"terminationGracePeriodSeconds": 300}),
    }
    shop.apply(*expected.values())
    eventually(lambda: is_ready(shop.get("pod/leaving")))
    shop.kubectl("delete", "pod/leaving", "--wait=false")
    unseen = {word: manifest["metadata"]["name"] for word, manifest in expected.items()}

    def column():
        return {row.split()[0]: row.split()[2] for row in shop.kubectl("get", "pods").splitlines()}

    def all_seen():
        before, nodes, after = column(), nodes_in(shop).nodes, column()
        for node in nodes:
            name, word = node["default:name"], node["default:pod_status"]
            if before[name] == word == after[name] and unseen.get(word) == name:
                del unseen[word]
        return not unseen

    eventually(all_seen)
    settings = {"config_file": shop.cluster.config_file, "namespace_filter": shop.name}
    rundeck.configure(settings | {"include_sidecars": True})
    nodes = rundeck.nodes()
    assert [key for name in ("up-app", "up-first") for key in nodes[name] if "ui:" in key] == []
    marked = [nodes["absent-app"][f"ui:status:{key}"] for key in ("text", "icon", "color")]
    assert marked == ["ErrImageNeverPull", "fa-times-circle", "red"]


def test_routes_under_real_rbac(cluster, new_namespace, tmp_path):
    """The source's account may run no step here. It may only impersonate the team that may."""
    shop, team = new_namespace(), {"as": "ada", "as-uid": "7", "as-groups": ["pci", "staff"]}
    team["as-user-extra"] = {"example.com/reason": ["job"]}
    shop.kubectl("delete", "rolebinding", "rundeck")
    for role in ("run-steps", "run-once", "one-off", "rollout", "logs"):
        shop.kubectl("create", "rolebinding", role, f"--clusterrole=rundeck-{role}", "--group=pci")
    impersonable = ["users", "groups", "uids", "userextras/example.com/reason"]
    rule = {"apiGroups": ["", "authentication.k8s.io"], "resources": impersonable}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    shop.apply(
        role | {"metadata": {"name": shop.name}, "rules": [rule | {"verbs": ["impersonate"]}]}
    )
    binding = [shop.name, f"--clusterrole={shop.name}", "--serviceaccount=rundeck:rundeck"]
    cluster.kubectl("create", "clusterrolebinding", *binding)
    entry, user = cluster.as_rundeck
    path = write_kubeconfig(tmp_path / "config", own=(entry, user), pci=(entry, user | team))

    for name in ("pci", "other", "unknown", "plain"):
        manifest = shop.workload(name, 1, image=BASH)
        manifest["spec"]["template"]["metadata"] = {"labels": {"app": name}}
        if name != "plain":
            manifest["spec"]["template"]["metadata"]["labels"]["access"] = name
        shop.apply(manifest)
    shop.settle(4)
    routes = {"route_by": "labels:access", "routes": "pci pci e2e-*; other pci elsewhere"}
    nodes = {n["default:workload"]: n for n in nodes_in(shop, config_file=path, **routes).nodes}

    def mark(name):
        command = f"echo {name} >>{MARKS}"
        return run_program(
            command_line(EXECUTOR), step_environment(nodes[name], RD_EXEC_COMMAND=command)
        )

    assert mark("pci").code == 0
    mark("plain").assert_failed(255, '"system:serviceaccount:rundeck:rundeck" cannot')
    mark("other").assert_failed(255, "not granted")
    mark("unknown").assert_failed(255, "no route")
    for name, settings in (
        ("run", {"task": "a", "command": "true"}),
        ("run", {"task": "b", "command": "true", "place": "one-off"}),
        ("rollout", {"action": "scale", "replicas": 1}),
        ("logs", {}),
        ("fetch", {"path": "/bin/bash", "folder": tmp_path}),
    ):
        assert Step(name, nodes["pci"], **settings).finish().code == 0
    shop.kubectl("label", "pod", nodes["pci"]["default:name"], "access=other", "--overwrite")
    mark("pci").assert_failed(255, 'now asks for the route "other"')
    assert shop.take_marks() == [["pci"]]

    run_source(config_file=path, contexts="pci").assert_failed(4, 'User "ada" cannot list')
    cluster.kubectl("delete", f"clusterrolebinding/{shop.name}", f"clusterrole/{shop.name}")


def test_selectors_are_the_servers(three_deployments, cluster):
    shop = three_deployments
    assert set(nodes_in(shop, label_selector="app in (web)").column("labels:app")) == {"web"}
    nodes_in(shop, label_selector="app in web").assert_failed(2, "label_selector")
    nodes_in(shop, field_selector="spec.colour=red").assert_failed(2, "spec.colour")
    everywhere = {"config_file": cluster.config_file, "use_cache": True}
    assert shop.name in run_source(**everywhere).column("default:namespace")
    others = run_source(exclude_namespaces=shop.name, **everywhere)
    assert shop.name not in others.column("default:namespace")


def test_a_role_is_enough_for_its_namespace_and_each_missing_permission_is_named(
    new_namespace, cluster
):
    team = new_namespace()
    team.allow_steps(f"{team.name}:default")
    own = cluster.by_url | {"token": cluster.token(team.name, "default")}
    run_source(**own).assert_failed(4, 'Grant "list" on "pods" with a ClusterRole')
    run_source(namespace_filter="default", **own).assert_failed(4, "in the namespace default")
    own["namespace_filter"] = team.name
    assert run_source(**own).nodes == []
    run_source(node_details=True, **own).assert_failed(4, 'Grant "list" on "nodes"')
    run_source(namespace_selector="a=b", **own).assert_failed(4, 'Grant "list" on "namespaces"')
    run_source(**own | {"token": "wrong"}).assert_failed(3, "did not accept")


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture(scope="module")
def certificate(cluster, three_deployments, tmp_path_factory):
    """A client certificate for the Rundeck account, signed by the cluster, and its key."""
    key, name = tmp_path_factory.mktemp("certificate") / "key", three_deployments.name
    openssl = ["openssl", "req", "-new", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-subj"]
    request = subprocess.check_output(
        [*openssl, "/CN=system:serviceaccount:rundeck:rundeck"], text=True
    )
    spec = {
        "request": encoded(request),
        "signerName": "kubernetes.io/kube-apiserver-client",
        "usages": ["client auth"],
    }
    kind = {"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest"}
    three_deployments.apply(kind | {"metadata": {"name": name}, "spec": spec})
    cluster.kubectl("certificate", "approve", name)
    signed = eventually(
        lambda: cluster.kubectl("get", "csr", name, "-o=jsonpath={.status.certificate}")
    )
    cluster.kubectl("delete", "csr", name)
    return base64.b64decode(signed).decode(), key.read_text()


def helper(**status):
    return {
        "exec": {
            "apiVersion": "v1",
            "command": "/bin/echo",
            "args": [json.dumps({"status": status})],
        }
    }


@pytest.mark.own_clusters
@pytest.mark.parametrize(
    "way", ["certificate", "token", "helper with token", "helper with certificate"]
)
def test_signing_in_from_a_kubeconfig(
    cluster, three_deployments, certificate, lowest_python, tmp_path, way
):
    public, key = certificate
    user = {
        "certificate": {
            "client-certificate-data": encoded(public),
            "client-key-data": encoded(key),
        },
        "token": {"token": cluster.rundeck_token},
        "helper with token": helper(token=cluster.rundeck_token),
        "helper with certificate": helper(clientCertificateData=public, clientKeyData=key),
    }[way]
    path = write_kubeconfig(tmp_path / "kubeconfig", test=(cluster.entry, user))
    for interpreter in ("", lowest_python):
        assert (
            len(nodes_in(three_deployments, config_file=path, interpreter=interpreter).nodes) == 12
        )


def test_signing_in_as_a_pod(new_namespace, cluster, tmp_path):
    """The script gets the very files that the kubelet mounts in a pod, at the same path."""
    team, mounted = new_namespace(), "/var/run/secrets/kubernetes.io/serviceaccount"
    team.allow_steps(f"{team.name}:default")
    team.start(team.pod("rundeck"))
    for name in ("token", "ca.crt"):
        (tmp_path / name).write_text(team.shell("rundeck", f"cat {mounted}/{name}"))
    host, port = cluster.url.removeprefix("https://").split(":")
    as_a_pod = [
        *("unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-ec"),
        f'mount -n -t tmpfs tmpfs /var/run; mkdir -p {mounted}; cp "$0"/* {mounted}; exec "$@"',
        tmp_path,
    ]
    environment = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
    environment |= {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    source = command_line(SOURCE, "--namespace-filter", team.name)
    [node] = run_program([*as_a_pod, *source], environment).nodes
    assert (node["nodename"], node["default:cluster"]) == ("rundeck-app", host)

    step = step_environment(node, RD_EXEC_COMMAND="hostname")
    assert run_program([*as_a_pod, *command_line(EXECUTOR)], step) == (0, "rundeck\n", "")
