//! Where migratable pages are, and what moves them.
//!
//! This is only bookkeeping: the bytes never move, so it changes counts and not results.

use std::collections::BTreeSet;
use std::ops::Range;

use rangemap::RangeMap;

use super::Access;

/// One fault brings in this much, as both vendors' drivers move more than a page at a time.
pub const GRANULE: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Host,
    Device(usize),
}

/// The memory on which a device's kernels take page faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultsOn {
    Nothing,
    Managed,
    ManagedAndPageable,
}

/// It moves nothing by itself. The rules are those of `cuMemAdvise`, which AMD's attributes mirror.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    Prefer(Option<Location>),
    /// Readers keep a copy each, until a write.
    ReadMostly(bool),
    /// Whether that device has pages on the host mapped in advance.
    AccessedBy(usize, bool),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub faults: u64,
    /// Granules, or parts of one, that were moved or duplicated.
    pub migrations: u64,
}

/// The state of a run of pages.
#[derive(Clone, PartialEq, Eq)]
struct Pages {
    /// Never empty, and more than one only while they are read-mostly.
    copies: BTreeSet<Location>,
    /// The devices that have faulted, and been given a mapping of the host's copy.
    remote: BTreeSet<usize>,
    accessed_by: BTreeSet<usize>,
    preferred: Option<Location>,
    read_mostly: bool,
}

impl Default for Pages {
    fn default() -> Self {
        Self {
            copies: [Location::Host].into(),
            remote: BTreeSet::new(),
            accessed_by: BTreeSet::new(),
            preferred: None,
            read_mostly: false,
        }
    }
}

impl Pages {
    fn allows(&self, device: usize, access: Access) -> bool {
        let here = Location::Device(device);
        if self.copies.contains(&here) {
            return access == Access::Read || self.copies.len() == 1;
        }
        let is_premapped = self.accessed_by.contains(&device) && self.preferred != Some(here);
        self.can_map_remotely() && (is_premapped || self.remote.contains(&device))
    }

    /// GPUs are not peers here, so they map only the host's pages. Read-mostly overrides other advice.
    fn can_map_remotely(&self) -> bool {
        self.copies.contains(&Location::Host) && !self.read_mostly
    }

    fn fault(&mut self, device: usize, access: Access) {
        if self.preferred == Some(Location::Host) && self.can_map_remotely() {
            self.remote.insert(device);
        } else {
            self.bring(Location::Device(device), access);
        }
    }

    fn bring(&mut self, to: Location, access: Access) {
        if access == Access::Write || !self.read_mostly {
            self.copies.clear();
        }
        self.copies.insert(to);
        if to != Location::Host {
            self.remote.clear();
        }
    }

    fn advise(&mut self, advice: Advice) {
        match advice {
            Advice::Prefer(location) if location == self.preferred => {}
            Advice::Prefer(location) => {
                self.preferred = location;
                self.remote.clear();
            }
            Advice::ReadMostly(true) => self.read_mostly = true,
            Advice::ReadMostly(false) => {
                self.read_mostly = false;
                let preferred = self.preferred.filter(|location| self.copies.contains(location));
                self.copies = preferred.or(self.copies.first().copied()).into_iter().collect();
            }
            Advice::AccessedBy(device, true) => _ = self.accessed_by.insert(device),
            Advice::AccessedBy(device, false) => _ = self.accessed_by.remove(&device),
        }
    }
}

/// Pages that a device can read without a fault.
pub(super) struct Mapped {
    pub range: Range<u64>,
    pub is_writable: bool,
}

/// Every range is a run of whole pages. Those that it has not heard of are on the host.
#[derive(Default)]
pub(super) struct Residency {
    runs: RangeMap<u64, Pages>,
    traffic: Traffic,
}

impl Residency {
    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// The pages around `address`, unless this access to it would fault.
    pub fn mapped(&self, address: u64, device: usize, access: Access) -> Option<Mapped> {
        let (range, pages) = self.runs.get_key_value(&address)?;
        let is_writable = pages.allows(device, Access::Write);
        pages.allows(device, access).then(|| Mapped { range: range.clone(), is_writable })
    }

    /// Serves a fault at `address`, and at the pages of `granule` around it that are in the same state.
    pub fn fault(&mut self, granule: Range<u64>, address: u64, device: usize, access: Access) {
        let alike = self.parts(&granule).into_iter().find(|(part, _)| part.contains(&address));
        let (alike, _) = alike.expect("the address is in its granule");
        self.traffic.faults += 1;
        self.change(alike, |pages| pages.fault(device, access));
    }

    pub fn prefetch(&mut self, range: Range<u64>, to: Location) {
        self.change(range, |pages| pages.bring(to, Access::Read));
    }

    /// Leaves the only copy on the host, as pinning needs.
    pub fn recall(&mut self, range: Range<u64>) {
        let known = Vec::from_iter(self.runs.overlapping(&range).map(|(run, _)| intersection(run, &range)));
        for run in known {
            self.change(run, |pages| pages.bring(Location::Host, Access::Write));
        }
    }

    pub fn advise(&mut self, range: Range<u64>, advice: Advice) {
        self.change(range, |pages| pages.advise(advice));
    }

    pub fn forget(&mut self, range: Range<u64>) {
        self.runs.remove(range);
    }

    fn change(&mut self, range: Range<u64>, change: impl Fn(&mut Pages)) {
        for (part, before) in self.parts(&range) {
            let mut after = before.clone();
            change(&mut after);
            if !after.copies.is_subset(&before.copies) {
                self.traffic.migrations += part.end.div_ceil(GRANULE) - part.start / GRANULE;
            }
            self.runs.insert(part, after);
        }
    }

    fn parts(&self, range: &Range<u64>) -> Vec<(Range<u64>, Pages)> {
        let known =
            self.runs.overlapping(range).map(|(run, pages)| (intersection(run, range), pages.clone()));
        known.chain(self.runs.gaps(range).map(|gap| (gap, Pages::default()))).collect()
    }
}

pub(super) fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
