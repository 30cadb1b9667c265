//! Finds host ranges that are uploaded although the host has not changed them, or downloaded although the
//! device has not.
//!
//! The address alone would not show that: the host may have new data there each time.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::Xxh3Default;

use super::event::{DeviceId, Direction};
use super::summary::ByConstruct;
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

#[derive(Clone, Copy, Default)]
pub struct Copies {
    pub all: u64,
    pub unchanged: u64,
}

#[derive(Default)]
pub struct History {
    /// An upload is unchanged if the same bytes were last copied to or from the device.
    pub uploads: Copies,
    pub last_upload: Option<ByConstruct>,
    /// A download is unchanged if it brings back what was uploaded, as has every download since.
    pub downloads: BTreeMap<ByConstruct, Copies>,
    digest: u64,
    is_as_uploaded: bool,
}

#[derive(Default)]
pub struct Repeats(BTreeMap<Range, History>);

impl Repeats {
    pub fn add(&mut self, range: Range, by: ByConstruct, digest: u64) {
        if self.0.len() >= MOST_RANGES && !self.0.contains_key(&range) {
            self.forget_the_cheaper_half();
        }
        let history = self.0.entry(range).or_default();
        let is_same = std::mem::replace(&mut history.digest, digest) == digest;
        let (copies, is_unchanged) = if by.direction == Direction::ToDevice {
            (history.is_as_uploaded, history.last_upload) = (true, Some(by));
            (&mut history.uploads, is_same)
        } else {
            history.is_as_uploaded &= is_same;
            (history.downloads.entry(by).or_default(), history.is_as_uploaded)
        };
        copies.all += 1;
        copies.unchanged += u64::from(is_unchanged);
    }

    /// The most wasteful first.
    pub fn ranked(&self) -> Vec<(Range, &History)> {
        let mut ranges = Vec::from_iter(self.0.iter().map(|(&range, history)| (range, history)));
        ranges.sort_by_cached_key(|(range, history)| {
            let copies = history.downloads.values().chain([&history.uploads]);
            std::cmp::Reverse(range.bytes.saturating_mul(copies.map(|copies| copies.unchanged).sum()))
        });
        ranges
    }

    fn forget_the_cheaper_half(&mut self) {
        let cheaper = Vec::from_iter(self.ranked().into_iter().skip(MOST_RANGES / 2).map(|(range, _)| range));
        cheaper.iter().for_each(|range| _ = self.0.remove(range));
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

    fn copy(repeats: &mut Repeats, direction: Direction, host: u64, digest: u64) {
        let by = ByConstruct { file: None, line: None, construct: None, direction, variable: None };
        repeats.add(Range { device: DeviceId::HOST, host, bytes: 1 << 20 }, by, digest);
    }

    #[test]
    fn a_repeated_range_outlasts_any_number_of_others() {
        let mut repeats = Repeats::default();
        let upload = |host| copy(&mut repeats, Direction::ToDevice, host, 7);
        [u64::MAX, u64::MAX].into_iter().chain(0..10 * MOST_RANGES as u64).for_each(upload);
        let ranked = repeats.ranked();
        assert!(ranked.len() <= MOST_RANGES);
        let (range, History { uploads, .. }) = ranked[0];
        assert_eq!((range.host, uploads.all, uploads.unchanged), (u64::MAX, 2, 1));
    }

    #[test]
    fn a_result_that_is_computed_twice_is_no_needless_download() {
        let mut repeats = Repeats::default();
        copy(&mut repeats, Direction::ToDevice, 1, 7);
        [7, 8, 8].into_iter().for_each(|digest| copy(&mut repeats, Direction::FromDevice, 1, digest));
        let downloads = *repeats.ranked()[0].1.downloads.values().next().unwrap();
        assert_eq!((downloads.all, downloads.unchanged), (3, 1));
    }
}
