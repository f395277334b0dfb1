//! What reading a script shows. `check` has Python's own parser read the scripts of that language.

use super::commands::{Fetch, fetches, network, with_variables};
use crate::package::{Call, Found, Language, Package, Script, folder_of, join, line_at, name_of};
use crate::shell;
use cowork_plan::source_tree::git_files;
use cowork_types::allowlist::Allowlist;
use cowork_types::pattern;
use cowork_types::settings::Settings;
use cowork_types::skill_rules::*;
use cowork_types::tier::Lane;
use cowork_types::toolchain::INVENTORY;
use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::PermissionsExt;

const BUILTINS: &str = ". : [ alias bg break builtin case cd command continue coproc declare disown esac eval exit export fg for getopts \
    hash in jobs let local mapfile popd pushd read readarray readonly return select set shift shopt source trap type typeset ulimit \
    umask unset wait";

/// Without comments and Python's docstrings.
pub fn code_lines(script: &Script) -> impl Iterator<Item = (usize, &str)> {
    let mut is_in_text = false;
    (1..).zip(script.text.lines()).filter_map(move |(number, line)| {
        let (was_in_text, quotes) = (is_in_text, line.matches("\"\"\"").count() + line.matches(&"'".repeat(3)).count());
        is_in_text ^= script.language == Language::Python && quotes % 2 == 1;
        let is_prose = was_in_text || quotes > 0 || pattern!(r"^\s*(#|//|/?\*)").is_match(line);
        (!is_prose).then(|| (number, line.split("  # ").next().unwrap_or(line)))
    })
}

/// Whether one of its texts says how to get this program, or asks whether it is there.
pub fn provides_for(package: &Package, script: &Script, program: &str) -> bool {
    let is_about_it =
        |line: &str| line.contains(program) && pattern!(r"install|command -v|which|\btype |\bhash ").is_match(line);
    let pages = package.pages.iter().filter(|page| page.skill_dir.as_deref() == package.skill_of(&script.path));
    let scripts = package.scripts.iter().filter(|other| folder_of(&other.path) == folder_of(&script.path));
    pages
        .map(|page| &page.text)
        .chain(scripts.map(|other| &other.text))
        .chain([&script.text])
        .flat_map(|text| text.lines())
        .any(is_about_it)
}

fn is_absent(program: &str) -> bool {
    Lane::ALL.iter().all(|lane| !INVENTORY.has_program(*lane, program))
        && !BUILTINS.split_whitespace().any(|it| it == program)
}

pub fn examine(package: &Package, allowlist: &Allowlist, settings: &Settings, found: &mut Found) {
    let tracked =
        std::cell::LazyCell::new(|| git_files(&package.root, settings).ok().flatten().filter(|git| !git.is_empty()));
    for script in &package.scripts {
        let calls = Vec::from_iter(package.calls.iter().filter(|call| call.script == script.path));
        let real = || {
            package.root.join(&script.path).canonicalize().ok()
                == package.root.canonicalize().ok().map(|it| it.join(&script.path))
        };
        if tracked.as_ref().is_some_and(|git| !git.covers(script.path.as_ref())) && real() {
            found.add(&SCRIPT_UNTRACKED, &script.path, 0, "git does not track it, so it is not published");
        }
        start(package, script, &calls, found);
        let flags = match script.language {
            Language::Shell => of_shell(package, script, allowlist, found),
            Language::Node => of_node(package, script, allowlist, found),
            Language::Python => continue,
            Language::Other => {
                found.add(&NOT_CHECKED, &script.path, 0, "only scripts in Python, JavaScript and shell are parsed");
                continue;
            }
        };
        match flags {
            Some(flags) => unknown_flags(script, &calls, &flags, false, found),
            None => unread_flags(script, &calls, found),
        }
    }
}

/// For a script that does not list its flags.
pub fn unread_flags(script: &Script, calls: &[&Call], found: &mut Found) {
    let given =
        calls.iter().flat_map(|call| &call.arguments).filter_map(|word| pattern!(r"^--[A-Za-z][\w-]*").find(word));
    let unseen = BTreeSet::from_iter(
        given.map(|it| it.as_str()).filter(|flag| *flag != "--help" && !script.text.contains(flag)),
    );
    if !unseen.is_empty() {
        found.add(
            &NOT_CHECKED,
            &script.path,
            0,
            format!("its text does not show whether it takes {}", cowork_types::text::listing(unseen)),
        );
    }
}

