"""The cluster moves each image to a mirror as it admits a pod, or a workload too."""

import pytest

from .kube import MARKS, eventually
from .steps import start

pytestmark = pytest.mark.own_clusters

CONTAINERS = {"pods": "spec.containers", "deployments": "spec.template.spec.containers"}


def move_images(shop, resource):
    """From upstream.test/shop:1, which no Node has, to local/shop:1."""
    field = CONTAINERS[resource]
    path = f"/{field.replace('.', '/')}/0/image"
    moved = f"object.{field}[0].image.replace('upstream.test/', 'local/')"
    patch = f"[JSONPatch{{op: 'replace', path: '{path}', value: {moved}}}]"
    shop.mutate(resource, patch)
    make = shop.pod if resource == "pods" else shop.workload
    eventually(lambda: "local/shop:1" in shop.admitted(make("trial", image="upstream.test/shop:1")))


@pytest.fixture(params=[["pods"], ["pods", "deployments"]], ids=" and ".join)
def shop(request, new_namespace):
    made = new_namespace()
    made.allow("one-off", "run-once", "rollout", "status")
    for resource in request.param:
        move_images(made, resource)
    made.deploy(made.workload("web", 1, image="upstream.test/shop:1", imagePullPolicy="Never"))
    return made


def migrate(shop, **settings):
    usual = {"task": "migrate", "lock": "db", "once_per": "image"}
    return start("run", shop, "deploy/web", command=f"echo $TAG >>{MARKS}", **usual | settings)


def deploy(shop, image):
    return start("rollout", shop, "deploy/web", action="set-image", image=image).finish()


def test_a_migration_runs_once_on_the_new_code_before_or_after_the_deploy(shop):
    second, third = "upstream.test/shop:2", "upstream.test/shop:3"
    assert migrate(shop, place="one-off", image=second).finish().code == 0
    assert deploy(shop, second).code == 0
    assert "already ran" in migrate(shop).finish().stdout

    early = migrate(shop, image=third, wait_for="nothing")
    early.says(f"to get the image {third}")
    assert deploy(shop, third).code == 0
    assert early.finish().code == 0
    assert start("status", shop, "deploy/web", check=True).finish().code == 0
    assert shop.marks() == ["2", "3"]
