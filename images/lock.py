#!/usr/bin/env python3
"""Resolves packages.txt into parts.json and digests.json, which hold names, versions and digests, and no address.

It needs Python 3.11, micromamba, uv and npm, and uses their mirrors. A part that does not resolve for a platform is left
out there, and is named at the end.
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
LANES = ("local", "remote")
PLATFORMS = {"linux-64": "x86_64-manylinux_2_28", "linux-aarch64": "aarch64-manylinux_2_28"}
Json = dict[str, Any]
Fields = dict[str, list[str]]


def read_list() -> tuple[dict[str, Fields], str]:
    """Each section's words by key, with those of a plain list under "", and the digest of all but the comments."""
    lines = [line for line in (HERE / "packages.txt").read_text().splitlines() if line and not line.startswith("#")]
    sections: dict[str, Fields] = {}
    fields: Fields = {}
    for line in lines:
        if line.startswith("["):
            fields = sections.setdefault(line.strip("[]"), {})
        else:
            key, _, words = line.rpartition(": ")
            fields.setdefault(key, []).extend(words.split())
    return sections, hashlib.sha256("\n".join(lines).encode()).hexdigest()


SECTIONS, LIST_DIGEST = read_list()


def words(title: str, lane: str, key: str = "") -> list[str]:
    return [word for name in (title, f"{title} {lane}") for word in SECTIONS.get(name, {}).get(key, [])]


def name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", requirement.partition("==")[0]).lower()


def run(*command: str | Path, text: str = "", cwd: Path | None = None) -> str:
    return subprocess.run(command, input=text, cwd=cwd, check=True, text=True, stdout=subprocess.PIPE).stdout


def lock_conda(fields: Fields, platform: str, scratch: Path) -> list[str] | None:
    def solve(specs: list[str]) -> list[Json]:
        options = ["--dry-run", "--json", "--yes", "--override-channels", "--channel", "conda-forge"]
        plan = run("micromamba", "create", *options, "--prefix", scratch / "none", "--platform", platform, *specs)
        return list(json.loads(plan)["actions"]["LINK"])

    try:
        found = solve(fields["conda"]) if "conda" in fields else []
        found += [next(it for it in solve([name]) if it["name"] == name) for name in fields.get("alone", [])]
    except (subprocess.CalledProcessError, KeyError):
        return None
    kept = (it for it in found if it["name"] not in fields.get("without", []))
    return sorted(f"{it['url'].split('/')[-2]}/{it['fn']} {it['size']} {it['sha256']}" for it in kept)


def resolve(wanted: Iterable[str], limits: Iterable[str], python: str, target: str, scratch: Path) -> dict[str, Json]:
    (scratch / "limits.txt").write_text("\n".join(limits))
    options = ["--quiet", "--format", "pylock.toml", "--python-version", python, "--python-platform", target]
    lock = run("uv", "pip", "compile", "-", *options, "--constraints", scratch / "limits.txt", text="\n".join(wanted))
    return {package["name"]: package for package in tomllib.loads(lock)["packages"]}


def requirement(package: Json) -> str:
    files = package.get("wheels") or [package["sdist"]]
    hashes = sorted(f"--hash=sha256:{file['hashes']['sha256']}" for file in files)
    return " ".join([f"{package['name']}=={package['version']}", *hashes])


def modules_of(library: Distribution) -> set[str]:
    paths = (file.parts[0] for file in library.files or [] if file.suffix in (".py", ".so"))
    names = {path.removesuffix(".py").partition(".cpython")[0].partition(".abi3")[0] for path in paths}
    return {name for name in names if name.isidentifier() and name not in ("bin", "docs", "examples", "tests")}


