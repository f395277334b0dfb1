//! Hands the daemon to the user's service manager, and takes it back.

use crate::Context;
use crate::connection::{address, block_on};
use crate::output::Exit;
use cowork_plan::fs::write_atomically;
use cowork_report::text::line;
use cowork_types::error::Context as _;
use cowork_types::{Error, Note, Result, pattern};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::Command;

const SERVICE: &str = include_str!("../../../../systemd/coworkd.service");
const SOCKET: &str = include_str!("../../../../systemd/coworkd.socket");
const AGENT: &str = include_str!("../../../../launchd/dev.cowork.coworkd.plist");
const LABEL: &str = "dev.cowork.coworkd";

struct Installation {
    files: Vec<(PathBuf, String)>,
    start: Vec<Vec<String>>,
    stop: Vec<String>,
}

fn text(path: &Path) -> Result<String> {
    let plain = path.to_str().filter(|path| !path.contains(char::is_control));
    plain
        .map(str::to_owned)
        .ok_or_else(|| Error::usage(format!("the path {path:?} cannot be written into a service's file")))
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

fn installation(context: &Context) -> Result<Installation> {
    let (settings, address) = (&context.settings, address(context)?);
    let (program, config) =
        (text(&std::env::current_exe().cannot("find this program")?)?, text(&settings.daemon_config()?)?);
    let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
    let words =
        owned(&[&program, "coworkd", "--state-dir", &text(&address.state_dir)?, "--config", &config, "--log-to-file"]);
    if cfg!(target_os = "macos") {
        let file = settings.home()?.join(format!("Library/LaunchAgents/{LABEL}.plist"));
        let domain = format!("gui/{}", rustix::process::getuid().as_raw());
        return Ok(Installation {
            start: vec![owned(&["launchctl", "bootstrap", &domain, &text(&file)?])],
            stop: owned(&["launchctl", "bootout", &format!("{domain}/{LABEL}")]),
            files: vec![(file, launchd_agent(&words))],
        });
    }
    let folder = settings.config_dir()?.with_file_name("systemd/user");
    let systemctl = |words: &[&str]| owned(&[&["systemctl", "--user"], words].concat());
    let names = ["coworkd.service", "coworkd.socket"];
    Ok(Installation {
        files: names
            .map(|name| folder.join(name))
            .into_iter()
            .zip(systemd_units(&words, &text(&address.socket)?))
            .collect(),
        start: vec![systemctl(&["daemon-reload"]), systemctl(&["enable", "--now", names[1]])],
        stop: systemctl(&["disable", "--now", names[1], names[0]]),
    })
}

fn execute(words: &[String]) -> Result<()> {
    let output = Command::new(&words[0]).args(&words[1..]).output().cannot(format_args!("run {}", words[0]))?;
    let failure =
        || Error::runtime(format!("`{}` failed: {}", words.join(" "), String::from_utf8_lossy(&output.stderr).trim()));
    output.status.success().then_some(()).ok_or_else(failure)
}

fn report(context: &Context, verb: &str, files: &[&PathBuf]) -> Exit {
    files
        .iter()
        .filter(|_| !context.output.is_json)
        .for_each(|file| context.output.say(&line(&format!("{verb} {}", file.display()))));
    context.output.envelope(true, json!({"files": files}));
    Exit::OK
}

pub fn install(context: &Context, starts: bool) -> Result<Exit> {
    let Installation { files, start, stop } = installation(context)?;
    if starts {
        block_on(super::shut_down(context, false))?;
        // An earlier installation may name another program.
        let _ = files.iter().any(|(file, _)| file.exists()).then(|| execute(&stop));
    }
    for (file, content) in &files {
        std::fs::create_dir_all(file.parent().unwrap_or(file)).cannot_path("create the folder of", file)?;
        write_atomically(file, content)?;
    }
    start.iter().filter(|_| starts).try_for_each(|words| execute(words)).map_err(|error| {
        error.hint("The files are in place, and `cowork daemon uninstall` removes them. Without a service, `cowork` starts the daemon itself.")
    })?;
    Ok(report(context, "wrote", &files.iter().map(|(file, _)| file).collect::<Vec<_>>()))
}

pub fn uninstall(context: &Context) -> Result<Exit> {
    let Installation { files, stop, .. } = installation(context)?;
    let present: Vec<_> = files.iter().map(|(file, _)| file).filter(|file| file.exists()).collect();
    if present.is_empty() {
        context.output.note(&Note::Notice("no service is installed".into()));
    } else {
        block_on(super::shut_down(context, false))?;
        execute(&stop).unwrap_or_else(|error| context.output.note(&Note::Warning(error.message)));
    }
    present.iter().try_for_each(|file| std::fs::remove_file(file).cannot_path("remove", file))?;
    Ok(report(context, "removed", &present))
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
