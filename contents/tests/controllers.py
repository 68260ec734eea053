"""Controllers and their revisions, as the API server returns them."""

from .pods import make_pod

WEB = "prod/deployment/web"


def template(name, image="app:1", **spec):
    containers = [{"name": "app", "image": image}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **spec}}


def controller(name="web", *, image="app:1", number=1, generation=1, status=None, **spec):
    metadata = {"name": name, "namespace": "prod", "uid": f"uid-{name}", "generation": generation}
    metadata["annotations"] = {"deployment.kubernetes.io/revision": str(number)}
    usual = {"replicas": 3, "selector": {"matchLabels": {"app": name}}}
    return {
        "metadata": metadata | {"resourceVersion": "0"},
        "spec": usual | {"template": template(name, image)} | spec,
        "status": {"observedGeneration": 1} | (status or {}),
    }


def cron_job(name="report", status=None):
    made = controller(name, selector=None, status=status)
    made["spec"]["jobTemplate"] = {"spec": {"template": made["spec"].pop("template")}}
    return made


def replica_set(name="web", revision="7f4b", *, image="app:1", number=1, label="pod-template-hash"):
    made = controller(f"{name}-{revision}", number=number, template=template(name, image))
    made["spec"]["template"]["metadata"]["labels"][label] = revision
    made["metadata"]["labels"] = {"app": name, label: revision}
    made["metadata"]["ownerReferences"] = [{"name": name, "uid": f"uid-{name}"}]
    return made


def pod_of(name, deployment="web", labels=None, **details):
    return make_pod(
        name, deployment=deployment, labels={"app": deployment, **(labels or {})}, **details
    )


def deploy(live, name="web", revision="7f4b", number=1, **details):
    """Make this the Deployment's current revision, with three ready pods beside any old ones."""
    image, counts = f"app:{number}", ("replicas", "updatedReplicas", "availableReplicas")
    made = controller(name, image=image, number=number, status=dict.fromkeys(counts, 3), **details)
    others = [each for each in live.objects["deployments"] if each["metadata"]["name"] != name]
    live.objects["deployments"] = [*others, made]
    live.add("replicasets", replica_set(name, revision, image=image, number=number))
    live.add("pods", *(pod_of(f"{name}-{revision}-{n}", name, revision=revision) for n in range(3)))
    return made


def label(live, *deployments, **labels):
    for each in live.objects["deployments"]:
        if each["metadata"]["name"] in deployments:
            own = {f"kubernetes-workloads/{name}": value for name, value in labels.items()}
            each["metadata"]["labels"] = each["metadata"].get("labels", {}) | own


def job(name, owner):
    api_version, kind, parent = owner.rsplit("/", 2)
    reference = {"apiVersion": api_version, "kind": kind, "name": parent, "uid": f"uid-{parent}"}
    return {"metadata": {"name": name, "namespace": "prod", "ownerReferences": [reference]}}
