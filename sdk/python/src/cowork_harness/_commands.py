"""Turns the calls of a test into jobs of the daemon."""

from __future__ import annotations

import contextlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

from cowork_sdk import Client, CoworkError, passed, v1
from cowork_sdk._requests import POLICIES, StrPath, named, paths

from . import _trace
from ._channels import Channel, Folder, Program, refusal
from ._results import BatchResult, Result, describe, error_fields, stderr_of

Choice = Union[str, int, Sequence[Union[str, int]]]


class Cowork:
    """`cli` is the program that starts the daemon: by default COWORK_HARNESS_CLI, or else `cowork` on PATH.

    Each call connects anew, and so has this process's directory and variables as they are then.
    """

    def __init__(self, cli: StrPath | None = None) -> None:
        self._cli = cli

    def skill(self, folder: StrPath) -> Skill:
        """The skill or plugin in this folder."""
        return Skill(self, folder)

    def run_scenario(self, path: StrPath, *, on_unanswered: str = "fail", check: bool = False) -> Result | BatchResult:
        """Runs a scenario file, or a folder of them. More than one gives a `BatchResult`."""
        run = v1.RunRequest(on_unanswered=named(POLICIES, "on_unanswered", on_unanswered))
        with Client(cli=self._cli) as client:
            result = run_job(client, v1.JobRequest(targets=paths(path), run=run))
        return result.assert_success() if check else result

    def replay(self, cassette: StrPath) -> Result | BatchResult:
        """Judges a cassette, or a folder of them, again. Nothing runs."""
        with Client(cli=self._cli) as client:
            try:
                files = cassettes_in(client, cassette) if os.path.isdir(cassette) else paths(cassette)
            except CoworkError as error:
                return Result._refused(error)
            results = [replay(client, file) for file in files]
        if len(results) == 1:
            return results[0]
        stderr = "".join(result.stderr for result in results)
        return BatchResult(results, ok=all(result.ok for result in results), stderr=stderr)

    def trace(self, target: StrPath, tools: bool = False) -> list[dict[str, Any]]:
        """The steps of a run, given by id or folder, or of a cassette. With `tools`, only its calls."""
        with Client(cli=self._cli) as client:
            try:
                trace = client.trace(target, "tools" if tools else "steps")
            except CoworkError as error:
                raise RuntimeError(f"cannot trace {os.fspath(target)}: {describe(error_fields(error))}") from None
        if not trace.HasField("steps"):
            raise RuntimeError(f"cannot trace {os.fspath(target)}: {trace.unavailable}")
        return [_trace.row(step) for step in trace.steps.rows]


class Skill:
    """Made by `Cowork.skill`. Its runs use a real model."""

    def __init__(self, cowork: Cowork, folder: StrPath) -> None:
        self._cowork = cowork
        self._folder = folder

    def run(
        self,
        prompt: str | None = None,
        answers: Mapping[str, Choice] | None = None,
        fidelity: str = "container",
        on_unanswered: str = "fail",
        upload: StrPath | Sequence[StrPath] | None = None,
        folder: StrPath | Sequence[StrPath] | None = None,
        session_id: str | None = None,
        resume: bool = False,
        decider_cmd: str | None = None,
        decider_dir: StrPath | None = None,
        prompt_file: StrPath | None = None,
        check: bool = False,
        force: bool = False,
    ) -> Result:
        """Runs one prompt. `answers` maps a regex of a question to its choice, and a decider takes the rest."""
        if (prompt is None) == (prompt_file is None):
            raise ValueError("Skill.run needs exactly one of `prompt` and `prompt_file`")
        if decider_cmd is not None and decider_dir is not None:
            raise ValueError("Skill.run takes one decider: leave out `decider_cmd` or `decider_dir`")
        has_decider = decider_cmd is not None or decider_dir is not None
        request = v1.RunRequest(
            # No such file: it only makes the scenario's paths start at the current directory.
            scenario="skill",
            purpose=v1.RunRequest.PURPOSE_SKILL,
            on_unanswered=(
                v1.RunRequest.ON_UNANSWERED_PROGRAM if has_decider else named(POLICIES, "on_unanswered", on_unanswered)
            ),
            session_id=session_id,
            resume=resume,
            force=force and not resume,
        )
        session = {
            "plugins": {"local_plugins": paths(self._folder)},
            "uploads": paths(upload or []),
            "folders": [{"from": path, "mode": "rw"} for path in paths(folder or [])],
        }
        with Client(cli=self._cowork._cli) as client:
            try:
                scenario = {
                    "name": skill_name(self._folder),
                    "fidelity": fidelity,
                    "prompt": read_prompt(prompt, prompt_file),
                    "session": session,
                    "answers": rules(answers or {}),
                    "assert": [{"result": "success"}],
                }
                # It is read as YAML, which has no surrogate pairs.
                request.scenario_text = json.dumps(scenario, ensure_ascii=False)
                result = run_skill(client, request, open_channel(decider_cmd, decider_dir))
            except CoworkError as error:
                result = Result._refused(error)
        return result.assert_success() if check else result

    def conversation(
        self,
        prompts: Iterable[str],
        *,
        fidelity: str = "container",
        session_id: str | None = None,
        check: bool = False,
        **kw: Any,
    ) -> list[Result]:
        """Sends each prompt as the next turn of one session. `kw` goes to every `run`."""
        if fidelity == "protocol":
            raise ValueError("a session cannot be resumed at `protocol`; use fidelity='container'")
        turns = [] if isinstance(prompts, str) else list(prompts)
        if not turns:
            raise ValueError("Skill.conversation needs a list of at least one prompt")
        session_id = session_id or f"py-{uuid.uuid4().hex[:12]}"
        return [
            self.run(prompt, fidelity=fidelity, session_id=session_id, resume=index > 0, check=check, **kw)
            for index, prompt in enumerate(turns)
        ]


