//! Measures how long a gate takes to reach subscribers, how long an answer takes to reach the agent, and what idle
//! subscriptions cost. Linux only.
//!
//! The real agent cannot time its own requests, so this program also plays the agent, in a real sandbox.

use cowork_sdk::v1::answer_gate_request::{Answer, Choice};
use cowork_sdk::v1::{self, gate, gate_event::Event};
use cowork_sdk::{Address, Client, Launcher};
use serde_json::{Value, json};
use std::time::{Duration, SystemTime};
use tokio::sync::mpsc;

const SUBSCRIBERS: usize = 100;
const GATES: usize = 1000;
const PAUSE: Duration = Duration::from_millis(20);
const IDLE: Duration = Duration::from_secs(10);

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn now_us() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

/// Each question is the time at which it was asked. The result lists when each answer arrived.
fn play_the_agent() {
    let mut replies = std::io::stdin().lines().map_while(Result::ok).filter(|line| line.contains("control_response"));
    let mut arrivals = Vec::new();
    for id in 0..GATES {
        std::thread::sleep(PAUSE);
        let input =
            json!({"questions": [{"question": now_us().to_string(), "options": [{"label": "A"}, {"label": "B"}]}]});
        let request = json!({"subtype": "can_use_tool", "tool_name": "AskUserQuestion", "input": input});
        println!("{}", json!({"type": "control_request", "request_id": id.to_string(), "request": request}));
        arrivals.extend(replies.next().map(|_| now_us()));
    }
    println!("{}", json!({"type": "result", "is_error": false, "result": json!(arrivals).to_string()}));
}

/// Reports each gate, with how long it took to come.
async fn subscribe(address: &Address, seen: mpsc::UnboundedSender<(v1::Gate, u64)>) -> Outcome<()> {
    let client = Client::find(address).await?.ok_or("the daemon is gone")?;
    let mut events = client.gates().watch_gates(v1::WatchRequest::default()).await?.into_inner();
    tokio::spawn(async move {
        while let Ok(Some(event)) = events.message().await {
            if let Some(Event::Opened(opened)) = event.event
                && let Some(gate::Kind::Questions(asked)) = &opened.kind
                && let Ok(asked_at) = asked.questions[0].question.parse::<u64>()
            {
                let _ = seen.send((opened, now_us() - asked_at));
            }
        }
    });
    Ok(())
}

/// The CPU time that a process uses while we wait.
async fn idle_cpu(pid: u32) -> Outcome<Duration> {
    let used = || -> Outcome<u64> {
        let nanoseconds = |task: std::fs::DirEntry| {
            std::fs::read_to_string(task.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
        };
        Ok(std::fs::read_dir(format!("/proc/{pid}/task"))?.flatten().filter_map(nanoseconds).sum())
    };
    // Spare threads end after ten seconds, and would take their time with them.
    tokio::time::sleep(IDLE + Duration::from_secs(1)).await;
    let before = used()?;
    tokio::time::sleep(IDLE).await;
    Ok(Duration::from_nanos(used()? - before))
}

fn report(what: &str, mut micros: Vec<u64>) {
    micros.sort_unstable();
    let [median, p99, max] = [50, 99, 100].map(|rank| micros[(micros.len() * rank).div_ceil(100) - 1] as f64 / 1000.0);
    println!("{what}: median {median:.2} ms, p99 {p99:.2} ms, max {max:.2} ms, over {}", micros.len());
}

async fn measure() -> Outcome<()> {
    let home = tempfile::tempdir()?;
    let address = Address::new(home.path().join("state"));
    let program = env!("CARGO_BIN_EXE_cowork").into();
    let client = Launcher { address: address.clone(), program, config: None, version: None }.connect().await?;
    println!("daemon CPU in {IDLE:?} with no subscriber: {:?}", idle_cpu(client.status.pid).await?);
    let (sender, mut seen) = mpsc::unbounded_channel();
    for _ in 0..SUBSCRIBERS {
        subscribe(&address, sender.clone()).await?;
    }
    println!("daemon CPU in {IDLE:?} with {SUBSCRIBERS} idle subscribers: {:?}", idle_cpu(client.status.pid).await?);

    let cwd = home.path().display().to_string();
    let env = [
        ("HOME", cwd.clone()),
        ("COWORK_SANDBOX", "native".into()),
        ("COWORK_TOOLCHAIN", "host".into()),
        ("COWORK_AGENT_BINARY", std::env::current_exe()?.display().to_string()),
    ];
    let request = v1::RunRequest {
        caller: Some(v1::Caller {
            cwd,
            env: env.map(|(name, value)| (name.into(), value)).into(),
            ..Default::default()
        }),
        scenario: "gates.yaml".into(),
        scenario_text: Some("{prompt: Go., on_unanswered: wait, model_script: [Unused.]}".into()),
        ..Default::default()
    };
    let run_id = client.runs().start_run(request).await?.into_inner().run_id;
    let (mut to_subscriber, mut to_last, mut answered_at) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..GATES {
        let mut last = None;
        for _ in 0..SUBSCRIBERS {
            last = tokio::time::timeout(IDLE, seen.recv()).await?;
            to_subscriber.extend(last.as_ref().map(|(_, delay)| *delay));
        }
        let (gate, delay) = last.ok_or("the subscribers are gone")?;
        to_last.push(delay);
        answered_at.push(now_us());
        let answer = Some(Answer::Choose(Choice { labels: vec!["A".into()] }));
        client
            .gates()
            .answer_gate(v1::AnswerGateRequest { run_id: run_id.clone(), gate: gate.number, answer, by_human: false })
            .await?;
    }
    let mut events =
        client.runs().watch_run(v1::WatchRunRequest { run_id: run_id.clone(), after: None }).await?.into_inner();
    while events.message().await?.is_some() {}
    let finished = client
        .runs()
        .get_run(v1::GetRunRequest { run_id, caller: None })
        .await?
        .into_inner()
        .finished
        .ok_or("the run has no result")?;
    let result: Value = serde_json::from_str(&finished.result_json)?;
    let arrivals: Vec<u64> = serde_json::from_str(result["finalMessage"].as_str().ok_or("the agent gave no times")?)?;

    report("request to a subscriber", to_subscriber);
    report(&format!("request to the last of {SUBSCRIBERS}"), to_last);
    report("answer to the agent", arrivals.iter().zip(answered_at).map(|(arrived, sent)| arrived - sent).collect());
    client.daemon().shutdown(v1::ShutdownRequest::default()).await?;
    Ok(())
}

fn main() -> Outcome<()> {
    if std::env::args().any(|word| word == "--input-format") {
        play_the_agent();
        return Ok(());
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(measure())
}
