//! History belongs to a project.

use crate::support::server::{Server, say};
use crate::support::{Outcome, Project, assert_has, pick};
use cowork_sdk::{Address, Client, v1};
use cowork_test_macros::e2e;
use serde_json::json;

const SCRIPTED: &str = "model_script: [Done.]";

#[e2e]
fn two_projects_with_one_scenario_name_stay_apart(project: &mut Project) {
    project.use_any_backend();
    let other = project.neighbour();
    let [old, new] = [(); 2].map(|()| project.run(SCRIPTED).exits(0).run_dir());
    assert_eq!(other.stats(&[]), json!([]));
    for args in [&["status", "--latest-for", "test"][..], &["trace", "test"], &["status", "test"]] {
        assert_has(&other.json(args).exits(2).error().1, "this project");
    }
    other.cowork(&["trace", new.file_name().unwrap().to_str().unwrap()]).exits(0);
    let theirs = [(); 2].map(|()| other.run("model_script: [Done.]\nassert: [tool_called: Bash]").exits(1).run_dir());

    let counted = |args: &[&str]| pick(&project.stats(args)[0], &["runs", "passRate"]);
    assert_eq!([counted(&[]), counted(&["--all-projects"])], [json!([2, 1]), json!([4, 0.5])]);
    std::fs::remove_file(project.runs_root().join("index.jsonl")).unwrap();
    assert_eq!(counted(&["--reindex"]), json!([2, 1]));
    let latest =
        |more: &[&str]| project.json(&[&["status", "--latest-for", "test"], more].concat()).envelope()["outDir"].take();
    assert_eq!([latest(&[]), latest(&["--all-projects"])], [json!(new), json!(theirs[1])]);
    for target in ["test", project.runs_root().to_str().unwrap()] {
        project.cowork(&["status", target]).exits(0);
        project.cowork(&["status", target, "--all-projects"]).exits(1);
    }

    let removed =
        |more: &[&str]| project.json(&[&["prune", "--keep-last", "1"], more].concat()).envelope()["removed"].take();
    assert_eq!([removed(&[]), removed(&["--all-projects"])], [json!([old]), json!([theirs[0]])]);
}

#[e2e]
fn a_run_that_names_no_project_is_counted_everywhere_and_pruned_on_request(project: &mut Project) {
    project.use_any_backend();
    let dirs = [(); 2].map(|()| project.run(SCRIPTED).exits(0).run_dir());
    let files = dirs.iter().flat_map(|dir| [dir.join("status.json"), dir.join("turns/1/result.json")]);
    for file in files.chain([project.runs_root().join("index.jsonl")]) {
        let written = file.metadata().unwrap().modified().unwrap();
        std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace(r#""project":"#, r#""unknown":"#))
            .unwrap();
        std::fs::File::open(&file).unwrap().set_modified(written).unwrap();
    }
    let other = project.neighbour();
    assert_eq!(other.stats(&[])[0]["runs"], 2);
    assert_eq!(other.json(&["status", "--latest-for", "test"]).exits(0).envelope()["outDir"], json!(dirs[1]));
    assert_has(&project.cowork(&["prune", "--keep-last", "1"]).exits(0).stderr, "2 that name no project");
    assert!(dirs[0].exists());
    other.cowork(&["prune", "--keep-last", "1", "--all-projects"]).exits(0);
    assert_eq!(dirs.map(|dir| dir.exists()), [false, true]);
}

#[e2e]
fn a_budget_is_estimated_from_the_projects_own_runs(project: &mut Project) {
    project.use_any_backend();
    let model = Server::model(vec![say("Done.")]);
    project.go_live(&model);
    project.run("").exits(0);
    assert_has(&project.json(&["run", "test.yaml", "--max-budget-usd", "0.0001"]).exits(2).error().1, "earlier runs");
    let other = project.neighbour();
    other.scenario("");
    other.cowork(&["record", "test.yaml", "--dry-run", "--max-budget-usd", "0.0001"]).exits(0);
}

#[e2e]
fn a_project_is_the_same_through_a_link_and_from_its_subfolder(project: &mut Project) {
    project.use_any_backend();
    project.scenario(SCRIPTED);
    project.cowork(&["daemon", "start"]).exits(0);
    let link = project.root.path().join("link");
    std::os::unix::fs::symlink(project.path(""), &link).unwrap();
    let link = link.to_str().unwrap().to_owned();
    let caller =
        Some(v1::Caller { cwd: link.clone(), env: project.env.clone().into_iter().collect(), ..Default::default() });
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = Client::find(&Address::new(project.state_dir())).await.unwrap().unwrap();
        let request = v1::RunRequest { caller: caller.clone(), scenario: "test.yaml".into(), ..Default::default() };
        let mut events = client.runs().run(request).await.unwrap().into_inner();
        while events.message().await.unwrap().is_some() {}
        project.run(SCRIPTED).exits(0);

        let query = v1::GetStatsRequest { caller, list_runs: true, ..Default::default() };
        let listed = client.history().get_stats(query).await.unwrap().into_inner().runs;
        let real = project.path("").canonicalize().unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(v1::PastRun::project)), [real.to_str().unwrap(); 2]);
        let scope = Some(v1::Scope { run_id: None, project: Some(link) });
        let known = client.runs().list_runs(v1::ListRunsRequest { scope, include_ended: true }).await;
        assert_eq!(known.unwrap().into_inner().runs.len(), 2);
    });

    project.write(".git/HEAD", "");
    project.write("docs/page.md", "");
    let mut stats = project.command(&project.program, &["stats", "--output-format", "json"]);
    assert_eq!(Outcome::of(stats.current_dir(project.path("docs")).spawn().unwrap()).envelope()["stats"][0]["runs"], 2);
}
