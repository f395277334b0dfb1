//! Every command and flag that `cowork-harness` 3.5 documents is in `--help`.

use crate::support::Project;
use cowork_test_macros::e2e;

/// A command, then its flags without their dashes.
const SURFACE: &str = "
analyze-skill strict runtime
answer gate choose answer
assertions list
boundary-check session
chat raw fidelity model plugin upload folder verbose allow-host-writes allow-host-hooks
critique prompt prompt-file out skill evaluator-model dotenv keep fidelity upload folder plugin marketplace enable model allow-missing-capability allow-host-writes label timeout answer answer-policy on-unanswered decider-llm intent decider-model decider-cmd decider-dir
decide question option answer answer-policy decider-cmd decider-dir decider-llm intent decider-model
diff changelog view no-normalize
doctor tier
gates follow
init-redact force
inspect
lint json strict min-severity
lint-skill json strict
list
migrate-run-dir scenario write verbose
probe-dispatch fidelity plugin upload folder expect-write quiet verbose compact demo ablate-skill model label on-unanswered decider-cmd decider-dir allow-host-writes
prune keep-last pinned-older-than dry-run
record quiet verbose model out no-redact allow-failing force allow-host-inventory-fixture allow-host-inventory-findings max-artifact-bytes max-budget-usd concurrency rerecord-stale from-embedded on-unanswered decider-dir decider-llm intent decider-model dry-run
rehash session dry-run
replay strict fail-on-skill-drift explain best-effort-future-cassette quiet verbose assert-from reassert write allow-failing session mutate mutate-include mutate-exclude mutate-max-per-file mutate-max-total
run quiet verbose compact demo ablate-skill model label on-unanswered decider-cmd decider-dir repeat min-pass-rate stop-on-diverge allow-budget-stop max-budget-usd decider-model keep matrix max-cells allow-truncated-matrix concurrency
scaffold out name session tier prompt skill gate web-fetch content tool subagent file artifact no-delete egress-allowed egress-denied no-validate
skill prompt-file plugin marketplace enable upload folder fidelity answer answer-policy decider-llm intent decider-model session-id resume timeout allow-missing-capability allow-host-writes allow-host-hooks keep dry-run quiet verbose compact demo ablate-skill model label on-unanswered decider-cmd decider-dir repeat min-pass-rate stop-on-diverge allow-budget-stop max-budget-usd
stats since baseline branch skill-hash label group-by last metric runs reindex
status follow latest-for
sync diff allow-empty force
trace view translate-paths full-results
verify-cassettes margins skip-scenario-drift skip-privacy skip-staleness allow allow-domain allow-email allow-path allow-machine-inventory allow-host-inventory allow-patterns-file session allow-empty quiet verbose
verify-run
vm
";

#[e2e]
fn each_documented_flag_is_offered(project: &mut Project) {
    let rows: Vec<Vec<_>> = SURFACE.trim().lines().map(|row| row.split(' ').collect()).collect();
    let mut missing = Vec::new();
    for row in &rows {
        let help = project.cowork(&[row[0], "--help"]).exits(0).stdout;
        let words: Vec<_> = help.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
        missing.extend((!help.contains(&format!("Usage: cowork {}", row[0]))).then(|| row[0].to_owned()));
        let absent =
            row[1..].iter().chain(&["output-format"]).filter(|flag| !words.contains(&format!("--{flag}").as_str()));
        missing.extend(absent.map(|flag| format!("{} --{flag}", row[0])));
    }
    assert_eq!((rows.len(), missing), (31, vec![]));
}
