//! `cowork chat`

mod raw;

use crate::ad_hoc::{self, SessionArgs};
use crate::connection::{self, refused};
use crate::deciders::Decider;
use crate::flags::ViewArgs;
use crate::lines::Lines;
use crate::output::{Exit, Output};
use crate::watcher::{Following, attend};
use crate::{Context, progress};
use cowork_report::text::Colour;
use cowork_report::text::{block, line};
use cowork_sdk::v1;
use cowork_sdk::v1::activity::Kind;
use cowork_sdk::v1::run_event::Event;
use cowork_sdk::v1::run_request::{OnUnanswered, Purpose};
use cowork_types::evidence::records::ErrorSource;
use cowork_types::result::RunResult;
use cowork_types::text::{excerpt, without_root};
use cowork_types::{Error, Result};
use serde_json::json;
use std::time::Instant;
use tokio::sync::Mutex;

const TIERS: [&str; 3] = ["protocol", "container", "hostloop"];
const HELP: &str = "/help          list these commands\n/exit, /quit   end the session, as Ctrl-D does\n\
                    Any other line goes to the agent, a skill's /command too. Ctrl-C during a turn ends the session.";

#[derive(clap::Args)]
pub struct Args {
    /// The skill's or plugin's folder
    #[arg(value_name = "FOLDER")]
    skill: String,
    /// The first message
    prompt: Option<String>,
    /// [default: $COWORK_HARNESS_FIDELITY, else container]
    #[arg(long, value_name = "TIER", value_parser = TIERS)]
    fidelity: Option<String>,
    /// `remote` is Cowork's cloud [default: local]
    #[arg(long, value_parser = ad_hoc::LANES)]
    lane: Option<String>,
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    #[command(flatten)]
    session: SessionArgs,
    /// The agent's own interface, with an open network and nothing recorded
    #[arg(long, conflicts_with_all = ["upload", "folder", "plugin", "fidelity", "lane", "allow_host_writes", "allow_host_hooks"])]
    raw: bool,
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let mut context = context.clone();
    context.output.is_json = false;
    start(&context, args).or_else(|error| Ok(context.output.failure(&error)))
}

fn start(context: &Context, args: &Args) -> Result<Exit> {
    let fidelity = if args.raw { "container" } else { ad_hoc::fidelity(context, args.fidelity.as_deref(), &TIERS)? };
    let open = json!({"session": {"plugins": {"local_plugins": [args.skill]}, "egress": {"unrestricted": true}}});
    let session = if args.raw { open } else { args.session.scenario(Some(&args.skill)) };
    let rest = json!({"name": "chat", "fidelity": fidelity, "prompt": args.prompt.as_deref().unwrap_or_default()});
    let (model, on_unanswered) = (args.model.clone(), OnUnanswered::Wait.into());
    let request = v1::RunRequest {
        model,
        lane: args.lane.clone(),
        interactive: true,
        on_unanswered,
        ..args.view.request(context)?
    };
    let request = ad_hoc::request("chat", Purpose::Chat, [session, rest], request)?;
    if args.raw {
        return connection::block_on(raw::run(context, request));
    }
    let decider = Decider::Terminal(Some(Mutex::new(Lines::new())));
    let Decider::Terminal(Some(lines)) = &decider else { return Err(Error::internal("a chat has a terminal")) };
    attend(context, &args.view, Some(&decider), false, async |watcher| {
        let client = connection::connect(context).await?;
        let events = client.runs().run(request).await.map_err(refused)?.into_inner();
        converse(&context.output, args, watcher.follow(client, events), lines).await
    })
}

