//! A page's inline scripts and forms.

use super::{Write, is_local};
use cowork_types::pattern;
use html5gum::DefaultEmitter;
use html5gum::{StartTag, Token, Tokenizer};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

type Tag = StartTag<usize>;

#[derive(Default)]
pub struct Page {
    /// In bytes.
    pub scripts: Vec<Range<usize>>,
    forms: Vec<Tag>,
    /// Each with the index of the form that it stands in.
    submitters: Vec<(Tag, Option<usize>)>,
}

fn attribute(tag: &Tag, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).trim().to_owned())
}

impl Page {
    pub fn parse(text: &str) -> Self {
        let mut emitter = DefaultEmitter::<usize>::new_with_span();
        emitter.naively_switch_states(true);
        let (mut page, mut open_form, mut script_start) = (Self::default(), None, None);
        for token in Tokenizer::new_with_emitter(text, emitter).flatten() {
            match token {
                Token::StartTag(tag) => {
                    match (&tag.name[..], attribute(&tag, "type").unwrap_or_default().to_lowercase().as_str()) {
                        (b"script", kind) if ["", "module"].contains(&kind) || kind.ends_with("script") => {
                            script_start = Some(tag.span.end)
                        }
                        (b"form", _) => {
                            open_form = Some(page.forms.len());
                            page.forms.push(tag);
                        }
                        (b"button", "" | "submit") | (b"input", "submit" | "image") => {
                            page.submitters.push((tag, open_form))
                        }
                        _ => {}
                    }
                }
                Token::EndTag(tag) if &tag.name[..] == b"form" => open_form = None,
                Token::EndTag(tag) if &tag.name[..] == b"script" => {
                    page.scripts.extend(script_start.take().map(|start| start..tag.span.start))
                }
                _ => {}
            }
        }
        page.scripts.extend(script_start.map(|start| start..text.len()));
        page.scripts.retain(|block| text.get(block.clone()).is_some_and(|code| !code.trim().is_empty()));
        page
    }

    pub(super) fn posted_forms(&self, text: &str) -> Vec<Write> {
        let has_listener =
            pattern!(r#"(addEventListener|\.on)\(\s*["'`]submit|\.onsubmit\s*=|requestSubmit"#).is_match(text);
        let by_id: HashMap<_, _> =
            self.forms.iter().enumerate().filter_map(|(index, form)| Some((attribute(form, "id")?, index))).collect();
        let owner = |(control, around): &(Tag, Option<usize>)| {
            attribute(control, "form").map_or(*around, |id| by_id.get(&id).copied())
        };
        let pairs: Vec<_> =
            self.submitters.iter().filter_map(|submitter| Some((owner(submitter)?, Some(&submitter.0)))).collect();
        let owners: HashSet<_> = pairs.iter().map(|(form, _)| *form).collect();
        let bare = (0..self.forms.len()).filter(|form| !owners.contains(form)).map(|form| (form, None));
        let post = |(form, control): (usize, Option<&Tag>)| {
            let form = &self.forms[form];
            let setting = |name: &str| {
                control
                    .and_then(|control| attribute(control, &format!("form{name}")))
                    .or(attribute(form, name))
                    .unwrap_or_default()
            };
            let (url, is_handled) = (setting("action"), has_listener || attribute(form, "onsubmit").is_some());
            let is_template = url.contains(['{', '<']);
            let why = match (is_template, is_handled) {
                (true, _) => "the form's action is not known",
                (_, true) => "a script may or may not take over this form",
                _ => "the form posts there",
            };
            let is_own = setting("method").eq_ignore_ascii_case("post") && is_local(&url);
            is_own.then_some(Write { offset: form.span.start, url, is_lost: !is_template && !is_handled, why })
        };
        pairs.iter().copied().chain(bare).filter_map(post).collect()
    }
}
