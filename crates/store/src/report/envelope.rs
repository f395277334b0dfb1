//! Reads what any command printed with `--output-format json` into a report.

use cowork_plan::fs::{MAX_RECORD_BYTES, read_text};
use cowork_types::job::NotRun;
use cowork_types::json::{self, Fields};
use cowork_types::report::{Finding, Report};
use cowork_types::result::FORMAT_OWNER;
use cowork_types::scrub::Scrubber;
use cowork_types::views::check::Check;
use cowork_types::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::Path;

/// Those of `lint` and `lint-skill`, of `analyze-skill` and of `verify-cassettes`, in the shape of the first.
fn findings(envelope: &Value) -> Vec<Value> {
    let error = |rule: &str, file: &Value, message: &Value| json!({"severity": "error", "rule": rule, "file": file, "message": message});
    let mut all = envelope.list("findings").to_vec();
    for file in envelope.list("files") {
        all.extend(
            file.list("findings").iter().map(|flaw| json::merged([flaw.clone(), json!({"file": file["file"]})])),
        );
    }
    all.extend(
        envelope
            .list("analysisFailures")
            .iter()
            .map(|failure| error("not-analysed", &failure["path"], &failure["reason"])),
    );
    for checked in envelope.list("results").iter().filter(|result| result["privacyScanned"].is_boolean()) {
        // The private text itself stays out of a report.
        let private = checked.list("findings").iter().filter(|finding| finding["cls"] != "unscanned");
        all.extend(
            private.map(|found| error(found.text("cls").unwrap_or("privacy"), &checked["file"], &found["where"])),
        );
        for rule in ["staleness", "scenarioDrift", "unverifiable", "version"] {
            all.extend(checked.list(rule).iter().map(|message| error(rule, &checked["file"], message)));
        }
        all.extend(checked["error"].is_string().then(|| error("unreadable", &checked["file"], &checked["error"])));
    }
    all
}

/// `None` for anything that is no envelope.
pub fn read(file: &Path, scrubber: &Scrubber) -> Result<Option<Report>> {
    let text = file.is_file().then(|| read_text(file, "the file", MAX_RECORD_BYTES)).transpose()?;
    let document = text.filter(|text| json::has_text(text, "tool")).and_then(|text| json::parse::<Value>(&text).ok());
    let Some(envelope) = document.filter(|it| it["tool"] == FORMAT_OWNER && it["ok"].is_boolean()) else {
        return Ok(None);
    };
    let results = envelope.list("results").iter().filter(|result| result["verdict"].is_object());
    let error = |message| Error { hint: envelope["error"].string("hint"), ..Error::runtime(message) };
    let finding = |mut finding: Value| {
        scrubber.value(&mut finding);
        Finding::deserialize(json::present(finding)).unwrap_or_default()
    };
    let check = Check::deserialize(&envelope).ok();
    let not_run = envelope.list("notRun").iter().filter_map(|test| NotRun::deserialize(test).ok());
    let report = Report {
        command: scrubber.text(envelope.text("command").unwrap_or_default()).into(),
        pass: envelope["ok"] == true,
        cases: results.map(|result| super::case_of(result.clone(), "a result", scrubber)).collect(),
        not_run: not_run.map(|test| test.scrubbed(scrubber)).collect(),
        error: envelope["error"].text("message").map(|message| scrubber.error(error(message))),
        findings: findings(&envelope).into_iter().filter(|_| check.is_none()).map(finding).collect(),
        check,
        coverage: Deserialize::deserialize(&envelope["coverage"]).ok(),
        eval: envelope.text("evalDir").map(|dir| crate::eval::dir::open(dir.as_ref())).transpose()?.map(Into::into),
    };
    Ok(Some(report.settled()))
}
