//! Lints a caller's files, and its editor's buffers.

use cowork_analyze::{Finding, Unsaved, by_file, skill};
use cowork_proto::v1;
use cowork_proto::v1::lint_request::Linter;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::{Error, Result};
use indexmap::IndexSet;

pub(super) fn lint(request: v1::LintRequest, settings: &Settings) -> Result<v1::LintResponse> {
    let linter =
        Linter::try_from(request.linter).map_err(|_| Error::usage("this daemon does not know that `linter`"))?;
    let absolute = |path: &String| settings.absolute(path.as_ref());
    let targets: IndexSet<_> = match request.targets.is_empty() {
        true => request.unsaved.iter().map(|buffer| absolute(&buffer.path)).collect(),
        false => request.targets.iter().map(absolute).collect(),
    };
    if targets.is_empty() {
        return Err(Error::usage("there is nothing to lint").hint("Give `targets`, or `unsaved` text."));
    }
    let (targets, mut unsaved) = (Vec::from_iter(targets), Unsaved::default());
    for v1::lint_request::Unsaved { path, text } in request.unsaved {
        let file = absolute(&path);
        if file.is_dir() {
            return Err(Error::usage(format!("the unsaved text is for {}, which is a folder", file.display())));
        }
        unsaved.insert(&file, text);
    }
    let found = match linter {
        Linter::Unspecified => cowork_analyze::lint::scenarios(&targets, &unsaved, settings)?,
        Linter::ByFile => by_file::lint(&targets, &unsaved, settings)?,
        Linter::Skill => skill::lint(&targets, &unsaved, &Default::default(), settings)?,
    };
    let scrubber = Scrubber::new(settings);
    let scrubbed = |finding: Finding| {
        let [message, fix, file] =
            [&finding.message, &finding.fix, &finding.file].map(|text| scrubber.text(text).into());
        v1::Finding::from(Finding { message, fix, file, ..finding })
    };
    Ok(v1::LintResponse { findings: found.findings.into_iter().map(scrubbed).collect() })
}
