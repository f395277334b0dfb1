//! What a pod's image has beside the toolchain: the guest and the agents, each under a name that holds its digest.

use crate::program::{GUEST_NAME, GUEST_PROGRAM};
use crate::{blocking, lock};
use cowork_guest::{GUEST_PATH, SANDBOX_UID};
use cowork_types::Result;
use cowork_types::error::Context;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tar::{EntryType, Header};

/// A pod has a link here to the agent that its run is to use.
pub const PROGRAMS_AT: &str = "/.cowork/programs";
/// Appended to the Dockerfile. The host loop's agent has the user's folders at their own paths, which may lie in `/root`.
pub const LAST_STEPS: &str = "\nCOPY pod/ /\nUSER root\nRUN chmod 755 /root\nUSER ubuntu\n";

pub fn guest_path() -> String {
    format!("/.cowork/{}", *GUEST_NAME)
}

/// Where an image has the same program as this file.
pub fn path_in_image(program: &Path) -> Result<String> {
    static KNOWN: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    blocking(|| {
        // Held while it reads, so that a job's runs do not each read the agent.
        let (stamp, mut known) = (crate::backend::stamps([program].into_iter()), lock(&KNOWN));
        if !known.contains_key(&stamp) {
            let mut digest = Sha256::new();
            File::open(program).and_then(|mut file| io::copy(&mut file, &mut digest)).cannot_path("read", program)?;
            known.insert(stamp.clone(), format!("/.cowork/agent-{:.16}", hex::encode(digest.finalize())));
        }
        Ok(known[&stamp].clone())
    })
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header
}

/// Adds the folder `pod` to a build's context. It blocks.
pub fn pack(agents: &[PathBuf], archive: &mut tar::Builder<impl Write>) -> Result<()> {
    let agents = agents.iter().map(|agent| Ok((path_in_image(agent)?, agent))).collect::<Result<BTreeMap<_, _>>>()?;
    let pack = || {
        for folder in ["", "/.cowork", "/etc", "/usr", "/usr/local", "/usr/local/bin"] {
            archive.append_data(&mut header(EntryType::Directory, 0o755, 0), format!("pod{folder}"), io::empty())?;
        }
        let mut add = |at: &str, mode, size, content: &mut dyn Read| {
            archive.append_data(&mut header(EntryType::Regular, mode, size), format!("pod{at}"), content)
        };
        add(&guest_path(), 0o755, GUEST_PROGRAM.len() as u64, &mut &*GUEST_PROGRAM)?;
        for (name, text) in cowork_guest::system::accounts((SANDBOX_UID, SANDBOX_UID)) {
            add(&format!("/etc/{name}"), 0o644, text.len() as u64, &mut text.as_bytes())?;
        }
        for (at, agent) in agents {
            let mut file = File::open(agent)?;
            add(&at, 0o755, file.metadata()?.len(), &mut file)?;
        }
        let links = [(GUEST_PATH, guest_path()), ("/usr/local/bin/claude", format!("{PROGRAMS_AT}/claude"))];
        links.iter().try_for_each(|(at, target)| {
            archive.append_link(&mut header(EntryType::Symlink, 0o777, 0), format!("pod{at}"), target)
        })
    };
    pack().cannot("pack the guest and the agent")
}
