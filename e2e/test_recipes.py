"""The run step's example, and each recipe, from the text and the job files of the docs."""

import re
import time

import pytest

from contents.tests.scripts import ROOT, SOURCE, command_line, run_program

from .kube import BASH, MARKS, write_kubeconfig
from .rundeck import example_job
from .steps import MIGRATE, start

PAGES = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("recipes", "security"))
SECTIONS = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", PAGES))
WHERE = {"exec": "hostname"}


@pytest.fixture
def shop(new_namespace):
    return new_namespace().allow("run-once", "one-off")


@pytest.fixture
def follow(rundeck, shop):
    """Configure the project as the recipe says, and return its job's filter and step."""

    def configure(title, kubeconfig=shop.cluster.config_file):
        text = SECTIONS[title].replace(" prod ", f" {shop.name} ")
        lines = "".join(re.findall(r"(?s)```properties\n(.*?)```", text)).splitlines()
        settings = dict(line.split("=", 1) for line in lines)
        rundeck.use_example(settings, kubeconfig=kubeconfig, namespace=shop.name)
        for name in re.findall(r"examples/([a-z-]+)\.yaml", text):
            job = example_job(name, shop.name)
            return job["nodefilters"]["filter"], *job["sequence"]["commands"]
        return None

    return configure


def labelled(shop, name, labels, replicas=1):
    manifest = shop.workload(name, replicas)
    manifest["spec"]["selector"]["matchLabels"] = {"own": name}
    manifest["spec"]["template"]["metadata"]["labels"] = {"own": name} | labels
    return manifest


def test_the_run_steps_example(shop):
    shop.deploy(shop.workload("billing", image=BASH))
    text = (ROOT / "docs/run-once.md").read_text().split("```")[1].replace("prod", shop.name)
    text = text.replace("billing:1.4.2", BASH).replace("./manage.py migrate", "echo OK")

    def lasting(output):
        """Without the waits, and the names and times that differ from run to run."""
        output = re.sub(r"(?m)^.*Waiting for.*\n|Applying \S+ ", "", output)
        return re.sub(r"billing-\w+-\S+|\S+Z|\S+@\S+", "X", output).split()

    calls = re.findall(r"(?m)^\$ kubernetes-workloads (.*)\n([^$]*)", text)
    assert len(calls) == 2
    for words, shown in calls:
        environment = {"KUBECONFIG": str(shop.cluster.config_file)}
        run = run_program(command_line(SOURCE, *words.split()), environment)
        assert run.code == 0
        assert lasting(run.stderr + run.stdout) == lasting(shown)


def test_a_long_backfill(rundeck, shop, follow):
    shop.apply(shop.workload("billing", 1))
    node_filter, step = follow("A long backfill")
    settings = step["configuration"]
    settings["command"] = settings["command"].replace("./manage.py", f"echo >>{MARKS}")
    shop.settle(1)
    for month in ("2026-01", "2026-01", "2026-02"):
        assert rundeck.run(node_filter, step, options={"month": month}).failures == {}
    assert shop.marks() == ["backfill --month 2026-01", "backfill --month 2026-02"]


def test_a_cron_job_now(rundeck, shop, follow):
    shop.apply(shop.cron_job("report", command=["echo", "reported"]))
    job = follow("A CronJob now")
    assert [rundeck.run(*job).stdout for _ in "12"] == ["reported\n"] * 2


def test_two_workloads_are_one_node_that_follows_the_newer(rundeck, shop, follow):
    label = "app.kubernetes.io/instance"
    follow("Once per Helm release")
    shop.deploy(labelled(shop, "blue", {label: "shop"}))
    assert list(rundeck.nodes()) == [f"{shop.name}-shop-test"]
    time.sleep(1)  # Ages are in whole seconds.
    shop.deploy(labelled(shop, "green", {label: "shop"}))
    for stale in (True, False):
        assert re.fullmatch(r"green-\S+\n", rundeck.run(".*", WHERE, stale=stale).stdout)
    shop.label("deploy/blue", "deploy/green", lock="shop-db")
    for name in ("blue", "green"):
        run = start("run", shop, f"deployment/{name}", task="migrate", command=MIGRATE)
        assert run.finish().code == 0
    assert shop.marks() == ["ran"]


def test_knative(rundeck, shop, follow):
    follow("Knative")
    for number in (2, 1):
        labels = {"service": "hello", "configurationGeneration": str(number)}
        labels = {f"serving.knative.dev/{key}": value for key, value in labels.items()}
        shop.apply(labelled(shop, f"hello-0000{number}", labels, replicas=0))
    assert rundeck.nodes()[f"{shop.name}-hello-test"]["default:workload"] == "hello-00002"
    shop.kubectl("scale", "deployments", "--all", "--replicas=1")
    shop.settle(2)
    assert re.fullmatch(r"hello-00002-\S+\n", rundeck.run(".*", WHERE, stale=True).stdout)


def test_the_database_primary(rundeck, shop, follow):
    shop.deploy(shop.workload("db", 2, "StatefulSet"))
    node_filter, step = follow("The database primary")
    step["configuration"]["command"] = "hostname"
    rundeck.nodes()
    shop.kubectl("label", "pod", "db-1", "role=primary")
    assert rundeck.run(node_filter, step, stale=True).stdout == "db-1\n"


@pytest.mark.own_clusters
def test_many_clusters(rundeck, shop, follow, second_cluster, new_namespace, tmp_path):
    lab = new_namespace(second_cluster, shop.name)
    for side in (shop, lab):
        side.start(side.workload("web", 1))
    contexts = {"prod-eu": shop.cluster.as_rundeck, "kind-lab": second_cluster.as_rundeck}
    follow("Many clusters", write_kubeconfig(tmp_path / "both", **contexts))
    assert len(set(rundeck.run("run_once: true", WHERE).stdout.split())) == 2
    chosen = rundeck.run("default:cluster: lab run_once: true", WHERE)
    assert chosen.stdout.split() == [lab.pods()[0]["metadata"]["name"]]


def test_teams_and_routes(rundeck, shop, follow, tmp_path):
    def account(name, *roles):
        return shop.cluster.entry, {"token": shop.account(name, *roles)["token"]}

    contexts = {"test": account("lister", "list-pods"), "pci-admin": account("pci", "run-steps")}
    contexts["batch-runner"] = account("batch", "list-pods")
    shop.start(*(labelled(shop, value, {"access": value}) for value in ("pci", "batch", "other")))
    follow("Routes", write_kubeconfig(tmp_path / "teams", **contexts))
    outcome = rundeck.run(".*", WHERE)
    assert re.fullmatch(r"pci-\S+\n", outcome.stdout)
    assert f'{shop.name}:batch" cannot' in outcome.stderr
    assert 'There is no route "other"' in outcome.stderr