def run_scenario(
    path: StrPath, *, on_unanswered: str = "fail", check: bool = False, cli: StrPath | None = None
) -> Result | BatchResult:
    """Short for `Cowork(cli).run_scenario(…)`."""
    return Cowork(cli).run_scenario(path, on_unanswered=on_unanswered, check=check)


def run_job(client: Client, request: v1.JobRequest, decider: Channel | None = None) -> Result | BatchResult:
    notes: list[v1.Note] = []

    def keep_notes(event: v1.JobEvent) -> None:
        notes.extend(note for note in (event.note, event.run.note, *event.test_finished.notes) if note.message)

    on_gate = None if decider is None else lambda gate: decider.decide(client, gate)
    try:
        job = client.run_job(request).wait(on_gate=on_gate, on_event=keep_notes)
    except CoworkError as error:
        return Result._refused(error, notes)
    error_of_job = CoworkError.from_failure(job.error) if job.HasField("error") else None
    results = [Result._of_test(test, notes) for test in job.tests]
    if not results:
        return Result._refused(error_of_job or refusal("the job ran no test"), notes)
    if len(results) == 1:
        return results[0]
    fields = error_fields(error_of_job) if error_of_job else None
    return BatchResult(results, ok=passed(job), stderr=stderr_of(notes, fields), error=fields)


def run_skill(client: Client, request: v1.RunRequest, decider: Channel | None) -> Result:
    with contextlib.closing(decider) if decider else contextlib.nullcontext():
        result = run_job(client, v1.JobRequest(run=request), decider)
    only = result[0] if isinstance(result, BatchResult) else result
    only.stderr += decider.stderr if decider else ""
    return only


def open_channel(command: str | None, folder: StrPath | None) -> Channel | None:
    if command is not None:
        return Program(command)
    return None if folder is None else Folder(Path(folder))


def cassettes_in(client: Client, folder: StrPath) -> list[str]:
    files = [test.location.file for test in client.discover(folder).tests if test.kind == test.KIND_CASSETTE]
    if not files:
        raise refusal(f"there is no *.cassette.json in {os.fspath(folder)}", "`cowork record` makes one.")
    return files


def replay(client: Client, cassette: str) -> Result:
    try:
        response = client.replay(cassette)
    except CoworkError as error:
        return Result._refused(error)
    return Result(response.result, response.result_json, ok=passed(response), notes=response.notes)


def skill_name(folder: StrPath) -> str:
    """As `cowork skill` names it, so that either can resume the other's session."""
    dashed = re.sub(r"[^A-Za-z0-9]+", "-", os.path.basename(os.path.abspath(folder)))
    return f"skill-{dashed.strip('-')[:40]}"


def read_prompt(prompt: str | None, file: StrPath | None) -> str:
    if file is not None:
        try:
            prompt = Path(file).read_text("utf-8-sig")
        except (OSError, ValueError) as error:
            raise refusal(f"cannot read prompt_file {os.fspath(file)}: {error}") from None
    if not prompt or prompt.isspace():
        raise refusal("the prompt is blank")
    return prompt


def rules(answers: Mapping[str, Choice]) -> list[dict[str, object]]:
    return [
        {"when_question": regex, "choose": str(choice) if isinstance(choice, (str, int)) else list(map(str, choice))}
        for regex, choice in answers.items()
    ]
