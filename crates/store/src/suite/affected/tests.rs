use super::*;
use crate::suite::runs;
use std::os::unix::fs::symlink;
use std::process::Command;

struct Repo(tempfile::TempDir);

impl Repo {
    /// A plugin that holds its own tests, `a` and `b`. These are more of their scenarios.
    fn new(a: &str, b: &str) -> Self {
        let repo = Self(tempfile::tempdir().unwrap());
        for skill in ["alpha", "beta", "gamma"] {
            repo.write(&format!("kit/skills/{skill}/SKILL.md"), "Do it.");
            repo.write(&format!("kit/skills/{skill}/run.py"), "");
        }
        repo.write("kit/README.md", "alpha, beta and gamma");
        repo.write("data/in.csv", "1");
        repo.write("notes.txt", "");
        repo.write("kit/tests/plain.yml", "plugins: {local_plugins: [..]}");
        for (name, rest) in [("a", a), ("b", b)] {
            let session = if rest.contains("session:") { "" } else { "session: plain.yml" };
            repo.write(
                &format!("kit/tests/{name}.yaml"),
                &format!("prompt: Go.\nmodel_script: [Done.]\n{session}\n{rest}"),
            );
        }
        repo.git("init -q -b main");
        repo.commit();
        repo
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    fn append(&self, name: &str) {
        self.write(name, &(std::fs::read_to_string(self.path(name)).unwrap_or_default() + "\n"));
    }

    fn git(&self, words: &str) {
        let own = "-c user.name=test -c user.email=test@example.invalid -c protocol.file.allow=always";
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var("PATH").unwrap()).current_dir(self.0.path());
        let output = git.args(own.split(' ').chain(words.split(' '))).output().unwrap();
        assert!(output.status.success(), "git {words}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn commit(&self) {
        self.git("add -A");
        self.git("commit -q -m more");
    }

    /// The names of the tests that run, and then the notices.
    fn since(&self, since: &str, target: &str) -> Result<String> {
        let variables = [("PATH".to_owned(), std::env::var("PATH").unwrap())];
        let settings = cowork_plan::environment::read_settings(self.0.path().into(), variables);
        let (targets, mut notes) = ([target.into()], Vec::new());
        let files = runs::scenarios(&targets, &settings, &mut Vec::new())?;
        let suite = Vec::from_iter(files.iter().map(|file| Candidate::of_scenario(file, &settings)));
        let filter = Filter::new(since, &targets, &suite, &settings, &mut notes)?;
        let (run, _) = filter.split(files.iter().map(|file| &*file.scenario.name).zip(suite).collect(), &mut notes);
        let doubts =
            notes.iter().filter_map(|note| note.message().split_once(": ")).map(|(_, why)| format!(" ({why})"));
        Ok(run.concat() + &String::from_iter(doubts))
    }

    fn affected(&self) -> String {
        self.since("HEAD", "kit/tests").unwrap()
    }

    /// What an edit of each file affects, by itself.
    #[track_caller]
    fn check(&self, edits: &[(&str, &str)]) {
        for (file, expected) in edits {
            self.append(file);
            assert_eq!(self.affected(), *expected, "{file}");
            self.commit();
        }
    }
}

#[test]
fn each_kind_of_input_affects_its_own_test() {
    let repo = Repo::new("", "");
    let session = "session: {uploads: [../../up.txt], folders: [from: ../../data], mcp: {mocks: ../../mocks}, \
                   scratchpad: {script: ../../seed/make.sh}}";
    let checks = "assert: [artifact_json: {artifact: a.json, schema: {file: ../../schema.json}}, \
                  command_succeeds: {run: 'true', files: [../../grade.py]}]";
    repo.write("kit/tests/a.yaml", &format!("prompt: Go.\nworkspace_fixture: ../../start\n{session}\n{checks}"));
    let inputs =
        ["up.txt", "data/new", "mocks/s/t.md", "seed/make.sh", "seed/rows", "schema.json", "grade.py", "start/x"];
    inputs.iter().for_each(|file| repo.write(file, "{}"));
    repo.commit();
    repo.check(&inputs.map(|file| (file, "a")));
    repo.check(&[("notes.txt", ""), ("data2/in.csv", ""), ("kit/hooks/new.sh", "b"), (".cowork-redact.json", "ab")]);
}

#[test]
fn a_tests_own_files_affect_no_other_test_of_the_plugin() {
    let repo = Repo::new("", "session: {plugins: {local_plugins: [..]}, hidden: [../docs]}");
    repo.check(&[
        ("kit/tests/a.yaml", "a"),
        ("kit/tests/plain.yml", "a"),
        ("kit/tests/b.yaml", "b"),
        ("kit/tests/a.cassette.json", ""),
        ("kit/docs/guide.md", "a"),
        ("kit/tests/rows.csv", "ab"),
    ]);
}

#[test]
fn every_way_of_changing_a_file_counts() {
    let changes: [fn(&Repo); 6] = [
        |repo| repo.write("data/\"odd\"\n né*.csv", ""),
        |repo| std::fs::remove_file(repo.path("data/in.csv")).unwrap(),
        |repo| repo.git("mv data/in.csv out.csv"),
        |repo| repo.git("mv notes.txt data"),
        |repo| repo.git("update-index --chmod=+x data/in.csv"),
        |repo| repo.git("init -q data/nested"),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let repo = Repo::new("session: {folders: [from: ../../data]}", "");
        assert_eq!(repo.affected(), "");
        change(&repo);
        assert_eq!(repo.affected(), "a", "change {index}");
    }
}

#[test]
fn a_branch_is_compared_with_where_it_began() {
    let repo = Repo::new("", "");
    repo.git("branch topic");
    repo.check(&[("kit/tests/b.yaml", "b")]);
    repo.git("switch -q topic");
    repo.check(&[("kit/tests/a.yaml", "a")]);
    assert_eq!([repo.affected(), repo.since("main", "kit/tests").unwrap()], ["", "a"]);
}

#[test]
fn links_are_followed_and_count_themselves() {
    let repo = Repo::new("session: {uploads: [../../first/in.csv]}", "session: {mcp: {mocks: ../../mocks}}");
    repo.write("other/in.csv", "2");
    repo.write("mocks/s/kept.md", "");
    for (link, target) in
        [("first", "second"), ("second", "data"), ("mocks/s/t.md", "../../notes.txt"), ("mocks/s/up", "..")]
    {
        symlink(target, repo.path(link)).unwrap();
    }
    repo.commit();
    repo.check(&[("data/in.csv", "a"), ("other/in.csv", ""), ("notes.txt", "b")]);
    std::fs::remove_file(repo.path("second")).and_then(|()| symlink("other", repo.path("second"))).unwrap();
    assert_eq!(repo.affected(), "a");
}

#[test]
fn a_submodule_counts_whatever_git_is_told_to_ignore() {
    let (repo, inner) = (Repo::new("session: {folders: [from: ../../lib/data]}", ""), Repo::new("", ""));
    inner.write(".gitignore", "*.tmp");
    inner.commit();
    repo.git(&format!("submodule add -q {} lib", inner.0.path().display()));
    repo.git("config -f .gitmodules submodule.lib.ignore all");
    repo.commit();
    assert_eq!(repo.affected(), "");
    repo.write("lib/data/x.tmp", "");
    assert_eq!(repo.affected(), "a (git ignores lib/data/x.tmp)");
    repo.append("lib/data/in.csv");
    assert_eq!(repo.affected(), "a");
}

#[test]
fn when_in_doubt_a_test_runs() {
    let outside = tempfile::tempdir().unwrap();
    let elsewhere = format!("session: {{folders: [from: {}]}}", outside.path().display());
    for (rest, why) in [
        (&*elsewhere, "is outside the repository"),
        ("session: {uploads: [../../build/out.csv]}", "git ignores build"),
        ("session: {folders: [from: ../../data]}", "git ignores data/build"),
        ("session: {uploads: [../../notes.txt]}", "git ignores notes.txt"),
        ("session: {uploads: [absent.csv]}", "absent.csv is missing"),
        ("session: absent.yaml", "its session does not load"),
        ("fidelity: protocol\nsession: {mcp: {config: ../../data/in.csv}}", "with no sandbox"),
        ("answers: [{when_tool: mcp__cowork__request_cowork_directory, decide: allow}]", "any folder"),
    ] {
        let repo = Repo::new(rest, "");
        repo.write(".gitignore", "build\n__pycache__");
        ["build/out.csv", "data/build/x", "kit/skills/alpha/__pycache__/run.pyc"]
            .iter()
            .for_each(|file| repo.write(file, ""));
        repo.git("update-index --assume-unchanged notes.txt");
        let affected = repo.affected();
        assert!(affected.starts_with("a (") && affected.contains(why), "{rest}: {affected}");
    }
}

#[test]
fn a_scope_leaves_out_only_the_skills_that_nothing_names() {
    let repo = Repo::new("skills: [alpha]", "skills: [beta]");
    repo.check(&[
        ("kit/skills/alpha/run.py", "a"),
        ("kit/skills/gamma/run.py", ""),
        ("kit/skills/gamma/SKILL.md", "ab"),
        ("kit/shared.py", "ab"),
    ]);
    repo.write("kit/skills/alpha/run.py", "run('../beta/run.py')");
    repo.write("kit/skills/beta/run.py", "run('../gamma/run.py')");
    repo.commit();
    repo.check(&[("kit/skills/gamma/run.py", "ab"), ("kit/skills/alpha/run.py", "a")]);

    let repo = Repo::new("skills: [alhpa]", "");
    repo.write("kit/tests/b.yaml", "prompt: A real model may pick any.\nsession: plain.yml\nskills: [beta]");
    repo.commit();
    repo.check(&[("kit/skills/gamma/run.py", "ab")]);
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let repo = Repo::new("", "");
    let refusal = |since, target| {
        let error = repo.since(since, target).unwrap_err();
        format!("{error} {}", error.hint.as_deref().unwrap_or_default())
    };
    for since in ["absent", "", "--output=written", "--all", "kit"] {
        assert!(refusal(since, "kit/tests").contains("has no branch, tag or commit"), "{since}");
    }
    assert!(!repo.path("written").exists());
    repo.git("branch topic");
    repo.check(&[("notes.txt", "")]);
    repo.git(&format!("clone -q --depth 1 --no-single-branch file://{} shallow", repo.0.path().display()));
    assert!(refusal("origin/topic", "shallow/kit/tests").contains("The clone is shallow"));
    repo.git("checkout -q --orphan unborn");
    assert!(refusal("main", "kit/tests").contains("has no commit to compare with"));
    std::fs::remove_dir_all(repo.path(".git")).unwrap();
    assert!(refusal("HEAD", "kit/tests").contains("needs a git work tree"));
}
