"""--filter and --project, beside Rundeck's own core."""

import random

import pytest

from contents.errors import BadSetting
from contents.nodes.attributes import tags_of
from contents.nodes.node_filter import selected
from contents.tests.scripts import ROOT, run_source
from contents.text import as_text

PODS = ROOT / "examples/pods.json"
SOURCE = {
    "pods_file": PODS,
    "tags": "k8s, tag.selector=default:workload, tag.selector=default:status, two words, a+b",
    "attributes": "note='ask first' quoted=\"it's\" blank=' ' list=a,b osFamily=unix",
}
SPECIAL = ["name", "name", "tags", "tags", "tags", "hostname", "os-family", "os-name", "absent"]
FAULTY = ["*", "web[", "(a", "a{", "x|a{,2}", "/[/", "", ",", "+", "//"]


def a_value(seeded, nodes, key):
    def one():
        node = seeded.choice(nodes)
        name = {"name": "nodename", "os-family": "osFamily"}.get(key, key)
        value = seeded.choice(tags_of(node)) if key == "tags" else as_text(node.get(name))
        cut = seeded.randrange(len(value) + 1)
        patterns = [f"{value[:cut]}.*", f".*{value[cut:]}", f"/{value[:cut]}.*/", r"\d+", "[a-f].+"]
        near = [value[:cut], value.upper(), f"(?i){value.upper()}", f" {value}"]
        return seeded.choice([value] * 12 + patterns * 2 + near + [seeded.choice(FAULTY)])

    value = one()
    for _ in range(seeded.choice([0, 0, 0, 1, 1, 2])):
        value += seeded.choice([",", ",", "|", "+", ", "]) + one()
    return value


def a_filter(seeded, nodes):
    attributes, terms = sorted(set().union(*nodes)), []
    for _ in range(seeded.choice([1, 1, 1, 2, 2, 3])):
        key = seeded.choice(seeded.choice([SPECIAL, attributes]))
        value, quote = a_value(seeded, nodes, key), seeded.choice("\"'")
        quoted = quote + value.replace(quote, quote * 2) + quote
        key = f"!{key}" if seeded.random() < 0.25 else key
        forms = [f"{key}: {value}"] * 5 + [f"{key}: {quoted}"] * 5
        forms += [
            f"{key}:{value}",
            f"{key}:{quoted}",
            f'"{key}:" {value}',
            f"{key}:\t{quoted[:-1]}",
        ]
        forms += [value, quoted] * 3 if key == "name" else [f"{key} == {value}"]
        terms.append(seeded.choice(forms))
    return seeded.choice([" ", "  "]).join(terms)


def test_a_filter_selects_what_rundeck_selects(rundeck, caplog):
    caplog.set_level("ERROR", "kubernetes-workloads")
    rundeck.configure(SOURCE)
    nodes, seeded = run_source(**SOURCE).nodes, random.Random(2)
    filters = [a_filter(seeded, nodes) for _ in range(3000)]
    theirs = rundeck.ask("filters", filters=filters)["selected"]
    declined = 0
    for text, names in zip(filters, theirs, strict=True):
        try:
            ours = {node["nodename"] for node in selected(nodes, text)}
        except BadSetting as refusal:
            ours, said = set(), str(refusal)
            # It declines to judge Java's own syntax, and an expression that Rundeck could fail on.
            is_beyond_it = "Java's own" in said or said.startswith("--filter: /")
            # A comparison after a "!" leaves out no node, which is never what was meant.
            is_a_slip = 'no "="' in said and "!" in text and "==" in text
            if names and (is_beyond_it or is_a_slip):
                declined += 1
                continue
        assert ours == set(names or ()), text
    print(f"It declined {declined} filters.")
    assert declined < len(filters) / 30
    assert sum(0 < len(names or ()) < len(nodes) for names in theirs) > 500


PROJECT = rf"""# Saved on Windows.
! Another kind of comment.
pods = {PODS}
team=caf\u00e9 \
     au lait
resources.source.1.type=kubernetes-workloads
resources.source.1.config.pods_file:${{pods}}
resources.source.1.config.tags   first, tag.selector\=default\:workload
resources.source.1.config.attributes=a=1 b=1 team='${{team}}' latin=é price=$$5
resources.source.1.config.mapping=zone.selector=default:name
resources.source.2.type=local
resources.source.3.type=kubernetes-workloads
resources.source.3.config.pods_file=${{pods}}
resources.source.3.config.namespace_filter=nowhere
resources.source.3.config.namespace_filter=
resources.source.3.config.main-container-only=true
resources.source.3.config.tags=second
resources.source.3.config.attributes=b=2 \
    c=3
resources.source.4.type=kubernetes-workloads
resources.source.4.config.pods_file=${{pods}}
resources.source.4.config.one_per_workload=true
resources.source.4.config.nodename_format=${{default:workload}}-${{index}}-$<default:container_name>
resources.source.6.type=kubernetes-workloads
resources.source.6.config.pods_file=${{pods}}
resources.source.6.config.nodename_format=past-a-gap
"""


@pytest.mark.parametrize("merges", ["true", "false"])
def test_a_project_gives_the_nodes_that_rundeck_merges_from_it(rundeck, merges):
    def as_rundeck_has_it(node):
        given = {name: as_text(value) for name, value in node.items() if value is not None}
        return given | {"tags": sorted(set(tags_of(node)))}

    text = f"{PROJECT}project.resources.mergeNodeAttributes={merges}"
    rundeck.configure(text=text.replace("\n", "\r\n"))
    theirs = rundeck.nodes("tags: pods")
    ours = {node["nodename"]: node for node in run_source("--project", rundeck.properties).nodes}
    assert set(ours) == set(theirs)
    for name, node in ours.items():
        assert as_rundeck_has_it(node) == as_rundeck_has_it(theirs[name])
    merged = [node for node in ours.values() if (node.get("a"), node.get("b")) == ("1", "2")]
    assert bool(merged) == (merges == "true")
    assert "café au lait" in [node.get("team") for node in ours.values()]
