//! A scripted run in which the real agent loads a package, and what it shows.

use super::hooks;
use super::messages::{tidy, users_prerequisite};
use super::stage::{ROOT, Staged};
use crate::jobs::job::Job;
use cowork_analyze::Finding;
use cowork_analyze::check::triggers;
use cowork_analyze::package::{Found, HookEntry, Package, ServerEntry};
use cowork_analyze::skill::tools::connector_tools;
use cowork_plan::host::CAN_CONFINE_HOST_LOOP;
use cowork_plan::launch::AGENT_PATH;
use cowork_proto::v1;
use cowork_proto::v1::run_request::{OnUnanswered, Purpose};
use cowork_store::review::Recording;
use cowork_types::agent::event::{Event, Init};
use cowork_types::connectors::{plain_name, tool_prefix};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::faults::Code;
use cowork_types::job::TestResult;
use cowork_types::json::{self, Fields};
use cowork_types::settings::Var;
use cowork_types::skill_rules::*;
use cowork_types::tier::Lane;
use cowork_types::views::check::PartKind;
use cowork_types::{Error, Result};
use serde_json::{Value, json};

const TIME_LIMIT_MS: u64 = 90_000;

fn scenario(job: &Job, package: &Package, staged: &Staged, lane: Lane) -> Value {
    let mut session = match package.is_plugin {
        true => json!({"plugins": {"local_plugins": [staged.path()]}}),
        false => json!({"skills": {"local": [staged.path()]}}),
    };
    // The agent would wait half a minute for each server that downloads its code.
    for server in package.servers.iter().filter(|server| server.declared.needs_network) {
        session["mcp"]["mocks"][&server.declared.name] = json!({"none": "None."});
    }
    let mut script = triggers::script(&Vec::from_iter(
        package.hooks.iter().map(|hook| &hook.declared).filter(|it| !it.is_conditional),
    ));
    // A `Stop` hook may ask for more turns.
    script.extend(["Done."; 3].map(Value::from));
    // Elsewhere the host loop's hooks and servers would have no sandbox, or the host loop no disk to share.
    let tier =
        if CAN_CONFINE_HOST_LOOP && !job.settings.is(Var::SessionFiles, "pipe") { "cowork" } else { "container" };
    json!({
        "name": format!("check-{}", package.name), "fidelity": tier, "lane": lane, "timeout_ms": TIME_LIMIT_MS,
        "session": session, "prompt": "Hello.", "model_script": script,
    })
}

/// Whether a finding from reading names the cause of one from the sandbox.
pub fn explains(read: &Finding, met: &Finding) -> bool {
    let breaks = Rule::named(&read.rule)
        .is_some_and(|rule| matches!(rule.level, Level::Error | Level::Breaks) && rule.lane.is_none());
    let is_of_the_file = [PLUGIN_NOT_LOADED.id, PART_NOT_LOADED.id].contains(&&*met.rule);
    let is_of_the_entry = [HOOK_FAILED.id, SERVER_FAILED.id].contains(&&*met.rule) && read.line == met.line;
    breaks && read.file == met.file && (is_of_the_file || is_of_the_entry)
}

/// Returns the hooks that did not run in it.
pub async fn examine<'a>(
    job: &Job,
    package: &'a Package,
    staged: &Staged,
    lane: Lane,
    found: &mut Found<'_>,
) -> Result<Vec<&'a HookEntry>> {
    let request = v1::RunRequest {
        scenario_text: Some(scenario(job, package, staged, lane).to_string()),
        purpose: Purpose::Check.into(),
        on_unanswered: OnUnanswered::First.into(),
        ..v1::RunRequest::default()
    };
    let mut settings = job.settings.clone();
    settings.set(Var::Gitset, "0");
    let test = TestResult { name: package.name.clone(), file: "check.yaml".into(), ..TestResult::default() };
    let test = job.attempt_as(job.work.part(), settings, test, request).await;
    let result = match (test.result, test.error) {
        (Some(result), None) => result,
        (_, error) => return Err(error.unwrap_or_else(Error::cancelled)),
    };
    let (evidence, recording) = (&result.evidence, Recording::open(&result.out_dir, &job.settings, &mut Vec::new())?);
    let init = recording.events.iter().find_map(|event| if let Event::Init(init) = event { Some(init) } else { None });
    let has_hung = hooks::hung(package, evidence, found);
    let Some(init) = init.filter(|_| evidence.mishap.is_none() || has_hung) else {
        let why = evidence.error_message.clone().unwrap_or("the agent did not start".into());
        return if has_hung { Ok(Vec::new()) } else { Err(Error::runtime(why)) };
    };
    for fault in evidence.faults.iter().filter(|fault| fault.code == Code::PluginError) {
        let mut files = package.hook_files.iter().chain(package.servers.iter().map(|server| &server.file));
        let named = files.find(|file| {
            fault.message.contains(*file) || file.ends_with("hooks.json") && fault.message.contains("hook")
        });
        found.add(&PLUGIN_NOT_LOADED, named.map_or(package.main_file(), |file| file), 0, tidy(&fault.message));
    }
    if package.is_plugin && !init.plugins.iter().any(|plugin| plugin["path"] != "builtin") {
        if found.all.is_empty() {
            found.add(&PLUGIN_NOT_LOADED, package.main_file(), 0, "the agent did not load the plugin");
        }
        let parts = package
            .parts()
            .into_iter()
            .filter(|(_, it)| ![PartKind::Plugin, PartKind::Script, PartKind::Reference].contains(&it.kind));
        parts.for_each(|(file, it)| {
            _ = found.add(&NOT_CHECKED, file, it.line.unwrap_or_default() as usize, "its plugin did not load")
        });
        return Ok(Vec::new());
    }
    pages(package, init, found);
    package.servers.iter().for_each(|entry| server(package, entry, evidence, found));
    Ok(hooks::examine(package, evidence, lane, found))
}

