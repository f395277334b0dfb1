"""Writes the items of a stock list that are running low."""

import argparse
import csv
import json
from pathlib import Path

from units import in_pieces

parser = argparse.ArgumentParser()
parser.add_argument("stock", type=Path)
parser.add_argument("--below", type=int, default=1)
parser.add_argument("--output", type=Path, required=True)
options = parser.parse_args()

with options.stock.open(newline="", encoding="utf-8-sig") as lines:
    low = [row["item"] for row in csv.DictReader(lines) if in_pieces(row["amount"]) < options.below]
options.output.write_text(json.dumps(low))
