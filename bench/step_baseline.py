"""The baseline for a step: true, through the generated API and kubernetes.stream."""

import os

from kubernetes import client, config
from kubernetes.stream import stream

config.load_kube_config(os.environ["RD_NODE_KUBERNETES_CONFIG_FILE"])
call = stream(
    client.CoreV1Api().connect_get_namespaced_pod_exec,
    os.environ["RD_NODE_DEFAULT_NAME"],
    os.environ["RD_NODE_DEFAULT_NAMESPACE"],
    command=["sh", "-c", "true"],
    stdout=True,
    stderr=True,
    _preload_content=False,
)
call.run_forever()
raise SystemExit(call.returncode)
