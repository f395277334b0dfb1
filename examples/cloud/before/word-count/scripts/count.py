"""Counts the words of each upload. It assumes the folders of a local session, which the cloud lacks."""

import json
from pathlib import Path

mnt = next(Path("/sessions").iterdir()) / "mnt"
counts = [len(upload.read_text().split()) for upload in sorted((mnt / "uploads").iterdir())]
(mnt / "outputs/counts.json").write_text(json.dumps({"words": sum(counts)}))
