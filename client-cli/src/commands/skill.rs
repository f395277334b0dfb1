//! `cowork skill`

use crate::Context;
use crate::ad_hoc::{self, RuleArgs, SessionArgs};
use crate::flags::{LiveArgs, ReportArgs};
use crate::job::{
    self,
    flags::{LaneArgs, RepeatArgs},
};
use crate::output::Exit;
use crate::terminal::write_pretty_json;
use crate::watcher::attend;
use cowork_sdk::v1;
use cowork_sdk::v1::run_request::Purpose;
use cowork_types::json::present;
use cowork_types::{Error, Result};
use serde_json::json;
use std::num::NonZeroU64;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The skill's or plugin's folder, and then the prompt. The folder may be left to --plugin or --marketplace
    #[arg(value_name = "FOLDER PROMPT")]
    words: Vec<String>,
    /// Read the prompt from this file
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    market: ad_hoc::MarketArgs,
    /// [default: $COWORK_HARNESS_FIDELITY, else container]
    #[arg(long, value_name = "TIER", value_parser = ad_hoc::TIERS)]
    fidelity: Option<String>,
    #[command(flatten)]
    lanes: LaneArgs,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    live: LiveArgs,
    /// Name the session, so that it can be resumed
    #[arg(long, value_name = "ID", conflicts_with = "repeat", value_parser = session_id)]
    session_id: Option<String>,
    /// Send the prompt as that session's next turn
    #[arg(long, requires = "session_id", conflicts_with = "ablate_skill")]
    resume: bool,
    /// Delete the earlier session of that name, and start afresh
    #[arg(long, requires = "session_id", conflicts_with = "resume")]
    force: bool,
    /// Leave out every skill and plugin, as a control
    #[arg(long)]
    ablate_skill: bool,
    /// Stop the agent after this long
    #[arg(long, value_name = "MS")]
    timeout: Option<NonZeroU64>,
    /// Do not fail for using a tool that Cowork has and the sandbox lacks
    #[arg(long)]
    allow_missing_capability: bool,
    /// Print what would be run, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave it to the daemon. It prints the run's id or, with --repeat, the job's
    #[arg(long, conflicts_with_all = ["decider_cmd", "decider_dir"])]
    detach: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    batch: RepeatArgs,
    /// No effect: every run dir is kept
    #[arg(long)]
    keep: bool,
}

fn session_id(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    is_plain.then(|| text.into()).ok_or("it may hold only letters, digits, `_` and `-`")
}

impl Args {
    fn folder_and_prompt(&self) -> Result<(Option<&String>, String)> {
        let example = "Write: cowork skill <folder> \"<prompt>\"";
        let (folder, prompt) = match (self.words.as_slice(), &self.prompt_file) {
            ([] | [_], Some(file)) => (self.words.first(), ad_hoc::read_prompt(file)?),
            ([prompt], None) => (None, prompt.clone()),
            ([folder, prompt], None) => (Some(folder), prompt.clone()),
            ([], None) => return Err(Error::usage("there is no prompt").hint(example)),
            _ => return Err(Error::usage("there are too many arguments; put the prompt in quotes").hint(example)),
        };
        let has_plugin = folder.is_some() || !self.session.plugin.is_empty();
        match has_plugin {
            false if self.market.marketplace.is_empty() => {
                Err(Error::usage("name a folder, --plugin or --marketplace").hint(example))
            }
            false if self.market.enable.is_empty() => {
                Err(Error::usage("--marketplace loads nothing without --enable NAME@MARKETPLACE"))
            }
            _ => Ok((folder, prompt)),
        }
    }
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let context = &args.report.context(context);
    let (folder, prompt) = args.folder_and_prompt()?;
    args.live.decider.refuse_idle_model()?;
    let (fidelity, answers) =
        (ad_hoc::fidelity(context, args.fidelity.as_deref(), &ad_hoc::TIERS)?, args.rules.rules()?);
    let live = args.live.asking_at_a_terminal(context, !args.detach)?;
    if args.dry_run {
        write_pretty_json(&present(json!({
            "fidelity": fidelity, "prompt": prompt, "localPlugins": args.session.plugins(folder), "marketplaces": args.market.marketplace,
            "enabled": args.market.enable, "answers": answers, "on_unanswered": live.on_unanswered.as_deref().unwrap_or(if live.decider.decider_llm { "llm" } else { "fail" }),
            "decider": live.decider.chosen(), "timeout_ms": args.timeout,
        "lane": Some(&args.lanes.lane).filter(|lanes| !lanes.is_empty()),
        })));
        return Ok(Exit::OK);
    }
    let named_after = folder.or(args.market.marketplace.first()).or(args.session.plugin.first());
    let session = args.market.added_to(args.session.scenario(folder));
    let rest = json!({
        "name": ad_hoc::name(context, "skill", named_after.map_or("", String::as_str)), "fidelity": fidelity, "prompt": prompt,
        "answers": answers, "timeout_ms": args.timeout, "assert": ad_hoc::must_succeed(args.allow_missing_capability),
    });
    let run = v1::RunRequest {
        session_id: args.session_id.clone(),
        resume: args.resume,
        force: args.force,
        ablate_skill: args.ablate_skill,
        label: args.report.label.clone(),
        ..live.request(context)?
    };
    let request = v1::JobRequest {
        detached: args.detach,
        lanes: args.lanes.lane.clone(),
        repeat: args.batch.request(),
        max_budget_usd: args.batch.max_budget_usd,
        ..job::of_flags(v1::JobMode::Run, ad_hoc::request("skill", Purpose::Skill, [session, rest], run)?)
    };
    live.check_batch(&request)?;
    let decider = live.open_decider(context)?;
    attend(context, &live.view, decider.as_ref(), args.report.is_compact(), async |watcher| {
        watcher.run_batch(request).await
    })
}
