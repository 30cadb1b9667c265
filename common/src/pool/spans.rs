//! A set of ranges that do not overlap.

use std::collections::BTreeMap;

use crate::address::{DeviceAddr, Span};

#[derive(Default)]
pub struct Spans(BTreeMap<DeviceAddr, u64>);

impl Spans {
    #[inline]
    pub fn insert(&mut self, span: Span) {
        self.0.insert(span.start, span.len);
    }

    #[inline]
    pub fn remove(&mut self, start: DeviceAddr) -> Option<Span> {
        self.0.remove(&start).map(|len| Span { start, len })
    }

    pub fn containing(&self, address: DeviceAddr) -> Option<Span> {
        let (&start, &len) = self.0.range(..=address).next_back()?;
        Some(Span { start, len }).filter(|span| span.contains(address))
    }

    pub fn overlaps(&self, range: Span) -> bool {
        let last_before_end = self.0.range(..range.end()).next_back();
        range.len > 0 && last_before_end.is_some_and(|(start, &len)| start.offset(len) > range.start)
    }

    pub fn starts(&self) -> impl Iterator<Item = DeviceAddr> {
        self.0.keys().copied()
    }
}
