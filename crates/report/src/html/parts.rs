//! A plugin's parts: how each has fared in `check`, and which the runs have used.

use super::Shown;
use crate::views::lint::where_it_holds;
use cowork_types::json::name_of;
use cowork_types::views::check::{Check, Coverage, Part, Status};
use cowork_types::views::lint::Severity;
use maud::{Markup, html};

fn cells(part: &Part, shown: &Shown) -> Markup {
    html! { td { (shown.text(&part.plugin)) } td { (name_of(part.kind)) } td { (shown.text(&part.name)) } }
}

fn badge(class: &str, words: &str) -> Markup {
    html! { td class=(class) { span.badge { (words) } } }
}

pub(super) fn check(check: &Check, shown: &Shown) -> Markup {
    let class = |status| match status {
        Status::Breaks => "failed",
        Status::Ok => "passed",
        Status::Advice | Status::NotChecked => "inconclusive",
    };
    let of = |severity| Vec::from_iter(check.findings.iter().filter(|finding| finding.severity == severity));
    let lists = [
        ("What will break", "failed", of(Severity::Error)),
        ("Advice", "inconclusive", of(Severity::Warn)),
        ("Not checked", "inconclusive", check.not_checked.iter().collect()),
    ];
    html! {
        @for (heading, class, findings) in lists.iter().filter(|(.., findings)| !findings.is_empty()) {
            section.case { div.body {
                h3 { (heading) }
                @for it in findings {
                    p class={ "callout " (class) } {
                        (shown.text(&format!("{} [{}]\n{}\n{}", where_it_holds(it), it.rule, it.message, it.fix)))
                    }
                }
            } }
        }
        section.case { table.lanes {
            tr { th { "Plugin" } th { "Kind" } th { "Part" } @for lane in &check.lanes { th { (lane) } } }
            @for it in &check.parts {
                tr { (cells(&it.part, shown)) @for status in it.lanes.values() { (badge(class(*status), status.words())) } }
            }
        } }
    }
}

pub(super) fn coverage(coverage: &Coverage, shown: &Shown) -> Markup {
    html! {
        section.case {
            div.body { h3 { (coverage.summary()) } }
            table.lanes { @for it in &coverage.parts { tr {
                (cells(&it.part, shown))
                @match it.used {
                    Some(true) => (badge("passed", "used")),
                    Some(false) => (badge("failed", "untouched")),
                    None => (badge("inconclusive", "unreported")),
                }
            } } }
        }
    }
}
