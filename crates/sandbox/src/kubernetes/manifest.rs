//! The pod that a spec asks for. It meets the `restricted` Pod Security level. `cowork_guest::pod` explains its parts.

use crate::pod_image::{PROGRAMS_AT, guest_path};
use crate::spec::{Bind, Spec, VolumeMount};
use cowork_guest::SANDBOX_UID;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result, json, pattern};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub const OWN_PODS: &str = "app.kubernetes.io/managed-by=cowork";
pub const DAEMON_LABEL: &str = "cowork.daemon";
pub const RUN_LABEL: &str = "cowork.run";
pub const KEEPER: &str = "keeper";
pub const PROGRAMS_FOLDER: &str = "programs";
const VOLUME_AT: &str = "/.cowork/volume";
/// The root is the image's, so a folder that is to be the root gives only these.
const ROOT_FOLDERS: [&str; 4] = ["home", "mnt", "root", "tmp"];
const PLACEMENT_KEYS: [&str; 6] =
    ["nodeSelector", "tolerations", "affinity", "imagePullSecrets", "priorityClassName", "runtimeClassName"];
const MIB: u64 = 1 << 20;
const TMP_BYTES: u64 = 1024 * MIB;
const SHM_BYTES: u64 = 64 * MIB;
/// For what is staged, which the limit on writes does not count.
const STAGED_BYTES: u64 = 8192 * MIB;

/// It is the value of a label, by which `kubernetes/policy.yaml` tells them apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Sandbox,
    ProbeListener,
    ProbeControl,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sandbox => "sandbox",
            Self::ProbeListener => "probe-listener",
            Self::ProbeControl => "probe-control",
        }
    }

    pub fn labels(self) -> [(&'static str, &'static str); 2] {
        [OWN_PODS.split_once('=').unwrap_or_default(), ("cowork.role", self.name())]
    }
}

/// What the caller's settings say of every pod.
#[derive(Debug, Clone)]
pub struct Template {
    pub image: String,
    memory_bytes: u64,
    written_bytes: u64,
    millicores: u64,
    placement: Map<String, Value>,
}

/// One container that a skill's programs run in.
pub struct Sandbox<'a> {
    pub name: &'static str,
    pub programs: &'a [Bind],
    volume: &'a [VolumeMount],
}

/// The run's own comes first.
pub fn sandboxes(spec: &Spec) -> Vec<Sandbox<'_>> {
    let others = spec.companions.iter().map(|it| Sandbox { name: it.name, programs: &it.programs, volume: &it.volume });
    [Sandbox { name: "sandbox", programs: &spec.programs, volume: &spec.volume }].into_iter().chain(others).collect()
}

/// Fit for a label's value.
pub fn label_value(text: &str) -> String {
    let plain = pattern!("[^A-Za-z0-9_-]").replace_all(text, "-");
    plain[..plain.len().min(63)].trim_matches(['-', '_']).into()
}

pub fn new_name(spec: &Spec) -> String {
    let stem = label_value(&spec.name).to_lowercase().replace('_', "-");
    format!("cowork-{stem:.40}-{:.8}", uuid::Uuid::new_v4().to_string())
}

impl Sandbox<'_> {
    fn mounts(&self) -> Vec<VolumeMount> {
        let of_root = |root: &VolumeMount| {
            ROOT_FOLDERS.map(|name| VolumeMount { folder: root.folder.join(name), at: format!("/{name}"), ..*root })
        };
        let mut mounts = Vec::from_iter(
            self.volume.iter().flat_map(|it| if it.at == "/" { of_root(it).into() } else { vec![it.clone()] }),
        );
        mounts.extend(self.programs.first().map(|_| VolumeMount {
            folder: PROGRAMS_FOLDER.into(),
            at: PROGRAMS_AT.into(),
            is_writable: false,
        }));
        mounts.iter_mut().for_each(|mount| mount.folder = mount.folder.components().collect());
        mounts.sort_by(|a, b| Path::new(&a.at).cmp(b.at.as_ref()));
        mounts
    }
}

