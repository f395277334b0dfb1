//! The agent spells `${CLAUDE_PLUGIN_ROOT}` as a path of the host's. Cowork's host-loop shell turns that into the mount.

use crate::Plan;
use crate::launch::places::Places;
use cowork_types::pattern;
use regex::Regex;

#[derive(Default)]
pub struct ShellPaths {
    /// Matches any host path. Its n-th group stands for the n-th of `mounts`.
    finder: Option<Regex>,
    mounts: Vec<String>,
}

/// Matches the ways in which a command may write `path`.
fn spellings(path: &str) -> String {
    let segment = |name: &str| {
        let plain = regex::escape(name);
        match name.contains(' ') {
            true => format!(r#"(?:{plain}|{}|"{plain}"|'{plain}')"#, plain.replace(' ', r"\\ ")),
            false => plain,
        }
    };
    let (lead, path) = match path.strip_prefix("/private").unwrap_or(path) {
        short if short.starts_with("/var/") => ("(?:/private)?", short),
        _ => ("", path),
    };
    lead.to_owned() + &Vec::from_iter(path.split('/').map(segment)).join("/")
}

impl ShellPaths {
    pub fn of(plan: &Plan, places: &Places) -> Self {
        let plugins = plan.mounts.iter().filter(|mount| mount.kind.is_plugin()).map(|mount| places.of(&mount.at));
        let rewrites = plan.is_host_loop() && plan.behaviour.shell_rewrites_plugin_paths;
        let roots = plugins.chain([places.own_skills()]).filter(|_| rewrites);
        Self::new(roots.map(|root| (places.for_shell(&root), root)).collect())
    }

    /// Each pair is a mount and its host path. Cowork leaves out a mount whose name would need quotes.
    fn new(mut pairs: Vec<(String, String)>) -> Self {
        pairs.retain(|(mount, _)| pattern!("^[A-Za-z0-9._/-]+$").is_match(mount));
        pairs.sort_by_key(|(_, host)| std::cmp::Reverse(host.len()));
        let groups = Vec::from_iter(pairs.iter().map(|(_, host)| format!("({})", spellings(host))));
        let finder = Regex::new(&groups.join("|")).ok().filter(|_| !pairs.is_empty());
        Self { finder, mounts: pairs.into_iter().map(|(mount, _)| mount).collect() }
    }

    /// Only a path that starts a word, and ends where a word or a folder's name does.
    pub fn rewrite(&self, command: &str) -> String {
        let Some(finder) = &self.finder else { return command.to_owned() };
        let replace = |found: &regex::Captures| {
            let whole = found.get_match();
            let (before, after) = (&command[..whole.start()], &command[whole.end()..]);
            let continues_a_word = pattern!(r#"(?:[A-Za-z0-9_./\\})~-]|[^\s=;|&(<{]["'`])$"#).is_match(before);
            let ends_a_name = pattern!(r#"^(?:$|[\s/"'`;|&<>(){}\[\]])"#).is_match(after);
            let mount = found.iter().skip(1).position(|group| group.is_some()).map(|index| &self.mounts[index]);
            mount.filter(|_| ends_a_name && !continues_a_word).map_or(whole.as_str(), String::as_str).to_owned()
        };
        finder.replace_all(command, replace).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_path_is_rewritten_only_as_a_whole_word() {
        let pairs = [("/m/kit", "/var/My Runs/kit"), ("/m/kit-2", "/var/My Runs/kit-2"), ("/m/a b", "/h/a b")];
        let paths = ShellPaths::new(pairs.map(|(mount, host)| (mount.into(), host.into())).into());
        for (command, expected) in [
            ("bash /var/My Runs/kit/x.sh", "bash /m/kit/x.sh"),
            (r"cd /var/My\ Runs/kit; ls /private/var/'My Runs'/kit-2", "cd /m/kit; ls /m/kit-2"),
            (r#"R="/var/My Runs/kit" python3 '/var/My Runs/kit-2/a.py'"#, r#"R="/m/kit" python3 '/m/kit-2/a.py'"#),
            (r#"run --root=/var/"My Runs"/kit $(cat /var/My Runs/kit/v)"#, "run --root=/m/kit $(cat /m/kit/v)"),
        ] {
            assert_eq!(paths.rewrite(command), expected);
        }
        for kept in ["/var/My Runs/kit.bak", "/old/var/My Runs/kit", r#""$A"/var/My Runs/kit"#, "ls '/h/a b'"] {
            assert_eq!(paths.rewrite(kept), kept);
        }
    }
}
