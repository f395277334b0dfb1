//! What a pod's status says, in Kubernetes' own words.

use cowork_types::Error;
use cowork_types::error::Kind;
use cowork_types::json::Fields;
use cowork_types::text::excerpt;
use serde::Deserialize;
use serde_json::Value;

/// In every other state that has a reason, a container has failed to start.
const ON_ITS_WAY: [&str; 2] = ["ContainerCreating", "PodInitializing"];
const PULL_FAULTS: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable"];
pub const REBUILD: &str = "Build the image with this cowork and this baseline, as `cowork image build --sandbox kubernetes --tag IMAGE`, and push it under a new tag.";

#[derive(Clone, Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    #[serde(default)]
    status: Value,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    deletion_timestamp: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum State {
    Starting,
    /// No node has room for it, for this reason.
    Unschedulable(String),
    Running {
        addresses: Vec<String>,
        image_id: Option<String>,
    },
    /// Its guests have ended as they do when their pipes close.
    Finished,
    Lost(Error),
}

/// Such as `Evicted: The node was low on resource: memory.`
fn words(part: &Value) -> String {
    let said = ["reason", "message"].into_iter().filter_map(|key| part.text(key));
    // A skill can write a container's last message.
    excerpt(&Vec::from_iter(said).join(": ").replace(char::is_control, " "), 600)
}

pub fn deleted(name: &str) -> State {
    State::Lost(Error::sandbox_lost(format!("the pod {name} was deleted")))
}

impl Pod {
    fn container_fault(&self, container: &Value) -> Option<Error> {
        let (name, waiting, ended) =
            (&self.metadata.name, &container["state"]["waiting"], &container["state"]["terminated"]);
        if let Some(reason) = waiting.text("reason").filter(|reason| !ON_ITS_WAY.contains(reason)) {
            return Some(match PULL_FAULTS.contains(&reason) {
                true => Error::sandbox_lost(format!("the pod {name} cannot pull its image: {}", words(waiting)))
                    .hint("Push the image that COWORK_AGENT_IMAGE names, and give the namespace's default service account its pull secret."),
                false => Error::sandbox_lost(format!("the pod {name} cannot start: {}", words(waiting))),
            });
        }
        let (code, part) =
            (ended["exitCode"].as_i64().filter(|code| *code != 0)?, container.text("name").unwrap_or_default());
        let message = format!("the pod {name} lost its container `{part}`, with exit code {code}: {}", words(ended));
        Some(match ended.text("reason") {
            Some("OOMKilled") => Error {
                kind: Kind::OutOfMemory,
                ..Error::runtime(message).hint("COWORK_MAX_MEMORY_BYTES changes the limit.")
            },
            // The guest's path holds its digest, so this is what an image of another build gives.
            Some("StartError" | "ContainerCannotRun") => {
                Error::runtime(format!("the pod {name} cannot start its guest: {}", words(ended))).hint(REBUILD)
            }
            _ => Error::sandbox_lost(message),
        })
    }

    pub fn state(&self) -> State {
        let (name, status) = (&self.metadata.name, &self.status);
        let condition = |kind: &str, value: &str| {
            status.list("conditions").iter().find(|it| it["type"] == kind && it["status"] == value)
        };
        let (containers, phase) = (status.list("containerStatuses"), status.text("phase").unwrap_or_default());
        let of_pod = (phase == "Failed" && status.text("reason").is_some()).then_some(status);
        if let Some(cause) = of_pod.or(condition("DisruptionTarget", "True")) {
            State::Lost(Error::sandbox_lost(format!("the pod {name} was ended by the cluster: {}", words(cause))))
        } else if self.metadata.deletion_timestamp.is_some() {
            deleted(name)
        } else if let Some(fault) = containers.iter().find_map(|container| self.container_fault(container)) {
            State::Lost(fault)
        } else if ["Succeeded", "Failed"].contains(&phase) {
            State::Finished
        } else if phase == "Running" {
            let addresses = status.list("podIPs").iter().filter_map(|address| address.string("ip")).collect();
            State::Running { addresses, image_id: containers.first().and_then(|container| container.string("imageID")) }
        } else {
            condition("PodScheduled", "False").map_or(State::Starting, |why| State::Unschedulable(words(why)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn loss(status: Value) -> (Kind, String) {
        match serde_json::from_value::<Pod>(json!({"metadata": {"name": "p"}, "status": status})).unwrap().state() {
            State::Lost(error) => (error.kind, error.message),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_loss_has_the_clusters_reason_and_says_whose_doing_it_was() {
        let ended = |state| json!({"phase": "Running", "containerStatuses": [{"name": "sandbox", "state": {"terminated": state}}]});
        let mut evicted = ended(json!({"exitCode": 137, "reason": "Error"}));
        (evicted["phase"], evicted["reason"], evicted["message"]) =
            ("Failed".into(), "Evicted".into(), "low on memory".into());
        assert_eq!(
            loss(evicted),
            (Kind::SandboxLost, "the pod p was ended by the cluster: Evicted: low on memory".into())
        );
        assert_eq!(loss(ended(json!({"exitCode": 137, "reason": "OOMKilled"}))).0, Kind::OutOfMemory);
        let (_, message) = loss(ended(json!({"exitCode": 1, "reason": "Error", "message": "a\u{1b}[2J\nb"})));
        assert!(message.ends_with("Error: a [2J b"), "{message}");
    }
}
