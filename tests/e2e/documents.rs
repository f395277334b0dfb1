//! Checks on Office files, PDFs and tables, which Cowork's own libraries write here.

use crate::support::{Outcome, Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

const MAKE: &str = r##"
import os, sys, docx, openpyxl, pptx, pypdf
from reportlab.pdfgen.canvas import Canvas
os.chdir(sys.argv[1])
TOTAL = 12
word = docx.Document()
word.add_paragraph("The to").add_run(f"tal is {TOTAL}").bold = True
word.add_table(1, 1).cell(0, 0).text = "Write to owner@example.com"
word.sections[0].header.paragraphs[0].text = "Draft"
word.save("a.docx")
deck = pptx.Presentation()
deck.slides.add_slide(deck.slide_layouts[0]).notes_slide.notes_text_frame.text = "Speak slowly"
deck.save("a.pptx")
book = openpyxl.Workbook()
for row in [["Sales"], [], ["Region", "Total"], ["North", TOTAL], ["South", 0.1 + 0.2]]:
    book.active.append(row)
book.create_sheet("Sums").append(["=1+1"])
book.create_sheet("Broken").append(["#REF!"])
book.save("a.xlsx")
page = Canvas("a.pdf", invariant=True)
page.drawString(70, 700, "Payment is due")
page.drawString(70, 680, "in March")
page.save()
locked = pypdf.PdfWriter(clone_from="a.pdf")
locked.encrypt("word", algorithm="RC4-128")
locked.write("locked.pdf")
open("~$a.docx", "w").write("a lock file")
"##;

fn make(project: &mut Project, rest: &str) -> Outcome {
    project.write("make/SKILL.md", "---\ndescription: Makes.\n---\nMake.");
    project.write("make/make.py", MAKE);
    let script = json!([{"skill": "make"}, {"bash": "python3 {{skill_dir}}/make.py {{outputs}}"}, "Done."]);
    project.play("container", &format!("session: {{skills: {{local: [make]}}}}\n{rest}"), script)
}

fn outcomes(run: &Outcome) -> Vec<&'static str> {
    let word = |entry: &serde_json::Value| match (entry["pass"] == true, entry["unavailable"] == true) {
        (true, _) => "holds",
        (_, true) => "unavailable",
        _ => "fails",
    };
    run.result()["assertions"].as_array().unwrap().iter().map(word).collect()
}

fn assertions(checks: &[(&str, &str)]) -> String {
    format!("assert:\n{}", String::from_iter(checks.iter().map(|(check, _)| format!("  - {check}\n"))))
}

#[e2e(native)]
fn text_and_cells_are_checked_live_and_on_replay(project: &mut Project) {
    let checks = [
        (
            "artifact_text: {artifact: outputs/a.docx, contains: [The total is 12, Write to, Draft], not_contains: [w:t]}",
            "holds",
        ),
        ("artifact_text: {artifact: outputs/a.docx, contains: [The total is 13]}", "fails"),
        ("artifact_text: {artifact: outputs/a.pptx, matches: speak slowly}", "holds"),
        ("artifact_text: {artifact: outputs/a.pdf, contains: [due in March]}", "holds"),
        ("artifact_text: {artifact: outputs/locked.pdf, not_contains: [March]}", "unavailable"),
        ("artifact_text: {artifact: outputs/a.xlsx, contains: [North 12]}", "holds"),
        ("artifact_text: {artifact: outputs/a.xlsx, not_contains: [West]}", "unavailable"),
        ("artifact_table: {artifact: outputs/a.xlsx, cell: B5, equals: 0.3}", "holds"),
        ("artifact_table: {artifact: outputs/a.xlsx, cell: B4, gt: 12}", "fails"),
        ("artifact_table: {artifact: outputs/a.xlsx, cell: C4, absent: true, rows: 2}", "holds"),
        ("artifact_table: {artifact: outputs/a.xlsx, column: total, gt: 0, contains: [12]}", "holds"),
        ("artifact_table: {artifact: outputs/a.xlsx, column: Region, equals: North}", "fails"),
        ("artifact_table: {artifact: outputs/a.xlsx, column: Region, row: 2, in: [South]}", "holds"),
        ("artifact_table: {artifact: outputs/a.xlsx, column: Cost}", "fails"),
        ("artifact_table: {artifact: outputs/a.xlsx, sheet: Sums, cell: A1, equals: 2}", "unavailable"),
        ("artifact_table: {artifact: outputs/a.xlsx, sheet: Sums, no_errors: true}", "unavailable"),
        ("artifact_table: {artifact: outputs/a.xlsx, sheet: Sheet, no_errors: true}", "holds"),
        ("artifact_table: {artifact: outputs/a.xlsx, no_errors: true}", "fails"),
        ("artifact_table: {artifact: outputs/a.xlsx, sheet: None, rows: 0}", "fails"),
    ];
    let (run, expected) = (make(project, &assertions(&checks)).exits(1), checks.map(|(_, outcome)| outcome));
    assert_eq!(outcomes(&run), expected, "{}", run.failures());
    assert!(!run.signals().contains(&"corrupt_artifact".into()), "{}", run.failures());
    assert_has(&run.failures(), "Broken!A1 is #REF!");
    assert_has(&run.failures(), "the nearest is `The total is 12`");
    project.json(&["record", "test.yaml", "--allow-failing", "--max-artifact-bytes", "10"]).exits(0);
    assert_eq!(outcomes(&project.json(&["replay", TEST_CASSETTE]).exits(1)), expected);
}

