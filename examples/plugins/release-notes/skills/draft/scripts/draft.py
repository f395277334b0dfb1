"""Group `kind: text` lines into release notes. Customers are spared the internal changes."""

import sys
from pathlib import Path

HEADINGS = {"feat": "New", "fix": "Fixed", "internal": "Under the hood"}


def main(source: Path, audience: str, target: Path) -> None:
    changes = [line.partition(":") for line in source.read_text(encoding="utf-8-sig").splitlines()]
    lines = ["# Release notes"]
    for kind, heading in HEADINGS.items():
        items = [f"- {text.strip()}" for prefix, _, text in changes if prefix == kind]
        if items and (kind != "internal" or audience == "engineers"):
            lines += ["", f"## {heading}", "", *items]
    target.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
