"""Runs an eval of 1,000 scripted runs, and prints the peak memory of the daemon and of the client."""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from measuring import DIST_BUILD, REPOSITORY, measure, scratch_environment

CASES = 20
SCENARIO = """
prompt: Make an expense report.
session: {uploads: [../data/expenses.csv], plugins: {local_plugins: [../plugins/expenses]}}
model_script:
  - skill: expenses:report
  - bash: python3 {{skill_dir}}/scripts/total.py {{uploads}}/expenses.csv {{outputs}}/report.json
  - Here is the report.
assert: [artifact_json: {artifact: outputs/report.json, path: total, equals: 547.45}]
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cowork", default=str(DIST_BUILD))
    parser.add_argument("--cache", default=str(Path.home() / ".cache"), help="where the agent and the toolchain are")
    parser.add_argument("--runs", type=int, default=1000)
    args = parser.parse_args()
    cowork = str(Path(args.cowork).resolve())
    with tempfile.TemporaryDirectory() as home:
        project = shutil.copytree(REPOSITORY / "examples", Path(home) / "project")
        (project / "cases").mkdir()
        for number in range(CASES):
            (project / f"cases/{number}.yaml").write_text(SCENARIO)
        environment = scratch_environment(Path(home)) | {"XDG_CACHE_HOME": args.cache, "COWORK_SANDBOX": "native"}
        try:
            client = measure([cowork, "eval", "cases", "--runs", str(args.runs // CASES)], project, environment)
            status = subprocess.check_output([cowork, "daemon", "status", "--output-format", "json"], env=environment)
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{json.loads(status)['pid']}/status").read_text())[0]
        finally:
            subprocess.run([cowork, "daemon", "stop", "--force"], env=environment, capture_output=True, check=False)
    print(f"{args.runs} runs in {client.seconds:.0f} s")
    print(f"peak memory: daemon {int(peak) * 1024 / 1e6:.0f} MB, client {client.peak_mib * 2**20 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
