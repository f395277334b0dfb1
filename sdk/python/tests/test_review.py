import json

import pytest
from helpers import CASSETTE, refusal

from cowork_sdk import Client, passed, v1


def test_tests_are_discovered_with_their_places(client, project):
    (project / "scenarios/torn.yaml").write_text("prompt: [x")
    tests = {(test.kind, test.name): test for test in client.discover().tests}
    scenario, cassette = v1.DiscoveredTest.KIND_SCENARIO, v1.DiscoveredTest.KIND_CASSETTE
    assert tests[cassette, "release-notes"].scenario == str(project / "scenarios/release-notes.yaml")
    assert tests[scenario, "torn"].HasField("error")

    (test,) = client.discover("scenarios/expense-report.yaml").tests
    lines = (project / "scenarios/expense-report.yaml").read_text().splitlines()
    assert lines[test.assertions[0].location.line - 1] == f"  - {test.assertions[0].text}" == "  - result: success"


def test_files_and_unsaved_text_are_linted(client, project):
    def errors(*targets, **keywords):
        return [found for found in client.lint(*targets, **keywords) if found.severity == found.SEVERITY_ERROR]

    file = "scenarios/expense-report.yaml"
    assert errors(file) == errors("plugins/expenses", skill=True) == []
    (typo,) = errors(unsaved={file: "fidelity: container\nprompt: Go.\nassert:\n  - tool_caled: Bash\n"})
    assert (typo.rule, typo.location) == ("unknown-assert-key", v1.Location(file=str(project / file), line=4, column=5))
    assert [found.rule for found in errors(["data"], skill=True)] == ["no-skill"]


def test_kept_runs_are_traced_compared_judged_and_paged(client, scenario, project):
    files = [scenario([{"bash": f"echo 1 > {{{{outputs}}}}/{name}.json"}, "Done."], f"{name}.yaml") for name in "ab"]
    a, b = [test.run_id for test in client.run_job(files, concurrency=1).wait().tests]

    assert [step.name for step in client.trace(a, "tools").steps.rows] == ["Bash"]
    assert "a.json" in client.trace(a, "tools", full_results=True).steps.rows[0].full_input
    assert [file.path for file in client.inspect(a).artifacts.files] == ["outputs/a.json"]
    assert client.diff(a, a).identical
    assert client.diff(a, b).recordings.files.added == ["outputs/b.json"]

    stricter = scenario(["Done."], "stricter.yaml", **{"assert": [{"file_exists": "outputs/b.json"}]})
    assert (passed(client.verify_run(a, stricter)), passed(client.verify_run(b, stricter))) == (False, True)
    assert client.report([a, b]).content.lower().startswith("<!doctype html")
    assert passed(client.report(a, "markdown"))

    page = client.list_past_runs(page_size=1)
    assert ([run.run_id for run in page.runs], page.next_page_token != "") == ([b], True)
    assert [run.run_id for run in client.past_runs(page_size=1)] == [b, a]
    assert [run.run_id for run in client.past_runs(scenario="a")] == [a]
    assert [(group.scenario, group.passes) for group in client.stats().groups] == [("a", 1), ("b", 1)]
    with Client(cwd=project / "data") as elsewhere:
        assert list(elsewhere.past_runs(project=".")) == []
        assert len(list(elsewhere.past_runs(project=project))) == 2


def test_a_cassette_is_verified(client, project):
    assert passed(client.verify_cassettes("cassettes"))
    cassette = json.loads((project / CASSETTE).read_text())
    cassette["scenario"]["prompt"] = "Pay $1,200.00 now."
    (project / CASSETTE).write_text(json.dumps(cassette))
    verified = client.verify_cassettes(v1.VerifyCassettesRequest(target=CASSETTE, skip_scenario_drift=True))
    assert not passed(verified)
    assert any("$1,200" in finding.sample for finding in verified.cassettes[0].findings)


def test_an_unknown_target_or_view_is_refused(client):
    assert "no-such-run" in refusal(client.trace, "no-such-run").message
    with pytest.raises(ValueError, match="tool-errors"):
        client.trace(CASSETTE, "errors")
