//! `cowork vm`

use crate::Context;
use crate::connection::{block_on, caller, connect, refused};
use crate::output::Exit;
use cowork_plan::baselines;
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_types::json::merged;
use cowork_types::text::listing;
use cowork_types::{Note, Result};
use serde_json::json;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Make and start the machine ahead of the first run
    Init,
    /// Say whether it runs
    Status,
    /// Remove it
    Delete,
    /// Remove the machines of other agents, runs roots and releases
    Prune,
}

#[derive(clap::Args)]
pub struct Args {
    action: Action,
    /// The baseline whose agent the machine is to see
    #[arg(default_value = "latest")]
    baseline: String,
}

pub fn run(context: &Context, Args { action, baseline: name }: Args) -> Result<Exit> {
    use v1::manage_vm_request::Action as Wire;
    let (output, found) = (&context.output, baselines::find(&name, &context.settings)?);
    let (wire, subcommand) = match action {
        Action::Init => (Wire::Init, "init"),
        Action::Status => (Wire::Unspecified, "status"),
        Action::Delete => (Wire::Delete, "delete"),
        Action::Prune => (Wire::Prune, "prune"),
    };
    if wire == Wire::Init {
        output.note(&Note::Notice("[microvm] making a new machine takes minutes".into()));
    }
    let request = v1::ManageVmRequest { caller: caller(context)?, baseline: name, action: wire.into() };
    let vm =
        block_on(async { connect(context).await?.setup().manage_vm(request).await.map_err(refused) })?.into_inner();
    let (outcome, said) = match action {
        Action::Init | Action::Status => (json!({"status": vm.status}), format!("{}: {}", vm.instance, vm.status)),
        Action::Delete => (json!({"deleted": true}), format!("{}: deleted", vm.instance)),
        Action::Prune if vm.pruned.is_empty() => (json!({"pruned": []}), "there is no other machine".into()),
        Action::Prune => (json!({"pruned": vm.pruned}), format!("deleted {}", listing(&vm.pruned))),
    };
    let warnings =
        Vec::from_iter((outcome["status"] == "Absent").then_some("there is no machine yet; run `cowork vm init`"));
    if !output.is_json {
        output.say(&line(&said));
        warnings.iter().for_each(|warning| output.note(&Note::Warning((*warning).into())));
    }
    let document = found.document()?;
    let facts = json!({
        "subcommand": subcommand,
        "instance": vm.instance,
        "baseline": {
            "name": found.name, "path": found.file.and_then(|path| path.into_os_string().into_string().ok()), "appVersion": document["appVersion"],
            "agentVersion": document["agentVersion"], "baselineVersion": document["baselineVersion"].as_u64().unwrap_or(1),
        },
        "fidelity": {"tiers": crate::ad_hoc::TIERS, "default": "container"},
        "image": {"guestOs": "linux", "guestArch": vm.architecture, "baseImage": document["guest"]["baseImage"]},
        "warnings": warnings,
    });
    output.own(true, merged([facts, outcome]));
    Ok(Exit::OK)
}
