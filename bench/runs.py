"""Measure what `coworkd` adds to the bare agent, in one run, a batch and a delete, and the memory that it holds."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import loopback_model
from bare_agent import BareAgent, recorded_servers
from measuring import DIST_BUILD, measure, resident_mb, scratch_environment

PROJECTS = 4
SCENARIO = {
    "fidelity": "container",
    "prompt": "Write two files.",
    "assert": [{"transcript_contains": loopback_model.LAST_WORDS}, {"tool_result_contains": "second.txt"}],
}
DELETING = """
import os, time
names = [f"file-{serial}" for serial in range(10_000)]
for name in names:
    open(name, "w").close()
began = time.perf_counter()
for name in names:
    os.remove(name)
print((time.perf_counter() - began) / len(names) * 1e6)
"""


@dataclass
class Bench:
    cowork: str
    environment: dict[str, str]
    projects: list[Path]

    def ask(self, *args: str) -> Any:
        command = [self.cowork, *args, "--output-format", "json"]
        done = subprocess.run(command, cwd=self.projects[0], env=self.environment, capture_output=True, check=False)
        if done.returncode != 0:
            raise SystemExit(done.stdout.decode())
        return json.loads(done.stdout)

    def run(self, project: Path, *args: str) -> float:
        return measure([self.cowork, "run", "test.yaml", *args], project, self.environment).seconds

    def batch(self, runs: int) -> float:
        """Every project asks for all its runs at once, and the daemon's limit decides how many go."""
        each, began = str(runs // PROJECTS), time.perf_counter()
        with ThreadPoolExecutor(PROJECTS) as clients:
            list(clients.map(lambda project: self.run(project, "--repeat", each, "--jobs", each), self.projects))
        return time.perf_counter() - began

    def settle(self) -> None:
        """Waits out the refill and the teardown, so that they slow neither side."""
        time.sleep(0.7)
        while any(kind["starting"] for kind in self.ask("daemon", "status")["pool"]["kinds"]):
            time.sleep(0.1)


@contextmanager
def prepared(args: argparse.Namespace) -> Iterator[tuple[Bench, BareAgent]]:
    with tempfile.TemporaryDirectory() as scratch:
        home, model = Path(scratch), loopback_model.start()
        environment = {
            **scratch_environment(home),
            **{name: os.environ[name] for name in ("DOCKER_HOST", "COWORK_AGENT_IMAGE") if name in os.environ},
            **model,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "COWORK_SANDBOX": args.sandbox,
            "COWORK_AGENT_BINARY": str(args.agent.resolve()),
            "COWORK_HARNESS_MODEL": loopback_model.MODEL,
        }
        bench = Bench(str(args.cowork.resolve()), environment, [home / f"project-{n}" for n in range(PROJECTS)])
        for project in bench.projects:
            project.mkdir()
            (project / "test.yaml").write_text(json.dumps(SCENARIO), encoding="utf-8")
        plan = bench.ask("run", "test.yaml", "--dry-run")["plans"][0]
        bench.ask("daemon", "start")
        try:
            yield bench, BareAgent(args.agent.resolve(), plan, model, home, servers={})
        finally:
            bench.ask("daemon", "stop", "--force")


def baselines(bench: Bench, bare: BareAgent) -> dict[str, BareAgent]:
    """The run that this makes also warms the pool."""
    servers = recorded_servers(Path(bench.ask("run", "test.yaml")["results"][0]["outDir"]))
    bench.settle()
    return {"the agent alone": bare, "the agent with Cowork's tools": replace(bare, servers=servers)}


def warm(bench: Bench, bare: BareAgent) -> None:
    agents, rounds = baselines(bench, bare), []
    for _ in range(101):
        ours = bench.run(bench.projects[0])
        bench.settle()
        rounds.append([ours, *(agent.run() for agent in agents.values())])
    ours, *others = (statistics.median(side) for side in zip(*rounds, strict=True))
    hits = bench.ask("daemon", "status")["pool"]["hits"]
    print(f"a warm run: {ours * 1000:.0f} ms, with {hits} hits")
    for name, theirs in zip(agents, others, strict=True):
        print(f"  {name}: {theirs * 1000:.0f} ms; {ours / theirs:.2f}x")


def throughput(bench: Bench, bare: BareAgent) -> None:
    agents, rounds = baselines(bench, bare), []
    batches, runs, limit = 5, 40, bench.ask("daemon", "status")["queue"]["limit"]

    def bare_batch(agent: BareAgent) -> float:
        began = time.perf_counter()
        with ThreadPoolExecutor(limit) as threads:
            list(threads.map(lambda _: agent.run(), range(runs)))
        return time.perf_counter() - began

    # In turns, because a machine's speed drifts by more than the difference in the minutes that 200 runs take.
    for _ in range(batches):
        ours = bench.batch(runs)
        bench.settle()
        rounds.append([ours, *map(bare_batch, agents.values())])
    ours, *others = map(sum, zip(*rounds, strict=True))
    print(f"{batches * runs} runs, {limit} at once: {ours:.1f} s")
    for name, theirs in zip(agents, others, strict=True):
        print(f"  {name}: {theirs:.1f} s; our throughput is {theirs / ours:.0%} of that")


def memory(bench: Bench, _: BareAgent) -> None:
    pid = bench.ask("daemon", "status")["pid"]
    print(f"idle: {resident_mb(pid):.1f} MB")
    for done in range(200, 1001, 200):
        bench.batch(200)
        time.sleep(5)
        print(f"after {done} runs: {resident_mb(pid):.1f} MB", flush=True)


def deletes(bench: Bench, _: BareAgent) -> None:
    """The same program deletes in its scratchpad under the guest's rule, and at `protocol`, where there is none."""
    project, microseconds = bench.projects[0], dict[str, list[float]](container=[], protocol=[])
    (project / "delete.py").write_text(DELETING, encoding="utf-8")
    for tier in [*microseconds] * 5:
        scenario = {
            "fidelity": tier,
            "prompt": "Go.",
            "session": {"uploads": ["delete.py"]},
            "answers": [{"when_tool": "Bash", "decide": "allow"}],
            "model_script": [{"bash": "/usr/bin/python3 {{uploads}}/delete.py"}, "Done."],
        }
        (project / "test.yaml").write_text(json.dumps(scenario), encoding="utf-8")
        microseconds[tier].append(float(bench.ask("run", "test.yaml")["results"][0]["toolResults"][0]["text"]))
    guarded, free = map(statistics.median, microseconds.values())
    print(f"an allowed delete: {guarded:.0f} us; with no rule: {free:.0f} us; {guarded - free:.0f} us more")


def main() -> None:
    workloads = {workload.__name__: workload for workload in (warm, throughput, memory, deletes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("--agent", type=Path, required=True, help="the path that `cowork agent fetch` prints")
    parser.add_argument("--sandbox", choices=["native", "docker"], default="native")
    parser.add_argument("--cowork", type=Path, default=DIST_BUILD)
    args = parser.parse_args()
    with prepared(args) as (bench, bare):
        workloads[args.workload](bench, bare)


if __name__ == "__main__":
    main()
