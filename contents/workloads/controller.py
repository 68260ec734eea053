"""A workload's controller, such as its Deployment, and which of its revisions is current.

Only the controller knows the current revision. The ages of the pods mislead after a rollback.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from ..errors import NothingRan
from ..text import QUANTITY, Json, fingerprint
from .images import of_same_repository
from .main_container import main_container
from .not_yet import NotYet
from .pod import DEFAULT_CONTAINER, HASH, Container, Labels, read_pod, whole_number
from .workload import Workload

_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
_TERM = re.compile(r"(!?) *([^ ,!=<>(]+) *(?:(!=|==?|[<>]|in|notin) *(\(.*?\)|[^,]*))?")
_REFERRED_GENERATION = "rollout.argoproj.io/workload-generation"
NUMBER = "deployment.kubernetes.io/revision"
# The fields of a template that hold amounts such as 512Mi, which can be spelt in several ways.
_QUANTITIES = ("limits", "requests", "overhead", "sizeLimit", "divisor")
_FACTORS = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


class Controller(NamedTuple):
    workload: Workload
    manifest: Json
    revisions: tuple[Json, ...] = ()

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"]["uid"])

    @property
    def generation(self) -> int:
        return int(self.manifest["metadata"].get("generation", 0))

    @property
    def annotations(self) -> Labels:
        return self.manifest["metadata"].get("annotations") or {}

    @property
    def spec(self) -> Json:
        return self.manifest.get("spec") or {}

    @property
    def status(self) -> Json:
        return self.manifest.get("status") or {}

    @property
    def has_seen_its_spec(self) -> bool:
        # An Argo Rollout with a workloadRef takes its template from another workload. A change to
        # that template does not raise the Rollout's own generation, so the other's is compared too.
        referred = "workloadRef" in self.spec and self.annotations.get(_REFERRED_GENERATION)
        if referred and referred != self.status.get("workloadObservedGeneration", referred):
            return False
        # An Argo Rollout gives its observedGeneration as a string. A CronJob has none, and always
        # counts as seen.
        observed = str(self.status.get("observedGeneration", 0))
        is_observed = observed.isdecimal() and int(observed) >= self.generation
        return is_observed or self.workload.traits.runs_jobs

    @property
    def job_spec(self) -> Json:
        return self.spec["jobTemplate"]["spec"] if self.workload.traits.runs_jobs else {}

    @property
    def template(self) -> Json:
        template: Json | None = (self.job_spec or self.spec).get("template")
        if not template:
            raise NothingRan(
                f"{self.workload.id} has no pod template of its own. "
                "Name the workload that its workloadRef points to."
            )
        return template

    @property
    def selector(self) -> str:
        return selector_text(self.spec.get("selector") or {})

    @property
    def selector_keys(self) -> set[str]:
        return {key for _, key, _, _ in _TERM.findall(self.selector)}

    @property
    def replicas(self) -> int:
        if field := self.workload.traits.size_field:
            return int(self.status.get(field, 0))
        return int(self.spec.get("replicas", 1))

    @property
    def wants_pods(self) -> bool:
        return not self.workload.traits.runs_jobs and self.replicas > 0

    @property
    def is_stopped(self) -> bool:
        if self.workload.traits.runs_jobs:
            return bool(self.spec.get("suspend"))
        return not self.replicas

    @property
    def partition(self) -> int:
        """A StatefulSet leaves the pods below this ordinal on their old revision."""
        rolling = self.spec.get("updateStrategy", {}).get("rollingUpdate") or {}
        return int(rolling.get("partition", 0))

    @property
    def updates_on_delete(self) -> bool:
        return bool(self.spec.get("updateStrategy", {}).get("type") == "OnDelete")

    @property
    def has_several_containers(self) -> bool:
        return len(self.template["spec"]["containers"]) > 1

    @property
    def declared_containers(self) -> list[Json]:
        pod = self.template["spec"]
        return [*pod["containers"], *pod.get("initContainers", ())]

    def position_of(self, pod: str) -> int:
        """A StatefulSet's first pod has position 0, whatever ordinal it starts from."""
        first: int = self.spec.get("ordinals", {}).get("start", 0)
        return whole_number(pod.rpartition("-")[2]) - first

    def container(self, name: str) -> Container:
        """The template's container of this name. A blank name stands for the main container."""
        pod = read_pod(self.template)
        if found := pod.container(name or main_container(pod, self.workload.name).name):
            return found
        names = ", ".join(each.name for each in pod.all_containers)
        raise NothingRan(f'{self.workload.id} has no container "{name}". It has: {names}.')

    def container_for(self, image: str, name: str) -> Container:
        """The container that an image is meant for.

        With a blank name, that is the main container. If the pod has others, the image must then be
        of the main container's repository, unless the pod's annotation names that container.
        """
        pod, found = read_pod(self.template), self.container(name)
        if image and not name and len(pod.containers) > 1 and found.name != pod.default_container:
            images = [each.image or "" for each in pod.containers]
            if found.image not in of_same_repository(image, images):
                listed = ", ".join(f"{each.name} ({each.image})" for each in pod.containers)
                raise NothingRan(
                    f"container: say which one {image} is for. It is of another repository than "
                    f"the image of {found.name}, the main container of {self.workload.id}, which "
                    f"has: {listed}. Or name the app in the annotation {DEFAULT_CONTAINER}."
                )
        return found


