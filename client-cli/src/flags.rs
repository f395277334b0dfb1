//! The groups of flags that the commands which start an agent share.

use crate::deciders::{self, Decider};
use crate::lines::Lines;
use crate::{Context, connection};
use cowork_plan::Overrides;
use cowork_sdk::v1;
use cowork_sdk::v1::run_request::OnUnanswered as Policy;
use cowork_types::settings::Var;
use cowork_types::{Error, Result};
use std::io::IsTerminal;

#[derive(Clone, clap::Args)]
pub struct SandboxArgs {
    /// [default: $COWORK_SANDBOX, else docker when its engine and image are there, else native]
    #[arg(long, value_parser = ["docker", "native", "lima", "kubernetes", "auto"])]
    sandbox: Option<String>,
    /// For `--sandbox kubernetes` [default: $COWORK_KUBERNETES_CONTEXT, else the kubeconfig's current one]
    #[arg(long, value_name = "NAME")]
    kube_context: Option<String>,
    /// For `--sandbox kubernetes` [default: $COWORK_KUBERNETES_NAMESPACE, else the context's]
    #[arg(long, value_name = "NAME")]
    kube_namespace: Option<String>,
}

/// The caller, with flags in the place of its variables.
pub fn caller_with<const N: usize>(
    context: &Context,
    flags: [(Var, &Option<String>); N],
) -> Result<Option<v1::Caller>> {
    let mut caller = connection::caller(context)?;
    let given = flags.into_iter().filter_map(|(var, value)| Some((var.name().to_owned(), value.clone()?)));
    caller.get_or_insert_default().env.extend(given);
    Ok(caller)
}

impl SandboxArgs {
    pub fn caller(&self, context: &Context, toolchain: &Option<String>) -> Result<Option<v1::Caller>> {
        let Self { sandbox, kube_context, kube_namespace } = self;
        let is_for_pods = sandbox.as_ref().map_or(context.settings.uses_pods(), |name| name == "kubernetes");
        if !is_for_pods && (kube_context.is_some() || kube_namespace.is_some()) {
            return Err(Error::usage("--kube-context and --kube-namespace are for `--sandbox kubernetes`"));
        }
        caller_with(
            context,
            [
                (Var::Sandbox, sandbox),
                (Var::KubeContext, kube_context),
                (Var::KubeNamespace, kube_namespace),
                (Var::Toolchain, toolchain),
            ],
        )
    }
}

#[derive(Clone, clap::Args)]
pub struct ViewArgs {
    #[command(flatten)]
    sandbox: SandboxArgs,
    /// Whose programs the native sandbox has [default: $COWORK_TOOLCHAIN, else cowork]
    #[arg(long, value_parser = ["cowork", "host"])]
    toolchain: Option<String>,
    /// Show only the verdict
    #[arg(long, short)]
    pub quiet: bool,
    /// Show thinking, and tool inputs in full
    #[arg(long)]
    pub verbose: bool,
}

impl ViewArgs {
    pub fn request(&self, context: &Context) -> Result<v1::RunRequest> {
        Ok(v1::RunRequest { caller: self.sandbox.caller(context, &self.toolchain)?, ..v1::RunRequest::default() })
    }
}

/// For a run whose model may be real.
#[derive(Clone, clap::Args)]
pub struct LiveArgs {
    #[command(flatten)]
    pub view: ViewArgs,
    /// Outranks the session's model
    #[arg(long, value_name = "ID")]
    pub model: Option<String>,
    /// What to do with a gate that no rule answers, unless the scenario says. `wait` parks it for `cowork answer`
    #[arg(long, value_name = "POLICY", value_parser = ["fail", "first", "wait", "prompt"], conflicts_with_all = ["decider_cmd", "decider_dir", "decider_llm"])]
    pub on_unanswered: Option<String>,
    #[command(flatten)]
    pub decider: deciders::Args,
}

impl LiveArgs {
    fn policy(&self) -> Policy {
        match self.on_unanswered.as_deref() {
            _ if self.decider.has_channel() => Policy::Program,
            _ if self.decider.decider_llm => Policy::Llm,
            Some("fail") => Policy::Fail,
            Some("first") => Policy::First,
            Some("wait") => Policy::Wait,
            Some(_) => Policy::Person,
            None => Policy::Unspecified,
        }
    }

    /// For the commands that run scenarios.
    pub fn refuse_prompt(&self) -> Result<()> {
        match self.policy() {
            Policy::Person => Err(Error::usage("--on-unanswered prompt is not for a run that must go unattended")
                .hint("Use `wait`, and answer with `cowork answer`.")),
            _ => Ok(()),
        }
    }

    /// With `prompt` as the default, where a person is there to be asked.
    pub fn asking_at_a_terminal(&self, context: &Context, stays: bool) -> Result<Self> {
        let is_attended = stays && std::io::stdin().is_terminal() && context.settings.get(Var::Ci).is_none();
        let asks = is_attended && self.policy() == Policy::Unspecified;
        let live = Self { on_unanswered: self.on_unanswered.clone().or(asks.then(|| "prompt".into())), ..self.clone() };
        if stays { Ok(live) } else { live.refuse_prompt().map(|()| live) }
    }

    pub fn open_decider(&self, context: &Context) -> Result<Option<Decider>> {
        match self.policy() {
            Policy::Person => Ok(Some(Decider::Terminal(std::io::stdin().is_terminal().then(|| Lines::new().into())))),
            _ => self.decider.open(context),
        }
    }

    /// The refusals that hold for a job's repeats and runs at once.
    pub fn check_batch(&self, request: &v1::JobRequest) -> Result<()> {
        match self.decider.has_channel() {
            true if request.repeat.is_some() => {
                Err(Error::usage("--repeat cannot go with --decider-cmd or --decider-dir")
                    .hint("Write the answers as rules."))
            }
            true if request.concurrency > 1 => {
                Err(Error::usage("--decider-cmd and --decider-dir serve one run at a time")
                    .hint("Use `--on-unanswered wait`."))
            }
            _ => Ok(()),
        }
    }

    /// For resolving a plan here, where the policy changes nothing.
    pub fn overrides(&self, ablates: bool) -> Overrides {
        Overrides { model: self.model.clone(), ablates, ..Overrides::default() }
    }

    pub fn request(&self, context: &Context) -> Result<v1::RunRequest> {
        Ok(v1::RunRequest {
            model: self.model.clone(),
            on_unanswered: self.policy().into(),
            model_decider: Some(self.decider.model()),
            ..self.view.request(context)?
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

/// What a rerun is judged by.
#[derive(clap::Args)]
pub struct StrictnessArgs {
    /// Do not fail because text that the model reads has changed since the recording
    #[arg(long)]
    allow_stale: bool,
    /// Use the assertions that are frozen in the recording, and not those of its scenario on disk
    #[arg(long)]
    pub recorded: bool,
    /// No effect: every difference fails
    #[arg(long)]
    strict: bool,
    /// No effect: a stale recording fails
    #[arg(long)]
    fail_on_skill_drift: bool,
}

impl StrictnessArgs {
    pub fn options(&self) -> v1::RerunOptions {
        v1::RerunOptions { allow_stale: self.allow_stale, recorded: self.recorded, ..Default::default() }
    }
}
