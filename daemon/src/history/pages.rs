//! Past runs, a page for each call. A token names the last row that was given, so rows that are added shift nothing.

use super::listing::{COLUMNS, past_run};
use super::project;
use super::store::Outcome;
use super::tally::Disk;
use cowork_proto::v1;
use cowork_types::settings::Settings;
use cowork_types::{Error, Result};
use rusqlite::{Connection, params};

const DEFAULT_SIZE: u32 = 100;
const MAX_SIZE: u32 = 1000;

fn token(ts: &str, position: i64) -> String {
    hex::encode(format!("{position} {ts}"))
}

/// The time and the position of the row that it names.
fn read_token(token: &str) -> Result<(String, i64)> {
    let read = || {
        let text = String::from_utf8(hex::decode(token).ok()?).ok()?;
        let (position, ts) = text.split_once(' ')?;
        Some((ts.into(), position.parse().ok()?))
    };
    read().ok_or_else(|| {
        Error::usage("the `page_token` is not one that the daemon gave").hint("Leave it out for the first page.")
    })
}

pub fn page(
    database: &Connection,
    root: i64,
    settings: &Settings,
    query: &v1::ListPastRunsRequest,
) -> Outcome<v1::ListPastRunsResponse> {
    let size = if query.page_size == 0 { DEFAULT_SIZE } else { query.page_size.min(MAX_SIZE) };
    let (ts, position) = (!query.page_token.is_empty()).then(|| read_token(&query.page_token)).transpose()?.unzip();
    let is_own = project::condition(database, settings, query.project.as_deref(), query.all_projects)?;
    let mut select = database.prepare(&format!(
        "SELECT {COLUMNS}, position FROM runs
        WHERE root = ?1 AND critique_role IS NOT 'rollup' AND (?2 IS NULL OR scenario = ?2)
            AND (?3 IS NULL OR (ts, position) < (?3, ?4)) AND {is_own}
        ORDER BY ts DESC, position DESC LIMIT ?5"
    ))?;
    let mut disk = Disk::new(&settings.cwd);
    // The row after the page's last only shows that there is another page.
    let values = params![root, query.scenario, ts, position, size + 1];
    let rows = select.query_map(values, |row| Ok((past_run(row, &mut disk)?, row.get("position")?)))?;
    let mut rows = rows.collect::<Result<Vec<_>, _>>()?;
    let has_more = rows.len() > size as usize;
    rows.truncate(size as usize);
    Ok(v1::ListPastRunsResponse {
        next_page_token: rows.last().filter(|_| has_more).map(|(run, at)| token(&run.ts, *at)).unwrap_or_default(),
        runs: rows.into_iter().map(|(run, _)| run).collect(),
        notes: Vec::new(),
    })
}
