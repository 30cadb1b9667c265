//! Threads inside someone else's process.

use std::mem::MaybeUninit;
use std::ptr;
use std::thread::{Builder, JoinHandle};

use crate::error::{Error, Result};

/// As a main thread's usually is, since reverse offload runs the program's code here.
const STACK_BYTES: usize = 8 << 20;

/// Starts a thread that takes none of the program's signals.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. The new thread inherits the mask.
    let started = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let started = Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        started
    };
    started.map_err(|error| Error::Explained(format!("cannot start a thread: {error}")))
}
