"""The zip under Rundeck's own loader, parser, cache and filters."""

import re

import yaml

from contents.tests.scripts import ROOT

BILLING, ALL = {"billing"}, {"billing", "search", "web"}
# Each filter that the docs print: the workloads it selects, and how many nodes.
FILTERS = {
    "index: 1": (ALL, 4),
    "run_once: true": (ALL, 3),
    "index == 1": (set(), 0),
    "default:workload: billing run_once: true": (BILLING, 1),
    "default:workload_kind: Deployment run_once: true": (ALL, 3),
    "labels:app: billing index: 1": (BILLING, 2),
    "labels:app = billing": (set(), 0),
    "default:workload:billing": (set(), 0),
    "default:ready: true run_once: true": (ALL, 3),
    "namespace_labels:team: checkout run_once: true": (ALL, 3),
    "default:cluster: ${option.cluster} default:workload_id: ${option.workload} run_once: true": (
        BILLING,
        1,
    ),
    # This cluster has another name, and no primary.
    "default:cluster: lab run_once: true": (set(), 0),
    "labels:role: primary": (set(), 0),
    # Nothing has run here. test_labels.py has the workloads that this one selects.
    "tasks:migrate: .+ run_once: true": (set(), 0),
}


def test_the_zip_loads_with_every_provider_setting_and_the_icon(rundeck):
    providers = yaml.safe_load((ROOT / "plugin.yaml").read_text())["providers"]
    declared = {each["name"]: [setting["name"] for setting in each["config"]] for each in providers}
    assert rundeck.ask("describe") == declared | {"resources": ["icon.svg"]}


def test_a_source_needs_only_a_kubeconfig_or_a_token_from_key_storage(
    rundeck, cluster, three_deployments
):
    ours = f"default:namespace: {three_deployments.name}"
    rundeck.configure({"config_file": cluster.config_file})
    assert len(rundeck.nodes(ours)) == 12
    rundeck.configure(cluster.by_url | {"token_storage_path": "keys/k8s", "config_file": ""})
    assert "result: 3" in rundeck.run().errors[0]
    rundeck.keys["keys/k8s"] = cluster.rundeck_token + "\n"
    assert len(rundeck.nodes(ours)) == 12


def test_every_filter_in_the_docs_does_what_they_say(rundeck, cluster, three_deployments):
    pages = "".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    printed = re.findall(r"`((?:index|run_once|[a-z_]+:[a-z_]+)(?:: | ==? |:billing)[^`]*)`", pages)
    assert set(printed) == set(FILTERS)

    shop = three_deployments
    cluster.kubectl("label", "namespace", shop.name, "team=checkout")
    rundeck.configure({"config_file": cluster.config_file, "namespace_selector": "team=checkout"})
    rundeck.nodes()
    options = {"workload": f"{shop.name}/deployment/billing", "cluster": "test"}
    for text, expected in FILTERS.items():
        nodes = rundeck.nodes(text, stale=True, options=options).values()
        workloads, count = expected
        assert {node["default:workload"] for node in nodes} == workloads, text
        assert len(nodes) == count, text


def test_both_template_spellings_and_one_pod_name_in_two_namespaces(
    rundeck, cluster, new_namespace
):
    first, last = new_namespace(), new_namespace()
    for namespace in (first, last):
        namespace.apply(namespace.pod("db"))
    settings = {"config_file": cluster.config_file, "namespace_filter": f"{first.name},{last.name}"}
    rundeck.configure(settings)
    assert set(rundeck.nodes()) == {f"db-app-{first.name}", "db-app"}
    rundeck.configure(
        settings | {"nodename_format": "${default:namespace}.$<default:name>.${index}"}
    )
    assert set(rundeck.nodes()) == {f"{first.name}.db.1", f"{last.name}.db.1"}


def test_a_silent_cluster_shows_the_exit_code_and_leaves_the_last_good_nodes(
    rundeck, cluster, new_namespace, relay
):
    shop, line = new_namespace(), relay(cluster.url)
    odd = shop.pod("odd")
    odd["metadata"]["annotations"] = {"note": "bell\a ${private.pw} \uffff"}
    shop.apply(odd)
    settings = {"url": line.url, "token": cluster.rundeck_token, "namespace_filter": shop.name}
    rundeck.configure(cluster.by_url | settings | {"annotations": "note"})
    assert set(rundeck.nodes()) == {"odd-app"}
    line.close()
    outcome = rundeck.run()
    assert outcome.errors[0].endswith("result: 5")
    assert outcome.nodes["odd-app"]["annotations:note"].strip() == "bell  $ {private.pw}"
    assert f"Cannot reach {line.url}" in outcome.stderr
