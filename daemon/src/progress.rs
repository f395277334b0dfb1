//! What a download tells whoever waits for it.

use cowork_proto::v1::Download;
use cowork_types::Note;

pub enum Progress {
    Note(Note),
    Download(Download),
}

pub type Report<'a> = &'a (dyn Fn(Progress) + Sync);