/// Each mount's own folder, and its mount point where that lies in another mount.
fn folders_for(mounts: &[VolumeMount]) -> impl Iterator<Item = PathBuf> {
    let point = |(index, mount): (usize, &VolumeMount)| {
        mounts[..index]
            .iter()
            .rev()
            .find_map(|outer| Some(outer.folder.join(Path::new(&mount.at).strip_prefix(&outer.at).ok()?)))
    };
    mounts.iter().map(|mount| mount.folder.clone()).chain(mounts.iter().enumerate().filter_map(point))
}

fn resources(millicores: u64, memory_bytes: u64, memory_limit: u64) -> Value {
    let requests = json!({"cpu": format!("{millicores}m"), "memory": memory_bytes.min(memory_limit).to_string()});
    json!({"requests": requests, "limits": {"memory": memory_limit.to_string()}})
}

impl Template {
    pub fn of(settings: &Settings) -> Result<Self> {
        let image = settings.get(Var::AgentImage).ok_or_else(|| {
            Error::usage(format!(
                "a pod needs an image that the cluster can pull, and {} names none",
                Var::AgentImage.name()
            ))
            .hint("Run `cowork image build --sandbox kubernetes --tag IMAGE`, push it, and set the variable to IMAGE.")
        })?;
        let wrong = |why: String| {
            Error::usage(format!("{} {why}", Var::KubePlacement.name()))
                .hint(format!("It is a JSON object with some of {}.", PLACEMENT_KEYS.join(", ")))
        };
        let placement: Map<_, _> = json::parse(settings.get(Var::KubePlacement).unwrap_or("{}"))
            .map_err(|error| wrong(format!("cannot be read: {error}")))?;
        if let Some(key) = placement.keys().find(|key| !PLACEMENT_KEYS.contains(&key.as_str())) {
            return Err(wrong(format!("cannot set {key:?}")));
        } else if placement.get("nodeSelector").is_some_and(|selector| !selector.is_object()) {
            return Err(wrong("has a `nodeSelector` that is no object".into()));
        }
        // Kubernetes holds a quantity in 63 bits.
        let [memory_bytes, written_bytes] =
            [settings.max_memory_bytes()?, settings.max_written_bytes()?].map(|bytes| bytes.min(1 << 60));
        Ok(Self {
            image: image.into(),
            memory_bytes,
            written_bytes,
            millicores: settings.positive(Var::KubeMillicores, 250)?,
            placement,
        })
    }

    /// The run's own limits are met first, and so stop it as they do locally. The folders in memory count here too.
    fn resources_of(&self, runs_agent: bool, role: Role) -> Value {
        let limit = self.memory_bytes + TMP_BYTES + SHM_BYTES;
        match role {
            Role::Sandbox if !runs_agent => {
                resources(self.millicores.div_ceil(5), self.memory_bytes.min(128 * MIB), limit)
            }
            Role::Sandbox => resources(self.millicores, self.memory_bytes.min(512 * MIB), limit),
            Role::ProbeListener | Role::ProbeControl => resources(1, 8 * MIB, 64 * MIB),
        }
    }

    fn container(&self, name: &str, args: &[&str], mounts: Vec<Value>, resources: Value) -> Value {
        json!({
            "name": name, "image": self.image, "command": [guest_path()], "args": args, "workingDir": "/",
            "volumeMounts": mounts, "resources": resources,
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        })
    }

