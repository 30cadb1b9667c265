//! Sessions, in which libgomp 17 gathers what earlier releases pass to a launch.

use std::ffi::{c_int, c_void};

use super::Exports;
use super::context::{Context, Phase};
use crate::base::address::DeviceAddr;
use crate::driver::Driver;

#[derive(Clone, Copy)]
pub struct Session {
    pub ordinal: c_int,
    /// The table of pointers.
    pub vars: *mut c_void,
}

impl Session {
    /// # Safety
    /// `storage` is that of a session that has been started.
    pub unsafe fn at(storage: *mut c_void) -> Self {
        // SAFETY: by the caller.
        unsafe { storage.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// `storage` has room for a session.
    unsafe fn store(self, storage: *mut c_void) {
        // SAFETY: by the caller.
        unsafe { storage.cast::<Self>().write_unaligned(self) }
    }
}

/// Each `storage` is libgomp's for one session, and has been started by the first of these.
#[expect(clippy::missing_safety_doc, reason = "the block states the contract once")]
impl<D: Driver> Exports<D> {
    pub unsafe fn session_start(&self, storage: *mut c_void, ordinal: c_int) {
        let context = Context::current();
        // With its table in host memory, an OpenACC construct may allocate no block of its own.
        if !context.is_mapping_a_region() {
            context.phase.set(Phase::Idle);
        }
        // SAFETY: by the caller.
        unsafe { Session { ordinal, vars: std::ptr::null_mut() }.store(storage) }
    }

    pub unsafe fn session_set_table(&self, storage: *mut c_void, vars: *mut c_void) {
        // SAFETY: by the caller.
        unsafe { Session { vars, ..Session::at(storage) }.store(storage) }
    }

    /// Null has libgomp put the table on the device.
    pub unsafe fn session_allocate_table(&self, storage: *mut c_void, size: usize) -> *mut c_void {
        // SAFETY: by the caller.
        let Session { ordinal, .. } = unsafe { Session::at(storage) };
        let table = self.on_live_device(ordinal, |device| match device.suits_a_host_table(size as u64) {
            true => Ok(device.take_host_table(&Context::current().enter(ordinal, device)?)),
            false => Ok(None),
        });
        let vars = table.flatten().unwrap_or(DeviceAddr::NULL).as_ptr();
        // SAFETY: by the caller.
        unsafe { self.session_set_table(storage, vars) };
        vars
    }
}
