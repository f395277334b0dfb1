//! Sums up runs by group, as an SQL aggregate: SQLite hands a function its arguments far faster than it hands out rows.
//! Memory holds a few numbers a run, and no text.

use cowork_proto::v1;
use cowork_proto::v1::stats_group::Spread;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rusqlite::Connection;
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::{Null, ValueRef};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};

const CALL: &str = "tally(scenario, model_source, key, tier, skill_hash, ts, pass, mishap, out_dir,
    cost_usd, duration_ms, tokens, turns, cache_read_tokens, model_cost_usd)";

const FIRST_METRIC: usize = 9;

/// Scenario, model source, and the value of what is grouped by.
pub type Key = (String, String, Option<String>);

#[derive(Default)]
pub struct Tally {
    /// In the order of their first runs.
    pub groups: IndexMap<Key, Group, RandomState>,
    pub disk: Disk,
    /// Its buffers serve every row.
    current: Key,
}

#[derive(Default)]
pub struct Group {
    summary: v1::StatsGroup,
    hashes: HashSet<String, RandomState>,
    tiers: BTreeSet<String>,
    metrics: [Vec<f64>; 6],
}

struct StatsAggregate {
    cwd: PathBuf,
    done: Sender<Tally>,
}

impl Tally {
    /// `select` runs a query whose one column is the expression that it is given.
    pub fn of(
        database: &Connection,
        cwd: &Path,
        select: impl FnOnce(&str) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<Self> {
        let (done, finished) = channel();
        let tallying = StatsAggregate { cwd: cwd.into(), done };
        database.create_aggregate_function("tally", -1, FunctionFlags::SQLITE_UTF8, tallying)?;
        select(CALL).map(|()| finished.try_recv().unwrap_or_default())
    }
}

fn optional<'a>(run: &'a Context, column: usize) -> rusqlite::Result<Option<&'a str>> {
    Ok(run.get_raw(column).as_str_or_null()?)
}

fn text<'a>(run: &'a Context, column: usize) -> rusqlite::Result<&'a str> {
    optional(run, column).map(Option::unwrap_or_default)
}

impl Aggregate<Tally, Null> for StatsAggregate {
    fn init(&self, _: &mut Context) -> rusqlite::Result<Tally> {
        Ok(Tally { disk: Disk::new(&self.cwd), ..Tally::default() })
    }

    fn step(&self, run: &mut Context, Tally { groups, disk, current }: &mut Tally) -> rusqlite::Result<()> {
        text(run, 0)?.clone_into(&mut current.0);
        text(run, 1)?.clone_into(&mut current.1);
        current.2 = optional(run, 2)?.map(str::to_owned);
        let at =
            groups.get_index_of(current).unwrap_or_else(|| groups.insert_full(current.clone(), Group::default()).0);
        groups[at].add_run(run, !disk.has(text(run, 8)?))
    }

    fn finalize(&self, _: &mut Context, tally: Option<Tally>) -> rusqlite::Result<Null> {
        tally.into_iter().for_each(|tally| drop(self.done.send(tally)));
        Ok(Null)
    }
}

impl Group {
    pub fn spend(&mut self, cost: Option<f64>) {
        match cost {
            Some(usd) => *self.summary.total_usd.get_or_insert_default() += usd,
            None => self.summary.unpriced_runs += 1,
        }
    }

    fn add_run(&mut self, run: &Context, is_pruned: bool) -> rusqlite::Result<()> {
        let (summary, tier, has_passed) = (&mut self.summary, text(run, 3)?, run.get_raw(6) == ValueRef::Integer(1));
        summary.runs += 1;
        summary.passes += u64::from(has_passed);
        summary.pruned_runs += u64::from(is_pruned);
        let ts = text(run, 5)?;
        if has_passed && summary.last_green.as_deref() < Some(ts) {
            ts.clone_into(summary.last_green.get_or_insert_default());
        }
        if let Some(mishap) = optional(run, 7)? {
            *summary.mishaps.entry(mishap.into()).or_default() += 1;
        }
        if !self.tiers.contains(tier) {
            self.tiers.insert(tier.into());
        }
        if let Some(hash) = optional(run, 4)?.filter(|hash| !self.hashes.contains(*hash)) {
            self.hashes.insert(hash.into());
        }
        let figures: [_; 6] = std::array::from_fn(|index| run.get_raw(FIRST_METRIC + index).as_f64().ok());
        self.metrics
            .iter_mut()
            .zip(figures)
            .for_each(|(values, figure)| figure.into_iter().for_each(|f| values.push(f)));
        self.spend(figures[0]);
        Ok(())
    }

    pub fn finish(self, (scenario, model_source, key): Key) -> v1::StatsGroup {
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

/// Says which run dirs exist, with one listing for each scenario and not one system call for each run.
#[derive(Default)]
pub struct Disk {
    cwd: PathBuf,
    listings: HashMap<String, HashSet<OsString, RandomState>, RandomState>,
}

impl Disk {
    /// `cwd` is where a relative run dir starts.
    pub fn new(cwd: &Path) -> Self {
        Self { cwd: cwd.into(), ..Self::default() }
    }

    pub fn has(&mut self, run_dir: &str) -> bool {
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
