//! The groups of flags that the commands which start an agent share.

use crate::{Context, connection};
use cowork_core::Result;
use cowork_core::plan::Overrides;
use cowork_core::scenario::OnUnanswered;
use cowork_core::settings::Var;
use cowork_sdk::v1;
use std::path::Path;

#[derive(clap::Args)]
pub struct ViewArgs {
    /// [default: $COWORK_SANDBOX, else docker when its engine and image are there, else native]
    #[arg(long, value_parser = ["docker", "native", "auto"])]
    sandbox: Option<String>,
    /// Show only the verdict
    #[arg(long, short)]
    pub quiet: bool,
    /// Show thinking, and tool inputs in full
    #[arg(long)]
    pub verbose: bool,
}

impl ViewArgs {
    pub fn request(&self, context: &Context, scenario: &Path) -> Result<v1::RunRequest> {
        let mut caller = connection::caller(context)?;
        if let Some((caller, sandbox)) = caller.as_mut().zip(self.sandbox.clone()) {
            caller.env.insert(Var::Sandbox.name().into(), sandbox);
        }
        Ok(v1::RunRequest { caller, scenario: scenario.to_string_lossy().into(), ..v1::RunRequest::default() })
    }
}

/// For a run whose model may be real.
#[derive(clap::Args)]
pub struct LiveArgs {
    #[command(flatten)]
    pub view: ViewArgs,
    /// Outranks the session's model
    #[arg(long, value_name = "ID")]
    pub model: Option<String>,
    /// What to do with a question that no rule answers, unless the scenario says [default: fail]
    #[arg(long, value_name = "POLICY", value_parser = ["fail", "first"])]
    pub on_unanswered: Option<String>,
}

impl LiveArgs {
    pub fn overrides(&self) -> Overrides {
        let policy = |name: &str| if name == "first" { OnUnanswered::First } else { OnUnanswered::Fail };
        Overrides {
            model: self.model.clone(),
            on_unanswered: self.on_unanswered.as_deref().map(policy),
            has_tape: false,
        }
    }

    pub fn request(&self, context: &Context, scenario: &Path) -> Result<v1::RunRequest> {
        let on_unanswered = match self.overrides().on_unanswered {
            Some(OnUnanswered::First) => v1::run_request::OnUnanswered::First,
            Some(_) => v1::run_request::OnUnanswered::Fail,
            None => v1::run_request::OnUnanswered::Unspecified,
        };
        Ok(v1::RunRequest {
            model: self.model.clone(),
            on_unanswered: on_unanswered.into(),
            ..self.view.request(context, scenario)?
        })
    }
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// A tag for the result and the index
    #[arg(long, value_name = "TAG")]
    pub label: Option<String>,
    /// Also drop notices and the run dir's line
    #[arg(long)]
    compact: bool,
    /// As --compact, and show your home folder as ~
    #[arg(long)]
    demo: bool,
}

impl ReportArgs {
    pub fn is_compact(&self) -> bool {
        self.compact || self.demo
    }

    pub fn context(&self, context: &Context) -> Context {
        let mut context = context.clone();
        context.output.hidden_home =
            context.settings.get(Var::Home).filter(|home| self.demo && home.len() > 1).map(str::to_owned);
        context
    }
}

/// What fails a rerun, beyond its assertions.
#[derive(clap::Args)]
pub struct StrictnessArgs {
    /// Fail on every difference from the recording; implies --fail-on-skill-drift
    #[arg(long)]
    strict: bool,
    /// Fail when text that the model reads has changed since the recording
    #[arg(long)]
    fail_on_skill_drift: bool,
}

impl StrictnessArgs {
    pub fn options(&self) -> v1::RerunOptions {
        v1::RerunOptions { strict: self.strict, fail_on_skill_drift: self.fail_on_skill_drift, ..Default::default() }
    }
}

/// For a request that must not be able to spend.
pub fn without_credential(mut request: v1::RunRequest) -> v1::RunRequest {
    let Some(caller) = &mut request.caller else { return request };
    // They are still secrets, to be scrubbed if a skill comes by one.
    let secrets = cowork_core::settings::CREDENTIALS.iter().filter_map(|var| caller.env.remove(var.name()));
    let mut scrubbed: Vec<_> = secrets.collect();
    scrubbed.extend(caller.env.remove(Var::ScrubValues.name()));
    caller.env.insert(Var::ScrubValues.name().into(), scrubbed.join(","));
    request
}
