//! `stats`

use super::table;
use crate::json::serialize;
use crate::text::{Table, line};
use cowork_types::Error;
use cowork_types::result::FORMAT_OWNER;
use cowork_types::text::listing;
use cowork_types::views::stats::{Figure, Group, Metric, PastRun, Stats};
use serde::Serialize;

/// With no metric, it shows the pass rate, the cost and the duration.
pub fn summary(stats: &Stats, only: Option<Metric>) -> Vec<String> {
    let metrics = only.map_or(vec![Metric::PassRate, Metric::Cost, Metric::Duration], |metric| vec![metric]);
    let headings = ["SCENARIO", "MODEL", "RUNS"].map(str::to_owned).into_iter();
    let headings = Vec::from_iter(headings.chain(metrics.iter().copied().map(heading)).chain(["SPENT".into()]));
    let row = |group: &Group| {
        let key = group.key.as_ref().map(|key| format!(" [{}]", key.value())).unwrap_or_default();
        let cells =
            [format!("{}{key}", group.scenario), group.model_source.clone(), group.runs.to_string()].into_iter();
        let rest = [amount(Metric::Cost, group.total_usd), remarks(group)];
        cells.chain(metrics.iter().map(|metric| measure(*metric, group))).chain(rest).map(|cell| line(&cell)).collect()
    };
    let mut lines = table(&headings, stats.groups.iter().map(row));
    if stats.ungrouped_runs > 0 {
        lines.push(format!("{} run(s) lack what is grouped by, and are left out", stats.ungrouped_runs));
    }
    lines
}

fn heading(metric: Metric) -> String {
    metric.name().replace('-', " ").to_uppercase() + if metric == Metric::PassRate { "" } else { " p50 / p95" }
}

fn amount(metric: Metric, figure: Option<Figure>) -> String {
    match (metric, figure) {
        (_, None) => "-".into(),
        (Metric::Cost | Metric::ModelCost, Some(Figure(usd))) => format!("${usd:.4}"),
        (Metric::Duration, Some(Figure(ms))) => format!("{:.1} s", ms / 1000.0),
        (_, Some(Figure(count))) => count.to_string(),
    }
}

fn measure(metric: Metric, group: &Group) -> String {
    match group.spreads.get(&metric) {
        Some(spread) => [spread.p50, spread.p95].map(|value| amount(metric, Some(Figure(value)))).join(" / "),
        None if metric == Metric::PassRate => format!("{}% ({})", 100 * group.passes / group.runs.max(1), group.passes),
        None => amount(metric, None),
    }
}

fn remarks(group: &Group) -> String {
    let counted = |count: u64, least: u64, what: &str| (count >= least).then(|| format!("{count} {what}"));
    let mishaps = group.mishaps.iter().map(|(kind, count)| format!("{count} cut short by {kind}"));
    let others = [
        counted(group.distinct_skill_hashes, 2, "versions of the skill"),
        (group.tiers.len() > 1).then(|| format!("tiers {}", listing(&group.tiers))),
        counted(group.unpriced_runs, 1, "unpriced"),
        counted(group.pruned_runs, 1, "pruned"),
    ];
    mishaps.chain(others.into_iter().flatten()).collect::<Vec<_>>().join("; ")
}

/// A list of runs of any length, written a part at a time. It keeps none of them.
pub struct RunList {
    /// `None` for JSON.
    table: Option<Table>,
    names_projects: bool,
    has_begun: bool,
}

impl RunList {
    pub fn new(is_json: bool, names_projects: bool) -> Self {
        Self { table: (!is_json).then(Table::default), names_projects, has_begun: false }
    }

    /// What comes before the runs: the summary or, in JSON, the start of the one document.
    pub fn head(&self, stats: &Stats, only: Option<Metric>) -> String {
        #[derive(Serialize)]
        struct Head<'a> {
            tool: &'a str,
            command: &'a str,
            #[serde(flatten)]
            stats: &'a Stats,
        }
        if self.table.is_some() {
            return summary(stats, only).join("\n") + "\n";
        }
        let mut head = json(&Head { tool: FORMAT_OWNER, command: "stats", stats });
        head.pop();
        head + r#","runs":["#
    }

    pub fn part(&mut self, runs: &[PastRun]) -> String {
        if runs.is_empty() {
            return String::new();
        }
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        let Some(table) = &mut self.table else {
            let list = json(&runs);
            return format!("{}{}", if has_begun { "," } else { "" }, &list[1..list.len() - 1]);
        };
        let rows = Vec::from_iter(runs.iter().map(|run| listed(run, self.names_projects)));
        format!("{}{}", if has_begun { "" } else { "\n" }, table.render(&rows))
    }

    /// What ends the JSON document. `ok` comes last, since the list may yet break off.
    pub fn json_tail(error: Option<&Error>) -> String {
        match error {
            None => "],\"ok\":true}\n".into(),
            Some(error) => format!("],\"ok\":false,\"error\":{}}}\n", json(error)),
        }
    }
}

fn json(value: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    serialize(&mut bytes, value).ok().and_then(|()| String::from_utf8(bytes).ok()).expect("a view has a JSON form")
}

fn listed(run: &PastRun, names_project: bool) -> Vec<String> {
    let word = run.mishap.as_deref().unwrap_or(if run.pass { "PASS" } else { "FAIL" });
    let place = if run.pruned { format!("{} (pruned)", run.run_id) } else { run.out_dir.clone() };
    let (cost, time) = (amount(Metric::Cost, run.cost_usd), amount(Metric::Duration, run.duration_ms));
    let label = run.run_label.as_deref().unwrap_or_default();
    let project = run.project.as_deref().filter(|_| names_project).unwrap_or_default();
    [&run.ts, word, &run.scenario, label, &cost, &time, &place, project].map(line).to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_breaks_off_is_still_one_document_and_says_so() {
        let mut list = RunList::new(true, false);
        let head = list.head(&Stats { groups: Vec::new(), ungrouped_runs: 0 }, None);
        let text = head + &list.part(&[]) + &RunList::json_tail(Some(&Error::runtime("lost")));
        let document: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert_eq!((&document["ok"], &document["error"]["message"]), (&false.into(), &"lost".into()));
    }
}
