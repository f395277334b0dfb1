//! `init`

use crate::text::{line, shell_word};
use cowork_types::views::init::{FirstScenario, Init};

/// `limits` says what a pass does not prove.
pub fn text(init: &Init, folder: &str, limits: &[&str]) -> Vec<String> {
    let scenario = |FirstScenario { file, written, .. }: &FirstScenario| {
        line(&if *written { format!("wrote {file}") } else { format!("kept {file}, which was there") })
    };
    let advice = [
        format!(
            "\nEach says at its top what it checks. A file that ends in .draft needs your input, and is not run until then.\n{}",
            limits.join("\n")
        ),
        format!("\nRun them, with no token:\n  cowork run {}", line(&shell_word(folder))),
    ];
    init.scenarios.iter().map(scenario).chain(advice).collect()
}
