//! What a driver provides if it can queue OpenACC's work itself.

use std::ffi::c_void;

use crate::base::address::{DeviceAddr, HostSource, HostTarget};
use crate::base::error::Result;
use crate::driver::Launch;

/// A point in a stream's order.
#[derive(Clone, Copy)]
pub struct Mark(pub usize);

/// Its methods, and its `drop`, run while the thread has entered the device. Work is ordered
/// after the device's synchronous copies.
///
/// The unsafe methods have the contracts of their namesakes in [`Copier`](super::Copier) and
/// [`Launcher`](super::Launcher), and their host memory must stay valid until the work is done.
#[expect(clippy::missing_safety_doc, reason = "the trait states the contract once")]
pub trait Stream<Kernel>: Send + Sync {
    /// Whether an upload of pageable memory has read its source on return, and a download to such memory has ended.
    fn stages_pageable_memory(&self) -> bool;

    unsafe fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()>;

    unsafe fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()>;

    unsafe fn copy(&self, to: DeviceAddr, from: DeviceAddr, len: u64) -> Result<()>;

    /// An OpenACC kernel, which gets no scratch memory.
    unsafe fn launch(&self, kernel: &Kernel, launch: Launch) -> Result<()>;

    /// Has a thread of the driver's call `function` after the work so far, with whether that has
    /// failed. Later work waits for the function, which must not call the driver.
    fn call_back(&self, function: Box<dyn FnOnce(bool) + Send>) -> Result<()>;

    /// The end of the work so far.
    fn mark(&self) -> Result<Mark>;

    fn has_passed(&self, mark: Mark) -> Result<bool>;

    /// Later work waits for a mark of another stream's, which may be released at once.
    fn follow(&self, mark: Mark) -> Result<()>;

    fn release(&self, mark: Mark);

    fn is_idle(&self) -> Result<bool>;

    fn synchronize(&self) -> Result<()>;

    /// The driver's name for the stream.
    fn handle(&self) -> *mut c_void;

    /// Uses the program's stream from now on. It stays the program's, and is valid while it is used.
    unsafe fn adopt(&self, handle: *mut c_void);
}
