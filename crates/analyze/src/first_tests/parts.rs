//! First scenarios for commands, hooks, connectors and scripts. One that needs its author's input is a draft.

use super::FirstTest;
use crate::check::triggers;
use crate::package::{Call, Mention, Package, Page, Setting, name_of};
use crate::skill::tools::connector_tools;
use crate::starter::quoted;
use cowork_plan::targets::DRAFT_ENDING;
use cowork_types::connectors::{plain_name, tool_prefix};
use cowork_types::file_names::slug;
use cowork_types::paths::relative_to;
use cowork_types::pattern;
use cowork_types::views::check::PartKind;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use std::path::Path;

const BOTH_LANES: &str = "lane: [local, remote]\n";

struct Writer<'a> {
    package: &'a Package,
    /// It ends inside `session`.
    session: &'a str,
}

/// Their files are relative to the folder of scenarios.
pub fn of(package: &Package, session: &str, is_staged: &dyn Fn(&str) -> bool) -> Vec<FirstTest> {
    let writer = Writer { package, session };
    let commands = package.pages.iter().filter(|page| page.kind == PartKind::Command && is_staged(&page.id));
    let mut tests =
        Vec::from_iter(commands.filter(|page| package.is_in_scope(&page.path)).map(|page| writer.command(page)));
    if package.scope.is_none() {
        tests.extend(writer.hooks().into_iter().chain(writer.connectors()));
    }
    let mut first_calls = IndexMap::new();
    for call in package.calls.iter().filter(|call| !call.is_on_host) {
        let skill = package.skill_of(&call.script).or(package.skill_of(&call.file));
        let is_its = |page: &&Page| {
            page.kind == PartKind::Skill && page.skill_dir.as_deref() == skill
                || skill.is_none() && page.path == call.file
        };
        let page = package.pages.iter().find(is_its).filter(|page| is_staged(&page.id) && page.kind == PartKind::Skill);
        page.into_iter().for_each(|page| _ = first_calls.entry(&call.script).or_insert((page, call)));
    }
    tests.extend(first_calls.values().map(|(page, call)| writer.script(page, call)));
    tests
}

fn list(items: impl IntoIterator<Item = Value>) -> String {
    let item =
        |item: Value| match item.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.iter().next())
        {
            Some((key, value)) => format!("  - {key}: {value}\n"),
            None => format!("  - {item}\n"),
        };
    items.into_iter().map(item).collect()
}

