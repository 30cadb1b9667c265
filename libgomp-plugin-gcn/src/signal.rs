//! A signal that tells the host when work has ended.

use std::ptr;

use gompx_common::base::error::Result;
use gompx_common::base::log;
use gompx_common::call;

use crate::hsa::*;

pub struct Signal {
    hsa: &'static Hsa,
    handle: hsa_signal_t,
}

impl Signal {
    pub fn new(hsa: &'static Hsa) -> Result<Self> {
        let mut handle = hsa_signal_t::default();
        // SAFETY: the pointer is to a local.
        unsafe { call!(hsa, hsa_signal_create(0, 0, ptr::null(), &mut handle)) }?;
        Ok(Self { hsa, handle })
    }

    /// The handle for one piece of work, whose end lowers the signal.
    pub fn arm(&mut self) -> hsa_signal_t {
        // SAFETY: the signal is ours.
        unsafe { (self.hsa.hsa_signal_store_relaxed)(self.handle, 1) };
        self.handle
    }

    /// For work that could not be started after all.
    pub fn disarm(&mut self) {
        // SAFETY: the signal is ours.
        unsafe { (self.hsa.hsa_signal_store_screlease)(self.handle, 0) };
    }

    pub fn handle(&self) -> hsa_signal_t {
        self.handle
    }

    /// For work that cannot fault, and so does end.
    pub fn finish(&self) {
        // SAFETY: the signal is ours.
        if unsafe { (self.hsa.hsa_signal_load_scacquire)(self.handle) } > 0 {
            // A wait may return early for no reason.
            while !self.wait(u64::MAX) {}
        }
    }

    /// Whether the work ended, within about `ticks`. In this mode ROCr spins for 200 µs before it sleeps.
    pub fn wait(&self, ticks: u64) -> bool {
        // SAFETY: the signal is ours.
        unsafe {
            (self.hsa.hsa_signal_wait_scacquire)(
                self.handle,
                HSA_SIGNAL_CONDITION_LT,
                1,
                ticks,
                HSA_WAIT_STATE_BLOCKED,
            ) < 1
        }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: the signal is ours, and no work names it any more.
        log::ignore_failure(unsafe { call!(self.hsa, hsa_signal_destroy(self.handle)) });
    }
}
