//! The result files of the tools whose suites were run, where those tools put them, or else under `--out`.

mod plugin_eval;
mod skill_creator;

pub use plugin_eval::aggregate;

use cowork_plan::fs::write_output;
use cowork_types::Result;
use cowork_types::eval::Eval;
use cowork_types::eval::cases::Format;
use cowork_types::file_names::slug;
use indexmap::IndexMap;
use std::path::{Path, PathBuf};

/// The cases of each suite in one format.
fn suites(eval: &Eval, format: Format) -> IndexMap<&Path, Vec<usize>> {
    let mut all = IndexMap::<_, Vec<_>>::new();
    let cases = eval.manifest.cases.iter().enumerate().filter(|(_, case)| case.format == format);
    cases.for_each(|(index, case)| all.entry(&*case.suite).or_default().push(index));
    all
}

pub fn plugin_eval_cases(eval: &Eval) -> Vec<usize> {
    suites(eval, Format::PluginEval).into_values().flatten().collect()
}

/// Returns each file that sums up a suite, or why it is not written. The eval's own folder holds all that they do.
pub fn write(eval: &Eval) -> Vec<Result<PathBuf>> {
    let (has_out, mut written) = (eval.manifest.options.out.is_some(), Vec::new());
    let mut of_plugins = suites(eval, Format::PluginEval);
    if has_out && !of_plugins.is_empty() {
        of_plugins = [(&*eval.dir, plugin_eval_cases(eval))].into();
    }
    for (suite, cases) in of_plugins {
        let dir = if has_out {
            eval.dir.clone()
        } else {
            suite.join("results").join(eval.manifest.started_at.replace([':', '.'], "-"))
        };
        let file = dir.join("aggregate-result.json");
        written.push(write_output(&file, &format!("{:#}\n", aggregate(eval, &cases))).map(|()| file));
        if !has_out {
            let _ = std::fs::copy(eval.dir.join("report.html"), dir.join("report.html"));
        }
    }
    let of_skills = suites(eval, Format::SkillCreator);
    for cases in of_skills.values() {
        let case = &eval.manifest.cases[cases[0]];
        let workspace = format!("{}-workspace", slug(&case.subject));
        let dir = match case.subject_dir.as_deref().filter(|_| !has_out) {
            Some(skill) => skill_creator::iteration(&skill.with_file_name(workspace), eval, &case.suite),
            None if of_skills.len() == 1 => eval.dir.clone(),
            None => skill_creator::iteration(&eval.dir.join(workspace), eval, &case.suite),
        };
        written.push(skill_creator::write(eval, cases, &dir));
    }
    written
}
