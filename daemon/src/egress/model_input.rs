//! What the model was sent, for `model_saw`: all of each request but the model's own earlier turns.

use crate::lock;
use cowork_types::json::{self, Fields};
use indexmap::IndexSet;
use serde_json::Value;
use std::sync::Mutex;

const MAX_BYTES: usize = 256 << 20;

/// Each request repeats the last, so each text is kept once. `None` if it is not wanted, or is no longer whole.
#[derive(Default)]
pub struct ModelInput(Mutex<Option<(IndexSet<String>, usize)>>);

fn texts_in<'a>(content: &'a Value, texts: &mut Vec<&'a str>) {
    texts.extend(content.as_str().or(content.text("text")));
    content.as_array().into_iter().flatten().chain(content.get("content")).for_each(|part| texts_in(part, texts));
}

impl ModelInput {
    pub fn keep(&self) {
        *lock(&self.0) = Some(Default::default());
    }

    pub(super) fn add(&self, request: &[u8]) {
        let mut kept = lock(&self.0);
        let Some((known, bytes)) = kept.as_mut() else { return };
        let Ok(body) = json::parse::<Value>(&String::from_utf8_lossy(request)) else { return *kept = None };
        let mut texts = Vec::from_iter(body.list("tools").iter().filter_map(|tool| tool.text("description")));
        let messages = body.list("messages").iter().filter(|message| message["role"] != "assistant");
        [&body["system"]].into_iter().chain(messages).for_each(|content| texts_in(content, &mut texts));
        for text in texts {
            if !known.contains(text) {
                *bytes += text.len();
                known.insert(text.into());
            }
        }
        if *bytes > MAX_BYTES {
            *kept = None;
        }
    }

    pub fn take(&self) -> Option<Vec<String>> {
        lock(&self.0).take().map(|(texts, _)| texts.into_iter().collect())
    }
}
