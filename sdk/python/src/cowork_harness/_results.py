"""What a run did, and checks on it.

A check whose evidence is missing fails. Each raises `AssertionError` itself, since `python -O` drops `assert`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cowork_sdk import CoworkError, passed, v1
from cowork_sdk._errors import with_hint
from cowork_sdk._requests import StrPath


def error_fields(error: CoworkError) -> dict[str, Any]:
    return {"category": error.category or "runtime", "message": error.message, "hint": error.hint}


def describe(error: Mapping[str, Any]) -> str:
    return with_hint(f"{error['category']}: {error['message']}", error["hint"])


def stderr_of(notes: Iterable[v1.Note], error: Mapping[str, Any] | None) -> str:
    lines = [f"{'warning' if note.level == note.LEVEL_WARNING else 'notice'}: {note.message}" for note in notes]
    return "".join(f"{line}\n" for line in [*lines, *([describe(error)] if error else [])])


class Result:
    """One run. `run` is its typed result, and `data` its result.json.

    If the run was refused, these are `None` and empty, and `error` says why. `stderr` has the notes of the run.
    """

    def __init__(
        self,
        run: v1.RunResult | None = None,
        result_json: str = "",
        *,
        ok: bool = False,
        notes: Iterable[v1.Note] = (),
        error: CoworkError | None = None,
        transcript: str | None = None,
    ):
        self.run = run
        self.data: dict[str, Any] = json.loads(result_json or "{}")
        self.ok = ok
        self.error = error_fields(error) if error else None
        self.stderr = stderr_of(notes, self.error)
        self._transcript = transcript

    @classmethod
    def _refused(cls, error: CoworkError, notes: Iterable[v1.Note] = ()) -> Result:
        return cls(error=error, notes=notes)

    @classmethod
    def _of_test(cls, test: v1.TestResult, notes: Iterable[v1.Note]) -> Result:
        error = CoworkError.from_failure(test.error) if test.HasField("error") else None
        if not test.HasField("result"):
            return cls(error=error, notes=notes)
        return cls(test.result, test.result_json, ok=passed(test), notes=notes, error=error, transcript=test.transcript)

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
        return (self.run.run_dir or None) if self.run else None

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
        self._whole_run()
        return [entry for entry in self.data.get("assertions", []) if entry.get("pass") is not True]

    def assert_success(self) -> Result:
        """The agent succeeded, every assertion held, and the verdict is a pass."""
        run = self._whole_run()
        if not all(map(passed, run.assertions)) or self.result != "success" or not self.ok:
            lines = [f"- {place(failure.location)}{failure.message}" for failure in run.failures]
            raise self._failure("\n".join([f"the run did not pass (the agent's result is {self.result})", *lines]))
        return self

    def assert_transcript_contains(self, needle: str) -> Result:
        """The main agent said this, in this result's turn."""
        if self._run().command == "replay" or self._transcript is None:
            raise self._failure("cannot check: a replay keeps no transcript; use the scenario's `transcript_contains`")
        if needle not in self._transcript:
            raise self._failure(f"the transcript lacks {needle!r}; it ends: {self._transcript[-500:]!r}")
        return self

    def assert_tool_called(self, name: str) -> Result:
        """The main agent called the tool of exactly this name."""
        if not self._run().HasField("tool_counts"):
            raise self._failure("cannot check: the run's calls were not counted")
        counts = self._run().tool_counts.by_tool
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
        self._whole_run()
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

    def _evidence(self, key: str) -> Any:
        if self.data.get(key) is None:
            raise self._failure(f"cannot check: the result has no `{key}`")
        return self.data[key]

    def _run(self) -> v1.RunResult:
        if self.run is None:
            raise self._failure("cannot check: nothing was run")
        return self.run

    def _whole_run(self) -> v1.RunResult:
        if self._run().partial:
            raise self._failure("cannot check: the run was stopped before its end")
        return self._run()

    def _failure(self, message: str) -> AssertionError:
        lines = [message]
        if self.error:
            lines.append(describe(self.error))
        if self.run:
            lines.append(f"run: {self.run.scenario}" + (f", in {self.out_dir}" if self.out_dir else ""))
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
        if not name.startswith("_") and (name in ("data", "run") or hasattr(Result, name)):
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


def place(location: v1.Location) -> str:
    return f"{location.file}:{location.line}:{location.column}: " if location.line else ""
