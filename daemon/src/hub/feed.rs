//! A numbered log that any number of readers follow, each at its own pace. The writer never waits for them.

use std::collections::VecDeque;
use tokio::sync::watch;

pub const KEPT_BYTES: usize = 16 << 20;

pub struct Feed<T>(watch::Sender<Log<T>>);

struct Log<T> {
    /// The number of the first of `items`.
    first: u64,
    items: VecDeque<T>,
    bytes: usize,
    limit: usize,
    max_items: usize,
    is_closed: bool,
}

pub struct Reader<T> {
    log: watch::Receiver<Log<T>>,
    /// The number of the last item that it has had.
    pub after: u64,
}

/// What follows the reader's position is no longer kept, or never was.
#[derive(Debug, PartialEq)]
pub struct Gap;

fn weight<T: prost::Message>(item: &T) -> usize {
    item.encoded_len() + size_of::<T>()
}

impl<T> Log<T> {
    fn last(&self) -> u64 {
        self.first + self.items.len() as u64 - 1
    }
}

impl<T: prost::Message + Clone> Feed<T> {
    /// Its first item gets the number `after + 1`.
    pub fn new(after: u64, limit: usize) -> Self {
        Self(watch::Sender::new(Log {
            first: after + 1,
            items: VecDeque::new(),
            bytes: 0,
            limit,
            max_items: usize::MAX,
            is_closed: false,
        }))
    }

    /// For a feed that lives as long as the daemon, and whose items are mostly small.
    pub fn at_most(self, max_items: usize) -> Self {
        self.0.send_modify(|log| log.max_items = max_items);
        self
    }

    /// `make` is given the item's number. The newest item is kept whatever its size.
    pub fn push(&self, make: impl FnOnce(u64) -> T) {
        self.0.send_modify(|log| {
            let item = make(log.last() + 1);
            log.bytes += weight(&item);
            while (log.bytes > log.limit || log.items.len() >= log.max_items)
                && let Some(oldest) = log.items.pop_front()
            {
                (log.first, log.bytes) = (log.first + 1, log.bytes - weight(&oldest));
            }
            log.items.push_back(item);
        });
    }

    pub fn close(&self) {
        self.0.send_modify(|log| log.is_closed = true);
    }

    pub fn last(&self) -> u64 {
        self.0.borrow().last()
    }

    pub fn newest(&self) -> Option<T> {
        self.0.borrow().items.back().cloned()
    }

    pub fn bytes(&self) -> usize {
        self.0.borrow().bytes
    }

    pub fn readers(&self) -> usize {
        self.0.receiver_count()
    }

    /// With no position it starts at the oldest item that is kept.
    pub fn read(&self, after: Option<u64>) -> Reader<T> {
        Reader { after: after.unwrap_or_else(|| self.0.borrow().first - 1), log: self.0.subscribe() }
    }
}

impl<T: Clone> Reader<T> {
    /// `None` once the feed is closed and read to its end.
    pub async fn next(&mut self) -> Option<Result<T, Gap>> {
        let after = self.after;
        let log = self.log.wait_for(|log| log.is_closed || log.last() != after).await.ok()?;
        if after < log.first - 1 || after > log.last() {
            return Some(Err(Gap));
        }
        let item = log.items.get((after + 1 - log.first) as usize)?.clone();
        self.after += 1;
        Some(Ok(item))
    }

    pub fn skip_gap(&mut self) {
        self.after = self.log.borrow().first - 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[test]
    fn a_reader_that_never_reads_holds_no_memory_and_is_told_of_the_gap() {
        let feed = Feed::<u64>::new(0, 1000);
        let (mut slow, mut prompt) = (feed.read(None), feed.read(None));
        for expected in 1..=10_000 {
            feed.push(|seq| seq);
            assert_eq!(prompt.next().now_or_never(), Some(Some(Ok(expected))));
        }
        assert!(feed.bytes() <= 1000);
        assert_eq!(prompt.next().now_or_never(), None);
        assert_eq!(slow.next().now_or_never(), Some(Some(Err(Gap))));
        assert_eq!(feed.read(Some(u64::MAX)).next().now_or_never(), Some(Some(Err(Gap))));

        feed.close();
        let mut resumed = feed.read(Some(9_999));
        assert_eq!(
            [resumed.next().now_or_never(), resumed.next().now_or_never()],
            [Some(Some(Ok(10_000))), Some(None)]
        );
    }
}
