//! `check`, coverage, and the scenarios that `init` writes for a plugin's parts.

use crate::support::server::{Server, respond};
use crate::support::{Outcome, Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const SKILL: &str = "pantry/skills/stock/SKILL.md";

fn pantry(project: &mut Project) {
    if project.backend.is_none() {
        project.use_any_backend();
    }
    project.copy_examples();
    project.write_program("pantry/hooks/guard.sh", &project.read("pantry/hooks/guard.sh"));
}

/// Those that are no note, as `<severity> <rule>`.
fn graver(check: &Outcome) -> Vec<String> {
    let findings = check.envelope()["findings"].as_array().unwrap().clone();
    let show = |it: &Value| format!("{} {}", it["severity"].as_str().unwrap(), it["rule"].as_str().unwrap());
    findings.iter().filter(|it| it["severity"] != "INFO").map(show).collect()
}

#[e2e(native)]
fn each_seeded_bug_is_named_and_the_sound_plugin_has_no_finding(project: &mut Project) {
    let bench = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/seeded.py");
    let (every, count) = if crate::support::is_thorough() { ("1", 48) } else { ("3", 16) };
    let args = [bench, "--cowork", env!("CARGO_BIN_EXE_cowork"), "--lane", "local", "--every", every];
    let said = Outcome::of(project.command("python3".as_ref(), &args).spawn().unwrap()).exits(0).stdout;
    assert_has(&said, &format!("{count} of {count} seeded bugs were named; the sound plugin has no finding"));
}

#[e2e(any, kubernetes)]
fn a_script_is_read_in_each_back_ends_sandbox(project: &mut Project) {
    project.write("sum/SKILL.md", "---\nname: sum\ndescription: Sums.\n---\nRun `python3 scripts/sum.py`.");
    project.write("sum/scripts/sum.py", "import no_such_library\n");
    let check = project.json(&["check", "sum", "--lane", "local"]).exits(1);
    assert_eq!(graver(&check), ["ERROR script-import-missing"]);
    assert_eq!(check.envelope()["parts"][1]["lanes"], json!({"local": "breaks"}));
}

#[e2e(native)]
fn what_breaks_only_in_the_cloud_is_advice_and_each_report_has_the_findings(project: &mut Project) {
    pantry(project);
    project.edit(SKILL, "Hand the list to the user", "Call present_files on the list");
    let advised = project.cowork(&["check", "pantry"]).exits(0);
    assert_has(&advised.stdout, "ok     advice  skill pantry:stock");
    assert_has(&advised.stdout, "[local-only] pantry/skills/stock/SKILL.md:20 (remote lane)");

    project.set("GITHUB_ACTIONS", "true");
    let flags = ["--sarif", "r.sarif", "--junit", "r.xml", "--html", "r.html", "--markdown", "r.md"];
    let check = project.json(&[&["check", "pantry", "--lane", "remote"], &flags[..]].concat()).exits(1);
    assert_eq!(graver(&check), ["ERROR local-only"]);
    assert_has(&check.stderr, "::error file=pantry/skills/stock/SKILL.md,line=20,title=local-only::");
    let result = &project.read_json("r.sarif")["runs"][0]["results"][0];
    assert_eq!(
        (&result["level"], &result["locations"][0]["physicalLocation"]["region"]),
        (&json!("error"), &json!({"startLine": 20}))
    );
    assert_has(&project.read("r.xml"), r#"tests="13" "#);
    assert_has(&project.read("r.xml"), r#"failures="1" "#);
    project.write("check.json", &check.stdout);
    project.cowork(&["report", "check.json", "--markdown", "later.md"]).exits(0);
    ["r.html", "r.md", "later.md", "r.xml"]
        .iter()
        .for_each(|file| assert_has(&project.read(file), "cloud has no present_files"));
    assert_has(&project.cowork(&["jobs", "--all"]).exits(0).stdout, "check  failed");
}

#[e2e(native)]
fn an_archive_is_checked_and_nothing_passes_unread_or_untried(project: &mut Project) {
    pantry(project);
    project.edit(SKILL, "aisles.md", "aisle.md");
    let pack = "import shutil; shutil.move(shutil.make_archive('p', 'zip', '.', 'pantry'), 'pantry.plugin')";
    Outcome::of(project.command("python3".as_ref(), &["-c", pack]).spawn().unwrap()).exits(0);
    let packed = project.json(&["check", "pantry.plugin", "--lane", "local"]).exits(1);
    assert_eq!(graver(&packed), ["ERROR file-missing"]);
    assert_eq!(packed.envelope()["findings"][0]["file"], "pantry.plugin/pantry/skills/stock/SKILL.md");
    project.write("cut.zip", "PK");
    assert_eq!(graver(&project.json(&["check", "cut.zip"]).exits(1)), ["ERROR unreadable"]);
    assert_has(&project.json(&["check", "data"]).exits(2).error().1, "there is no skill");

    project.edit(SKILL, "aisle.md", "aisles.md");
    let untried = project.cowork(&["check", "pantry", "--sandbox", "docker"]);
    assert!(untried.code > Some(1) && !untried.stdout.contains("\nok "), "{}", untried.stdout);
    assert_has(&untried.stdout, "INCONCLUSIVE");
    assert_has(
        &project.cowork(&["check", "pantry", "--toolchain", "host", "--lane", "local"]).stdout,
        "and not by Cowork's",
    );
}

#[e2e(native)]
fn a_server_that_is_slow_to_start_has_its_tools_listed(project: &mut Project) {
    pantry(project);
    project.edit("pantry/server/prices.py", "import sys\n", "import sys, time\ntime.sleep(6)\n");
    assert_eq!(graver(&project.json(&["check", "pantry"]).exits(0)), [""; 0]);
}

#[e2e(native)]
fn hooks_and_scripts_reach_nothing_and_what_needs_a_service_is_listed(project: &mut Project) {
    pantry(project);
    let server = Server::start(|_, out| respond(out, 200, "", ""));
    let call = json!([{"hooks": [{"type": "command", "command": format!("curl -s -m 3 {} ; touch {:?}; true", server.url(), project.path("touched"))}]}]);
    project
        .write("pantry/hooks/hooks.json", json!({"hooks": {"UserPromptSubmit": call, "PreCompact": call}}).to_string());
    let servers = json!({"far": {"type": "http", "url": server.url()}, "fetched": {"command": "npx", "args": ["some-server"]}, "own": {"type": "stdio", "command": "pricer"}});
    project.write("pantry/README.md", "Install pricer first.");
    project.write("pantry/.mcp.json", json!({"mcpServers": servers}).to_string());
    let check = project.cowork(&["check", "pantry", "--lane", "local"]).exits(0);
    assert!(server.seen().is_empty() && !project.path("touched").exists());
    for said in [
        "not checked  server far",
        "the server far is remote",
        "the server fetched downloads its code",
        "own needs pricer",
    ] {
        assert_has(&check.stdout, said);
    }
}

#[e2e]
fn upload_rules_and_unreadable_files_are_found_by_reading(project: &mut Project) {
    let wide =
        |text: &str| Vec::from_iter([0xff, 0xfe].into_iter().chain(text.encode_utf16().flat_map(u16::to_le_bytes)));
    let skill = |head: &str, body: &str| format!("---\ndescription: Counts.\n{head}---\n{body}").into_bytes();
    let hook = |fields: &str| {
        format!(r#"{{"hooks": {{"Stop": [{{"hooks": [{{"type": "command", {fields}}}]}}]}}}}"#).into_bytes()
    };
    let search = "```sh\nD=${CLAUDE_PLUGIN_ROOT}; [ -d $D ] || D=$(find /sessions -path '*/kit/skills')\n```";
    let teaching = "---\nname: a\ndescription: Use it to write a plugin's hooks, or to create a plugin.\n---\nIn hooks.json:\n```sh\nbash ${CLAUDE_PLUGIN_ROOT}/scripts/x.sh\n```";
    let cases: [(&str, Vec<u8>, &[&str]); 15] = [
        ("skills/a/SKILL.md", skill("name: kit:a\n", ""), &["WARN skill-name-invalid"]),
        ("skills/a/SKILL.md", skill("allowed_tools: Read\n", ""), &["WARN frontmatter-key-unknown"]),
        ("skills/a/SKILL.md", wide("---\ndescription: Counts.\n---\n"), &["ERROR unreadable"]),
        ("skills/a/SKILL.md", skill("", search), &["WARN guard-pattern-mismatch"]),
        ("skills/a/SKILL.md", skill("", "`python3 ${CLAUDE_PLUGIN_ROOT}/a.py` costs \\$1; ``!`date` `` is off."), &[]),
        (
            "skills/a/SKILL.md",
            skill("", "Run `python3 ${CLAUDE_PLUGIN_ROOT}/a.py --root ${CLAUDE_PLUGIN_ROOT}`."),
            &["WARN plugin-root-forwarded-from-vm-bash"],
        ),
        ("skills/a/SKILL.md", teaching.into(), &[]),
        ("skills/a/references/long.md", vec![b'a'; 60_001], &["WARN skill-reference-over-read-cap"]),
        ("commands/go.md", "Open $1.".into(), &["WARN argument-off-by-one"]),
        ("hooks/hooks.json", hook(r#""command": "python3 ${CLAUDE_PLUGIN_ROOT}/a.py""#), &[]),
        ("hooks/hooks.json", hook(r#""command": "true", "commandWindows": "x""#), &["WARN hook-field-unknown"]),
        ("hooks/hooks.json", ["\u{feff}".into(), hook(r#""command": "true""#)].concat(), &["WARN hooks-json-invalid"]),
        (".claude-plugin/plugin.json", wide(r#"{"name": "kit"}"#), &["ERROR manifest-invalid"]),
        (".mcp.json", "\u{feff}{}".into(), &["WARN server-invalid"]),
        ("release/kit.zip", "PK".into(), &["WARN plugin-nested-archive"]),
    ];
    for (number, (file, content, expected)) in cases.into_iter().enumerate() {
        project.write(&format!("{number}/.claude-plugin/plugin.json"), r#"{"name": "kit"}"#);
        project
            .write(&format!("{number}/skills/a/SKILL.md"), "\u{feff}---\r\ndescription: Counts.\r\n---\r\nCount.\r\n");
        project.write(&format!("{number}/a.py"), "");
        project.write(&format!("{number}/{file}"), content);
        assert_eq!(graver(&project.json(&["lint-skill", &number.to_string()])), expected, "case {number}");
    }
    project.write("alone/SKILL.md", skill("version: 1\n", ""));
    assert_eq!(graver(&project.json(&["lint-skill", "alone"])), ["WARN frontmatter-key-unknown"]);

    let market =
        json!({"name": "m", "owner": {"name": "Example"}, "plugins": [{"name": "kit", "source": "./plugins/kit"}]});
    project.write("m/.claude-plugin/marketplace.json", market.to_string());
    project.write("m/plugins/kit/skills/a/SKILL.md", skill("", "Write the result to /sessions/x/mnt/outputs/a.md"));
    assert_has(&graver(&project.json(&["lint-skill", "m"])).join(","), "WARN manifest-missing");
    assert_has(&project.cowork(&["analyze-skill", "m", "--strict"]).exits(1).stderr, "sessions-path-to-file-tool");
}

#[e2e]
fn a_finding_is_waived_by_a_flag_a_file_or_comments(project: &mut Project) {
    let head = "---\nname: a\ndescription: Counts.\n---\n";
    project.write("a/SKILL.md", format!("{head}It is !`date`.\nYou are !`whoami`.\n"));
    let left = |flags: &[&str]| graver(&project.json(&[&["lint-skill", "a"], flags].concat())).len();
    assert_eq!(left(&[]), 2);
    assert_eq!([left(&["--ignore-rule", "inline-command"]), left(&["--ignore-rule", "inline-command=b/*.md"])], [0, 2]);
    let entry =
        json!({"rule": "inline-command", "file": "a/SKILL.md", "match": "You are", "reason": "It is a sample."});
    project.write("waived.json", json!({"version": 1, "suppressions": [entry]}).to_string());
    assert_eq!(left(&["--suppressions", "waived.json"]), 1);
    assert_has(
        &project.json(&["lint-skill", "a", "--ignore-rule", "inline-comand"]).exits(2).stdout,
        "Did you mean inline-command",
    );

    let start = "<!-- lint-skill: ignore-start inline-command: it is a sample -->";
    project.write(
        "a/SKILL.md",
        format!("{head}{start}\nIt is !`date`.\n<!-- lint-skill: ignore-end -->\nYou are !`whoami`.\n"),
    );
    assert_eq!(left(&[]), 1);
    project.write("a/SKILL.md", format!("{head}{start}\nIt is !`date`.\n"));
    assert_eq!(graver(&project.json(&["lint-skill", "a"])), ["WARN unclosed-ignore-fence"]);
}

#[e2e(native)]
fn init_writes_a_test_for_each_part_and_coverage_shows_what_is_left(project: &mut Project) {
    pantry(project);
    project.edit(
        "pantry/.mcp.json",
        r#""prices": {"#,
        r#""shop": {"type": "http", "url": "https://shop.test/mcp"}, "prices": {"#,
    );
    project.edit(SKILL, "Hand the list", "Order with mcp__plugin_pantry_shop__order, and hand the list");
    project.cowork(&["init", "pantry", "--out", "tests"]).exits(0);
    assert_has(&project.read("tests/pantry-stock-count-py.yaml.draft"), "--below 3 --output {{outputs}}/low.json");
    assert_has(&project.read("tests/mocks/pantry/shop/order.md"), "order");

    let run = project.json(&["run", "tests", "--lane", "local", "--coverage", "--html", "r.html"]).exits(0);
    assert_has(&run.stderr, "not run: tests/pantry-stock-count-py.yaml.draft is a draft");
    let names = |run: &Outcome, used: Value| {
        let parts = run.envelope()["coverage"]["parts"].as_array().unwrap().clone();
        let name = |it: &Value| it["name"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        Vec::from_iter(parts.iter().filter(|it| it["used"] == used).map(name)).join(", ")
    };
    let used = "pantry:stock, pantry:restock, PreToolUse:Write|Edit guard.sh, shop, guard.sh, today.sh, shop: order";
    assert_eq!(names(&run, true.into()), used);
    assert_eq!(
        names(&run, false.into()),
        "pantry:checker, prices, prices.py, count.py, list.js, units.py, aisles.md, prices: price"
    );
    assert_has(&project.read("r.html"), "coverage: 46% (7 of 15 parts)");

    project.write("stock.csv", "item,amount\nRice,1\n");
    let draft =
        project.read("tests/pantry-stock-count-py.yaml.draft").replace("'<stock.csv>'", "{{uploads}}/stock.csv");
    project.write("tests/count.yaml", draft.replace("# uploads: [input.csv]", "uploads: [../stock.csv]"));
    std::fs::remove_dir_all(project.path("cassettes")).unwrap();
    project.json(&["record", "tests/count.yaml", "--lane", "local"]).exits(0);
    assert_eq!(
        names(&project.json(&["rerun", "cassettes", "--min-coverage", "20"]).exits(0), true.into()),
        "pantry:stock, count.py, units.py"
    );
    assert_has(&project.cowork(&["rerun", "cassettes", "--min-coverage", "50"]).exits(1).stderr, "and 50% is required");
}
