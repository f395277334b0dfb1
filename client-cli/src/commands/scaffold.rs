//! `cowork scaffold`

use crate::Context;
use crate::ad_hoc::TIERS;
use crate::output::Exit;
use crate::terminal::write_out;
use cowork_analyze::starter::{self, Starter};
use cowork_report::text::line;
use cowork_store::review::{Recording, scaffold};
use cowork_types::assertions::KeyName;
use cowork_types::{Note, Result};
use std::iter::repeat;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A cassette, or a kept run's id or folder. Without one, the scenario is made from the flags below
    #[arg(value_name = "CASSETTE|RUN", conflicts_with = "FromScratch")]
    target: Option<String>,
    /// Write the model's turns as a `model_script`, so that the scenario needs no token
    #[arg(long, requires = "target")]
    script: bool,
    /// Write it here, with its paths starting from here [default: stdout, and the current folder]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace the file that is there
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    from_scratch: FromScratch,
}

#[derive(clap::Args)]
#[command(next_help_heading = "From scratch")]
struct FromScratch {
    /// [default: my-scenario]
    #[arg(long)]
    name: Option<String>,
    #[arg(long, value_name = "FILE")]
    session: Option<String>,
    /// [default: cowork]
    #[arg(long, value_parser = TIERS)]
    tier: Option<String>,
    #[arg(long)]
    prompt: Option<String>,
    /// Named in a comment
    #[arg(long, value_name = "DIR")]
    skill: Option<String>,
    /// Answer this question, and expect it; repeatable, as are the next eight
    #[arg(long, value_name = "REGEX=CHOICE")]
    gate: Vec<String>,
    /// Approve fetches from this host
    #[arg(long, value_name = "HOST")]
    web_fetch: Vec<String>,
    /// Expect the agent to say this
    #[arg(long, value_name = "REGEX")]
    content: Vec<String>,
    /// Expect a call of this tool
    #[arg(long, value_name = "GLOB")]
    tool: Vec<String>,
    /// Expect this sub-agent
    #[arg(long, value_name = "REGEX")]
    subagent: Vec<String>,
    /// Expect this file
    #[arg(long, value_name = "PATH")]
    file: Vec<String>,
    /// Expect the user to get this file
    #[arg(long, value_name = "PATH")]
    artifact: Vec<String>,
    /// Expect this host to be reached
    #[arg(long, value_name = "HOST")]
    egress_allowed: Vec<String>,
    /// Expect this host to be refused
    #[arg(long, value_name = "HOST")]
    egress_denied: Vec<String>,
    /// Expect no delete in outputs
    #[arg(long)]
    no_delete: bool,
    /// Write it even if it does not pass `lint`
    #[arg(long)]
    no_validate: bool,
}

impl FromScratch {
    fn yaml(self, notes: &mut Vec<Note>) -> Result<String> {
        let expected = [
            (KeyName::transcript_matches, self.content),
            (KeyName::tool_called, self.tool),
            (KeyName::subagent_dispatched, self.subagent),
            (KeyName::file_exists, self.file),
            (KeyName::user_visible_artifact, self.artifact),
            (KeyName::egress_allowed, self.egress_allowed),
            (KeyName::egress_denied, self.egress_denied),
        ];
        let checks = expected.into_iter().flat_map(|(key, all)| repeat(key.key().name).zip(all)).collect();
        let Self { name, session, tier, prompt, skill, gate: gates, web_fetch, no_delete: forbids_deletes, .. } = self;
        let yaml =
            Starter { name, session, tier, prompt, skill, gates, web_fetch, checks, forbids_deletes }.yaml(notes)?;
        if self.no_validate { Ok(yaml) } else { starter::validate(&yaml).map(|()| yaml) }
    }
}

pub fn run(Context { output, settings, .. }: &Context, args: Args) -> Result<Exit> {
    let yaml = output.with_notes(|notes| match &args.target {
        None => args.from_scratch.yaml(notes),
        Some(target) if args.script => scaffold::scripted(target, args.out.as_deref(), settings, notes),
        Some(target) => scaffold::scenario(&Recording::open(target, settings, notes)?),
    })?;
    match &args.out {
        None => write_out(yaml.strip_suffix('\n').unwrap_or(&yaml)),
        Some(out) => {
            scaffold::write(out, &yaml, args.force)?;
            output.say(&line(&format!("wrote {}", out.display())));
        }
    }
    Ok(Exit::OK)
}