fn as_word(text: &str) -> String {
    let is_plain = pattern!(r"^[\w./{}=:,@+-]+$").is_match(text);
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

impl Writer<'_> {
    /// `todo` says what its author must still do.
    fn test(&self, id: &str, (about, todo): (&str, Option<&str>), rest: String) -> FirstTest {
        let todo_lines = todo.map(|todo| format!("# DRAFT: {todo}\n# Then drop `.draft` from this file's name.\n"));
        let yaml = format!("# {about}\n{}fidelity: cowork\n{}\n{rest}", todo_lines.unwrap_or_default(), self.session);
        let file = slug(&id.replace([':', '/', '.'], "-")) + if todo.is_some() { DRAFT_ENDING } else { ".yaml" };
        FirstTest { skill: id.into(), file: file.into(), yaml }
    }

    fn command(&self, page: &Page) -> FirstTest {
        let is_plain = |line: &&str| line.split_whitespace().count() > 3 && !line.contains(['$', '!', '@']);
        let line = page
            .lines()
            .filter(|(.., setting)| *setting == Setting::Prose)
            .map(|(_, line, _)| line.trim())
            .find(is_plain);
        let checks = [
            json!({"result": "success"}),
            json!({"skill_triggered": format!("^{}$", regex::escape(&page.id).replace(r"\-", "-"))}),
        ];
        let checks = checks.into_iter().chain(line.map(|line| json!({"model_saw": cowork_types::text::cut(line, 80)})));
        let rest =
            format!("prompt: {}\nmodel_script: [Done.]\nassert:\n{}", quoted(&format!("/{}", page.id)), list(checks));
        self.test(
            &format!("{}:command", page.id),
            ("Checks that the command's text reaches the model. Add its arguments to the prompt.", None),
            rest,
        )
    }

    fn hooks(&self) -> Option<FirstTest> {
        let own =
            Vec::from_iter(self.package.hooks.iter().map(|hook| &hook.declared).filter(|hook| !hook.is_conditional));
        let fired = own.iter().filter(|hook| hook.is_reported() && triggers::tool_for(hook).is_some());
        let events = IndexSet::<_>::from_iter(fired.map(|hook| hook.event.as_str()));
        let check = |event: &&str| match *event {
            "SessionStart" => json!({"hook_event_fired": event, "lane": "local"}),
            _ => json!({"hook_event_fired": event}),
        };
        let (turns, checks) = (triggers::script(&own).into_iter().chain(["Done.".into()]), events.iter().map(check));
        let rest = format!(
            "{BOTH_LANES}prompt: Hello.\nmodel_script:\n{}assert:\n  - result: success\n{}",
            list(turns),
            list(checks)
        );
        let todo =
            events.is_empty().then_some("script the turns that make the hooks fire, and assert on what the hooks do.");
        let about =
            "Checks that the hooks fire and do not crash. A call that a hook is meant to block needs `fails: true`.";
        (!self.package.hooks.is_empty())
            .then(|| self.test(&format!("{}:hooks", self.package.name), (about, todo), rest))
    }

    /// A mock for each tool that the texts name, and a scenario that calls them.
    fn connectors(&self) -> Vec<FirstTest> {
        let (package, mut tests, mut calls, mut checks) = (self.package, Vec::new(), Vec::new(), Vec::new());
        let folder = format!("mocks/{}", slug(&package.name));
        let named = IndexSet::<_>::from_iter(package.pages.iter().flat_map(connector_tools).map(|(_, name)| name));
        let remote = Vec::from_iter(package.servers.iter().filter(|server| server.declared.program.is_none()));
        for server in &remote {
            let (key, prefix) = (plain_name(&server.key), tool_prefix(&server.declared.name));
            let own = named
                .iter()
                .filter_map(|name| name.strip_prefix(&prefix).or(name.strip_prefix(&format!("mcp__{key}__"))));
            let tools = IndexSet::<_>::from_iter(own.filter(|tool| !tool.contains('*')));
            let mock = |file: String, yaml: String| FirstTest {
                skill: server.declared.name.clone(),
                file: format!("{folder}/{key}/{file}").into(),
                yaml,
            };
            tests.extend(
                tools.iter().map(|tool| mock(format!("{tool}.md"), format!("Put what {tool} answers here.\n"))),
            );
            tests.extend(tools.is_empty().then(|| {
                mock("TOOL.md.draft".into(), "Name this file <tool>.md, and put what the tool answers here.\n".into())
            }));
            calls.extend(tools.iter().map(|tool| json!({"tool": format!("{prefix}{tool}")})));
            checks.extend(
                (!tools.is_empty()).then(|| json!({"connector_available": format!("{}$", regex::escape(&server.key))})),
            );
        }
        let todo = calls.is_empty().then_some("the plugin's texts name no tool. Finish a mock, and call it with `- tool: mcp__plugin_<plugin>_<server>__<tool>`.");
        let (turns, checks) = (list(calls.into_iter().chain(["Done.".into()])), list(checks));
        let rest = format!(
            "  mcp: {{mocks: {folder}}}\n{BOTH_LANES}prompt: Hello.\nmodel_script:\n{turns}assert:\n  - result: success\n{checks}"
        );
        let about =
            "Checks that the connectors' tools have the names that the texts use. Mocks stand in for the services.";
        tests.extend(
            (!remote.is_empty()).then(|| self.test(&format!("{}:connectors", package.name), (about, todo), rest)),
        );
        tests
    }

    fn script(&self, skill: &Page, call: &Call) -> FirstTest {
        let dir = Path::new("/").join(skill.skill_dir.as_deref().unwrap_or_default());
        let in_skill =
            |file: &str| format!("{{{{skill_dir}}}}/{}", as_word(&relative_to(&Path::new("/").join(file), &dir)));
        let (mut words, mut needs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for (index, word) in call.arguments.iter().enumerate() {
            let is_file = pattern!(r"\.[A-Za-z][a-z0-9]{1,4}>?$|/").is_match(word);
            let flag = call.arguments[..index].last().map_or("", String::as_str);
            let is_output = pattern!(r"^--out|^-o$").is_match(flag)
                || pattern!(r"(?i)^\W*out(puts?)?(\b|_)").is_match(name_of(word)) && !word.starts_with('-');
            let own =
                Mention::of(word).filter(|it| it.is_anchored()).and_then(|it| self.package.resolve(&call.file, it));
            if let Some(file) = own {
                words.push(in_skill(file));
            } else if is_output {
                let name = pattern!(r"[\w-]+\.\w+").find(name_of(word)).map(|name| name.as_str());
                outputs.extend(name.map(|name| format!("outputs/{name}")));
                words.push(format!(
                    "{{{{outputs}}}}/{}",
                    name.unwrap_or(if word.contains(['/', ' ']) { "" } else { "result" })
                ));
            } else {
                needs.extend(
                    (is_file || pattern!(r"[<$\[{…]|\.\.\.|^[A-Z_]{3,}$").is_match(word)).then_some(word.as_str()),
                );
                words.push(as_word(word));
            }
        }
        let start = call.launcher.iter().map(|it| as_word(it)).chain([in_skill(&call.script)]);
        let command = Vec::from_iter(start.chain(words)).join(" ");
        let is_typed = skill.is_set("disable-model-invocation", true);
        let load = match skill.fields["context"] == "fork" {
            true => json!({"skill": {"name": skill.id, "turns": ["Done."]}}),
            false => json!({"skill": skill.id}),
        };
        let turns = list((!is_typed).then_some(load).into_iter().chain([json!({"bash": command}), "Done.".into()]));
        let checks = list(
            [json!({"tool_no_error": "bash"})]
                .into_iter()
                .chain(outputs.iter().map(|path| json!({"file_exists": path}))),
        );
        let (prompt, lanes) = if is_typed {
            (format!("/{}", skill.id), "")
        } else {
            (format!("Use the skill {}.", skill.id), BOTH_LANES)
        };
        let rest = format!(
            "  # uploads: [input.csv]    # the script finds it in {{{{uploads}}}}\n{lanes}prompt: {}\nmodel_script:\n{turns}assert:\n{checks}",
            quoted(&prompt)
        );
        let is_alone = call.arguments.is_empty()
            && self
                .package
                .script(&call.script)
                .is_some_and(|it| pattern!(r"argv|argparse|\$\{?1|stdin").is_match(&it.text));
        let todo = match needs.is_empty() {
            true => is_alone.then(|| "give the script the arguments or the input that it needs.".into()),
            false => Some(format!(
                "put a real input in the place of {}.",
                cowork_types::text::excerpt(&needs.join(", "), 200)
            )),
        };
        let about = format!("Runs the script as line {} of the skill's text gives it.", call.line);
        let own = call
            .script
            .strip_prefix(skill.skill_dir.as_deref().unwrap_or_default())
            .unwrap_or(&call.script)
            .trim_start_matches('/');
        self.test(&format!("{}:{}", skill.id, own.trim_start_matches("scripts/")), (&about, todo.as_deref()), rest)
    }
}
