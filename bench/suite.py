"""Time a token-free suite: one run at a time, with no flags, and with `--changed` after one script has changed."""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from measuring import DIST_BUILD, REPOSITORY, compare, scratch_environment

TESTS, PLUGINS = 12, 6
SCENARIO = """
fidelity: cowork
prompt: Make an expense report.
session: {uploads: [../data/expenses.csv], plugins: {local_plugins: [../copies/NUMBER/expenses]}}
model_script:
  - skill: expenses:report
  - bash: python3 {{skill_dir}}/scripts/total.py {{uploads}}/expenses.csv {{outputs}}/report.json
  - Here is the report.
assert: [artifact_json: {artifact: outputs/report.json, path: total, equals: 547.45}]
"""


def make_project(project: Path) -> None:
    shutil.copytree(REPOSITORY / "examples/data", project / "data")
    for number in range(PLUGINS):
        shutil.copytree(REPOSITORY / "examples/plugins/expenses", project / f"copies/{number}/expenses")
    (project / "tests").mkdir()
    for number in range(TESTS):
        (project / f"tests/{number}.yaml").write_text(SCENARIO.replace("NUMBER", str(number % PLUGINS)))
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for words in ("init --quiet", "add .", "commit --quiet --message all"):
        subprocess.run([*git, *words.split()], cwd=project, env=scratch_environment(project.parent), check=True)
    with (project / "copies/0/expenses/skills/report/scripts/total.py").open("a") as script:
        script.write("# An edit.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cowork", type=Path, default=DIST_BUILD)
    parser.add_argument("--cache", default=str(Path.home() / ".cache"), help="where the agent and the toolchain are")
    parser.add_argument("--jobs", nargs="*", default=["1"], help="the values of --jobs to compare with no flags")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    cowork = ["env", f"XDG_CACHE_HOME={args.cache}", "COWORK_SANDBOX=native", str(args.cowork.resolve())]
    variants = [*(["--jobs", jobs] for jobs in args.jobs), [], ["--changed"]]
    with tempfile.TemporaryDirectory() as home:
        project, environment = Path(home) / "project", scratch_environment(Path(home))
        make_project(project)
        try:
            samples = compare([[*cowork, "run", "tests", *flags] for flags in variants], project, args.repeats)
            dry_run = [*cowork, "run", "tests", "--changed", "--dry-run", "--output-format", "json"]
            affected = len(json.loads(subprocess.check_output(dry_run, cwd=project, env=environment))["plans"])
        finally:
            subprocess.run([*cowork, "daemon", "stop", "--force"], env=environment, capture_output=True, check=False)
    print(f"{TESTS} tests of {PLUGINS} plugins; the edit affects {affected}")
    for flags, sample in zip(variants, samples, strict=True):
        print(f"{' '.join(flags) or 'no flags'}: {sample.seconds:.2f} s")


if __name__ == "__main__":
    main()
