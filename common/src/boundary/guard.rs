//! Keeps panics, errors and forked children from doing harm at the C boundary.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Result};
use crate::log;

static FORKED: AtomicBool = AtomicBool::new(false);

/// Runs an entry point. A failure is reported here, and libgomp decides what follows: exiting
/// under its device lock would hang.
#[inline]
pub fn entry<T>(body: impl FnOnce() -> Result<T>) -> Option<T> {
    // An error is large, so it is reported before it would be moved out of `catch_unwind`.
    let reported = || if is_forked_child() { Err(Error::Forked) } else { body() }.map_err(log::error).ok();
    catch_unwind(AssertUnwindSafe(reported)).unwrap_or_else(|_| {
        log::error("internal error in gompx's plugin; please report the message above");
        None
    })
}

pub fn watch_for_forks() {
    unsafe extern "C" fn in_child() {
        FORKED.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, and the plugin is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// A child has copies of the parent's handles, but no driver behind them.
#[inline]
pub fn is_forked_child() -> bool {
    FORKED.load(Ordering::Relaxed)
}
