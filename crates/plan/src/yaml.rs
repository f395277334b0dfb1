//! The only module that knows the YAML library: YAML 1.2 in, JSON values and their positions out.

use crate::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::error::Context;
use cowork_types::error::Kind;
use cowork_types::input::strict::{self, Issue, child_path, item_path};
use cowork_types::{Error, Result};
use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Location, MergeKeyPolicy, Spanned};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 32;

#[derive(Clone)]
pub struct Document {
    pub file: PathBuf,
    pub value: Value,
    /// By path: where the key (or list item) stands, and where its value does.
    places: HashMap<String, (Location, Location)>,
}

impl Document {
    pub fn load(file: &Path, what: &str) -> Result<Self> {
        Self::parse(file, &read_text(file, what, MAX_CONFIG_BYTES)?)
    }

    pub fn parse(file: &Path, text: &str) -> Result<Self> {
        let root: Spanned<Node> = serde_saphyr::from_str_with_options(text, options()).map_err(|error| {
            let position = error.location().map(|at| (at.line(), at.column()));
            let place = position.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
            let why = match error.budget_breach() {
                _ if is_too_deep(&error) => format!("it is too deeply nested; the limit is {MAX_DEPTH} levels"),
                Some(breach) => format!("it is too large once its aliases are expanded ({breach:?})"),
                None => error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
            };
            let why = format!("invalid YAML: {}", cowork_types::text::excerpt(&why, 300));
            let message = format!("{}{place}: {why}", file.display());
            let refusal = Error { kind: Kind::Syntax { position, why: why.into() }, ..Error::usage(message) };
            match text
                .lines()
                .position(|line| line.trim_start_matches(' ').starts_with('\u{a0}') || line.contains(":\u{a0}"))
            {
                Some(index) => {
                    refusal.hint(format!("Line {} has a no-break space where YAML needs a plain one.", index + 1))
                }
                None => refusal,
            }
        })?;
        let mut places = HashMap::new();
        let value = flatten(root.referenced, root, String::new(), &mut places);
        Ok(Self { file: file.to_owned(), value, places })
    }

    /// For a document that nobody wrote, and that has no lines to point at.
    pub fn of_value(file: &Path, value: Value) -> Self {
        Self { file: file.to_owned(), value, places: HashMap::new() }
    }

    /// Types the document and checks its regexes. `check` adds rules that span several keys.
    pub fn read<T: DeserializeOwned>(&self, check: impl FnOnce(&T) -> Vec<Issue>) -> Result<strict::Reading<T>> {
        let reading = strict::read::<T>(&self.value).map_err(|issues| self.refuse(&issues))?;
        let issues: Vec<_> = reading.broken_patterns().chain(check(&reading.value)).collect();
        if issues.is_empty() { Ok(reading) } else { Err(self.refuse(&issues)) }
    }

    /// The line and column of a key, or of its value.
    pub fn position(&self, path: &str, of_key: bool) -> Option<(u64, u64)> {
        let at = self.places.get(path).map(|(key, value)| if of_key { key } else { value })?;
        Some((at.line().max(1), at.column().max(1)))
    }

    /// `file:line:column: message`
    pub fn describe(&self, issue: &Issue) -> String {
        if self.places.is_empty() {
            return format!("{}: {issue}", self.file.display());
        }
        let (line, column) = self.position(&issue.path, issue.is_about_key()).unwrap_or((1, 1));
        format!("{}:{line}:{column}: {issue}", self.file.display())
    }

    fn refuse(&self, issues: &[Issue]) -> Error {
        let lines: Vec<_> = issues.iter().map(|issue| self.describe(issue)).collect();
        match lines.as_slice() {
            [only] => Error::usage(only),
            [first, rest @ ..] => Error::usage(format!("{first} (and {} more)", rest.len())).hint(lines.join("\n")),
            [] => Error::usage(format!("{} is not valid", self.file.display())),
        }
    }
}

