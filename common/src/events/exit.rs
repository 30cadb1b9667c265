//! The status with which the process is ending. libgomp ends it with 1 after an error of its own.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

static STATUS: OnceLock<u8> = OnceLock::new();

/// A handler that is registered while the program's libraries are starting runs after the destructors, which is
/// too late for the report. So this is called again at a later chance.
pub fn watch() {
    extern "C" fn note(status: c_int, _: *mut c_void) {
        STATUS.get_or_init(|| status as u8);
    }
    // SAFETY: gompx's libraries are never unloaded.
    unsafe { on_exit(note, std::ptr::null_mut()) };
}

/// `None` if it is not known.
pub fn status() -> Option<u8> {
    STATUS.get().copied()
}
