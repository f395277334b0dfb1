"""Turns calls into command lines of `cowork`."""

from __future__ import annotations

import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

from _cowork_shared import program
from _cowork_shared.program import StrPath

from ._results import BatchResult, Result, read_results

Choice = Union[str, int, Sequence[Union[str, int]]]


class Cowork:
    """`cli` is the program: by default COWORK_HARNESS_CLI, or else `cowork` on PATH."""

    def __init__(self, cli: StrPath | None = None) -> None:
        self._cli = cli

    def skill(self, folder: StrPath) -> Skill:
        """The skill or plugin in this folder."""
        return Skill(self, folder)

    def run_scenario(self, path: StrPath, *, on_unanswered: str = "fail", check: bool = False) -> Result | BatchResult:
        """Runs a scenario file, or a folder of them. More than one gives a `BatchResult`."""
        result = read_results(self._call("run", operand(path), f"--on-unanswered={on_unanswered}"))
        return result.assert_success() if check else result

    def replay(self, cassette: StrPath) -> Result | BatchResult:
        """Judges a cassette, or a folder of them, again. Nothing runs."""
        return read_results(self._call("replay", operand(cassette)))

    def trace(self, target: StrPath, tools: bool = False) -> list[dict[str, Any]]:
        """The steps of a run, given by id or folder, or of a cassette. With `tools`, only its calls."""
        envelope = self._call("trace", operand(target), *(["--view=tools"] if tools else [])).envelope
        rows = envelope.get("rows")
        if not envelope["ok"] or not isinstance(rows, list):
            why = program.describe(envelope["error"]) if envelope.get("error") else "the envelope has no rows"
            raise RuntimeError(f"cannot trace {os.fspath(target)}: {why}")
        return rows

    def _call(self, *args: str) -> program.Reply:
        return program.call(self._cli, args, os.environ)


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
        args = [
            *flags("fidelity", fidelity),
            *flags("upload", upload),
            *flags("folder", folder),
            *flags("session-id", session_id),
            *(["--resume"] if resume else []),
            *(["--force"] if force and not resume else []),
            *flags("decider-cmd", decider_cmd),
            *flags("decider-dir", decider_dir),
            *flags("on-unanswered", on_unanswered if decider_cmd is None and decider_dir is None else None),
        ]
        # Text goes by file: as an argument, a prompt could be read as a flag, and a rule be split at its regex's `=`.
        with tempfile.TemporaryDirectory(prefix="cowork-") as scratch:
            if prompt is not None:
                prompt_file = write(Path(scratch, "prompt.txt"), prompt)
            if answers:
                args += flags("answer-policy", write(Path(scratch, "answers.json"), policy(answers)))
            reply = self._cowork._call("skill", operand(self._folder), *flags("prompt-file", prompt_file), *args)
        result = Result._of(reply)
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


def operand(path: StrPath) -> str:
    """A path that cannot be taken for a flag."""
    text = os.fspath(path)
    return f"./{text}" if text.startswith("-") else text


def flags(name: str, values: StrPath | Sequence[StrPath] | None) -> list[str]:
    if values is None:
        return []
    each = [values] if isinstance(values, (str, os.PathLike)) else values
    return [f"--{name}={os.fspath(value)}" for value in each]


def policy(answers: Mapping[str, Choice]) -> str:
    rules = [
        {"when_question": regex, "choose": str(choice) if isinstance(choice, (str, int)) else list(map(str, choice))}
        for regex, choice in answers.items()
    ]
    # It is read as YAML, which has no surrogate pairs.
    return json.dumps(rules, ensure_ascii=False)


def write(file: Path, text: str) -> Path:
    file.write_text(text, "utf-8")
    return file
