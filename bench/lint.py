"""Measure `cowork lint` on 100 scenarios, and optionally another tool's, in one run."""

import argparse
import shlex
import tempfile
from pathlib import Path

from measuring import DIST_BUILD, compare

SCENARIO = """fidelity: container
prompt: Make report {serial} from the file that I uploaded.
answers:
  - when_question: 'which (format|layout)'
    choose: Markdown
assert:
  - result: success
  - skill_triggered: 'expenses:report'
  - question_asked: 'format'
  - transcript_matches: 'report {serial}: \\d+ rows'
  - tool_not_called: WebSearch
  - artifact_json: {{artifact: outputs/report.json, path: total, equals: {serial}}}
  - no_delete_in_outputs: true
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cowork", type=Path, default=DIST_BUILD)
    parser.add_argument("--other", metavar="COMMAND", help="such as: cowork-harness")
    args = parser.parse_args()
    tools = [[str(args.cowork.resolve())], *([shlex.split(args.other)] if args.other else [])]
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch) / "project"
        project.mkdir()
        for serial in range(100):
            (project / f"{serial}.yaml").write_text(SCENARIO.format(serial=serial), encoding="utf-8")
        ours, *others = compare([[*tool, "lint", "."] for tool in tools], project, 11)
    print(f"100 scenarios: {ours.seconds * 1000:.1f} ms")
    for other in others:
        print(f"  the other tool: {other.seconds * 1000:.0f} ms ({other.seconds / ours.seconds:.1f}x)")


if __name__ == "__main__":
    main()
