//! Hides what differs between any two runs, so that `diff` shows the rest.

use crate::cassette::privacy::host_path;
use crate::cassette::record::folder_prefixes;
use crate::cassette::relocate::NeutralPaths;
use crate::review::Recording;
use crate::run_dir::host_loop_places;
use cowork_types::pattern;
use serde_json::Value;

const VOLATILE_KEYS: [&str; 6] = ["duration_ms", "durationms", "elapsed_ms", "timestamp", "request_id", "uuid"];

pub struct Masks(Option<NeutralPaths>);

impl Masks {
    /// A run of the host loop gets the paths that its cassette would have.
    pub fn of(recorded: &Recording) -> Self {
        let dir = recorded.dir().filter(|dir| host_loop_places(dir).is_some());
        Self(dir.and_then(|dir| NeutralPaths::new(dir, &mut folder_prefixes(dir).ok()?)))
    }

    pub fn text(&self, text: &str) -> String {
        let text = self.0.as_ref().map_or_else(|| text.to_owned(), |paths| paths.apply(text));
        let text = pattern!("toolu_[A-Za-z0-9]+").replace_all(&text, "toolu_<ID>");
        let hide_path =
            |found: &regex::Captures| format!("{}<HOST_PATH>", &found[0][..found[0].len() - found[1].len()]);
        let masks = [
            (pattern!(r"(?-u:\b)[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"), "<UUID>"),
            (pattern!(r"(?-u)\b((?i:local_)[A-Za-z0-9]+|sess-[A-Za-z0-9-]+)"), "<SESSION>"),
            (pattern!(r"(?-u)\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z?"), "<TIMESTAMP>"),
            (pattern!(r"(?-u)\b\d+s ago"), "<AGE>"),
        ];
        let text = host_path().replace_all(&text, hide_path).into_owned();
        masks.into_iter().fold(text, |text, (shape, mask)| shape.replace_all(&text, mask).into_owned())
    }

    pub fn input(&self, value: &Value) -> Value {
        let field = |(key, field): (&String, &Value)| {
            (
                key.clone(),
                if VOLATILE_KEYS.contains(&key.to_lowercase().as_str()) {
                    "<VOLATILE>".into()
                } else {
                    self.input(field)
                },
            )
        };
        match value {
            Value::String(written) => self.text(written).into(),
            Value::Array(items) => items.iter().map(|item| self.input(item)).collect(),
            Value::Object(fields) => fields.iter().map(field).collect(),
            other => other.clone(),
        }
    }
}
