//! Snapshots of what each command prints, and of its exit code. `INSTA_UPDATE=always` rewrites them.

use crate::support::server::{Server, say, turn};
use crate::support::{Project, Transcript};
use cowork_test_macros::e2e;

const NOTES: &str = "cassettes/release-notes.cassette.json";

fn suite(project: &mut Project) -> Transcript<'_> {
    project.set("COWORK_HARNESS_NO_HEARTBEAT", "1");
    let write = |name: &str, rest: &str| {
        let script = "model_script:\n  - bash: cat mnt/uploads/word > mnt/outputs/word\n  - Done.";
        let head = "fidelity: container\nprompt: Go.\nsession: {uploads: [../word]}";
        project.write(name, format!("{head}\n{script}\nassert:\n  - file_exists: outputs/word\n{rest}"));
    };
    project.write("word", "one\n");
    write("suite/a-passes.yaml", "");
    write("suite/b-fails.yaml", "  - transcript_contains: Farewell\n  - tool_called: Write\n");
    let asks = "model_script: [{ask: {question: 'Which?', options: [Red, Blue]}}, Done.]";
    project.write("asks.yaml", format!("fidelity: container\nprompt: Go.\nassert: [result: success]\n{asks}"));
    Transcript::new(project)
}

#[e2e]
fn usage(project: &mut Project) {
    let mut log = Transcript::new(project);
    log.each(&[
        "--help",
        "help run",
        "lint --help",
        "daemon stop -h",
        "--version",
        "runn",
        "run",
        "daemon",
        "run a --",
    ]);
    log.each(&["--run-dir run a.yaml", "run a.yaml --repeat 1", "critique a --prompt b --repeat 2", "chat"]);
    log.both(&["run missing.yaml", "replay missing", "trace local_nothing", "cancel nothing", "watch missing"]);
    log.each(&["daemon stop"]);
    log.both(&["answer local_x --gate 1 --choose a", "gates", "status", "daemon status", "daemon stop", "vm status x"]);
    log.each(&["sync --import missing.json", "agent fetch nothing", "image build --full --bare", "doctor --tier x"]);
    log.each(&["boundary-check nothing", "completions nothing", "man --out man", "assertions", "daemon stop"]);
    log.check("usage");
}

#[e2e]
fn linters(project: &mut Project) {
    project.copy_examples();
    project.write("typo.yaml", "prompt: Go.\nassert:\n  - tool_caled: Read\n");
    project.write("bad/SKILL.md", "---\nname: Bad Name\n---\nRead /sessions/x/mnt/uploads/a.txt with Read.\n");
    let mut log = Transcript::new(project);
    log.both(&["lint scenarios", "lint typo.yaml", "lint-skill bad", "analyze-skill bad", "init plugins/holidays"]);
    log.both(&["resolve-agent-types plugins/release-notes", "init-redact", "decide --answer stage=Change"]);
    log.each(&["scaffold --name first --prompt Go --file outputs/a --gate who=Me", "lint typo.yaml --json"]);
    log.check("linters");
}

#[e2e]
fn cassettes(project: &mut Project) {
    project.copy_examples();
    let mut log = Transcript::new(project);
    log.both(&["replay cassettes", "verify-cassettes cassettes --margins", "rehash cassettes --dry-run"]);
    log.both(&[&format!("inspect {NOTES}"), &format!("diff {NOTES} {NOTES}"), &format!("trace {NOTES}")]);
    for view in "tools questions dispatches tool-durations tool-errors files usage subagent-research".split(' ') {
        log.both(&[&format!("trace {NOTES} --view {view}")]);
    }
    log.both(&[&format!("verify-run {NOTES}"), "report cassettes --markdown r.md --junit r.xml"]);
    log.each(&["replay cassettes --explain --mutate", &format!("scaffold {NOTES}")]);
    project.edit("plugins/release-notes/skills/draft/SKILL.md", "---\n\n", "---\n\nBe brief.\n");
    project.write("cassettes/torn.cassette.json", "{");
    log.both(&["replay cassettes --markdown r.md --junit r.xml", "verify-cassettes cassettes"]);
    ["r.md", "r.xml"].iter().for_each(|name| log.file(name));
    log.check("cassettes");
}

#[e2e(native)]
fn runs(project: &mut Project) {
    let mut log = suite(project);
    log.both(&["run suite -j 1 --markdown r.md --junit r.xml", "run asks.yaml"]);
    ["r.md", "r.xml"].iter().for_each(|name| log.file(name));
    let [a, b] = ["suite/a-passes.yaml", "suite/b-fails.yaml"].map(|file| log.run(&format!("run {file} -q")).run_dir());
    let [a, b] = [&a, &b].map(|dir| dir.file_name().unwrap().to_str().unwrap());
    log.both(&[&format!("diff {a} {b}"), &format!("status {b}"), &format!("verify-run {a} suite/b-fails.yaml")]);
    log.both(&["status --latest-for b-fails", "prune --dry-run", "migrate-run-dir"]);
    log.each(&["stats --metric pass-rate", "run asks.yaml --on-unanswered first", "run suite --shard 3/3"]);
    log.check("runs");
}

#[e2e(native)]
fn batches(project: &mut Project) {
    project.write("matrix.yaml", "models: [one, two, three]");
    let mut log = suite(project);
    log.both(&[
        "run suite/a-passes.yaml --repeat 2 -j 1",
        "run suite/b-fails.yaml --matrix matrix.yaml --max-cells 2 -j 1",
    ]);
    log.both(&["run asks.yaml --repeat 2 -j 1", "run suite --shard 1/2 --detach"]);
    log.each(&["run suite --matrix matrix.yaml", "skill . Go --dry-run --answer a=b"]);
    log.check("batches");
}

#[e2e(native)]
fn recording(project: &mut Project) {
    suite(project);
    let mut log = Transcript::new(project);
    log.both(&["record suite --dry-run", "record suite", "record suite/b-fails.yaml", "record suite/a-passes.yaml"]);
    project.write("word", "two\n");
    log.both(&["rerun cassettes"]);
    project.write("cassettes/torn.cassette.json", "{");
    log.both(&["rerun cassettes --accept -j 1", "record cassettes --rerecord-stale"]);
    log.check("recording");
}

#[e2e(native)]
fn skills(project: &mut Project) {
    project.write("kit/skills/report/SKILL.md", "---\ndescription: Reports.\n---\nAdd up the rows.");
    let model = Server::start(|seen, out| match seen.body.find("CANARY-") {
        Some(at) => turn(out, &say(&format!(r#"{{"items": [{{"idea": "{}"}}]}}"#, &seen.body[at..at + 23]))),
        None => turn(out, &say("The total is 5.")),
    });
    project.go_live(&model);
    let mut log = Transcript::new(project);
    log.both(&["skill kit Sum", "probe-dispatch kit Sum --fidelity container"]);
    log.each(&["run kit --dry-run"]);
    let critique = project.cowork(&["critique", "kit", "--prompt", "Sum", "--out", "critique.txt"]).exits(0);
    let session = critique.run_dir().file_name().unwrap().to_str().unwrap().to_owned();
    project.write("critique.txt", project.read("critique.txt").replace(&session, "[SESSION]"));
    log.file("critique.txt");
    log.check("skills");
}
