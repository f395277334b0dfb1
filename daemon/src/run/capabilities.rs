//! Learns what a run's sandbox lacks of Cowork's, and reads the scripts that may have called for it.

use super::Run;
use super::recorder::Recorder;
use cowork_sandbox::Handle;
use cowork_store::file_tree::Tree;
use cowork_types::assertions::{self, KeyName};
use cowork_types::evidence::observation::Probe;
use cowork_types::files::Files;
use cowork_types::settings::Var;
use cowork_types::text::listing;
use cowork_types::toolchain::INVENTORY;
use cowork_types::{Error, Note, Result};
use cowork_verdict::fold::capabilities::{MAX_SCRIPT_BYTES, missing_of, unmet};
use cowork_verdict::lacks::remedy;

impl Run<'_> {
    /// Refuses a scenario that requires what is missing.
    pub(super) async fn probe(&self, guest: Option<Handle<'_>>) -> Result<Probe> {
        let (scenario, lane, facts) = (&self.plan.scenario, self.plan.toolchain_lane(), self.facts());
        let (probe, python) =
            match guest.zip(self.backend.as_ref()).filter(|_| !self.spec.settings.is(Var::SkipCapabilityProbe, "1")) {
                None => (Probe::Skipped, None),
                Some((guest, backend)) => self.daemon.probes.probe(&**backend, lane, guest).await,
            };
        let wanted = INVENTORY.lane(lane).python_series();
        if let Some((image, python)) = facts.image.as_ref().zip(python.filter(|python| python != wanted)) {
            self.reporter.note(Note::Notice(format!(
                "[sandbox] the image {} has Python {python}, and Cowork has {wanted} on this lane",
                image.name
            )));
        }
        let is_waived = assertions::uses_key(&scenario.assert, KeyName::allow_missing_capability);
        let unmet = unmet(&probe, &scenario.requires_capabilities);
        let Some(unmet) = unmet.filter(|unmet| unmet.reason == "omitted" && !is_waived) else { return Ok(probe) };
        let first = unmet.caps.iter().flat_map(|family| missing_of(family, &probe)).next().unwrap_or_default();
        Err(Error::boundary(format!("{} requires what this sandbox lacks: {}", scenario.name, listing(unmet.caps)))
            .hint(format!("Assert `allow_missing_capability: true`, or {}.", remedy(first, Some(&facts), lane))))
    }
}

/// A relative path starts at the scratchpad or, after a `cd`, most often in `outputs`. An absolute one is sought by its
/// ends, since each tier and lane has the session at another place.
pub(super) fn scripts_run(run: &Run, recorder: &Recorder, [session, mnt]: [&Tree; 2]) -> Vec<String> {
    let container = run.container.as_ref().and_then(|container| Tree::open(&container.root, Vec::new()).ok());
    let trees = Vec::from_iter(container.iter().chain([session, mnt]));
    let read = |path: &String| {
        let in_outputs = format!("outputs/{path}");
        let places = match path.starts_with('/') {
            true => {
                let ends = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
                Vec::from_iter(ends.flat_map(|end| trees.iter().map(move |tree| (*tree, end))))
            }
            false => vec![(session, &**path), (mnt, &*in_outputs)],
        };
        places.iter().find_map(|(tree, path)| tree.read(path, MAX_SCRIPT_BYTES).ok())
    };
    let scripts = recorder.fold.scripts_run();
    scripts.iter().filter_map(read).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}
