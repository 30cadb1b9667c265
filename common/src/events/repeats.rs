//! Finds host ranges that are uploaded although the host has not changed them.
//!
//! The address alone would not show that: the host may have new data there each time.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::Xxh3Default;

use super::event::{DeviceId, Direction};
use crate::base::address::{HostSource, HostTarget};

/// libgomp gathers items of up to this size in a buffer of its own, and they cost little.
const SMALL: usize = 32 << 10;
const MOST_RANGES: usize = 1024;

/// `None` for a range that is too small to matter.
pub fn digest(data: HostSource) -> Option<u64> {
    (data.size() > SMALL).then(|| {
        // Through a buffer, since the program's bytes may be uninitialised or changing.
        let (mut hasher, mut buffer) = (Xxh3Default::new(), [0_u8; 4096]);
        for (_, source) in data.chunks(buffer.len()) {
            let piece = &mut buffer[..source.size()];
            HostTarget::of(piece).fill_from(source);
            hasher.update(piece);
        }
        hasher.digest()
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub device: DeviceId,
    pub host: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Uploads {
    pub all: u64,
    /// Of bytes that were last copied to or from the device just so.
    pub unchanged: u64,
    digest: u64,
}

#[derive(Default)]
pub struct Repeats(BTreeMap<Range, Uploads>);

impl Repeats {
    pub fn add(&mut self, device: DeviceId, direction: Direction, host: u64, bytes: u64, digest: u64) {
        let range = Range { device, host, bytes };
        if self.0.len() >= MOST_RANGES && !self.0.contains_key(&range) {
            self.forget_the_cheaper_half();
        }
        let uploads = self.0.entry(range).or_default();
        if direction == Direction::ToDevice {
            uploads.all += 1;
            uploads.unchanged += u64::from(uploads.digest == digest);
        }
        uploads.digest = digest;
    }

    /// The most wasteful first.
    pub fn ranked(&self) -> Vec<(Range, Uploads)> {
        let mut ranges = Vec::from_iter(self.0.iter().map(|(&range, &uploads)| (range, uploads)));
        ranges
            .sort_by_key(|(range, uploads)| std::cmp::Reverse(range.bytes.saturating_mul(uploads.unchanged)));
        ranges
    }

    fn forget_the_cheaper_half(&mut self) {
        self.0 = self.ranked().into_iter().take(MOST_RANGES / 2).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_counts() {
        let mut bytes = vec![0_u8; SMALL + 5];
        let before = digest(HostSource::of(&bytes));
        bytes[SMALL + 4] = 1;
        assert!(before.is_some() && digest(HostSource::of(&bytes)) != before);
    }

    #[test]
    fn a_repeated_range_outlasts_any_number_of_others() {
        let mut repeats = Repeats::default();
        let mut upload = |host| repeats.add(DeviceId::HOST, Direction::ToDevice, host, 1 << 20, 7);
        [u64::MAX, u64::MAX].into_iter().chain(0..10 * MOST_RANGES as u64).for_each(&mut upload);
        let ranked = repeats.ranked();
        assert!(ranked.len() <= MOST_RANGES);
        assert_eq!((ranked[0].0.host, ranked[0].1.all, ranked[0].1.unchanged), (u64::MAX, 2, 1));
    }
}
