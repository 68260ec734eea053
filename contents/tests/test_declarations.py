"""The form and the docs say what the code does."""

import re
from dataclasses import fields

import pytest
import yaml

from contents import settings, step_settings
from contents.attributes import DEFAULT_NAMES

from .conftest import PODS, URL
from .pods import make_pod, page
from .scripts import ROOT

PROVIDERS = {
    each["name"].removeprefix("kubernetes-workloads-"): each
    for each in yaml.safe_load((ROOT / "plugin.yaml").read_text())["providers"]
}
STEPS = {name: getattr(step_settings, name.title()) for name in ("run", "rollout", "logs", "fetch")}
BY_TOKEN = {"url", "token", "token_storage_path", "ssl_ca_cert", "verify_ssl"}
FOR_STEPS = {"one_per_workload", "include_sidecars", "route_by", "routes"}
SHAPING = {"nodename_format", "mapping", "attributes", "tags", "emoticon", "set_executor"}


def first_column(page_name):
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / page_name).read_text(), re.MULTILINE)
    return set(re.findall("`(.*?)`", " ".join(cells)))


@pytest.mark.parametrize(
    ("service", "declared", "not_in_the_form"),
    [
        ("kubernetes-workloads", settings.Source, {"pods_file"}),
        ("executor", settings.Executor, set()),
        ("copier", settings.Executor, {"forward_options"}),
        ("options", settings.Options, {"pods_file"} | FOR_STEPS | BY_TOKEN | SHAPING),
        *((name, declared, set()) for name, declared in STEPS.items()),
    ],
)
def test_each_form_has_the_declared_settings(service, declared, not_in_the_form):
    parsers = {field.name: field.metadata["parse"] for field in fields(declared)}
    form = PROVIDERS[service]["config"]
    assert sorted(each["name"] for each in form) == sorted(set(parsers) - not_in_the_form - {"env"})
    for each in (each for each in form if "scope" not in each):
        is_choice = parsers[each["name"]] is settings.boolean or "one_of" in repr(
            parsers[each["name"]]
        )
        assert (each["type"] != "String") == is_choice
        assert all(
            parsers[each["name"]](value) in (value, True, False) for value in each.get("values", ())
        )
        assert "Example: " in each["description"]
        assert each["renderingOptions"]["groupName"]
    assert (ROOT / "contents" / PROVIDERS[service]["script-file"]).is_file()


@pytest.mark.parametrize("name", STEPS)
def test_a_jobs_author_cannot_choose_a_steps_account_python_or_folder(name):
    form = {each["name"]: each.get("scope") for each in PROVIDERS[name]["config"]}
    guarded = {field.name for field in fields(settings.Connection)} | {"contexts", "folder"}
    assert {key for key, scope in form.items() if scope == "Project"} == guarded & set(form)


def test_the_docs_list_every_setting():
    declared = {
        field.name for kind in (settings.Options, settings.Executor) for field in fields(kind)
    }
    assert first_column("settings.md") == declared


def test_the_docs_and_the_spelling_hints_know_every_attribute(cluster, canned):
    canned.get(PODS, json=page([make_pod()]))
    canned.get(f"{URL}/api/v1/nodes", json=page(kind="NodeList"))
    [node] = cluster(node_details=True, set_executor=True).nodes
    assert set(node) <= first_column("attributes.md")
    assert {name for name in node if name.startswith("default:")} == DEFAULT_NAMES
