//! `command_succeeds`. Each command gets a new sandbox and its own copy of the session, so it changes nothing for another check.

use super::Run;
use super::copy::{copy_entries, copy_mount, make_dir};
use crate::blocking;
use crate::mcp::ShellEnd;
use crate::observer::{Message, Observer};
use crate::player::fill_placeholders;
use cowork_plan::launch::places::Places;
use cowork_plan::mounts::MountKind;
use cowork_plan::source_tree;
use cowork_sandbox::files::MountPoint;
use cowork_sandbox::{Backend, Spec, hand_over};
use cowork_types::assertions::{Check, checks};
use cowork_types::error::Context;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::activity::CommandEnd;
use cowork_types::evidence::activity::CommandLine;
use cowork_types::evidence::observation::{Observation, Probe};
use cowork_types::text::listing;
use cowork_types::{Error, Result};
use cowork_verdict::fold::capabilities::lacking_in;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// The command starts here, where nothing that the agent wrote can stand in for one of its `files`.
const FOLDER: &str = ".check";
const DEFAULT_TIMEOUT_MS: u64 = 120_000;
const KEPT_OUTPUT_BYTES: usize = 4000;
const MAX_KEPT_BYTES: u64 = 1 << 30;

/// A command that runs beside the run.
pub(super) struct SideCommand {
    pub line: String,
    /// Where it starts, in its session.
    pub folder: &'static str,
    pub limit: Duration,
    /// What it leaves in that folder is wanted.
    pub keeps_files: bool,
}

pub(super) struct Ran {
    pub end: ShellEnd,
    pub output: String,
    /// Why it did not get a part of the toolchain that it asked for.
    unsupplied: Option<String>,
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    match from.is_dir() {
        true => make_dir(to).and_then(|()| copy_entries(from, &source_tree::list(from, |_, _| true)?, to)),
        false => {
            make_dir(&to.with_file_name("")).and_then(|()| std::fs::copy(from, to).map(drop).cannot_path("copy", from))
        }
    }
}

/// Its path as it is written, less any `../` in front. An absolute one goes by its name.
fn place_of(written: &str) -> PathBuf {
    let path = cowork_types::paths::normalize(written.as_ref());
    match path.is_absolute() || written.starts_with('~') {
        true => path.file_name().unwrap_or_default().into(),
        false => path.components().filter(|part| matches!(part, Component::Normal(_))).collect(),
    }
}

