//! The lines of `doctor`'s answer.

use cowork_proto::v1;
use cowork_proto::v1::diagnosis::Status;
use cowork_sandbox::Handle;
use cowork_types::{Error, Result};

/// A failure of what is not required is a warning.
pub fn finding(id: &str, title: &str, required: bool, outcome: Result<String>) -> v1::Diagnosis {
    let (status, detail, remedy) = match outcome {
        Ok(detail) => (Status::Ok, detail, None),
        Err(error) => (if required { Status::Fail } else { Status::Warn }, error.message, error.hint),
    };
    v1::Diagnosis { id: id.into(), title: title.into(), status: status.into(), detail, remedy, required }
}

pub fn skipped(id: &str, title: &str, why: &str) -> v1::Diagnosis {
    v1::Diagnosis { status: Status::Skip.into(), ..finding(id, title, false, Ok(why.into())) }
}

/// The outer error is the sandbox's, and the inner one that of its rule for deletes.
pub async fn delete_rule(guest: Handle<'_>) -> Result<Result<String>> {
    guest.guard(Vec::new()).await;
    let watch = guest.answers_in("/").await.then(|| guest.deletes()).flatten();
    let watch = watch.ok_or_else(|| Error::runtime("the sandbox starts, and cannot run a program"))?;
    let remedy = "Use Linux 5.5 or later, and run `unset COWORK_LOCKDOWN`.";
    Ok(watch.warning().map_or(Ok("they are refused, as in Cowork".into()), |why| Err(Error::runtime(why).hint(remedy))))
}
