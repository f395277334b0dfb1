//! The commands by task, each with an example: for `--help`, the man pages and the completions.

use crate::args::Cli;
use clap::Command;
use clap::CommandFactory;
use clap::builder::styling::Style;

const HEADING: Style = Style::new().bold().underline();
const LITERAL: Style = Style::new().bold();
/// An example begins with its command's name.
const TASKS: [(&str, &[&str]); 10] = [
    ("Start here", &["check my-plugin"]),
    (
        "Write tests",
        &[
            "init my-plugin",
            "scaffold --script cassettes/report.cassette.json",
            "fixture export report --out fixtures/report",
            "assertions --list",
        ],
    ),
    (
        "Run them",
        &[
            "run scenarios --changed main --html report.html",
            "watch scenarios",
            "skill my-plugin 'Make a report.'",
            "chat my-plugin",
            "probe-dispatch my-plugin 'Have the notes proofread.'",
        ],
    ),
    ("Measure a plugin", &["eval my-plugin --max-budget-usd 10", "regrade my-plugin"]),
    (
        "Record once, test with no token",
        &[
            "record scenarios/report.yaml",
            "rerun cassettes --accept",
            "replay cassettes --junit junit.xml",
            "verify-cassettes cassettes",
            "init-redact",
            "rehash cassettes",
        ],
    ),
    (
        "Check without running",
        &["lint scenarios", "lint-skill my-plugin", "analyze-skill my-plugin", "resolve-agent-types my-plugin"],
    ),
    (
        "Follow and answer a run",
        &[
            "status local_x7k2m9q4ab --follow",
            "gates local_x7k2m9q4ab --follow",
            "answer local_x7k2m9q4ab --gate 1 --choose Customers",
            "jobs",
            "cancel local_x7k2m9q4ab",
            "decide --question 'Which format?' --option PDF --option Word --answer format=PDF",
        ],
    ),
    (
        "See what happened",
        &[
            "report local_x7k2m9q4ab --html report.html",
            "trace local_x7k2m9q4ab",
            "inspect local_x7k2m9q4ab",
            "diff cassettes/report.cassette.json local_x7k2m9q4ab",
            "verify-run local_x7k2m9q4ab scenarios/report.yaml",
            "critique my-plugin --prompt 'Make a report.'",
            "stats --since 2026-08",
        ],
    ),
    (
        "Set up",
        &[
            "doctor",
            "boundary-check",
            "agent fetch",
            "toolchain fetch --lane local",
            "image build",
            "vm status",
            "list",
            "sync",
            "completions bash",
            "man --out man1",
        ],
    ),
    ("Keep house", &["daemon status", "prune --dry-run", "migrate-run-dir --write"]),
];

fn name(example: &str) -> &str {
    example.split(' ').next().unwrap_or(example)
}

pub fn grammar() -> Command {
    let examples = TASKS.iter().flat_map(|(_, examples)| *examples).enumerate();
    examples.fold(Cli::command(), |grammar, (order, example)| {
        let shown = format!("{HEADING}Example:{HEADING:#}\n  cowork {example}");
        grammar.mut_subcommand(name(example), |command| command.display_order(order).after_help(shown))
    })
}

/// clap lists commands under one heading only.
fn by_task(grammar: &Command) -> String {
    let row = |example: &&str| {
        let about = grammar.find_subcommand(name(example)).and_then(Command::get_about).cloned().unwrap_or_default();
        format!("  {LITERAL}{:<20}{LITERAL:#} {about}\n", name(example))
    };
    TASKS
        .map(|(task, examples)| {
            format!("{HEADING}{task}:{HEADING:#}\n{}\n", String::from_iter(examples.iter().map(row)))
        })
        .concat()
}

pub fn render(path: &[String], has_colour: bool) -> String {
    let grammar = grammar();
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{HEADING}Options:{HEADING:#}\n{{options}}\n\n\
        Start with `cowork init <your plugin>`. `cowork help <command>` gives its flags and an example.",
        by_task(&grammar)
    );
    let mut grammar = grammar.help_template(template);
    grammar.build();
    let command = path.iter().fold(&grammar, |command, word| command.find_subcommand(word).unwrap_or(command));
    let text = command.clone().render_help();
    if has_colour { text.ansi().to_string() } else { text.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_has_one_task_and_an_example_that_parses() {
        let examples: Vec<_> = TASKS.iter().flat_map(|(_, examples)| *examples).collect();
        let mut listed: Vec<_> = examples.iter().map(|example| name(example).to_owned()).collect();
        let mut all: Vec<_> = Cli::command().get_subcommands().map(|command| command.get_name().to_owned()).collect();
        listed.sort();
        all.sort();
        assert_eq!(listed, all);
        for example in examples {
            let words = cowork_types::pattern!("'[^']*'|[^ ]+").find_iter(example);
            let words: Vec<_> = words.map(|word| word.as_str().trim_matches('\'').into()).collect();
            assert_eq!(crate::args::parse(&words).err().map(|error| error.message), None, "{example}");
        }
    }
}
