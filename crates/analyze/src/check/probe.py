"""Runs in the sandbox, under Cowork's Python. It reads a request on stdin, and prints what it finds as JSON.

It parses the plugin's scripts and never executes them. It imports only what is installed, and runs only the hooks that it is given.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import importlib
import importlib.util
import json
import os
import re
import signal
import subprocess
import symtable
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HOOK_SECONDS = 20
FLAG = re.compile(r"--?[A-Za-z][\w-]*")
URL = re.compile(r"https?://[^\s{}]+")
CLIENTS = {"requests", "httpx", "urllib", "urllib3", "aiohttp", "http"}
REQUESTS = {"get", "post", "put", "patch", "delete", "head", "request", "stream", "urlopen", "urlretrieve"}
# Importing these does more than define names.
NEVER_IMPORTED = {"antigravity", "this", "turtle", "tkinter", "idlelib", "turtledemo", "test"}


class Module:
    """A Python file of the plugin's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.source = path.read_bytes()
        # The compiler finds more than the parser, such as a `return` outside a function.
        compile(self.source, path.name, "exec", dont_inherit=True)
        self.tree = ast.parse(self.source)
        self.nodes = list(ast.walk(self.tree))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]
        self.table = symtable.symtable(importlib.util.decode_source(self.source), path.name, "exec")
        self.imported: dict[str, str] = {}
        self.values: dict[str, list[ast.expr]] = {}
        for node in self.nodes:
            if isinstance(node, ast.Import):
                self.imported.update({(it.asname or it.name).split(".")[0]: it.name for it in node.names})
            elif isinstance(node, ast.ImportFrom):
                self.imported.update({it.asname or it.name: f"{node.module}.{it.name}" for it in node.names})
            elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self.values.setdefault(ast.unparse(target), []).append(node.value)
        self.is_open = "*" in self.imported or re.search(rb"__getattr__|globals\(\)", self.source) is not None

    def around(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        while parent := self.parents.get(node):
            yield parent, node
            node = parent

    def is_tried(self, node: ast.AST) -> bool:
        """Whether a `try` around it goes on after a failure."""
        for parent, child in self.around(node):
            if isinstance(parent, ast.ExceptHandler):
                return True
            if isinstance(parent, ast.Try) and child in parent.body and parent.handlers:
                return True
            if isinstance(parent, ast.With) and "suppress" in ast.unparse(parent.items[0]):
                return True
        return False

    def is_conditional(self, node: ast.AST) -> bool:
        tests = [it.test for it, _ in self.around(node) if isinstance(it, (ast.If, ast.IfExp))]
        said = " ".join(map(ast.unparse, tests))
        return re.search(r"(?i)TYPE_CHECKING|version|platform|os\.name|windows|has_?|available|_spec", said) is not None

    def is_guarded(self, node: ast.AST, depth: int = 3) -> bool:
        """Also when each call of its function is."""
        if self.is_tried(node):
            return True
        function = next((it.name for it, _ in self.around(node) if isinstance(it, ast.FunctionDef)), None)
        callers = [call for call in self.calls if last_name(call.func) == function]
        return bool(callers) and depth > 0 and all(self.is_guarded(call, depth - 1) for call in callers[:20])

    def sources(self, node: ast.AST, depth: int = 4) -> Iterator[ast.AST]:
        """Its parts, and those of the values that its names were given."""
        for part in ast.walk(node):
            yield part
            if depth and isinstance(part, (ast.Name, ast.Attribute)):
                for value in self.values.get(ast.unparse(part), [])[:2]:
                    yield from self.sources(value, depth - 1)

    def bound(self) -> set[str]:
        names = {it.get_name() for it in self.table.get_symbols() if it.is_assigned() or it.is_imported()}
        return names.union(*(it.names for it in self.nodes if isinstance(it, ast.Global)))


def last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def text_of(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


@functools.cache
def load(path: Path) -> Module | Json:
    try:
        return Module(path)
    except (SyntaxError, ValueError, RecursionError) as error:
        return {"line": getattr(error, "lineno", 0) or 0, "name": getattr(error, "msg", str(error))}


@functools.cache
def by_name(root: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in sorted(root.rglob("*.py")):
        found.setdefault(path.stem, []).append(path.parent)
        found.setdefault(path.parent.name, []).append(path.parent.parent)
    return found


def own_module(module: Module, name: str, level: int, root: Path) -> Path | None:
    """A file or a folder. A script may be started from a folder above it, or may add any folder to its path."""
    folders = [it for it in module.path.parents if it.is_relative_to(root)]
    if level:
        folders = folders[level - 1 : level]
    elif b"sys.path" in module.source:
        folders += by_name(root).get(name.split(".")[0], [])
    for folder in folders:
        place = folder.joinpath(*name.split("."))
        for path in (place.with_name(place.name + ".py"), place / "__init__.py"):
            if path.is_file() and (name or path.parent == place):
                return path
        if place.is_dir() and any(place.glob("**/*.py")):
            return place
    return None


@functools.cache
def installed_lacks(name: str, member: str, unloadable: frozenset[str]) -> str | None:
    top = name.split(".")[0]
    if top in NEVER_IMPORTED or top in unloadable:
        return None
    if top not in sys.modules and importlib.util.find_spec(top) is None:
        return top
    try:
        if member or name != top:
            module = importlib.import_module(name)
            if member and not hasattr(module, member):
                importlib.import_module(f"{name}.{member}")
    except ImportError as error:
        # A library's own trouble is none of the script's.
        if f"{name}.{member}".startswith(error.name or "?"):
            return f"{name}.{member}".rstrip(".")
    except Exception:  # noqa: BLE001 - a library may raise anything as it loads.
        return None
    return None


def imports(module: Module, root: Path, unloadable: frozenset[str], uses: list[Path]) -> Iterator[Json]:
    for node in module.nodes:
        if isinstance(node, ast.Import):
            wanted = [(it.name, "", 0) for it in node.names]
        elif isinstance(node, ast.ImportFrom):
            wanted = [(node.module or "", it.name.strip("*"), node.level) for it in node.names]
        else:
            continue
        for name, member, level in wanted:
            own = own_module(module, name, level, root)
            inner = own_module(module, f"{name}.{member}".strip("."), level, root) if own and member else None
            uses.extend(it for it in (own, inner) if it and it.is_file())
            if own is None:
                lacks = "." * level + name if level else installed_lacks(name, member, unloadable)
            else:
                other = load(own) if member and not inner and own.is_file() else None
                is_absent = isinstance(other, Module) and not other.is_open and member not in other.bound()
                lacks = f"{name}.{member}" if is_absent and installed_lacks(name, member, unloadable) else None
            if lacks and not module.is_tried(node) and not module.is_conditional(node):
                yield {"line": node.lineno, "name": lacks, "is_own": own is not None or level > 0}
    for node in module.nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and isinstance(node.ctx, ast.Load):
            name = node.value.id
            is_standard = module.imported.get(name) == name and name in sys.stdlib_module_names and name != "sys"
            if is_standard and name not in module.values and installed_lacks(name, node.attr, unloadable):
                is_shadowed = any(isinstance(it, ast.arg) and it.arg == name for it in module.nodes)
                if not (is_shadowed or module.is_tried(node) or module.is_conditional(node)):
                    yield {"line": node.lineno, "name": f"{name}.{node.attr}", "is_own": False}


def undefined(module: Module) -> Iterator[Json]:
    tables, known = [module.table], module.bound() | set(dir(builtins)) | {"__file__", "__path__", "__builtins__"}
    for table in tables:
        tables.extend(table.get_children())
        used = (it.get_name() for it in table.get_symbols() if it.is_referenced() and it.is_global())
        for name in sorted(set(used) - known):
            known.add(name)
            uses = (
                it
                for it in module.nodes
                if isinstance(it, ast.Name) and it.id == name and it.lineno >= table.get_lineno()
            )
            first = min(uses, key=lambda it: it.lineno, default=None)
            if first and not (module.is_open or module.is_conditional(first)):
                yield {"line": first.lineno, "name": name}


def flags(modules: list[Module]) -> Json | None:
    """`None` if the script may take any."""
    declared, is_listed = set(), False
    for module in modules:
        if re.search(rb"parse_known_args|REMAINDER|ignore_unknown|\b(typer|fire|docopt|getopt|absl)\b", module.source):
            return None
        for call in (it for it in module.calls if last_name(it.func) in ("add_argument", "add_option", "option")):
            if not all(isinstance(it, ast.Constant) for it in call.args):
                return None
            names = [flag for it in call.args if text_of(it).startswith("-") for flag in FLAG.findall(text_of(it))]
            is_paired = "BooleanOptionalAction" in ast.unparse(call)
            declared |= {*names, *(f"--no{name[1:]}" for name in names if is_paired)}
            is_listed = True
    if not is_listed or b"sys.argv" in modules[0].source:
        texts = [text_of(node).rstrip("=") for module in modules for node in module.nodes]
        declared |= {text for text in texts if FLAG.fullmatch(text)}
        hands_on = b"argv[1:]" in modules[0].source and "subprocess" in modules[0].imported
        is_wrapper = b"argv" not in modules[0].source and any(
            last_name(it.func) in modules[0].imported for it in modules[0].calls
        )
        if not is_listed and ("--" in texts or hands_on or is_wrapper):
            return None
    return {"names": sorted(declared), "abbreviates": "argparse" in str(modules[0].imported)}


def fetches(module: Module) -> Iterator[Json]:
    has_client = any(name.split(".")[0] in CLIENTS for name in module.imported.values())
    for call in module.calls:
        name, start = last_name(call.func), ast.unparse(call.func).split(".")[0]
        is_client = start in module.imported or re.search(r"(?i)session|client|http", ast.unparse(call.func))
        is_request = has_client and name in REQUESTS and is_client and start != "os"
        is_curl = name in ("run", "check_output", "check_call") and re.search(r"'(curl|wget)\b", ast.unparse(call))
        if is_request or is_curl or name in ("read_csv", "read_json", "read_html"):
            given = [*call.args[:2], *(it.value for it in call.keywords if it.arg == "url")]
            urls = (URL.search(text_of(part)) for argument in given for part in module.sources(argument))
            if url := next(filter(None, urls), None):
                yield {"line": call.lineno, "url": url[0], "is_guarded": module.is_guarded(call)}


def own_writes(module: Module) -> Iterator[int]:
    for call in module.calls:
        name, function = last_name(call.func), call.func
        mode = "".join(map(text_of, [*call.args[:2], *(it.value for it in call.keywords if it.arg == "mode")][-2:]))
        is_method = isinstance(function, ast.Attribute) and last_name(function.value) not in module.imported
        target: ast.expr | None = None
        if (
            name in ("write_text", "write_bytes", "mkdir", "touch", "makedirs")
            or name == "open"
            and re.search(r"[wax]b?\+?$", mode)
        ):
            target = (
                function.value if is_method and isinstance(function, ast.Attribute) else next(iter(call.args), None)
            )
        elif name in ("save", "savefig", "to_csv", "to_excel", "to_json"):
            target = next(iter(call.args), None)
        parts = list(module.sources(target)) if target else []
        has_choice = any(
            isinstance(it, (ast.BoolOp, ast.IfExp)) or last_name(it) in ("args", "argv", "environ") for it in parts
        )
        if any(last_name(it) == "__file__" for it in parts) and not has_choice and not module.is_tried(call):
            yield call.lineno


def programs(module: Module) -> Iterator[Json]:
    for call in module.calls:
        if (
            ast.unparse(call.func).startswith(("subprocess.", "os.system"))
            and call.args
            and not module.is_guarded(call)
        ):
            first = next(filter(None, map(text_of, module.sources(call.args[0], 1))), "")
            listed = next((it for it in module.sources(call.args[0], 1) if isinstance(it, ast.List)), None)
            words = (
                text_of(listed.elts[0]) if listed and listed.elts else first if text_of(call.args[0]) else ""
            ).split()
            if words and not module.is_conditional(call):
                yield {"line": call.lineno, "name": words[0]}


def examine_python(path: Path, root: Path, unloadable: frozenset[str]) -> tuple[Json, list[Path]]:
    module, uses = load(path), list[Path]()
    if not isinstance(module, Module):
        return {"syntax": module}, uses
    lacks = list(imports(module, root, unloadable, uses))
    helpers = [it for it in map(load, uses) if isinstance(it, Module)]
    # A helper's flags count when it builds the parser.
    declares = [module] if b"add_argument" in module.source and b"parents=" not in module.source else [module, *helpers]
    declares += [it for it in helpers if re.search(rb"def \w+\(\s*(parser|p|ap)\b", it.source)]
    found = {"imports": lacks, "undefined": list(undefined(module)), "flags": flags(declares)}
    return found | {
        "fetches": list(fetches(module)),
        "writes": list(own_writes(module)),
        "programs": list(programs(module)),
    }, uses


def parse_with(argv: list[str], path: Path) -> Json:
    source = path.read_bytes()
    if argv[0] == "node":
        is_module = path.suffix == ".mjs" or re.search(rb"(?m)^(import[\s{*]|export\s)|^(const .*= )?await ", source)
        argv = [*argv, "--input-type=" + ("module" if is_module else "commonjs")]
    try:
        done = subprocess.run(argv, input=source, capture_output=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return {"skipped": f"{argv[0]} could not be run here"}
    said = done.stderr.decode(errors="replace")
    line, why = re.search(r"(?:line |\[stdin\]:)(\d+)", said), re.search(r"(?i)(syntax ?error|unexpected).*", said)
    return {"syntax": {"line": int(line[1]) if line else 0, "name": why[0] if why else said}} if done.returncode else {}


def run(job: Json) -> Json:
    """Output goes to files, since what a hook leaves running would hold a pipe open."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        env = os.environ | job["env"]
        child = subprocess.Popen(
            job["argv"], stdin=subprocess.PIPE, stdout=out, stderr=errors, env=env, start_new_session=True
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.communicate(job["input"].encode(), timeout=HOOK_SECONDS)
        code = child.poll()
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        stdout, stderr = (os.pread(file.fileno(), 1 << 20, 0).decode(errors="replace") for file in (out, errors))
        return {"exit_code": code, "stdout": stdout, "stderr": stderr}


def main() -> None:
    warnings.simplefilter("ignore")
    request = json.load(sys.stdin)
    root, unloadable = Path(request["root"]), frozenset(request["unloadable"])
    scripts: Json = {}
    queue = [(root / it["path"], it["language"], it["is_on_host"]) for it in request["scripts"]]
    with contextlib.redirect_stdout(sys.stderr):
        for path, language, is_on_host in queue:
            name = str(path.relative_to(root))
            if name in scripts:
                continue
            if not path.is_file():
                found: Json = {"skipped": "git ignores it, or it lies outside the plugin"}
            elif language == "python":
                try:
                    found, uses = examine_python(path, root, unloadable)
                except Exception as error:  # noqa: BLE001 - it is reported as not checked.
                    found, uses = {"skipped": f"it could not be analysed: {error!r}"}, []
                queue.extend((used, language, is_on_host) for used in uses)
            else:
                found = parse_with(
                    ["bash", "-n", "-O", "extglob"] if language == "shell" else ["node", "--check"], path
                )
            scripts[name] = found | {"is_on_host": is_on_host}
    python = "{}.{}".format(*sys.version_info)
    json.dump({"python": python, "scripts": scripts, "commands": list(map(run, request["commands"]))}, sys.stdout)


if __name__ == "__main__":
    main()
