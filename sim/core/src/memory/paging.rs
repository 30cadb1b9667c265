//! Faults, prefetches and advice, applied to the pages that can move.

use std::ops::Range;
use std::sync::atomic::Ordering;

use super::residency::{Mapped, Residency};
use super::{Access, Advice, GRANULE, Kind, Location, Memory, State, Traffic, whole_pages};
use crate::process::lock;
use crate::stats;

impl Memory {
    /// Moves the pages that `range` touches, without faults.
    pub fn prefetch(&self, range: Range<u64>, to: Location) {
        let mut state = lock(&self.state);
        let parts = state.movable_parts(whole_pages(range));
        self.change_residency(&mut state, |residency| {
            parts.into_iter().for_each(|part| residency.prefetch(part, to));
        });
    }

    pub fn advise(&self, range: Range<u64>, advice: Advice) {
        self.change_residency(&mut lock(&self.state), |residency| {
            residency.advise(whole_pages(range), advice)
        });
    }

    /// Drops the residency and advice of pages that the program has unmapped.
    pub fn forget_pages(&self, range: Range<u64>) {
        self.change_residency(&mut lock(&self.state), |residency| residency.forget(whole_pages(range)));
    }

    /// All faults and migrations so far.
    pub fn traffic(&self) -> Traffic {
        lock(&self.state).residency.traffic()
    }

    /// A kernel's access, which faults if it must. `None` if the page is pinned.
    pub(super) fn touch(&self, address: u64, device: usize, access: Access) -> Option<Mapped> {
        let mut state = lock(&self.state);
        state.residency.mapped(address, device, access).or_else(|| {
            let start = address / GRANULE * GRANULE;
            let movable = state.movable_parts(start..start + GRANULE);
            let granule = movable.into_iter().find(|part| part.contains(&address))?;
            self.change_residency(&mut state, |residency| residency.fault(granule, address, device, access));
            state.residency.mapped(address, device, access)
        })
    }

    pub(super) fn change_residency(&self, state: &mut State, change: impl FnOnce(&mut Residency)) {
        let before = state.residency.traffic();
        change(&mut state.residency);
        let after = state.residency.traffic();
        stats::update(|stats| {
            stats.page_faults += after.faults - before.faults;
            stats.page_migrations += after.migrations - before.migrations;
        });
        self.epoch.fetch_add(1, Ordering::Release);
    }
}

impl State {
    fn movable_parts(&self, pages: Range<u64>) -> Vec<Range<u64>> {
        self.clear_of(pages, |block| block.kind() != Kind::Managed)
    }
}

#[cfg(test)]
mod tests;
