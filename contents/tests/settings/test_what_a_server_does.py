"""A Rundeck server reads plugin.yaml and the examples in ways that its core does not."""

import re

import pytest
import yaml

from contents.launch import load

from ..scripts import ROOT
from .declared import PAGES, PROVIDERS, STEPS

JOB_FILES = {
    path: found
    for path in sorted(ROOT.glob("examples/*.yaml"))
    if isinstance(found := next(yaml.safe_load_all(path.read_text())), list)
}
JOBS = [pytest.param(path, job, id=job["name"]) for path, jobs in JOB_FILES.items() for job in jobs]
PROPERTY = re.compile(
    r"(?m)^(?:# *)?(?:resources\.source\.\w+\.config\.|project\.plugin\.\w+\.([\w-]+)\.)?(\w+)=(.*)"
)
PROPERTIES = {path.name: path.read_text() for path in ROOT.glob("examples/*.properties")} | {
    path.name: "".join(blocks)
    for path in PAGES
    if (blocks := re.findall(r"(?s)```properties\n(.*?)```", path.read_text()))
}


def mappings_in(part):
    if isinstance(part, dict):
        yield part
    if isinstance(part, dict | list):
        for each in part.values() if isinstance(part, dict) else part:
            yield from mappings_in(each)


def test_no_property_is_required():
    """One would make a server reject every project setting of its provider."""
    assert [each["name"] for each in mappings_in(PROVIDERS) if each.get("required")] == []


@pytest.mark.parametrize("name", STEPS)
def test_a_step_itself_refuses_what_its_form_calls_required(live, step, name):
    form = PROVIDERS[name]["config"]
    required = [each["name"] for each in form if "It is required." in each.get("description", "")]
    expected = {"run": ["task"], "mark": ["outcome", "reason"], "fetch": ["path"]}
    assert required == expected.get(name, [])
    for blank in required:
        settings = dict.fromkeys(required, "failed") | {blank: " "}
        provider = load(name, "contents")
        step(provider, **settings).assert_failed(255, f"{blank}: ")
    assert live.server.requests == []


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_projects_booleans_are_true_or_false(name):
    """A server refuses any other word, and a form saves it as false."""
    settings = PROPERTY.findall(PROPERTIES[name])
    assert settings
    for provider, key, value in settings:
        form = PROVIDERS[provider.removeprefix("kubernetes-workloads-") or "kubernetes-workloads"]
        [declared] = [each for each in form["config"] if each["name"] == key]
        allowed = {"Boolean": ["true", "false"], "Select": declared.get("values")}
        assert value in allowed.get(declared["type"], [value])


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_new_projects_own_source_is_not_overwritten(name):
    assert "resources.source.1." not in PROPERTIES[name]


@pytest.mark.parametrize(("path", "job"), JOBS)
def test_an_enforced_option_has_a_default(path, job):
    """Otherwise the job's form has no blank entry, and submits the first value."""
    for option in job.get("options", ()):
        if option.get("enforced"):
            assert option.get("value") in option["values"]


@pytest.mark.parametrize(("path", "job"), JOBS)
def test_success_on_an_empty_filter_is_where_a_server_reads_it(path, job):
    places = [each for each in mappings_in(job) if "successOnEmptyNodeFilter" in each]
    assert all(each is job["nodefilters"]["dispatch"] for each in places)


@pytest.mark.parametrize(("path", "job"), JOBS)
def test_a_referenced_job_can_be_run_and_still_finds_its_node(path, job):
    """Its filter is evaluated anew, so it must not name what the first job takes away."""
    parts = list(mappings_in(job))
    stopped = [each.get("workload", "") for each in parts if each.get("action") == "stop"]
    for reference in (each["jobref"] for each in parts if "jobref" in each):
        [other] = [each for each in JOB_FILES[path] if each["name"] == reference["name"]]
        node_filter = other["nodefilters"]["filter"]
        assert [text for text in (*stopped, "${option.", "tasks:") if text in node_filter] == []
        assert f'permission to run "{other["name"]}"' in path.read_text()


def test_a_key_that_did_not_arrive_names_whose_acl_it_needs(source, step, live):
    """A source reads key storage as the project, and a step as the job's user."""
    source(url=live.url).assert_failed(3, "lets the project read it")
    refused = step(load("logs", "contents"), url=live.url, workload="prod/deployment/web")
    refused.assert_failed(255, "lets this job's user read it")
