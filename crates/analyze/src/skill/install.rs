//! What keeps a plugin from being installed, or its parts from being found.

use crate::package::{Found, MANIFEST, Package, folder_of, is_within, join, line_of, name_of};
use cowork_types::json::{self, Fields};
use cowork_types::pattern;
use cowork_types::skill_rules::*;
use cowork_types::views::check::PartKind;
use serde_json::Value;

pub fn examine(package: &Package, found: &mut Found) {
    let published = || package.files.iter().filter(|file| !package.ignored.contains(*file));
    for archive in published().filter(|file| pattern!(r"(?i)\.(zip|plugin|skill)$").is_match(file)) {
        found.add(
            &NESTED_ARCHIVE,
            archive,
            0,
            format!("users report that Cowork refuses an upload that holds a zip file, such as {}", name_of(archive)),
        );
    }
    if !package.is_plugin {
        return;
    }
    if let Some(program) = published().find(|file| is_within(file, "bin")) {
        found.add(&BIN_FOLDER, program, 0, "users report that Cowork refuses a plugin with a bin/ folder at its top");
    }
    manifest(package, found);
    misplaced(package, found);
    for file in package.server_files() {
        read_json(package, &file, &SERVER_INVALID, found);
        if package.mark_of(&file) == Some(encoding_rs::UTF_8) {
            let why = "it starts with a byte order mark, so the agent starts none of its servers";
            found.add(&SERVER_INVALID, &file, 1, why).fix = "Save it as UTF-8 without a BOM.".into();
        }
    }
    for (server, flaw) in package.servers.iter().filter_map(|server| Some((server, server.declared.flaw.as_ref()?))) {
        found.add(
            &SERVER_INVALID,
            &server.file,
            server.line,
            format!("the server {} is left out, as {flaw}", server.key),
        );
    }
}

/// Its text and its value, unless the agent could not read it.
pub fn read_json(package: &Package, file: &str, rule: &'static Rule, found: &mut Found) -> Option<(String, Value)> {
    if package.mark_of(file).is_some_and(|mark| mark != encoding_rs::UTF_8) {
        found.add(rule, file, 1, "it is saved as UTF-16, which the agent cannot read").fix = UNREADABLE.fix.into();
        return None;
    }
    let text = package.read(file).map_err(|error| _ = found.add(&UNREADABLE, file, 0, error.message)).ok()?;
    let complain = |error: serde_json::Error| {
        _ = found.add(rule, file, error.line(), format!("it is not valid JSON: {}", json::explain(&error)))
    };
    json::parse(&text).map_err(complain).ok().map(|value| (text, value))
}

fn manifest(package: &Package, found: &mut Found) {
    if !package.files.contains(MANIFEST) {
        let astray =
            package.named("plugin.json").iter().find(|file| !file.starts_with('.') || file.starts_with(".claude"));
        let is_meant = package.root.join(".claude-plugin").is_dir()
            || ["commands", "agents", "hooks"].iter().any(|it| package.has_folder(it));
        if package.manifest.is_null() && (astray.is_some() || is_meant) {
            found.add(&MANIFEST_MISSING, astray.map_or("", |file| file), 0, format!("the plugin has no {MANIFEST}"));
        }
        return;
    }
    let Some((text, manifest)) = read_json(package, MANIFEST, &MANIFEST_INVALID, found) else { return };
    let line = |key: &str| line_of(&text, &format!("\"{key}\""));
    let is_text = |key: &str| manifest.get(key).is_none_or(Value::is_string);
    let mut shapes = vec![
        (
            "name",
            manifest.text("name").is_some_and(|name| pattern!(r"^[^\s/\\]+$").is_match(name)),
            "a name with no spaces, such as \"my-plugin\"",
        ),
        (
            "author",
            manifest.get("author").is_none_or(|it| it["name"].is_string()),
            "an object, such as {\"name\": \"Example\"}",
        ),
        ("keywords", manifest.get("keywords").is_none_or(Value::is_array), "a list of texts"),
    ];
    shapes.extend(
        ["version", "description", "homepage", "repository", "license"]
            .map(|key| (key, is_text(key), "text in quotes")),
    );
    for (key, _, shape) in shapes.into_iter().filter(|(_, is_right, _)| !is_right) {
        let why = format!("`{key}` is missing or has the wrong form, so the agent does not load the plugin");
        found.add(&MANIFEST_INVALID, MANIFEST, line(key), why).fix = format!("Make it {shape}.");
    }
    for (key, path) in ["skills", "commands", "agents", "hooks", "mcpServers"]
        .iter()
        .flat_map(|key| package.declared(key).into_iter().map(move |it| (key, it)))
    {
        let place = join("", path);
        let why = match () {
            _ if path.contains("://") => continue,
            _ if !path.starts_with("./") && path != "." => "does not start with ./",
            _ if !package.files.contains(&place) && !package.root.join(&place).is_dir() => "does not exist",
            _ => continue,
        };
        found.add(&MANIFEST_INVALID, MANIFEST, line(path), format!("`{key}` names {path}, which {why}"));
    }
    if manifest.text("description").is_some_and(|text| pattern!(r"(?i)https?://").is_match(text)) {
        found.add(
            &MANIFEST_DESCRIPTION_URL,
            MANIFEST,
            line("description"),
            "users report that Cowork refuses a URL in the description",
        );
    }
}

fn misplaced(package: &Package, found: &mut Found) {
    let skills = package.pages.iter().filter(|page| page.kind == PartKind::Skill);
    let offered = std::collections::HashSet::<_>::from_iter(skills.map(|page| folder_of(&page.path)));
    // Inside a skill it is that skill's own material, and elsewhere it may be a sample. A list in the manifest is a choice.
    let is_loose = |file: &&String| {
        let mut folders = std::path::Path::new(file).ancestors().filter_map(|dir| dir.to_str());
        let is_meant = is_within(file, "skills") || is_within(file, ".claude-plugin") || offered.is_empty();
        is_meant && package.manifest["skills"].is_null() && !folders.any(|dir| offered.contains(dir))
    };
    let is_flat = |file: &&String| {
        folder_of(file) == "skills"
            && file.ends_with(".md")
            && package.read(file).is_ok_and(|text| pattern!(r"\A---(?s:.*?)\ndescription:").is_match(&text))
    };
    for file in package.named("SKILL.md").iter().filter(is_loose).chain(package.beneath("skills").filter(is_flat)) {
        let is_misspelt = name_of(file) != "SKILL.md" && name_of(file).eq_ignore_ascii_case("SKILL.md");
        let why = if is_misspelt {
            "the agent looks for SKILL.md, in capitals"
        } else {
            "the agent does not look for a skill here"
        };
        found.add(&SKILL_NOT_OFFERED, file, 0, why);
    }
    for kind in ["commands", "agents"].into_iter().filter(|kind| package.manifest[kind].is_null()) {
        if let Some(file) = package.beneath(&format!(".claude-plugin/{kind}")).next() {
            let why = format!("the agent does not look for {kind} here");
            found.add(&SKILL_NOT_OFFERED, file, 0, why).fix = format!("Move {kind}/ to the top of the plugin.");
        }
    }
}
