"""What a run did, and checks on it.

A check whose evidence is missing fails. Each raises `AssertionError` itself, since `python -O` drops `assert`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from _cowork_shared.program import Reply, StrPath, describe


class Result:
    """One run. `data` is its result.json, and is empty if the run was refused, which `error` explains."""

    def __init__(self, data: dict[str, Any], *, ok: bool, stderr: str = "", error: dict[str, Any] | None = None):
        self.data = data
        self.ok = ok
        self.stderr = stderr
        self.error = error

    @classmethod
    def _of(cls, reply: Reply) -> Result:
        envelope = reply.envelope
        data = (envelope.get("results") or [{}])[0]
        return cls(data, ok=envelope["ok"] is True, stderr=reply.stderr, error=envelope.get("error"))

    def __repr__(self) -> str:
        return f"<Result ok={self.ok} result={self.result!r} out_dir={self.out_dir!r}>"

    @property
    def result(self) -> str | None:
        """How the agent ended: `success` or `error`. The verdict is `ok`."""
        return self.data.get("result")

    @property
    def turn(self) -> int | None:
        return self.data.get("turn")

    @property
    def effective_fidelity(self) -> str | None:
        return self.data.get("effectiveFidelity")

    @property
    def non_deterministic(self) -> bool:
        """Whether an answer came from something other than a rule."""
        return bool(self.data.get("nonDeterministic"))

    @property
    def out_dir(self) -> str | None:
        return self.data.get("outDir")

    @property
    def work_dir(self) -> str | None:
        return self.data.get("workDir")

    @property
    def outputs_dir(self) -> str | None:
        return self.data.get("outputsDir")

    @property
    def subagents(self) -> list[dict[str, Any]]:
        """Raises `AssertionError` if they were not recorded, which is not the same as there being none."""
        return list(self._evidence("subagents"))

    @property
    def artifacts(self) -> list[dict[str, Any]]:
        """Raises `AssertionError` if they were not recorded, as in a replay."""
        return list(self._evidence("artifacts"))

    def failed_assertions(self) -> list[dict[str, Any]]:
        """Those of the scenario that did not hold. Raises `AssertionError` if they were never evaluated."""
        self._require_whole_run()
        return [entry for entry in self.data.get("assertions", []) if entry.get("pass") is not True]

    def assert_success(self) -> Result:
        """The agent succeeded, every assertion held, and the verdict is a pass."""
        failed = self.failed_assertions()
        if failed or self.result != "success" or not self.ok:
            reasons = self.data.get("verdict", {}).get("failures") or failed
            lines = [f"- {reason.get('message') or json.dumps(reason)}" for reason in reasons]
            raise self._failure("\n".join([f"the run did not pass (the agent's result is {self.result})", *lines]))
        return self

    def assert_transcript_contains(self, needle: str) -> Result:
        """The main agent said this, in this result's turn."""
        transcript = self._transcript()
        if needle not in transcript:
            raise self._failure(f"the transcript lacks {needle!r}; it ends: {transcript[-500:]!r}")
        return self

    def assert_tool_called(self, name: str) -> Result:
        """The main agent called the tool of exactly this name."""
        counts = self._evidence("toolCounts")
        if not counts.get(name):
            raise self._failure(f"{name!r} was not called; these were: {sorted(counts)}")
        return self

    def assert_subagent_dispatched(self, agent_type: str) -> Result:
        """A sub-agent was dispatched whose type, as resolved or as asked for, contains this text."""
        keys = ("resolvedAgentType", "dispatchAgentType")
        types = {agent[key] for agent in self.subagents for key in keys if agent.get(key)}
        if not any(agent_type in found for found in types):
            raise self._failure(f"no sub-agent's type contains {agent_type!r}; the types were: {sorted(types)}")
        return self

    def assert_dispatch_count_max(self, n: int) -> Result:
        """The run went to its end, with at most `n` sub-agents."""
        self._require_whole_run()
        if len(self.subagents) > n:
            raise self._failure(f"{len(self.subagents)} sub-agent(s) were dispatched, and the limit is {n}")
        return self

    def assert_artifact_json(self, rel_path: StrPath, predicate: Callable[[Any], object]) -> Result:
        """The JSON file at this path under `work_dir`, such as `outputs/report.json`, satisfies `predicate`."""
        root = Path(self._evidence("workDir")).resolve()
        file = (root / rel_path).resolve()
        # The run made these files, and a link among them could lead to any of this machine's.
        if not file.is_relative_to(root):
            raise self._failure(f"{rel_path} leads to {file}, outside {root}")
        if not file.is_file():
            raise self._failure(f"there is no file {rel_path} in {root}")
        try:
            value = json.loads(file.read_bytes())
        except (OSError, ValueError) as error:
            raise self._failure(f"cannot read {file} as JSON: {error}") from error
        if not predicate(value):
            raise self._failure(f"the predicate does not hold for {rel_path}: {json.dumps(value)[:500]}")
        return self

    def _transcript(self) -> str:
        if self.data.get("command") == "replay":
            raise self._failure("cannot check: a replay keeps no transcript; use the scenario's `transcript_contains`")
        log = Path(self._evidence("outDir"), "turns", str(self._evidence("turn")), "run.jsonl")
        try:
            records = [json.loads(line) for line in log.read_bytes().splitlines()]
        except (OSError, ValueError) as error:
            raise self._failure(f"cannot check: {log} is unreadable: {error}") from error
        for record in records:
            if record.get("t") == "transcript":
                return str(record["text"])
        raise self._failure(f"cannot check: {log} has no transcript")

    def _evidence(self, key: str) -> Any:
        if self.data.get(key) is None:
            raise self._failure(f"cannot check: the result has no `{key}`")
        return self.data[key]

    def _require_whole_run(self) -> None:
        if not self.data:
            raise self._failure("cannot check: nothing was run")
        if self.data.get("partial"):
            raise self._failure("cannot check: the run was stopped before its end")

    def _failure(self, message: str) -> AssertionError:
        lines = [message]
        if self.error:
            lines.append(describe(self.error))
        if self.data:
            lines.append(f"run: {self.data.get('scenario')}, in {self.out_dir}")
        return AssertionError("\n".join(lines))


