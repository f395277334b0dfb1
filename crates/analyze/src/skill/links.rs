//! Files that a text, a hook or a server names, and that the package does not have.

use crate::package::{
    Anchor, Found, Mention, Package, Page, Setting, folder_of, is_launcher, is_script, join, name_of, started_by,
};
use cowork_types::pattern;
use cowork_types::skill_rules::*;
use cowork_types::views::check::PartKind;
use std::collections::HashSet;

fn report(package: &Package, file: &str, line: usize, mention: Mention, found: &mut Found) {
    let places = package.places(file, mention);
    let is_outside = places.iter().any(|place| place.starts_with("..") && package.root.join(place).exists());
    let why = if is_outside {
        "lies outside the plugin, so it is not installed with it"
    } else {
        "is not in the skill or its plugin"
    };
    let rule = if is_script(mention.path) { &SCRIPT_MISSING } else { &FILE_MISSING };
    let finding = found.add(rule, file, line, format!("{} {why}", mention.path));
    package
        .meant_by(file, mention)
        .into_iter()
        .for_each(|meant| finding.fix = format!("Did you mean {meant}? Or else add the file."));
}

pub fn of_entries(package: &Package, found: &mut Found) {
    for (file, command) in package.entry_commands() {
        let Some((_, word)) = started_by(&command).filter(|_| !command.is_guarded) else { continue };
        let Some(mention) = Mention::of(&word) else { continue };
        match package.resolve(file, mention) {
            None if mention.anchor == Anchor::Plugin && !package.root.join(mention.path).exists() => {
                report(package, file, command.line, mention, found)
            }
            Some(script)
                if mention.anchor == Anchor::Relative
                    && !package.entry_commands().any(|(_, it)| {
                        it.line == command.line
                            && it.words.iter().any(|it| ["cd", "--directory", "--cwd"].contains(&&**it))
                    }) =>
            {
                let why =
                    format!("{word} is not found, because a hook or a server does not start in the plugin's folder");
                found.add(&SCRIPT_MISSING, file, command.line, why).fix =
                    format!("Write \"${{CLAUDE_PLUGIN_ROOT}}/{script}\".");
            }
            _ => {}
        }
    }
}

/// Whether the line says that the file is a sample, is yet to be made, or may be absent.
fn is_hedged(before: &str, after: &str) -> bool {
    let hedge = pattern!(concat!(
        r"(?i)\b(e\.g|examples?:|for (example|instance)|such as|like|would|could|might|optional(ly)?|creat\w*|generat\w*|writ(e|es|ten|ing)|sav\w+|",
        r"outputs?|add|produc\w+|emit\w*|append\w*|bad|good|if|their|user's|project's|repo's|your|new)\b[^.;]*$|❌|✅|[├└│]|>\s*$|-o $",
    ));
    hedge.is_match(before)
        || pattern!(r"(?i)^\W*(if|when) (it |they )?(exists?|present|available|is there)|^\W*\(?optional")
            .is_match(after)
}

/// Whether a path that leads nowhere was meant to be one of the package's own.
fn is_meant(package: &Package, page: &Page, mention: Mention, is_started: bool) -> bool {
    let path = mention.path.trim_start_matches("./");
    let (first, base) = (path.split('/').next().unwrap_or_default(), page.skill_dir.as_deref().unwrap_or_default());
    let is_bare = !path.contains('/');
    let has_folder = !is_bare && !first.starts_with('.') && package.has_folder(&join(base, first));
    let is_misspelt = |file: &String| {
        let is_beside = [base, folder_of(&page.path)].contains(&folder_of(file));
        name_of(file) != name_of(path)
            && if is_bare { is_beside && name_of(file).eq_ignore_ascii_case(path) } else { has_folder }
    };
    match mention.anchor {
        Anchor::Unknown => false,
        _ if page.teaches || is_bare && !mention.is_anchored() => {
            package.meant_by(&page.path, mention).is_some_and(is_misspelt)
        }
        Anchor::Relative => {
            // A text that clones a repository may mean that one's folders.
            let is_usual = ["references", "reference"].contains(&first)
                || (first == "scripts" && is_started && page.kind != PartKind::Reference);
            let is_own_folder =
                has_folder && !["docs", "src", "tests", "test", "lib", "data", "config"].contains(&first);
            (is_usual && !pattern!(r"\bclone\b").is_match(&page.text))
                || is_own_folder
                || (first == ".." && path.ends_with(".md"))
        }
        _ => true,
    }
}

