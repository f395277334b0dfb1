//! In the host loop the file tools are on the host, and are refused any path under `/sessions`.

use crate::markdown::{Block, Kind, blocks};
use cowork_types::pattern;
use cowork_types::tools::is_vm_path;
use cowork_types::views::analysis::PathFinding;
use std::collections::{BTreeSet, HashSet};

const SHELLS: [&str; 8] = ["bash", "sh", "shell", "zsh", "console", "sh-session", "shell-session", "shellsession"];
/// How far back on its line the words around a path are looked for.
const REACH: usize = 2000;

fn negates(text: &str) -> bool {
    pattern!(r"(?i)\b(never|not|avoid|don['’]?t)\b").is_match(text)
}

fn finds(text: &str) -> bool {
    pattern!(r"\bfind\b").is_match(text)
}

/// Each with the text before it.
fn vm_paths(line: &str) -> impl Iterator<Item = (&str, &str)> {
    pattern!(r#"/[^\s"'`)\]]*"#).find_iter(line).filter_map(|run| {
        let path = run.as_str().trim_end_matches(['.', ',', ';', ':', '!', '?']);
        is_vm_path(path).then(|| (&line[line.ceil_char_boundary(run.start().saturating_sub(REACH))..run.start()], path))
    })
}

fn is_instruction(before: &str) -> bool {
    let verb = pattern!(
        r"(?i)\b(?:(is|are|was|were|be|been|being)\s+)?(?:writes?|writing|wrote|saves?|saving|saved|reads?|reading|edits?|editing|edited)\b(-only)?"
    );
    pattern!(r"(?i)\b(to|at)\b.{0,6}$").is_match(before)
        && verb.captures_iter(before).any(|found| found.get(1).or(found.get(2)).is_none())
}

/// `None` if the file asks to be left alone.
pub fn examine(text: &str) -> Option<Vec<PathFinding>> {
    let (blocks, lines) = (blocks(text), Vec::from_iter(text.lines()));
    let (mut findings, mut ignored, mut open) = (BTreeSet::new(), HashSet::new(), None);
    let marker =
        pattern!(r"(?i)^\s*(?:<!--|#+|-|\*|\[[^\]]*\]:\s*#\s*\()?\s*analyze-skill:\s*([a-z-]*[a-z])\s*(?:-->|\))?\s*$");
    for (number, line) in
        blocks.iter().filter(|block| !matches!(block.kind, Kind::Fence(_))).flat_map(|block| block.lines.clone())
    {
        match marker.captures(line).map(|found| found[1].to_lowercase()).as_deref() {
            Some("ignore") => return None,
            Some("ignore-next-line") => ignored.extend([number + 1]),
            Some("ignore-start") => open = open.or(Some(number)),
            Some("ignore-end") => ignored.extend(open.take().into_iter().flat_map(|start| start..=number)),
            _ => {}
        }
    }
    blocks.iter().for_each(|block| examine_block(block, &lines, &mut findings));
    findings.retain(|finding| !ignored.contains(&finding.line) && open.is_none_or(|start| finding.line < start));
    findings.extend(open.map(|line| {
        finding(
            "unclosed-ignore-fence",
            line,
            "",
            "this `ignore-start` has no `ignore-end`, so the rest of the file is not checked",
        )
    }));
    Some(findings.into_iter().collect())
}

fn finding(rule: &'static str, line: usize, path: &str, message: &str) -> PathFinding {
    PathFinding { line, rule, severity: "error", path: path.into(), message: message.into() }
}

