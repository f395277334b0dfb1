"""Measure one daemon that drives hundreds of runs at once, against a stand-in cluster. It needs Linux's /proc."""

import argparse
import asyncio
import json
import os
import resource
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopback_model import COMMANDS, LAST_WORDS, MODEL
from measuring import DIST_BUILD, resident_mb, scratch_environment
from stand_in_cluster import Cluster
from stand_in_guest import MEASURE, OUTPUT, Crowd, Guest

LIMIT_MB = 1000
PATIENCE_SECONDS = 600
SCENARIO = {
    "fidelity": "container",
    "prompt": "Write two files.",
    "session": {"skills": {"local": ["../lister"]}},
    "model_script": [*({"bash": command} for command in COMMANDS), LAST_WORDS],
    "assert": [{"transcript_contains": LAST_WORDS}, {"file_exists": f"outputs/{OUTPUT}"}],
}


@dataclass
class Daemon:
    pid: int
    most_threads: int = 0
    most_files: int = 0

    def status(self, name: str) -> int:
        lines = Path(f"/proc/{self.pid}/status").read_text(encoding="utf-8").splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))

    def peak_mb(self) -> float:
        return self.status("VmHWM") * 1024 / 1e6

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text(encoding="utf-8").rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def describe(self) -> str:
        return f"{resident_mb(self.pid):.0f} MB, {self.status('Threads')} threads, {self.open_files()} open files"

    async def follow(self) -> None:
        """The kernel keeps no peak of these."""
        while True:
            self.most_threads = max(self.most_threads, self.status("Threads"))
            self.most_files = max(self.most_files, self.open_files())
            await asyncio.sleep(0.2)


@dataclass
class Bench:
    args: argparse.Namespace
    project: Path
    environment: dict[str, str]
    cluster: Cluster
    crowd: Crowd

    async def ask(self, *args: str) -> Any:
        command = [str(self.args.cowork.resolve()), *args, "--output-format", "json"]
        pipe = asyncio.subprocess.PIPE
        client = await asyncio.create_subprocess_exec(
            *command, cwd=self.project, env=self.environment, stdout=pipe, stderr=pipe
        )
        printed, complaints = await client.communicate()
        if client.returncode != 0:
            raise RuntimeError(f"`{' '.join(args)}` failed:\n{complaints[-3000:].decode()}{printed[-1000:].decode()}")
        return json.loads(printed)

    async def until_all_wait(self, job: "asyncio.Task[Any]") -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.crowd.waiting < self.args.runs:
            if job.done():
                job.result()
            if self.crowd.faults or job.done() or time.monotonic() > deadline:
                raise RuntimeError(f"only {self.crowd.waiting} runs got under way\n{''.join(self.crowd.faults[:1])}")
            await asyncio.sleep(0.05)

    async def require_all_running(self) -> None:
        status = await self.ask("daemon", "status")
        if not status["queue"]["running"] == len(status["activeRuns"]) == self.args.runs:
            raise RuntimeError(f"the daemon has {len(status['activeRuns'])} runs, and says {status['queue']}")

    async def hold(self, daemon: Daemon) -> None:
        await self.require_all_running()
        began, cpu, checks = time.monotonic(), daemon.cpu_seconds(), self.crowd.frames[MEASURE]
        await asyncio.sleep(self.args.hold)
        seconds = time.monotonic() - began
        share, rate = (daemon.cpu_seconds() - cpu) / seconds, (self.crowd.frames[MEASURE] - checks) / seconds
        print(f"held for {seconds:.0f} s: {daemon.describe()}, {share:.0%} of a core, {rate:.0f} limit checks a second")
        await self.require_all_running()

    async def measure(self, daemon: Daemon) -> None:
        runs, began, cpu = self.args.runs, time.monotonic(), daemon.cpu_seconds()
        print(f"idle: {daemon.describe()}")
        job = asyncio.create_task(self.ask("run", "suite", "--sandbox", "kubernetes", "--jobs", str(runs)))
        await self.until_all_wait(job)
        starting = (daemon.cpu_seconds() - cpu) / runs
        print(f"{runs} runs under way after {time.monotonic() - began:.1f} s, at {starting * 1000:.0f} ms of CPU each")
        await self.hold(daemon)

        began, cpu = time.monotonic(), daemon.cpu_seconds()
        self.crowd.released.set()
        report = await asyncio.wait_for(job, PATIENCE_SECONDS)
        ending = (daemon.cpu_seconds() - cpu) / runs
        passed = sum(result["verdict"]["pass"] for result in report["results"])
        # A run that was tried again would have brought one more agent.
        if not passed == self.crowd.waiting == runs or self.crowd.faults:
            raise RuntimeError(f"{passed} passed, with {self.crowd.waiting} agents\n{''.join(self.crowd.faults[:1])}")
        print(f"all passed {time.monotonic() - began:.1f} s after their release, at {ending * 1000:.0f} ms of CPU each")
        print(f"CPU per run: {(starting + ending) * 1000:.0f} ms; a model call: {self.crowd.request_bytes} bytes")
        print(f"peak: {daemon.peak_mb():.0f} MB, {daemon.most_threads} threads, {daemon.most_files} open files")
        print("API calls:", ", ".join(f"{count} {verb}" for verb, count in self.cluster.calls.most_common()))
        if daemon.peak_mb() >= LIMIT_MB:
            raise RuntimeError(f"the daemon passed {LIMIT_MB} MB")


