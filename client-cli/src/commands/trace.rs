//! `cowork trace` and `cowork inspect`

use crate::Context;
use crate::output::Exit;
use crate::terminal::{write_out, write_pretty_json, write_table};
use cowork_report::text::{block, line};
use cowork_store::review::{Recording, inspect, trace};
use cowork_types::json::{Fields, merged};
use cowork_types::text::excerpt;
use cowork_types::{Note, Result};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum View {
    /// Only the calls
    Tools,
    /// Each question, its answer, and whether that arrived
    Questions,
    /// The tree of sub-agents
    Dispatches,
    /// Time by tool
    ToolDurations,
    /// Each failed call in full
    ToolErrors,
    /// The files afterwards, and how each changed
    Files,
    /// Tokens and cost by model
    Usage,
    /// The web searches of sub-agents
    SubagentResearch,
}

#[derive(clap::Args)]
pub struct Args {
    /// A run's id or folder, or a cassette
    run: String,
    /// [default: every step in order]
    #[arg(long)]
    view: Option<View>,
    /// Show a hostloop run's /sessions paths as this machine's
    #[arg(long)]
    translate_paths: bool,
    /// Show the input and result of calls that succeeded too
    #[arg(long)]
    full_results: bool,
}

fn open(context: &Context, run: &str) -> Result<Recording> {
    let mut notes = Vec::new();
    let recorded = Recording::open(run, &context.settings, &mut notes)?;
    context.output.notes(&notes);
    Ok(recorded)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => line(text),
        Value::Number(number) if number.is_f64() => format!("{:.4}", number.as_f64().unwrap_or_default()),
        other => line(&other.to_string()),
    }
}

fn table(rows: &[Value], columns: &[(&str, &str)]) {
    let cells = rows.iter().map(|row| columns.iter().map(|(_, key)| cell(&row[key])).collect());
    write_table(&Vec::from_iter(
        [columns.iter().map(|(title, _)| title.to_string()).collect()].into_iter().chain(cells),
    ));
}

fn detail(text: Option<&str>) -> String {
    text.filter(|text| !text.is_empty()).map(|text| format!("\n{}", block("    | ", text))).unwrap_or_default()
}

fn step(row: &Value) -> String {
    let (margin, [name, brief]) =
        (if row["child"] == true { "  " } else { "" }, ["name", "detail"].map(|key| cell(&row[key])));
    match row.text("kind").unwrap_or_default() {
        "tool" => {
            let input = row.text("detailFull").map_or(brief, line);
            let result = detail(row.text("resultTextFull").or(row.text("resultText")));
            format!("{margin}[{}] {name} {input}{result}", row.text("resultStatus").unwrap_or("no result"))
        }
        "dispatch" => format!(
            "[dispatch] {} {}",
            cell(&row["dispatchAgentType"]),
            line(row.text("description").unwrap_or_default())
        ),
        "decision" | "fault" => format!("[{name}] {brief}"),
        kind => format!("[{kind}] {brief}"),
    }
}

fn question(gate: &Value) -> String {
    let options = |asked: &Value| {
        let labels: Vec<_> = asked.list("options").iter().map(|option| cell(&option["label"])).collect();
        format!("? {} [{}]\n", cell(&asked["question"]), labels.join(" | "))
    };
    let asked: String = gate.list("subQuestions").iter().map(options).collect();
    let [answer, by, delivered] = ["injectedAnswer", "answeredBy", "delivered"].map(|key| cell(&gate[key]));
    format!("{asked}  answer: {answer}; by: {by}; delivered: {delivered}{}", detail(gate.text("error")))
}

fn dispatch(row: &Value) -> String {
    let margin = "  ".repeat(row["depth"].as_u64().unwrap_or_default() as usize);
    let [kind, description, model] = ["dispatchAgentType", "description", "resolvedModel"].map(|key| cell(&row[key]));
    let [prompt, output] = ["prompt", "output"].map(|key| line(&excerpt(row.text(key).unwrap_or("-"), 200)));
    format!("{margin}* {kind}: {description} ({model})\n{margin}  prompt: {prompt}\n{margin}  output: {output}")
}

