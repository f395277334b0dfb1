"""Counts the words of the files that it is given: count.py <result> <file>..."""

import json
import sys
from pathlib import Path

result, *uploads = map(Path, sys.argv[1:])
result.write_text(json.dumps({"words": sum(len(upload.read_text().split()) for upload in uploads)}))