/// Refuses to return text that would not read back as `value`.
pub fn to_yaml(value: &Value) -> Result<String> {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, folded_wrap_chars: usize::MAX };
    let text = serde_saphyr::to_string_with_options(value, options).cannot("write YAML")?;
    let is_faithful = Document::parse(Path::new("the new scenario"), &text)?.value == *value;
    is_faithful.then_some(text).ok_or_else(|| Error::internal("the scenario cannot be written as YAML without a loss"))
}

/// That of a skill or an agent, if it has any. An error's lines count from the top of the file.
pub fn frontmatter(markdown: &str) -> Option<Result<Value>> {
    Some(frontmatter_of(Path::new(""), markdown)?.map(|document| document.value))
}

/// The same, with its positions.
pub fn frontmatter_of(file: &Path, markdown: &str) -> Option<Result<Document>> {
    let block = cowork_types::pattern!(r"(?s)\A(\s*---[ \t]*\r?\n.*?)\r?\n---").captures(markdown)?;
    Some(Document::parse(file, &block[1]))
}

/// The scanner reads brackets ahead of the budget, and has a limit of its own.
fn is_too_deep(error: &serde_saphyr::Error) -> bool {
    matches!(error.budget_breach(), Some(BudgetBreach::Depth { .. }))
        || error.to_string().contains(&ErrorKind::RecursionLimitExceeded.to_string())
}

fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, enforce_alias_anchor_ratio: false },
        strict_booleans: true,
        allow_numeric_underscores: false,
        lowercase_radix_prefixes_only: true,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        with_snippet: false,
    }
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Spanned<Node>)>),
}

fn flatten(
    key: Location,
    node: Spanned<Node>,
    path: String,
    places: &mut HashMap<String, (Location, Location)>,
) -> Value {
    let is_null = matches!(node.value, Node::Scalar(Value::Null));
    let value = match node.value {
        Node::Scalar(value) => value,
        Node::List(items) => (items.into_iter().enumerate())
            .map(|(index, item)| flatten(item.referenced, item, item_path(&path, index), places))
            .collect(),
        Node::Map(fields) => (fields.into_iter())
            .map(|(name, field)| {
                let value = flatten(name.referenced, field, child_path(&path, &name.value), places);
                (name.value, value)
            })
            .collect(),
    };
    places.insert(path, (key, if is_null { key } else { node.referenced }));
    value
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident($kind:ty)),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("text, a number of at most 64 bits, a list or a mapping")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));

    /// `3.0` and `1e3` are integers.
    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        let is_whole = value.fract() == 0.0 && value.abs() < 2f64.powi(53);
        Ok(Node::Scalar(if is_whole { (value as i64).into() } else { value.into() }))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}

pub fn without_frontmatter(text: &str) -> &str {
    cowork_types::pattern!(r"(?s)\A---[ \t]*\r?\n(.*?\r?\n)??---[ \t]*(\r?\n|\z)")
        .find(text)
        .map_or(text, |found| &text[found.end()..])
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn parse(text: &str) -> Result<Value> {
        Document::parse(Path::new("s.yaml"), text).map(|document| document.value)
    }

    #[test]
    fn scalars_follow_the_core_schema() {
        let value = parse("[Yes, no, on, 2024-01-01, 1_000, '2', 3.0, 1e3, 010, 0x1f, 1.5, true, ~, 9007199254740993]");
        let expected = json!([
            "Yes",
            "no",
            "on",
            "2024-01-01",
            "1_000",
            "2",
            3,
            1000,
            10,
            31,
            1.5,
            true,
            null,
            9007199254740993u64
        ]);
        assert_eq!(value.unwrap(), expected);
    }

    #[test]
    fn anchors_work_and_merges_do_not() {
        assert_eq!(parse("a: &x {k: 1}\nb: {<<: *x}").unwrap(), json!({"a": {"k": 1}, "b": {"<<": {"k": 1}}}));
    }

    #[test]
    fn broken_documents_are_refused_with_a_position() {
        assert!(parse("a: 1\na: 2").unwrap_err().message.starts_with("s.yaml:2:1: "));
        assert!(parse("a: 1\n---\nb: 2").is_err());
        let deep: String = (0..3000).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect();
        assert!(parse(&deep).unwrap_err().message.contains("too deeply nested"));
    }
}
