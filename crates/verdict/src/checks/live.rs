//! Checks on evidence that only a live run has.

use super::{Finding, Matcher, Miss, Subject, Want, at_most, holds, need, none_of, within};
use cowork_types::allowlist::{canonical_host, is_subdomain};
use cowork_types::assertions::arguments::{CommandCheck, Matches};
use cowork_types::assertions::delete_waivers;
use cowork_types::evidence::activity::CommandEnd;
use cowork_types::evidence::material::Material;
use cowork_types::evidence::records::{EgressEntry, Passage, Scan};
use cowork_types::input::shapes::{Text, TextOr, True};
use cowork_types::rubric::{Grade, GradedEvidence, Rubric};
use cowork_types::text::listing;
use std::num::NonZeroU64;

fn traffic<'a>(run: &Subject<'a>) -> Result<&'a Vec<EgressEntry>, Miss> {
    need(run.evidence.egress.get().filter(|_| run.evidence.tier() != "protocol"), "its network traffic")
}

pub(super) fn no_egress_denied(_: &True, run: &Subject) -> Finding {
    let refused = traffic(run)?.iter().filter(|entry| entry.decision == Passage::Deny).map(|entry| &entry.host);
    none_of(indexmap::IndexSet::<_>::from_iter(refused.chain(&run.evidence.refused_to_agent)), "hosts refused")
}

pub(super) fn model_input(want: Want, wanted: &TextOr<Text, Matches>, run: &Subject) -> Finding {
    let texts = need(run.evidence.model_input.get(), "what the model was sent")?;
    let matcher: &dyn Matcher = match wanted {
        TextOr::Short(text) => text,
        TextOr::Long(wanted) => &*wanted.matches,
    };
    let finding = within(want, matcher, texts.iter().map(|text| (text.as_str(), false)), "what the model was sent");
    match (want, wanted) {
        (Want::Some, TextOr::Short(text)) => {
            super::content::with_nearest(finding, text, &Vec::from_iter(texts.iter().rev().map(String::as_str)))
        }
        _ => finding,
    }
}

pub(super) fn command(wanted: &CommandCheck, run: &Subject) -> Finding {
    let line = wanted.line();
    let found = run.evidence.commands.iter().find(|(ran, _)| *ran == line);
    match &need(found, "this command, which only `run` and `rerun` execute")?.1 {
        CommandEnd::Succeeded => Ok("exit code 0".into()),
        CommandEnd::Failed(how) => Err(Miss::Failed(how.clone())),
        CommandEnd::Unknown(why) => Err(Miss::Unavailable(why.clone())),
    }
}

pub(super) fn egress(passage: Passage, host: &str, run: &Subject) -> Finding {
    let log = traffic(run)?;
    let wanted = canonical_host(host);
    let is_wanted = |host: &String| match wanted.strip_prefix("*.") {
        Some(domain) => is_subdomain(host, domain),
        None => *host == wanted || is_subdomain(host, &wanted),
    };
    let hosts: indexmap::IndexSet<_> =
        log.iter().filter(|entry| entry.decision == passage).map(|entry| canonical_host(&entry.host)).collect();
    let verb = if passage == Passage::Allow { "reached" } else { "refused" };
    match hosts.iter().find(|host| is_wanted(host)) {
        Some(found) => Ok(format!("{found} was {verb}")),
        None => Err(Miss::Failed(format!("{host} is not among the hosts {verb}: {}", listing(hosts)))),
    }
}

pub(super) fn no_mcp_error(_: &True, run: &Subject) -> Finding {
    let errors = need(run.evidence.mcp_errors.get(), "MCP errors")?;
    none_of(errors.iter().map(|error| format!("{}: {}", error.server, error.message)), "MCP errors")
}

pub(super) fn peak_memory(limit: &NonZeroU64, run: &Subject) -> Finding {
    let sound = run.evidence.resources.get().filter(|resources| resources.malformed_lines.unwrap_or(0) == 0);
    at_most(sound.and_then(|resources| resources.peak_rss_bytes), limit.get(), "peak memory in bytes")
}

fn scan<'a>(run: &Subject<'a>) -> Result<&'a Scan, Miss> {
    need(run.evidence.scan.get(), "a scan of its events")
}

pub(super) fn no_delete_in_outputs(_: &True, run: &Subject) -> Finding {
    none_of(&scan(run)?.outputs_deletes, "deletes in outputs")
}

pub(super) fn no_delete_in_mounts(_: &True, run: &Subject) -> Finding {
    let (scan, waived) = (scan(run)?, delete_waivers(run.assertions));
    let in_outputs = scan.outputs_deletes.iter().map(|command| ("outputs", command));
    let deletes: indexmap::IndexSet<_> =
        in_outputs.chain(scan.mount_deletes.iter().map(|delete| (delete.mount.as_str(), &delete.command))).collect();
    none_of(
        deletes
            .iter()
            .filter(|(mount, _)| !waived.contains(mount))
            .map(|(mount, command)| format!("{mount}: {command}")),
        "deletes",
    )
}

pub(super) fn no_host_path(_: &True, run: &Subject) -> Finding {
    let scan = scan(run)?;
    none_of(scan.host_path_leaked.then(|| scan.host_path.as_deref().unwrap_or("at least one")), "host paths")
}

pub(super) fn self_heal(wanted: &bool, run: &Subject) -> Finding {
    let did = scan(run)?.self_heal_ran;
    holds(did == *wanted, format!("{} shell command named the plugins' mount", if did { "a" } else { "no" }))
}

pub(super) fn no_lost_write_back(_: &True, run: &Subject) -> Finding {
    let lost = need(run.evidence.lost_writes.get().cloned(), "the pages that it wrote")?;
    none_of(lost.map_err(Miss::Unavailable)?, "writes that Cowork would lose")
}

pub(super) fn grade<'a>(rubric: &Rubric, run: &Subject<'a>) -> Option<&'a Grade> {
    run.evidence.grades.iter().find(|(graded, _)| graded == rubric).map(|(_, grade)| grade)
}

pub(super) fn judged(rubric: &Rubric, run: &Subject) -> Finding {
    if let Some(Material::Missing(why)) = rubric.focus.as_ref().and_then(|focus| run.evidence.material(focus)) {
        return Err(Miss::Failed(why.clone()));
    }
    let grade = need(grade(rubric, run), "a judge's grade")?;
    let Some(claims) = &grade.semantic_claims else {
        return Err(Miss::Unavailable(match &grade.error {
            Some(error) => format!("the judge could not be asked: {error}"),
            None if grade.judge_invalid.is_some() => "the judge replied twice with no valid grade".into(),
            None => grade.semantic_evidence.as_ref().map(GradedEvidence::explain).unwrap_or_default(),
        }));
    };
    let failed: Vec<_> = claims.iter().filter(|claim| !claim.pass).map(|claim| &claim.claim).collect();
    let (held, needed) = (claims.len() - failed.len(), rubric.needed());
    holds(
        held >= needed,
        format!("{held} of {} claims hold, where {needed} must; judged false: {}", claims.len(), listing(failed)),
    )
}
