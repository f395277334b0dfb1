"""Total a CSV of expenses by category, and write the result as JSON."""

import csv
import json
import sys
from collections import defaultdict
from decimal import Decimal
from pathlib import Path


def main(source: Path, target: Path) -> None:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    with source.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            totals[row["category"]] += Decimal(row["amount"])
    report = {
        "total": float(sum(totals.values())),
        "largest": max(totals, key=totals.__getitem__),
        "categories": {name: float(amount) for name, amount in sorted(totals.items())},
    }
    target.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    print(f"total {report['total']:.2f}, mostly {report['largest']}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
