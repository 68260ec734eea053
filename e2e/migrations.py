"""Migrate a workload, and ask what is on record for it."""

import json

from .steps import MIGRATE, start, terminal, until_marked, version

LONG = f"{MIGRATE}; echo up; {until_marked('go')}"


def shop_in(namespace, *names):
    namespace.allow("run-once", "one-off", "rollout", "status")
    if names:
        namespace.start(*(namespace.workload(name, 1, **version(name)) for name in names))
    return namespace


def begin(shop, workload="web", **settings):
    """A workload that is given with no kind is a Deployment."""
    named = workload if "/" in workload else f"deployment/{workload}"
    return start("run", shop, named, **{"task": "migrate", "command": MIGRATE} | settings)


def migrate(*arguments, **settings):
    return begin(*arguments, **settings).finish()


def mark(shop, *words):
    return terminal(shop, "mark", f"{shop.name}/deploy/web", "--reason", "checked", *words)


def history(shop, *flags):
    return json.loads(
        terminal(shop, "history", f"{shop.name}/deploy/web", "-o", "json", *flags).stdout
    )


def states(shop, *flags):
    rows = json.loads(terminal(shop, "status", "-n", shop.name, "-o", "json", *flags).stdout)
    return [(row["workload"].rpartition("/")[2], row["state"]) for row in rows]


def passes_the_check(shop):
    return terminal(shop, "status", "-n", shop.name, "--check").code == 0
