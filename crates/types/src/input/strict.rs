//! A serde deserializer for files that people write: nothing is coerced, null is not "unset", and every problem has a path.

use super::retired;
use crate::text::{excerpt, nearest};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, Unexpected, Visitor};
use serde_json::Value;
use std::cell::RefCell;
use std::fmt;

const MAX_ISSUES: usize = 20;
/// The serde name by which a regex makes itself known.
pub const REGEX_MARK: &str = "Regex";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum IssueKind {
    #[default]
    Value,
    UnknownKey,
    /// It is none of the words that the key takes.
    UnknownWord,
    /// A check that only replay may add.
    ReplayOnly,
    /// A check that cannot pass on `lane: remote`.
    WrongLane,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Issue {
    /// Such as `assert[0].tool_called`; empty for the whole document.
    pub path: String,
    pub kind: IssueKind,
    pub message: String,
    /// What to do about it.
    pub fix: Option<String>,
    is_placed: bool,
}

impl Issue {
    pub fn at(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into(), is_placed: true, ..Self::default() }
    }

    #[must_use]
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn is_about_key(&self) -> bool {
        self.kind == IssueKind::UnknownKey
    }

    /// What is wrong and what to do, without the path.
    pub fn advice(&self) -> String {
        self.fix.iter().fold(self.message.clone(), |text, fix| format!("{text}; {fix}"))
    }

    /// What is wrong and where, without the fix.
    pub fn problem(&self) -> String {
        let is_bare = self.path.is_empty() || self.is_about_key();
        if is_bare { self.message.clone() } else { format!("{}: {}", self.path, self.message) }
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.problem())?;
        self.fix.iter().try_for_each(|fix| write!(f, "; {fix}"))
    }
}

impl std::error::Error for Issue {}

fn suggest(word: &str, known: &[&str]) -> String {
    let closest =
        || known.iter().max_by_key(|other| (strsim::jaro_winkler(excerpt(word, 80).as_str(), other) * 1e3) as u32);
    match (nearest(word, known.iter().copied()), closest()) {
        (Some(near), _) => format!("did you mean `{near}`?"),
        (None, Some(closest)) if known.len() > 10 => format!("the nearest valid one is `{closest}`"),
        _ => format!("expected one of {}", known.join(", ")),
    }
}

impl de::Error for Issue {
    fn custom<T: fmt::Display>(message: T) -> Self {
        // serde gives a type's own refusal as one text, in which the fix follows a semicolon.
        let text = message.to_string();
        let (message, fix) = text.rsplit_once("; ").map_or((&*text, None), |(why, fix)| (why, Some(fix.into())));
        Self { message: message.into(), fix, ..Self::default() }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let expected = match expected.to_string().as_str() {
            "a string" => "text".into(),
            "a sequence" => "a list".into(),
            "a boolean" => "true or false".into(),
            "u64" => "a whole number, 0 or more".into(),
            "a nonzero u64" => "a whole number, 1 or more".into(),
            "f64" => "a number".into(),
            other if other.starts_with("struct ") => "a mapping".into(),
            other => other.to_owned(),
        };
        let (found, fix) = match found {
            Unexpected::Unit => ("nothing".into(), Some("give it a value or remove it")),
            Unexpected::Seq => ("a list".into(), None),
            Unexpected::Map => ("a mapping".into(), None),
            Unexpected::Str(text) => (format!("the text {:?}", excerpt(text, 60)), None),
            other => (format!("the {other}"), expected.starts_with("text").then_some("put it in quotes")),
        };
        Self { fix: fix.map(Into::into), ..Self::custom(format!("expected {expected}, found {found}")) }
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self {
            kind: IssueKind::UnknownWord,
            ..Self::custom(format!("`{}` is not one of {}", excerpt(value, 60), known.join(", ")))
        }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let advice = retired::advice_for_key(key).map_or_else(|| suggest(key, known), str::to_owned);
        Self { kind: IssueKind::UnknownKey, ..Self::custom(format!("unknown key `{}`", excerpt(key, 60))) }.fix(advice)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is required"))
    }
}

pub fn child_path(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { [path, ".", key].concat() }
}

pub fn item_path(path: &str, index: usize) -> String {
    [path, "[", &index.to_string(), "]"].concat()
}

/// A typed value, and the path and source of each regex in it.
pub struct Reading<T> {
    pub value: T,
    pub patterns: Vec<(String, String)>,
}

impl<T> Reading<T> {
    pub fn broken_patterns(&self) -> impl Iterator<Item = Issue> {
        self.patterns.iter().filter_map(|(path, source)| {
            let flags = crate::js::flags_for(source);
            let why = crate::js::check_regex(source, flags).err()?;
            let fix = match flags {
                _ if source.contains("(?i") => Some("patterns ignore case already".into()),
                "iu" => Some(r"with `\p{…}` in it, only a character that is special may be escaped".into()),
                _ => None,
            };
            Some(Issue { fix, ..Issue::at(path, format!("/{source}/ is not a valid regex: {why}")) })
        })
    }

