//! The rules of `check` and `lint-skill`. Their pages in `docs/rules` are generated from this table.

use crate::tier::Lane;
use crate::views::lint::Severity;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Error,
    /// An error of `check`, and a warning of `lint-skill`.
    Breaks,
    Warn,
    Info,
}

pub struct Rule {
    pub id: &'static str,
    pub level: Level,
    /// The only lane on which it matters.
    pub lane: Option<Lane>,
    pub certainty: &'static str,
    pub why: &'static str,
    pub fix: &'static str,
}

impl Rule {
    pub fn named(id: &str) -> Option<&'static Self> {
        ALL.iter().find(|rule| rule.id == id).copied()
    }

    /// As `lint-skill` gives it.
    pub fn severity(&self) -> Severity {
        match self.level {
            Level::Error => Severity::Error,
            Level::Breaks | Level::Warn => Severity::Warn,
            Level::Info => Severity::Info,
        }
    }
}

const FILES: &str = "Sure. It follows from the files alone.";
const AGENT: &str = "Sure of the agent, which was seen to behave so. Cowork runs that agent.";
const RAN: &str = "It happened in the sandbox. A user's own computer may have other programs.";
const TOOLCHAIN: &str =
    "As sure as our [list of Cowork's programs](../reference/toolchain.md#how-close-it-is), which is second-hand.";
const REPORTS: &str =
    "It rests on users' reports of an upload or a sync that was refused, and the rule may have changed since.";
const DESKTOP: &str = "It rests on second-hand facts about Claude Desktop.";
const CLOUD: &str = "It rests on [a few observations](../reference/cloud.md#how-sure-each-fact-is) of Cowork's cloud.";
const TEXT: &str = "It is read from the text, so an example can be taken for an instruction.";

macro_rules! rules {
    ($($name:ident = $id:literal, $level:ident $(on $lane:ident)?, $certainty:ident, $why:literal, $fix:literal;)*) => {
        $(pub static $name: Rule = Rule {
            id: $id,
            level: Level::$level,
            lane: [$(Some(Lane::$lane),)? None][0],
            certainty: $certainty,
            why: $why,
            fix: $fix,
        };)*
        pub static ALL: &[&Rule] = &[$(&$name),*];
    };
}

