"""The form, the docs and the layers say what the code does."""

import ast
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
        ("NodeExecutor", settings.Step, set()),
        ("FileCopier", settings.Step, {"forward_options"}),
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
    declared = {field.name for kind in (settings.Options, settings.Step) for field in fields(kind)}
    assert first_column("settings.md") == declared


def test_the_docs_and_the_spelling_hints_know_every_attribute(cluster, requests_mock):
    requests_mock.get(PODS, json=page([make_pod()]))
    requests_mock.get(f"{URL}/api/v1/nodes", json=page(kind="NodeList"))
    [node] = cluster(node_details=True, set_executor=True).nodes
    assert set(node) <= first_column("attributes.md")
    assert {name for name in node if name.startswith("default:")} == DEFAULT_NAMES


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from ("." * node.level + name for name in names)


def test_the_pure_half_imports_nothing_that_reaches_the_network_or_the_environment():
    pure = {path for path in ROOT.glob("contents/*.py") if not re.search("-|launch", path.name)}
    allowed = {f".{path.stem}" for path in pure} | {
        *("collections", "collections.abc", "dataclasses", "datetime", "difflib", "enum"),
        *("fnmatch", "json", "logging", "re", "shlex", "typing", "urllib.parse"),
    }
    assert {"workload", "nodename"} < {path.stem for path in pure}
    assert {name for path in pure for name in imported_by(path)} <= allowed


def test_the_cluster_half_knows_no_provider():
    names = {name for path in ROOT.glob("contents/cluster/*.py") for name in imported_by(path)}
    assert "..pod" in names
    assert [name for name in names if "providers" in name] == []
