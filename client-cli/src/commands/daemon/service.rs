//! Hands the daemon to the user's service manager, and takes it back.

use crate::Context;
use crate::connection::{address, block_on};
use crate::output::Exit;
use cowork_plan::fs::write_atomically;
use cowork_report::views::daemon::service_files;
use cowork_report::views::service::{launchd_agent, systemd_units};
use cowork_types::error::Context as _;
use cowork_types::views::daemon::ServiceFiles;
use cowork_types::{Error, Note, Result};
use std::path::{Path, PathBuf};
use std::process::Command;

const LABEL: &str = "dev.cowork.coworkd";

struct Installation {
    files: Vec<(PathBuf, String)>,
    start: Vec<Vec<String>>,
    stop: Vec<String>,
}

fn text(path: &Path) -> Result<String> {
    let plain = path.to_str().filter(|path| !path.contains(char::is_control));
    let refusal = || Error::usage(format!("the path {path:?} cannot be written into a service's file"));
    plain.map(str::to_owned).ok_or_else(refusal)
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
    let units = systemd_units(&words, &text(&address.socket)?);
    Ok(Installation {
        files: names.iter().map(|name| folder.join(name)).zip(units).collect(),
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
    let written = ServiceFiles { files: files.into_iter().map(|(file, _)| file).collect() };
    Ok(context.output.say_view(true, &written, |written| service_files("wrote", written)))
}

pub fn uninstall(context: &Context) -> Result<Exit> {
    let Installation { files, stop, .. } = installation(context)?;
    let present: Vec<_> = files.into_iter().map(|(file, _)| file).filter(|file| file.exists()).collect();
    if present.is_empty() {
        context.output.note(&Note::Notice("no service is installed".into()));
    } else {
        block_on(super::shut_down(context, false))?;
        execute(&stop).unwrap_or_else(|error| context.output.note(&Note::Warning(error.message)));
    }
    present.iter().try_for_each(|file| std::fs::remove_file(file).cannot_path("remove", file))?;
    Ok(context.output.say_view(true, &ServiceFiles { files: present }, |removed| service_files("removed", removed)))
}
