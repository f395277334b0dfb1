"""Finds the `cowork` program, and reads the JSON envelope that it prints."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Union

StrPath = Union[str, "os.PathLike[str]"]

INSTALL_HINT = (
    "Install it with `cargo install --locked --path .` in a checkout of cowork, "
    "or give the executable's path as `cli` or in COWORK_HARNESS_CLI."
)


class ProgramError(RuntimeError):
    """The program could not be run, or printed no envelope."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(with_hint(message, hint))
        self.message = message
        self.hint = hint


class Reply(NamedTuple):
    envelope: dict[str, Any]
    stderr: str


def with_hint(message: str, hint: str | None) -> str:
    return f"{message}\nhint: {hint}" if hint else message


def describe(error: Mapping[str, Any]) -> str:
    """An envelope's `error`, for a person."""
    return with_hint(f"{error.get('category')}: {error.get('message')}", error.get("hint"))


def find(cli: StrPath | None, env: Mapping[str, str]) -> str:
    name = os.fspath(cli or env.get("COWORK_HARNESS_CLI") or "cowork")
    found = shutil.which(name, path=env.get("PATH", os.defpath))
    if found is None:
        problem = "is no executable file" if os.sep in name else "is not on PATH"
        raise ProgramError(f"cannot run cowork: `{name}` {problem}", INSTALL_HINT)
    return os.path.abspath(found)


def call(cli: StrPath | None, args: Sequence[str], env: Mapping[str, str], cwd: str | None = None) -> Reply:
    """A command that fails still has an envelope, so its exit code alone raises nothing."""
    program = find(cli, env)
    try:
        done = subprocess.run(
            [program, *args, "--output-format", "json"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=env,
            cwd=cwd,
            check=False,
        )
    except OSError as error:
        raise ProgramError(f"cannot run {program}: {error}") from error
    try:
        envelope = json.loads(done.stdout)
    except ValueError:
        envelope = None
    if not isinstance(envelope, dict) or "ok" not in envelope:
        output = (done.stderr or done.stdout).strip()[-2000:] or "(no output)"
        raise ProgramError(
            f"`{program} {args[0]}` exited with {done.returncode} and printed no JSON envelope: {output}",
            "Check that this program is cowork.",
        )
    return Reply(envelope, done.stderr)
