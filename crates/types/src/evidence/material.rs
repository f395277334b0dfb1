//! A text of a run, as a grader reads it.

#[derive(Debug, Clone)]
pub enum Material {
    Text(String),
    /// Only a judge can read one.
    Image {
        media_type: &'static str,
        bytes: Vec<u8>,
    },
    /// There is none, and that is the run's own doing.
    Missing(String),
    /// There is no telling.
    Unknown(String),
}
