"""Run programs in turns, and give the median time and peak memory of each."""

import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle, islice, permutations
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "contents/pods-resource-model.py"
RELEASE = "4c56453"  # 2.0.0
# A child's peak memory starts at its parent's size, so a small process does the measuring.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Program(NamedTuple):
    words: list[str | Path]
    environment: dict[str, str]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


@contextmanager
def last_release() -> Iterator[Path]:
    """The contents folder of the release that this checkout is held against."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "contents"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder, "contents")


@contextmanager
def protobuf_hidden() -> Iterator[dict[str, str]]:
    """An environment in which the protobuf package cannot be imported, as if not installed."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "google.py").touch()
        yield {"PYTHONPATH": folder}


def python(*arguments: str | Path, **environment: str) -> Program:
    return Program([sys.executable, *arguments], environment)


def in_turns(title: str, programs: Mapping[str, Program], rounds: int = 12) -> dict[str, Cost]:
    """Twelve rounds run three programs twice in every order."""
    samples: dict[str, list[Cost]] = {name: [] for name in programs}
    # In a fixed order, one program would always meet the server as it clears up after another.
    orders = list(permutations(programs))
    random.Random(1).shuffle(orders)
    for order in islice(cycle(orders), rounds):
        for name in order:
            words, environment = programs[name]
            timed = [sys.executable, "-c", STOPWATCH, *words]
            done = subprocess.run(timed, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{name} failed:\n{done.stderr}")
            samples[name].append(Cost(*map(float, done.stdout.split())))
    costs = {name: Cost(*map(median, zip(*each, strict=True))) for name, each in samples.items()}
    print(f"\n{title}, medians of {rounds}")
    for name, cost in costs.items():
        print(f"  {name:<28}{cost.seconds:7.2f} s {cost.megabytes:7.1f} MB", flush=True)
    return costs


def figure(what: str, value: float) -> None:
    """Report a figure that has no target."""
    print(f"  {what}: {value:.3f}", flush=True)


def verdict(what: str, value: float, target: float) -> bool:
    word = "met" if value <= target else "MISSED"
    print(f"  {what}: {value:.3f}, for a target of {target:.3g}: {word}", flush=True)
    return value <= target
