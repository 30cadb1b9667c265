//! The start and the end of a checked process, and its exit status.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{LazyLock, Mutex, Once};

use gompx_check_door::{FIRST_PROCESS, Mode};
use gompx_common::base::{fork, settings};
use gompx_sim_core::process::lock;

use crate::findings::{self, Finding, Kind, Location, Pending};
use crate::{heap, memory, queues};

static MODE: LazyLock<Mode> = LazyLock::new(Mode::read);
/// The process that has offloaded, or tried to. A child of `fork` has its parent's state, and ends silently.
static OFFLOADER: AtomicU32 = AtomicU32::new(0);
static HAS_BROKEN_OFF: AtomicBool = AtomicBool::new(false);
/// Why libgomp should be ending the program. It counts only if the call does not return.
static REFUSAL: Mutex<Option<(Finding, String)>> = Mutex::new(None);
/// A program that exits during one is being ended by libgomp.
static OPEN_CALLS: AtomicU32 = AtomicU32::new(0);
pub static KERNELS: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// A handler that is registered before `main` runs after every other, and after the libraries' destructors.
#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = start;

#[cfg_attr(test, allow(dead_code))]
extern "C" fn start() {
    fork::in_each_child(heap::forget_all);
    if is_checked() {
        findings::read_settings();
        // SAFETY: the library is never unloaded.
        unsafe { on_exit(finish, std::ptr::null_mut()) };
    }
}

pub fn is_checked() -> bool {
    *MODE != Mode::Off
}

pub fn note_offloading() {
    if OFFLOADER.compare_exchange(0, std::process::id(), Relaxed, Relaxed).is_ok() {
        findings::write_files(false);
    }
}

/// A fault or a fatal error is ending the program, so what it leaves undone is no mistake of its own.
pub fn break_off() {
    HAS_BROKEN_OFF.store(true, Relaxed);
}

pub fn expect_refusal(finding: Finding, cure: String) {
    *lock(&REFUSAL) = Some((finding, cure));
}

pub fn forget_refusal() {
    *lock(&REFUSAL) = None;
}

/// A device is open by now, so this handler comes before libgomp's.
pub fn enter_call() {
    static WATCH: Once = Once::new();
    extern "C" fn at_exit() {
        if OPEN_CALLS.load(Relaxed) > 0 {
            break_off();
        }
    }
    // SAFETY: the library is never unloaded.
    WATCH.call_once(|| _ = unsafe { libc::atexit(at_exit) });
    OPEN_CALLS.fetch_add(1, Relaxed);
}

pub fn leave_call() {
    OPEN_CALLS.fetch_sub(1, Relaxed);
    forget_refusal();
}

pub fn has_broken_off() -> bool {
    HAS_BROKEN_OFF.load(Relaxed)
}

/// Ends a program that is about to crash, as libgomp would, so that reports and Fortran's files are written.
pub fn stop() -> ! {
    break_off();
    forget_refusal();
    // SAFETY: no lock of gompx's is held.
    unsafe { libc::exit(libc::EXIT_FAILURE) }
}

extern "C" fn finish(status: c_int, _: *mut c_void) {
    match OFFLOADER.load(Relaxed) {
        0 if is_the_whole_run() => {}
        process if process == std::process::id() => {}
        _ => return,
    }
    Pending::report_the_rest();
    if !has_broken_off() {
        queues::report_unfinished();
        memory::report_lost_results();
        if KERNELS.load(Relaxed) == 0 {
            let message = "no kernel ran on a software GPU, so none was checked";
            let cure = "use --sim with the vendor that the program was built for; 'gompx doctor' says why it does not offload";
            Finding::warning(Kind::NothingChecked, Location::default(), message).report(cure);
        }
    }
    if let Some((finding, cure)) = lock(&REFUSAL).take() {
        finding.report_always(&cure);
    }
    if findings::conclude(*MODE) && status == 0 {
        // SAFETY: glibc goes on with the remaining handlers, and takes the new status.
        unsafe { libc::exit(libc::EXIT_FAILURE) };
    }
}

/// A shell or a test driver leaves the offloading to its children, which speak for themselves.
fn is_the_whole_run() -> bool {
    // SAFETY: the structure is plain data, which the call fills in.
    let children = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    children.ru_maxrss == 0 && settings::text(FIRST_PROCESS) == Some(std::process::id().to_string())
}
