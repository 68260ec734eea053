"""Which of a pod's containers is the app. The same rule serves pods and their templates."""

import re
from functools import lru_cache
from typing import NamedTuple

from .pod import DEFAULT_CONTAINER, Pod

# Containers that meshes and operators put into other programs' pods. They are rarely the app.
_INJECTED = re.compile(
    "istio-proxy|linkerd-proxy|kuma-sidecar|nginx-mesh-sidecar|consul-dataplane|envoy-sidecar"
    "|queue-proxy|kube-rbac-proxy(-.*)?|vault-agent"
    "|(.*-)?config(map)?-reload(er)?|grafana-sc-.*|k8s-sidecar"
)
# Containers that usually serve the app beside them, but may also be deployed by themselves.
_HELPERS = re.compile(
    "oauth2?-proxy|(cloud-?sql|alloydb)(-auth)?-proxy|pgbouncer|proxysql"
    "|fluent-?bit|fluentd|filebeat|promtail|vector|log-shipper"
)
# The labels in which a pod says what program it is.
_PROGRAM_LABELS = (
    *("app.kubernetes.io/name", "app.kubernetes.io/component"),
    *("app", "k8s-app", "component"),
)


class Main(NamedTuple):
    name: str
    reason: str


def main_container(pod: Pod, workload: str) -> Main:
    if len(pod.containers) == 1:
        return Main(pod.containers[0].name, "it is the only one")
    names = tuple([each.name for each in pod.containers])
    return _among(names, pod.default_container, workload, *map(pod.labels.get, _PROGRAM_LABELS))


@lru_cache(maxsize=256)
def _among(names: tuple[str, ...], default: str, workload: str, *programs: str | None) -> Main:
    if default in names:
        return Main(default, f"the annotation {DEFAULT_CONTAINER} names it")
    if workload in names:
        return Main(workload, "it has the name of its workload")
    own = [name for name in names if not _INJECTED.fullmatch(name)]
    for name in own:
        if not _HELPERS.fullmatch(name):
            return Main(name, "it is the first that is no well-known sidecar")
        if name in programs:
            return Main(name, "the pod's labels name it as their program")
    return Main((*own, *names, "")[0], "all are well-known sidecars, and it is the likeliest app")
