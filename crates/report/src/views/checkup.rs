//! `doctor`, `boundary-check` and `vm`

use crate::text::{Colour, Style, line};
use cowork_types::json::name_of;
use cowork_types::text::listing;
use cowork_types::views::checkup::{Boundary, Doctor, Health, Probe, Vm, VmOutcome};

pub fn doctor(doctor: &Doctor, style: Style) -> Vec<String> {
    let mut lines = Vec::new();
    for check in &doctor.checks {
        let colour = match check.status {
            Health::Ok => Colour::Green,
            Health::Warn => Colour::Yellow,
            Health::Skip => Colour::Dim,
            Health::Fail => Colour::Red,
        };
        let status = style.paint(colour, &format!("{:4}", name_of(check.status)));
        lines.push(format!("{status} {}: {}", check.title, line(&check.detail)));
        lines.extend(check.remedy.iter().map(|remedy| format!("     {}", line(remedy))));
    }
    lines
}

pub fn boundary(boundary: &Boundary, style: Style) -> Vec<String> {
    let probe = |probe: &Probe| {
        let why = if probe.pass { String::new() } else { format!("; {}", line(&probe.detail)) };
        format!("{} {}: {}{why}", style.verdict_word(probe.pass), probe.check, probe.expectation)
    };
    [format!("the {} sandbox", boundary.sandbox)].into_iter().chain(boundary.results.iter().map(probe)).collect()
}

pub fn vm(Vm { instance, outcome, .. }: &Vm) -> Vec<String> {
    vec![line(&match outcome {
        VmOutcome::Status(status) => format!("{instance}: {status}"),
        VmOutcome::Deleted(_) => format!("{instance}: deleted"),
        VmOutcome::Pruned(others) if others.is_empty() => "there is no other machine".into(),
        VmOutcome::Pruned(others) => format!("deleted {}", listing(others)),
    })]
}
