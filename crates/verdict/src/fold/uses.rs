//! The programs and modules that a text calls for, or complains of. Asking whether one exists is no use of it.

use cowork_types::pattern;
use regex::Regex;

/// Libraries that run a program, and what they say when it is not there.
const WRAPPERS: [(&str, &str); 5] = [
    ("TesseractNotFoundError", "tesseract"),
    ("Is poppler installed and in PATH", "pdftoppm"),
    ("MagickWand shared library not found", "convert"),
    ("make sure the Graphviz executables are on your", "dot"),
    ("JavaNotFoundError", "java"),
];

/// The one group that took part in each match.
fn found<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = &'a str> {
    pattern.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next()).map(|it| it.as_str())
}

fn program(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).into()
}

pub fn in_errors(text: &str) -> Vec<String> {
    // Most output has none, and the patterns take longer to compile than a run has to spare.
    let signs = ["not found", "No such file", "ENOENT", "No module named", "Cannot find module"];
    if !signs.iter().any(|sign| text.contains(sign)) && !WRAPPERS.iter().any(|(sign, _)| text.contains(sign)) {
        return Vec::new();
    }
    let programs = pattern!(concat!(
        r"([A-Za-z0-9_./+-]+): command not found|: [0-9]+: (?:exec: )?([A-Za-z0-9_./+-]+): not found|exec: ([A-Za-z0-9_./+-]+): not found",
        r"|No such file or directory: '([A-Za-z0-9_./+-]+)'|spawn(?:Sync)? ([A-Za-z0-9_./+-]+) ENOENT",
        r"|(?:env|xargs|failed to run command|line [0-9]+):? ['‘]?([A-Za-z0-9_./+-]+)['’]?: No such file",
    ));
    let python = found(pattern!(r"No module named '?([A-Za-z0-9_]+)"), text).map(|name| format!("python:{name}"));
    let node = found(pattern!(r"Cannot find module '([a-z0-9-]+)"), text).map(|name| format!("node:{name}"));
    let wrapped = WRAPPERS.iter().filter(|(sign, _)| text.contains(sign)).map(|(_, name)| name.to_string());
    found(programs, text).map(program).chain(python).chain(node).chain(wrapped).collect()
}

/// What Python or JavaScript imports or starts.
fn in_code(text: &str) -> Vec<String> {
    let imports = pattern!(
        r#"(?m)(?:^|;|-c ["'])[ \t]*(?:import ([A-Za-z0-9_., ]+)|from ([A-Za-z0-9_.]+) import)|python[0-9.]* -m ([A-Za-z0-9_]+)"#
    );
    let python =
        found(imports, text).flat_map(|list| list.split(',')).filter_map(|it| it.trim().split(['.', ' ']).next());
    let node = found(pattern!(r#"require\(["']([a-z0-9-]+)"#), text).map(|name| format!("node:{name}"));
    let starts = pattern!(concat!(
        r#"(?:run|call|Popen|system|check_output|exec[A-Za-z]*|spawn[A-Za-z]*)\([ \n]*\[?[ \n]*f?["'`]([A-Za-z0-9_./+-]+)"#,
        r#"|= *\[[ \n]*["']([A-Za-z0-9_./+-]+)["'],[ \n]*f?["']-|sh -c ["']([A-Za-z0-9_./+-]+)"#,
    ));
    python.map(|name| format!("python:{name}")).chain(node).chain(found(starts, text).map(program)).collect()
}

/// Without comments, quoted text and here-documents, in which a program is only named.
fn bare_shell(text: &str) -> String {
    let (mut kept, mut until) = (String::new(), None);
    for line in text.lines() {
        match until {
            Some(end) if line.trim() == end => until = None,
            Some(_) => {}
            None => {
                until = found(pattern!(r#"(?:^|[^<])<<-? *["']?([A-Za-z_]+)"#), line).next();
                kept.extend([line, "\n"]);
            }
        }
    }
    pattern!(r#"\\\n|'[^']*'|"(?:[^"\\]|\\[^\n]|\\\n)*"|(?m:(?:^|[ \t])#[^\n]*)"#).replace_all(&kept, " _ ").into()
}

pub fn in_shell(text: &str) -> Vec<String> {
    const BEFORE_A_COMMAND: [&str; 14] =
        ["!", "{", "do", "elif", "else", "env", "exec", "if", "nohup", "then", "time", "timeout", "while", "xargs"];
    let is_preamble = |word: &&str| {
        BEFORE_A_COMMAND.contains(word)
            || word.contains('=')
            || word.starts_with(|it: char| it == '-' || it.is_numeric())
    };
    let bare = bare_shell(text);
    let heads =
        bare.split([';', '&', '|', '(', '`', '\n']).filter_map(|it| it.split_whitespace().find(|it| !is_preamble(it)));
    heads.map(|head| program(head.trim_end_matches(')'))).chain(in_code(text)).collect()
}

pub fn in_script(text: &str) -> Vec<String> {
    let is_shell = match text.lines().next().filter(|line| line.starts_with("#!")) {
        Some(first) => first.contains("sh"),
        None => !pattern!(r"(?m)^(import|from|def|const|let|var|require) ").is_match(text),
    };
    if is_shell { in_shell(text) } else { in_code(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_a_program_is_a_use_and_asking_for_it_or_naming_it_is_none() {
        let uses = |text: &str| in_script(text).contains(&"soffice".into());
        for text in [
            "soffice --headless a.docx 2>/dev/null || true",
            "cd x && HOME=/tmp timeout 60 /usr/bin/soffice a",
            "if command -v soffice; then soffice a; fi",
            "out=$(soffice --version)",
            "sh -c 'soffice a'",
            "import subprocess\nsubprocess.run(['soffice'] + rest)",
            "import os\ncmd = [\n  \"soffice\",\n  \"--headless\"]",
            "const x = execSync(`soffice ${file}`)",
        ] {
            assert!(uses(text), "{text}");
        }
        for text in [
            "command -v soffice || echo none",
            "which soffice libreoffice; type soffice; [ -x /usr/bin/soffice ]",
            "echo 'first; soffice later' \"or | soffice\" # and; soffice",
            "grep soffice notes.md",
            "cat > notes.md <<'END'\nsoffice converts it\nEND",
            "import shutil\nnames = ['soffice', 'libreoffice']\nprint(shutil.which('soffice'))",
            "import subprocess\n\"\"\"\nsoffice is optional\n\"\"\"\nsubprocess.run(['which', 'soffice'])",
        ] {
            assert!(!uses(text), "{text}");
        }
        assert!(in_shell("python3 -c 'import os, docx.shared as s'").contains(&"python:docx".into()));
    }

    #[test]
    fn each_interpreters_complaint_names_what_it_missed() {
        for (text, name) in [
            ("/bin/bash: line 1: soffice: command not found", "soffice"),
            ("bash: line 3: /usr/bin/soffice: No such file or directory", "soffice"),
            ("sh: 1: soffice: not found", "soffice"),
            ("timeout: failed to run command ‘soffice’: No such file or directory", "soffice"),
            ("FileNotFoundError: [Errno 2] No such file or directory: 'soffice'", "soffice"),
            ("Error: spawnSync soffice ENOENT", "soffice"),
            ("ModuleNotFoundError: No module named 'docx'", "python:docx"),
            ("/usr/bin/python3: No module named markitdown", "python:markitdown"),
            ("Error: Cannot find module 'docx'", "node:docx"),
        ] {
            assert_eq!(in_errors(text), [name], "{text}");
        }
        assert_eq!(in_errors("bash: line 1: type: soffice: not found\nsoffice not found"), [""; 0]);
    }
}
