"""Measure what `coworkd` adds to the bare agent, in a run, a suite, a save and a delete, and its memory."""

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
PASSED_ON = ("DOCKER_HOST", "COWORK_AGENT_IMAGE", "KUBECONFIG", "COWORK_KUBERNETES_")
SCENARIO = {
    "prompt": "Write two files.",
    "assert": [{"transcript_contains": loopback_model.LAST_WORDS}, {"tool_result_contains": "second.txt"}],
}
SCRIPTED = [*({"bash": command} for command in loopback_model.COMMANDS), loopback_model.LAST_WORDS]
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
    scenario: dict[str, Any]
    rounds: int | None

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
            **{name: os.environ[name] for name in os.environ if name.startswith(PASSED_ON)},
            **model,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "COWORK_SANDBOX": args.sandbox,
            "COWORK_AGENT_BINARY": str(args.agent.resolve()),
            "COWORK_HARNESS_MODEL": loopback_model.MODEL,
        }
        scenario = {**SCENARIO, "fidelity": args.fidelity, "session": {}}
        if args.folder:
            (home / "notes").mkdir()
            for serial in range(20):
                (home / f"notes/{serial}.md").write_text("A note.\n" * 500, encoding="utf-8")
            scenario |= {"session": {"folders": [{"from": str(home / "notes")}]}, "allow_host_writes": True}
        projects = [home / f"project-{n}" for n in range(PROJECTS)]
        bench = Bench(str(args.cowork.resolve()), environment, projects, scenario, args.rounds)
        for project in bench.projects:
            project.mkdir()
            (project / "test.yaml").write_text(json.dumps(scenario), encoding="utf-8")
        plan = bench.ask("run", "test.yaml", "--dry-run")["plans"][0]
        bench.ask("daemon", "start")
        try:
            yield bench, BareAgent(args.agent.resolve(), plan, model, home, servers={})
        finally:
            bench.ask("daemon", "stop", "--force")


def medians(rounds: list[list[float]]) -> tuple[float, float, str]:
    """Ours, theirs, and the ratio. That is taken within each round, since a machine's speed drifts between them."""
    ours, theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
    low, middle, high = statistics.quantiles([ours / theirs for ours, theirs in rounds], n=4)
    return ours, theirs, f"{middle:.2f}x its time (quartiles {low:.2f}, {high:.2f}), at {1 / middle:.0%} of its speed"


def with_tools(bench: Bench, bare: BareAgent) -> BareAgent:
    """The run that this makes also warms the pool."""
    servers = recorded_servers(Path(bench.ask("run", "test.yaml")["results"][0]["outDir"]))
    bench.settle()
    return replace(bare, servers=servers)


def warm(bench: Bench, bare: BareAgent) -> None:
    agent, rounds = with_tools(bench, bare), []
    for _ in range(bench.rounds or 41):
        ours = bench.run(bench.projects[0])
        bench.settle()
        rounds.append([ours, agent.run()])
        time.sleep(0.2)
    ours, theirs, ratio = medians(rounds)
    print(f"a warm run: {ours * 1000:.0f} ms, with {bench.ask('daemon', 'status')['pool']['hits']} hits")
    print(f"the agent with Cowork's tools: {theirs * 1000:.0f} ms; we take {ratio}")


def pod(bench: Bench, _: BareAgent) -> None:
    """A warm run in a pod, in turns with a warm native one."""

    def timed(sandbox: str) -> float:
        seconds = bench.run(bench.projects[0], "--sandbox", sandbox)
        bench.settle()
        # The kubelet takes longer to clear a pod away than the daemon takes to ask for that.
        time.sleep(2)
        return seconds

    rounds = [[timed("kubernetes"), timed("native")] for _ in range((bench.rounds or 21) + 1)][1:]
    ours, theirs, ratio = medians(rounds)
    print(
        f"a warm run in a pod: {ours * 1000:.0f} ms, with {bench.ask('daemon', 'status')['pool']['hits']} hits in all"
    )
    print(f"a warm native run: {theirs * 1000:.0f} ms; the pod takes {ratio}")


