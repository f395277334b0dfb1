//! `Projects.Lint`

use super::{block_on, caller, code, connect, ok, real};
use crate::support::{Project, assert_has};
use cowork_sdk::v1;
use cowork_sdk::v1::lint_request::{Linter, Unsaved};
use cowork_test_macros::e2e;
use tonic::Code;

const SOUND: &str = "fidelity: container\nprompt: Go.\nassert:\n  - file_exists: outputs/a\n";
const TYPO: &str = "fidelity: container\nprompt: Go.\nassert:\n  - tool_caled: Read\n";

fn request(project: &Project, linter: Linter, targets: &[&str], unsaved: &[(&str, &str)]) -> v1::LintRequest {
    v1::LintRequest {
        caller: caller(project),
        linter: linter.into(),
        targets: targets.iter().map(ToString::to_string).collect(),
        unsaved: unsaved.iter().map(|&(path, text)| Unsaved { path: path.into(), text: text.into() }).collect(),
    }
}

/// The errors and warnings, each as `<file>:<line>:<column> <rule>`.
fn places(project: &Project, response: v1::LintResponse) -> Vec<String> {
    let place = |found: v1::Finding| {
        let v1::Location { file, line, column } = found.location.unwrap();
        format!("{}:{line}:{column} {}", file.strip_prefix(&real(project, "")).unwrap(), found.rule)
    };
    response.findings.into_iter().filter(|found| found.severity() != v1::finding::Severity::Info).map(place).collect()
}

#[e2e]
fn scenarios_are_linted_on_disk_and_in_buffers(project: &mut Project) {
    project.write("suite/a.yaml", TYPO);
    project.write("suite/b.yaml", SOUND);
    std::os::unix::fs::symlink("suite", project.path("link")).unwrap();
    block_on(async {
        let client = connect(project).await;
        let lint = async |targets: &[&str], unsaved: &[(&str, &str)]| {
            places(project, ok(client.projects().lint(request(project, Linter::Unspecified, targets, unsaved)).await))
        };
        assert_eq!(lint(&["suite"], &[]).await, ["suite/a.yaml:4:5 unknown-assert-key"]);
        assert_eq!(lint(&["suite/b.yaml", "gone.yaml"], &[]).await, ["gone.yaml:0:0 not-found"]);
        assert_eq!(lint(&[], &[("new.yaml", &format!("\u{feff}{TYPO}"))]).await, ["new.yaml:4:5 unknown-assert-key"]);

        let buffers = [
            ("link/a.yaml", SOUND),
            ("suite/b.yaml", TYPO),
            ("suite/new.yaml", TYPO),
            ("suite/session.yaml", "uploads: [a]"),
            ("elsewhere.yaml", TYPO),
        ];
        let expected = ["suite/b.yaml:4:5 unknown-assert-key", "suite/new.yaml:4:5 unknown-assert-key"];
        assert_eq!(lint(&["suite"], &buffers).await, expected);
        assert_eq!(lint(&[], &[("large.yaml", &"#".repeat(9 << 20))]).await, ["large.yaml:0:0 parse"]);
    });
    assert_eq!((project.read("suite/a.yaml").as_str(), project.path("suite/new.yaml").exists()), (TYPO, false));
}

#[e2e]
fn skills_and_manifests_are_linted_on_disk_and_in_buffers(project: &mut Project) {
    let (manifest, skill, market) =
        ("kit/.claude-plugin/plugin.json", "kit/skills/a/SKILL.md", ".claude-plugin/marketplace.json");
    let angled = "---\ndescription: Makes <b>reports</b>.\n---";
    project.write(manifest, r#"{"name": "kit"}"#);
    project.write(skill, angled);
    block_on(async {
        let client = connect(project).await;
        let lint = async |targets: &[&str], unsaved: &[(&str, &str)]| {
            places(project, ok(client.projects().lint(request(project, Linter::Skill, targets, unsaved)).await))
        };
        let on_disk = [format!("{skill}:2:0 description-angle-brackets")];
        assert_eq!(lint(&["kit"], &[]).await, on_disk);
        let listing = r#"{"name": "shop", "owner": {"name": "Shop"}, "plugins": [{"name": "kit", "source": "./kit"}]}"#;
        assert_eq!(lint(&[], &[(market, listing)]).await, on_disk);
        let sound = "---\ndescription: Makes reports.\n---";
        assert_eq!(lint(&[], &[(skill, sound), (manifest, r#"{"name": "other"}"#)]).await, [""; 0]);
        for (file, rule) in [(manifest, "manifest-invalid"), (market, "marketplace-invalid")] {
            assert_eq!(lint(&[], &[(file, "{")]).await, [format!("{file}:1:0 {rule}")]);
        }

        let buffers = [
            (skill, sound),
            (manifest, r#"{"name": "kit", "description": "https://a.example"}"#),
            ("kit/hooks/hooks.json", r#"{"hooks": {"sessionStart": []}}"#),
            ("kit/skills/new/SKILL.md", angled),
        ];
        let expected = [
            "kit/.claude-plugin/plugin.json:1:0 manifest-description-url",
            "kit/hooks/hooks.json:1:0 hook-event-unknown",
            "kit/skills/new/SKILL.md:2:0 description-angle-brackets",
        ];
        assert_eq!(lint(&["kit"], &buffers).await, expected);
    });
}

#[e2e]
fn findings_hold_no_secret_and_an_empty_request_is_no_pass(project: &mut Project) {
    project.set("COWORK_HARNESS_SCRUB_VALUES", "hunter2hunter2");
    block_on(async {
        let mut projects = connect(project).await.projects();
        let leaky = request(project, Linter::Unspecified, &[], &[("a.yaml", &format!("{SOUND}hunter2hunter2: 1"))]);
        let found = format!("{:?}", ok(projects.lint(leaky.clone()).await));
        assert_has(&found, "unknown key `[REDACTED]`");
        assert!(!found.contains("hunter2"), "{found}");

        for wrong in [
            request(project, Linter::Unspecified, &[], &[]),
            request(project, Linter::Skill, &[], &[(".", "")]),
            v1::LintRequest { linter: 99, ..leaky.clone() },
            v1::LintRequest { caller: None, ..leaky },
        ] {
            assert_eq!(code(projects.lint(wrong).await), Code::InvalidArgument);
        }
    });
}
