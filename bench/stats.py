"""Measure `cowork stats` over a long history, and optionally another tool's, in one run."""

import argparse
import json
import random
import shlex
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from measuring import DIST_BUILD, compare, measure, resident_mb, scratch_environment

SCENARIOS = 50
FORMATS = ("text", "json")


def write_history(runs_root: Path, count: int) -> None:
    runs_root.mkdir(parents=True)
    dice, first = random.Random(1), datetime(2026, 1, 1, tzinfo=UTC)
    with (runs_root / "index.jsonl").open("w", encoding="utf-8") as index:
        for serial in range(count):
            scenario, run_id = f"scenario-{dice.randrange(SCENARIOS)}", f"local_{serial:x}"
            row = {
                "v": 1,
                "ts": f"{first + timedelta(minutes=serial):%Y-%m-%dT%H:%M:%S}.000Z",
                "command": "run",
                "scenario": scenario,
                "slug": scenario,
                "runId": run_id,
                "fidelity": "container",
                "effectiveFidelity": "container",
                "baseline": "1.46388.4",
                "result": "success",
                "pass": dice.random() < 0.9,
                "signals": [],
                "costUsd": round(dice.uniform(0.01, 2), 6),
                "tokens": dice.randrange(1_000, 90_000),
                "turns": dice.randrange(1, 30),
                "durationMs": dice.randrange(2_000, 400_000),
                "partial": False,
                "nonDeterministic": False,
                "outDir": str(runs_root / scenario / run_id),
                "git": {"branch": "main", "sha": f"{dice.getrandbits(160):040x}"},
            }
            print(json.dumps(row, separators=(",", ":")), file=index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cowork", type=Path, default=DIST_BUILD)
    parser.add_argument("--other", metavar="COMMAND", help="such as: cowork-harness")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=11)
    args = parser.parse_args()
    cowork = [str(args.cowork.resolve())]
    tools = [cowork, *([shlex.split(args.other)] if args.other else [])]
    with tempfile.TemporaryDirectory() as scratch:
        project, environment = Path(scratch) / "project", scratch_environment(Path(scratch))
        project.mkdir()
        write_history(Path(scratch) / ".cowork-harness/runs", args.runs)

        def ask(*command: str) -> bytes:
            return subprocess.check_output([*command, "--output-format", "json"], cwd=project, env=environment)

        try:
            print(f"the first call, which indexes: {measure([*cowork, 'stats'], project, environment).seconds:.2f} s")
            for tool in tools:
                counted = sum(group["runs"] for group in json.loads(ask(*tool, "stats"))["stats"])
                if counted != args.runs:
                    raise SystemExit(f"{shlex.join(tool)} counted {counted} runs")
            ours, *others = compare([[*tool, "stats"] for tool in tools], project, args.repeats)
            daemon_mb = resident_mb(json.loads(ask(*cowork, "daemon", "status"))["pid"])
            list_runs = [*cowork, "stats", "--runs", "--output-format"]
            listings = [measure([*list_runs, name], project, environment) for name in FORMATS]
            listed_mb = resident_mb(json.loads(ask(*cowork, "daemon", "status"))["pid"])
        finally:
            ask(*cowork, "daemon", "stop")
        print(f"later calls: {ours.seconds * 1000:.0f} ms; the daemon then holds {daemon_mb:.1f} MB")
        for name, listing in zip(FORMATS, listings, strict=True):
            print(f"--runs as {name}: {listing.seconds:.2f} s, and {listing.peak_mib:.0f} MiB in the client")
        print(f"the daemon then holds {listed_mb:.1f} MB")
        for other in others:
            ratio = other.seconds / ours.seconds
            print(f"  the other tool: {other.seconds * 1000:.0f} ms ({ratio:.1f}x), {other.peak_mib:.0f} MiB")


if __name__ == "__main__":
    main()
