//! `cowork doctor`, `cowork boundary-check` and `cowork list`

use crate::Context;
use crate::ad_hoc::TIERS;
use crate::connection::{block_on, connect, refused};
use crate::flags::SandboxArgs;
use crate::output::Exit;
use crate::terminal::write_pretty_json;
use crate::views::write_lines;
use cowork_report::views::{baselines, checkup as render};
use cowork_sdk::v1;
use cowork_types::Result;
use cowork_types::views::checkup::{Boundary, Doctor};

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// The tier to check for
    #[arg(long, default_value = "container", value_parser = TIERS)]
    tier: String,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

#[derive(clap::Args)]
pub struct BoundaryArgs {
    /// The baseline whose allow-list applies
    #[arg(default_value = "latest")]
    baseline: String,
    /// A session file, whose `egress` is added to that list
    #[arg(long, value_name = "FILE")]
    session: Option<String>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub fn doctor(context: &Context, DoctorArgs { tier, sandbox }: DoctorArgs) -> Result<Exit> {
    let (output, request) =
        (&context.output, v1::DiagnoseRequest { caller: sandbox.caller(context, &None)?, tier: tier.clone() });
    let found = block_on(async { connect(context).await?.setup().diagnose(request).await.map_err(refused) })?;
    let doctor = Doctor { tier, checks: found.into_inner().checks.into_iter().map(Into::into).collect() };
    Ok(output.say_view(doctor.is_ready(), &doctor, |doctor| render::doctor(doctor, output.style)))
}

pub fn boundary(context: &Context, BoundaryArgs { baseline, session, sandbox }: BoundaryArgs) -> Result<Exit> {
    let (output, request) =
        (&context.output, v1::CheckBoundaryRequest { caller: sandbox.caller(context, &None)?, baseline, session });
    let probed = block_on(async { connect(context).await?.setup().check_boundary(request).await.map_err(refused) })?;
    let boundary = Boundary::from(probed.into_inner());
    Ok(output.say_own_view(boundary.pass, &boundary, |boundary| render::boundary(boundary, output.style)))
}

pub fn list(context: &Context) -> Result<Exit> {
    let listed = cowork_store::baselines::list(&context.settings)?;
    if context.output.is_json {
        write_pretty_json(&listed)
    } else {
        write_lines(&baselines::list(&listed))
    }
    Ok(Exit::OK)
}
