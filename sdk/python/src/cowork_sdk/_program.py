"""Starts the daemon through `cowork`, which holds the locks around a start and knows its own build."""

from __future__ import annotations

import json
import os
import shutil
import subprocess

from . import v1
from ._errors import unavailable
from ._requests import StrPath

INSTALL_HINT = (
    "Install it with `cargo install --locked --path .` in a checkout of cowork, "
    "or give the executable's path as `cli` or in COWORK_HARNESS_CLI."
)


def find(cli: StrPath | None, caller: v1.Caller) -> str:
    name = os.fspath(cli or caller.env.get("COWORK_HARNESS_CLI") or "cowork")
    found = shutil.which(name, path=caller.env.get("PATH", os.defpath))
    if found is None:
        problem = "is no executable file" if os.sep in name else "is not on PATH"
        raise unavailable(f"cannot start coworkd: `{name}` {problem}", INSTALL_HINT)
    return os.path.abspath(found)


def start_daemon(program: str, caller: v1.Caller) -> str:
    """Returns its socket. An idle daemon of another build is replaced."""
    try:
        done = subprocess.run(
            [program, "daemon", "start", "--output-format", "json"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=dict(caller.env),
            cwd=caller.cwd,
            check=False,
        )
    except OSError as error:
        raise unavailable(f"cannot run {program} in {caller.cwd}: {error}", INSTALL_HINT) from error
    try:
        report = json.loads(done.stdout)
    except ValueError:
        report = None
    if not isinstance(report, dict):
        output = (done.stderr or done.stdout).strip()[-2000:] or "(no output)"
        message = f"`{program} daemon start` exited with {done.returncode} and printed no JSON: {output}"
        raise unavailable(message, "Check that this program is cowork.")
    if not report.get("socket"):
        failure = report.get("error") or {}
        message = failure.get("message") or f"`{program} daemon start` named no socket"
        raise unavailable(message, failure.get("hint") or "See `cowork daemon logs`.")
    return str(report["socket"])
