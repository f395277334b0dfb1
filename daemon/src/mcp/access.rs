//! The two tools by which the agent asks for more: to delete in a folder, and to have another folder.

use super::{Called, NO_SANDBOX, Output, Servers, tool};
use cowork_types::json::Fields;
use serde_json::{Value, json};

pub const ALLOW_DELETE: &str = "allow_cowork_file_delete";
pub const REQUEST_FOLDER: &str = "request_cowork_directory";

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

pub(super) async fn call(servers: &Servers<'_>, name: &str, arguments: &Value) -> Called {
    let grants = servers.grants.as_ref().ok_or(NO_SANDBOX)?;
    let outcome = match name {
        ALLOW_DELETE => grants.allow_deletes(arguments.text("file_path").unwrap_or_default()).await.map(Output::text),
        _ => grants
            .connect(arguments.text("path"), servers.path_gate.as_ref())
            .await
            .map(|text| Output { settings: grants.agent_settings(), ..Output::text(text) }),
    };
    Ok(outcome.unwrap_or_else(Output::error))
}
