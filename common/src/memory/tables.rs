//! Pinned slots for the tables of pointers that kernels read in place, which saves an allocation and an upload.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::address::{DeviceAddr, Span};

/// A slot holds 128 pointers.
pub const SLOT_BYTES: u64 = 1 << 10;
pub const BYTES: u64 = SLOT_BYTES * u64::BITS as u64;

pub struct Tables {
    /// The start of the slots, which take [`BYTES`] bytes together.
    pub start: DeviceAddr,
    /// A bit for each slot.
    taken: AtomicU64,
}

impl Tables {
    pub fn new(start: DeviceAddr) -> Self {
        Self { start, taken: AtomicU64::new(0) }
    }

    /// `None` if all are in use.
    pub fn take(&self) -> Option<DeviceAddr> {
        let with_first_free = |taken: u64| Some(taken | taken.checked_add(1)?);
        let before = self.taken.fetch_update(Ordering::Acquire, Ordering::Relaxed, with_first_free).ok()?;
        Some(self.start.offset(u64::from(before.trailing_ones()) * SLOT_BYTES))
    }

    pub fn holds(&self, table: DeviceAddr) -> bool {
        Span { start: self.start, len: BYTES }.contains(table)
    }

    /// `table` is from [`Self::take`], and its kernel has ended.
    pub fn give_back(&self, table: DeviceAddr) {
        self.taken.fetch_and(!(1 << ((table.0 - self.start.0) / SLOT_BYTES)), Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_has_one_user_at_a_time() {
        let tables = Tables::new(DeviceAddr(0x10000));
        let all = Vec::from_iter(std::iter::from_fn(|| tables.take()));
        assert!(all.iter().copied().eq((0..64).map(|slot| DeviceAddr(0x10000 + slot * SLOT_BYTES))));
        tables.give_back(all[40]);
        assert_eq!([tables.take(), tables.take()], [Some(all[40]), None]);
    }
}
