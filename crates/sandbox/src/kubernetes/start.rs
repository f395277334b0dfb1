//! From a spec to a pod's pipes: the wait for room, the pod's start, and the `exec` that joins each guest.

use super::Kubernetes;
use super::api::full_quota;
use super::exec::Exec;
use super::manifest::{self, KEEPER, PROGRAMS_FOLDER, Role, Sandbox};
use super::pods::{Owned, Pods, Stage};
use super::status::{REBUILD, State};
use crate::backend::Journal;
use crate::lock;
use crate::pipe::Pipe;
use crate::pod_image::{guest_path, path_in_image};
use crate::spec::{Spec, Urgency};
use cowork_types::text::excerpt;
use cowork_types::{Error, Result};
use futures_util::future::try_join_all;
use serde_json::Value;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::watch;

const QUOTA_POLL: Duration = Duration::from_millis(300);
/// How long after a pipe has broken the pod's status may take to say why.
const STATUS_LAG: Duration = Duration::from_secs(5);

/// Those who wait for a full quota. Only the first of a line asks the API server.
#[derive(Default)]
pub struct Lines {
    runs: tokio::sync::Mutex<()>,
    helpers: tokio::sync::Mutex<()>,
    /// What the quota last said.
    refusal: Mutex<String>,
}

impl Lines {
    fn is_anyone_ahead_of(&self, urgency: Urgency) -> bool {
        self.helpers.try_lock().is_err() || (urgency != Urgency::Helper && self.runs.try_lock().is_err())
    }
}

fn tell(spec: &Spec, why: &str) {
    spec.waits_for.iter().for_each(|waits_for| drop(waits_for.send_replace(why.into())));
}

/// The pod comes back with the answer. If the caller has gone by then, it is deleted.
async fn create(pods: &Arc<Pods>, mut pod: Owned, manifest: &Arc<Value>) -> Result<(Owned, kube::Result<Value>)> {
    let (pods, manifest) = (Arc::clone(pods), Arc::clone(manifest));
    let creating = tokio::spawn(async move {
        let answer = pods.api.create(&pod.name, &manifest).await;
        pod.may_exist = !answer.as_ref().is_err_and(|error| super::api::code_of(error).is_some_and(|code| code < 500));
        (pod, answer)
    });
    creating.await.map_err(|error| Error::internal(error.to_string()))
}

async fn why_lost(name: String, mut state: watch::Receiver<State>, stderr: Arc<Mutex<String>>) -> Error {
    let said = excerpt(lock(&stderr).trim(), 300);
    // Only our own program has written there, and what stops it would do so again.
    if !said.is_empty() {
        return Error::runtime(format!("the pod {name} cannot serve: {said}")).hint(REBUILD);
    }
    let ended =
        tokio::time::timeout(STATUS_LAG, state.wait_for(|state| matches!(state, State::Lost(_) | State::Finished)))
            .await;
    match ended.ok().and_then(|state| state.ok().as_deref().cloned()) {
        Some(State::Lost(error)) => error,
        _ => Error::sandbox_lost(format!("the connection to the pod {name}, through the API server, was lost")),
    }
}

impl Kubernetes {
    fn check_wait(&self, waited: Duration, why: &str) -> Result<()> {
        if waited < self.start_limit {
            return Ok(());
        }
        Err(Error::sandbox_lost(format!("no pod has started in {} s: {why}", self.start_limit.as_secs()))
            .hint("See `kubectl get events`. COWORK_KUBERNETES_START_TIMEOUT_MS changes how long a run waits."))
    }

    /// A full quota is waited for.
    async fn create_in_turn(&self, mut pod: Owned, manifest: Value, spec: &Spec) -> Result<Owned> {
        let (pods, lines, manifest, began) =
            (&self.cluster.pods, &self.cluster.lines, Arc::new(manifest), Instant::now());
        let mut turn = None;
        loop {
            // The first of a line holds that line's lock itself.
            let must_wait = match (&turn, spec.urgency) {
                (None, urgency) => lines.is_anyone_ahead_of(urgency),
                (Some(_), urgency) => urgency == Urgency::Run && lines.is_anyone_ahead_of(Urgency::Helper),
            };
            if !must_wait {
                let answer;
                (pod, answer) = create(pods, pod, &manifest).await?;
                match answer.as_ref().map_err(|error| full_quota(error).ok_or(error)) {
                    Err(Ok(refusal)) => *lock(&lines.refusal) = refusal.into(),
                    Err(Err(error)) => return Err(pods.api.explain("create a pod", error)),
                    Ok(admitted) => {
                        pod.set_created();
                        return manifest::intrusion(&manifest, admitted).map_or(Ok(pod), |what| {
                            Err(Error::boundary(format!(
                                "the cluster has changed the sandbox's pod: it has added {what}"
                            ))
                            .hint("Exempt the namespace from the admission webhook that does so."))
                        });
                    }
                }
            }
            let refusal = lock(&lines.refusal).clone();
            if spec.urgency == Urgency::Warm {
                return Err(Error::runtime(refusal));
            }
            tell(spec, &refusal);
            if turn.is_none() {
                turn = Some(if spec.urgency == Urgency::Run { &lines.runs } else { &lines.helpers }.lock().await);
            } else {
                self.check_wait(pods.stalled_for(began), &refusal)?;
                pods.give_way().await;
                tokio::time::sleep(QUOTA_POLL).await;
            }
        }
    }

