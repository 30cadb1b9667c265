//! A context's time, for `%clock` and for events.
//!
//! Work runs late and slowly here, so the host's time would not do: a kernel that counts off
//! 200 ms must take that long between two events. Only executing makes this time pass.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

pub const CLOCK_KHZ: u32 = 1_980_000;
const TICKS_PER_INSTRUCTION: u64 = 4;
/// So that a loop which waits for the clock ends sooner than on hardware, even on a busy host.
const TICKS_PER_READING: u64 = 8192;

#[derive(Default)]
pub struct Clock {
    ticks: AtomicU64,
}

impl Clock {
    pub fn now(&self) -> u64 {
        self.ticks.load(Ordering::Relaxed)
    }

    /// `%clock`
    pub(super) fn read(&self) -> u64 {
        self.ticks.fetch_add(TICKS_PER_READING, Ordering::Relaxed)
    }

    pub(super) fn count(&self, instructions: u64) {
        self.ticks.fetch_add(instructions * TICKS_PER_INSTRUCTION, Ordering::Relaxed);
    }
}

/// `%globaltimer`, which is the host's time of day.
pub(super) fn nanoseconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}