impl Run<'_> {
    /// It blocks. An error stops the run.
    pub(super) fn check_commands(
        &self,
        (evidence, probe): (&Evidence, &Probe),
        cancel: &CancellationToken,
        found: &mut Vec<Observation>,
    ) -> Result<()> {
        let Some(backend) = &self.backend else { return Ok(()) };
        for check in checks(&self.plan.scenario.assert) {
            let Check::command_succeeds(command) = check else { continue };
            let line = command.line();
            let copy = tempfile::Builder::new()
                .prefix("check")
                .tempdir_in(&self.dir.0)
                .cannot_path("write in", &self.dir.0)?;
            let session = copy.path().join("session");
            let ran = self.copy_for(&line, evidence, &session).and_then(|()| {
                let running = self.run_command(&**backend, &line, (evidence, probe), &session, cancel);
                tokio::runtime::Handle::current().block_on(running)
            });
            if cancel.is_cancelled() {
                return Err(Error::cancelled());
            }
            found.push(Observation::Command(line, ran.unwrap_or_else(|error| CommandEnd::Unknown(error.message))));
        }
        Ok(())
    }

    /// What the user has, as a local session lays it out, with the plugins and skills as they were given.
    fn copy_for(&self, line: &CommandLine, evidence: &Evidence, session: &Path) -> Result<()> {
        let (source, mnt) = (self.dir.session(), session.join("mnt"));
        let given = Vec::from_iter(
            self.plan
                .mounts
                .iter()
                .filter(|it| it.kind.is_plugin() || it.kind == MountKind::Skill || it.is_read_only_folder()),
        );
        // The run may have put a link on the way to any of these.
        let is_replaced = |at: &Path| {
            at.starts_with(".claude") || given.iter().any(|it| at.iter().next() == Path::new(&it.at).iter().next())
        };
        let is_kept = |path: &Path, _| match path.strip_prefix("mnt") {
            Ok(at) => {
                at.as_os_str().is_empty()
                    || at == Path::new("outputs")
                    || (!is_replaced(at) && evidence.delivers(&at.to_string_lossy()))
            }
            Err(_) => !path.starts_with(FOLDER),
        };
        make_dir(session).and_then(|()| copy_entries(&source, &source_tree::list(&source, is_kept)?, session))?;
        for mount in given {
            match mount.is_live {
                true => {
                    let entries = source_tree::list(&mount.source, |path, _| {
                        !self.plan.withheld.covers(&mount.source.join(path))
                    })?;
                    make_dir(&mnt.join(&mount.at))
                        .and_then(|()| copy_entries(&mount.source, &entries, &mnt.join(&mount.at)))?
                }
                false => copy_mount(mount, &mnt.join(&mount.at))?,
            }
        }
        let folder = session.join(FOLDER);
        make_dir(&folder)?;
        for (written, source) in
            line.files().iter().filter_map(|written| self.plan.check_files.get_key_value(&**written))
        {
            copy(source, &folder.join(place_of(written)))?;
        }
        let roots =
            self.visible_roots().into_iter().chain(["uploads".into()]).map(|root| (format!("../mnt/{root}"), root));
        // A name that one of the files has taken stays that file's.
        roots
            .chain([("../mnt".into(), "mnt".into())])
            .for_each(|(target, name)| _ = std::os::unix::fs::symlink(target, folder.join(name)));
        hand_over(session)
    }

    async fn run_command(
        &self,
        backend: &(dyn Backend + 'static),
        line: &CommandLine,
        (evidence, probe): (&Evidence, &Probe),
        session: &Path,
        cancel: &CancellationToken,
    ) -> Result<CommandEnd> {
        let (places, catalog) = (Places::in_sandbox(&self.side_root()), &self.plan.catalog);
        let mut loaded = evidence.skills_invoked.seen().iter().rev().filter_map(|name| catalog.meant_by(name));
        let skill = loaded.find_map(|id| catalog.skills.iter().find(|skill| skill.id == *id));
        let skill_dir = skill.map(|skill| places.of(&skill.at));
        let command = fill_placeholders(&line.run, &places, skill_dir.as_deref(), true);
        let command = command.map_err(Error::usage)?;

        let limit = Duration::from_millis(line.timeout_ms.map_or(DEFAULT_TIMEOUT_MS, Into::into));
        let command = SideCommand { line: command, folder: FOLDER, limit, keeps_files: false };
        let Ran { end, output, unsupplied } = self.run_aside(backend, session, command, cancel).await?;
        let said = output[output.ceil_char_boundary(output.len().saturating_sub(KEPT_OUTPUT_BYTES))..].trim();
        let lacking = lacking_in(&output, probe);
        Ok(match end {
            ShellEnd::Exited(0) => CommandEnd::Succeeded,
            ShellEnd::Exited(_) if let Some(why) = unsupplied => CommandEnd::Unknown(why),
            ShellEnd::Exited(_) if !lacking.is_empty() => CommandEnd::Unknown(format!(
                "it needs {}, which Cowork has and this sandbox lacks: {said}",
                listing(lacking)
            )),
            ShellEnd::Exited(code) => {
                CommandEnd::Failed(format!("exit code {code}: {}", if said.is_empty() { "no output" } else { said }))
            }
            ShellEnd::TimedOut => {
                CommandEnd::Failed(format!("it was killed after {} ms (`timeout_ms`): {said}", limit.as_millis()))
            }
            ShellEnd::Broke(_, why) => CommandEnd::Unknown(why),
        })
    }

    pub(super) fn side_root(&self) -> String {
        format!("/sessions/{}", self.spec.session_id)
    }

    /// In a new sandbox that has `session`, under the run's network rule. What the command does is no part of the run's evidence.
    pub(super) async fn run_aside(
        &self,
        backend: &(dyn Backend + 'static),
        session: &Path,
        command: SideCommand,
        cancel: &CancellationToken,
    ) -> Result<Ran> {
        let (root, files) = (self.side_root(), backend.session_files(session.into()));
        let mut spec = Spec { programs: Vec::new(), ..self.sandbox_spec() };
        let kept = command.folder.strip_prefix("mnt/").filter(|_| command.keeps_files);
        let points = Vec::from_iter(kept.map(|at| MountPoint { at: at.into(), is_writable: true, host_folder: None }));
        blocking(|| files.mount(&root, &points, &mut spec))?;
        let (guest, connections) = backend.lease(&spec, &*self.daemon.journal).await?;
        let (observer, mut inbox) = Observer::new();
        let _proxy = self.open_network((guest.handle(), connections), self.plan.allowlist.clone(), &observer).await;
        let (shell, mut unsupplied) = (self.shell(guest.handle(), &root, &observer), None);
        let running = async {
            files.send(guest.handle()).await?;
            let ran = shell
                .execute(format!("exec 2>&1\n{}", command.line), format!("{root}/{}", command.folder), command.limit)
                .await;
            if command.keeps_files {
                guest.handle().kill_all();
                files.fetch(MAX_KEPT_BYTES).await?;
            }
            Ok(ran)
        };
        let listening = async {
            while let Some(message) = inbox.recv().await {
                if let Message::Observed(observation) = message
                    && let Observation::Unsupplied { why, .. } = *observation
                {
                    unsupplied = Some(why);
                }
            }
        };
        let ran = tokio::select! {
            ran = running => ran,
            () = listening => Err(Error::cancelled()),
            () = cancel.cancelled() => Err(Error::cancelled()),
        };
        guest.close().await;
        ran.map(|(end, output, _)| Ran { end, output, unsupplied })
    }
}