async fn converse(
    output: &Output,
    args: &Args,
    mut run: Following<'_, v1::RunEvent>,
    lines: &Mutex<Lines>,
) -> Result<Exit> {
    let (mut is_users_turn, mut turn_began, mut run_dir) = (false, Instant::now(), String::new());
    loop {
        let event = {
            let mut typed = std::pin::pin!(async { lines.lock().await.read("> ", true).await });
            tokio::select! {
                event = run.next() => Ok(event?.event),
                typed = &mut typed, if is_users_turn => Err(typed),
            }
        };
        match event {
            Err(typed) => {
                let (text, last) = match typed.as_deref().map(str::trim) {
                    Some("") => continue,
                    Some("/help") => {
                        output.say(HELP);
                        continue;
                    }
                    None | Some("/exit" | "/quit") => (String::new(), true),
                    Some(text) => (text.to_owned(), false),
                };
                let run_id = run.id.clone();
                run.client.runs().send_turn(v1::SendTurnRequest { run_id, text, last }).await.map_err(refused)?;
                (is_users_turn, turn_began) = (false, Instant::now());
            }
            Ok(Some(Event::Started(started))) => {
                output.say(&format!("cowork chat [{}] — run: {}", started.tier, run.id));
                output.say("type your message (/help for commands)");
                (is_users_turn, run_dir) = (args.prompt.is_none(), started.run_dir);
            }
            Ok(Some(Event::Activity(activity))) => show(output, &activity, args.view.verbose),
            Ok(Some(Event::GateOpened(_))) => is_users_turn = false,
            Ok(Some(Event::TurnEnded(ended))) => {
                ended
                    .error
                    .iter()
                    .for_each(|why| output.say(&format!("{} {}", output.style.paint(Colour::Red, "✗"), line(why))));
                output.say(
                    &output.style.paint(Colour::Dim, &format!("── +{:.1}s ──", turn_began.elapsed().as_secs_f64())),
                );
                is_users_turn = true;
            }
            Ok(Some(Event::Finished(finished))) => {
                output.say(&format!("transcript: {}", line(&run_dir)));
                return finished
                    .stopped
                    .map_or_else(|| Ok(ending(output, &finished.result_json)), |stopped| Err(Error::from(stopped)));
            }
            Ok(_) => {}
        }
    }
}

/// A chat has no verdict, so it fails only when the agent has died under it.
fn ending(output: &Output, result_json: &str) -> Exit {
    let evidence = cowork_types::json::parse::<RunResult>(result_json).unwrap_or_default().evidence;
    let has_died =
        matches!(evidence.error_source, Some(ErrorSource::Spawn | ErrorSource::Protocol | ErrorSource::Exit));
    if has_died {
        output.complain(&Error::runtime(evidence.error_message.unwrap_or_default()));
    }
    Exit::passing(!has_died)
}

fn show(output: &Output, activity: &v1::Activity, is_verbose: bool) {
    let indent = "  ".repeat(activity.depth.min(16) as usize + 1);
    let brief = |text: &str| line(&excerpt(&without_root(text), 110));
    match activity.kind() {
        _ if activity.nested && !is_verbose => {}
        Kind::Text => output.say(&block(&indent[2..], &activity.detail)),
        Kind::ToolCall => {
            let marker = match activity.subject.as_str() {
                "Read" | "Glob" | "Grep" => '@',
                "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => '#',
                "Bash" | cowork_types::tools::WORKSPACE_BASH => '!',
                "WebFetch" | "WebSearch" | cowork_types::tools::WEB_FETCH => '?',
                _ => '·',
            };
            let input = if is_verbose { line(&activity.detail) } else { brief(&activity.detail) };
            output.say(
                &output.style.paint(Colour::Dim, &format!("{indent}{marker} {} {input}", line(&activity.subject))),
            );
        }
        Kind::ToolResult => {
            output.say(&output.style.paint(Colour::Dim, &format!("{indent}  → {}", brief(&activity.detail))))
        }
        Kind::ToolError => {
            output.say(&format!("{indent}  {} {}", output.style.paint(Colour::Red, "✗"), brief(&activity.detail)))
        }
        Kind::Thinking | Kind::EgressDenied => progress::activity(output, activity, is_verbose),
        Kind::Decision | Kind::Unspecified => {}
    }
}
