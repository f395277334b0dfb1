use crate::v1;
use crate::v1::failure::Category as Wire;
use cowork_types::error::Kind;
use cowork_types::{Category, Error, Note};

impl From<Error> for v1::Failure {
    fn from(error: Error) -> Self {
        let category = match error.category {
            Category::Usage => Wire::Usage,
            Category::Unanswered => Wire::Unanswered,
            Category::Boundary => Wire::Boundary,
            Category::Runtime => Wire::Runtime,
            Category::Internal => Wire::Internal,
        };
        let cancelled = error.kind == Kind::Cancelled;
        Self { category: category.into(), message: error.message, hint: error.hint, cancelled }
    }
}

impl From<v1::Failure> for Error {
    fn from(failure: v1::Failure) -> Self {
        let category = match failure.category() {
            Wire::Usage => Category::Usage,
            Wire::Unanswered => Category::Unanswered,
            Wire::Boundary => Category::Boundary,
            Wire::Runtime => Category::Runtime,
            Wire::Internal | Wire::Unspecified => Category::Internal,
        };
        let kind = if failure.cancelled { Kind::Cancelled } else { Kind::Other };
        Self { category, message: failure.message, hint: failure.hint, kind }
    }
}

impl From<Note> for v1::Note {
    fn from(note: Note) -> Self {
        match note {
            Note::Notice(message) => Self { level: v1::note::Level::Notice.into(), message },
            Note::Warning(message) => Self { level: v1::note::Level::Warning.into(), message },
        }
    }
}

impl From<v1::Note> for Note {
    fn from(note: v1::Note) -> Self {
        if note.level() == v1::note::Level::Warning { Self::Warning(note.message) } else { Self::Notice(note.message) }
    }
}
