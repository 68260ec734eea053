"""Run programs in turns, and give the median time and peak memory of each."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "contents/pods-resource-model.py"
# A child's peak memory starts at its parent's size, so a small process does the measuring.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def in_turns(
    title: str, programs: Mapping[str, list[str | Path]], rounds: int, environment: dict[str, str]
) -> dict[str, Cost]:
    samples: dict[str, list[Cost]] = {name: [] for name in programs}
    for _ in range(rounds):
        for name, program in programs.items():
            timed = [sys.executable, "-c", STOPWATCH, sys.executable, *program]
            done = subprocess.run(timed, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{name} failed:\n{done.stderr}")
            samples[name].append(Cost(*map(float, done.stdout.split())))
    costs = {name: Cost(*map(median, zip(*each, strict=True))) for name, each in samples.items()}
    print(f"\n{title}, medians of {rounds}")
    for name, cost in costs.items():
        print(f"  {name:<24}{cost.seconds:7.2f} s {cost.megabytes:6.0f} MB", flush=True)
    return costs


def verdict(what: str, value: float, limit: float) -> bool:
    met = value <= limit
    print(f"  {what}: {value:.2f}, at most {limit:.3g}: {'met' if met else 'MISSED'}", flush=True)
    return met
