use super::{Overrides, Plan};
use crate::launch::Launch;
use crate::launch::options::LaunchContext;
use crate::source_tree;
use cowork_types::settings::Settings;
use cowork_types::{Category, Note, Result};
use serde_json::json;
use std::os::unix::fs::symlink;

struct Project(tempfile::TempDir);

impl Project {
    fn with(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            let path = project.0.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        project
    }

    fn settings(&self, variables: &[(&str, &str)]) -> Settings {
        crate::testing::settings_in(self.0.path(), variables)
    }

    fn git(&self, args: &[&str]) {
        assert!(source_tree::git(self.0.path(), args, &self.settings(&[])).unwrap().status.success());
    }

    fn plan_with(&self, rest: &str, variables: &[(&str, &str)]) -> Result<Plan> {
        let file = crate::testing::parse(&format!("prompt: x\nfidelity: container\nmodel_script: [hi]\n{rest}"))?;
        Plan::resolve(&file, &Overrides::default(), &self.settings(variables))
    }

    fn plan(&self, session: &str) -> Result<Plan> {
        self.plan_with(&format!("session: {session}"), &[])
    }
}

fn skill_ids(plan: &Plan) -> Vec<&str> {
    plan.catalog.skills.iter().map(|skill| skill.id.as_str()).collect()
}

fn launch(plan: &Plan) -> Launch {
    let launch_context = LaunchContext {
        agent_version: None,
        session_id: "local_1".into(),
        run_dir: "/runs/local_1".into(),
        now: "2026-01-02T03:04[UTC]".parse().unwrap(),
        time_zone: "UTC".into(),
    };
    plan.launch(&launch_context, &Settings::default())
}

const SKILL: &str = "\u{feff}---\r\nname: named\r\ndescription: Does it\r\n---\r\nBody";

