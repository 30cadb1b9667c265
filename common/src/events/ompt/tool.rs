//! A tool's life. It is started as libgomp looks for devices, but initialised only when the program first uses
//! one: it must be told the host's device number, which is not known until libgomp has asked both plugins.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};

use gompx_capi::ompt::ompt_start_tool_result_t;

use super::{devices, entry_points, search};
use crate::abi::libgomp::Libgomp;

struct Tool {
    result: *mut ompt_start_tool_result_t,
    libgomp: Option<Libgomp>,
    has_companion: bool,
    /// A forked child must not end its parent's tool.
    process: u32,
}

// SAFETY: the structure is the tool's, and is used once to initialise it and once to finalise it.
unsafe impl Send for Tool {}
// SAFETY: as above.
unsafe impl Sync for Tool {}

static TOOL: OnceLock<Option<Tool>> = OnceLock::new();
static DEVICE_COUNT: OnceLock<c_int> = OnceLock::new();
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_INITIALIZING: Cell<bool> = const { Cell::new(false) };
}

/// `libgomp` is an address within that library.
pub fn start(libgomp: usize, has_companion: bool) {
    extern "C" fn at_exit() {
        finalize();
    }
    TOOL.get_or_init(|| {
        let result = search::start_tool()?.as_ptr();
        // libgomp registers its own handler later, and the tool has registered its destructors by now.
        // So this runs after the devices' last work, and while the tool is still whole.
        // SAFETY: gompx's libraries are never unloaded.
        unsafe { libc::atexit(at_exit) };
        Some(Tool {
            result,
            libgomp: Libgomp::containing(libgomp),
            has_companion,
            process: std::process::id(),
        })
    });
}

/// Does that once, while other threads wait. Returns whether the tool is active.
pub fn initialize(device_count: c_int) -> bool {
    static ONCE: Once = Once::new();
    // A tool that uses a device from its initialiser is not told of that.
    if let Some(tool) = tool().filter(|_| !ONCE.is_completed() && !IS_INITIALIZING.get()) {
        ONCE.call_once(|| {
            DEVICE_COUNT.get_or_init(|| device_count);
            IS_INITIALIZING.set(true);
            // SAFETY: the tool keeps its structure until it is finalised.
            let answer = unsafe {
                let data = &raw mut (*tool.result).tool_data;
                (*tool.result)
                    .initialize
                    .map(|initialize| initialize(Some(entry_points::look_up), device_count, data))
            };
            IS_INITIALIZING.set(false);
            IS_ACTIVE.store(answer.is_some_and(|answer| answer != 0), Ordering::Release);
        });
    }
    is_active()
}

#[inline]
pub fn is_active() -> bool {
    IS_ACTIVE.load(Ordering::Acquire)
}

/// Does nothing unless the tool is active. It gets no callback afterwards.
pub fn finalize() {
    let Some(tool) = tool().filter(|tool| tool.process == std::process::id()) else { return };
    if IS_ACTIVE.swap(false, Ordering::AcqRel) {
        devices::finalize_all();
        // SAFETY: as in `initialize`.
        unsafe { (*tool.result).finalize.inspect(|finalize| finalize(&raw mut (*tool.result).tool_data)) };
    }
}

/// This is also the host's device number.
pub fn device_count() -> c_int {
    DEVICE_COUNT.get().copied().unwrap_or(0)
}

pub fn libgomp() -> Option<&'static Libgomp> {
    tool()?.libgomp.as_ref()
}

pub fn has_companion() -> bool {
    tool().is_some_and(|tool| tool.has_companion)
}

fn tool() -> Option<&'static Tool> {
    TOOL.get()?.as_ref()
}
