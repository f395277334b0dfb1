//! Whether an agent is the build that the baseline's Desktop staged. A baseline pins the digest of the linux-arm64 file alone.

use cowork_types::settings::Var;
use cowork_types::{Error, Note, Result};

pub const PINNED_PLATFORM: &str = "linux-arm64";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// `COWORK_AGENT_BINARY`, or a staged file of which the baseline has only the manifest's word.
    Chosen,
    Staged,
    Candidate,
    Published,
    /// The baseline's candidate could not be had.
    PublishedInstead,
}

pub struct Pin<'a> {
    pub sha256: &'a str,
    pub version: &'a str,
    /// On another platform the pin can be compared only with the manifest of the same release.
    pub is_of_this_file: bool,
}

impl Pin<'_> {
    /// `actual` is the digest of the build's linux-arm64 file.
    pub fn check(&self, actual: &str, origin: Origin) -> Result<Option<Note>> {
        let Self { sha256, version, .. } = self;
        if actual == *sha256 {
            return Ok(None);
        }
        let what = match origin {
            Origin::Chosen | Origin::Staged => format!("this copy of agent {version}"),
            Origin::Candidate => format!("the agent {version} at the baseline's releaseBaseUrl"),
            Origin::Published | Origin::PublishedInstead => format!("the published build of agent {version}"),
        };
        let fact = format!(
            "{what} is not the build that the baseline's Desktop staged: for {PINNED_PLATFORM} it has the digest {actual}, and the baseline has {sha256}"
        );
        if !self.is_of_this_file || matches!(origin, Origin::Chosen | Origin::PublishedInstead) {
            return Ok(Some(Note::Warning(fact)));
        }
        Err(Error::boundary(fact).hint(format!(
            "Desktop sometimes stages a release candidate under a published number, and the baseline's agentBinary.releaseBaseUrl \
             should then name its place. If you trust this build, set {}=0 to run it.",
            Var::VerifyAgentSha.name()
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_fails_its_own_pin_runs_only_where_a_difference_is_expected() {
        let pin = Pin { sha256: "aa", version: "2.1.284", is_of_this_file: true };
        assert!(matches!(pin.check("aa", Origin::Published), Ok(None)));
        let refusal = pin.check("bb", Origin::Published).err().unwrap();
        assert!(refusal.message.starts_with("the published build of agent 2.1.284 is not the build that"));
        for origin in [Origin::Candidate, Origin::Staged] {
            assert!(pin.check("bb", origin).is_err());
        }
        for origin in [Origin::Chosen, Origin::PublishedInstead] {
            assert!(matches!(pin.check("bb", origin), Ok(Some(Note::Warning(_)))));
        }
    }
}
