//! Drives the agent over its control protocol until it exits or has to be stopped.

mod gates;
mod status_query;

use super::grants::Grants;
use super::recorder::Recorder;
use super::{Purpose, Run};
use crate::egress::CallFailures;
use crate::mcp::Access;
use crate::mcp::{Served, Servers};
use crate::observer::Message;
use crate::observer::Observer;
use cowork_guest::frame::Exit;
use cowork_plan::gates::channel;
use cowork_sandbox::{AgentPlace, Process};
use cowork_store::rerun::gates::RecordedAnswers;
use cowork_types::agent::event::{Event, Request, Unreadable, parse_line};
use cowork_types::agent::frames;
use cowork_types::evidence::ending::{Ending, Interruption, Mishap};
use cowork_types::evidence::faults::FAULT_LINE;
use cowork_types::evidence::observation::Observation;
use cowork_types::evidence::records::ResourceSample;
use cowork_types::json::to_value;
use cowork_types::tools::SENT_HOOK;
use cowork_types::{Error, Note, Result};
use futures_util::StreamExt;
use futures_util::future::{AbortHandle, BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use gates::Deciding;
use serde_json::{Value, json};
use status_query::StatusQuery;
use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;
use tokio::io::AsyncBufReadExt;
use tokio::io::AsyncReadExt;
use tokio::io::AsyncWriteExt;
use tokio::io::{BufReader, DuplexStream, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::sync::CancellationToken;

const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_UNREAD_REPLIES: usize = 1024;
/// How long an agent that has given its result may stay silent without exiting.
const LINGER_LIMIT: Duration = Duration::from_secs(30);

pub struct Driver<'a, 'r> {
    pub run: &'a Run<'a>,
    pub agent_place: AgentPlace<'a>,
    pub servers: &'a Servers<'a>,
    /// `None` at `protocol`.
    pub grants: Option<&'a Grants<'a>>,
    pub observer: &'a Observer,
    pub inbox: &'a mut mpsc::Receiver<Message>,
    pub recorder: &'a mut Recorder<'r>,
    pub later_prompts: VecDeque<String>,
    pub turns: &'a mut mpsc::Receiver<String>,
    /// The end of what the main agent has said.
    pub context: String,
    pub recorded_gates: Option<RecordedAnswers>,
    /// The skill of `stop_on_skill` has loaded.
    pub has_met_skill: bool,
    pub head_start: HeadStart,
}

/// What has passed between a standby agent and the daemon. The driver goes through it as if it happened now, so the
/// run's log is that of a cold run.
#[derive(Default)]
pub struct HeadStart {
    pub printed: Vec<u8>,
    /// Each of these lines is logged when its turn comes, and is not sent again.
    pub sent: HashSet<String>,
    /// How long the start took, which counts against the run's time.
    pub took: Duration,
}

/// The agent's stdin, and the requests that it is still owed a reply to.
struct Exchange<'a> {
    /// `None` once the last result has come.
    stdin: Option<mpsc::Sender<String>>,
    status_query: StatusQuery,
    has_heard_user: bool,
    /// Since when the agent has been waiting for the user's next message.
    idle_since: Option<Instant>,
    /// A gate's entry can withdraw it.
    owed: HashMap<String, Option<AbortHandle>>,
    deciding: FuturesUnordered<Deciding<'a>>,
    serving: FuturesUnordered<BoxFuture<'a, (String, Served)>>,
}

/// Why the loop ends early.
enum Halt {
    /// The run is an error, and its assertions are still evaluated.
    Ended(Ending),
    /// The run gets no verdict of its own.
    Stopped(Error),
}

fn protocol_error(why: impl std::fmt::Display) -> Halt {
    Halt::Ended(Ending::Protocol(format!("the agent broke the control protocol: {why}")))
}

impl<'a> Driver<'a, '_> {
    /// `None` is a clean exit.
    pub async fn drive(mut self, agent: Process, cancel: &CancellationToken) -> Result<Option<Ending>> {
        let mut interruption = None;
        let ending = match self.converse(agent, &mut interruption, cancel).await {
            Ok(()) => None,
            Err(Halt::Ended(Ending::Limit(limit))) if limit.mishap != Mishap::Timeout => {
                return Ok(Some(Ending::Limit(limit)));
            }
            Err(Halt::Ended(ending)) => Some(ending),
            Err(Halt::Stopped(error)) => return Err(error),
        };
        if let Some(limit) = self.run.limits.last_look(self.agent_place).await {
            return Ok(Some(Ending::Limit(limit)));
        }
        Ok(match interruption.or_else(|| self.run.gateway.call_failures()?.take()) {
            Some(interruption) => Some(Ending::After(interruption, ending.map(Box::new))),
            None => ending,
        })
    }

    /// `interruption` gets the first that spoilt a turn before the last.
    async fn converse(
        &mut self,
        agent: Process,
        interruption: &mut Option<Interruption>,
        cancel: &CancellationToken,
    ) -> Result<(), Halt> {
        let (stdout, stdin) = tokio::io::split(agent.stdio);
        let stdout = std::io::Cursor::new(std::mem::take(&mut self.head_start.printed)).chain(stdout);
        let mut lines =
            FramedRead::new(stdout, AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES));
        let mut stderr = tokio::spawn(relay_stderr(agent.stderr, self.observer.clone()));
        let mut exchange = Exchange {
            stdin: Some(feed(stdin)),
            status_query: StatusQuery::default(),
            has_heard_user: false,
            idle_since: None,
            owed: HashMap::new(),
            deciding: FuturesUnordered::new(),
            serving: FuturesUnordered::new(),
        };
        self.send(&exchange, &frames::initialize_frame(&self.run.launch.initialize))?;
        let widened = self.grants.filter(|grants| grants.has_folders()).and_then(|it| it.agent_settings());
        widened
            .map(|settings| self.send(&exchange, &frames::settings_frame("settings-resumed", &settings)))
            .transpose()?;
        match self.run.plan.scenario.prompt.as_str() {
            "" if self.run.spec.is_interactive => self.end_turn(&mut exchange)?,
            prompt => self.say(&mut exchange, prompt)?,
        }

        let (run, supply) = (self.run, &self.run.supply.shared);
        let held_before = run.gateway.meter.time_held();
        let time_excused = || supply.time_spent() + run.gateway.meter.time_held() - held_before;
        let (mut clock, mut breach) = (run.limits.start_clock(), std::pin::pin!(run.limits.breach(self.agent_place)));
        clock.deadline -= self.head_start.took;
        let [mut status_tick, mut sample_tick] = [self.run.status_interval, self.run.sample_interval].map(|period| {
            let mut tick = interval_at(Instant::now() + period, period);
            tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
            tick
        });
        let (mut usage, mut last_sample, mut last_line) =
            (self.agent_place.usage(), (Instant::now(), 0), Instant::now());
        let (mut exit_signal, mut exit, mut is_stdout_open, mut is_stderr_open) = (agent.exit, None, true, true);
        while is_stdout_open || is_stderr_open || exit.is_none() {
            let gives_up_at = exchange.idle_since.zip(self.run.wait_limits.turn).map(|(since, limit)| since + limit);
            let is_waiting = exchange.idle_since.is_some() || !exchange.deciding.is_empty();
            run.rest(is_waiting);
            clock.set_waiting(is_waiting);
            tokio::select! {
                line = lines.next(), if is_stdout_open => match line {
                    Some(Ok(line)) => {
                        last_line = Instant::now();
                        self.read_line(&mut exchange, String::from_utf8_lossy(&line).trim())?;
                    }
                    Some(Err(_)) => return Err(protocol_error(format_args!("a line is longer than {} MiB", MAX_LINE_BYTES >> 20))),
                    None => is_stdout_open = false,
                },
                Some((id, served)) = exchange.serving.next() => self.deliver(&mut exchange, &id, served)?,
                Some(decided) = exchange.deciding.next() => if let Some((asked, ruling)) = decided {
                    self.settle_gate(&mut exchange, asked, ruling.map_err(Halt::Stopped)?)?;
                },
                turn = self.turns.recv(), if exchange.idle_since.is_some() => {
                    last_line = Instant::now();
                    clock.restart();
                    // A new message is no retry, except from a person in a chat.
                    if turn.is_some() && let Some(found) = run.gateway.call_failures().and_then(CallFailures::take) {
                        match run.spec.purpose {
                            Purpose::Chat => self.recorder.note(Note::Warning(found.why)),
                            _ => _ = interruption.get_or_insert(found),
                        }
                    }
                    self.take_turn(&mut exchange, turn)?;
                }
                Some(()) = OptionFuture::from(gives_up_at.map(sleep_until)) => {
                    last_line = Instant::now();
                    self.recorder.note(Note::Warning("no further message came in time, so the run ends here".into()));
                    self.take_turn(&mut exchange, None)?;
                }
                Some(message) = self.inbox.recv() => self.recorder.receive(message),
                _ = &mut stderr, if is_stderr_open => is_stderr_open = false,
                exited = &mut exit_signal, if exit.is_none() => {
                    // What the agent left running could hold its output open for ever.
                    self.agent_place.kill_all();
                    exit = Some(exited.ok());
                }
                Ok(()) = usage.changed() => {
                    let (rss_bytes, cpu_ms) = self.agent_place.with_host(*usage.borrow_and_update());
                    let (then, cpu_ms_then) = std::mem::replace(&mut last_sample, (Instant::now(), cpu_ms));
                    let cpu_pct = (cpu_ms.saturating_sub(cpu_ms_then) as f64 * 100.0 / then.elapsed().as_millis().max(100) as f64).round();
                    self.recorder.observe(Observation::Sampled(ResourceSample { ts: crate::epoch_ms(), rss_bytes, cpu_pct }));
                }
                _ = sample_tick.tick() => self.agent_place.request_usage(),
                _ = status_tick.tick() => self.recorder.refresh_status(),
                () = sleep_until(last_line + LINGER_LIMIT), if exchange.stdin.is_none() => {
                    self.recorder.note(Note::Warning("the agent gave its result and did not exit, so it was stopped".into()));
                    return Ok(());
                }
                () = sleep_until(clock.deadline + time_excused()), if clock.is_running() && !supply.is_busy() => if clock.deadline + time_excused() <= Instant::now() {
                    return Err(Halt::Ended(run.limits.out_of_time()));
                },
                limit = &mut breach => return Err(Halt::Ended(Ending::Limit(limit))),
                limit = run.gateway.silence() => return Err(Halt::Ended(Ending::Limit(limit))),
                error = self.run.gateway.meter.overdrawn.wait() => return Err(Halt::Stopped(error.clone())),
                () = cancel.cancelled() => return Err(Halt::Stopped(Error::cancelled())),
            }
            self.recorder.flush().map_err(Halt::Stopped)?;
        }
        while let Ok(message) = self.inbox.try_recv() {
            self.recorder.receive(message);
        }
        self.judge_exit(exit.flatten())
    }

    fn judge_exit(&mut self, exit: Option<Exit>) -> Result<(), Halt> {
        let how = match exit {
            Some(Exit::Code(0)) => return Ok(()),
            Some(Exit::Code(code)) => format!("with exit code {code}"),
            Some(Exit::Signal(signal)) => format!("on signal {signal}"),
            Some(Exit::NotStarted(why)) => {
                self.recorder.agent_line(&json!({"_emu": "spawn_error", "message": why}).to_string());
                return Err(Halt::Ended(Ending::NotStarted(format!(
                    "{why}; the sandbox needs glibc, as Debian and Ubuntu have"
                ))));
            }
            None => "with its sandbox, which died".into(),
        };
        Err(Halt::Ended(Ending::Exited { how, stderr_tail: self.recorder.stderr_tail.clone() }))
    }

    fn read_line(&mut self, exchange: &mut Exchange<'a>, line: &str) -> Result<(), Halt> {
        if line.is_empty() || self.read_status(exchange, line) {
            return Ok(());
        }
        self.recorder.agent_line(line);
        let events = parse_line(line).or_else(|unreadable| {
            self.recorder.observe(Observation::Unreadable);
            match unreadable {
                // A stray line of text is harmless. A frame that we cannot read could hide a call.
                Unreadable::NotJson(_) if !line.starts_with('{') => Ok(Vec::new()),
                Unreadable::NotJson(why) => Err(protocol_error(format_args!("a frame is unreadable: {why}"))),
                Unreadable::Malformed { why, request_id } => {
                    request_id.map(|id| self.send(exchange, &frames::error_frame(&id, &why))).transpose()?;
                    Err(protocol_error(why))
                }
            }
        })?;
        for event in events {
            let mut request = None;
            match &event {
                Event::Request { id, request: asked } => request = Some((id.clone(), asked.clone())),
                Event::ToolResult(result) => {
                    self.servers.fetcher.iter().for_each(|fetcher| fetcher.learn(&result.text))
                }
                // A short run would otherwise end before its first sample.
                Event::Init(_) => self.agent_place.request_usage(),
                Event::Result(result) => {
                    // The last result is the run's, so a later turn would hide this one's error.
                    if result["is_error"] == true && self.run.rerun.is_none() {
                        self.later_prompts.clear();
                    }
                    self.run.gateway.meter.adopt_report(result);
                    self.agent_place.request_usage()
                }
                Event::Text { text, parent: None } => {
                    channel::extend_context(&mut self.context, &self.run.reporter.scrubber.text(text))
                }
                Event::Withdrawn(id) => exchange.owed.remove(id).flatten().iter().for_each(AbortHandle::abort),
                _ => {}
            }
            self.query_status(exchange, &event);
            let ends_turn = matches!(event, Event::Result(_));
            self.recorder.observe(Observation::Agent(event));
            if ends_turn {
                self.end_turn(exchange)?;
            }
            request.map(|(id, request)| self.answer(exchange, id, request)).transpose()?;
        }
        Ok(())
    }

    fn end_turn(&mut self, exchange: &mut Exchange) -> Result<(), Halt> {
        match self.later_prompts.pop_front() {
            Some(prompt) => return self.say(exchange, &prompt),
            None if self.run.spec.is_interactive && exchange.stdin.is_some() => {
                exchange.idle_since = Some(Instant::now());
                self.run.reporter.awaits_turn(true);
            }
            None => exchange.stdin = None,
        }
        Ok(())
    }

    /// With no message, the conversation is over.
    fn take_turn(&mut self, exchange: &mut Exchange, message: Option<String>) -> Result<(), Halt> {
        exchange.idle_since = None;
        self.run.reporter.awaits_turn(false);
        match message {
            Some(text) => self.say(exchange, &text)?,
            None => exchange.stdin = None,
        }
        Ok(())
    }

    fn answer(&mut self, exchange: &mut Exchange<'a>, id: String, request: Request) -> Result<(), Halt> {
        if exchange.owed.contains_key(&id) || exchange.owed.len() >= MAX_UNREAD_REPLIES {
            return Err(protocol_error(format_args!("the request {id} is open already, or too many are")));
        }
        let reply = match request {
            Request::Hook(hook)
                if let Some(tools) = self.servers.device_tools.as_ref().filter(|_| hook.callback_id == SENT_HOOK) =>
            {
                exchange.owed.insert(id.clone(), None);
                let reply = tools.sent.after_call(tools.container, hook.tool_response);
                exchange.serving.push(Box::pin(async { (id, Served { reply: reply.await, ..Served::default() }) }));
                return Ok(());
            }
            Request::Hook(hook) => {
                let reply = self.answer_hook(&hook).map_err(Halt::Stopped)?;
                self.recorder.observe(Observation::HookAnswered { request_id: id.clone(), reply: reply.clone() });
                reply
            }
            Request::Gate(gate) => return self.open_gate(exchange, id, gate),
            Request::Mcp { server, message } => {
                let servers = self.servers;
                exchange.owed.insert(id.clone(), None);
                exchange.serving.push(Box::pin(async move { (id, servers.serve(&server, &message).await) }));
                return Ok(());
            }
        };
        self.send(exchange, &frames::reply_frame(&id, &reply))
    }

    fn deliver(&mut self, exchange: &mut Exchange, id: &str, served: Served) -> Result<(), Halt> {
        exchange.owed.remove(id);
        served.fault.into_iter().for_each(|fault| self.recorder.observe(Observation::McpError(fault)));
        served.misfit.into_iter().for_each(|fault| self.recorder.system_line(FAULT_LINE, to_value(fault)));
        served
            .settings
            .map(|settings| self.send(exchange, &frames::settings_frame(&format!("settings-{id}"), &settings)))
            .transpose()?;
        let reply = frames::reply_frame(id, &served.reply);
        let Some(text) = served.follow_up else { return self.send(exchange, &reply) };
        // The message goes first: behind the reply it can miss the agent's next request, and become a turn of its own.
        // The log has it second, which is how a rerun tells it from the user's own messages.
        let lines = [reply, frames::user_frame(&text)].map(|frame| frame.to_string());
        let is_sent = exchange.write(&format!("{}\n{}", lines[1], lines[0]))?;
        lines.iter().for_each(|line| self.log_sent(line, is_sent));
        Ok(())
    }

    fn say(&mut self, exchange: &mut Exchange, text: &str) -> Result<(), Halt> {
        self.servers.fetcher.iter().for_each(|fetcher| fetcher.learn(text));
        self.recorder.fold.prompted(text);
        let is_first = !std::mem::replace(&mut exchange.has_heard_user, true) && !self.run.spec.resumes();
        let Some(container) = self.run.container.as_ref().filter(|_| is_first) else {
            return self.send(exchange, &frames::user_frame(text));
        };
        let early = crate::blocking(|| self.run.plan.first_message(text)).map_err(Halt::Stopped)?;
        early.iter().for_each(|early| _ = container.early_skill.set(early.skill.clone()));
        self.send(exchange, &frames::user_frame(early.as_ref().map_or(text, |early| &early.text)))
    }

    fn send(&mut self, exchange: &Exchange, frame: &Value) -> Result<(), Halt> {
        let line = frame.to_string();
        let is_sent = self.head_start.sent.remove(&line) || exchange.write(&line)?;
        self.log_sent(&line, is_sent);
        Ok(())
    }

    fn log_sent(&mut self, line: &str, is_sent: bool) {
        match is_sent {
            true => self.recorder.sent(line),
            false => self.recorder.agent_line(&json!({"_emu": "control_undelivered", "frame": line}).to_string()),
        }
    }
}