def labels_of(manifest: Json) -> Labels:
    return (manifest.get("metadata") or {}).get("labels") or {}


def selector_text(given: Json) -> str:
    terms = [f"{key}={value}" for key, value in (given.get("matchLabels") or {}).items()]
    terms += (
        _OPERATORS[each["operator"]].format(each["key"], ",".join(each.get("values") or ()))
        for each in given.get("matchExpressions") or ()
    )
    return ",".join(terms)


def matches(selector: str, value_of: Callable[[str], str | None]) -> bool:
    """Apply a label or field selector. The server has accepted it, so it is well formed."""
    for negation, key, operator, text in _TERM.findall(selector):
        value, values = value_of(key), [each.strip("( )") for each in text.split(",")]
        if operator in ("<", ">"):
            difference = int(value) - int(text) if value and value.isdecimal() else 0
            holds = difference < 0 if operator == "<" else difference > 0
        elif operator:
            holds = (value in values) != (operator in ("!=", "notin"))
        else:
            holds = (value is not None) != bool(negation)
        if not holds:
            return False
    return True


def current_revision(controller: Controller) -> str:
    """The value of the revision label that the newest pods have, or will have."""
    if revision := controller.has_seen_its_spec and _read(controller):
        return revision
    raise NotYet(f"{controller.workload.id} to start its newest revision")


def _read(controller: Controller) -> str | None:
    kind = controller.workload.traits
    if kind.revision_field:
        return controller.status.get(kind.revision_field)
    if kind.hash_label:
        return _of_deployment(controller)
    if kind.revisions_in:
        newest = max(controller.revisions, key=number_of, default={})
        return labels_of(newest).get("controller-revision-hash")
    return _template_fingerprint(controller.template, {})


def revision_names(controller: Controller) -> list[str]:
    """The names under which the current revision may be on record. Only a CronJob has two."""
    names = [current_revision(controller)]
    if controller.workload.traits.runs_jobs:
        # Up to Kubernetes 1.33, the server put this null into each metadata, which gave the same
        # template another fingerprint.
        names.append(_template_fingerprint(controller.template, {"creationTimestamp": None}))
    return names


def _template_fingerprint(template: Json, in_metadata: Json) -> str:
    def respelt(part: Json) -> Json:
        given = {key: value for key, value in part.items() if value is not None}
        if isinstance(given.get("metadata"), dict):
            given["metadata"] |= in_metadata
        return given

    plain = json.loads(json.dumps(template), object_hook=respelt)
    return fingerprint(json.dumps(plain, sort_keys=True), length=10)


def _of_deployment(deployment: Controller) -> str | None:
    # A Deployment that is paused, or has the strategy Recreate, keeps its old revision number for a
    # while after a change. So the ReplicaSet must have the same template as well as the same
    # number.
    for replica_set in deployment.revisions:
        is_numbered_alike = number_of(replica_set) == number_of(deployment.manifest)
        if is_numbered_alike and are_alike(replica_set["spec"]["template"], deployment.template):
            return labels_of(replica_set).get(HASH)
    if deployment.spec.get("paused"):
        raise NothingRan(
            f"{deployment.workload.id} is paused with a changed template, so it has no current "
            "revision. Resume it with kubectl rollout resume, or put its template back."
        )
    return None


def number_of(revision: Json) -> int:
    """The number of a ControllerRevision or a ReplicaSet. It counts up, also in a rollback."""
    annotations = revision["metadata"].get("annotations") or {}
    return revision.get("revision") or whole_number(annotations.get(NUMBER))


def are_alike(first: Json, second: Json) -> bool:
    """Compare pod templates as a controller does: by meaning, and not as text."""
    return _meaning(without_hash(first)) == _meaning(without_hash(second))


def without_hash(template: Json) -> Json:
    labels = {key: value for key, value in labels_of(template).items() if key != HASH}
    return {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}


def _meaning(part: object, is_quantity: bool = False) -> object:
    if isinstance(part, dict):
        return {
            key: _meaning(value, is_quantity or key in _QUANTITIES)
            for key, value in part.items()
            if value not in (None, [])
        }
    if isinstance(part, list):
        return [_meaning(each) for each in part]
    if is_quantity and (match := re.fullmatch(QUANTITY, str(part))):
        return Decimal(match[1]) * _FACTORS[match[2] or ""]
    return part
