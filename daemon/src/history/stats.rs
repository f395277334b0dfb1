//! Chooses the index's rows that a `stats` query is about, and has them summed up.

use super::listing::Listing;
use super::project;
use super::store::Outcome;
use super::tally::{Key, Tally};
use cowork_proto::v1;
use cowork_proto::v1::get_stats_request::GroupBy;
use cowork_types::settings::Settings;
use rusqlite::{Connection, Row, ToSql};
use std::collections::HashMap;

/// A condition, the name of its parameter, and the value if the query has one.
type Filter<'a> = (&'static str, &'static str, &'a Option<String>);

/// Leaves out those with no value, which would still cost time on every row.
fn all_of(filters: &[Filter]) -> String {
    let given = filters.iter().filter(|(.., value)| value.is_some()).map(|(condition, ..)| *condition);
    given.chain(["true"]).collect::<Vec<_>>().join(" AND ")
}

fn key_of(row: &Row) -> rusqlite::Result<Key> {
    Ok((row.get(0)?, row.get(1)?, row.get(2)?))
}

pub fn summarize(
    database: &Connection,
    root: i64,
    settings: &Settings,
    query: &v1::GetStatsRequest,
) -> Outcome<(v1::GetStatsResponse, Option<Listing>)> {
    let is_own = project::condition(database, settings, query.project.as_deref(), query.all_projects)?;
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
    let in_scope = [
        ("scenario = :scenario", ":scenario", &query.scenario),
        ("ts >= :since", ":since", &query.since),
        ("baseline = :baseline", ":baseline", &query.baseline),
        ("branch = :branch", ":branch", &query.branch),
        ("model_source = :source", ":source", &query.model_source),
    ];
    let matching = [
        ("label IS :label", ":label", &query.label),
        ("coalesce(instr(skill_hash, :hash) = 1 OR instr(:hash, skill_hash) = 1, false)", ":hash", &query.skill_hash),
    ];
    let (scope, matches) = (all_of(&in_scope), all_of(&matching));
    let tables = format!(
        "WITH scope AS NOT MATERIALIZED (SELECT *, {key} AS key, ({matches}) AS matches FROM runs WHERE root = {root} AND {scope} AND {is_own}),
        turns AS NOT MATERIALIZED (SELECT * FROM scope WHERE matches AND critique_role IS NOT 'rollup'),
        counted AS NOT MATERIALIZED (SELECT * FROM {} AND {is_grouped})",
        query.last.map_or("turns WHERE true".into(), |last| format!("({newest}) WHERE age <= {last}")),
    );
    let given = in_scope.iter().chain(&matching).filter_map(|(_, name, value)| Some((*name, value.as_ref()? as _)));
    let values: Vec<(&str, &dyn ToSql)> = given.collect();
    let each = |select: &str, take: &mut dyn FnMut(&Row) -> rusqlite::Result<()>| {
        let mut statement = database.prepare(&format!("{tables} {select}"))?;
        let mut rows = statement.query(&*values)?;
        while let Some(row) = rows.next()? {
            take(row)?;
        }
        Ok::<_, rusqlite::Error>(())
    };

    let mut response = v1::GetStatsResponse::default();
    // The table itself is in the order of `position`.
    let ordered = if query.last.is_some() { "(SELECT * FROM counted ORDER BY debut, position)" } else { "counted" };
    let Tally { mut groups, disk, .. } =
        Tally::of(database, &settings.cwd, |tally| each(&format!("SELECT {tally} FROM {ordered}"), &mut |_| Ok(())))?;
    let mut listing = None;
    if query.list_runs {
        let mut positions = Vec::new();
        each("SELECT position FROM counted ORDER BY ts DESC, position DESC", &mut |row| {
            row.get(0).map(|position| positions.push(position))
        })?;
        listing = Some(Listing::new(database, root, positions, disk)?);
    }

    // What else was spent on those runs: a critique's evaluator, and turns that lack the key or the filter's value.
    let uncounted = format!("(critique_role IS 'rollup' OR NOT matches OR NOT ({is_grouped}))");
    let others = match (query.last, query.label.as_ref().or(query.skill_hash.as_ref())) {
        (Some(_), _) => {
            "run_id IN (SELECT run_id FROM counted) AND position NOT IN (SELECT position FROM counted)".into()
        }
        (None, Some(_)) => format!("{uncounted} AND run_id IN (SELECT run_id FROM scope WHERE matches)"),
        // Written so, it is answered from the index of roll-ups.
        (None, None) if key == "NULL" => "critique_role = 'rollup'".into(),
        (None, None) => uncounted,
    };
    let mut unplaced = HashMap::<String, Vec<_>>::new();
    each(&format!("SELECT scenario, model_source, key, cost_usd, run_id FROM scope WHERE {others}"), &mut |row| {
        let key = key_of(row)?;
        match groups.get_mut(&key) {
            Some(group) => group.spend(row.get(3)?),
            None if key.2.is_none() => unplaced.entry(row.get(4)?).or_default().push(row.get(3)?),
            None => {}
        }
        Ok(())
    })?;
    if !unplaced.is_empty() {
        each("SELECT scenario, model_source, key, run_id FROM counted", &mut |row| {
            let costs = unplaced.remove(row.get_ref(3)?.as_str()?).unwrap_or_default();
            groups
                .get_mut(&key_of(row)?)
                .into_iter()
                .for_each(|group| costs.iter().for_each(|cost| group.spend(*cost)));
            Ok(())
        })?;
    }
    if key != "NULL" {
        each("SELECT count(*) FROM turns WHERE key IS NULL", &mut |row| {
            row.get(0).map(|count: i64| response.ungrouped_runs = count.unsigned_abs())
        })?;
    }

    response.groups = groups.into_iter().map(|(key, group)| group.finish(key)).collect();
    Ok((response, listing))
}
