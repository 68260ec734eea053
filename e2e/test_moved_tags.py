"""An image is its content: a tag is really pushed again, before and after it is deployed."""

import re
import shlex

import pytest

from .kube import MARKS, eventually
from .migrations import mark, migrate, passes_the_check, states
from .steps import terminal

pytestmark = pytest.mark.own_clusters
SAY_CONTENT = f"echo $TAG >>{MARKS}"


@pytest.fixture
def shop(new_namespace):
    made = new_namespace()
    made.allow("run-once", "one-off", "status")
    made.image = push(made, "a")
    return made


def push(shop, content):
    return shop.cluster.push(content, shop.name)


def deploy(shop, replicas=1):
    shop.deploy(shop.workload("web", replicas, image=shop.image, imagePullPolicy="Always"))
    shop.label("deploy/web", lock="orders-db", task="migrate")


def run(shop, **settings):
    return migrate(shop, command=SAY_CONTENT, **settings)


def assert_refused(refused):
    refused.assert_failed(255, "force", "once_per=revision", "kubernetes-workloads mark")
    assert len(set(re.findall("sha256:[0-9a-f]{64}", refused.stderr))) == 2


def test_after_the_deploy(shop):
    deploy(shop)
    assert run(shop).code == 0
    assert run(shop).code == 0
    assert passes_the_check(shop)
    push(shop, "b")
    assert "already ran" in run(shop).stdout
    # The step does not take the old pod's word while the new one is on its way.
    shop.kubectl("rollout", "restart", "deploy/web")
    assert_refused(run(shop))
    shop.rolled_out("deploy/web")
    assert states(shop) == [("web", "pending")]
    assert not passes_the_check(shop)
    assert "which the task has not run in" in terminal(shop, "status", "-n", shop.name).stdout
    assert run(shop, force=True).code == 0
    assert run(shop).code == 0
    assert passes_the_check(shop)

    push(shop, "c")
    shop.roll_out("web")
    assert_refused(run(shop))
    assert mark(shop, "--task", "migrate", "--outcome", "succeeded").code == 0
    assert "already ran" in run(shop).stdout
    assert passes_the_check(shop)
    push(shop, "a")
    shop.roll_out("web")
    assert "already ran" in run(shop).stdout
    assert shop.marks() == ["a", "b"]


def test_one_pod_of_a_revision_has_pulled_other_content(shop):
    deploy(shop, 2)
    assert run(shop).code == 0
    push(shop, "b")
    shop.kubectl("delete", "pod", shop.pods()[0]["metadata"]["name"])
    shop.settle(2)
    assert_refused(run(shop))
    assert run(shop, force=True).code == 0
    assert run(shop).code == 0
    assert shop.marks() == ["a", "b"]


def test_before_the_deploy_a_pull_tells_and_starts_nothing(shop):
    web = shop.workload("web", 0, sidecar=True, image=shop.image, imagePullPolicy="Always")
    pod = web["spec"]["template"]["spec"]
    app, proxy = pod["containers"]
    init = {"name": "init", "command": ["sh", "-c", f"echo init >>{MARKS}"]}
    pod["initContainers"] = [app | init]
    proxy["command"] = ["sh", "-c", f"echo proxy >>{MARKS}; exec sleep 999"]
    shop.apply(web)
    shop.label("deploy/web", lock="orders-db")
    ahead = {"place": "one-off", "image": shop.image}
    assert run(shop, skip_containers="init,proxy", **ahead).code == 0
    assert "already ran" in run(shop, **ahead).stdout

    push(shop, "b")
    assert "wait for a pull" in run(shop, dry_run=True, **ahead).stdout
    assert_refused(refused := run(shop, **ahead))
    [printed] = re.findall("kubernetes-workloads (mark .*)", refused.stderr)
    assert terminal(shop, *shlex.split(printed)).code == 0
    assert "already ran" in run(shop, **ahead).stdout

    push(shop, "c")
    assert_refused(run(shop, **ahead))
    named = ["--task", "migrate", "--place", "one-off", "--image", shop.image]
    assert mark(shop, *named, "--outcome", "succeeded").code == 0
    assert "already ran" in run(shop, **ahead).stdout
    eventually(lambda: not shop.pods())
    assert shop.marks() == ["a"]


def test_a_one_off_run_with_default_settings_goes_by_content_too(shop):
    shop.apply(shop.workload("web", 0, imagePullPolicy="Always"))
    latest = shop.cluster.push("a", "latest")
    run(shop, place="one-off", image=latest).assert_failed(255, "does not tell which code")
    ahead = {"place": "one-off", "image": shop.image}
    assert run(shop, **ahead).code == 0
    push(shop, "b")
    assert_refused(run(shop, **ahead))
    assert run(shop, force=True, **ahead).code == 0
    assert run(shop, **ahead).code == 0
    assert shop.marks() == ["a", "b"]


def test_by_revision_a_tag_may_move(shop):
    deploy(shop)
    for content in "bc":
        push(shop, content)
        shop.roll_out("web")
        assert [run(shop, once_per="revision").code for _ in range(2)] == [0, 0]
    assert shop.marks() == ["b", "c"]
    assert passes_the_check(shop)
