"""Run a command in a one-off pod, and shape the template that it is made from."""

from .steps import MIGRATE, start

ONE_OFF = "kubernetes-workloads/one-off"


def begin(shop, workload="deployment/web", **settings):
    usual = {"task": "backfill", "command": MIGRATE, "place": "one-off"}
    return start("run", shop, workload, **usual | settings)


def run(*arguments, **settings):
    return begin(*arguments, **settings).finish()


def one_offs(shop):
    return shop.get("pods", "-l", ONE_OFF)["items"]


def changed(manifest, **spec):
    manifest["spec"]["template"]["spec"] |= spec
    return manifest


def init(shop, name, script):
    [container] = shop.pod_spec(command=["sh", "-c", script])["containers"]
    return container | {"name": name}
