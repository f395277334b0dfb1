//! The runs of a `stats` query, a page at a time. It reads a snapshot of its own, so a slow client holds up nobody.

use super::tally::Disk;
use cowork_proto::v1;
use rusqlite::{Connection, OpenFlags, Row};
use std::path::Path;

const PAGE_RUNS: usize = 500;

pub struct Listing {
    snapshot: Connection,
    root: i64,
    /// Of the rows that are left, in the order to give them.
    positions: std::vec::IntoIter<i64>,
    disk: Disk,
}

impl Listing {
    /// Nothing may write to `database` until this returns.
    pub(super) fn new(database: &Connection, root: i64, positions: Vec<i64>, disk: Disk) -> rusqlite::Result<Self> {
        let file = Path::new(database.path().unwrap_or_default());
        let snapshot = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // The first read fixes what a transaction sees.
        snapshot.execute_batch("BEGIN")?;
        snapshot.query_row("SELECT count(*) FROM roots", [], |_| Ok(()))?;
        Ok(Self { snapshot, root, positions: positions.into_iter(), disk })
    }

    fn page(&mut self) -> rusqlite::Result<Vec<v1::PastRun>> {
        let mut select =
            self.snapshot.prepare_cached(&format!("SELECT {COLUMNS} FROM runs WHERE root = ? AND position = ?"))?;
        let read = |position| select.query_row([self.root, position], |row| past_run(row, &mut self.disk));
        self.positions.by_ref().take(PAGE_RUNS).map(read).collect()
    }
}

impl Iterator for Listing {
    type Item = cowork_types::Result<Vec<v1::PastRun>>;

    fn next(&mut self) -> Option<Self::Item> {
        use cowork_types::error::Context;
        (self.positions.len() > 0).then(|| self.page().cannot("read the index of runs"))
    }
}

/// Those that [`past_run`] reads. It takes them by number, since a lookup by name would cost more than the rest.
pub(super) const COLUMNS: &str = "ts, scenario, run_id, command, pass, result, mishap, skill_hash, label, tier,
    model_source, turn, critique_role, cost_usd, duration_ms, out_dir, project";

pub(super) fn past_run(row: &Row, disk: &mut Disk) -> rusqlite::Result<v1::PastRun> {
    let run_dir: String = row.get(15)?;
    Ok(v1::PastRun {
        ts: row.get(0)?,
        scenario: row.get(1)?,
        run_id: row.get(2)?,
        command: row.get(3)?,
        pass: row.get(4)?,
        result: row.get(5)?,
        mishap: row.get(6)?,
        skill_hash: row.get(7)?,
        label: row.get(8)?,
        tier: row.get(9)?,
        model_source: row.get(10)?,
        turn: row.get(11)?,
        critique_role: row.get(12)?,
        cost_usd: row.get(13)?,
        duration_ms: row.get(14)?,
        project: row.get(16)?,
        pruned: !disk.has(&run_dir),
        run_dir,
    })
}
