//! Spreading a batch over several runs at once, and over several machines.

use cowork_types::{Error, Result};

#[derive(clap::Args)]
#[group(id = "spread")]
pub struct Args {
    /// Keep this many runs going at once. The daemon's limit applies too [default: 1]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: Option<u16>,
    /// Take only every Nth file, starting with the Ith, for one of N CI jobs
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(own, count)| own.parse().ok().zip(count.parse().ok()));
    numbers.filter(|(own, count)| (1..=*count).contains(own)).ok_or("it must be I/N, with I from 1 to N")
}

impl Args {
    /// An empty shard is an error, since it would pass with nothing checked.
    pub fn own_share<T>(&self, all: Vec<T>) -> Result<Vec<T>> {
        let ((own, count), total) = (self.shard.unwrap_or((1, 1)), all.len());
        if own > total {
            return Err(Error::usage(format!("shard {own}/{count} is empty: there are only {total} file(s)"))
                .hint("Use fewer shards."));
        }
        Ok(all.into_iter().skip(own - 1).step_by(count).collect())
    }
}