impl Exchange<'_> {
    /// `false` once the agent's input is closed.
    fn write(&self, lines: &str) -> Result<bool, Halt> {
        match self.stdin.as_ref().map(|stdin| stdin.try_send(format!("{lines}\n"))) {
            Some(Err(mpsc::error::TrySendError::Full(_))) => Err(protocol_error("it has stopped reading its input")),
            sent => Ok(matches!(sent, Some(Ok(())))),
        }
    }
}

/// Writes on a task of its own, so that an agent which is busy writing cannot deadlock us. Dropping the sender closes stdin.
fn feed(mut stdin: WriteHalf<DuplexStream>) -> mpsc::Sender<String> {
    let (sender, mut lines) = mpsc::channel::<String>(MAX_UNREAD_REPLIES);
    tokio::spawn(async move {
        while let Some(line) = lines.recv().await {
            stdin.write_all(line.as_bytes()).await?;
        }
        stdin.shutdown().await
    });
    sender
}

async fn relay_stderr(stderr: DuplexStream, observer: Observer) {
    let mut reader = BufReader::new(stderr);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut reader).take(256 << 10).read_until(b'\n', &mut line).await {
        observer.stderr(String::from_utf8_lossy(line.trim_ascii_end()).into_owned()).await;
        line.clear();
    }
}