pub fn unknown_flags(script: &Script, calls: &[&Call], flags: &BTreeSet<String>, abbreviates: bool, found: &mut Found) {
    let mut seen = HashSet::new();
    for call in calls {
        let words = call.arguments.iter().take_while(|word| *word != "--");
        let given = words.filter_map(|word| pattern!(r"^\[?(--[A-Za-z][\w-]*|-[A-Za-z])(?:[=\]].*)?$").captures(word));
        let is_taken = |flag: &str| {
            flags.contains(flag)
                || ["-h", "--help"].contains(&flag)
                || abbreviates && flag.len() > 2 && flags.iter().any(|it| it.starts_with(flag))
        };
        for flag in given
            .map(|found| found.extract::<1>().1[0])
            .filter(|flag| !is_taken(flag) && seen.insert((&call.file, *flag)))
        {
            let why = format!("{} does not take the flag {flag}", name_of(&script.path));
            let near = cowork_types::text::nearest(flag, flags.iter().map(String::as_str));
            let own = || format!("It takes: {}.", cowork_types::text::listing(flags));
            found.add(&SCRIPT_FLAG_UNKNOWN, &call.file, call.line, why).fix =
                near.map_or_else(own, |near| format!("Did you mean {near}?"));
        }
    }
}

/// Its interpreter, its line ends and its mode.
fn start(package: &Package, script: &Script, calls: &[&Call], found: &mut Found) {
    let (Script { path, text, language, .. }, direct) = (script, calls.iter().find(|call| call.launcher.is_none()));
    let first = text.split('\n').next().unwrap_or_default();
    if (*language == Language::Shell && text.contains("\r\n"))
        || (direct.is_some() && first.starts_with("#!") && first.ends_with('\r'))
    {
        found.add(
            &SCRIPT_LINE_ENDS,
            path,
            line_at(text, text.find('\r').unwrap_or_default()),
            "it has Windows line ends (CRLF), so it does not run on Linux",
        );
    } else if first.starts_with("\u{feff}#!") && direct.is_some() {
        found.add(&SCRIPT_LINE_ENDS, path, 1, "it starts with a byte-order mark, which hides its #! line");
    }
    if let Some(call) = direct {
        if package.root.join(path).metadata().is_ok_and(|file| file.permissions().mode() & 0o111 == 0) {
            found.add(
                &SCRIPT_NOT_EXECUTABLE,
                &call.file,
                call.line,
                format!("{path} is started by its path, and is not executable"),
            );
        } else if script.shebang().is_none() && matches!(language, Language::Python | Language::Node) {
            found.add(&SCRIPT_INTERPRETER, path, 1, "it is started by its path, and has no #! line").fix =
                "Add one, such as #!/usr/bin/env python3.".into();
        }
    }
    let by_launcher =
        calls.iter().filter_map(|call| Some((call.launcher.as_deref()?, &call.file, call.line, call.is_on_host)));
    let by_shebang =
        script.shebang().filter(|_| direct.is_some() || calls.is_empty()).map(|it| (it, path, 1, script.is_on_host));
    let mut seen = HashSet::new();
    for (written, file, line, is_on_host) in by_launcher.chain(by_shebang).filter(|(written, ..)| seen.insert(*written))
    {
        let program = name_of(written);
        let is_elsewhere = written.starts_with('/') && !["/bin", "/usr/bin"].contains(&folder_of(written));
        let bashism = || {
            pattern!(r"(?m)^[^#\n]*(\[\[ |\bpipefail|<<<|\w=\(|\bBASH_SOURCE)|^\s*(source|function|declare) ")
                .find(text)
        };
        let expected = match program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') {
            "python" => Some(Language::Python),
            "bash" | "sh" => Some(Language::Shell),
            "node" => Some(Language::Node),
            _ => None,
        };
        if expected.is_some_and(|it| it != *language) && *language != Language::Other {
            found.add(
                &SCRIPT_INTERPRETER,
                file,
                line,
                format!("{program} is the wrong interpreter for {}", name_of(path)),
            );
        } else if let Some(used) = (program == "sh" && !text.contains("exec bash")).then(bashism).flatten() {
            let why = format!(
                "it is run by sh, which on Linux is not bash, and line {} of {} needs bash",
                line_at(text, used.end()),
                name_of(path)
            );
            found.add(&SCRIPT_INTERPRETER, file, line, why).fix = "Run it with bash.".into();
        } else if !is_on_host && (is_elsewhere || is_absent(program)) {
            let is_sure = !provides_for(package, script, program)
                && (direct.is_some() || file != path || expected.is_none() && *language == Language::Shell);
            if is_sure || file != path {
                let rule = if is_sure { &SCRIPT_INTERPRETER } else { &PROGRAM_MISSING };
                let (why, shown) = (
                    format!("a script is started by {written}, which Cowork's sandbox does not have"),
                    package.shown(file),
                );
                if !found.all.iter().any(|said| said.message == why && said.file == shown) {
                    found.add(rule, file, line, why);
                }
            }
        }
    }
}

