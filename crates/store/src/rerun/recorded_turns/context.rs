//! Text that a skill's programs put before the model outside any result: a hook's output, or a command's in a skill's body.

use cowork_types::agent::event::Event;
use cowork_types::json::Fields;
use cowork_types::script::turns::SKILL_DIR_LEAD;
use std::collections::BTreeMap;

/// Each text by its source, such as `the SessionStart hook`.
#[derive(Default)]
pub struct Context(BTreeMap<String, Vec<String>>);

impl Context {
    pub fn add(&mut self, event: &Event) {
        let (source, text) = match event {
            Event::Injected(text)
                if let Some((dir, body)) = text.strip_prefix(SKILL_DIR_LEAD).and_then(|rest| rest.split_once('\n')) =>
            {
                (format!("the text of the skill {}", dir.rsplit('/').next().unwrap_or(dir)), body)
            }
            Event::System { subtype, data } if subtype == "hook_response" => {
                let event = data.text("hook_event").unwrap_or_default();
                (format!("the output of the {event} hook"), data.text("stdout").unwrap_or_default())
            }
            _ => return,
        };
        self.0.entry(source).or_default().push(text.trim().to_owned());
    }

    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Each source that both runs logged, with its texts then and now. Hooks run in no fixed order.
    pub fn beside<'a>(&'a self, today: &'a Self) -> impl Iterator<Item = (&'a str, [String; 2])> {
        let joined = |texts: &Vec<String>| {
            let mut texts = Vec::from_iter(texts.iter().map(String::as_str).filter(|text| !text.is_empty()));
            texts.sort_by_cached_key(|text| crate::compare::noise::shape(text));
            texts.join("\n")
        };
        self.0
            .iter()
            .filter_map(move |(source, then)| Some((source.as_str(), [then, today.0.get(source)?].map(joined))))
    }
}
