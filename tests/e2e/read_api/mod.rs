//! The calls of `cowork.v1` that only read, from a caller whose directory is not the daemon's.

mod discover;
mod editing;
mod history;
mod jobs;
mod lint;
mod review;

use crate::support::{Outcome, Project};
use cowork_sdk::{Address, Client, v1};
use tonic::{Code, Response, Status};

fn block_on<T>(test: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(test)
}

/// Starts the daemon from the home folder, where no relative path of a test leads anywhere.
async fn connect(project: &Project) -> Client {
    let mut start = project.command(&project.program, &["daemon", "start"]);
    Outcome::of(start.current_dir(project.home()).spawn().unwrap()).exits(0);
    Client::find(&Address::new(project.state_dir())).await.unwrap().unwrap()
}

async fn restart(project: &Project, client: Client) -> Client {
    drop(client);
    project.cowork(&["daemon", "stop"]).exits(0);
    connect(project).await
}

fn caller(project: &Project) -> Option<v1::Caller> {
    let cwd = project.path("").to_str().unwrap().into();
    Some(v1::Caller { cwd, env: project.env.clone().into_iter().collect(), ..Default::default() })
}

/// The daemon names files by their real paths.
fn real(project: &Project, name: &str) -> String {
    project.path("").canonicalize().unwrap().join(name).to_str().unwrap().into()
}

#[track_caller]
fn ok<T>(reply: Result<Response<T>, Status>) -> T {
    reply.unwrap().into_inner()
}

#[track_caller]
fn code<T: std::fmt::Debug>(reply: Result<Response<T>, Status>) -> Code {
    reply.unwrap_err().code()
}
