//! Reads mocks: inline, or from a folder in the layout of `claude plugin eval`.

use super::MockServer;
use crate::fs::{MAX_CONFIG_BYTES, read_text};
use crate::mounts::resolver::Resolver;
use crate::yaml::{self, Document};
use cowork_types::connectors::{InlineMocks, PlayedMock, ToolMock};
use cowork_types::error::Context;
use cowork_types::input::shapes::{TextOr, Valid};
use cowork_types::json::{self, Fields};
use cowork_types::paths::name;
use cowork_types::session::Mcp;
use cowork_types::{Error, Result};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const LAYOUT: &str = "A mock is <folder>/<server>/<tool>.md.";

/// Each has the name that is written for it.
pub(super) fn load(mcp: &Mcp, resolver: &mut Resolver) -> Result<Vec<MockServer>> {
    let mut all = match &mcp.mocks {
        Some(TextOr::Short(folder)) => in_folder(folder, resolver)?,
        Some(TextOr::Long(servers)) => inline(servers, &resolver.path(".")?),
        None => Vec::new(),
    };
    for over in mcp.mock_overrides.as_ref().map(|folder| in_folder(folder, resolver)).transpose()?.unwrap_or_default() {
        let Some(server) = all.iter_mut().find(|server| server.name == over.name) else {
            all.push(over);
            continue;
        };
        server.tools.extend(over.tools);
        server.listing.splice(..0, over.listing);
        server.dirs.splice(..0, over.dirs);
    }
    Ok(all)
}

fn in_folder(written: &str, resolver: &mut Resolver) -> Result<Vec<MockServer>> {
    let Some(folder) = resolver.source("mcp.mocks", written, true)? else { return Ok(Vec::new()) };
    if !holds_mocks(&folder) {
        return Err(Error::usage(format!("mcp.mocks: {written} holds no mock")).hint(LAYOUT));
    }
    entries(&folder)?.iter().filter(|path| path.is_dir()).map(|server| of_folder(server)).collect()
}

pub fn holds_mocks(folder: &Path) -> bool {
    entries(folder).unwrap_or_default().iter().any(|server| entries(server).is_ok_and(|files| !files.is_empty()))
}

fn inline(servers: &InlineMocks, dir: &Path) -> Vec<MockServer> {
    let mock = |written: &TextOr<String, Box<Valid<ToolMock>>>| match written {
        TextOr::Short(text) => ToolMock { result: Some(text.as_str().into()), ..ToolMock::default() },
        TextOr::Long(mock) => ToolMock::clone(mock),
    };
    let mut all = Vec::new();
    for (name, tools) in servers {
        let tools = tools.iter().map(|(tool, written)| (tool.clone(), mock(written))).collect();
        all.push(MockServer { name: name.clone(), tools, listing: Vec::new(), dirs: vec![dir.into()] });
    }
    all
}

/// Sorted, and without the hidden ones.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.cannot_path("list", folder)?;
    paths.retain(|path| !name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

fn of_folder(dir: &Path) -> Result<MockServer> {
    let mut server =
        MockServer { name: name(dir).into(), tools: Default::default(), listing: Vec::new(), dirs: vec![dir.into()] };
    for file in entries(dir)?.iter().filter(|path| path.is_file()) {
        let read = || read_text(file, "the mock", MAX_CONFIG_BYTES);
        match &*name(file) {
            "_tools.json" => server.listing = listing(file, &read()?)?,
            "_server.md" => {
                let (mock, tools) = of_file(file, &read()?)?;
                if tools.is_empty() {
                    return Err(
                        Error::usage(format!("{} answers no tool", file.display())).hint("List them under `tools`.")
                    );
                }
                tools.into_iter().for_each(|tool| _ = server.tools.entry(tool).or_insert(mock.clone()));
            }
            name if let Some(tool) = name.strip_suffix(".md") => {
                _ = server.tools.insert(tool.into(), of_file(file, &read()?)?.0)
            }
            _ => {}
        }
    }
    Ok(server)
}

fn listing(file: &Path, text: &str) -> Result<Vec<Value>> {
    let refuse = |why: String| Error::usage(format!("{} is no saved `tools/list`: {why}", file.display()));
    let reply: Value = json::parse(text).map_err(|error| refuse(json::explain(&error)))?;
    let tools = [&reply["tools"], &reply["result"]["tools"], &reply].into_iter().find_map(Value::as_array);
    tools.cloned().ok_or_else(|| refuse("it has no list of `tools`".into()))
}

/// Also returns the `tools` that it lists.
fn of_file(file: &Path, text: &str) -> Result<(ToolMock, Vec<String>)> {
    let text = text.replace("\r\n", "\n");
    let in_file = |error: Error| Error::usage(format!("{}: {}", file.display(), error.message));
    let fields = yaml::frontmatter(&text).transpose().map_err(in_file)?.filter(|fields| !fields.is_null());
    let (mut fields, body) = (fields.unwrap_or(json!({})), yaml::without_frontmatter(&text).trim());
    let tools = Vec::from_iter(fields.list("tools").iter().filter_map(Value::as_str).map(str::to_owned));
    let is_played = fields.text("type") == Some("agent") || name(file) == "_server.md";
    let played = is_played.then(|| PlayedMock { instructions: body.into(), abort_when: fields.string("abort_when") });
    if let Some(fields) = fields.as_object_mut() {
        let is_read = |key: &str| is_played && ["type", "tools", "abort_when"].contains(&key);
        fields.retain(|key, value| !is_read(key) && (key != "type" || value != "fixed"));
        if !body.is_empty() || !["result", "results"].iter().any(|key| fields.contains_key(*key)) {
            fields.insert("result".into(), body.into());
        }
    }
    let mock = ToolMock::clone(&Document::of_value(file, fields).read::<Valid<ToolMock>>(|_| Vec::new())?.value);
    Ok((ToolMock { result: mock.result.filter(|_| !is_played), played, ..mock }, tools))
}
