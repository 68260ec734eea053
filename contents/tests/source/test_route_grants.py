"""A route is granted to whole names of namespaces, unless a pattern says otherwise."""

import pytest

from ..controllers import pod_of


@pytest.mark.parametrize(
    ("namespaces", "is_granted"),
    [
        ("prod", True),
        ("lab prod", True),
        ("pro*", True),
        ("pro", False),
        ("rod", False),
        ("prod-eu", False),
        ("prod-*", False),
    ],
)
def test_part_of_a_namespaces_name_grants_nothing(
    live, node_of, kubeconfig, execute, namespaces, is_granted
):
    live.pods = [pod_of("web-0", labels={"access": "pci"})]
    path = kubeconfig(dict.fromkeys(["test", "pci-admin"], live.url), path="routes")
    node = node_of(config_file=path, route_by="labels:access", routes=f"pci pci-admin {namespaces}")
    assert execute(node).code == (0 if is_granted else 255)
    assert live.tokens == ({"s3cret-pci-admin"} if is_granted else set())
