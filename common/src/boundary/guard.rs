//! Keeps panics, errors and forked children from doing harm at the C boundary.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::error::{Error, Result};
use crate::base::{fork, log};

static HAS_LOST_THE_DRIVER: AtomicBool = AtomicBool::new(false);

/// Runs an entry point. A failure is reported here, and libgomp decides what follows: exiting
/// under its device lock would hang.
#[inline]
pub fn entry<T>(body: impl FnOnce() -> Result<T>) -> Option<T> {
    entry_in_any_process(|| if has_lost_the_driver() { Err(Error::Forked) } else { body() })
}

/// As [`entry`], for one that does not need the driver.
#[inline(always)]
pub fn entry_in_any_process<T>(body: impl FnOnce() -> Result<T>) -> Option<T> {
    // An error is large, so it is reported before it would be moved out of `catch_unwind`.
    catch_unwind(AssertUnwindSafe(|| body().map_err(log::error).ok())).unwrap_or_else(|_| {
        log::error("internal error in gompx's plugin; please report the message above");
        None
    })
}

/// Called once the driver has started.
pub fn watch_for_forks() {
    extern "C" fn in_child() {
        HAS_LOST_THE_DRIVER.store(true, Ordering::Relaxed);
    }
    fork::in_each_child(in_child);
}

/// A child of `fork` has copies of the parent's handles, but no driver behind them.
#[inline]
pub fn has_lost_the_driver() -> bool {
    HAS_LOST_THE_DRIVER.load(Ordering::Relaxed)
}
