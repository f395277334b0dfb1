//! An eval's folder. It is the truth about the eval: reports are made from it, and an eval that was cut short goes on from it.

use super::home;
use super::plan::{FORMAT_VERSION, Plan, Slot};
use crate::run_dir::RunDir;
use crate::run_dir::results::latest_result;
use cowork_plan::fs::{MAX_RECORD_BYTES, read, read_text, write_atomically};
use cowork_plan::source_tree::may_be_in_work_tree;
use cowork_types::error::Context;
use cowork_types::eval::cases::{Run, Status};
use cowork_types::eval::{End, Eval, Manifest};
use cowork_types::json::{self, Fields, to_value};
use cowork_types::paths::name;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::{Error, Result};
use cowork_verdict::eval::{record::record, summarize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub const MANIFEST: &str = "manifest.json";
const RUNS: &str = "runs.jsonl";
/// A line for each run that was begun, since a daemon may die between storing a run and entering it in `RUNS`.
const STARTED: &str = "started.jsonl";
/// Under `home`: for each eval that has not got to its end, a file that is named by its key and holds its folder's path.
const UNFINISHED: &str = ".unfinished";

pub fn is_eval(dir: &Path) -> bool {
    dir.join(RUNS).is_file() && dir.join(MANIFEST).is_file()
}

/// By its folder or its id. For any other path, it is the newest eval of that.
pub fn locate(target: &str, settings: &Settings) -> Result<PathBuf> {
    let (path, home) = (settings.absolute(target.as_ref()), home(settings)?);
    if let Some(dir) = [path.clone(), home.join(target)].into_iter().find(|dir| is_eval(dir)) {
        return Ok(dir);
    }
    let mut all = Vec::from_iter(home.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
    all.sort();
    let is_of_it = |dir: &PathBuf| {
        read(&dir.join(MANIFEST))["options"].list("targets").iter().any(|it| it.as_str() == path.to_str())
    };
    all.into_iter().rfind(is_of_it).ok_or_else(|| {
        Error::usage(format!("{target} is no eval, and {} holds none of it", home.display()))
            .hint("Name the folder that `cowork eval` printed.")
    })
}

fn manifest(dir: &Path) -> Result<Manifest> {
    let file = dir.join(MANIFEST);
    let manifest: Manifest =
        json::parse(&read_text(&file, "the eval's manifest", MAX_RECORD_BYTES)?).cannot_path("read", &file)?;
    match manifest.format_version {
        FORMAT_VERSION if manifest.arms.len() == 2 => Ok(manifest),
        _ => Err(Error::usage(format!("{} is from another tool, or from a newer cowork", dir.display()))),
    }
}

/// A line that a killed daemon left half written is passed over.
fn lines(dir: &Path, name: &str) -> Result<Vec<Run>> {
    let text = read_text(&dir.join(name), "the eval's runs", MAX_RECORD_BYTES)?;
    Ok(text.lines().filter_map(|line| json::parse(line).ok()).collect())
}

fn latest(runs: Vec<Run>) -> Vec<Run> {
    BTreeMap::from_iter(runs.into_iter().map(|run| (run.slot(), run))).into_values().collect()
}

pub fn open(dir: &Path) -> Result<Eval> {
    let (manifest, runs) = (manifest(dir)?, latest(lines(dir, RUNS)?));
    Ok(Eval { dir: dir.into(), summary: summarize(&manifest, &runs), manifest, runs })
}

/// What an earlier attempt at the same eval has done.
pub struct Earlier {
    pub dir: PathBuf,
    manifest: Manifest,
    /// Every run that it made, lost ones too, and those of them that it did not get to enter.
    runs: Vec<Run>,
    unentered: usize,
}

impl Earlier {
    /// `is_fresh` and `must_resume` are the two flags.
    pub fn wanted(plan: &Plan, is_fresh: bool, must_resume: bool) -> Result<Option<Self>> {
        match if is_fresh { None } else { Self::find(plan)? } {
            None if must_resume => Err(Error::usage("there is no unfinished eval of these cases, files and models")
                .hint("Give the same path and flags as before, or drop --resume.")),
            found => Ok(found),
        }
    }

    fn find(plan: &Plan) -> Result<Option<Self>> {
        let pointer = home(&plan.settings)?.join(UNFINISHED).join(&plan.manifest.key);
        let dir = plan.manifest.options.out.clone().or_else(|| fs::read_to_string(pointer).ok().map(Into::into));
        let Some((dir, manifest)) = dir.and_then(|dir| Some((dir.clone(), manifest(&dir).ok()?))) else {
            return Ok(None);
        };
        if manifest.key != plan.manifest.key || manifest.end.as_ref().is_some_and(|end| end.stopped_early.is_none()) {
            return Ok(None);
        }
        let mut runs = lines(&dir, RUNS)?;
        let (entered, count) =
            (std::collections::HashSet::<_>::from_iter(runs.iter().map(|run| run.run_dir.clone())), runs.len());
        for run in lines(&dir, STARTED)?.into_iter().filter(|run| !entered.contains(&run.run_dir)) {
            let result = run.run_dir.as_ref().and_then(|dir| latest_result(&RunDir(dir.into())).ok());
            if let Some((result, case)) = result.zip(manifest.cases.get(run.case)) {
                runs.push(record(run.clone(), case, manifest.lacks_plugin(run.arm), Some(&result), None));
            }
        }
        Ok(Some(Self { dir, manifest, unentered: runs.len() - count, runs }))
    }

    pub fn spent_usd(&self) -> f64 {
        let of_runs = self.runs.iter().fold(0.0, |sum, run| sum + run.cost_usd);
        self.manifest.end.as_ref().map_or(of_runs, |end| end.cost_usd.max(of_runs))
    }

    /// A run that was lost is made again.
    pub fn pending(earlier: Option<&Self>, plan: &Plan) -> Vec<Slot> {
        let finished = earlier.iter().flat_map(|it| &it.runs).filter(|run| run.status != Status::Lost);
        let finished = std::collections::HashSet::<_>::from_iter(finished.map(Run::slot));
        plan.slots().into_iter().filter(|slot| !finished.contains(&(slot.case, slot.arm, slot.number))).collect()
    }
}

/// An eval that is under way. It holds a lock on its folder.
pub struct Journal {
    pub dir: PathBuf,
    manifest: Manifest,
    pointer: PathBuf,
    scrubber: Scrubber,
    runs: File,
    started: File,
    earlier_seconds: u64,
}

fn is_own_file(name: &str) -> bool {
    let names = [
        MANIFEST,
        RUNS,
        STARTED,
        "arms",
        "report.json",
        "report.md",
        "report.html",
        "aggregate-result.json",
        "benchmark.json",
    ];
    names.contains(&name) || name.starts_with("eval-") || name.ends_with("-workspace")
}

fn lock(dir: &Path) -> Result<File> {
    let file = File::options().create(true).append(true).open(dir.join(RUNS)).cannot_path("write in", dir)?;
    let busy =
        |_| Error::runtime(format!("the eval in {} is still under way", dir.display())).hint("`cowork jobs` lists it.");
    file.try_lock().map_err(busy).map(|()| file)
}

/// `--out` may name a folder that is in use. An earlier eval there is moved aside, and anything else is left alone.
fn make_room(dir: &Path) -> Result<()> {
    let own = Vec::from_iter(
        dir.read_dir().into_iter().flatten().flatten().map(|it| it.path()).filter(|it| is_own_file(&name(it))),
    );
    let Some(first) = own.first() else { return Ok(()) };
    let Some(earlier) = manifest(dir).ok().filter(|_| is_eval(dir)) else {
        return Err(Error::usage(format!("{} exists, and is no part of an earlier eval", first.display()))
            .hint("Give --out another folder."));
    };
    let (_lock, aside) = (lock(dir)?, dir.join("earlier").join(cowork_types::file_names::slug(&earlier.id)));
    fs::create_dir_all(&aside).cannot_path("create", &aside)?;
    own.iter().try_for_each(|path| fs::rename(path, aside.join(&*name(path))).cannot_path("move", path))
}

impl Journal {
    /// `id` and `now` are for an eval that starts anew.
    pub fn begin(
        plan: &mut Plan,
        earlier: Option<Earlier>,
        [id, now]: [String; 2],
        scrubber: &Scrubber,
    ) -> Result<Self> {
        let home = home(&plan.settings)?;
        (plan.manifest.id, plan.manifest.started_at) =
            earlier.as_ref().map_or((id, now), |it| (it.manifest.id.clone(), it.manifest.started_at.clone()));
        let usual = home.join(&plan.manifest.id);
        let dir = earlier.as_ref().map(|it| &it.dir).or(plan.manifest.options.out.as_ref()).unwrap_or(&usual).clone();
        if earlier.is_none() {
            make_room(&dir)?;
        }
        // A transcript is as private here as in its run dir.
        let private = fs::DirBuilder::new().recursive(true).mode(0o700).create(home.join(UNFINISHED));
        private.and_then(|()| fs::create_dir_all(&dir)).cannot_path("create", &dir)?;
        let runs = lock(&dir)?;
        // A copy that git does not track would be mounted empty, and one cannot be moved to another disk.
        let device = |path: &Path| path.metadata().map(|it| std::os::unix::fs::MetadataExt::dev(&it)).ok();
        plan.keep_arms(
            &if may_be_in_work_tree(&dir) || device(&dir) != device(&home) { &usual } else { &dir }.join("arms"),
        )?;
        let journal = Self {
            started: File::options().create(true).append(true).open(dir.join(STARTED)).cannot_path("write in", &dir)?,
            pointer: home.join(UNFINISHED).join(&plan.manifest.key),
            manifest: plan.manifest.clone(),
            scrubber: scrubber.clone(),
            earlier_seconds: earlier.as_ref().and_then(|it| it.manifest.end.as_ref()).map_or(0, |end| end.seconds),
            runs,
            dir,
        };
        journal.write_manifest()?;
        write_atomically(&journal.pointer, &journal.dir.to_string_lossy())?;
        if let Some(Earlier { runs, unentered, .. }) = earlier {
            for (mut file, name) in [(&journal.runs, RUNS), (&journal.started, STARTED)] {
                let is_torn =
                    fs::read(journal.dir.join(name)).is_ok_and(|bytes| bytes.last().is_some_and(|last| *last != b'\n'));
                file.write_all(if is_torn { b"\n" } else { b"" }).cannot_path("write in", &journal.dir)?;
            }
            runs[runs.len() - unentered..].iter().try_for_each(|run| journal.finished(run))?;
        }
        Ok(journal)
    }

    fn write_manifest(&self) -> Result<()> {
        let mut manifest = self.manifest.clone();
        for case in &mut manifest.cases {
            let texts = [&mut case.name, &mut case.prompt]
                .into_iter()
                .chain(case.checks.iter_mut().map(|check| &mut check.name));
            texts.for_each(|text| *text = self.scrubber.text(text).into());
            self.scrubber.value(&mut case.export);
        }
        manifest.refused.iter_mut().for_each(|refusal| refusal.why = self.scrubber.text(&refusal.why).into());
        write_atomically(
            &self.dir.join(MANIFEST),
            &serde_json::to_string_pretty(&manifest).cannot("write the manifest")?,
        )
    }

    fn append(&self, mut file: &File, run: &Run) -> Result<()> {
        let run = Run { error: run.error.as_ref().map(|why| self.scrubber.text(why).into()), ..run.clone() };
        file.write_all(format!("{}\n", to_value(run)).as_bytes()).cannot_path("write in", &self.dir)
    }

    pub fn started(&self, run: &Run) -> Result<()> {
        self.append(&self.started, run)
    }

    pub fn finished(&self, run: &Run) -> Result<()> {
        self.append(&self.runs, run)
    }

    pub fn end(mut self, end: End) -> Result<Eval> {
        let is_whole = end.stopped_early.is_none();
        self.manifest.end = Some(End { seconds: end.seconds + self.earlier_seconds, ..end });
        self.write_manifest()?;
        if is_whole && fs::read_to_string(&self.pointer).is_ok_and(|dir| Path::new(&dir) == self.dir) {
            let _ = fs::remove_file(&self.pointer);
        }
        open(&self.dir)
    }
}
