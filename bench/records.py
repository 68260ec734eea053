"""status and include_tasks, over Leases that are full."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from contents.kube.pod import read_pod
from contents.record.decision import Execution, Work
from contents.record.format import HISTORY, OWNER, LeaseId, encode
from contents.record.history import History, Run
from contents.record.search import PAGE_SIZE
from contents.record.turns import stamped
from contents.step.outcome import Result
from contents.workload import Workload, workload_of

from . import fleet
from .apiserver import ApiServer, api_server
from .measure import ROOT, SOURCE, Program, in_turns, python, verdict

LEASES = f"/apis/coordination.k8s.io/v1/leases?labelSelector={OWNER}&limit={PAGE_SIZE}"
DEPLOYMENTS = "/apis/apps/v1/deployments?limit=500"


def status() -> Iterator[bool]:
    with api_server() as server:
        server.create("/api/v1/namespaces", {"metadata": {"name": "prod"}})
        _load(server, [Workload("prod", "Deployment", f"web-{n}") for n in range(1000)])
        account = ("--url", server.url, "--token", server.token, "--ssl-ca-cert", server.ca_file)
        ours = python(SOURCE, "status", "--check", *account)
        download = partial(python, ROOT / "bench/download.py", *server[:3])
        programs = {
            "status": ours,
            "the same requests": download(f"{LEASES} protobuf gzip", f"{DEPLOYMENTS} json gzip"),
            "as plain JSON": download(f"{LEASES} json identity", f"{DEPLOYMENTS} json identity"),
        }
        cost, floor, _ = in_turns("1,000 workloads with 200 runs each", programs, 9).values()
        log = subprocess.run([*ours.words, "--debug"], capture_output=True, text=True).stderr
    yield verdict("times the download", cost.seconds / floor.seconds, 2)
    yield verdict("MB", cost.megabytes, 150)
    yield verdict("requests, for 20 pages of Leases and 2 of Deployments", log.count("GET "), 22)


def with_tasks(server: ApiServer, source: Program) -> Iterator[bool]:
    """The server has the 10,000 pods of the fleet."""
    workloads = dict.fromkeys(workload_of(read_pod(pod)) for pod in fleet.fleet(10_000))
    _load(server, [each for each in workloads if each.kind == "Deployment"][:100])
    programs = {
        "without": source,
        "with": source._replace(words=[*source.words, "--include-tasks"]),
    }
    without, cost = in_turns("include_tasks, with 100 records", programs, 9).values()
    yield verdict("against the time without", cost.seconds / without.seconds, 1.25)


def _load(server: ApiServer, workloads: list[Workload]) -> None:
    def load(workload: Workload) -> None:
        namespace, _, name = workload
        pod = {"containers": [{"name": "app", "image": "registry.example/shop:199"}]}
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        deployment = {"metadata": {"name": name}, "spec": spec}
        server.create(f"/apis/apps/v1/namespaces/{namespace}/deployments", deployment)
        lease = LeaseId(namespace, "migrate", workload.id)
        metadata = {"name": lease.lease_name, "labels": {OWNER: lease.owner_label}}
        metadata["annotations"] = {HISTORY: encode(_history(workload))[1]}
        server.create(
            f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases", {"metadata": metadata}
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(load, workloads))


def _history(workload: Workload) -> History:
    runs = []
    for number in range(200):
        who = f"{number} https://rundeck.example"
        execution = Execution(
            who, who, "deploy", f"https://rundeck.example/execution/show/{number}"
        )
        run = replace(
            Work.for_image("migrate", f"registry.example/shop:{number}").as_a(Run),
            workload=workload.id,
            pod=f"{workload.name}-7759db9465-bx8cb",
            container="app",
            revision="7759db9465",
        )
        runs.append(stamped(run, execution).ended(Result.of_exit_code(0, seconds=3)))
    return History("migrate", lines=runs)
