//! A user's project: its own folder, home and daemon, and an environment with nothing of the developer's in it.

use super::machine::{AGENT, DOCKER_HOST, IMAGE, OLD_AGENT, docker, processes_naming};
use super::server::Server;
use super::toolchain::{HAS_PINS, TOOLCHAIN};
use super::{Backend, Outcome};
use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub struct Project {
    pub backend: Option<Backend>,
    pub program: PathBuf,
    /// A uid and gid to run as.
    pub user: Option<(u32, u32)>,
    pub root: tempfile::TempDir,
    /// The folder that its cache links to for toolchains.
    pub toolchain: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
}

impl Project {
    pub fn new(backend: Option<Backend>) -> Self {
        let root = tempfile::Builder::new().prefix("cowork e2e é").tempdir().unwrap();
        let mut project = Self {
            backend: None,
            program: env!("CARGO_BIN_EXE_cowork").into(),
            user: None,
            root,
            toolchain: None,
            env: BTreeMap::new(),
        };
        for folder in ["home", "project"] {
            std::fs::create_dir(project.root.path().join(folder)).unwrap();
        }
        project.set("HOME", project.root.path().join("home").to_str().unwrap());
        project.set("PATH", &std::env::var("PATH").unwrap());
        // The machine's own engine is used only by the tests that ask for it.
        project.set("DOCKER_HOST", &format!("unix://{}/no-engine.sock", project.root.path().display()));
        // So that a test which would download the toolchain fails.
        project.set("CONDA_CHANNEL_ALIAS", "none");
        backend.into_iter().for_each(|backend| project.use_backend(backend));
        project
    }

    pub fn use_backend(&mut self, backend: Backend) {
        self.backend = Some(backend);
        self.set("COWORK_SANDBOX", backend.name());
        self.set("COWORK_AGENT_BINARY", AGENT.to_str().unwrap());
        self.toolchain = HAS_PINS.then(|| TOOLCHAIN.with_file_name(""));
        if backend == Backend::Pipe {
            self.set("COWORK_SESSION_FILES", "pipe");
        } else if backend == Backend::Docker {
            self.set("DOCKER_HOST", &DOCKER_HOST);
            self.set("COWORK_AGENT_IMAGE", &IMAGE);
        } else if backend == Backend::Kubernetes {
            self.use_namespace("test");
            self.set("COWORK_KUBERNETES_ALLOW_UNENFORCED", "1");
        }
    }

    pub fn shares_disk(&self) -> bool {
        !matches!(self.backend, Some(Backend::Pipe | Backend::Kubernetes))
    }

    /// The host loop needs a pod, or a disk that it shares with its sandbox.
    pub fn serves(&self, tier: &str) -> bool {
        match self.backend {
            Some(Backend::Pipe) => !["hostloop", "cowork"].contains(&tier),
            Some(Backend::Kubernetes) => tier != "protocol",
            _ => true,
        }
    }

    /// Whether a run that is under way has this path in its session.
    pub fn has_live_file(&self, run_dir: &Path, path: &str) -> bool {
        if self.shares_disk() {
            return run_dir.join("work/session").join(path).exists();
        }
        let root = format!("/sessions/{}", run_dir.file_name().unwrap().display());
        let sees_it = |pid: &u32| Path::new(&format!("/proc/{pid}/root{root}/{path}")).exists();
        processes_naming(&format!("HOME={root}")).iter().any(sees_it)
    }

    /// For a test that needs some sandbox, and not each.
    pub fn use_any_backend(&mut self) {
        self.use_backend(if cfg!(target_os = "linux") { Backend::Native } else { Backend::Docker });
    }

    /// Runs with the agent that goes with the baseline, and returns the scenario's line for that.
    pub fn use_baseline(&mut self, name: &str) -> String {
        if self.backend.is_none() {
            self.use_any_backend();
        }
        let agent = if name.starts_with("desktop-1.") { &OLD_AGENT } else { &AGENT };
        self.set("COWORK_AGENT_BINARY", agent.to_str().unwrap());
        format!("baseline: {name}")
    }

