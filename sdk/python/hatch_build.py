"""Whenever a wheel is built, generates `cowork_sdk.v1` from the .proto files, and the blocking calls from the async."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Python's module paths only: the names on the wire stay `cowork.v1`.
MODULE_PATH = re.compile(r"\bcowork\.v1(?= import |\.\w+_pb2)")
EXPORTED = re.compile(r"^(message|enum|service) (\w+)", re.MULTILINE)
# In order, what turns the source of a coroutine into that of a function.
BLOCKING = [
    (r"\A", "# Generated from _async_calls.py by hatch_build.py. Do not edit.\n"),
    (r"\basync (?=def |for |with )|\bawait |(?<=grpc\.)aio\.", ""),
    (r"\bAwaitable\[(\w+)\]", r"\1"),
    (r"\bAsync(?=[A-Z])", ""),
]


class GenerateStubs(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # An sdist carries its own copy.
        include = root / "proto" if (root / "proto").is_dir() else root.parent.parent / "proto"
        protos = sorted(include.glob("cowork/v1/*.proto"))
        if not protos:
            raise RuntimeError(f"there are no .proto files in {include}; build from a whole checkout of cowork")
        package = root / "src/cowork_sdk/v1"
        if package.exists():
            shutil.rmtree(package)
        package.mkdir()
        with tempfile.TemporaryDirectory() as scratch:
            run_protoc(include, protos, scratch)
            for file in Path(scratch, "cowork/v1").iterdir():
                code = MODULE_PATH.sub("cowork_sdk.v1", file.read_text("utf-8"))
                (package / file.name).write_text(code, "utf-8")
        (package / "__init__.py").write_text(flat_namespace(protos), "utf-8")
        write_blocking_calls(package.parent)


def write_blocking_calls(package: Path) -> None:
    """Each method is written once, and both clients still have plain methods that an editor can show and check."""
    code = (package / "_async_calls.py").read_text("utf-8")
    for pattern, replacement in BLOCKING:
        code = re.sub(pattern, replacement, code)
    (package / "_blocking_calls.py").write_text(code, "utf-8")


def run_protoc(include: Path, protos: list[Path], out: str) -> None:
    outputs = [f"--{kind}_out={out}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
    # protoc looks for its plugins on PATH, which lacks a venv that was not activated.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{include}", *outputs, *map(str, protos)]
    subprocess.run(command, check=True, env={**os.environ, "PATH": path})


def flat_namespace(protos: list[Path]) -> str:
    """Lets users write `v1.Gate`, whichever file declares it."""
    lines = ['"""The messages and stubs of `cowork.v1`. Generated; do not edit."""', ""]
    for proto in protos:
        for kind, name in EXPORTED.findall(proto.read_text("utf-8")):
            module, name = ("pb2_grpc", f"{name}Stub") if kind == "service" else ("pb2", name)
            lines.append(f"from .{proto.stem}_{module} import {name} as {name}")
    return "\n".join(lines) + "\n"
