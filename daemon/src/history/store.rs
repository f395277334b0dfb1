//! The SQLite copy of each runs root's `index.jsonl`. It holds nothing else, so a damaged one is thrown away.

use cowork_store::history::INDEX;
use cowork_store::history::row::Row;
use cowork_store::history::row::parse_line;
use cowork_store::run_dir::RunDir;
use cowork_types::error::Context;
use cowork_types::text::sha256_hex;
use cowork_types::{Error, Result};
use rusqlite::{Connection, ErrorCode, TransactionBehavior, params};
use rusqlite_migration::{M, Migrations};
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Released steps never change; a new one is appended.
const MIGRATIONS: &[M] =
    &[M::up(include_str!("schema-1.sql")), M::up(include_str!("schema-2.sql")), M::up(include_str!("schema-3.sql"))];

const MAX_LINE_BYTES: u64 = 1 << 20;
/// How much of what was read last must be unchanged for the file to count as only appended to.
const SEAM_BYTES: u64 = 4096;

pub enum Fault {
    Database(rusqlite::Error),
    Other(Error),
}

pub type Outcome<T> = Result<T, Fault>;

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub struct Store {
    file: PathBuf,
    /// With the identity of the file that it has open.
    open: Option<(Connection, Option<u64>)>,
    is_closed: bool,
}

impl Store {
    pub fn new(file: PathBuf) -> Self {
        Self { file, open: None, is_closed: false }
    }

    fn inode(&self) -> Option<u64> {
        self.file.metadata().ok().map(|found| found.ino())
    }

    /// Later work is refused, so that no file of the database changes after this.
    pub fn close(&mut self) {
        (self.open, self.is_closed) = (None, true);
    }

    fn discard(&mut self) {
        self.open = None;
        ["db", "db-wal", "db-shm"]
            .iter()
            .for_each(|ending| drop(std::fs::remove_file(self.file.with_extension(ending))));
    }

    fn connect(&self) -> Outcome<Connection> {
        let mut database = Connection::open(&self.file)?;
        // Large pages save a scan most of its system calls. A database that exists keeps those that it has.
        database.execute_batch(
            "PRAGMA page_size = 32768; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL;
            PRAGMA journal_size_limit = 4194304",
        )?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut database).map_err(|error| match error {
            rusqlite_migration::Error::RusqliteError { err, .. } => err,
            other => rusqlite::Error::ToSqlConversionFailure(other.into()),
        })?;
        Ok(database)
    }

    fn attempt<T>(&mut self, work: &impl Fn(&mut Connection) -> Outcome<T>) -> Outcome<T> {
        if self.open.as_ref().is_some_and(|(_, inode)| *inode != self.inode()) {
            self.discard();
        }
        let open = match self.open.take() {
            Some(open) => open,
            None => (self.connect()?, self.inode()),
        };
        work(&mut self.open.insert(open).0)
    }

    pub fn with<T>(&mut self, work: impl Fn(&mut Connection) -> Outcome<T>) -> Result<T> {
        if self.is_closed {
            return Err(Error::runtime("the daemon is stopping"));
        }
        let is_passing = |error: &rusqlite::Error| {
            matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseBusy | ErrorCode::DiskFull))
        };
        let outcome = match self.attempt(&work) {
            Err(Fault::Database(error)) if !is_passing(&error) => {
                tracing::warn!(%error, "the index cannot be used, and is built again");
                self.discard();
                self.attempt(&work)
            }
            outcome => outcome,
        };
        outcome.or_else(|fault| match fault {
            Fault::Database(error) => Err(error).cannot_path("use", &self.file),
            Fault::Other(error) => Err(error),
        })
    }
}

/// How far a runs root's file has been read.
#[derive(Default)]
pub struct Root {
    pub id: i64,
    /// The inode, size and time of change of the file that was read.
    version: String,
    bytes: i64,
    seam: String,
    lines: i64,
    runs: i64,
    pub bad_lines: i64,
    pub first_bad_line: Option<i64>,
}