    /// Writes `test.yaml` for this tier and script, and runs it. `rest` is more of the scenario.
    pub fn play(&self, tier: &str, rest: &str, script: serde_json::Value) -> Outcome {
        self.write("test.yaml", format!("fidelity: {tier}\nprompt: Go.\n{rest}\nmodel_script: {script}"));
        self.json(&["run", "test.yaml"])
    }

    /// The build's own folder may be closed to others, so that user gets copies of the programs.
    pub fn become_user(&mut self, uid: u32, gid: u32) {
        for (source, name) in
            [(self.program.clone(), "cowork"), (self.env["COWORK_AGENT_BINARY"].clone().into(), "claude")]
        {
            std::fs::hard_link(&source, self.path(name))
                .or_else(|_| std::fs::copy(&source, self.path(name)).map(drop))
                .unwrap();
        }
        (self.program, self.user) = (self.path("cowork"), Some((uid, gid)));
        self.set("COWORK_AGENT_BINARY", self.path("claude").to_str().unwrap());
        std::fs::set_permissions(self.root.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        std::os::unix::fs::chown(self.home(), Some(uid), None).unwrap();
        for folder in [".cache", ".cache/cowork"] {
            let _ = std::os::unix::fs::chown(self.home().join(folder), Some(uid), None);
        }
        if self.toolchain.take().is_some() && self.backend != Some(Backend::Docker) {
            self.copy_toolchain(&[]);
        }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    /// Points live runs at a loopback model, and returns the placeholder key that they are to use.
    pub fn go_live(&mut self, model: &Server) -> String {
        let key = format!("sk-ant-api03-test-only-{}", model.port);
        self.set("ANTHROPIC_API_KEY", &key);
        self.set("ANTHROPIC_BASE_URL", &model.url());
        self.set("COWORK_HARNESS_MODEL", "claude-sonnet-4-6");
        key
    }

    pub fn go_offline(&mut self) {
        self.env.retain(|name, _| !name.starts_with("ANTHROPIC_"));
    }

    /// Replaces text that must be there.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        super::assert_has(&text, old);
        self.write(name, text.replace(old, new));
    }

    pub fn read_json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn home(&self) -> &Path {
        Path::new(&self.env["HOME"])
    }

    pub fn state_dir(&self) -> PathBuf {
        self.home().join(".local/state/cowork")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("project").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn put_on_path(&mut self, folder: &Path) {
        self.set("PATH", &format!("{}:{}", folder.display(), self.env["PATH"]));
    }

    pub fn copy_examples(&self) {
        self.copy("examples");
    }

    /// Copies what a folder of the repository holds.
    pub fn copy(&self, folder: &str) {
        let source = super::repository().join(folder);
        for file in walkdir::WalkDir::new(&source).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            self.write(
                file.path().strip_prefix(&source).unwrap().to_str().unwrap(),
                std::fs::read(file.path()).unwrap(),
            );
        }
    }

    pub fn command(&self, program: &Path, args: &[&str]) -> Command {
        self.link_toolchain();
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&self.env).current_dir(self.path(""));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some((uid, gid)) = self.user {
            command.uid(uid).gid(gid);
        }
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Child {
        // Another test's fork can briefly hold a program that this one has just copied open for writing.
        super::eventually("the program to start", || match self.command(&self.program, args).spawn() {
            Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => None,
            started => Some(started.unwrap()),
        })
    }

    pub fn cowork(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.spawn(args))
    }

    pub fn background(&self, args: &[&str]) -> super::Background {
        super::Background::new(self.spawn(args))
    }

