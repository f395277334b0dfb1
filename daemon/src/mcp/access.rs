//! The two tools by which the agent asks for more: to delete in a folder, and to have another folder.

use super::{Called, NO_SANDBOX, Output, Servers, tool};
use async_trait::async_trait;
use cowork_plan::path_gate::PathGate;
use cowork_types::json::Fields;
use serde_json::{Value, json};

pub const ALLOW_DELETE: &str = "allow_cowork_file_delete";
pub const REQUEST_FOLDER: &str = "request_cowork_directory";

/// What the user can allow during a session. Each error is for the model.
#[async_trait]
pub trait Access: Sync {
    /// The folders under `mnt` that the user can see by now.
    fn visible_roots(&self) -> Vec<String>;
    /// The path under `mnt` of what a device tool was given, if it is in a connected folder.
    fn locate(&self, path: &str) -> Option<String>;
    /// These two return the folder's path under `mnt`.
    async fn allow_deletes(&self, path: &str) -> Result<String, String>;
    async fn connect(&self, path: Option<&str>, gate: Option<&PathGate>) -> Result<String, String>;
    /// The agent's own fence, widened to the added folders.
    fn agent_settings(&self) -> Option<Value>;
}

pub fn declarations() -> [Value; 2] {
    let text = |description: &str| json!({"type": "string", "description": description});
    [
        tool(
            ALLOW_DELETE,
            "Asks the user to let you delete in a connected folder. Use it when a delete fails with \"Operation not \
             permitted\", and then try again. An approval covers the whole folder.",
            json!({"file_path": text("The shell's path of a file that you want to delete.")}),
            &["file_path"],
        ),
        tool(
            REQUEST_FOLDER,
            "Asks the user to connect a folder of their computer, when the task needs files that you cannot reach.",
            json!({"path": text("The folder's path on the user's computer. Without it, the user picks a folder.")}),
            &[],
        ),
    ]
}

fn connected(Servers { places, path_gate, .. }: &Servers, at: &str) -> String {
    let in_shell = format!("{}/{at}", places.shell_mnt);
    match path_gate {
        Some(_) => {
            format!("The folder is connected. The file tools have it at {}, and the shell at {in_shell}", places.of(at))
        }
        None => format!("The folder is connected at {in_shell}"),
    }
}

pub(super) async fn call(servers: &Servers<'_>, name: &str, arguments: &Value) -> Called {
    let access = servers.access.ok_or(NO_SANDBOX)?;
    let outcome = match name {
        ALLOW_DELETE => access
            .allow_deletes(arguments.text("file_path").unwrap_or_default())
            .await
            .map(|at| Output::text(format!("You may now delete in the folder {at}."))),
        _ => access
            .connect(arguments.text("path"), servers.path_gate.as_ref())
            .await
            .map(|at| Output { settings: access.agent_settings(), ..Output::text(connected(servers, &at)) }),
    };
    Ok(outcome.unwrap_or_else(Output::error))
}
