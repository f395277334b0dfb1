//! Which parts of their plugins and skills a job's runs have used.

use super::check::fired_hooks;
use cowork_analyze::Unsaved;
use cowork_analyze::package::{Package, Source};
use cowork_store::review::Recording;
use cowork_types::connectors::plain_name;
use cowork_types::json::Fields;
use cowork_types::result::RunResult;
use cowork_types::settings::Settings;
use cowork_types::views::check::{Coverage, CoveredPart, PartKind};
use indexmap::IndexMap;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Usage(IndexMap<PathBuf, Vec<Used>>);

struct Used {
    package: Package,
    files: HashSet<String>,
    /// Hooks and servers by file, line and name, since several may share a line. Each has its JSON.
    entries: HashMap<(String, usize, String), String>,
    /// The tools that its servers have offered, and whether each was called.
    tools: BTreeMap<String, bool>,
}

impl Usage {
    /// `folders` are the plugins and skills that the run had.
    pub fn add(&mut self, folders: &[PathBuf], result: &RunResult, settings: &Settings) {
        let recording = Recording::open(&result.out_dir, settings, &mut Vec::new()).ok();
        for folder in folders {
            let open = || {
                let packages = Source::open(&settings.shown(folder), &Unsaved::default(), settings).packages;
                packages
                    .into_iter()
                    .map(|package| Used {
                        package,
                        files: HashSet::new(),
                        entries: HashMap::new(),
                        tools: BTreeMap::new(),
                    })
                    .collect()
            };
            for used in self.0.entry(folder.clone()).or_insert_with(open) {
                recording.iter().for_each(|recording| used.add(result, recording));
            }
        }
    }

    pub fn coverage(&self, minimum: Option<f64>) -> Coverage {
        Coverage::new(self.0.values().flatten().flat_map(Used::parts).collect(), minimum)
    }
}

/// Whether a command or a path names the file, as a whole word.
fn names(text: &str, file: &str) -> bool {
    let is_inside_a_name = |sign: Option<char>| sign.is_some_and(|it| it.is_alphanumeric() || "_-".contains(it));
    text.match_indices(file).any(|(at, _)| {
        !is_inside_a_name(text[..at].chars().last()) && !is_inside_a_name(text[at + file.len()..].chars().next())
    })
}

impl Used {
    fn add(&mut self, result: &RunResult, recording: &Recording) {
        let (Self { package, files, entries, tools }, evidence) = (self, &result.evidence);
        let agents = evidence
            .subagents
            .seen()
            .iter()
            .map(|it| it.resolved_agent_type.as_ref().unwrap_or(&it.dispatch_agent_type));
        let loaded = HashSet::<_>::from_iter(evidence.skills_invoked.seen().iter().chain(agents));
        files.extend(package.pages.iter().filter(|page| loaded.contains(&page.id)).map(|page| page.path.clone()));
        for hook in fired_hooks(package, evidence) {
            entries.insert((hook.file.clone(), hook.line, hook.name()), hook.written.to_string());
        }

        let results = recording.tool_results();
        let worked = recording
            .calls()
            .filter(|call| call.id.as_deref().and_then(|id| results.get(id)).is_some_and(|it| !it.is_error));
        let read =
            Vec::from_iter(worked.filter_map(|call| call.input.text("file_path").or(call.input.text("command"))));
        let commands = Vec::from_iter(recording.calls().filter_map(|call| call.input.text("command")));
        // A command may first change to the skill's folder, so a name that only one file has is enough.
        let is_named = |texts: &[&str], path: &str| {
            let name = path.rsplit('/').next().unwrap_or(path);
            let others = Vec::from_iter(package.named(name).iter().filter(|other| *other != path));
            let starts = path.match_indices('/').map(|(at, _)| at + 1).rev().chain([0]);
            let own =
                starts.map(|at| &path[at..]).find(|end| !others.iter().any(|other| Path::new(other).ends_with(end)));
            texts.iter().any(|text| names(text, own.unwrap_or(path)))
        };
        let references =
            package.pages.iter().filter(|page| page.kind == PartKind::Reference && is_named(&read, &page.path));
        let scripts = package.scripts.iter().map(|script| &script.path).filter(|path| is_named(&commands, path));
        files.extend(references.map(|page| &page.path).chain(scripts).cloned());

        let offered = Vec::from_iter(evidence.context.get().and_then(|it| it.tools.as_ref()).into_iter().flatten());
        for server in &package.servers {
            let prefixes = [plain_name(&server.declared.name), format!("remote-devices__{}", plain_name(&server.key))]
                .map(|it| format!("mcp__{it}__"));
            let own = |tool: &str| {
                prefixes.iter().find_map(|prefix| Some(format!("{}: {}", server.key, tool.strip_prefix(prefix)?)))
            };
            offered.iter().filter_map(|tool| own(tool)).for_each(|tool| _ = tools.entry(tool).or_default());
            for tool in recording.calls().filter_map(|call| own(&call.name)) {
                if let Some(is_called) = tools.get_mut(&tool) {
                    *is_called = true;
                    entries.insert((server.file.clone(), server.line, server.key.clone()), server.written.to_string());
                }
            }
        }
    }

    fn parts(&self) -> Vec<CoveredPart> {
        let (Self { package, entries, tools, .. }, mut files) = (self, self.files.clone());
        let started = package.calls.iter().filter(|call| {
            let script = call.script.rsplit('/').next().unwrap_or_default();
            let starts_it = |((file, line, _), written): (&(String, usize, String), &String)| {
                *file == call.file && *line == call.line && names(written, script)
            };
            call.is_on_host && entries.iter().any(starts_it)
        });
        files.extend(started.map(|call| call.script.clone()));
        // A script that a used one imports or starts is used too.
        let mut queue = Vec::from_iter(package.scripts.iter().filter(|it| files.contains(&it.path)));
        while let Some(script) = queue.pop() {
            let uses = Vec::from_iter(
                script
                    .text
                    .lines()
                    .filter(|line| cowork_types::pattern!(r"^\s*(import|from|source|\.) |require\(").is_match(line)),
            );
            let is_used = |path: &str| {
                Path::new(path)
                    .file_stem()
                    .is_some_and(|stem| uses.iter().any(|line| names(line, &stem.to_string_lossy())))
            };
            let near =
                package.scripts.iter().filter(|other| package.skill_of(&other.path) == package.skill_of(&script.path));
            queue.extend(near.filter(|other| is_used(&other.path) && files.insert(other.path.clone())));
        }
        let is_unreported = |file: &str, line: usize| {
            package.hooks.iter().any(|it| it.file == file && it.line == line && !it.declared.is_reported())
        };
        let own = package.parts().into_iter().filter(|(_, part)| part.kind != PartKind::Plugin).map(|(file, part)| {
            let line = part.line.unwrap_or_default() as usize;
            let is_used = match part.kind {
                PartKind::Hook | PartKind::Server => entries.contains_key(&(file.into(), line, part.name.clone())),
                _ => files.contains(file),
            };
            CoveredPart { used: (!is_unreported(file, line)).then_some(is_used), part }
        });
        let file = package.servers.first().map_or("", |server| &server.file);
        let tools = tools
            .iter()
            .map(|(tool, used)| CoveredPart { part: package.part(PartKind::Tool, tool, file, 0), used: Some(*used) });
        own.chain(tools).collect()
    }
}