fn searches(row: &Value) -> String {
    let search =
        |search: &Value| format!("\n  search: {}{}", cell(&search["query"]), detail(search.text("resultText")));
    format!(
        "* {}: {} search(es){}",
        cell(&row["label"]),
        row.list("webSearches").len(),
        row.list("webSearches").iter().map(search).collect::<String>()
    )
}

fn show(view: Option<View>, payload: &Value) {
    let list = |key: &str, describe: fn(&Value) -> String| match payload.list(key) {
        [] => write_out("(none)"),
        rows => rows.iter().for_each(|row| write_out(&describe(row))),
    };
    match view {
        None | Some(View::Tools) => list("rows", step),
        Some(View::Questions) => list("gates", question),
        Some(View::Dispatches) => list("dispatches", dispatch),
        Some(View::SubagentResearch) => list("rows", searches),
        Some(View::ToolErrors) => list("toolErrors", |row| {
            format!("[error] {} {}{}", cell(&row["name"]), cell(&row["detail"]), detail(row.text("resultText")))
        }),
        Some(View::ToolDurations) => {
            let rows = payload["durations"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(tool, times)| merged([json!({"tool": tool}), times.clone()]));
            table(
                &Vec::from_iter(rows),
                &[("TOOL", "tool"), ("CALLS", "calls"), ("TOTAL MS", "totalMs"), ("MAX MS", "maxMs")],
            );
        }
        Some(View::Files) => {
            table(payload.list("rows"), &[("CHANGE", "diff"), ("CLASS", "class"), ("BYTES", "bytes"), ("PATH", "path")])
        }
        Some(View::Usage) => table(
            payload.list("rows"),
            &[
                ("MODEL", "model"),
                ("IN", "inputTokens"),
                ("OUT", "outputTokens"),
                ("CACHE READ", "cacheReadInputTokens"),
                ("CACHE WRITE", "cacheCreationInputTokens"),
                ("CACHED", "cacheReadRatio"),
                ("USD", "costUSD"),
            ],
        ),
    }
    ["note", "reason"]
        .iter()
        .filter_map(|key| payload.text(key))
        .for_each(|note| write_out(&format!("note: {}", line(note))));
}

pub fn trace(context: &Context, args: &Args) -> Result<Exit> {
    let (output, mut recorded) = (&context.output, open(context, &args.run)?);
    if args.translate_paths {
        match recorded.dir().and_then(cowork_store::run_dir::host_loop_places).filter(|_| !output.is_json) {
            Some(places) => recorded.translate(&places),
            None => {
                output.note(&Note::Warning("--translate-paths needs text output and a hostloop run's folder".into()))
            }
        }
    }
    let payload = match args.view {
        None | Some(View::Tools) => trace::rows(&recorded, args.view.is_some(), args.full_results),
        Some(View::Questions) => trace::questions(&recorded),
        Some(View::Dispatches) => trace::dispatches(&recorded),
        Some(View::ToolDurations) => trace::tool_durations(&recorded),
        Some(View::ToolErrors) => trace::tool_errors(&recorded),
        Some(View::Files) => trace::files(&recorded),
        Some(View::Usage) => trace::usage(&recorded),
        Some(View::SubagentResearch) => trace::research(&recorded),
    };
    if !output.is_json {
        show(args.view, &payload);
    }
    output.envelope(true, merged([json!({"file": recorded.file.to_string_lossy()}), payload]));
    Ok(Exit::OK)
}

pub fn inspect(context: &Context, run: &str) -> Result<Exit> {
    let digest = inspect::digest(&open(context, run)?)?;
    if context.output.is_json {
        write_pretty_json(&digest);
        return Ok(Exit::OK);
    }
    for (key, value) in digest.as_object().into_iter().flatten().filter(|(key, _)| *key != "artifacts") {
        write_out(&format!("{key}: {}", cell(value)));
    }
    for artifact in digest.list("artifacts") {
        let preview = artifact.get("preview").map(|preview| excerpt(&preview.to_string(), 1000));
        write_out(&format!(
            "* {} ({} bytes){}",
            cell(&artifact["path"]),
            cell(&artifact["bytes"]),
            detail(preview.as_deref())
        ));
    }
    Ok(Exit::OK)
}