def lock_libraries(lane: str, parts: dict[str, Fields], scratch: Path) -> tuple[dict[str, Json], Json]:
    """For each part of libraries its contents, and its requirements by platform."""
    python = next(it for it in parts["python"]["conda"] if it.startswith("python=")).removeprefix("python=")
    absent = {name_of(name) for name in words("absent", lane, "pip")}
    listed = [it for it in words("core pip", lane) + words("full pip", lane) if name_of(it) not in absent]
    named = {part: {name_of(it) for it in fields["pip"]} for part, fields in parts.items() if "pip" in fields}
    twins = {name_of(name) for fields in parts.values() for name in fields.get("same", [])}
    named["libraries"] = {name_of(it) for it in listed} - twins - set().union(*named.values())
    first = next(iter(PLATFORMS.values()))
    versions = {name: it["version"] for name, it in resolve(listed, [], python, first, scratch).items()}
    pins = [f"{name}=={version}" for name, version in versions.items()]
    files = {platform: resolve(pins, [], python, target, scratch) for platform, target in PLATFORMS.items()}

    contents, digests = {}, {}
    # Python's own part has setuptools.
    taken = twins | {"setuptools"} | set().union(*named.values())
    for part, roots in named.items():
        members = sorted(roots | resolve(roots, pins, python, first, scratch).keys() - taken)
        taken.update(members)
        folder = scratch / lane / part
        options = ["--quiet", "--no-deps", "--python-version", python, "--python-platform", first]
        run("uv", "pip", "install", *options, "--target", folder, *(f"{name}=={versions[name]}" for name in members))
        installed = list(distributions(path=[str(folder)]))
        commands = {entry.name for it in installed for entry in it.entry_points if entry.group == "console_scripts"}
        contents[part] = {
            "libraries": {it: versions[it] for it in members + [name_of(it) for it in parts[part].get("same", [])]},
            "modules": sorted(set().union(*map(modules_of, installed))),
            "programs": sorted(commands),
        }
        digests[part] = {platform: [requirement(found[name]) for name in members] for platform, found in files.items()}
    return contents, digests


def lock_npm(scratch: Path) -> Json:
    wanted = dict(word.rsplit("@", 1) for word in words("core npm", ""))
    (scratch / "package.json").write_text(json.dumps({"name": "globals", "dependencies": wanted}))
    # As after `npm install --global`, only the listed packages can be required.
    options = ["--install-strategy=shallow", "--omit-lockfile-registry-resolved", "--no-audit", "--no-fund"]
    run("npm", "install", "--package-lock-only", "--ignore-scripts", *options, cwd=scratch)
    packages = json.loads((scratch / "package-lock.json").read_text())["packages"]
    prose = ("resolved", "funding", "deprecated", "license", "engines")
    return {path: {key: value for key, value in entry.items() if key not in prose} for path, entry in packages.items()}


def lock(scratch: Path) -> tuple[Json, Json]:
    npm = lock_npm(scratch)
    described: Json = {}
    digests: Json = {}
    lanes: Json = {}
    for lane in LANES:
        titles = (title.split() for title in SECTIONS if title.startswith("part "))
        parts = {title[1]: SECTIONS[" ".join(title)] for title in titles if title[2:] in ([], [lane])}
        contents, requirements = lock_libraries(lane, parts, scratch)
        for name, fields in parts.items():
            is_shared = "pip" not in fields and f"part {name}" in SECTIONS
            key = f"{'shared' if is_shared else lane}/{name}"
            if key in described:
                continue
            part: Json = {"id": key, "isCore": fields.get("fetch") == ["always"]}
            part |= {field: fields[field] for field in ("programs", "needs", "omit", "keep") if field in fields}
            if "pip" in fields:
                part |= {"installer": "pip", "needs": ["python", *fields.get("needs", [])], **contents[name]}
                digests[key] = requirements[name]
            elif "npm" in fields:
                wanted = npm[""]["dependencies"]
                commands = sorted(it for package in wanted for it in npm[f"node_modules/{package}"].get("bin", {}))
                part |= {"installer": "npm", "libraries": wanted, "programs": commands}
                digests[key] = {platform: [] for platform in PLATFORMS}
            else:
                part["installer"] = "conda"
                solved = {platform: lock_conda(fields, platform, scratch) for platform in PLATFORMS}
                digests[key] = {platform: files for platform, files in solved.items() if files}
            described[key] = part | {"platforms": list(digests[key])}
        lanes[lane] = {
            "python": parts["python"]["conda"][0].removeprefix("python="),
            "otherPrograms": words("host", lane, "programs") + words("absent", lane, "programs"),
            "otherModules": words("absent", lane, "modules"),
        }
    return {"list": LIST_DIGEST, **lanes, "parts": list(described.values())}, {"parts": digests, "npm": npm}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        parts, digests = lock(Path(scratch))
    text = json.dumps(digests, indent=1) + "\n"
    (HERE / "digests.json").write_text(text)
    parts = {"digests": hashlib.sha256(text.encode()).hexdigest(), **parts}
    (HERE / "parts.json").write_text(json.dumps(parts, indent=1) + "\n")
    for platform in PLATFORMS:
        if unresolved := [part["id"] for part in parts["parts"] if platform not in part["platforms"]]:
            print(f"not resolved for {platform}: {' '.join(unresolved)}", file=sys.stderr)


if __name__ == "__main__":
    main()
