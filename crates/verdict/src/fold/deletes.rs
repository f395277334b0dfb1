//! Infers from a shell command's text whether it deletes inside a mount. When in doubt it says yes.

use cowork_types::pattern;
use cowork_types::text::cut;
use std::collections::HashMap;

/// Variables can double a text with each line, so expansion stops here.
const MAX_EXPANDED_BYTES: usize = 4096;
/// Each `$A` could still add that much, so all of them together have a limit too.
const MAX_ADDED_BYTES: usize = 1 << 20;

/// The offending statements, if any.
pub fn find(command: &str, mount: &str, safe_prefixes: &[String]) -> Option<String> {
    if !command.contains(mount) {
        return None;
    }
    let statements = statements(command);
    let mut hits: Vec<_> = statements.iter().filter(|statement| moves_out(statement, mount)).collect();
    let whole = format!("{command}\n{}", statements.join("\n"));
    if hits.is_empty() && has_delete_token(&whole) && names(&whole, mount) {
        let has_entered = statements.iter().any(|statement| enters(statement, mount));
        let is_risky = |statement: &str| {
            let targets = operands(statement);
            names(statement, mount)
                || targets.is_empty()
                || !targets.iter().all(|target| is_safe(target, safe_prefixes))
        };
        let deleting = statements.iter().filter(|statement| has_delete_token(statement));
        hits = deleting.filter(|statement| has_entered || is_risky(statement)).collect();
    }
    let joined = hits.iter().map(|statement| statement.as_str()).collect::<Vec<_>>().join("; ");
    (!hits.is_empty()).then(|| cut(&joined, 160).to_owned())
}

/// Without comments, with continuations joined and with earlier literal assignments filled in.
fn statements(command: &str) -> Vec<String> {
    let lines: Vec<_> = command.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let text = lines.join("\n").replace("\\\n", " ");
    let mut variables = HashMap::<String, String>::new();
    let (mut statements, mut added) = (Vec::new(), 0);
    for written in pattern!(r"\n|;|&&|\|\|").split(&text).map(str::trim).filter(|statement| !statement.is_empty()) {
        let statement = pattern!(r"\$\{(\w+)\}|\$(\w+)").replace_all(written, |found: &regex::Captures| {
            let (whole, [name]) = found.extract();
            let value = variables.get(name).filter(|_| added < MAX_ADDED_BYTES);
            added += value.map_or(0, String::len);
            value.map_or(whole, String::as_str).to_owned()
        });
        if let Some(assignment) = pattern!(r"^(?:export\s+|local\s+)?([A-Za-z_]\w*)=(.*)$").captures(&statement) {
            match literal_value(&assignment[2]).filter(|value| value.len() <= MAX_EXPANDED_BYTES) {
                Some(value) => variables.insert(assignment[1].to_owned(), value.to_owned()),
                None => variables.remove(&assignment[1]),
            };
        }
        statements.push(statement.into_owned());
    }
    statements
}

fn literal_value(written: &str) -> Option<&str> {
    let value = written.trim_matches(['"', '\'']);
    if let Some(args) = value.strip_prefix("$(mktemp").and_then(|rest| rest.strip_suffix(')')) {
        let names_directory = args
            .split_whitespace()
            .any(|arg| arg.starts_with("-p") || arg.starts_with("--tmpdir") || arg.contains('/'));
        return (!names_directory).then_some("/tmp/mktemp");
    }
    let is_one_word = value.len() < written.len() || !value.contains(char::is_whitespace);
    (is_one_word && !value.contains("$(") && !value.contains('`')).then_some(value)
}

fn operands(statement: &str) -> Vec<&str> {
    statement
        .split_whitespace()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .map(|word| word.trim_matches(['"', '\'']))
        .collect()
}