#[e2e]
fn a_csv_gives_the_same_table_however_it_was_saved(project: &mut Project) {
    project.use_any_backend();
    for (name, text) in [
        ("plain", "Region,Total\nNorth,12.5\nSouth,7\n"),
        ("excel", "\u{feff}Region;Total\r\nNorth;12,5\r\nSouth;7\r\n\r\n"),
        ("titled", "Sales by region\n\nRegion\tTotal\nNorth\t12.5\n\nSouth\t7"),
    ] {
        project.write(&format!("data/{name}.csv"), text);
    }
    let rest = "session: {folders: [from: data]}\nassert: [artifact_table: {artifact: data/*.csv, column: Total, equals: [12.5, 7], rows: 2}]";
    project.play("container", rest, json!(["Done."])).exits(0);
    project.edit("data/excel.csv", "12,5", "12,6");
    assert_has(&project.json(&["run", "test.yaml"]).exits(1).failures(), "in data/excel.csv, B2 is");
}

#[e2e(any)]
fn a_corrupt_deliverable_fails_and_one_that_was_given_does_not(project: &mut Project) {
    project.write("notes/old.docx", "broken before the run");
    let session = "session: {folders: [from: notes]}";
    project.shell(session, "echo scratch > a.docx").exits(0);
    let writes = "echo '# Report' > {{outputs}}/a.docx; echo more >> {{mnt}}/notes/old.docx";
    let run = project.shell(session, writes).exits(1);
    assert_eq!(run.signals(), ["corrupt_artifact"; 2]);
    assert_has(&run.failures(), "outputs/a.docx is corrupt");
    project.shell(&format!("{session}\nassert: [allow_corrupt_artifact: [outputs/a.docx, notes/*]]"), writes).exits(0);
}

#[e2e(native)]
fn a_rerun_a_diff_and_the_page_show_what_a_document_says(project: &mut Project) {
    let before = make(project, "rerun_ignore: [outputs/locked.pdf]\nassert: [result: success]").exits(0).run_dir();
    project.cowork(&["init-redact"]).exits(0);
    project.json(&["record", "test.yaml"]).exits(0);
    let cassette = project.read_json(TEST_CASSETTE);
    let word = cassette["artifacts"].as_array().unwrap().iter().find(|file| file["path"] == "outputs/a.docx").unwrap();
    assert!(word["body"].is_null() && word["document"]["prose"].to_string().contains("Write to [REDACTED"), "{word}");
    project.json(&["rerun", TEST_CASSETTE]).exits(0);

    project.edit("make/make.py", "TOTAL = 12", "TOTAL = 13");
    let changed = project.cowork(&["rerun", TEST_CASSETTE, "--html", "r.html"]).exits(1);
    let diff = project.cowork(&["diff", before.to_str().unwrap(), changed.run_dir().to_str().unwrap()]).exits(1);
    for line in ["-The total is 12", "+The total is 13", "-Sheet!B4: 12", "+Sheet!B4: 13"] {
        assert_has(&changed.stderr, line);
        assert_has(&diff.stdout, line);
    }
    ["<td>North</td>", "Speak slowly", "Payment is due"]
        .iter()
        .for_each(|shown| assert_has(&project.read("r.html"), shown));

    project.edit("make/make.py", "deck = ", "os.truncate('a.docx', 900)\ndeck = ");
    assert_has(&project.cowork(&["rerun", TEST_CASSETTE]).exits(1).stderr, "it is corrupt");
}
