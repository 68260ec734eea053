"""The node source, beside the official plugin's method and the first release."""

import base64
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import fleet
from .apiserver import ApiServer, api_server
from .measure import ROOT, SOURCE, first_release, in_turns, protobuf_hidden, python, verdict
from .replay import Page, as_one_workload, record, replaying


def lists() -> Iterator[bool]:
    with first_release() as release:
        with api_server() as server, protobuf_hidden() as json_only:
            yield from _against_baseline(server, release / SOURCE.name, json_only)
            pages = record(server)
        as_json, as_protobuf = (sum(map(len, each)) / 10_000 for each in zip(*pages, strict=True))
        print(f"\nA pod takes {as_json:.0f} bytes as JSON, and {as_protobuf:.0f} as protobuf.")
        yield from _at_scale(pages, release / SOURCE.name)


def _against_baseline(
    server: ApiServer, release: Path, json_only: dict[str, str]
) -> Iterator[bool]:
    url, token, ca_file, kubeconfig = server
    settings = {"RD_CONFIG_CONFIG_FILE": kubeconfig, "RD_CONFIG_PROJECT": "bench"}
    programs = {
        "ours": python(SOURCE, **settings),
        "ours, with JSON": python(SOURCE, **settings, **json_only),
        "release": python(release, **settings),
        "baseline": python(ROOT / "bench/baseline.py", **settings),
        "bare protobuf download": python(ROOT / "bench/download.py", url, token, ca_file),
    }
    fleet.load(url, token, ca_file, fleet.fleet(100))
    ours, _, released, *_ = in_turns("100 pods", programs, 9).values()
    yield verdict("share of the release's time", ours.seconds / released.seconds, 1)
    yield verdict("share of the release's memory", ours.megabytes / released.megabytes, 1)

    fleet.load(url, token, ca_file, fleet.fleet(9_900, start=100))
    ours, plain, released, baseline, floor = in_turns("10,000 pods", programs, 9).values()
    yield verdict("share of the baseline's time", ours.seconds / baseline.seconds, 1 / 3)
    yield verdict("share of the baseline's memory", ours.megabytes / baseline.megabytes, 1 / 5)
    yield verdict("with JSON, share of the release's time", plain.seconds / released.seconds, 1)
    print(f"  times the bare download: {ours.seconds / floor.seconds:.2f}")


def _at_scale(pages: list[Page], release: Path) -> Iterator[bool]:
    with (
        replaying(pages, 15) as url,
        replaying([Page(page.json) for page in pages], 1) as few,
        replaying([as_one_workload(page) for page in pages], 15) as one_workload,
    ):
        by_token = ("--token", "t", "--url")
        programs = {
            "ours": python(SOURCE, *by_token, url),
            "release": python(release, *by_token, url),
        }
        ours, released = in_turns("150,000 replayed pods", programs, 3).values()
        yield verdict("share of the release's time", ours.seconds / released.seconds, 1 / 2)
        yield verdict("MB", ours.megabytes, 600)

        programs = {
            "one name": python(SOURCE, *by_token, url, "--nodename-format", "same"),
            "one workload, JSON": python(SOURCE, *by_token, one_workload),
            "10,000 as usual, JSON": python(SOURCE, *by_token, few),
        }
        named, lumped, usual = in_turns("Awkward shapes of 150,000", programs, 1).values()
        yield verdict("one name, against the usual", named.seconds / ours.seconds, 1.5)
        yield verdict("one workload, per pod", lumped.seconds / 15 / usual.seconds, 1.3)


def contexts() -> Iterator[bool]:
    """Each context has a server of its own with five pods, and certificates of a usual size."""
    page = Page(json.dumps(fleet.fleet(5)).encode())
    with (
        first_release() as release,
        replaying([page], 1) as url,
        tempfile.TemporaryDirectory() as folder,
    ):
        programs = {}
        for count in (25, 200):
            (path := Path(folder, str(count))).write_text(_kubeconfig(url, count))
            flags = ("--config-file", str(path), "--contexts", "*")
            programs[f"{count}"] = python(SOURCE, *flags)
            programs[f"{count}, release"] = python(release / SOURCE.name, *flags)
        costs = in_turns("Contexts", programs, 1)
    yield verdict(
        "time per context, 200 against 25", costs["200"].seconds / 8 / costs["25"].seconds, 1
    )


def _kubeconfig(url: str, count: int) -> str:
    names, data = [f"c{n}" for n in range(count)], base64.b64encode(bytes(1100)).decode()
    lines = [
        "contexts:",
        *(f"- {{name: {n}, context: {{cluster: {n}, user: {n}}}}}" for n in names),
    ]
    lines += ["users:", *(f"- {{name: {n}, user: {{token: t}}}}" for n in names), "clusters:"]
    lines += (
        f"- {{name: {n}, cluster: {{server: '{url}/{n}', certificate-authority-data: {data}}}}}"
        for n in names
    )
    return "\n".join(lines)
