//! The values of a page's form fields, and its comments.

use super::encoding::text_string;
use crate::limits::Result;
use crate::prose::Prose;
use hayro_syntax::object::{Array, Dict, Name, Object};
use hayro_syntax::page::Page;

/// A field's parents may form a circle.
const MAX_PARENTS: usize = 32;

pub fn read(page: &Page, prose: &mut Prose) -> Result<()> {
    for annotation in page.raw().get::<Array>("Annots").unwrap_or_default().filter_iter::<Dict>() {
        let value = match annotation.get::<Name>("Subtype").as_deref() {
            Some(b"Widget") => field_value(annotation),
            Some(b"Link" | b"Popup") => None,
            _ => annotation.get("Contents"),
        };
        let values = match value {
            Some(Object::Array(choices)) => choices.filter_iter().collect(),
            value => Vec::from_iter(value),
        };
        for text in values.into_iter().filter_map(text_of) {
            prose.push(&text.replace("\r\n", "\n").replace('\r', "\n"))?;
            prose.end_paragraph();
        }
    }
    Ok(())
}

fn field_value(widget: Dict) -> Option<Object> {
    // The buttons of a group share one value, which belongs to the one that is on.
    if widget.get::<Name>("AS").as_deref() == Some(b"Off") {
        return None;
    }
    std::iter::successors(Some(widget), |field| field.get("Parent")).take(MAX_PARENTS).find_map(|field| field.get("V"))
}

fn text_of(value: Object) -> Option<String> {
    match value {
        Object::String(text) => Some(text_string(&text)),
        Object::Stream(text) => Some(text_string(&text.decoded().ok()?)),
        Object::Name(state) if *state != *b"Off" => Some(String::from_utf8_lossy(&state).into_owned()),
        _ => None,
    }
}
