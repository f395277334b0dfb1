"""Measure `cowork replay`, and optionally another tool's, on the same cassettes in one run."""

import argparse
import json
import multiprocessing
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from measuring import DIST_BUILD, REPOSITORY, compare

SEED = "cassettes/release-notes.cassette.json"
WORKLOADS = {
    "one cassette": SEED,
    "200 copies of it": "copies",
    "200 different cassettes": "different",
    "a 20 MB cassette": "large/large.cassette.json",
}


def extra_call(serial: int) -> list[str]:
    """One shell call with 10 KB of output, which the agent logs twice."""
    output = "".join(f"row {serial}.{line}: 12.50 meals and lodging\n" for line in range(280))
    call = {"type": "tool_use", "id": f"toolu_{serial}", "name": "Bash", "input": {"command": f"cat part{serial}"}}
    result = {"type": "tool_result", "tool_use_id": f"toolu_{serial}", "content": output}
    return [
        json.dumps({"type": "assistant", "message": {"id": f"msg_{serial}", "content": [call]}}),
        json.dumps({"type": "user", "message": {"content": [result]}, "tool_use_result": {"stdout": output}}),
    ]


def add_different(project: Path, serial: int) -> None:
    """A cassette with a scenario, a session file, a prompt, patterns and ids of its own. Only the plugin is shared."""
    own = {
        "release-notes.yaml": f"notes-{serial}.yaml",
        '"name": "release-notes"': f'"name": "notes-{serial}"',
        "Draft release notes from": f"Draft the notes of release {serial} from",
        "who .* for": f"who .* for|audience {serial}",
        "Skill|Bash|Agent": f"Skill|Bash|Agent|Tool{serial}",
    }
    for seed, copy in [
        (SEED, f"different/{serial}.cassette.json"),
        ("scenarios/release-notes.yaml", f"scenarios/notes-{serial}.yaml"),
        ("sessions/release-notes.yaml", f"sessions/notes-{serial}.yaml"),
    ]:
        text = (project / seed).read_text(encoding="utf-8")
        for old, new in own.items():
            text = text.replace(old, new)
        text = re.sub(r"\b[0-9a-f]{8}(?=-[0-9a-f]{4}-)", lambda found: f"{int(found[0], 16) ^ serial:08x}", text)
        (project / copy).write_text(text, encoding="utf-8")


def make_project(project: Path) -> None:
    shutil.copytree(REPOSITORY / "examples", project)
    for command in (["git", "init", "--quiet"], ["git", "add", "."]):
        subprocess.run(command, cwd=project, check=True)
    for folder in ("copies", "different", "large"):
        (project / folder).mkdir()
    for serial in range(200):
        shutil.copy(project / SEED, project / f"copies/{serial}.cassette.json")
        add_different(project, serial)
    cassette = json.loads((project / SEED).read_text(encoding="utf-8"))
    cassette["events"][-1:-1] = [line for serial in range(940) for line in extra_call(serial)]
    (project / WORKLOADS["a 20 MB cassette"]).write_text(json.dumps(cassette, indent=2), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cowork", type=Path, default=DIST_BUILD)
    parser.add_argument("--other", metavar="COMMAND", help="such as: cowork-harness")
    parser.add_argument("--repeats", type=int, default=11)
    args = parser.parse_args()
    tools = [[str(args.cowork.resolve())], *([shlex.split(args.other)] if args.other else [])]
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch) / "project"
        # A child's peak memory is never below its parent's, so this process must stay small.
        maker = multiprocessing.Process(target=make_project, args=[project])
        maker.start()
        maker.join()
        for name, target in WORKLOADS.items():
            ours, *others = compare([[*tool, "replay", target] for tool in tools], project, args.repeats)
            print(f"{name}: {ours.seconds * 1000:.1f} ms, {ours.peak_mib:.0f} MiB")
            for other in others:
                print(
                    f"  the other tool: {other.seconds * 1000:.0f} ms ({other.seconds / ours.seconds:.1f}x),"
                    f" {other.peak_mib:.0f} MiB ({other.peak_mib / ours.peak_mib:.1f}x)"
                )


if __name__ == "__main__":
    main()
