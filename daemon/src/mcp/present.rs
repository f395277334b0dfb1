//! `present_files`: hands files to the user, copying those in the scratchpad to `outputs`.

use super::{Called, Output, Servers, tool};
use cowork_sandbox::SessionFiles;
use cowork_sandbox::files::CopyError;
use cowork_types::files::FileError;
use cowork_types::json::Fields;
use cowork_types::paths::normalize;
use futures_util::future::OptionFuture;
use serde_json::{Value, json};
use std::path::Path;

const ALWAYS_VISIBLE: [&str; 4] = ["outputs", "uploads", ".host-home", ".auto-memory"];

#[rustfmt::skip]
const RUNNABLE: [&str; 17] = [
    "sh", "bash", "zsh", "command", "bat", "cmd", "ps1", "vbs", "js", "py", "rb", "scpt", "applescript", "lnk", "url",
    "hta", "reg",
];

const MAX_COPY_BYTES: u64 = 2 << 30;

pub fn declaration(is_on_host: bool) -> Value {
    let file = json!({"type": "object", "properties": {"file_path": {"type": "string"}}, "required": ["file_path"]});
    let rule = match is_on_host {
        true => "Each must be a file in outputs or in a connected folder, by its path on the user's computer.",
        false => {
            "A file in your scratchpad is copied to the outputs folder, and you get the copy's path back; make any \
             further edits to the copy."
        }
    };
    let description = format!("Shows files to the user so that they can open them. Give absolute paths. {rule}");
    tool("present_files", &description, json!({"files": {"type": "array", "items": file}}), &["files"])
}

pub async fn files(servers: &Servers<'_>, session: &dyn SessionFiles, arguments: &Value) -> Called {
    if let Some(gate) = &servers.path_gate {
        let texts: Vec<_> = arguments.list("files").iter().filter_map(|file| file.string("file_path")).collect();
        return match crate::blocking(|| texts.iter().find(|path| !gate.can_present(path.as_ref()))) {
            Some(path) => {
                Err(format!("{path} cannot be shown: give the host path of a file in outputs or in a connected folder"))
            }
            None => Ok(Output { texts, ..Output::default() }),
        };
    }
    let roots = servers.access.map(|access| access.visible_roots()).unwrap_or_default();
    let is_visible = |rest: &Path| {
        ALWAYS_VISIBLE.into_iter().chain(roots.iter().map(String::as_str)).any(|root| rest.starts_with(root))
    };
    // Each path as given, with its place in the scratchpad if that is where it is.
    let classify = |file: &Value| {
        let given = file.string("file_path").unwrap_or_default();
        let path = normalize(Path::new(&given));
        match path.strip_prefix(&servers.places.root).map(|inside| (inside, inside.strip_prefix("mnt"))) {
            Ok((_, Ok(rest))) if is_visible(rest) => Ok((given, None)),
            Ok((inside, Err(_))) if inside.file_name().is_some() => {
                Ok((given, Some(inside.to_string_lossy().into_owned())))
            }
            _ => Err(format!(
                "{given} cannot be shown: give an absolute path in your scratchpad, in outputs or in a connected folder"
            )),
        }
    };
    let files = arguments.list("files").iter().map(classify).collect::<Result<Vec<_>, _>>()?;
    let (mut texts, mut news) = (Vec::new(), Vec::new());
    for (given, in_scratchpad) in files {
        match OptionFuture::from(in_scratchpad.as_deref().map(|path| promote(session, path))).await {
            None => texts.push(given),
            Some(Ok(copy)) => {
                let copy = format!("{}/{copy}", servers.places.root);
                // The agent takes a message that starts with `/` for a command, and holds it back for a turn of its own.
                news.push(format!("The file {given} was copied to {copy}. Edit that copy from now on."));
                texts.push(copy);
            }
            Some(Err(FileError::Absent)) => {
                news.push(format!("The user cannot open {given}: it does not exist."));
                texts.push(given);
            }
            Some(Err(FileError::Wrong(why) | FileError::Unknown(why))) => {
                news.push(format!("The user cannot open {given}: {why}."));
                texts.push(given);
            }
        }
    }
    Ok(Output { texts, follow_up: (!news.is_empty()).then(|| news.join("\n")), ..Output::default() })
}

/// Returns the copy's path in the session.
async fn promote(session: &dyn SessionFiles, path: &str) -> Result<String, FileError> {
    let refuse = |why: &str| Err(FileError::Wrong(why.into()));
    let name = path.rsplit('/').next().unwrap_or(path);
    let (stem, extension) = name.rfind('.').filter(|dot| *dot > 0).map_or((name, ""), |dot| name.split_at(dot));
    if name.contains(|c: char| c.is_control() || c == '\\' || c == ':') {
        return refuse("its name holds a character that their computer forbids");
    } else if RUNNABLE.iter().any(|runnable| extension.trim_start_matches('.').eq_ignore_ascii_case(runnable)) {
        return refuse("files of that type can be run, so they are not copied");
    }
    for clashes in 0..10_000 {
        let copy = if clashes == 0 {
            format!("mnt/outputs/{name}")
        } else {
            format!("mnt/outputs/{stem}-{clashes}{extension}")
        };
        return match session.copy_file(path, &copy, MAX_COPY_BYTES).await {
            Ok(()) => Ok(copy),
            Err(CopyError::TargetExists) => continue,
            Err(CopyError::IsLink) => refuse("it is a link"),
            Err(CopyError::NotRegular) => refuse("it is not a regular file"),
            Err(CopyError::TooLarge) => refuse("it is larger than 2 GiB"),
            Err(CopyError::Other(error)) => Err(error),
        };
    }
    refuse("outputs holds too many files of that name")
}