    /// Returns the id of its image.
    async fn await_start(&self, pod: &mut Owned, spec: &Spec) -> Result<Option<String>> {
        let (pods, began, mut queued_until) = (&self.cluster.pods, Instant::now(), Instant::now());
        loop {
            let state = pod.state.borrow_and_update().clone();
            match state {
                State::Running { image_id, .. } => return Ok(image_id),
                State::Lost(error) => return Err(error),
                State::Finished => {
                    return Err(Error::sandbox_lost(format!("the pod {} ended before it was used", pod.name)));
                }
                State::Unschedulable(why) if spec.urgency == Urgency::Warm => return Err(Error::runtime(why)),
                State::Unschedulable(why) => {
                    tell(spec, &why);
                    self.check_wait(pods.stalled_for(began), &why)?;
                    pods.give_way().await;
                    queued_until = Instant::now();
                }
                State::Starting => {
                    self.check_wait(queued_until.elapsed(), &format!("{} is still pending", pod.name))?
                }
            }
            let _ = tokio::time::timeout(Duration::from_secs(1), pod.state.changed()).await;
        }
    }

    async fn join(&self, pod: &Owned, argv: Vec<String>) -> Result<Pipe> {
        let api = &self.cluster.pods.api;
        let connection = api.exec(&pod.name, KEEPER, &argv).await.map_err(|error| match &*pod.state.borrow() {
            State::Lost(cause) => cause.clone(),
            _ => api.explain("execute a program in a pod", &error),
        })?;
        let Exec { stdout, stdin, stderr } = Exec::over(connection);
        let loss = Box::pin(why_lost(pod.name.clone(), pod.state.clone(), stderr));
        Ok(Pipe { loss: Some(loss), ..Pipe::new(stdout, stdin, Box::pin(async { String::new() })) })
    }

    pub(super) async fn start_pod(&self, spec: &Spec, role: Role, journal: &dyn Journal) -> Result<Pipe> {
        let (cluster, sandboxes) = (&self.cluster, manifest::sandboxes(spec));
        let command = |(index, sandbox): (usize, &Sandbox)| {
            let mut argv = vec![guest_path(), "pod-join".into(), index.to_string()];
            for program in sandbox.programs {
                argv.extend([
                    path_in_image(&program.source)?,
                    format!("{PROGRAMS_FOLDER}/{}", cowork_types::paths::name(program.at.as_ref())),
                ]);
            }
            Ok(argv)
        };
        let commands = sandboxes.iter().enumerate().map(command).collect::<Result<Vec<_>>>()?;
        cluster.open_for(journal)?;
        let pod = cluster.pods.expect(manifest::new_name(spec));
        let manifest = self.template.pod(&pod.name, spec, role, &journal.id());
        let mut pod = self.create_in_turn(pod, manifest, spec).await?;
        let image_id = self.await_start(&mut pod, spec).await?;
        lock(&cluster.image_ids).extend(image_id.map(|id| (self.template.image.clone(), id)));
        let mut pipes = try_join_all(commands.into_iter().map(|argv| self.join(&pod, argv))).await?;
        pod.set_stage(match spec.urgency {
            Urgency::Run => Stage::Working,
            Urgency::Warm => Stage::Warm,
            Urgency::Helper => Stage::Waiting,
        });
        let companions = sandboxes[1..].iter().map(|sandbox| sandbox.name).zip(pipes.split_off(1)).collect();
        let id = Some(pod.name.clone());
        let teardown = Box::pin(async move {
            pod.delete().await;
            String::new()
        });
        Ok(Pipe { id, teardown, companions, ..pipes.remove(0) })
    }
}