class BatchResult:
    """Several runs: a sequence of `Result`."""

    def __init__(self, results: list[Result], *, ok: bool, stderr: str = "", error: dict[str, Any] | None = None):
        self.results = results
        self.ok = ok
        self.stderr = stderr
        self.error = error

    def __repr__(self) -> str:
        return f"<BatchResult ok={self.ok} of {len(self)} runs>"

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __getitem__(self, index: int) -> Result:
        return self.results[index]

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and (name == "data" or hasattr(Result, name)):
            raise RuntimeError(f"`{name}` is about one run, and this is a batch of {len(self)}; index it or loop on it")
        raise AttributeError(f"'BatchResult' object has no attribute {name!r}")

    def failed_results(self) -> list[Result]:
        return [result for result in self if complaint(result)]

    def assert_success(self) -> BatchResult:
        """Every run passed, and so did the batch as a whole."""
        complaints = [text for text in map(complaint, self) if text]
        if complaints or not self.ok:
            heading = f"the batch did not pass: {len(complaints)} of {len(self)} runs failed"
            raise AssertionError("\n\n".join([heading, *complaints, *([describe(self.error)] if self.error else [])]))
        return self


def complaint(result: Result) -> str | None:
    try:
        result.assert_success()
    except AssertionError as failure:
        return str(failure)
    return None


def read_results(reply: Reply) -> Result | BatchResult:
    envelope = reply.envelope
    runs = envelope.get("results") or []
    if len(runs) <= 1:
        return Result._of(reply)
    results = [Result(run, ok=run.get("verdict", {}).get("pass") is True, stderr=reply.stderr) for run in runs]
    return BatchResult(results, ok=envelope["ok"] is True, stderr=reply.stderr, error=envelope.get("error"))
