//! The run index: a line of `index.jsonl` in the runs root, and a row in SQLite. Run dirs are the truth.

use cowork_core::Result;
use cowork_core::error::Context;
use cowork_core::json::Fields;
use rusqlite::{Connection, params};
use rusqlite_migration::{M, Migrations};
use serde_json::Value;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Released steps never change; a new one is appended.
const MIGRATIONS: &[M] = &[M::up(
    "CREATE TABLE runs (
        out_dir      TEXT    NOT NULL,
        turn         INTEGER NOT NULL,
        runs_root    TEXT    NOT NULL,
        ts           TEXT    NOT NULL,
        scenario     TEXT    NOT NULL,
        model_source TEXT    NOT NULL,
        pass         INTEGER NOT NULL,
        line         TEXT    NOT NULL,
        PRIMARY KEY (out_dir, turn)
    ) STRICT;
    CREATE INDEX runs_by_scenario ON runs (runs_root, scenario, ts);",
)];

pub struct Index {
    file: PathBuf,
    /// Opened on first use, so that a damaged database stops no run.
    database: Mutex<Option<Connection>>,
}

impl Index {
    pub fn new(file: PathBuf) -> Self {
        Self { file, database: Mutex::default() }
    }

    fn with_database<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut slot = crate::lock(&self.database);
        let database = match slot.take() {
            Some(database) => database,
            None => {
                let mut database = Connection::open(&self.file).cannot_path("open", &self.file)?;
                database
                    .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
                    .cannot_path("open", &self.file)?;
                Migrations::from_slice(MIGRATIONS).to_latest(&mut database).cannot_path("upgrade", &self.file)?;
                database
            }
        };
        work(slot.insert(database)).cannot_path("use", &self.file)
    }

    pub fn add(&self, runs_root: &Path, row: &Value) -> Result<()> {
        let (line, file) = (row.to_string(), runs_root.join("index.jsonl"));
        append_line(&file, &line).cannot_path("append to", &file)?;
        let values = params![
            row.text("outDir"),
            row["turn"].as_i64(),
            runs_root.to_string_lossy(),
            row.text("ts"),
            row.text("scenario"),
            row.text("modelSource"),
            row["pass"] == true,
            line,
        ];
        self.with_database(|database| {
            database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values).map(drop)
        })
    }

    pub fn count(&self) -> Result<u64> {
        self.with_database(|database| database.query_row("SELECT count(*) FROM runs", [], |row| row.get(0)))
            .map(i64::unsigned_abs)
    }
}

/// One write, which starts a new line if an earlier writer died in the middle of one.
fn append_line(path: &Path, line: &str) -> std::io::Result<()> {
    let mut file = File::options().create(true).read(true).append(true).open(path)?;
    let mut last = *b"\n";
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    file.write_all(format!("{}{line}\n", if last == *b"\n" { "" } else { "\n" }).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_last_line_loses_no_later_row() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("index.jsonl"), r#"{"v":1,"ts"#).unwrap();
        let index = Index::new(dir.path().join("index.db"));
        let row = serde_json::json!({"outDir": "/r/s/1", "turn": 1, "ts": "t", "scenario": "s", "modelSource": "script", "pass": true});
        index.add(dir.path(), &row).unwrap();
        assert_eq!(
            std::fs::read_to_string(dir.path().join("index.jsonl")).unwrap().lines().nth(1),
            Some(row.to_string().as_str())
        );
        assert_eq!(Index::new(dir.path().join("index.db")).count().unwrap(), 1);
    }
}