pub fn count(database: &Connection) -> Outcome<u64> {
    Ok(database.query_row("SELECT coalesce(sum(runs), 0) FROM roots", [], |row| row.get::<_, i64>(0))?.unsigned_abs())
}

pub fn forget(database: &Connection, runs_root: &Path) -> Outcome<()> {
    database.execute("DELETE FROM roots WHERE path = ?", [runs_root.to_string_lossy()])?;
    Ok(())
}

/// CI jobs leave many temporary roots behind.
pub fn forget_missing_roots(database: &mut Connection) -> Outcome<()> {
    let roots = paths(database, "SELECT path FROM roots", [])?;
    roots.iter().filter(|root| !root.join(INDEX).exists()).try_for_each(|root| forget(database, root))
}

/// The newest with this id that is still on disk, in any known runs root.
pub fn run_dir(database: &mut Connection, run_id: &str) -> Outcome<Option<RunDir>> {
    for root in paths(database, "SELECT path FROM roots", [])? {
        match follow(database, &root) {
            // One root that cannot be read must not hide the runs of the others.
            Err(Fault::Other(error)) => tracing::warn!(%error, "the index is behind"),
            followed => drop(followed?),
        }
    }
    // An index on `run_id` would slow the reading of every row, for a call that is rare.
    let dirs = paths(database, "SELECT out_dir FROM runs WHERE run_id = ? ORDER BY ts DESC", [run_id])?;
    Ok(dirs.into_iter().find(|dir| dir.is_absolute() && dir.is_dir()).map(RunDir))
}

fn paths(database: &Connection, select: &str, values: impl rusqlite::Params) -> rusqlite::Result<Vec<PathBuf>> {
    database.prepare(select)?.query_map(values, |row| row.get::<_, String>(0).map(PathBuf::from))?.collect()
}

fn version_of(file: &std::fs::Metadata) -> String {
    format!("{}:{}:{}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

fn seam(file: &File, end: i64) -> std::io::Result<String> {
    let start = end.unsigned_abs().saturating_sub(SEAM_BYTES);
    let mut bytes = vec![0; (end.unsigned_abs() - start) as usize];
    file.read_exact_at(&mut bytes, start)?;
    Ok(format!("{}:{}", file.metadata()?.ino(), sha256_hex(bytes)))
}

fn known_root(database: &Connection, runs_root: &Path) -> Outcome<Root> {
    database.execute("INSERT OR IGNORE INTO roots (path) VALUES (?)", [runs_root.to_string_lossy()])?;
    let sql = "SELECT id, version, bytes, seam, lines, runs, bad_lines, first_bad_line FROM roots WHERE path = ?";
    let (id, version, bytes, seam, lines, runs, bad_lines, first_bad_line) =
        database.query_row(sql, [runs_root.to_string_lossy()], |row| row.try_into())?;
    Ok(Root { id, version, bytes, seam, lines, runs, bad_lines, first_bad_line })
}

/// Takes in what has been appended to the root's file, or all of it if it has changed in another way.
pub fn follow(database: &mut Connection, runs_root: &Path) -> Outcome<Root> {
    let path = runs_root.join(INDEX);
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return forget(database, runs_root).map(|()| Root::default());
        }
        opened => opened.cannot_path("read", &path)?,
    };
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let (mut root, found) = (known_root(&transaction, runs_root)?, file.metadata().cannot_path("read", &path)?);
    let version = version_of(&found);
    if root.version == version {
        return Ok(root);
    }
    if found.len() <= root.bytes.unsigned_abs() || !seam(&file, root.bytes).is_ok_and(|seam| seam == root.seam) {
        transaction.execute("DELETE FROM runs WHERE root = ?", [root.id])?;
        root = Root { id: root.id, ..Root::default() };
    }
    (&file).seek(SeekFrom::Start(root.bytes.unsigned_abs())).cannot_path("read", &path)?;
    let (mut reader, mut line) = (BufReader::new((&file).take(found.len() - root.bytes.unsigned_abs())), Vec::new());
    while (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).cannot_path("read", &path)? > 0 {
        let is_ended = line.ends_with(b"\n");
        match parse_line::<Row>(&line) {
            Ok(row) => insert(&transaction, &root, &row).map(|()| root.runs += 1)?,
            // Its writer may still be at it.
            Err(_) if !is_ended && (line.len() as u64) < MAX_LINE_BYTES => break,
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) => {
                root.bad_lines += 1;
                root.first_bad_line.get_or_insert(root.lines + 1);
            }
        }
        (root.bytes, root.lines) = (root.bytes + line.len() as i64, root.lines + i64::from(is_ended));
        line.clear();
    }
    let seam = seam(&file, root.bytes).cannot_path("read", &path)?;
    transaction.execute(
        "UPDATE roots SET (version, bytes, seam, lines, runs, bad_lines, first_bad_line) = (?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
        params![version, root.bytes, seam, root.lines, root.runs, root.bad_lines, root.first_bad_line, root.id],
    )?;
    transaction.commit()?;
    Ok(root)
}

