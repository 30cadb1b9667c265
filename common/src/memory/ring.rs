//! Pinned slots for small uploads that a launch is known to follow, and that so need not block.

use std::sync::LazyLock;

use crate::base::address::{DeviceAddr, HostSource, HostTarget};
use crate::base::error::Result;
use crate::base::settings;

pub const SLOTS: usize = 16;

/// `GOMPX_RING_LIMIT`.
#[inline]
pub(crate) fn slot_bytes() -> u64 {
    static BYTES: LazyLock<Option<u64>> = LazyLock::new(|| settings::size(c"GOMPX_RING_LIMIT", 0..=4 << 20));
    BYTES.unwrap_or(64 << 10)
}

/// The number of uploads that have gone through a ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(usize);

pub(crate) struct Ring {
    pub start: DeviceAddr,
    slot_bytes: u64,
    queued: Position,
    finished: Position,
}

impl Ring {
    /// # Safety
    /// `start` is host memory for [`SLOTS`] slots, which is the ring's alone.
    pub unsafe fn new(start: DeviceAddr, slot_bytes: u64) -> Self {
        Self { start, slot_bytes, queued: Position::default(), finished: Position::default() }
    }

    /// Copies `from` to a slot, and has `queue` upload that. False if there is no room.
    pub fn stage(
        &mut self,
        from: HostSource,
        queue: impl FnOnce(HostSource, usize) -> Result<()>,
    ) -> Result<bool> {
        // A slot rests until the upload after it has finished too, since that may wait on the slot's signal.
        if from.size() as u64 > self.slot_bytes || self.queued.0 - self.finished.0 >= SLOTS - 1 {
            return Ok(false);
        }
        let slot = self.queued.0 % SLOTS;
        let start = self.start.offset(slot as u64 * self.slot_bytes).as_ptr();
        // SAFETY: the slot is large enough, and its last upload has finished.
        unsafe {
            HostTarget::new(start, from.size()).fill_from(from);
            queue(HostSource::new(start, from.size()), slot)?;
        }
        self.queued.0 += 1;
        Ok(true)
    }

    /// Take this before a launch, and give it to [`Self::retire`] when the kernel has ended.
    pub fn position(&self) -> Position {
        self.queued
    }

    #[inline]
    pub fn retire(&mut self, up_to: Position) {
        self.finished = self.finished.max(up_to);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_left_alone_until_the_next_one_is_retired() {
        let mut memory = [0_u64; SLOTS];
        // SAFETY: the array has a word for each slot.
        let mut ring = unsafe { Ring::new(DeviceAddr::from_ptr(memory.as_mut_ptr().cast()), 8) };
        let stage =
            |ring: &mut Ring, words: &[u64]| ring.stage(HostSource::of(words), |_, _| Ok(())).unwrap();
        assert!(!stage(&mut ring, &[1, 2]) && stage(&mut ring, &[100]));
        let after_first = ring.position();
        assert_eq!((101..).take_while(|&word| stage(&mut ring, &[word])).count(), SLOTS - 2);
        ring.retire(after_first);
        assert!(stage(&mut ring, &[200]) && !stage(&mut ring, &[201]));
        assert_eq!([memory[0], memory[1], memory[SLOTS - 1]], [100, 101, 200]);
    }
}
