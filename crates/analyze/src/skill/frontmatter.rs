//! Whether the agent, and Cowork's upload, can read the head of a skill, a command or an agent.

use crate::package::{Found, Package, Page};
use cowork_plan::yaml::frontmatter;
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::skill_rules::*;
use cowork_types::text::{listing, nearest};
use cowork_types::views::check::PartKind;

const MAX_DESCRIPTION: usize = 1024;
const UPLOADED_KEYS: [&str; 6] = ["name", "description", "license", "allowed-tools", "compatibility", "metadata"];
const LONGER_KEYS: [&str; 7] = [
    "description",
    "allowed-tools",
    "argument-hint",
    "user-invocable",
    "disable-model-invocation",
    "disallowedTools",
    "disallowed-tools",
];

/// Says whether its text can be read.
pub fn examine(package: &Package, page: &Page, found: &mut Found) -> bool {
    let Page { path, text, kind, .. } = page;
    let is_wide = package.mark_of(path).is_some_and(|mark| mark != encoding_rs::UTF_8);
    let unreadable = text.is_empty().then(|| package.read(path).err()).flatten().map(|error| error.message);
    if let Some(why) = unreadable.or(is_wide.then(|| "it is saved as UTF-16, which the agent cannot read".into())) {
        found.add(&UNREADABLE, path, 0, why);
        return false;
    } else if *kind == PartKind::Reference {
        return true;
    }
    let complaint =
        frontmatter(text).and_then(Result::err).map(|error| error.message.trim_start_matches(':').to_owned());
    let why = match complaint {
        _ if page.fields.is_null()
            && pattern!(r"\A(?s:[^-]{1,200}?\n|\n)---\s*\n(name|description):").is_match(text) =>
        {
            "the front matter does not start on the first line, so the agent reads none".into()
        }
        Some(why) if page.fields.is_null() => {
            format!("the front matter does not parse, so the agent drops it: at line {why}")
        }
        None if text.starts_with("---") && frontmatter(text).is_none() => {
            "the front matter has no closing `---`".into()
        }
        _ => String::new(),
    };
    if !why.is_empty() {
        found.add(&FRONTMATTER_UNREAD, path, 1, why);
        return true;
    }
    for key in page.fields.as_object().into_iter().flat_map(|fields| fields.keys()) {
        if let Some(near) = nearest(key, LONGER_KEYS).filter(|_| !LONGER_KEYS.contains(&&**key) && key != "arguments") {
            let why = format!("the agent passes over the key `{key}`");
            found.add(&FRONTMATTER_KEY_UNKNOWN, path, page.line_of_key(key), why).fix = format!("Did you mean {near}?");
        }
    }
    let is_described =
        page.fields.text("description").or(page.fields.text("when_to_use")).is_some_and(|it| !it.trim().is_empty());
    let is_for_people =
        *kind == PartKind::Command || page.is_set("disable-model-invocation", true) || path.ends_with("README.md");
    if !is_described && !is_for_people {
        found.add(&DESCRIPTION_MISSING, path, page.line_of_key("description"), "it has no `description` that is text");
    }
    if *kind == PartKind::Skill {
        upload(package, page, found);
    }
    true
}

fn upload(package: &Package, page: &Page, found: &mut Found) {
    let Page { path, fields, .. } = page;
    if let Some(Err(error)) = frontmatter(&page.text) {
        found.add(
            &FRONTMATTER_INVALID,
            path,
            1,
            format!("the front matter is not YAML, at line {}", error.message.trim_start_matches(':')),
        );
    }
    let (name, line) = (fields.text("name").unwrap_or("unnamed"), page.line_of_key("name"));
    if name.contains([':', '/']) {
        found.add(
            &SKILL_NAME_INVALID,
            path,
            line,
            format!("users report that a name with a colon or a slash, such as {name}, does not register"),
        );
    } else if !pattern!("^[a-z0-9-]{1,64}$").is_match(name) {
        found.add(
            &SKILL_NAME_REFUSED,
            path,
            line,
            format!("the name {name} is not up to 64 lower-case letters, digits and hyphens"),
        );
    } else if let Some(word) = pattern!("claude|anthropic").find(name) {
        found.add(
            &SKILL_NAME_REFUSED,
            path,
            line,
            format!("users report that an upload is refused for the word `{}` in a name", word.as_str()),
        );
    }
    let (text, line) = (fields.text("description").unwrap_or_default().trim(), page.line_of_key("description"));
    if pattern!("<[^<>]*>").is_match(text) {
        found.add(
            &DESCRIPTION_ANGLE_BRACKETS,
            path,
            line,
            "users report that Cowork refuses `<` and `>` in a description",
        );
    }
    if text.chars().count() > MAX_DESCRIPTION {
        let why = format!("the description has {} characters, and {MAX_DESCRIPTION} are allowed", text.chars().count());
        found.add(&DESCRIPTION_TOO_LONG, path, line, why);
    }
    let keys = fields.as_object().into_iter().flat_map(|fields| fields.keys());
    let others = Vec::from_iter(keys.filter(|key| !package.is_plugin && !UPLOADED_KEYS.contains(&key.as_str())));
    if let Some(first) = others.first() {
        let why =
            format!("users report that the upload of a single skill is refused for keys such as {}", listing(&others));
        found.add(&FRONTMATTER_KEY_UNKNOWN, path, page.line_of_key(first), why);
    }
}