    /// Patterns that compile and do not mean what they seem to.
    pub fn misleading_patterns(&self) -> impl Iterator<Item = Issue> {
        let foreign = crate::pattern!(r"(?:^|[^\\])(?:\\\\)*(\\[AZzhRQK]|\\[pP][A-Z]|\\x\{|\[:[a-z]+:\]\])");
        self.patterns.iter().filter_map(|(path, source)| {
            let found = foreign.captures(source)?;
            let advice = r"write `^`, `$`, `\p{L}` or a range of characters";
            Some(Issue::at(path, format!("in /{source}/, `{}` is literal text to JavaScript", &found[1])).fix(advice))
        })
    }
}

pub fn read<T: DeserializeOwned>(value: &Value) -> Result<Reading<T>, Vec<Issue>> {
    let (reading, issues) = read_past_issues(value, MAX_ISSUES);
    reading.filter(|_| issues.is_empty()).ok_or(issues)
}

/// Types `value`. After a problem it leaves that part out and reads again, so that one pass reports them all.
pub fn read_past_issues<T: DeserializeOwned>(value: &Value, max_issues: usize) -> (Option<Reading<T>>, Vec<Issue>) {
    let mut pass = Pass::default();
    let mut issues: Vec<Issue> = Vec::new();
    loop {
        pass.patterns.take();
        let root = Strict { value, path: String::new(), pass: &pass };
        let issue = match T::deserialize(root) {
            Ok(value) => return (Some(Reading { value, patterns: pass.patterns.take() }), issues),
            Err(issue) => issue,
        };
        let is_consequence = issues.iter().any(|earlier| {
            issue.path.is_empty()
                || earlier.path.strip_prefix(&issue.path).is_some_and(|rest| rest.starts_with(['.', '[']))
        });
        let is_last = issue.path.is_empty() || pass.left_out.contains(&issue.path);
        pass.left_out.push(issue.path.clone());
        if !is_consequence {
            issues.push(issue);
        }
        if is_last || issues.len() == max_issues {
            return (None, issues);
        }
    }
}

#[derive(Default)]
struct Pass {
    left_out: Vec<String>,
    patterns: RefCell<Vec<(String, String)>>,
}

struct Strict<'a> {
    value: &'a Value,
    path: String,
    pass: &'a Pass,
}

impl<'a> Strict<'a> {
    /// Gives a problem this node's path, unless a deeper node has claimed it.
    fn place(&self, issue: Issue) -> Issue {
        if issue.is_placed { issue } else { Issue { path: self.path.clone(), is_placed: true, ..issue } }
    }

    fn feed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Issue> {
        let node = Strict { path: self.path.clone(), ..self };
        seed.deserialize(node).map_err(|issue| self.place(issue))
    }

    fn child(&self, value: &'a Value, path: String) -> Option<Self> {
        (!self.pass.left_out.contains(&path)).then_some(Self { value, path, pass: self.pass })
    }
}

impl<'de> Deserializer<'de> for Strict<'_> {
    type Error = Issue;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Issue> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::String(text) => visitor.visit_str(text),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::Array(items) => {
                let items = items.iter().enumerate();
                visitor
                    .visit_seq(Items(items.filter_map(|(index, item)| self.child(item, item_path(&self.path, index)))))
            }
            Value::Object(fields) => {
                let fields = fields.iter();
                let rest =
                    fields.filter_map(|(key, field)| Some((key, self.child(field, child_path(&self.path, key))?)));
                visitor.visit_map(Fields { rest, current: None })
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Issue> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Issue> {
        if let (REGEX_MARK, Value::String(source)) = (name, self.value) {
            self.pass.patterns.borrow_mut().push((self.path.clone(), source.clone()));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Issue> {
        match self.value {
            Value::Array(_) => Err(de::Error::invalid_type(Unexpected::Seq, &"a mapping")),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, known: &[&str], visitor: V) -> Result<V::Value, Issue> {
        match self.value {
            Value::String(text) => visitor.visit_enum(StrDeserializer::new(text)),
            _ => Err(Issue {
                kind: IssueKind::UnknownWord,
                ..de::Error::custom(format!("expected one of {}", known.join(", ")))
            }),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct
        map identifier ignored_any
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = Strict<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = Issue;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Issue> {
        self.0.next().map(|item| item.feed(seed)).transpose()
    }
}

struct Fields<'a, I> {
    rest: I,
    current: Option<Strict<'a>>,
}

impl<'de, 'a, I: Iterator<Item = (&'a String, Strict<'a>)>> de::MapAccess<'de> for Fields<'a, I> {
    type Error = Issue;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Issue> {
        let Some((key, field)) = self.rest.next() else { return Ok(None) };
        let field = self.current.insert(field);
        seed.deserialize(StrDeserializer::new(key)).map(Some).map_err(|issue| field.place(issue))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Issue> {
        self.current.take().ok_or_else(|| de::Error::custom("a value was read before its key"))?.feed(seed)
    }
}
