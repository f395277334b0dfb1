use serde_json::Value;
use std::path::PathBuf;
use std::process::Child;

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        if self.code != Some(code) {
            let result = serde_json::from_str(&self.stdout)
                .map(|envelope: Value| envelope["results"][0].clone())
                .unwrap_or_default();
            let shown = if result.is_null() {
                self.stdout
            } else {
                format!("{:#}\n{:#}", result["verdict"]["failures"], result["toolResults"])
            };
            panic!("the exit code is {:?}, not {code}\n{shown}\n{}", self.code, self.stderr);
        }
        self
    }

    /// Stdout, which must be one JSON document on one line.
    #[track_caller]
    pub fn envelope(&self) -> Value {
        assert_eq!(self.stdout.lines().count(), 1, "{}\n{}", self.stdout, self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn result(&self) -> Value {
        self.envelope()["results"][0].take()
    }

    /// The error's category, and its message followed by its hint.
    pub fn error(&self) -> (String, String) {
        let envelope = self.envelope();
        let text = |key: &str| envelope["error"][key].as_str().unwrap_or_default().to_owned();
        (text("category"), format!("{}\n{}", text("message"), text("hint")))
    }

    pub fn signals(&self) -> Vec<String> {
        self.result()["verdict"]["signals"]
            .as_array()
            .unwrap()
            .iter()
            .map(|signal| signal["code"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Whether each assertion held.
    pub fn passes(&self) -> Vec<bool> {
        self.result()["assertions"].as_array().unwrap().iter().map(|entry| entry["pass"] == true).collect()
    }

    /// The messages of the verdict's failures, a line each.
    pub fn failures(&self) -> String {
        let line = |failure: &Value| format!("{}\n", failure["message"].as_str().unwrap());
        self.result()["verdict"]["failures"].as_array().unwrap().iter().map(line).collect()
    }

    /// Each divergence of a rerun as `<step> <kind>`, with a `!` if it fails the run.
    pub fn divergences(&self) -> Vec<String> {
        let brief = |found: &Value| {
            format!(
                "{} {}{}",
                found["step"],
                found["kind"].as_str().unwrap(),
                if found["fails"] == true { "!" } else { "" }
            )
        };
        self.result()["rerun"]["divergences"].as_array().unwrap().iter().map(brief).collect()
    }

    pub fn tool_results(&self) -> Vec<String> {
        self.result()["toolResults"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| result["assertText"].as_str().unwrap().to_owned())
            .collect()
    }

    /// From the `[status]` line.
    pub fn run_dir(&self) -> PathBuf {
        self.stderr.lines().find_map(|line| line.strip_prefix("[status] ")).unwrap().into()
    }

    pub fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.run_dir().join(name)).unwrap()
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        self.file(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
