//! Hands the daemon to the user's service manager, systemd or launchd, and takes it back.

use crate::fs::write_atomically;
use cowork_types::error::Context;
use cowork_types::settings::Settings;
use cowork_types::views::daemon::ServiceFiles;
use cowork_types::{Error, Note, Result, pattern};
use std::path::{Path, PathBuf};
use std::process::Command;

const SERVICE: &str = include_str!("../../../systemd/coworkd.service");
const SOCKET: &str = include_str!("../../../systemd/coworkd.socket");
const AGENT: &str = include_str!("../../../launchd/dev.cowork.coworkd.plist");
const LABEL: &str = "dev.cowork.coworkd";

/// What the service starts, where that serves, and for whom.
pub struct Daemon<'a> {
    pub program: &'a Path,
    pub state_dir: &'a Path,
    pub socket: &'a Path,
    pub uid: u32,
}

pub struct Service {
    files: Vec<(PathBuf, String)>,
    start: Vec<Vec<String>>,
    stop: Vec<String>,
}

impl Service {
    pub fn new(daemon: &Daemon, settings: &Settings) -> Result<Self> {
        let (program, config) = (text(daemon.program)?, text(&settings.daemon_config()?)?);
        let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
        let words = owned(&[
            &program,
            "coworkd",
            "--state-dir",
            &text(daemon.state_dir)?,
            "--config",
            &config,
            "--log-to-file",
        ]);
        if cfg!(target_os = "macos") {
            let file = settings.home()?.join(format!("Library/LaunchAgents/{LABEL}.plist"));
            let domain = format!("gui/{}", daemon.uid);
            return Ok(Self {
                start: vec![owned(&["launchctl", "bootstrap", &domain, &text(&file)?])],
                stop: owned(&["launchctl", "bootout", &format!("{domain}/{LABEL}")]),
                files: vec![(file, launchd_agent(&words))],
            });
        }
        let folder = settings.config_dir()?.with_file_name("systemd/user");
        let systemctl = |words: &[&str]| owned(&[&["systemctl", "--user"], words].concat());
        let (names, units) = (["coworkd.service", "coworkd.socket"], systemd_units(&words, &text(daemon.socket)?));
        Ok(Self {
            files: names.iter().map(|name| folder.join(name)).zip(units).collect(),
            start: vec![systemctl(&["daemon-reload"]), systemctl(&["enable", "--now", names[1]])],
            stop: systemctl(&["disable", "--now", names[1], names[0]]),
        })
    }

    pub fn is_installed(&self) -> bool {
        self.files.iter().any(|(file, _)| file.exists())
    }

    pub fn install(self, starts: bool) -> Result<ServiceFiles> {
        if starts && self.is_installed() {
            // An earlier installation may name another program.
            let _ = execute(&self.stop);
        }
        for (file, content) in &self.files {
            std::fs::create_dir_all(file.parent().unwrap_or(file)).cannot_path("create the folder of", file)?;
            write_atomically(file, content)?;
        }
        let way_on = "The files are in place, and `cowork daemon uninstall` removes them. \
                      Without a service, `cowork` starts the daemon itself.";
        self.start
            .iter()
            .filter(|_| starts)
            .try_for_each(|words| execute(words))
            .map_err(|error| error.hint(way_on))?;
        Ok(ServiceFiles { files: self.files.into_iter().map(|(file, _)| file).collect() })
    }

    pub fn uninstall(self, notes: &mut Vec<Note>) -> Result<ServiceFiles> {
        let files: Vec<_> = self.files.into_iter().map(|(file, _)| file).filter(|file| file.exists()).collect();
        if files.is_empty() {
            notes.push(Note::Notice("no service is installed".into()));
        } else if let Err(error) = execute(&self.stop) {
            notes.push(Note::Warning(error.message));
        }
        files.iter().try_for_each(|file| std::fs::remove_file(file).cannot_path("remove", file))?;
        Ok(ServiceFiles { files })
    }
}

fn text(path: &Path) -> Result<String> {
    let plain = path.to_str().filter(|path| !path.contains(char::is_control));
    let refusal = || Error::usage(format!("the path {path:?} cannot be written into a service's file"));
    plain.map(str::to_owned).ok_or_else(refusal)
}

fn execute(words: &[String]) -> Result<()> {
    let output = Command::new(&words[0]).args(&words[1..]).output().cannot(format_args!("run {}", words[0]))?;
    let failure =
        || Error::runtime(format!("`{}` failed: {}", words.join(" "), String::from_utf8_lossy(&output.stderr).trim()));
    output.status.success().then_some(()).ok_or_else(failure)
}

/// `words` are the program, the name that it is started under, and its arguments.
fn systemd_units(words: &[String], socket: &str) -> [String; 2] {
    let quoted = |(index, word): (usize, &String)| {
        let escaped = word.replace('\\', r"\\").replace('"', r#"\""#).replace('%', "%%");
        // Variables are expanded in the arguments alone.
        if index == 0 { format!("\"@{escaped}\"") } else { format!("\"{}\"", escaped.replace('$', "$$")) }
    };
    let command = words.iter().enumerate().map(quoted).collect::<Vec<_>>().join(" ");
    [
        pattern!("(?m)^ExecStart=.*$").replace(SERVICE, |_: &regex::Captures| format!("ExecStart={command}")).into(),
        pattern!("(?m)^ListenStream=.*$")
            .replace(SOCKET, |_: &regex::Captures| format!("ListenStream={}", socket.replace('%', "%%")))
            .into(),
    ]
}
fn launchd_agent(words: &[String]) -> String {
    let string = |word: &String| {
        format!("<string>{}</string>", word.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let arguments: String = words[1..].iter().map(string).collect();
    let program =
        format!("<key>Program</key>{}\n  <key>ProgramArguments</key><array>{arguments}</array>", string(&words[0]));
    pattern!("(?s)<key>Program</key>.*?</array>").replace(AGENT, |_: &regex::Captures| program.clone()).into()
}
#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn a_path_stays_text_in_the_launchd_agent() {
        let agent = launchd_agent(&["/a <b> & $1/cowork".into(), "coworkd".into()]);
        assert!(agent.contains("<key>Program</key><string>/a &lt;b&gt; &amp; $1/cowork</string>"), "{agent}");
        assert!(agent.contains("<array><string>coworkd</string></array>") && agent.contains("KeepAlive"), "{agent}");
    }
}
