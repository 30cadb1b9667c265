//! A set of ranges that do not overlap.

use std::collections::BTreeMap;

use crate::base::address::{DeviceAddr, Span};

#[derive(Default)]
pub struct Spans {
    /// Kept apart, since a region's block is usually found and removed before the next one comes.
    newest: Option<Span>,
    older: BTreeMap<DeviceAddr, u64>,
}

impl Spans {
    #[inline]
    pub fn insert(&mut self, span: Span) {
        if let Some(previous) = self.newest.replace(span) {
            self.older.insert(previous.start, previous.len);
        }
    }

    #[inline]
    pub fn remove(&mut self, start: DeviceAddr) -> Option<Span> {
        let newest = self.newest.take_if(|span| span.start == start);
        newest.or_else(|| self.older.remove(&start).map(|len| Span { start, len }))
    }

    #[inline]
    pub fn containing(&self, address: DeviceAddr) -> Option<Span> {
        self.newest.filter(|span| span.contains(address)).or_else(|| self.older_containing(address))
    }

    pub fn overlaps(&self, range: Span) -> bool {
        let last_before_end =
            self.older.range(..range.end()).next_back().map(|(&start, &len)| Span { start, len });
        range.len > 0 && self.newest.into_iter().chain(last_before_end).any(|span| span.overlaps(range))
    }

    pub fn is_empty(&self) -> bool {
        self.newest.is_none() && self.older.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Span> {
        self.older.iter().map(|(&start, &len)| Span { start, len }).chain(self.newest)
    }

    fn older_containing(&self, address: DeviceAddr) -> Option<Span> {
        let (&start, &len) = self.older.range(..=address).next_back()?;
        Some(Span { start, len }).filter(|span| span.contains(address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_is_like_any_other() {
        let span = |start, len| Span { start: DeviceAddr(start), len };
        for order in [[span(10, 5), span(20, 5)], [span(20, 5), span(10, 5)]] {
            let mut spans = Spans::default();
            order.into_iter().for_each(|new| spans.insert(new));
            let found = [9, 14, 15, 20].map(|address| spans.containing(DeviceAddr(address)));
            assert_eq!(found, [None, Some(span(10, 5)), None, Some(span(20, 5))]);
            let ranges = [span(5, 5), span(5, 6), span(15, 5), span(24, 9), span(12, 0)];
            assert_eq!(ranges.map(|range| spans.overlaps(range)), [false, true, false, true, false]);
            assert_eq!(spans.remove(DeviceAddr(10)), Some(span(10, 5)));
            assert!(spans.remove(DeviceAddr(21)).is_none() && spans.iter().eq([span(20, 5)]));
        }
    }
}