pub fn missing_program(package: &Package, script: &Script, line: usize, program: &str, found: &mut Found) {
    // Whether Cowork has a compiler is not known.
    let is_a_name =
        pattern!(r"^[a-z][a-z0-9.+-]*$").is_match(program) && !["cc", "gcc", "g++", "make"].contains(&program);
    if is_a_name && !script.is_on_host && is_absent(program) && !provides_for(package, script, program) {
        found.add(
            &PROGRAM_MISSING,
            &script.path,
            line,
            format!("it calls {program}, which Cowork's sandbox does not have"),
        );
    }
}

/// Returns its flags, unless it hands its arguments on.
fn of_shell(package: &Package, script: &Script, allowlist: &Allowlist, found: &mut Found) -> Option<BTreeSet<String>> {
    let (commands, path) = (with_variables(shell::commands(&script.text, 1).iter()), &script.path);
    let is_beside_it = |word: &&String| {
        pattern!(r"^\$\( ?(cd|dirname|realpath|readlink)\b.*(\$0|BASH_SOURCE)|^\$\{(0%/|CLAUDE_PLUGIN_ROOT)")
            .is_match(word)
    };
    let write = commands.iter().filter(|it| !it.is_guarded).find(|it| it.targets().iter().any(is_beside_it));
    write.iter().for_each(|it| {
        _ = found.add(
            &PLUGIN_FOLDER_WRITE,
            path,
            it.line,
            "it writes beside itself, and the plugin's folder is read-only",
        )
    });
    for command in commands.iter().filter(|it| !it.is_guarded && crate::package::is_launcher(it.program())) {
        let Some((_, word)) = crate::package::started_by(command).filter(|(_, word)| is_beside_it(&word)) else {
            continue;
        };
        let Some((start, rest)) =
            word.rsplit_once(")/").filter(|(start, rest)| !start.contains("..") && !rest.contains('$'))
        else {
            continue;
        };
        if start.matches("dirname").count() == 1 && !package.files.contains(&join(folder_of(path), rest)) {
            found.add(&SCRIPT_MISSING, path, command.line, format!("{rest} is not beside this script"));
        }
    }
    if !script.is_on_host {
        network(path, fetches(&commands), allowlist, found);
    }
    let (mut seen, has_library) = (HashSet::new(), commands.iter().any(|it| [".", "source"].contains(&it.program())));
    for command in commands
        .iter()
        .filter(|it| !it.is_guarded && !has_library && it.words.first().is_some_and(|it| !it.contains('/')))
    {
        let program = command.program();
        let is_function = || {
            [format!("{program}()"), format!("{program} ()"), format!("function {program}")]
                .iter()
                .any(|it| script.text.contains(it))
        };
        if seen.insert(program) && !is_function() {
            missing_program(package, script, command.line, program, found);
        }
    }
    let code = Vec::from_iter(code_lines(script).map(|(_, line)| line)).join("\n");
    let tests = pattern!(r#"(?m)(?:^|\bin|;;)\s*\(?(["']?-[\w"'|=* -]*)\)|=+ ["']?(--?[\w-]+)"#).captures_iter(&code);
    let flags = tests
        .flat_map(|it| pattern!(r"--?\w[\w-]*").find_iter(it.extract::<1>().1[0]).map(|it| it.as_str().to_owned()));
    let flags = BTreeSet::from_iter(flags);
    let hands_on = pattern!(r"getopt|\$\{?[@*]").is_match(&code)
        && (flags.is_empty() || !pattern!(r"(?i)unknown|unrecogni|unexpected").is_match(&code));
    (!hands_on).then_some(flags)
}

fn of_node(package: &Package, script: &Script, allowlist: &Allowlist, found: &mut Found) -> Option<BTreeSet<String>> {
    let (Script { path, text, .. }, mut tries, mut calls) = (script, Vec::new(), Vec::new());
    let is_in_a_page =
        pattern!(r"\b(window|document)\.").is_match(text) && !pattern!(r"require\(|process\.|^import ").is_match(text);
    let indent = |line: &str| line.len() - line.trim_start().len();
    let installed = std::cell::LazyCell::new(|| crate::installs::of(package, script));
    for (number, line) in code_lines(script).filter(|(_, line)| !is_in_a_page && !line.trim().is_empty()) {
        tries.retain(|depth| *depth < indent(line));
        tries.extend(pattern!(r"\btry\s*\{").is_match(line).then(|| indent(line)));
        let imports = pattern!(
            r#"\brequire\(["']([^"']+)["']\)|^(?:import|export|\}).*\bfrom ["']([^"']+)["']|^import ["']([^"']+)["']"#
        );
        for name in imports.captures_iter(line).map(|found| found.extract::<1>().1[0]).filter(|_| tries.is_empty()) {
            let top = Vec::from_iter(name.split('/').take(if name.starts_with('@') { 2 } else { 1 })).join("/");
            let is_there = match name.starts_with('.') {
                true => ["", ".js", ".cjs", ".json", ".ts", "/index.js"]
                    .iter()
                    .any(|end| package.files.contains(&join(folder_of(path), &format!("{name}{end}")))),
                false => {
                    let is_shipped = std::path::Path::new(path)
                        .ancestors()
                        .any(|dir| package.root.join(dir).join("node_modules").join(&top).is_dir());
                    script.is_on_host
                        || is_shipped
                        || is_nodes_own(&top)
                        || INVENTORY.node_packages().any(|it| *it == top)
                        || installed.contains(&top)
                }
            };
            if !is_there {
                found.add(
                    &SCRIPT_IMPORT_MISSING,
                    path,
                    number,
                    format!("it imports {name}, which neither Cowork nor the plugin has"),
                );
            }
        }
        let url = pattern!(r#"\b(?:fetch|get|post|request)\(\s*["'`](https?://[^"'`$]+)"#).captures(line);
        let is_guarded = !tries.is_empty()
            || text.contains(".catch(")
            || text.contains("on('error'")
            || text.contains("on(\"error\"");
        calls.extend(url.map(|url| Fetch { line: number, url: url[1].into(), is_guarded }));
        if pattern!(r"\b(writeFile|appendFile|mkdir)(Sync)?\([^,]*\b__dirname").is_match(line) && tries.is_empty() {
            found.add(
                &PLUGIN_FOLDER_WRITE,
                path,
                number,
                "it writes beside itself, and the plugin's folder is read-only",
            );
        }
    }
    if !script.is_on_host {
        network(path, calls, allowlist, found);
    }
    let code = Vec::from_iter(code_lines(script).map(|(_, line)| line)).join("\n");
    let flags = pattern!(r#"["'`](--?[A-Za-z][\w-]*)=?["'`]"#).captures_iter(&code).map(|found| found[1].to_owned());
    let flags = BTreeSet::from_iter(flags);
    // A library or a loop may take flags that the text does not spell out.
    let is_open =
        pattern!(r#"parseArgs|minimist|yargs|commander|["'`]--["'`]|--\$\{|/\^--|["']\.\.?/"#).is_match(&code);
    (!is_open && (!flags.is_empty() || !code.contains("argv"))).then_some(flags)
}

fn is_nodes_own(name: &str) -> bool {
    const MODULES: &str = "assert async_hooks buffer child_process cluster console constants crypto dgram diagnostics_channel dns domain \
        events fs http http2 https inspector module net os path perf_hooks process punycode querystring readline repl stream \
        string_decoder sys timers tls trace_events tty url util v8 vm wasi worker_threads zlib";
    name.starts_with("node:") || MODULES.split_whitespace().any(|module| module == name)
}
