//! Reads mocks: inline, or from a folder in the layout of `claude plugin eval`.

use super::MockServer;
use crate::fs::{MAX_CONFIG_BYTES, read_text};
use crate::mounts::resolver::Resolver;
use crate::yaml::{self, Document};
use cowork_types::connectors::{Mocks, ToolMock};
use cowork_types::error::Context;
use cowork_types::input::shapes::{TextOr, Valid};
use cowork_types::json::{self, Fields};
use cowork_types::paths::name;
use cowork_types::{Error, Result};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const LAYOUT: &str = "A mock is <folder>/<server>/<tool>.md.";

/// Each has the name that is written for it.
pub(super) fn load(mocks: &Mocks, resolver: &mut Resolver) -> Result<Vec<MockServer>> {
    let servers = match mocks {
        TextOr::Short(written) => {
            let Some(folder) = resolver.source("mcp.mocks", written, true)? else { return Ok(Vec::new()) };
            let folders = Vec::from_iter(entries(&folder)?.into_iter().filter(|path| path.is_dir()));
            if folders.iter().all(|folder| entries(folder).is_ok_and(|files| files.is_empty())) {
                return Err(Error::usage(format!("mcp.mocks: {written} holds no mock")).hint(LAYOUT));
            }
            return folders.iter().map(|folder| of_folder(folder)).collect();
        }
        TextOr::Long(servers) => servers,
    };
    let dir = resolver.path(".")?;
    let mock = |written: &TextOr<String, Box<Valid<ToolMock>>>| match written {
        TextOr::Short(text) => ToolMock { result: Some(text.as_str().into()), ..ToolMock::default() },
        TextOr::Long(mock) => ToolMock::clone(mock),
    };
    let mut all = Vec::new();
    for (name, tools) in servers {
        let tools = tools.iter().map(|(tool, written)| (tool.clone(), mock(written))).collect();
        all.push(MockServer { name: name.clone(), tools, listing: Vec::new(), dir: dir.clone() });
    }
    Ok(all)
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
        MockServer { name: name(dir).into(), tools: Default::default(), listing: Vec::new(), dir: dir.into() };
    for file in entries(dir)?.iter().filter(|path| path.is_file()) {
        let read = || read_text(file, "the mock", MAX_CONFIG_BYTES);
        match &*name(file) {
            "_tools.json" => server.listing = listing(file, &read()?)?,
            "_server.md" => return Err(needs_a_model(file)),
            name if let Some(tool) = name.strip_suffix(".md") => {
                _ = server.tools.insert(tool.into(), of_file(file, &read()?)?)
            }
            _ => {}
        }
    }
    Ok(server)
}

fn needs_a_model(file: &Path) -> Error {
    Error::usage(format!("{}: a mock that a model plays is not supported", file.display()))
        .hint("Write out the results, with `when` for those that depend on the input.")
}

fn listing(file: &Path, text: &str) -> Result<Vec<Value>> {
    let refuse = |why: String| Error::usage(format!("{} is no saved `tools/list`: {why}", file.display()));
    let reply: Value = json::parse(text).map_err(|error| refuse(json::explain(&error)))?;
    let tools = [&reply["tools"], &reply["result"]["tools"], &reply].into_iter().find_map(Value::as_array);
    tools.cloned().ok_or_else(|| refuse("it has no list of `tools`".into()))
}

fn of_file(file: &Path, text: &str) -> Result<ToolMock> {
    let text = text.replace("\r\n", "\n");
    let in_file = |error: Error| Error::usage(format!("{}: {}", file.display(), error.message));
    let fields = yaml::frontmatter(&text).transpose().map_err(in_file)?.filter(|fields| !fields.is_null());
    let (mut fields, body) = (fields.unwrap_or(json!({})), yaml::without_frontmatter(&text).trim());
    if fields.text("type") == Some("agent") {
        return Err(needs_a_model(file));
    }
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|key, value| key != "type" || value != "fixed");
        if !body.is_empty() || !["result", "results"].iter().any(|key| fields.contains_key(*key)) {
            fields.insert("result".into(), body.into());
        }
    }
    let reading = Document::of_value(file, fields).read::<Valid<ToolMock>>(|_| Vec::new())?;
    Ok(ToolMock::clone(&reading.value))
}