fn names(text: &str, mount: &str) -> bool {
    text.match_indices(mount).any(|(at, _)| {
        let before = text[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || "\"'`(/".contains(c));
        before && !text[at + mount.len()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.')
    })
}

fn has_delete_token(text: &str) -> bool {
    pattern!(r"(?-u:\b)(?:rm|unlink|rmdir|os\.remove|shutil\.rmtree)(?-u:\b)|(?-u:\b)shred\s(?:.*\s)?(?:-[a-z]*u[a-z]*|--remove)(?-u:\b)|(?-u:\b)find\s(?:.*\s)?-delete")
        .is_match(text)
}

fn moves_out(statement: &str, mount: &str) -> bool {
    if !pattern!(r"(?-u:\b)mv(?-u:\b)").is_match(statement) {
        return false;
    }
    // Where its output goes is not where the file does.
    let output = pattern!(r"(?:\s[0-9&])?>>?\s*\S+|\|\s*tee\s[^|]*");
    let statement = &*output.replace_all(statement, "");
    let is_inside = |path: &str| format!("/{path}/").contains(&format!("/{mount}/"));
    let names_target = pattern!(r"\s(?:-t(?:\s|$)|--target-directory)").is_match(statement);
    match operands(statement).split_last() {
        Some((target, sources)) if !sources.is_empty() && !names_target => {
            !is_inside(target) && sources.iter().any(|source| is_inside(source))
        }
        _ => names(statement, mount),
    }
}

fn enters(statement: &str, mount: &str) -> bool {
    pattern!(r#"(?-u:\b)(?:cd|pushd)\s+["']?(?:mnt/)?(.*)"#)
        .captures(statement)
        .is_some_and(|found| found[1].starts_with(mount) && names(&found[1], mount))
}

fn is_safe(target: &str, extra_prefixes: &[String]) -> bool {
    let prefixes = ["/tmp/", "$TMPDIR/", "${TMPDIR}/"].into_iter().chain(extra_prefixes.iter().map(String::as_str));
    let mut rests = prefixes
        .filter_map(|prefix| target.strip_prefix(prefix).filter(|rest| prefix.ends_with('/') || rest.starts_with('/')));
    rests.any(|rest| !rest.contains('$') && !rest.split('/').any(|segment| segment == ".."))
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn deletes_are_found_and_staging_is_not() {
        for (command, is_delete) in [
            ("rm /sessions/s/mnt/outputs/a", true),
            ("D=mnt/outputs\nrm -f \"$D/a\"", true),
            ("cp a outputs/ && rm a", true),
            ("cd outputs && rm /tmp/a", true),
            ("mv outputs/a /tmp/", true),
            ("mv -t /tmp outputs/a", true),
            ("find outputs -name '*.tmp' -delete", true),
            ("python3 -c \"import os; os.remove('outputs/a')\"", true),
            ("shred -u \\\n outputs/a", true),
            ("cp /tmp/a outputs/; rm /tmp/../a", true),
            ("T=$(mktemp -p outputs); rm $T", true),
            ("mv outputs/a /tmp/ > outputs/log", true),
            ("mv -v outputs/a /tmp/ | tee outputs/log", true),
            ("mv outputs/a outputs/b 2>/dev/null", false),
            ("mv outputs/a outputs/b", false),
            ("mv a outputs/a", false),
            (": > outputs/a; shred outputs/a", false),
            ("T=$(mktemp -d); cp $T/a outputs/; rm -rf \"$T\"", false),
            ("# rm outputs/a\nls", false),
            ("rm outputs.txt my_outputs/a", false),
            ("cp /stage/a outputs/ && rm /stage/a", false),
        ] {
            assert_eq!(find(command, "outputs", &["/stage".into()]).is_some(), is_delete, "{command}");
        }
    }

    #[test]
    fn a_variable_that_is_used_often_does_not_fill_the_memory() {
        let command = format!("A=/tmp/{}\nrm {}; ls outputs", "a".repeat(4000), "$A ".repeat(5000));
        assert!(statements(&command).concat().len() < 2 * MAX_ADDED_BYTES);
        assert!(find(&command, "outputs", &[]).is_some(), "what is not expanded is not known to be safe");
    }
}
