"""The form and the docs say what the code does."""

import re
from dataclasses import fields

import pytest
import yaml

from contents import settings
from contents.attributes import DEFAULT_NAMES

from .conftest import PODS, URL
from .pods import make_pod, page
from .scripts import ROOT

PROVIDERS = {
    each["service"]: each
    for each in yaml.safe_load((ROOT / "plugin.yaml").read_text())["providers"]
}
BY_TOKEN = {"url", "token", "token_storage_path", "ssl_ca_cert", "verify_ssl"}
SHAPING = {"nodename_format", "mapping", "attributes", "tags", "emoticon", "set_executor"}


def first_column(page_name):
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / page_name).read_text(), re.MULTILINE)
    return set(re.findall("`(.*?)`", " ".join(cells)))


@pytest.mark.parametrize(
    ("service", "declared", "not_in_the_form"),
    [
        ("ResourceModelSource", settings.Source, {"pods_file"}),
        ("NodeExecutor", settings.Executor, set()),
        ("FileCopier", settings.Executor, {"forward_options"}),
        ("OptionValues", settings.Options, {"pods_file", "one_per_workload"} | BY_TOKEN | SHAPING),
    ],
)
def test_each_form_has_the_declared_settings(service, declared, not_in_the_form):
    parsers = {field.name: field.metadata["parse"] for field in fields(declared)}
    form = PROVIDERS[service]["config"]
    assert sorted(each["name"] for each in form) == sorted(set(parsers) - not_in_the_form - {"env"})
    for each in form:
        assert (each["type"] != "String") == (parsers[each["name"]] is settings.boolean)
        assert "Example: " in each["description"]
        assert each["renderingOptions"]["groupName"]
    assert (ROOT / "contents" / PROVIDERS[service]["script-file"]).is_file()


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