pub fn examine(package: &Package, page: &Page, found: &mut Found) {
    let (file, mut seen) = (&page.path, HashSet::new());
    let started = page.commands.iter().filter(|(_, it)| is_launcher(it.program())).filter_map(|(_, it)| started_by(it));
    let started = HashSet::<_>::from_iter(started.map(|(_, word)| word));
    let paths = pattern!(
        r"(?:^|[^\w./{}<>$~*\\@-])((?:(?:\$\{\w+\}|\$\w+|\{\w+\}|<[\w -]+>)/)?[\w.][\w./-]*\.[A-Za-z][A-Za-z0-9]{0,5})\b"
    );
    for (_, command) in page.commands.iter().filter(|(_, it)| it.words.get(1).is_some_and(|word| word == "-m")) {
        let module = started_by(command).map(|(_, path)| path).filter(|path| path.contains('/')).unwrap_or_default();
        let has = |path: &str| {
            package.places(file, Mention { anchor: Anchor::Relative, path }).iter().any(|it| package.has_folder(it))
        };
        let mention =
            Mention::of(&module).filter(|it| has(folder_of(it.path)) && !has(it.path.trim_end_matches(".py")));
        if let Some(mention) =
            mention.filter(|it| package.resolve(file, *it).is_none() && seen.insert(it.path.to_owned()))
        {
            report(package, file, command.line, mention, found);
        }
    }
    for (number, line, setting) in page.lines() {
        let without_code = pattern!(r"(^|[^\[])`[^`]*`").replace_all(line, "$1");
        let links = pattern!(r#"\]\(<?([^()\s#?<>]+)[^()]*\)"#)
            .captures_iter(&without_code)
            .filter(|_| setting == Setting::Prose);
        for link in links {
            let target = percent_encoding::percent_decode_str(&link[1]).decode_utf8_lossy();
            let is_a_file =
                pattern!(r"\.(md|py|sh|[cm]?js|ts|json|ya?ml|txt|csv|html|pdf|png|jpe?g|svg|docx|xlsx|pptx)$")
                    .is_match(&target);
            let Some(mention) = Mention::of(&target).filter(|it| is_a_file && it.anchor != Anchor::Unknown) else {
                continue;
            };
            let is_sample = page.teaches && !is_meant(package, page, mention, false)
                || pattern!(r"(?i)path/to|example\b.*\]\(|e\.g\.").is_match(line);
            if package.resolve(file, mention).is_none() && seen.insert(mention.path.to_owned()) && !is_sample {
                report(package, file, number, mention, found);
            }
        }
        for word in paths.captures_iter(line).filter_map(|found| found.get(1)) {
            let (before, after) = (&line[..word.start()], &line[word.end()..]);
            let is_link = before.ends_with("](") || pattern!(r"^`?\]\(|^[*{</]").is_match(after);
            let Some(mention) = Mention::of(word.as_str()).filter(|_| !is_link) else { continue };
            let is_started = started.contains(word.as_str());
            let is_sure = is_started && (mention.is_anchored() || setting == Setting::Shell) && !page.teaches;
            // Even a text with samples lists its own files in this way.
            let is_listed = setting == Setting::Prose
                && pattern!(r"^\s*[-*] \*\*`$").is_match(before)
                && package
                    .places(file, mention)
                    .iter()
                    .any(|it| it.contains('/') && package.has_folder(folder_of(it)) && mention.path.contains('/'));
            let is_read = setting != Setting::Code || mention.is_anchored();
            if is_read
                && package.resolve(file, mention).is_none()
                && (is_sure || !is_hedged(before, after))
                && (is_listed || is_meant(package, page, mention, is_started))
                && seen.insert(mention.path.to_owned())
            {
                report(package, file, number, mention, found);
            }
        }
    }
}
