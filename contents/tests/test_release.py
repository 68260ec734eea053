"""What a release offered or stored keeps working. The files in release/ came from releases."""

import json
import re

import pytest
import yaml

from contents.rollout.step import main as rollout

from .controllers import cron_job
from .leases import stored
from .pods import web
from .scripts import RELEASE, ROOT, run_source

INTERFACE = yaml.safe_load((RELEASE / "interface.yaml").read_text())
SAVED = (RELEASE / "nodes.json").read_text()


@pytest.mark.parametrize(("name", "released"), INTERFACE["providers"].items())
def test_providers_and_their_settings(name, released):
    providers = yaml.safe_load((ROOT / "plugin.yaml").read_text())["providers"]
    [now] = [each for each in providers if each["name"] == name]
    assert (now["service"], now["script-file"]) == (released["service"], released["script"])
    assert set(released["settings"]) <= {setting["name"] for setting in now["config"]}


def test_flags():
    assert set(INTERFACE["flags"]) <= set(re.findall("--[a-z-]+", run_source("--help").stdout))


@pytest.fixture(params=json.loads(SAVED))
def saved(request, live, kubeconfig):
    """A source's settings and the node that they gave, and the cluster that it came from."""
    live.pods = [
        web(
            "web-0",
            containers=["app", "proxy"],
            labels={"role": "primary"},
            annotations={"note": "x"},
        )
    ]
    system = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64"}
    live.add("nodes", {"metadata": {"name": "worker-1", "labels": system}})
    live.add("namespaces", {"metadata": {"name": "prod", "labels": {"team": "shop"}}})
    text = SAVED.replace("@KUBECONFIG@", kubeconfig({"test": live.url}))
    return json.loads(text.replace("@SERVER@", live.url))[request.param]


def test_node_names_and_attributes(saved, source):
    node = source(**saved["settings"]).nodes[0]
    del saved["node"]["kubernetes:route"]  # Its content is private.
    assert {key: node[key] for key in saved["node"]} == saved["node"]


def test_a_step_runs_on_a_cached_node_and_holds_to_its_selectors(saved, live, execute):
    run = execute(saved["node"], "echo $HOSTNAME; exit 3", node_token="t")
    assert run == (3, "web-0\n", "")
    live.pods = [web("web-1"), web("web-2", labels={"role": "primary"})]
    follows = "one_per_workload" in saved["settings"]
    run = execute(saved["node"], "echo $HOSTNAME", node_token="t")
    assert (run.code, run.stdout) == ((0, "web-2\n") if follows else (255, ""))


@pytest.mark.parametrize(
    ("settings", "status", "code"),
    [
        ({"running": "maybe"}, 200, 2),
        ({}, 401, 3),
        ({}, 403, 4),
        ({}, 503, 5),
        ({}, 404, 6),
        ({"interpreter": "/no/python"}, 200, 7),
    ],
)
def test_the_sources_exit_codes(serve, settings, status, code):
    server = serve(lambda request: request.reply({}, status, **{"Retry-After": 900}))
    run_source(url=server.url, token="t", **settings).assert_failed(code)


@pytest.mark.parametrize(
    ("plural", "started"), [("deployments", {"replicas": 3}), ("cronjobs", {"suspend": False})]
)
def test_a_workload_that_a_release_has_stopped_starts(live, step, plural, started):
    live.add("cronjobs", cron_job("web"))
    sample = json.loads((RELEASE / "stopped.json").read_text())[plural]
    live.objects[plural][0]["metadata"]["labels"] = sample["labels"]
    live.objects[plural][0]["spec"] |= sample["spec"]
    account = {"workload": f"prod/{plural}/web", "url": live.url, "token": "t"}
    assert step(rollout, action="start", wait=False, **account).code == 0
    assert started.items() <= live.objects[plural][0]["spec"].items()


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_history_that_a_release_has_stored_loses_nothing_at_the_next_write(live, migrate, number):
    live.add("leases", json.loads((RELEASE / f"lease-format-{number}.json").read_text()))
    before = stored(live)
    ran = migrate(lock=before.get("lock"), once_per="key", key="new", execution="9")
    assert ran.code == 0, ran.stderr

    after = stored(live)
    # From format 2, these two values are left out.
    expected = [
        {name: value for name, value in line.items() if value is not None and value is not False}
        for line in before["runs"]
    ]
    assert after["runs"][:-1] == expected
    assert after["done"] == {1: "", 2: "RQ5QwHYs", 3: "RQ5QwHYsTfY75oYR"}[number]
    assert after["content"] == before.get("content", "")
