//! A numbered log that any number of readers follow, each at its own pace. The writer never waits for them.

use prost::bytes::Buf;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ops::Range;
use tokio::sync::watch;

pub const KEPT_BYTES: usize = 16 << 20;

pub struct Feed<T>(watch::Sender<Log<T>>);

struct Log<T> {
    /// The number of the oldest item that is kept.
    first: u64,
    /// The items, end to end. As values, their many small allocations would each pin a page of the heap.
    encoded: VecDeque<u8>,
    /// Where each lies among all the bytes that were ever pushed.
    places: VecDeque<Range<usize>>,
    limit: usize,
    max_items: usize,
    is_closed: bool,
    item: PhantomData<T>,
}

pub struct Reader<T> {
    log: watch::Receiver<Log<T>>,
    /// The number of the last item that it has had.
    pub after: u64,
}

/// What follows the reader's position is no longer kept, or never was.
#[derive(Debug, PartialEq)]
pub struct Gap;

impl<T: prost::Message + Default> Log<T> {
    fn last(&self) -> u64 {
        self.first + self.places.len() as u64 - 1
    }

    fn bytes(&self) -> usize {
        self.encoded.len() + self.places.len() * size_of::<Range<usize>>()
    }

    fn get(&self, number: u64) -> Option<T> {
        let place = self.places.get(number.checked_sub(self.first)?.try_into().ok()?)?;
        let (front, back) = self.encoded.as_slices();
        let mut kept = front.chain(back);
        kept.advance(place.start - self.places.front()?.start);
        T::decode(kept.take(place.len())).ok()
    }
}

impl<T: prost::Message + Default> Feed<T> {
    /// Its first item gets the number `after + 1`.
    pub fn new(after: u64, limit: usize) -> Self {
        Self(watch::Sender::new(Log {
            first: after + 1,
            encoded: VecDeque::new(),
            places: VecDeque::new(),
            limit,
            max_items: usize::MAX,
            is_closed: false,
            item: PhantomData,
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
            let item = make(log.last() + 1).encode_to_vec();
            let start = log.places.back().map_or(0, |newest| newest.end);
            while (log.bytes() + item.len() > log.limit || log.places.len() >= log.max_items)
                && let Some(oldest) = log.places.pop_front()
            {
                log.encoded.drain(..oldest.len());
                log.first += 1;
            }
            log.places.push_back(start..start + item.len());
            log.encoded.extend(&item);
        });
    }

    pub fn close(&self) {
        self.0.send_modify(|log| {
            log.is_closed = true;
            log.encoded.shrink_to_fit();
        });
    }

    pub fn last(&self) -> u64 {
        self.0.borrow().last()
    }

    pub fn newest(&self) -> Option<T> {
        let log = self.0.borrow();
        log.get(log.last())
    }

    pub fn bytes(&self) -> usize {
        self.0.borrow().bytes()
    }

    pub fn readers(&self) -> usize {
        self.0.receiver_count()
    }

    /// With no position it starts at the oldest item that is kept.
    pub fn read(&self, after: Option<u64>) -> Reader<T> {
        Reader { after: after.unwrap_or_else(|| self.0.borrow().first - 1), log: self.0.subscribe() }
    }
}

impl<T: prost::Message + Default> Reader<T> {
    /// `None` once the feed is closed and read to its end.
    pub async fn next(&mut self) -> Option<Result<T, Gap>> {
        let after = self.after;
        let log = self.log.wait_for(|log| log.is_closed || log.last() != after).await.ok()?;
        if after == log.last() {
            return None;
        }
        Some(log.get(after.saturating_add(1)).inspect(|_| self.after += 1).ok_or(Gap))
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
        assert!((900..1100).contains(&feed.bytes()));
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

    #[test]
    fn items_of_any_size_come_back_whole_as_the_log_wraps() {
        let text = |seq: u64| format!("é{seq}").repeat(seq as usize * 7 % 150);
        let feed = Feed::<String>::new(0, 600);
        for newest in 1..=500 {
            feed.push(text);
            assert_eq!(feed.newest(), Some(text(newest)));
            let mut reader = feed.read(None);
            for seq in reader.after + 1..=newest {
                assert_eq!(reader.next().now_or_never(), Some(Some(Ok(text(seq)))));
            }
        }
    }
}