def write_files(home: Path, kubeconfig: dict[str, Any], runs: int) -> None:
    files = {
        "kubeconfig": json.dumps(kubeconfig),
        ".config/cowork/daemon.yaml": json.dumps({"max_pod_runs": runs}),
        "project/lister/SKILL.md": "---\nname: lister\ndescription: Lists.\n---\n",
        # `--repeat` stops at 100.
        **{f"project/suite/test-{serial}.yaml": json.dumps(SCENARIO) for serial in range(runs)},
    }
    for path, text in files.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text, encoding="utf-8")


async def run(args: argparse.Namespace, home: Path) -> None:
    crowd = Crowd()
    cluster = Cluster(lambda stdin, write: Guest(crowd, stdin, write).serve())
    write_files(home, await cluster.start(), args.runs)
    environment = {
        **scratch_environment(home),
        "KUBECONFIG": str(home / "kubeconfig"),
        "COWORK_SANDBOX": "kubernetes",
        "COWORK_AGENT_IMAGE": "stand-in",
        "COWORK_KUBERNETES_ALLOW_UNENFORCED": "1",
        "COWORK_AGENT_BINARY": str(args.agent.resolve()),
        "COWORK_HARNESS_MODEL": MODEL,
    }
    bench = Bench(args, home / "project", environment, cluster, crowd)
    await bench.ask("daemon", "start")
    daemon = Daemon((await bench.ask("daemon", "status"))["pid"])
    following = asyncio.create_task(daemon.follow())
    try:
        await bench.measure(daemon)
    except RuntimeError as failure:
        # Said now, since a daemon in trouble may fail to stop too.
        print(failure, f"the daemon has {daemon.describe()}, after a peak of {daemon.peak_mb():.0f} MB", sep="\n")
        raise RuntimeError("the benchmark failed") from failure
    finally:
        following.cancel()
        await bench.ask("daemon", "stop", "--force")
        # The reaper looks for pods twice after the daemon has gone.
        await asyncio.sleep(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", type=Path, required=True, help="the path that `cowork agent fetch` prints")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--hold", type=float, default=10, help="seconds for which all runs stay under way")
    parser.add_argument("--cowork", type=Path, default=DIST_BUILD)
    args = parser.parse_args()
    # The stand-in has a socket for each run.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            asyncio.run(run(args, Path(scratch)))
        except RuntimeError as failure:
            sys.exit(str(failure))


if __name__ == "__main__":
    main()
