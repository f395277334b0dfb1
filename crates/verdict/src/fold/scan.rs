//! The scan of a live run for host paths, deletes and a skill's search for its own folder.

use super::deletes;
use super::event_log::EventLog;
use cowork_types::cloud::{CLOUD, CLOUD_LINE};
use cowork_types::evidence::observation::{DeleteWatch, ScanRules};
use cowork_types::evidence::records::{MountDelete, Scan};
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::text::cut;
use std::path::Path;

fn guessed_deletes(log: &EventLog, rules: &ScanRules, vanished_outputs: Vec<String>) -> Vec<MountDelete> {
    let in_mounts = |command| {
        let mounts = rules.guarded_roots.iter().map(String::as_str);
        mounts.filter_map(move |mount| Some((mount, deletes::find(command, mount, &rules.safe_prefixes)?)))
    };
    let removed =
        vanished_outputs.into_iter().map(|path| ("outputs", format!("[fs-diff] output file removed post-run: {path}")));
    let found = log.all_calls().filter_map(|call| call.shell_command()).flat_map(in_mounts).chain(removed);
    found.map(|(mount, command)| MountDelete { mount: mount.into(), command }).collect()
}

pub fn derive(log: &EventLog, rules: &ScanRules, watch: Option<&DeleteWatch>, vanished_outputs: Vec<String>) -> Scan {
    let commands = || log.all_calls().filter_map(|call| call.shell_command());
    let seen = watch.iter().flat_map(|watch| &watch.attempts).filter_map(|(position, attempt)| {
        let mount = rules.guarded_roots.get(*position)?;
        Some(MountDelete { mount: mount.clone(), command: format!("{mount}/{attempt}") })
    });
    let (mut mount_deletes, is_enforced) = (Vec::from_iter(seen), watch.is_some_and(|watch| watch.gap.is_none()));
    if !is_enforced {
        mount_deletes.extend(guessed_deletes(log, rules, vanished_outputs));
    }

    let said = log
        .utterances
        .iter()
        .map(|said| &said.text)
        .chain(&log.injected)
        .chain(log.results.iter().map(|result| &result.text));
    let is_cloud = log.system_events(CLOUD_LINE).next().is_some();
    let host_path = said
        .map(String::as_str)
        .chain(log.system.iter().filter_map(|(_, event)| event.text("content")))
        .find_map(|text| host_path(text, is_cloud));
    Scan {
        outputs_deletes: mount_deletes
            .iter()
            .filter(|delete| delete.mount == "outputs")
            .map(|delete| delete.command.clone())
            .collect(),
        mount_deletes,
        deletes_allowed_in: super::unless_empty(rules.deletes_allowed_in.clone()),
        deletes_enforced: Some(is_enforced),
        host_path_leaked: host_path.is_some(),
        host_path,
        self_heal_ran: commands().any(|command| {
            pattern!(r#"/sessions/[^\s"']*/mnt/\.local-plugins|/root/\.claude/plugins"#).is_match(command)
        }),
    }
}

fn host_path(text: &str, is_cloud: bool) -> Option<String> {
    let host_path = pattern!(
        r#"(?:^|[\s"'(=:]|file://[^/\s]*)(/(?:Users|opt/cowork|home|root|private/var|var/folders|Volumes)/[^\s"')]*)"#
    );
    let is_hosts = |path: &String| !is_cloud || !(CLOUD.owns(path) || Path::new(path).starts_with(&CLOUD.home));
    let find = |text: &str| host_path.captures_iter(text).map(|found| cut(&found[1], 160).to_owned()).find(is_hosts);
    let decoded = || percent_encoding::percent_decode_str(text).decode_utf8_lossy().replace('\\', "/");
    find(text).or_else(|| text.contains(['%', '\\']).then(decoded).and_then(|text| find(&text)))
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn a_host_path_needs_a_boundary_before_it() {
        for text in ["/Users/a", "see (/home/a)", "file://box/root/x", "p=%2FUsers%2Fa", r"C:\Users\a"] {
            assert!(host_path(text, false).is_some(), "{text}");
        }
        for text in ["https://a.test/home/", "`/Users/a`", "/users/a", "/sessions/s/root/x"] {
            assert_eq!(host_path(text, false), None, "{text}");
        }
        assert_eq!(host_path("/home/claude/a /root/b /home/ada/c", true).as_deref(), Some("/home/ada/c"));
    }
}