def watch(bench: Bench, bare: BareAgent) -> None:
    """The last of the shell calls runs a skill's script, and the clock starts as that is saved."""
    project, rounds, name = bench.projects[0], [], "the agent alone"
    if bare.plan["fidelity"] == "hostloop":
        # There it has no shell of its own.
        bare, name = with_tools(bench, bare), "the agent with Cowork's tools"
    script = project / "lister/list.sh"
    script.parent.mkdir()
    script.write_text("ls\n", encoding="utf-8")
    (project / "lister/SKILL.md").write_text("---\nname: lister\ndescription: Lists.\n---\n", encoding="utf-8")
    turns = [*SCRIPTED[:-2], {"bash": "sh mnt/.claude/skills/lister/list.sh"}, SCRIPTED[-1]]
    session = {**bench.scenario["session"], "skills": {"local": ["lister"]}}
    scenario = {**bench.scenario, "session": session, "model_script": turns}
    (project / "watched.yaml").write_text(json.dumps(scenario), encoding="utf-8")
    command = [bench.cowork, "watch", "watched.yaml", "--output-format", "json"]
    with subprocess.Popen(
        command, cwd=project, env=bench.environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as watcher:
        assert watcher.stdout
        watcher.stdout.readline()
        for serial in range(bench.rounds or 21):
            while not bench.ask("daemon", "status")["standby"]["ready"]:
                time.sleep(0.2)
            bench.settle()
            theirs, began = bare.run(), time.perf_counter()
            script.write_text(f"ls; echo edit {serial}.\n", encoding="utf-8")
            verdict = json.loads(watcher.stdout.readline())
            rounds.append([time.perf_counter() - began, theirs])
            if not verdict["ok"] or f"edit {serial}." not in verdict["results"][0]["toolResults"][-1]["text"]:
                watcher.kill()
                raise SystemExit("the run did not pass with the new script, so its time would mean nothing")
        watcher.kill()
    ours, theirs, ratio = medians(rounds)
    print(f"a save to its verdict: {ours * 1000:.0f} ms, with {bench.ask('daemon', 'status')['standby']['hits']} hits")
    print(f"{name}: {theirs * 1000:.0f} ms; we take {ratio}")


def suite(bench: Bench, bare: BareAgent) -> None:
    agent, project, tests, rounds = with_tools(bench, bare), bench.projects[0], 12, []
    (project / "suite").mkdir()
    for serial in range(tests):
        scenario = {**bench.scenario, "model_script": SCRIPTED}
        (project / f"suite/{serial}.yaml").write_text(json.dumps(scenario), encoding="utf-8")

    for _ in range(bench.rounds or 9):
        ours = measure([bench.cowork, "run", "suite"], project, bench.environment).seconds
        bench.settle()
        began = time.perf_counter()
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(lambda _: agent.run(), range(tests)))
        rounds.append([ours, time.perf_counter() - began])
    ours, theirs, ratio = medians(rounds)
    print(f"{tests} scripted tests, with no flags: {ours:.1f} s")
    print(f"the agent with Cowork's tools, one on each core: {theirs:.1f} s; we take {ratio}")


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
    workloads = {workload.__name__: workload for workload in (warm, pod, watch, suite, memory, deletes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("--agent", type=Path, required=True, help="the path that `cowork agent fetch` prints")
    parser.add_argument("--sandbox", choices=["native", "docker"], default="native")
    parser.add_argument("--fidelity", choices=["container", "cowork"], default="container")
    parser.add_argument("--folder", action="store_true", help="connect a folder of 20 notes")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--cowork", type=Path, default=DIST_BUILD)
    args = parser.parse_args()
    with prepared(args) as (bench, bare):
        workloads[args.workload](bench, bare)


if __name__ == "__main__":
    main()
