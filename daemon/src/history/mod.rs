//! The run index. A run appends a line to `index.jsonl` in its runs root, and SQLite follows that file.

mod listing;
mod pages;
mod project;
mod stats;
mod store;
mod stored_run;
mod tally;

pub use listing::Listing;

use crate::lock;
use cowork_plan::fs::write_atomically;
use cowork_proto::v1;
use cowork_store::history::INDEX;
use cowork_store::history::reindex::Rebuilt;
use cowork_store::locate;
use cowork_types::error::Context;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::{Note, Result};
use serde_json::Value;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use store::Store;

pub struct Index {
    store: Mutex<Store>,
    /// Kept apart, so that a client's greeting never waits for the database.
    count: Mutex<Option<u64>>,
    /// Held while an `index.jsonl` is written, so that a rewrite loses no row.
    writing: Mutex<()>,
}

impl Index {
    pub fn new(file: PathBuf) -> Arc<Self> {
        let index =
            Arc::new(Self { store: Store::new(file).into(), count: Mutex::default(), writing: Mutex::default() });
        index.in_background(store::forget_missing_roots);
        index
    }

    fn with_database<T>(&self, work: impl Fn(&mut rusqlite::Connection) -> store::Outcome<T>) -> Result<T> {
        lock(&self.store).with(|database| {
            let done = work(database)?;
            *lock(&self.count) = Some(store::count(database)?);
            database.release_memory()?;
            Ok(done)
        })
    }

    fn in_background(
        self: &Arc<Self>,
        work: impl Fn(&mut rusqlite::Connection) -> store::Outcome<()> + Send + 'static,
    ) {
        let index = Arc::clone(self);
        tokio::task::spawn_blocking(move || {
            index.with_database(work).unwrap_or_else(|error| tracing::warn!(%error, "the index is behind"))
        });
    }

    pub fn add(self: &Arc<Self>, runs_root: &Path, row: &Value) -> Result<()> {
        let root = runs_root.to_owned();
        let _writing = lock(&self.writing);
        cowork_store::history::append(runs_root, row)?;
        self.in_background(move |database| store::follow(database, &root).map(drop));
        Ok(())
    }

    /// Rows that were not yet copied are in `index.jsonl`, where the next daemon finds them.
    pub fn close(&self) {
        lock(&self.store).close();
    }

    pub fn count(&self) -> Option<u64> {
        *lock(&self.count)
    }

    /// The response has no `runs`. If the query asks for them, they are in the listing.
    pub fn stats(
        &self,
        settings: &Settings,
        query: &v1::GetStatsRequest,
    ) -> Result<(v1::GetStatsResponse, Option<Listing>)> {
        let runs_root = &settings.runs_root()?;
        self.with_database(|database| {
            let root = store::follow(database, runs_root)?;
            let (mut response, listing) = stats::summarize(database, root.id, settings, query)?;
            response.notes.extend(bad_lines(&root, runs_root));
            Ok((response, listing))
        })
    }

    pub fn past_runs(&self, settings: &Settings, query: &v1::ListPastRunsRequest) -> Result<v1::ListPastRunsResponse> {
        let runs_root = &settings.runs_root()?;
        self.with_database(|database| {
            let root = store::follow(database, runs_root)?;
            let page = pages::page(database, root.id, settings, query)?;
            Ok(v1::ListPastRunsResponse { notes: Vec::from_iter(bad_lines(&root, runs_root)), ..page })
        })
    }

    /// A run that has ended, from its run dir: one in the caller's runs root, or else one that the index names.
    pub fn stored_run(&self, run_id: &str, caller: Option<&Settings>) -> Result<Option<v1::GetRunResponse>> {
        let scrubber = caller.map(Scrubber::new).unwrap_or_default();
        let read = || {
            let dir = match caller.map(|settings| locate::by_id(run_id, settings)).transpose()?.flatten() {
                Some(dir) => Some(dir),
                None => self.with_database(|database| store::run_dir(database, run_id))?,
            };
            dir.map(|dir| stored_run::read(run_id, &dir, &scrubber)).transpose()
        };
        read().map_err(|error| scrubber.error(error))
    }

    pub fn reindex(&self, runs_root: &Path) -> Result<v1::ReindexResponse> {
        let (rebuilt, file) = (Rebuilt::scan(runs_root), runs_root.join(INDEX));
        let skipped = rebuilt.skipped.iter().map(|(what, count)| Note::Warning(format!("passed over: {count} {what}")));
        let response =
            v1::ReindexResponse { rebuilt: rebuilt.count() as u64, notes: skipped.map(v1::Note::from).collect() };
        let _writing = lock(&self.writing);
        let old = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound && rebuilt.count() == 0 => return Ok(response),
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.cannot_path("read", &file)?,
        };
        write_atomically(&file, &rebuilt.merge(&old))?;
        self.with_database(|database| store::forget(database, runs_root))?;
        Ok(response)
    }
}

fn bad_lines(root: &store::Root, runs_root: &Path) -> Option<v1::Note> {
    let (file, first, count) = (runs_root.join(INDEX), root.first_bad_line?, root.bad_lines);
    let fault = format!("{}:{first}: {count} line(s) are no valid row, and are left out", file.display());
    Some(Note::Warning(format!("{fault}; `cowork stats --reindex` drops them")).into())
}
