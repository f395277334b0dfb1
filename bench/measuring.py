"""What the benchmarks share: a scratch user, and whole commands timed in turns."""

import os
import shlex
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
DIST_BUILD = REPOSITORY / "target/dist/cowork"


@dataclass
class Sample:
    seconds: float
    peak_mib: float


def scratch_environment(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "PATH": os.environ["PATH"]}


def measure(command: list[str], project: Path, environment: dict[str, str]) -> Sample:
    began = time.perf_counter()
    child = subprocess.Popen(
        command, cwd=project, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - began
    if status != 0:
        sys.exit(f"{shlex.join(command)} did not pass, so its time would mean nothing")
    return Sample(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def compare(commands: list[list[str]], project: Path, repeats: int) -> list[Sample]:
    """The commands take turns, after one round to warm the caches. Each gets its medians."""
    environment = scratch_environment(project.parent)
    rounds = [[measure(command, project, environment) for command in commands] for _ in range(repeats + 1)][1:]
    return [
        Sample(statistics.median(s.seconds for s in samples), statistics.median(s.peak_mib for s in samples))
        for samples in zip(*rounds, strict=True)
    ]


def resident_mb(pid: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024 / 1e6