rules! {
    NO_SKILL = "no-skill", Error, FILES, "The path holds nothing to check.", "Name a skill, a plugin or a marketplace: its folder, or its .zip, .plugin or .skill file.";
    UNREADABLE = "unreadable", Error, AGENT, "A file cannot be read as UTF-8, so the agent makes nothing of it.", "Save the file as UTF-8.";
    NOT_CHECKED = "not-checked", Info, FILES, "Something could not be established here. That is neither a fault nor a pass.", "Test it with a scenario, or in Cowork itself.";

    MANIFEST_INVALID = "manifest-invalid", Error, AGENT, "The agent loads nothing of a plugin whose plugin.json is not valid.", "Mend plugin.json.";
    MANIFEST_MISSING = "manifest-missing", Breaks, REPORTS, "Cowork installs only a plugin that has a manifest, or whose marketplace entry has `\"strict\": false`.", "Add .claude-plugin/plugin.json, with a `name`.";
    MANIFEST_DESCRIPTION_URL = "manifest-description-url", Warn, REPORTS, "Cowork refuses a manifest whose description holds a URL.", "Move the URL to `homepage`.";
    MARKETPLACE_INVALID = "marketplace-invalid", Error, AGENT, "A marketplace, or one of its entries, cannot be installed.", "Mend marketplace.json.";
    BIN_FOLDER = "plugin-bin-folder", Breaks, REPORTS, "Cowork refuses a plugin that has a bin/ folder at its top.", "Move the programs to scripts/, and call them by their paths.";
    NESTED_ARCHIVE = "plugin-nested-archive", Breaks, REPORTS, "Cowork refuses a plugin that holds a zip file.", "Remove the file, or publish it as a release's download.";
    SKILL_NOT_OFFERED = "skill-not-offered", Breaks, AGENT, "The agent looks for skills, commands and agents only in certain places.", "Move it to skills/<name>/SKILL.md, or list its folder under `skills` in plugin.json.";
    SKILL_NAME_INVALID = "skill-name-invalid", Breaks, REPORTS, "A skill whose name holds a colon or a slash does not register in Cowork.", "Name it as its folder is named, in lower-case letters, digits and hyphens.";
    SKILL_NAME_REFUSED = "skill-name-refused", Warn, REPORTS, "An upload takes a name of up to 64 lower-case letters, digits and hyphens, without `claude` or `anthropic`.", "Rename the skill.";
    FRONTMATTER_UNREAD = "frontmatter-unread", Breaks, AGENT, "The agent reads front matter only between two `---` lines at the very start of a file, and drops what does not parse.", "Start the file with `---`, the fields in YAML, and `---`.";
    FRONTMATTER_INVALID = "frontmatter-invalid", Warn, REPORTS, "The agent forgives this front matter, but it is not YAML, and an upload is refused for that.", "Put a value that holds `: ` or starts with a bracket in quotes.";
    FRONTMATTER_KEY_UNKNOWN = "frontmatter-key-unknown", Warn, REPORTS, "The agent passes over a misspelt key. The upload of a single skill takes only `name`, `description`, `license`, `allowed-tools`, `compatibility` and `metadata`.", "Move it under `metadata`.";
    DESCRIPTION_MISSING = "description-missing", Breaks, AGENT, "The model chooses a skill or an agent by its description, and an upload needs one.", "Add `description:` to the front matter, and say when to use it.";
    DESCRIPTION_TOO_LONG = "description-too-long", Breaks, REPORTS, "Cowork refuses a skill whose description has more than 1,024 characters.", "Move the details into the body.";
    DESCRIPTION_ANGLE_BRACKETS = "description-angle-brackets", Warn, REPORTS, "Cowork refuses `<` and `>` in a skill's description.", "Use words or square brackets.";
    PLUGIN_NOT_LOADED = "plugin-not-loaded", Error, AGENT, "The agent itself reports that it cannot load the plugin, or a part of it.", "Mend what the agent names.";
    PART_NOT_LOADED = "part-not-loaded", Error, AGENT, "The agent started with the plugin, and does not offer this skill, command or agent.", "Check the file's place, its name and its front matter.";

    TOOL_UNKNOWN = "tool-unknown", Breaks, AGENT, "A list or a text names a tool that does not exist, so the model does not get the tool that was meant.", "Correct the name. Names are case-sensitive.";
    TOOL_NOT_OFFERED = "tool-not-offered", Info, DESKTOP, "An agent lists a tool of Claude Code's that Cowork does not offer.", "Make sure that the agent can do without it.";
    SUBAGENT_NOT_FOUND = "subagent-type-not-found-in-plugin", Breaks, TEXT, "The text tells the model to use an agent that the plugin does not define.", "Correct the name, or add agents/<name>.md.";
    SUBAGENT_UNRESOLVABLE = "subagent-type-unresolvable", Info, TEXT, "The text names an agent of another plugin, which may not be installed.", "Say what to do without that agent.";
    SUBAGENT_UNKNOWN = "subagent-type-unknown", Info, TEXT, "The text names an agent that is neither the plugin's nor built in.", "Write the type as <plugin>:<agent>.";
    SKILL_MISSING = "skill-missing", Breaks, TEXT, "The text names a skill or a command of this plugin that does not exist.", "Correct the name.";

    HOOKS_JSON_INVALID = "hooks-json-invalid", Breaks, AGENT, "The agent loads no hook from a file that is not plain JSON. A byte-order mark is enough to stop it.", "Mend the JSON, and save it as UTF-8 with no byte-order mark.";
    HOOKS_JSON_MISPLACED = "hooks-json-misplaced", Breaks, AGENT, "The agent does not look for hooks in this place.", "Move it to hooks/hooks.json in the plugin.";
    HOOK_EVENT_UNKNOWN = "hook-event-unknown", Error, AGENT, "A hook on an event that does not exist never fires.", "Correct the event's name, or remove it.";
    HOOK_ENTRY_INVALID = "hook-entry-invalid", Breaks, AGENT, "The agent does not run a hook whose entry has the wrong shape.", "Write {\"matcher\": …, \"hooks\": [{\"type\": \"command\", \"command\": …}]} in the event's list.";
    HOOK_FIELD_UNKNOWN = "hook-field-unknown", Breaks, REPORTS, "Cowork refuses a plugin whose hook has a field that it does not know.", "Remove the field. Give another tool a hooks file of its own.";
    HOOK_MATCHER_IDLE = "hook-matcher-idle", Breaks, AGENT, "The matcher fits no tool or occasion, so the hook never fires for it.", "Correct the matcher. It is case-sensitive.";
    HOOK_FAILED = "hook-failed", Error, RAN, "On a plausible event the hook crashed, did not end, or gave a reply that the agent rejects.", "Mend the hook. It must exit with 0, or with 2 to block.";
    HOOK_HOST_SIDE_WRITE = "hook-host-side-write", Warn on Local, DESKTOP, "A hook runs on the user's computer, so its variables and its files in /tmp never reach the shell.", "Do that in the skill's own commands.";
    HOOK_SHELL_NAME = "hook-shell-name", Warn on Local, DESKTOP, "In a local session the shell is the tool `mcp__workspace__bash`, so a hook that compares `tool_name` with `Bash` misses it.", "Accept `mcp__workspace__bash` too.";
    HOOK_ROOT_UNQUOTED = "hook-root-unquoted", Info on Local, DESKTOP, "On a Mac a plugin lies under `Application Support`, and the shell splits that path at its space.", "Put the path in double quotes.";
    HOOK_NOT_IN_CLOUD = "hook-not-in-cloud", Breaks on Remote, CLOUD, "In the cloud a `SessionStart` hook does not fire for a new task.", "Have the skill, or a UserPromptSubmit hook, do that work.";
    SERVER_INVALID = "server-invalid", Breaks, AGENT, "The agent starts no MCP server from a file or an entry that is not valid.", "Give each server a `command`, or a `type` and a `url`, in valid JSON.";
    SERVER_FAILED = "server-failed", Error, RAN, "The plugin's own MCP server did not start, or did not list its tools.", "Mend the server, or the command that starts it.";

    SCRIPT_MISSING = "script-missing", Breaks, TEXT, "A text, a hook or a server names a script that the plugin does not have.", "Mend the path, or add the file.";
    FILE_MISSING = "file-missing", Breaks, TEXT, "A text names or links to a file that the plugin does not have. In Cowork a name's case counts.", "Mend the path, or add the file.";
    SCRIPT_UNTRACKED = "script-untracked", Warn, FILES, "git does not track the script, so it is neither published nor staged for a scenario.", "Run `git add` on it.";
    SCRIPT_FLAG_UNKNOWN = "script-flag-unknown", Breaks, TEXT, "A command passes a flag that its script does not take.", "Correct the flag, or add it to the script.";
    SCRIPT_SYNTAX = "script-syntax", Error, TOOLCHAIN, "Cowork's interpreter cannot parse the script. Its Python is 3.10 locally, and 3.11 in the cloud.", "Mend that line, with nothing newer than Python 3.10 or Node 22.";
    SCRIPT_IMPORT_MISSING = "script-import-missing", Breaks, TOOLCHAIN, "The script imports something that neither Cowork nor the plugin has, and that the skill does not install.", "Use a library that Cowork has, ship the module, or have the skill install it.";
    SCRIPT_NAME_UNDEFINED = "script-name-undefined", Breaks, FILES, "The script uses a name that it neither defines nor imports, and stops when it gets there.", "Import or define the name.";
    SCRIPT_LINE_ENDS = "script-line-ends", Breaks, FILES, "Linux takes a carriage return or a byte-order mark for part of a command.", "Save it with LF line ends and no byte-order mark, and add `* text eol=lf` to .gitattributes.";
    SCRIPT_NOT_EXECUTABLE = "script-not-executable", Breaks, FILES, "The script is started by its path alone, and may not be executed.", "Run `chmod +x` on it, or put its interpreter in front of it.";
    SCRIPT_INTERPRETER = "script-interpreter", Breaks, TOOLCHAIN, "The script is started by a program that Cowork lacks, or by the wrong one.", "Start it with python3, bash or node.";
    PROGRAM_MISSING = "program-missing", Warn, TOOLCHAIN, "A command calls a program that Cowork's sandbox lacks.", "Use a program that Cowork has, or say what to do without this one.";

    AUTHOR_PATH = "author-path", Breaks, TEXT, "A path of the author's computer exists for no user, and in no sandbox.", "Use ${CLAUDE_PLUGIN_ROOT}, or take the path as an argument.";
    HOST_REFUSED = "host-refused", Breaks, DESKTOP, "Cowork's shell reaches only the hosts on its list, unless an administrator adds more.", "Use a connector or the tool that fetches pages, or handle the failure.";
    HOST_REFUSED_GUARDED = "host-refused-guarded", Warn, DESKTOP, "The call fails in Cowork, whose shell reaches only the hosts on its list. The failure is caught.", "Make sure that the skill is still of use without that host.";
    PLUGIN_FOLDER_WRITE = "plugin-folder-write", Warn, DESKTOP, "In Cowork a plugin's own folder is read-only.", "Write to the outputs folder, or to a path that is given as an argument.";
    INLINE_COMMAND = "inline-command", Breaks, AGENT, "In Cowork the agent never runs an inline `!` command, and the model reads that it is disabled.", "Tell the model to run the command.";
    ARGUMENT_REPLACED = "argument-replaced", Warn, AGENT, "The agent puts a word of the user's arguments in the place of `$` and a number, in prices and in code too.", "Put a backslash before the $, or write the amount as 1.50 USD.";
    ARGUMENT_OFF_BY_ONE = "argument-off-by-one", Warn, AGENT, "The agent counts arguments from 0, so `$1` is the second.", "Start at $0, or name the arguments under `arguments:`.";
    BODY_OVER_CAP = "skill-body-over-reattach-cap", Warn, AGENT, "After a compaction the agent restores only about the first 19,000 bytes of a skill.", "Move the later sections to references/, and keep what must hold at the top.";
    BODY_NEAR_CAP = "skill-body-near-reattach-cap", Info, AGENT, "The skill is near the 19,000 bytes that the agent restores after a compaction.", "Put new material in references/.";
    REFERENCE_OVER_CAP = "skill-reference-over-read-cap", Warn, AGENT, "One `Read` returns only a part of a file of more than about 60,000 bytes.", "Split the file.";
    CORPUS_OVER_CEILING = "skill-corpus-over-evidence-ceiling", Warn, FILES, "`cowork critique` would read only a part of the skill.", "Move data out of references/.";
    CORPUS_NEAR_CEILING = "skill-corpus-near-evidence-ceiling", Info, FILES, "The skill is near the size that `cowork critique` reads.", "Move data out of references/.";

    ROOT_BARE = "plugin-root-in-vm-bash", Breaks, DESKTOP, "The agent fills in `${CLAUDE_PLUGIN_ROOT}` and `${CLAUDE_SKILL_DIR}` only with their braces. The shell has no such variables.", "Write it with braces.";
    ROOT_BRACED = "plugin-root-braced-in-vm-bash", Info, DESKTOP, "The plugin's root is a path of the user's computer. It works in the shell only because Cowork rewrites it in each command.", "Keep the path one whole word of the command.";
    ROOT_FORWARDED = "plugin-root-forwarded-from-vm-bash", Warn on Local, DESKTOP, "A script gets the shell's path of the plugin. If it hands that path on, a file tool refuses it.", "Give a file tool ${CLAUDE_PLUGIN_ROOT} itself, and no path that a script has printed.";
    ROOT_GUARDED = "plugin-root-guarded", Info, DESKTOP, "The command looks for the plugin if its root is missing.", "Try the fallback with `remote_plugins` in a scenario.";
    GUARD_MISMATCH = "guard-pattern-mismatch", Warn, DESKTOP, "The fallback searches for a folder that will not be there. An installed plugin's folder is named `plugin_<id>`.", "Search for a file of the plugin's, such as */skills/<name>/SKILL.md.";
    LOCAL_ONLY = "local-only", Breaks on Remote, CLOUD, "Cowork's cloud has no /sessions, no `present_files` and no `computer://` links.", "Take paths as arguments, and tell the model to hand the file over without naming a tool.";
    CLOUD_ONLY = "cloud-only", Breaks on Local, DESKTOP, "A local session has no /mnt/user-data, /mnt/skills or /home/claude.", "Say \"the outputs folder\" or \"the uploaded file\", and give a script its paths as arguments.";
    SESSIONS_PATH = "sessions-path-to-file-tool", Warn on Local, TEXT, "In a local session the file tools refuse the shell's /sessions paths.", "Tell the model to use the outputs folder, and name no path.";
    SESSIONS_FIND = "sessions-find-into-file-read", Warn on Local, TEXT, "A path that the shell finds under /sessions is refused by the file tools.", "Read the file with the shell, or name it from ${CLAUDE_PLUGIN_ROOT}.";
    UNCLOSED_IGNORE = "unclosed-ignore-fence", Warn, FILES, "An `ignore-start` has no `ignore-end`, so it hides the rest of the file.", "Add the `ignore-end`.";
    WRITE_BACK_LOST = "artifact-write-back-lost", Warn, DESKTOP, "A page sends what the user enters to its own origin, where in Cowork nothing listens. It then claims success, or falls back to a download.", "Show the data, so that the user can paste it into the conversation.";
    WRITE_BACK_SUSPECT = "artifact-write-back-suspect", Info, DESKTOP, "A page writes to its own origin, and may handle the failure.", "Make sure that the page says so when the write fails.";
}
