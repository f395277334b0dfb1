//! `cowork vm`

use crate::Context;
use crate::ad_hoc::TIERS;
use crate::connection::{block_on, caller, connect, refused};
use crate::output::Exit;
use crate::views::one_with_help;
use cowork_report::views::checkup as render;
use cowork_sdk::v1::{self, manage_vm_request::Action};
use cowork_types::{Note, Result};

const ACTIONS: [(&str, &str, Action); 4] = [
    ("init", "Make and start the machine ahead of the first run", Action::Init),
    ("status", "Say whether it runs", Action::Unspecified),
    ("delete", "Remove it", Action::Delete),
    ("prune", "Remove the machines of other agents, runs roots and releases", Action::Prune),
];

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = one_with_help(&ACTIONS))]
    action: Action,
    /// The baseline whose agent the machine is to see
    #[arg(default_value = "latest")]
    baseline: String,
}

pub fn run(context: &Context, Args { action, baseline }: Args) -> Result<Exit> {
    let (output, facts) = (&context.output, cowork_store::baselines::for_vm(&baseline, &context.settings)?);
    if action == Action::Init {
        output.note(&Note::Notice("[microvm] making a new machine takes minutes".into()));
    }
    let request = v1::ManageVmRequest { caller: caller(context)?, baseline, action: action.into() };
    let managed = block_on(async { connect(context).await?.setup().manage_vm(request).await.map_err(refused) })?;
    let vm = managed.into_inner().into_view(action, facts, &TIERS);
    let exit = output.say_own_view(true, &vm, render::vm);
    vm.warnings.iter().filter(|_| !output.is_json).for_each(|text| output.note(&Note::Warning((*text).into())));
    Ok(exit)
}
