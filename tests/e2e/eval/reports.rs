//! An eval's page, in a real browser, and its other reports.

use super::{case, eval, folder, kit, prompt};
use crate::support::{Project, assert_has, browse};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e(needs(crate::linters::obstacle))]
fn a_cell_of_the_page_opens_its_runs(project: &mut Project) {
    let _model = kit(project);
    project.set("COWORK_HARNESS_SCRUB_VALUES", "hunter2-secret");
    let write = json!(["Bash", {"command": "echo 'Net 30 hunter2-secret' >mnt/outputs/terms.md"}]);
    let graders = [["polite", "type: llm", "It is polite."], ["short", "type: llm", "It never rambles."]];
    case(project, "a<img src=x>|", json!([write, "<script>alert(1)</script> Done"]), &graders);
    let query = json!([{"query": prompt(json!([["Skill", {"skill": "kit:memo"}], "Done"])), "should_trigger": true}]);
    project.write("kit/skills/notes/evals/trigger-evals.json", query.to_string());
    project.set("GITHUB_ACTIONS", "true");
    let ran = eval(project, "kit --runs 1 --html page.html --junit junit.xml --markdown summary.md").exits(1);

    let probe = "
        const shown = () => [...document.querySelectorAll('section.runs')].filter(it => it.checkVisibility());
        const [before, cell] = [shown().length, document.querySelector('table.eval a')];
        const share = name => (cell.querySelector(name).getBoundingClientRect().width / cell.querySelector('.interval').getBoundingClientRect().width).toFixed(1);
        const range = share('.range');
        cell.click();
        const text = shown().map(it => it.textContent).join();
        return {
            before, after: shown().length, range, foreign: document.querySelectorAll('img, b').length + document.scripts.length - 1,
            holds: ['looked', 'echo', 'terms.md', 'Net 30 [REDACTED]', 'alert(1)'].filter(it => text.includes(it)).length,
            triggers: document.querySelectorAll('table.eval')[1].innerText.includes('taken by kit:memo'),
            isNarrow: document.documentElement.scrollWidth <= innerWidth,
        }";
    let expected =
        json!({"before": 0, "after": 1, "range": "0.9", "foreign": 0, "holds": 5, "triggers": true, "isNarrow": true});
    assert_eq!(browse(project, "page.html", probe), expected);

    let cases = crate::reports::junit(project);
    assert_eq!(json!([cases[0], cases[1][1], cases[2]]), json!([["kit: a<img src=x>|", "failure"], "failure", null]));
    let summary = project.read("summary.md");
    ["50% (5 to 95)", "recall 0%"].iter().for_each(|text| assert_has(&summary.replace('\\', ""), text));
    assert_has(&ran.stderr, "::error file=kit/skills/notes/evals/trigger-evals.json,");
    for file in walkdir::WalkDir::new(folder(&ran)).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        assert!(!std::fs::read_to_string(file.path()).unwrap().contains("hunter2"), "{}", file.path().display());
    }

    project.write("printed.json", &ran.stdout);
    for source in ["printed.json", &folder(&ran)] {
        project.cowork(&["report", source, "--markdown", "again.md"]);
        assert_eq!(project.read("again.md"), summary);
    }
}
