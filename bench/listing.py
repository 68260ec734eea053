"""The node source, beside the official plugin's method and the last release."""

import base64
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import fleet
from .apiserver import ApiServer, api_server
from .measure import (
    ROOT,
    SOURCE,
    Program,
    figure,
    in_turns,
    last_release,
    protobuf_hidden,
    python,
    verdict,
)
from .records import with_tasks
from .replay import Page, as_one_workload, record, replaying

PAGED = "/api/v1/pods?limit=500 protobuf gzip"


def lists() -> Iterator[bool]:
    with last_release() as release:
        with api_server() as server, protobuf_hidden() as json_only:
            yield from _against_baseline(server, release / SOURCE.name, json_only)
            pages = record(server)
        as_json, as_protobuf = (sum(map(len, each)) / 10_000 for each in zip(*pages, strict=True))
        print(f"\nA pod takes {as_json:.0f} bytes as JSON, and {as_protobuf:.0f} as protobuf.")
        yield from _at_scale(pages)


def _against_baseline(
    server: ApiServer, release: Path, json_only: dict[str, str]
) -> Iterator[bool]:
    url, token, ca_file, kubeconfig = server
    settings = {"RD_CONFIG_CONFIG_FILE": kubeconfig, "RD_CONFIG_PROJECT": "bench"}
    defaults = {
        "default settings": python(SOURCE, **settings),
        "release": python(release, **settings),
        "baseline": python(ROOT / "bench/baseline.py", **settings),
    }
    others = {
        "from_cache": python(SOURCE, "--from-cache", **settings),
        "no protobuf": python(SOURCE, **settings, **json_only),
        "only the download": python(ROOT / "bench/download.py", url, token, ca_file, PAGED),
    }
    for start, count in ((0, 100), (100, 10_000)):
        fleet.load(url, token, ca_file, fleet.fleet(count - start, start=start))
        ours, released, baseline = in_turns(f"{count:,} pods", defaults).values()
        yield verdict("share of the release's time", ours.seconds / released.seconds, 1.1)
    figure("times the baseline's speed, for a goal of 5", baseline.seconds / ours.seconds)
    yield verdict("share of the baseline's memory", ours.megabytes / baseline.megabytes, 1 / 8)
    in_turns("10,000 pods in other ways", others)
    yield from with_tasks(server, defaults["default settings"])


def _at_scale(pages: list[Page]) -> Iterator[bool]:
    with (
        replaying(pages, 1) as few,
        replaying(pages, 15) as many,
        replaying([Page(page.json) for page in pages], 1) as few_as_json,
        replaying([as_one_workload(page) for page in pages], 15) as one_workload,
        tempfile.TemporaryDirectory() as folder,
    ):

        def listing(url: str, *flags: str) -> Program:
            (path := Path(folder, url.rpartition(":")[2])).write_text(_kubeconfig(url, 1))
            return python(SOURCE, "--config-file", path, *flags)

        programs = {
            "10,000": listing(few),
            "150,000": listing(many),
            "150,000 with one name": listing(many, "--nodename-format", "same"),
        }
        usual, large, named = in_turns("Replayed pods", programs).values()
        yield verdict("time for each pod", large.seconds / 15 / usual.seconds, 1.3)
        yield verdict("memory for each pod", large.megabytes / 15 / usual.megabytes, 1.3)
        yield verdict("one name, against the usual", named.seconds / large.seconds, 1.5)

        programs = {
            "150,000 in one workload": listing(one_workload),
            "10,000": listing(few_as_json),
        }
        lumped, usual = in_turns("Replayed as JSON", programs, 4).values()
        yield verdict("one workload, time for each pod", lumped.seconds / 15 / usual.seconds, 1.3)


def contexts() -> Iterator[bool]:
    """Each context has a server of its own with five pods, and certificates of a usual size."""
    page = Page(json.dumps(fleet.fleet(5)).encode())
    with (
        last_release() as release,
        replaying([page], 1) as url,
        tempfile.TemporaryDirectory() as folder,
    ):
        programs = {}
        for count in (25, 200):
            (path := Path(folder, str(count))).write_text(_kubeconfig(url, count))
            flags = ("--config-file", str(path), "--contexts", "*")
            programs[f"{count}"] = python(SOURCE, *flags)
            programs[f"{count}, release"] = python(release / SOURCE.name, *flags)
        costs = in_turns("Contexts", programs)
    yield verdict(
        "time per context, 200 against 25", costs["200"].seconds / 8 / costs["25"].seconds, 1
    )


def _kubeconfig(url: str, count: int) -> str:
    names, data = [f"c{n}" for n in range(count)], base64.b64encode(bytes(1100)).decode()
    lines = [
        "current-context: c0",
        "contexts:",
        *(f"- {{name: {n}, context: {{cluster: {n}, user: {n}}}}}" for n in names),
    ]
    lines += ["users:", *(f"- {{name: {n}, user: {{token: t}}}}" for n in names), "clusters:"]
    lines += (
        f"- {{name: {n}, cluster: {{server: '{url}/{n}', certificate-authority-data: {data}}}}}"
        for n in names
    )
    return "\n".join(lines)
