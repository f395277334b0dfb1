//! `cowork doctor`, `cowork boundary-check` and `cowork list`

use crate::Context;
use crate::ad_hoc::TIERS;
use crate::connection::{block_on, caller, connect, refused};
use crate::output::Exit;
use crate::terminal::write_out;
use cowork_plan::baselines;
use cowork_report::text::Colour;
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_sdk::v1::diagnosis::Status;
use cowork_types::Result;
use cowork_types::json::present;
use serde_json::json;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// The tier to check for
    #[arg(long, default_value = "container", value_parser = TIERS)]
    tier: String,
}

#[derive(clap::Args)]
pub struct BoundaryArgs {
    /// The baseline whose allow-list applies
    #[arg(default_value = "latest")]
    baseline: String,
    /// A session file, whose `egress` is added to that list
    #[arg(long, value_name = "FILE")]
    session: Option<String>,
}

pub fn doctor(context: &Context, DoctorArgs { tier }: DoctorArgs) -> Result<Exit> {
    let (output, request) = (&context.output, v1::DiagnoseRequest { caller: caller(context)?, tier: tier.clone() });
    let found = block_on(async { connect(context).await?.setup().diagnose(request).await.map_err(refused) })?;
    let checks = found.into_inner().checks;
    let describe = |check: &v1::Diagnosis| {
        let (status, colour) = match check.status() {
            Status::Ok => ("ok", Colour::Green),
            Status::Warn => ("warn", Colour::Yellow),
            Status::Skip => ("skip", Colour::Dim),
            Status::Fail | Status::Unspecified => ("fail", Colour::Red),
        };
        if !output.is_json {
            output.say(&format!(
                "{} {}: {}",
                output.style.paint(colour, &format!("{status:4}")),
                check.title,
                line(&check.detail)
            ));
            check.remedy.iter().for_each(|remedy| output.say(&format!("     {}", line(remedy))));
        }
        present(json!({
            "id": check.id, "title": check.title, "status": status, "detail": check.detail, "remedy": check.remedy, "required": check.required,
        }))
    };
    let described: Vec<_> = checks.iter().map(describe).collect();
    let is_ready = described.iter().all(|check| check["status"] != "fail");
    output.envelope(is_ready, json!({"tier": tier, "checks": described}));
    Ok(Exit::passing(is_ready))
}

pub fn boundary(context: &Context, BoundaryArgs { baseline, session }: BoundaryArgs) -> Result<Exit> {
    let (output, request) = (&context.output, v1::CheckBoundaryRequest { caller: caller(context)?, baseline, session });
    let probed = block_on(async { connect(context).await?.setup().check_boundary(request).await.map_err(refused) })?;
    let v1::CheckBoundaryResponse { sandbox, results } = probed.into_inner();
    let pass = !results.is_empty() && results.iter().all(|probe| probe.pass);
    if output.is_json {
        let describe = |probe: &v1::ProbeResult| json!({"check": probe.check, "expectation": probe.expectation, "pass": probe.pass, "detail": probe.detail});
        output.own(
            pass,
            json!({"pass": pass, "sandbox": sandbox, "results": Vec::from_iter(results.iter().map(describe))}),
        );
    } else {
        output.say(&format!("the {sandbox} sandbox"));
        for probe in &results {
            let word = output.style.verdict_word(probe.pass);
            let why = if probe.pass { String::new() } else { format!("; {}", line(&probe.detail)) };
            output.say(&format!("{word} {}: {}{why}", probe.check, probe.expectation));
        }
    }
    Ok(Exit::passing(pass))
}

pub fn list(context: &Context) -> Result<Exit> {
    let files =
        baselines::all(&context.settings)?.into_iter().map(|named| (format!("{}.json", named.name), named.name));
    match context.output.is_json {
        true => crate::terminal::write_pretty_json(
            &files.map(|(file, name)| json!({"file": file, "name": name})).collect::<Vec<_>>(),
        ),
        false => files.for_each(|(file, _)| write_out(&line(&file))),
    }
    Ok(Exit::OK)
}
