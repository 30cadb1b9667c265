//! Wholly free chunks, found by size or by age in logarithmic time.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::Epoch;
use crate::base::address::{DeviceAddr, Span};

/// A chunk is known by the epoch in which its last block was freed, which no other shares.
#[derive(Default)]
pub struct Spare {
    by_age: BTreeMap<Epoch, u64>,
    by_len: BTreeMap<(u64, Epoch), DeviceAddr>,
}

impl Spare {
    pub fn insert(&mut self, freed: Epoch, chunk: Span) {
        self.by_age.insert(freed, chunk.len);
        self.by_len.insert((chunk.len, freed), chunk.start);
    }

    /// The smallest of those with such a length, and of those the oldest, which is the likeliest to be settled.
    pub fn best_fit(&self, lens: RangeInclusive<u64>) -> Option<Epoch> {
        let (&(len, freed), _) = self.by_len.range((*lens.start(), Epoch::default())..).next()?;
        lens.contains(&len).then_some(freed)
    }

    pub fn oldest(&self) -> Option<Epoch> {
        self.by_age.keys().next().copied()
    }

    pub fn larger_than(&self, limit: u64) -> Option<Epoch> {
        self.by_len.keys().next_back().filter(|&&(len, _)| len > limit).map(|&(_, freed)| freed)
    }

    /// `freed` is what one of the queries has just returned.
    pub fn take(&mut self, freed: Epoch) -> Span {
        let len = self.by_age.remove(&freed).expect("the chunk is spare");
        Span { start: self.by_len.remove(&(len, freed)).expect("both maps have every chunk"), len }
    }
}
