"""The form and the docs say what the code does."""

import re
import shlex
from dataclasses import fields

import pytest

from contents.nodes.attributes import DEFAULT_NAMES
from contents.settings import steps as step_settings
from contents.settings.reading import boolean
from contents.settings.source import ExecutorSettings, Options, SignInSettings, Source

from ..pods import make_pod
from ..scripts import ROOT, SOURCE, command_line, run_program
from .declared import PAGES, PROVIDERS, STEPS

BY_TOKEN = {"url", "token", "token_storage_path", "ssl_ca_cert", "verify_ssl"}
FOR_STEPS = {"one_per_workload", "include_sidecars", "include_tasks", "route_by", "routes"}
SHAPING = {"nodename_format", "mapping", "attributes", "tags", "emoticon", "set_executor"}


def first_column(page_name):
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / page_name).read_text(), re.MULTILINE)
    return set(re.findall("`(.*?)`", " ".join(cells)))


@pytest.mark.parametrize(
    ("service", "declared", "not_in_the_form"),
    [
        ("kubernetes-workloads", Source, {"pods_file"}),
        ("executor", ExecutorSettings, set()),
        ("copier", ExecutorSettings, {"forward_options"}),
        ("options", Options, {"pods_file"} | FOR_STEPS | BY_TOKEN | SHAPING),
        *((name, declared, {"namespace_filter"}) for name, declared in STEPS.items()),
    ],
)
def test_each_form_has_the_declared_settings(service, declared, not_in_the_form):
    parsers = {field.name: field.metadata["parse"] for field in fields(declared)}
    form = [each for each in PROVIDERS[service]["config"] if each["name"] != "unexpandable"]
    assert sorted(each["name"] for each in form) == sorted(set(parsers) - not_in_the_form - {"env"})
    for each in (each for each in form if "scope" not in each):
        is_choice = parsers[each["name"]] is boolean or "one_of" in repr(parsers[each["name"]])
        assert (each["type"] != "String") == is_choice
        assert all(
            parsers[each["name"]](value) in (value, True, False) for value in each.get("values", ())
        )
        assert service not in STEPS or each["type"] in ("String", "FreeSelect")
        assert list(each.get("labels", each.get("values", ()))) == each.get("values", [])
        assert "Example: " in each["description"]
        assert each["renderingOptions"]["groupName"]
    assert (ROOT / "contents" / PROVIDERS[service]["script-file"]).is_file()


@pytest.mark.parametrize("name", STEPS)
def test_a_jobs_author_cannot_choose_a_steps_account_python_or_folder(name):
    form = {each["name"]: each.get("scope") for each in PROVIDERS[name]["config"]}
    guarded = {field.name for field in fields(SignInSettings)} | {
        "contexts",
        "folder",
        "unexpandable",
    }
    assert {key for key, scope in form.items() if scope == "Project"} == guarded & set(form)


def test_the_docs_list_every_setting():
    def keys(*kinds):
        return {field.name for kind in kinds for field in fields(kind)}

    shared = keys(step_settings.StepSettings) | {"container"}
    assert first_column("settings.md") == keys(Options, ExecutorSettings) | shared
    of_run = first_column("run-once.md") | first_column("one-off-pods.md")
    assert of_run == keys(STEPS["run"]) - shared
    assert first_column("status.md") == keys(STEPS["status"]) - shared
    assert first_column("unknown-outcome.md") == keys(STEPS["mark"]) - shared - of_run
    day_to_day = keys(STEPS["rollout"], STEPS["logs"], STEPS["fetch"])
    assert first_column("day-to-day.md") == day_to_day - shared


def test_the_docs_and_the_spelling_hints_know_every_attribute(source, live, kubeconfig):
    live.pods = [make_pod(value, labels={"via": value}, ready=False) for value in ("a", "b")]
    everything = {"node_details": True, "group_by": "via", "route_by": "labels:via"}
    nodes = source(
        config_file=kubeconfig({"test": live.url}), routes="a test *", **everything
    ).nodes
    names = set().union(*nodes) - {"labels:via"}
    assert names <= first_column("attributes.md")
    assert {name for name in names if name.startswith("default:")} == DEFAULT_NAMES


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
        text = (path.parent / file if file else path).read_text()
        titles = [
            re.sub(r"[^\w -]", "", title).lower() for title in re.findall("(?m)^#+ (.*)", text)
        ]
        assert anchor.replace("-", " ") in ["", *(title.replace("-", " ") for title in titles)]


@pytest.mark.parametrize("page", ["../README.md", "nodes.md", "troubleshooting.md"])
def test_the_output_in_the_docs_is_real(page):
    text = (ROOT / "docs" / page).read_text()
    [(flags, shown)] = re.findall(
        r"(?s)\$ kubernetes-workloads (--.*?)\n(.*?)(?:\.\.\.\n)?```", text
    )
    run = run_program(command_line(SOURCE, *shlex.split(flags)), {}, cwd=ROOT)
    assert run.stdout.startswith(shown)
