//! What reading one file may cost.

use cowork_types::document::Unreadable;
use std::cell::Cell;
use std::fmt::Display;
use std::time::{Duration, Instant};

pub type Result<T, E = Unreadable> = std::result::Result<T, E>;

pub const MAX_FILE_BYTES: u64 = 256 << 20;
/// LibreOffice spends up to 200 bytes on a cell.
pub const MAX_UNPACKED_BYTES: u64 = 3 << 30;
pub const MAX_PARTS: usize = 100_000;
pub const MAX_CELLS: u64 = 12_000_000;
pub const MAX_TEXT_BYTES: u64 = 256 << 20;
pub const MAX_TIME: Duration = Duration::from_secs(60);

/// The error for a limit, such as `60 seconds`.
pub fn passed(limit: impl Display) -> Unreadable {
    Unreadable::Unknown(format!("it passes our limit of {limit}"))
}

pub fn too_slow() -> Unreadable {
    passed(format_args!("{} seconds", MAX_TIME.as_secs()))
}

pub fn too_much_unpacked() -> Unreadable {
    passed(format_args!("{} GiB unpacked", MAX_UNPACKED_BYTES >> 30))
}

pub fn too_many_cells() -> Unreadable {
    passed(format_args!("{} million cells", MAX_CELLS / 1_000_000))
}

pub fn too_much_text() -> Unreadable {
    passed(format_args!("{} MiB of text", MAX_TEXT_BYTES >> 20))
}

/// Adds to a buffer that is used again and again, and so is not charged to the budget.
pub fn append(buffer: &mut String, text: &str) -> Result<()> {
    if (buffer.len() + text.len()) as u64 > MAX_TEXT_BYTES {
        return Err(too_much_text());
    }
    buffer.push_str(text);
    Ok(())
}

/// What has been spent so far. Readers charge it before they allocate.
pub struct Budget {
    deadline: Instant,
    unpacked: Cell<u64>,
    cells: Cell<u64>,
    text: Cell<u64>,
}

fn add(spent: &Cell<u64>, amount: u64) -> u64 {
    spent.set(spent.get().saturating_add(amount));
    spent.get()
}

impl Budget {
    pub fn new() -> Self {
        Self { deadline: Instant::now() + MAX_TIME, unpacked: 0.into(), cells: 0.into(), text: 0.into() }
    }

    pub fn check_time(&self) -> Result<()> {
        if Instant::now() > self.deadline { Err(too_slow()) } else { Ok(()) }
    }

    pub fn charge_unpacked(&self, bytes: u64) -> Result<()> {
        if add(&self.unpacked, bytes) > MAX_UNPACKED_BYTES { Err(too_much_unpacked()) } else { self.check_time() }
    }

    pub fn charge_cells(&self, count: u64) -> Result<()> {
        if add(&self.cells, count) > MAX_CELLS { Err(too_many_cells()) } else { Ok(()) }
    }

    pub fn charge_text(&self, bytes: u64) -> Result<()> {
        if add(&self.text, bytes) > MAX_TEXT_BYTES { Err(too_much_text()) } else { Ok(()) }
    }

    /// A copy for a table of names. An empty name takes room too.
    pub fn keep(&self, name: &str) -> Result<String> {
        self.charge_text(name.len() as u64 + 48).map(|()| name.to_owned())
    }
}