fn examine_block(block: &Block, lines: &[&str], findings: &mut BTreeSet<PathFinding>) {
    let dispatches = block.kind != Kind::Prose
        && block.lines.iter().any(|(_, line)| line.contains("Task(") || line.contains("subagent_type"));
    if block.is_tagged(&SHELLS) || block.kind == Kind::Indented && !dispatches {
        return;
    }
    let is_negated_near =
        |number: usize| lines.iter().take(number + 1).skip(number.saturating_sub(2)).any(|line| negates(line));
    let found_path =
        "`find` gives the shell's path, which a file tool is refused at hostloop; read the file in the shell";
    for &(number, line) in block.lines.iter().filter(|(_, line)| line.contains("/sessions")) {
        let (is_negated, has_find) = (is_negated_near(number), finds(line));
        let is_prose = block.kind == Kind::Prose && !is_negated && !line.to_lowercase().contains("bash tool");
        let is_argument =
            dispatches && pattern!(r#"^\s*([\w"'-]+\s*[:=]\s*)?["'`]?/sessions[^\s"'`]*["'`]?,?\s*$"#).is_match(line);
        let reader = has_find
            .then(|| reader_of_capture(number, lines))
            .flatten()
            .filter(|reader| !is_negated && !is_negated_near(*reader));
        for (before, path) in vm_paths(line) {
            let clause = before.rsplit([',', '.', ';']).next().unwrap_or(before);
            let call =
                pattern!(r"\b(Write|Read|Edit|Glob|Grep)\(([^)]*)$").captures(before).map(|found| found.extract().1);
            let is_output = pattern!(r#"\bOUTPUT_(PATH|DIR)["'`*]*\s*[:=][\s"'`*]*$"#).is_match(before);
            let is_handed_over = (is_output || call.is_some_and(|[_, inner]| !finds(inner))) && !negates(clause)
                || is_prose && is_instruction(before) && !clause.to_lowercase().contains("bash")
                || is_argument;
            if is_handed_over {
                let message = "a file tool is refused this path at hostloop; name the folder in words, such as \"the outputs \
                               folder\", or use the shell";
                findings.insert(finding("sessions-path-to-file-tool", number, path, message));
            }
            let is_read_here =
                !is_negated && call.is_some_and(|[tool, inner]| ["Read", "Grep"].contains(&tool) && finds(inner));
            findings.extend(
                is_read_here
                    .then_some(number)
                    .or(reader)
                    .map(|number| finding("sessions-find-into-file-read", number, path, found_path)),
            );
        }
    }
}

/// The number of the next line, if it reads the variable that this one captures.
fn reader_of_capture(number: usize, lines: &[&str]) -> Option<usize> {
    let captured = pattern!(r#"(\w+)="?\$\(\s*find\b|>\s*"?\$?\{?(\w+)\}?"?\s*$"#).captures(lines[number - 1])?;
    let variable = captured.extract::<1>().1[0];
    let (reader, next) = (1..).zip(lines).skip(number).find(|(_, line)| !line.trim().is_empty())?;
    let uses_it = pattern!(r"\$\{?(\w+)").captures_iter(next).any(|used| &used[1] == variable);
    (uses_it && pattern!(r"^\s*(Read|Grep)\(").is_match(next)).then_some(reader)
}

#[cfg(test)]
mod tests {
    use super::*;
    #[track_caller]
    fn check(text: &str, expected: &[(usize, &str)]) {
        let findings = examine(&text.replace('\n', "\r\n")).unwrap();
        let found: Vec<_> =
            findings.iter().map(|finding| (finding.line, finding.rule.trim_start_matches("sessions-"))).collect();
        assert_eq!(found, expected, "{text}");
    }

    #[test]
    fn a_vm_path_for_a_file_tool_is_found() {
        for text in
            ["OUTPUT_PATH=/sessions/a/b", "Call Write(\"/sessions/a\").", "Save the résumé to `/sessions/a/out.md`."]
        {
            check(text, &[(1, "path-to-file-tool")]);
        }
        check("```\nTask(\n  out: \"/sessions/a\"\n)\n```", &[(3, "path-to-file-tool")]);
        check("Read($(find /sessions -name a))", &[(1, "find-into-file-read")]);
        check("```\nF=$(find /sessions -name a)\n\nRead($F)\n```", &[(4, "find-into-file-read")]);
    }

    #[test]
    fn what_only_mentions_one_is_not() {
        for text in [
            "Never Write(/sessions/a).",
            "Files are saved to /sessions/a.",
            "It is read-only at /sessions/a.",
            "Write to /sessions/a\nis not allowed.",
            "Using bash write it to /sessions/a.",
            "```bash\nOUTPUT_DIR=/sessions/a\n```",
            "    Write(/sessions/a)",
            "Write(/sessions-old/a)",
            "Write(https://a.test/sessions/a)",
            "```\n/sessions/a\n```",
        ] {
            check(text, &[]);
        }
    }

    #[test]
    fn markers_work_only_in_prose() {
        assert!(examine("Write(/sessions/a)\n<!-- analyze-skill: IGNORE -->").is_none());
        check(
            "[a]: # (analyze-skill: ignore-next-line)\nWrite(/sessions/a)\nWrite(/sessions/a)",
            &[(3, "path-to-file-tool")],
        );
        check(
            "> analyze-skill: ignore\n```\nanalyze-skill: ignore\n```\nWrite(/sessions/a)",
            &[(5, "path-to-file-tool")],
        );
        check("# analyze-skill: ignore-start\nWrite(/sessions/a)", &[(1, "unclosed-ignore-fence")]);
    }
}
