"""Seeds one bug at a time in copies of examples/pantry, and counts those that `cowork check` names.

It exits 1 if one is missed, or if the sound plugin has a finding.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SKILL, MANIFEST, HOOKS = "skills/stock/SKILL.md", ".claude-plugin/plugin.json", "hooks/hooks.json"
COUNT, TODAY, LIST = (f"skills/stock/scripts/{name}" for name in ("count.py", "today.sh", "list.js"))
LAST_STEP, START = "4. Hand", "options = parser.parse_args()"

# The rule that must name it, words that its message must hold, and the edit: a file, its old text, and its new text.
# With no old text the file is replaced, or removed if there is no new text either.
BUGS: list[tuple[str, str, str, str | None, str | None]] = [
    ("manifest-invalid", "JSON", MANIFEST, '"1.0.0",', '"1.0.0"'),
    ("manifest-invalid", "author", MANIFEST, '"version"', '"author": "Example", "version"'),
    ("plugin-bin-folder", "bin/", "bin/count", None, "#!/bin/sh\n"),
    ("frontmatter-unread", "first line", SKILL, "---\nname", "\n---\nname"),
    ("description-missing", "description", SKILL, "description:", "summary:"),
    ("description-too-long", "1024", SKILL, "Counts a", "Counts " * 200),
    ("plugin-not-loaded", "userConfig", MANIFEST, '"version"', '"userConfig": 1, "version"'),
    ("tool-unknown", "Grap", "agents/checker.md", "Grep", "Grap"),
    ("tool-unknown", "cost", SKILL, LAST_STEP, "Call mcp__plugin_pantry_prices__cost. Hand"),
    ("subagent-type-not-found-in-plugin", "checker", "agents/checker.md", None, None),
    ("skill-missing", "pantry:stok", "commands/restock.md", "pantry:stock", "pantry:stok"),
    ("hook-event-unknown", "PreToolUsage", HOOKS, "PreToolUse", "PreToolUsage"),
    ("hook-matcher-idle", "write", HOOKS, "Write|Edit", "write|edit"),
    ("hook-failed", "exit code 127", "hooks/guard.sh", "if grep", "grepp x || exit\nif grep"),
    ("hook-failed", "validation", "hooks/guard.sh", "if grep", "echo '{\"decision\": \"nope\"}'\nif grep"),
    ("hook-failed", "PreCompact", HOOKS, "echo Keep", "ecoh Keep"),
    ("script-missing", "guards.sh", HOOKS, "guard.sh", "guards.sh"),
    ("script-not-executable", "today.sh", SKILL, "bash ${CLAUDE_SKILL_DIR}/scripts/today", "${CLAUDE_SKILL_DIR}/scripts/today"),
    ("server-failed", "ZeroDivisionError", "server/prices.py", "for line", "1 / 0\nfor line"),
    ("server-failed", "no tool", "server/prices.py", '"tools/list"', '"tool/list"'),
    ("server-invalid", "command", ".mcp.json", '"command"', '"cmd"'),
    ("script-missing", "count.py", COUNT, None, None),
    ("file-missing", "aisles.md", "skills/stock/references/aisles.md", None, None),
    ("script-syntax", "Python 3.10", COUNT, START, START + " +"),
    ("script-syntax", "unexpected token", TODAY, "*) date +%F ;;", "*) if date +%F ;;\nesac"),
    ("script-syntax", "SyntaxError", LIST, "slice(2);", "slice(2;"),
    ("script-import-missing", "polars", COUNT, "import csv", "import csv, polars"),
    ("script-import-missing", "tomllib", COUNT, "import csv", "import csv, tomllib"),
    ("script-import-missing", "datetime.UTC", COUNT, "import csv", "import csv\nfrom datetime import UTC"),
    ("script-import-missing", "units.in_pieces", "skills/stock/scripts/units.py", "in_pieces", "to_pieces"),
    ("script-import-missing", "chalk", LIST, 'require("fs")', 'require("chalk")'),
    ("script-name-undefined", "json", COUNT, "import json\n", ""),
    ("script-flag-unknown", "--below", COUNT, '"--below"', '"--under", dest="below"'),
    ("script-flag-unknown", "--full", SKILL, "--long", "--full"),
    ("script-flag-unknown", "--heading", SKILL, "--title", "--heading"),
    ("script-line-ends", "CRLF", TODAY, "\n", "\r\n"),
    ("script-interpreter", "needs bash", SKILL, "`bash $", "`sh $"),
    ("script-interpreter", "python3.12", SKILL, "python3 $", "python3.12 $"),
    ("program-missing", "gdate", TODAY, "*) date", "*) gdate"),
    ("author-path", "/Users/author", COUNT, START, START + '\nextra = Path("/Users/author/stock.csv").read_text()'),
    ("host-refused", "prices.example.com", COUNT, START, START + '\nimport requests\nrequests.get("https://prices.example.com/")'),
    ("host-refused", "api.example.com", SKILL, "   node $", "   curl -O https://api.example.com/offers\n   node $"),
    ("plugin-folder-write", "read-only", COUNT, START, START + '\n(Path(__file__).parent / "cache.json").write_text("")'),
    ("inline-command", "date", SKILL, LAST_STEP, "Today is !`date`. Hand"),
    ("argument-replaced", "$1.50", SKILL, LAST_STEP, "A bag costs $1.50. Hand"),
    ("plugin-root-in-vm-bash", "empty", SKILL, "node ${CLAUDE_SKILL_DIR}", "node $CLAUDE_SKILL_DIR"),
    ("skill-body-over-reattach-cap", "compaction", SKILL, LAST_STEP, "Be brief. " * 2000 + "Hand"),
    ("local-only", "/sessions", SKILL, "--output <outputs>", "--output /sessions/*/mnt/outputs"),
    ("cloud-only", "/mnt/user-data", SKILL, "--output <outputs>", "--output /mnt/user-data/outputs"),
]  # fmt: skip


def seed(plugin: Path, name: str, old: str | None, new: str | None) -> None:
    file = plugin / name
    if new is None:
        file.unlink()
    elif old is None:
        file.parent.mkdir(exist_ok=True)
        file.write_text(new)
    elif old in (text := file.read_text()):
        file.write_bytes(text.replace(old, new).encode())
    else:
        sys.exit(f"{name} no longer has {old!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cowork", type=Path, default=ROOT / "target/dist/cowork")
    parser.add_argument("--lane", help="with `local`, the bug that breaks only the cloud is left out")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="seed only every Nth bug")
    options = parser.parse_args()
    bugs = [bug for bug in BUGS if options.lane != "local" or bug[0] != "local-only"][:: options.every]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples/pantry", Path(folder, "sound"))
        for number, (_, _, *edit) in enumerate(bugs):
            name, old, new = edit
            seed(shutil.copytree(ROOT / "examples/pantry", Path(folder, str(number))), str(name), old, new)
        command = [
            options.cowork.resolve(),
            "check",
            ".",
            "--output-format",
            "json",
            *(["--lane", options.lane] if options.lane else []),
        ]
        report = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False).stdout)
    if report["error"]:
        sys.exit(report["error"]["message"])
    found = [it for it in report["findings"] if it["severity"] != "INFO"]
    missed = 0
    for number, (rule, words, name, *_) in enumerate(bugs):
        own = [(it["rule"], it["message"]) for it in found if it["file"].split("/")[0] == str(number)]
        if not any(said == rule and words in message for said, message in own):
            missed += 1
            print(f"missed: {rule} ({words}) in {name}; found {own}")
    alarms = [it for it in found + report["notChecked"] if it["file"].startswith("sound")]
    print(f"{len(bugs) - missed} of {len(bugs)} seeded bugs were named; the sound plugin has {alarms or 'no finding'}")
    sys.exit(bool(missed or alarms))


if __name__ == "__main__":
    main()
