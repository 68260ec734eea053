"""A workload's controller, such as its Deployment, as the API server returned it."""

from typing import NamedTuple

from ..errors import NothingRan
from ..pod import Container, Labels, Pod, read_pod
from ..schema import Json
from ..workload import Workload

API_VERSIONS = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "Rollout": "argoproj.io/v1alpha1",
    "CronJob": "batch/v1",
}
# The objects in which a controller keeps its revisions.
REVISION_KINDS = {
    "Deployment": "ReplicaSet",
    "Rollout": "ReplicaSet",
    "DaemonSet": "ControllerRevision",
}
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


class Controller(NamedTuple):
    workload: Workload
    manifest: Json
    revisions: tuple[Json, ...] = ()

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"]["uid"])

    @property
    def spec(self) -> Json:
        return self.manifest.get("spec") or {}

    @property
    def status(self) -> Json:
        return self.manifest.get("status") or {}

    @property
    def has_seen_its_spec(self) -> bool:
        # Argo's is a string, and a CronJob has none.
        observed = str(self.status.get("observedGeneration", 0))
        return self.workload.kind == "CronJob" or (
            observed.isdecimal() and int(observed) >= self.manifest["metadata"]["generation"]
        )

    @property
    def template(self) -> Json:
        is_cron_job = self.workload.kind == "CronJob"
        template: Json | None = (
            self.spec["jobTemplate"]["spec"] if is_cron_job else self.spec
        ).get("template")
        if not template:
            raise NothingRan(
                f"{self.workload.id} has no pod template of its own. "
                "Name the workload that its workloadRef points to."
            )
        return template

    @property
    def selector(self) -> str:
        given = self.spec.get("selector") or {}
        terms = [f"{key}={value}" for key, value in (given.get("matchLabels") or {}).items()]
        terms += (
            _OPERATORS[each["operator"]].format(each["key"], ",".join(each.get("values") or ()))
            for each in given.get("matchExpressions") or ()
        )
        return ",".join(terms)

    @property
    def selector_keys(self) -> set[str]:
        given = self.spec.get("selector") or {}
        expressions = given.get("matchExpressions") or ()
        return {*(given.get("matchLabels") or ()), *(each["key"] for each in expressions)}

    @property
    def replicas(self) -> int:
        if self.workload.kind == "DaemonSet":
            return int(self.status.get("desiredNumberScheduled", 0))
        return int(self.spec.get("replicas", 1))

    @property
    def wants_pods(self) -> bool:
        return self.workload.kind != "CronJob" and self.replicas > 0

    @property
    def partition(self) -> int:
        """A StatefulSet leaves the pods below this ordinal on their old revision."""
        rolling = self.spec.get("updateStrategy", {}).get("rollingUpdate") or {}
        return int(rolling.get("partition", 0))

    @property
    def updates_on_delete(self) -> bool:
        return bool(self.spec.get("updateStrategy", {}).get("type") == "OnDelete")

    def container(self, name: str) -> Container:
        """The template's container of this name. No name stands for the main one."""
        pod = read_pod(self.template)
        if found := pod.container(name):
            return found
        names = ", ".join(each.name for each in (*pod.containers, *pod.init_containers))
        raise NothingRan(f'{self.workload.id} has no container "{name}". It has: {names}.')

    def owns(self, pod: Pod) -> bool:
        """By UID, since the pods of a deleted workload of the same name may still be there."""
        owners = {self.uid, *(each["metadata"]["uid"] for each in self.revisions)}
        return pod.owner is not None and pod.owner.uid in owners


def labels_of(manifest: Json) -> Labels:
    return (manifest.get("metadata") or {}).get("labels") or {}
