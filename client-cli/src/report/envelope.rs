//! Reads what any command printed with `--output-format json` into a report.

use super::{Case, Report};
use cowork_types::Error;
use cowork_types::json::Fields;
use serde_json::{Value, json};

/// Those of `lint` and `lint-skill`, of `analyze-skill` and of `verify-cassettes`, in the shape of the first.
fn findings(envelope: &Value) -> Vec<Value> {
    let error = |rule: &str, file: &Value, message: &Value| json!({"severity": "error", "rule": rule, "file": file, "message": message});
    let mut all = envelope.list("findings").to_vec();
    for file in envelope.list("files") {
        all.extend(
            file.list("findings")
                .iter()
                .map(|flaw| cowork_types::json::merged([flaw.clone(), json!({"file": file["file"]})])),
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

impl Report {
    pub fn add_envelope(&mut self, envelope: &Value) {
        let (command, pass) = (envelope.string("command").unwrap_or_default(), envelope["ok"] == true);
        let results = envelope.list("results").iter().filter(|result| result["verdict"].is_object());
        let cases = results.map(|result| Case::new(result.string("scenario").unwrap_or_default(), result.clone()));
        let error = envelope["error"]
            .text("message")
            .map(|message| Error { hint: envelope["error"].string("hint"), ..Error::runtime(message) });
        let mut part = Self { command, pass, cases: cases.collect(), error, findings: findings(envelope) }.settled();
        self.pass &= pass;
        self.command = part.command;
        self.cases.append(&mut part.cases);
        self.findings.append(&mut part.findings);
    }
}
