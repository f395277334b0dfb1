//! Tells the part of a result that the skill and its data decide from the agent's own wording, which changes with its version.

use super::recorded_turns::Step;
use cowork_types::pattern;
use cowork_types::tools::WEB_FETCH;

/// Whether the text is a program's or a server's own.
fn runs_a_program(tool: &str) -> bool {
    let is_coworks = pattern!("^mcp__(cowork|skills|plugins)__").is_match(tool);
    tool == "Bash" || (tool.starts_with("mcp__") && !is_coworks && tool != WEB_FETCH)
}

fn returns_data(tool: &str) -> bool {
    ["Read", "Glob", "Grep", "WebFetch", WEB_FETCH, "BashOutput", "ReadMcpResourceTool"].contains(&tool)
}

/// What is compared of a result. It is empty where only the outcome counts, as for a sub-agent, whose words are the tape's.
pub fn substance(step: &Step, is_error: bool, text: &str) -> String {
    let tool = step.tool.as_str();
    if is_error && let Some((_, hooks_own)) = text.split_once(" hook error: ") {
        return hooks_own.to_owned();
    } else if step.input["run_in_background"] == true || !(runs_a_program(tool) || (returns_data(tool) && !is_error)) {
        return String::new();
    }
    let remarks = pattern!(concat!(
        r"(?m)^(?:\(\w+ completed with no output\)|\(no (?:output|content)\)|No (?:files|matches) found",
        r"|Shell cwd was reset to .*)$"
    ));
    let text = remarks.replace_all(text, "");
    match tool {
        "Read" => pattern!(r"(?m)^ *(\d+)[→\t]").replace_all(&text, "$1\t").into_owned(),
        // These list files by when they were written, which staging does not keep.
        "Glob" | "Grep" => {
            let mut lines: Vec<_> = text.lines().collect();
            lines.sort_unstable();
            lines.join("\n")
        }
        _ => text.into_owned(),
    }
}
