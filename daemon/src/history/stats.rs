//! Sums up the index's rows by group. They are streamed, so that memory holds a few numbers a run and no text.

use super::store::Outcome;
use cowork_proto::v1;
use cowork_proto::v1::get_stats_request::GroupBy;
use cowork_proto::v1::stats_group::Spread;
use indexmap::IndexMap;
use rusqlite::{Connection, Row, named_params};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;

const IN_SCOPE: &str =
    "root = :root AND (:scenario IS NULL OR scenario = :scenario) AND (:since IS NULL OR ts >= :since)
    AND (:baseline IS NULL OR baseline = :baseline) AND (:branch IS NULL OR branch = :branch)
    AND (:source IS NULL OR model_source = :source)";
const MATCHES: &str = "(:label IS NULL OR label IS :label)
    AND (:hash IS NULL OR coalesce(instr(skill_hash, :hash) = 1 OR instr(:hash, skill_hash) = 1, false))";
const RUN_COLUMNS: &str = "scenario, model_source, key, tier, skill_hash, ts, pass, mishap, out_dir,
    cost_usd, duration_ms, tokens, turns, cache_read_tokens, model_cost_usd";
const FIRST_METRIC: usize = 9;
const LISTED_COLUMNS: &str = ", run_id, command, result, label, turn, critique_role";

/// Scenario, model source, and the value of what is grouped by.
type Key = (String, String, Option<String>);

#[derive(Default)]
struct Group {
    summary: v1::StatsGroup,
    hashes: HashSet<String>,
    tiers: BTreeSet<String>,
    metrics: [Vec<f64>; 6],
}

fn optional<'a>(row: &'a Row, column: usize) -> rusqlite::Result<Option<&'a str>> {
    Ok(row.get_ref(column)?.as_str_or_null()?)
}

fn text<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a str> {
    optional(row, column).map(Option::unwrap_or_default)
}

/// Reuses `key`'s buffers.
fn read_key(row: &Row, key: &mut Key) -> rusqlite::Result<()> {
    text(row, 0)?.clone_into(&mut key.0);
    text(row, 1)?.clone_into(&mut key.1);
    key.2 = row.get(2)?;
    Ok(())
}

pub fn summarize(
    database: &Connection,
    root: i64,
    cwd: &Path,
    query: &v1::GetStatsRequest,
) -> Outcome<v1::GetStatsResponse> {
    let key = match query.group_by() {
        GroupBy::Unspecified => "NULL",
        GroupBy::SkillHash => "skill_hash",
        GroupBy::Label => "label",
        GroupBy::Tier => "tier",
    };
    let is_grouped = if key == "NULL" { "true" } else { "key IS NOT NULL" };
    let newest =
        "SELECT *, row_number() OVER (peers ORDER BY ts DESC, position DESC) AS age, min(position) OVER peers AS debut
        FROM turns WINDOW peers AS (PARTITION BY scenario, model_source, key)";
    let order = if query.last.is_some() { "debut, position" } else { "position" };
    let tables = format!(
        "WITH scope AS NOT MATERIALIZED (SELECT *, {key} AS key, {MATCHES} AS matches FROM runs WHERE {IN_SCOPE}),
        turns AS NOT MATERIALIZED (SELECT * FROM scope WHERE matches AND critique_role IS NOT 'rollup'),
        counted AS NOT MATERIALIZED (SELECT * FROM {} AND {is_grouped})",
        query.last.map_or("turns WHERE true".into(), |last| format!("({newest}) WHERE age <= {last}")),
    );
    let values = named_params! {
        ":root": root, ":scenario": query.scenario, ":since": query.since, ":baseline": query.baseline,
        ":branch": query.branch, ":source": query.model_source, ":label": query.label, ":hash": query.skill_hash,
    };
    let each = |select: &str, take: &mut dyn FnMut(&Row) -> rusqlite::Result<()>| {
        let mut statement = database.prepare(&format!("{tables} {select}"))?;
        let mut rows = statement.query(values)?;
        while let Some(row) = rows.next()? {
            take(row)?;
        }
        Ok::<_, rusqlite::Error>(())
    };

    let (mut response, mut groups) = (v1::GetStatsResponse::default(), IndexMap::<Key, Group>::new());
    let (mut current, mut disk) = (Key::default(), Disk { cwd, listings: HashMap::new() });
    let listed = if query.list_runs { LISTED_COLUMNS } else { "" };
    each(&format!("SELECT {RUN_COLUMNS}{listed} FROM counted ORDER BY {order}"), &mut |row| {
        read_key(row, &mut current)?;
        let at =
            groups.get_index_of(&current).unwrap_or_else(|| groups.insert_full(current.clone(), Group::default()).0);
        let is_pruned = !disk.has(text(row, 8)?);
        response.runs.extend(query.list_runs.then(|| past_run(row, is_pruned)).transpose()?);
        groups[at].add_run(row, is_pruned)
    })?;

    // What else was spent on those runs: a critique's evaluator, and turns that lack the key or the filter's value.
    let uncounted = format!("(critique_role IS 'rollup' OR NOT matches OR NOT ({is_grouped}))");
    let others = match (query.last, query.label.as_ref().or(query.skill_hash.as_ref())) {
        (Some(_), _) => {
            "run_id IN (SELECT run_id FROM counted) AND position NOT IN (SELECT position FROM counted)".into()
        }
        (None, Some(_)) => format!("{uncounted} AND run_id IN (SELECT run_id FROM scope WHERE matches)"),
        (None, None) => uncounted,
    };
    let mut unplaced = HashMap::<String, Vec<_>>::new();
    each(&format!("SELECT scenario, model_source, key, cost_usd, run_id FROM scope WHERE {others}"), &mut |row| {
        read_key(row, &mut current)?;
        match groups.get_mut(&current) {
            Some(group) => group.spend(row.get(3)?),
            None if current.2.is_none() => unplaced.entry(row.get(4)?).or_default().push(row.get(3)?),
            None => {}
        }
        Ok(())
    })?;
    if !unplaced.is_empty() {
        each("SELECT scenario, model_source, key, run_id FROM counted", &mut |row| {
            read_key(row, &mut current)?;
            let costs = unplaced.remove(text(row, 3)?).unwrap_or_default();
            groups.get_mut(&current).into_iter().for_each(|group| costs.iter().for_each(|cost| group.spend(*cost)));
            Ok(())
        })?;
    }
    if key != "NULL" {
        each("SELECT count(*) FROM turns WHERE key IS NULL", &mut |row| {
            row.get(0).map(|count: i64| response.ungrouped_runs = count.unsigned_abs())
        })?;
    }
    response.runs.reverse();
    response.runs.sort_by(|a, b| b.ts.cmp(&a.ts));
    response.groups = groups.into_iter().map(|(key, group)| group.finish(key)).collect();
    Ok(response)
}