fn pages(package: &Package, init: &Init, found: &mut Found) {
    let own = |id: &str| id.split_once(':').map_or(id, |(_, own)| own).to_owned();
    let offered = std::collections::HashSet::<_>::from_iter(init.commands.iter().chain(&init.skills).map(|id| own(id)));
    for page in package.pages.iter().filter(|page| page.kind != PartKind::Reference) {
        let is_there = match page.kind {
            PartKind::Agent => init.agents.iter().any(|id| id.ends_with(&format!(":{}", own(&page.id)))),
            // The agent loads such a skill and does not list it.
            _ if page.is_set("user-invocable", false) || !page.fields["paths"].is_null() => true,
            _ => {
                offered.contains(&own(&page.id)) || page.fields.text("name").is_some_and(|name| offered.contains(name))
            }
        };
        if !is_there {
            found.add(&PART_NOT_LOADED, &page.path, 1, format!("the agent does not offer {}", page.id));
        }
    }
}

fn server(package: &Package, entry: &ServerEntry, evidence: &Evidence, found: &mut Found) {
    let ServerEntry { file, line, key, declared, .. } = entry;
    if declared.needs_network {
        found.add(
            &NOT_CHECKED,
            file,
            *line,
            format!("the server {key} downloads its code, and a check has no network"),
        );
        return;
    }
    let is_its = |fault: &&cowork_types::evidence::faults::Fault| fault.names.contains(&declared.name);
    if let Some(fault) = evidence
        .faults
        .iter()
        .filter(|it| matches!(it.code, Code::McpServerError | Code::McpServerUntested))
        .find(is_its)
    {
        // The agent names the transport where it means the program.
        let program = format!("$PATH: {:?}", declared.program.as_deref().unwrap_or_default());
        let message = fault.message.replace(r#"$PATH: "stdio""#, &program);
        let (rule, why) = match users_prerequisite(package, &message) {
            Some(name) => (&NOT_CHECKED, format!("the server {key} needs {name} on the user's computer")),
            None if !fault.is_warning() => (&SERVER_FAILED, tidy(&message)),
            None if declared.program.is_none() => {
                (&NOT_CHECKED, format!("the server {key} is remote, and is not called"))
            }
            None => (&NOT_CHECKED, tidy(&fault.message)),
        };
        found.add(rule, file, *line, why);
        return;
    }
    let prefixes = [tool_prefix(&declared.name), format!("mcp__remote-devices__{}__", plain_name(key))];
    let all = evidence.context.get().and_then(|context| context.tools.as_ref()).into_iter().flatten();
    let tools = Vec::from_iter(all.filter_map(|tool| prefixes.iter().find_map(|prefix| tool.strip_prefix(prefix))));
    if tools.is_empty() {
        found.add(&SERVER_FAILED, file, *line, format!("the server {key} started, and lists no tool"));
        return;
    }
    for page in &package.pages {
        for (line, tool) in
            connector_tools(page).filter_map(|(line, name)| Some((line, name.strip_prefix(&prefixes[0])?)))
        {
            if !tool.contains('*') && !tools.contains(&tool) {
                found.add_near(
                    (&TOOL_UNKNOWN, &page.path, line),
                    format!("the server {key} lists no tool {tool}"),
                    (tool, tools.iter().copied()),
                );
            }
        }
    }
}

/// The agent's own validator, as a command for the probe.
pub fn validation(staged: &Staged) -> Value {
    let manifest = format!("{}/{}", staged.in_sandbox(), cowork_analyze::package::MANIFEST);
    json!({"argv": [AGENT_PATH, "plugin", "validate", "--json", manifest], "env": {"HOME": format!("{ROOT}/data")}, "input": ""})
}

pub fn read_validation(package: &Package, staged: &Staged, end: &Value, found: &mut Found) {
    let Ok(report) = json::parse::<Value>(end.text("stdout").unwrap_or_default()) else {
        found.add(&NOT_CHECKED, package.main_file(), 0, "the agent's own validator gave no report");
        return;
    };
    for part in [&report["manifest"]].into_iter().chain(report.list("contents")) {
        let file = part.text("file").and_then(|file| file.strip_prefix(&format!("{}/", staged.in_sandbox())));
        let file = file.filter(|file| package.files.contains(*file)).unwrap_or(package.main_file());
        // Its other errors are about what may be published under a name, or are none at run time.
        for error in part.list("errors").iter().filter(|error| error["path"] != "name") {
            let [path, message] = ["path", "message"].map(|key| error.text(key).unwrap_or_default());
            if !found.all.iter().any(|it| it.rule == PLUGIN_NOT_LOADED.id && it.file == package.shown(file)) {
                found.add(&PLUGIN_NOT_LOADED, file, 0, format!("the agent says of `{path}`: {}", tidy(message))).lane =
                    None;
            }
        }
    }
}