    pub fn write_program(&self, name: &str, content: &str) {
        self.write(name, content);
        std::fs::set_permissions(self.path(name), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn json(&self, args: &[&str]) -> Outcome {
        self.cowork(&[args, &["--output-format", "json"]].concat())
    }

    /// Writes `test.yaml` around `body`.
    pub fn scenario(&self, body: &str) {
        self.write("test.yaml", format!("fidelity: container\nprompt: Go.\n{body}"));
    }

    pub fn start(&self, body: &str) -> Child {
        self.scenario(body);
        self.spawn(&["run", "test.yaml", "--output-format", "json"])
    }

    pub fn run(&self, body: &str) -> Outcome {
        Outcome::of(self.start(body))
    }

    /// Runs one shell script in the sandbox. `rest` is more of the scenario.
    pub fn shell(&self, rest: &str, script: &str) -> Outcome {
        self.run(&format!("{rest}\nmodel_script:\n  - bash: {}\n  - Done.", serde_json::Value::from(script)))
    }

    pub fn runs_root(&self) -> PathBuf {
        self.home().join(".cowork-harness/runs")
    }

    /// The summaries that `cowork stats` gives.
    pub fn stats(&self, args: &[&str]) -> serde_json::Value {
        self.json(&[&["stats"], args].concat()).exits(0).envelope()["stats"].take()
    }

    /// The dirs of the runs of `test.yaml`.
    pub fn run_dirs(&self) -> Vec<PathBuf> {
        let runs = std::fs::read_dir(self.runs_root().join("test"));
        runs.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    pub fn daemon_status(&self) -> serde_json::Value {
        self.json(&["daemon", "status"]).exits(0).envelope()
    }

    pub fn daemon_pid(&self) -> u32 {
        self.daemon_status()["pid"].as_u64().unwrap() as u32
    }

    pub fn configure_daemon(&self, yaml: &str) {
        let folder = self.home().join(".config/cowork");
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(folder.join("daemon.yaml"), yaml)).unwrap();
    }

    /// Another project of the same user, and so of the same daemon.
    pub fn neighbour(&self) -> Self {
        let mut other = Self::new(None);
        (other.backend, other.toolchain, other.env) = (self.backend, self.toolchain.clone(), self.env.clone());
        other
    }

    /// Its daemon's containers, pods or, under the native back end, guest processes. Warm ones count.
    pub fn sandboxes(&self) -> Vec<String> {
        let home = self.home().to_str().unwrap();
        if self.backend == Some(Backend::Kubernetes) {
            return self.kubectl(&["get", "pods", "--output", "name"]).lines().map(Into::into).collect();
        } else if self.backend != Some(Backend::Docker) {
            return processes_naming(&format!("{home}/.cache/cowork/sandbox/")).iter().map(u32::to_string).collect();
        }
        let all = docker(&["ps", "--all", "--no-trunc", "--format", "{{.ID}} {{.Mounts}}"]).unwrap();
        all.lines().filter(|line| line.contains(home)).map(|line| line[..64].to_owned()).collect()
    }

    pub fn kill_sandboxes(&self) {
        if self.backend == Some(Backend::Kubernetes) {
            return drop(self.kubectl(&["delete", "pods", "--all", "--wait=false"]));
        }
        let program = if self.backend == Some(Backend::Docker) { ["docker", "kill"] } else { ["kill", "-9"] };
        Command::new(program[0]).arg(program[1]).args(self.sandboxes()).output().unwrap();
    }

    /// Starts a run that waits until the returned function is called.
    pub fn held_run(&self) -> (Child, impl FnOnce() + use<>) {
        let wait = "touch mnt/outputs/held; until [ -e mnt/outputs/go ]; do sleep 0.05; done";
        let client = self.start(&format!("assert: [tool_not_called: Write]\nmodel_script: [bash: '{wait}', Done.]"));
        let outputs = super::eventually("the run to begin", || {
            let mut all = self.run_dirs().into_iter().map(|dir| dir.join("work/session/mnt/outputs"));
            all.find(|dir| std::fs::remove_file(dir.join("held")).is_ok())
        });
        (client, move || std::fs::write(outputs.join("go"), "").unwrap())
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let _ = self.command(&self.program, &["daemon", "stop", "--force"]).output();
    }
}