impl Group {
    fn spend(&mut self, cost: Option<f64>) {
        match cost {
            Some(usd) => *self.summary.total_usd.get_or_insert_default() += usd,
            None => self.summary.unpriced_runs += 1,
        }
    }

    fn add_run(&mut self, row: &Row, is_pruned: bool) -> rusqlite::Result<()> {
        let (summary, tier, ts, has_passed) = (&mut self.summary, text(row, 3)?, text(row, 5)?, row.get(6)?);
        summary.runs += 1;
        summary.passes += u64::from(has_passed);
        summary.pruned_runs += u64::from(is_pruned);
        if has_passed && summary.last_green.as_deref() < Some(ts) {
            ts.clone_into(summary.last_green.get_or_insert_default());
        }
        if let Some(mishap) = row.get(7)? {
            *summary.mishaps.entry(mishap).or_default() += 1;
        }
        if !self.tiers.contains(tier) {
            self.tiers.insert(tier.into());
        }
        if let Some(hash) = optional(row, 4)?.filter(|hash| !self.hashes.contains(*hash)) {
            self.hashes.insert(hash.into());
        }
        for (index, values) in self.metrics.iter_mut().enumerate() {
            values.extend(row.get::<_, Option<f64>>(FIRST_METRIC + index)?);
        }
        self.spend(row.get(FIRST_METRIC)?);
        Ok(())
    }

    fn finish(self, (scenario, model_source, key): Key) -> v1::StatsGroup {
        let [cost_usd, duration_ms, tokens, turns, cache_read_tokens, model_cost_usd] =
            self.metrics.map(|mut values| {
                let last = values.len().checked_sub(1)?;
                let ranks = [0.5, 0.95].map(|share| last.min((share * values.len() as f64) as usize));
                let [p50, p95] = ranks.map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1);
                Some(Spread { p50, p95 })
            });
        v1::StatsGroup {
            scenario,
            model_source,
            key,
            distinct_skill_hashes: self.hashes.len() as u64,
            tiers: self.tiers.into_iter().collect(),
            cost_usd,
            duration_ms,
            tokens,
            turns,
            cache_read_tokens,
            model_cost_usd,
            ..self.summary
        }
    }
}

fn past_run(row: &Row, pruned: bool) -> rusqlite::Result<v1::PastRun> {
    Ok(v1::PastRun {
        ts: row.get("ts")?,
        scenario: row.get("scenario")?,
        run_id: row.get("run_id")?,
        command: row.get("command")?,
        pass: row.get("pass")?,
        result: row.get("result")?,
        mishap: row.get("mishap")?,
        skill_hash: row.get("skill_hash")?,
        label: row.get("label")?,
        tier: row.get("tier")?,
        model_source: row.get("model_source")?,
        turn: row.get("turn")?,
        critique_role: row.get("critique_role")?,
        cost_usd: row.get("cost_usd")?,
        duration_ms: row.get("duration_ms")?,
        run_dir: row.get("out_dir")?,
        pruned,
    })
}

/// Says which run dirs exist, with one listing for each scenario and not one system call for each run.
struct Disk<'a> {
    cwd: &'a Path,
    listings: HashMap<String, HashSet<OsString>>,
}

impl Disk<'_> {
    fn has(&mut self, run_dir: &str) -> bool {
        let (folder, name) = run_dir.trim_end_matches('/').rsplit_once('/').unwrap_or((".", run_dir));
        if let Some(listing) = self.listings.get(folder) {
            return listing.contains(OsStr::new(name));
        }
        let entries = self.cwd.join(folder).read_dir().into_iter().flatten().flatten();
        self.listings
            .entry(folder.into())
            .or_insert(entries.map(|entry| entry.file_name()).collect())
            .contains(OsStr::new(name))
    }
}