    pub fn pod(&self, name: &str, spec: &Spec, role: Role, daemon_id: &str) -> Value {
        let (mut volumes, mut containers, mut folders) =
            (vec![json!({"name": "files", "emptyDir": {}})], Vec::new(), BTreeSet::new());
        // At `hostloop` the shell has the agent's program too, and a companion runs it.
        let with_agent = sandboxes(spec).iter().rposition(|sandbox| !sandbox.programs.is_empty());
        for (index, sandbox) in sandboxes(spec).iter().enumerate() {
            let (own, mut mounts) = (sandbox.mounts(), Vec::new());
            folders.extend(folders_for(&own));
            for (kind, at, bytes) in [("tmp", "/tmp", TMP_BYTES), ("shm", "/dev/shm", SHM_BYTES)] {
                if own.iter().all(|mount| mount.at != at) {
                    let name = format!("{}-{kind}", sandbox.name);
                    volumes
                        .push(json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": bytes.to_string()}}));
                    mounts.push(json!({"name": name, "mountPath": at}));
                }
            }
            mounts.extend(own.iter().map(|it| json!({"name": "files", "subPath": it.folder.to_string_lossy(), "mountPath": it.at, "readOnly": !it.is_writable})));
            let user = if index == 0 && spec.has_root_user { "root" } else { "user" };
            containers.push(self.container(
                sandbox.name,
                &["pod-serve", &index.to_string(), user],
                mounts,
                self.resources_of(Some(index) == with_agent, role),
            ));
        }
        let mut keeper = self.container(
            KEEPER,
            &["pod-keep"],
            vec![json!({"name": "files", "mountPath": VOLUME_AT})],
            resources(1, 8 * MIB, 64 * MIB),
        );
        keeper["workingDir"] = VOLUME_AT.into();
        // The kubelet holds the pod's volumes against the sum of these limits.
        keeper["resources"]["requests"]["ephemeral-storage"] = (64 * MIB).to_string().into();
        keeper["resources"]["limits"]["ephemeral-storage"] = (self.written_bytes + STAGED_BYTES).to_string().into();
        if !folders.is_empty() {
            // The kubelet starts the other containers only when this has ended, and sooner than after an init container.
            let command = [guest_path(), "pod-prepare".into()]
                .into_iter()
                .chain(folders.iter().map(|it| it.to_string_lossy().into()));
            keeper["lifecycle"] = json!({"postStart": {"exec": {"command": Vec::from_iter(command)}}});
        }
        containers.insert(0, keeper);

        let mut labels = Value::from_iter(role.labels());
        (labels[DAEMON_LABEL], labels[RUN_LABEL]) = (daemon_id.into(), label_value(&spec.name).into());
        let own = json!({
            "containers": containers, "volumes": volumes, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false, "enableServiceLinks": false, "hostname": "cowork",
            // A name then fails at once, as it does in a sandbox with no network.
            "dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "securityContext": {"runAsNonRoot": true, "runAsUser": SANDBOX_UID, "runAsGroup": SANDBOX_UID, "seccompProfile": {"type": "RuntimeDefault"}},
        });
        let mut pod = json::merged([self.placement.clone().into(), own]);
        pod["nodeSelector"]["kubernetes.io/os"] = "linux".into();
        pod["nodeSelector"]["kubernetes.io/arch"] = crate::program::ARCHITECTURE.into();
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": pod})
    }
}

/// What an admission webhook has added that would give a skill more than its sandbox, such as a cloud's token.
pub fn intrusion(asked: &Value, admitted: &Value) -> Option<String> {
    use cowork_types::json::Fields;
    ["volumes", "containers", "initContainers"].into_iter().find_map(|key| {
        let is_new = |part: &&Value| asked["spec"].list(key).iter().all(|own| own["name"] != part["name"]);
        admitted["spec"].list(key).iter().find(is_new).map(|part| format!("{} to its `{key}`", part["name"]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_or_a_sidecar_that_a_webhook_adds_is_named() {
        let settings = Settings::new("/".into(), [("COWORK_AGENT_IMAGE".into(), "image".into())]);
        let asked = Template::of(&settings).unwrap().pod("p", &Spec::default(), Role::Sandbox, "d");
        assert_eq!(intrusion(&asked, &asked), None);
        for key in ["volumes", "containers"] {
            let mut admitted = asked.clone();
            admitted["spec"][key].as_array_mut().unwrap().push(json!({"name": "extra"}));
            assert_eq!(intrusion(&asked, &admitted), Some(format!("\"extra\" to its `{key}`")));
        }
    }

    #[test]
    fn any_session_id_gives_a_valid_name_and_label() {
        for id in ["local_0a", "sess-A_b-", &format!("sess-{}", "x_".repeat(50))] {
            assert!(pattern!("^[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?$").is_match(&label_value(id)), "{id}");
            assert!(pattern!("^cowork-[a-z0-9-]{1,55}[a-z0-9]$").is_match(&new_name(&Spec::new(id, true))), "{id}");
        }
    }
}
