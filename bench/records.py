"""status and include_tasks, over Leases that are full."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from contents.record.decision import Execution, Work
from contents.record.execution import stamped
from contents.record.format import HISTORY, OWNER, encode, leases_of
from contents.record.history import Run
from contents.record.lock import Record
from contents.record.search import PAGE_SIZE
from contents.record.which_lock import LOCK_LABEL, TASK_LABEL
from contents.step.outcome import Result
from contents.text import Json
from contents.workloads.pod import HASH, read_pod
from contents.workloads.workload import PodContainer, containers_named, workload_of

from . import fleet
from .apiserver import ApiServer, api_server
from .measure import ROOT, SOURCE, Program, in_turns, python, verdict

LEASES = f"/apis/coordination.k8s.io/v1/leases?labelSelector={OWNER}&limit={PAGE_SIZE}"
LABELLED = f"limit=500&labelSelector={TASK_LABEL}"
# A cluster with no Argo Rollouts answers one more request with 404.
REQUESTS = [
    f"{LEASES} protobuf gzip",
    *(
        f"/apis/apps/v1/{kind}s?{LABELLED} json gzip"
        for kind in ("deployment", "statefulset", "daemonset")
    ),
    f"/apis/batch/v1/cronjobs?{LABELLED} json gzip",
    "/api/v1/pods?limit=500 protobuf gzip",
]
UNLABELLED = "/apis/apps/v1/deployments?limit=500 json gzip"


def status() -> Iterator[bool]:
    yield from _status("in one namespace, with no labels", 1, is_labelled=False)
    yield from _status("in 100 namespaces, each with its own lock", 100, is_labelled=True)


def _status(title: str, namespaces: int, *, is_labelled: bool) -> Iterator[bool]:
    pods = [_pod(f"env-{number % namespaces}", number) for number in range(1000)]
    with api_server() as server:
        fleet.load(*server[:3], pods)
        _load(server, pods, is_labelled=is_labelled)
        account = ("--url", server.url, "--token", server.token, "--ssl-ca-cert", server.ca_file)
        ours = python(SOURCE, "status", "--check", *account)
        requests = REQUESTS if is_labelled else [*REQUESTS, UNLABELLED]
        floor = python(ROOT / "bench/download.py", *server[:3], *requests)
        programs = {"status": ours, "the same requests": floor}
        cost, least = in_turns(f"1,000 workloads of 200 runs, {title}", programs).values()
        log = subprocess.run([*ours.words, "--debug"], capture_output=True, text=True).stderr
    yield verdict("times the download", cost.seconds / least.seconds, 2)
    yield verdict("MB", cost.megabytes, 150)
    yield verdict("requests", log.count("GET "), 30)


def _pod(namespace: str, number: int) -> Json:
    pod = fleet.pod(number)
    metadata, revision = pod["metadata"], pod["metadata"]["labels"].setdefault(HASH, "7759db9465")
    metadata |= {"namespace": namespace, "name": f"web-{number}-{revision}-bx8cb"}
    metadata["ownerReferences"][0] |= {"kind": "ReplicaSet", "name": f"web-{number}-{revision}"}
    return pod


def with_tasks(server: ApiServer, source: Program) -> Iterator[bool]:
    """The server has the 10,000 pods of the fleet."""
    by_workload = {workload_of(read_pod(pod)): pod for pod in fleet.fleet(10_000)}
    pods = [pod for workload, pod in by_workload.items() if workload.kind == "Deployment"]
    _load(server, pods[:100], is_labelled=True)
    programs = {
        "without": source,
        "with": source._replace(words=[*source.words, "--include-tasks"]),
    }
    without, cost = in_turns("include_tasks, with 100 records", programs).values()
    yield verdict("against the time without", cost.seconds / without.seconds, 1.25)


def _load(server: ApiServer, pods: list[Json], *, is_labelled: bool) -> None:
    """Give each pod a Deployment, and that a full record whose last run was in the pod's image."""

    def load(manifest: Json) -> None:
        [main] = containers_named([read_pod(manifest)], "")
        workload, container = main.workload, main.container
        namespace, _, name = workload
        pod = {"containers": [{"name": container.name, "image": container.image}]}
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        labels = {LOCK_LABEL: name, TASK_LABEL: "migrate"} if is_labelled else {}
        deployment = {"metadata": {"name": name, "labels": labels}, "spec": spec}
        server.create(f"/apis/apps/v1/namespaces/{namespace}/deployments", deployment)
        lease, *_ = leases_of("migrate", workload, "workload", labels.get(LOCK_LABEL, ""))
        history = Record.blank(lease).history._replace(lines=_runs(main))
        metadata = {"name": lease.lease_name, "labels": {OWNER: lease.owner_label}}
        metadata["annotations"] = {HISTORY: encode(history)[1]}
        server.create(
            f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases", {"metadata": metadata}
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(load, pods))


def _runs(main: PodContainer) -> list[Run]:
    runs, last = [], (main.container.image or "", main.container.digest)
    names = (f"registry.example/shop:{number}" for number in range(199))
    images = [(name, f"sha256:{fleet.digest(name, 64)}") for name in names]
    for number, (image, digest) in enumerate([*images, last]):
        who = f"{number} https://rundeck.example"
        execution = Execution(
            who, who, "deploy", f"https://rundeck.example/execution/show/{number}"
        )
        run = replace(
            Work.for_image("migrate", image).as_a(Run),
            workload=main.workload.id,
            pod=main.pod.name,
            container=main.container.name,
            revision="7759db9465",
            digest=digest,
        )
        runs.append(stamped(run, execution).ended(Result.of_exit_code(0, seconds=3)))
    return runs