fn insert(database: &Connection, root: &Root, row: &Row) -> Outcome<()> {
    let tier = if row.cloud { "cloud" } else { row.effective_fidelity.as_ref().unwrap_or(&row.fidelity) };
    let source = row.model_source.as_deref().unwrap_or("live");
    #[rustfmt::skip]
    let values = params![
        root.id, root.bytes, row.scenario, source, tier, row.skill_hash, row.run_label, row.critique_role, row.ts, row.pass,
        row.mishap, row.cost_usd, row.duration_ms, row.tokens, row.turns, row.cache_read_tokens, row.model_cost_usd,
        row.run_id, row.out_dir, row.baseline, row.git.branch, row.command, row.result, row.turn, row.project,
    ];
    const SQL: &str =
        "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    database.prepare_cached(SQL)?.execute(values)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_of_each_earlier_schema_keeps_its_rows() {
        for version in 1..MIGRATIONS.len() {
            let folder = tempfile::tempdir().unwrap();
            let file = folder.path().join("index.db");
            let mut old = Connection::open(&file).unwrap();
            Migrations::from_slice(MIGRATIONS).to_version(&mut old, version).unwrap();
            let line = r#"{"v":1,"ts":"2026-01-01T00:00:00.000Z","command":"run","scenario":"s","slug":"s","runId":"r","project":"/p",
                "fidelity":"container","baseline":"1","result":"success","pass":true,"signals":[],"outDir":"/gone","git":{}}"#;
            let index = folder.path().join(INDEX);
            std::fs::write(&index, line.replace('\n', "") + "\n").unwrap();
            let (read, index) = (index.metadata().unwrap(), File::open(&index).unwrap());
            old.execute(
                "INSERT INTO roots VALUES (1, ?, ?, ?, ?, 1, 1, 0, NULL)",
                params![
                    folder.path().to_str(),
                    version_of(&read),
                    read.len() as i64,
                    seam(&index, read.len() as i64).unwrap()
                ],
            )
            .unwrap();
            old.execute_batch(
                "INSERT INTO runs (root, position, scenario, model_source, tier, ts, pass, run_id, out_dir, baseline, command, result)
                VALUES (1, 0, 's', 'live', 'container', '2026', 1, 'r', '/gone', '1', 'run', 'success')",
            )
            .unwrap();
            drop(old);

            let look = |database: &mut Connection| -> Outcome<(i64, Option<String>, i64)> {
                let sql = "SELECT count(*), project, user_version FROM runs, pragma_user_version";
                Ok(database.query_row(sql, [], |row| row.try_into())?)
            };
            let (mut store, latest) = (Store::new(file), MIGRATIONS.len() as i64);
            assert_eq!(store.with(look).unwrap(), (1, None, latest));
            store.with(|database| follow(database, folder.path())).unwrap();
            assert_eq!(store.with(look).unwrap(), (1, Some("/p".into()), latest));
        }
    }
}
