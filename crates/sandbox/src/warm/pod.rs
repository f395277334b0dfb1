//! A warm pod. Each path that holds the run's name lies in a folder of the volume, where the keeper can rename it.

use super::{NAMELESS, Recipe};
use crate::backend::{Backend, Journal};
use crate::files::transfer::ask;
use crate::guest::{Guest, Lease};
use crate::spec::{NamedFolder, Spec, Urgency, VolumeMount};
use async_trait::async_trait;
use cowork_guest::files::{Reply, Request};
use cowork_types::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct PodRecipe {
    backend: Arc<dyn Backend>,
    nameless: Spec,
    named: Vec<NamedFolder>,
}

fn folder_of(index: usize) -> String {
    format!("names-{index}")
}

/// As deep as the name.
fn stand_in(name: &str) -> PathBuf {
    name.split('/').map(|_| NAMELESS).collect()
}

impl PodRecipe {
    /// `spec` is that of the run's own cold start.
    pub fn new(backend: Arc<dyn Backend>, spec: Spec, named: Vec<NamedFolder>) -> Self {
        let mut nameless = Spec { name: NAMELESS.into(), urgency: Urgency::Warm, waits_for: None, ..spec };
        let of_companions = nameless.companions.iter_mut().map(|companion| &mut companion.volume);
        for mounts in of_companions.chain([&mut nameless.volume]) {
            for (index, NamedFolder { parent, name }) in named.iter().enumerate() {
                let (own, mut is_used) = (Path::new(parent).join(name), false);
                for mount in mounts.iter_mut() {
                    let Ok(rest) = Path::new(&mount.at).strip_prefix(&own) else { continue };
                    let at = PathBuf::from_iter(Path::new(parent).join(stand_in(name)).iter().chain(rest));
                    (mount.at, is_used) = (at.to_string_lossy().into(), true);
                }
                mounts.extend(is_used.then(|| VolumeMount {
                    folder: folder_of(index).into(),
                    at: parent.clone(),
                    is_writable: false,
                }));
            }
        }
        Self { backend, nameless, named }
    }
}

#[async_trait]
impl Recipe for PodRecipe {
    fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    fn kind(&self) -> String {
        format!("{} {:?}", self.backend.kind(), self.nameless)
    }

    /// A pod takes room that others in the cluster may want.
    fn is_plain(&self) -> bool {
        false
    }

    fn revision(&self) -> String {
        let programs = self.nameless.companions.iter().flat_map(|it| &it.programs).chain(&self.nameless.programs);
        crate::backend::stamps(programs.map(|program| &*program.source))
    }

    async fn start(&self, journal: &dyn Journal) -> Result<Lease> {
        self.backend.lease(&self.nameless, journal).await
    }

    async fn adopt(&self, guest: &Guest, _: &str, _: &Path) -> bool {
        let is_whole = guest.companions.iter().all(|(_, (_, connections))| !connections.is_closed());
        if !is_whole || !guest.id.as_ref().is_some_and(|id| self.backend.claim(id)) {
            return false;
        }
        for (index, NamedFolder { name, .. }) in self.named.iter().enumerate() {
            // The deepest part first, so that each path still starts with stand-ins.
            for (old, new) in stand_in(name).ancestors().zip(name.rsplit('/')) {
                let [from, to] = [old, &old.with_file_name(new)].map(|path| path.to_string_lossy().into());
                let renamed = ask(guest.handle().mux, (&folder_of(index), Request::Rename { from, to }), None).await;
                if renamed.ok() != Some(Reply::Done) {
                    return false;
                }
            }
        }
        let seen_at = self.named.first().map_or("/".into(), |it| format!("{}/{}/mnt/outputs", it.parent, it.name));
        guest.handle().answers_in(&seen_at).await
    }
}
