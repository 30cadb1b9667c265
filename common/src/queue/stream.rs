//! What a driver provides if it can queue OpenACC's work itself.

use std::ffi::c_void;

use crate::address::{DeviceAddr, HostSource, HostTarget};
use crate::driver::Launch;
use crate::error::Result;

/// A point in a stream's order.
#[derive(Clone, Copy)]
pub struct Mark(pub usize);

/// Its methods, and its `drop`, run while the thread has entered the device. Work is ordered
/// after the device's synchronous copies. Host memory stays valid until the work is done.
pub trait Stream<Kernel>: Send + Sync {
    fn upload(&self, to: DeviceAddr, from: HostSource<'static>) -> Result<()>;

    fn download(&self, to: HostTarget<'static>, from: DeviceAddr) -> Result<()>;

    fn copy(&self, to: DeviceAddr, from: DeviceAddr, len: u64) -> Result<()>;

    /// An OpenACC kernel, which gets no scratch memory.
    fn launch(&self, kernel: &Kernel, launch: Launch) -> Result<()>;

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

    /// Uses the program's stream from now on. It stays the program's.
    fn adopt(&self, handle: *mut c_void);
}
