//! The parts of device blocks that the program has freed, and that a pool still holds.

use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::Ordering;

use super::Memory;
use crate::process::{self, lock};

impl Memory {
    pub fn annotate_pool(&self, start: u64, len: u64, is_dead: bool) {
        let Some(range) = start.checked_add(len).filter(|_| len > 0).map(|end| start..end) else { return };
        let mut state = lock(&self.state);
        if is_dead {
            state.dead.insert(range, self.frees.fetch_add(1, Ordering::Relaxed));
        } else {
            state.dead.remove(range);
        }
    }

    /// The part of `block` around `address` that is live, or else all of it. A kernel may go on using what is
    /// freed after its launch, since a driver's free would have waited for it.
    pub(super) fn live_part(&self, block: Range<u64>, address: u64, frees_at_launch: u64) -> Range<u64> {
        let (state, mut live) = (lock(&self.state), block.clone());
        for (dead, _) in state.dead.overlapping(&block).filter(|&(_, &free)| free < frees_at_launch) {
            if dead.contains(&address) {
                static SAID: Once = Once::new();
                SAID.call_once(|| {
                    process::report(format_args!(
                        "a kernel uses address {address:#x}, in a block that has been freed. gompx's pool still holds it, \
                         so the kernel goes on; --check shows where"
                    ))
                });
                return block;
            } else if dead.start > address {
                return live.start..dead.start;
            }
            live.start = dead.end;
        }
        live
    }
}