#[test]
fn the_command_line_is_coworks() {
    let project = Project::with(&[("p/SKILL.md", SKILL), ("mcp.json", r#"{"mcpServers": {}}"#)]);
    let session = "{model: m, effort: extra, extended_thinking: false, agent_max_turns: 4, account_name: '{{cwd}}', \
                   mcp: {config: mcp.json}, plugins: {local_plugins: [p], config_dir: null}}";
    let mut launch = launch(&project.plan(session).unwrap());
    let at = launch.argv.iter().position(|word| word == "--append-system-prompt").unwrap();
    let prompt = launch.argv.remove(at + 1);
    assert_eq!(prompt.matches("{{").count(), 1, "only the user's own braces are left");
    assert!(prompt.contains("/sessions/local_1/mnt/outputs persists") && prompt.contains("User name: {{cwd}}"));
    let line = launch.argv.join(" ");
    let (start, lists) = line.split_once(" --tools ").unwrap();
    assert_eq!(
        start,
        "/usr/local/bin/claude -p --verbose --input-format stream-json --output-format stream-json \
         --permission-prompt-tool stdio --permission-mode default --setting-sources user --effort xhigh \
         --thinking disabled --max-turns 4 --disallowedTools WebFetch --append-system-prompt --model m \
         --mcp-config /sessions/local_1/mnt/.claude/mcp.json \
         --plugin-dir /sessions/local_1/mnt/.local-plugins/marketplaces/local-desktop-app-uploads/p"
    );
    let (offered, approved) = lists.split_once(" --allowedTools ").unwrap();
    for asks_first in ["AskUserQuestion", "mcp__workspace__web_fetch"] {
        assert!(offered.contains(asks_first) && !approved.contains(asks_first));
    }
    assert_eq!(launch.env["HOME"], "/sessions/local_1");
}

#[test]
fn the_remote_lane_withholds_present_files() {
    let launch = launch(&Project::with(&[]).plan_with("lane: remote", &[]).unwrap());
    assert!(!launch.argv.iter().any(|word| word.starts_with("mcp__cowork__")));
    assert_eq!(launch.initialize["sdkMcpServers"], json!(["remote-devices", "skills", "plugins", "workspace"]));
}

#[test]
fn skills_are_found_where_the_agent_finds_them() {
    let manifest = r#"{"name": "kit", "skills": ["./x/a", "./y"]}"#;
    let project = Project::with(&[
        ("bare/SKILL.md", SKILL),
        ("own/SKILL.md", SKILL),
        ("k/.claude-plugin/plugin.json", manifest),
        ("k/skills/d/SKILL.md", SKILL),
        ("k/skills/deep/er/SKILL.md", SKILL),
        ("k/x/a/SKILL.md", SKILL),
        ("k/x/b/SKILL.md", SKILL),
        ("k/y/c/SKILL.md", "no frontmatter"),
    ]);
    symlink("../nowhere", project.0.path().join("k/skills/dangling")).unwrap();
    let plan = project.plan("{skills: {local: [own]}, plugins: {local_plugins: [bare, k]}}").unwrap();
    assert_eq!(skill_ids(&plan), ["own", "bare:named", "kit:d", "kit:a", "kit:c"]);
    assert_eq!(plan.catalog.skills[0].description, "Does it");
}

#[test]
fn only_tracked_files_are_delivered() {
    let project = Project::with(&[("p/skills/a/SKILL.md", SKILL), ("p/skills/b/SKILL.md", SKILL)]);
    let session = "session: {plugins: {local_plugins: [p]}}";
    project.git(&["init", "-q"]);
    assert_eq!(project.plan_with(session, &[]).err().unwrap().category, Category::Boundary);

    project.git(&["add", "p/skills/a"]);
    let plan = project.plan_with(session, &[]).unwrap();
    assert_eq!(skill_ids(&plan), ["p:a"]);
    assert!(matches!(&plan.notes[..], [Note::Notice(text)] if text.contains("1 untracked file")));
    assert_eq!(skill_ids(&project.plan_with(session, &[("COWORK_HARNESS_GITSET", "0")]).unwrap()), ["p:a", "p:b"]);
}

#[test]
fn a_marketplace_mounts_only_what_is_enabled() {
    let manifest = r#"{"name": "shop", "plugins": [{"name": "far", "source": {"source": "github", "repo": "a/b"}},
        {"name": "near", "source": "./plugins/n"}, {"name": "out", "source": "../outside"}]}"#;
    let files =
        [("m/.claude-plugin/marketplace.json", manifest), ("m/plugins/n/skills/s/SKILL.md", SKILL), ("outside/x", "")];
    let project = Project::with(&files);
    let enable =
        |entries: &str| project.plan(&format!("{{plugins: {{local_marketplaces: [m], enabled: [{entries}]}}}}"));
    let plan = enable("near@shop, near, other@local").unwrap();
    assert_eq!(
        plan.mounts.iter().map(|mount| &mount.at).collect::<Vec<_>>(),
        [".local-plugins/marketplaces/shop/near"]
    );
    assert_eq!(plan.catalog.plugins[0].id, "near@shop");
    for (entry, why) in [
        ("far@shop", "remote source"),
        ("out", "not a folder inside"),
        ("gone@shop", "has no plugin"),
        ("gone", "no marketplace has"),
    ] {
        assert!(enable(entry).err().unwrap().message.contains(why), "{entry}");
    }
}

#[test]
fn sessions_that_cannot_be_staged_are_refused() {
    let project = Project::with(&[("a/f.txt", ""), ("b/f.txt", ""), ("outputs/x", "")]);
    for (session, why) in [
        ("{uploads: [gone.csv]}", "cannot find gone.csv"),
        ("{uploads: [a]}", "is not a file"),
        ("{uploads: [a/f.txt, b/f.txt]}", "would both be mounted at mnt/uploads/f.txt"),
        ("{folders: [{from: outputs}]}", "Cowork's own"),
        ("{projects: [{uuid: '..', from: a}]}", "cannot be the name"),
        ("{plugins: {config_dir: a}}", "would overwrite"),
        ("{model: claude-haiku-4-5, effort: low}", "does not offer"),
    ] {
        let error = project.plan(session).err().expect(session);
        assert!(error.message.contains(why), "{}", error.message);
    }
    let softened =
        project.plan_with("session: {uploads: [gone.csv]}", &[("COWORK_HARNESS_SOFT_MISSING", "1")]).unwrap();
    assert!(softened.mounts.is_empty() && matches!(&softened.notes[..], [Note::Warning(_)]));
}

#[test]
fn hooks_that_cannot_fire_are_reported() {
    let project = Project::with(&[("p/hooks.json", r#"{"hooks": {"sessionStart": []}}"#)]);
    let notes = format!("{:?}", project.plan("{plugins: {local_plugins: [p]}}").unwrap().notes);
    assert!(notes.contains("hooks-json-misplaced") && notes.contains("did you mean SessionStart?"), "{notes}");
}
