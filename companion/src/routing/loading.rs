//! `dlopen` and `dlclose`, which change where calls have to go.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use gompx_common::base::{loader, log, pages};

use super::{cache, search};
use crate::get_or_race;
use crate::runtime::{Function, Runtime};

type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
type Close = unsafe extern "C" fn(*mut c_void) -> c_int;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Opening {
    Nothing,
    Library,
    /// Its constructor has tried to register an image with a runtime that cannot offload.
    UnusableLibrary,
}

thread_local! {
    static OPENING: Cell<Opening> = const { Cell::new(Opening::Nothing) };
}

fn real() -> (Open, Close) {
    static REAL: OnceLock<(Open, Close)> = OnceLock::new();
    *get_or_race(&REAL, || {
        let [open, close] =
            [c"dlopen", c"dlclose"].map(|name| search::next_definition(name).expect("glibc has it"));
        // SAFETY: these are the types in dlfcn.h.
        unsafe {
            (std::mem::transmute::<*mut c_void, Open>(open), std::mem::transmute::<*mut c_void, Close>(close))
        }
    })
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen() {
    gompx_common::jump_where_routed!(route_dlopen, 0)
}

/// The loader finds a bare name, and `$ORIGIN`, by who calls it. Such a call has to reach it as it was made.
unsafe extern "C" fn route_dlopen(_: usize, _caller: usize, name: *const c_char) -> Open {
    cache::forget_guesses();
    // SAFETY: the name is null or a C string.
    let name = if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    if name.contains(&b'/') && !name.contains(&b'$') { open_path } else { real().0 }
}

/// A library that offloads cannot be opened on a runtime without offloading, such as the LLVM runtime that
/// conda installs as `libgomp.so.1`. This library's symbols hide that from the loader, so it is made up for here.
unsafe extern "C" fn open_path(name: *const c_char, mode: c_int) -> *mut c_void {
    let starts = || loader::filter_map(|object| Some(object.extent().start));
    let (outer, before) = (OPENING.replace(Opening::Library), BTreeSet::from_iter(starts()));
    // SAFETY: the caller's own call.
    let handle = unsafe { real().0(name, mode) };
    let is_usable = OPENING.replace(outer) != Opening::UnusableLibrary;
    if is_usable && !handle.is_null() && mode & libc::RTLD_NOLOAD == 0 {
        search::bypass_for_other_runtimes(starts().into_iter().filter(|start| !before.contains(start)));
    }
    cache::forget_guesses();
    if is_usable || handle.is_null() {
        return handle;
    }
    // SAFETY: the handle is open. No symbol has that version, so the look-up leaves its message for `dlerror`.
    unsafe {
        dlclose(handle);
        let version = c"of GCC's libgomp, which this OpenMP runtime is not";
        libc::dlvsym(libc::RTLD_NEXT, Function::GOMP_offload_register_ver.name().as_ptr(), version.as_ptr());
    }
    std::ptr::null_mut()
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = open_a_dropped_libgomp;

/// A linker that is given `-lgompx` may find here all that a small program calls, and then leave libgomp out.
extern "C" fn open_a_dropped_libgomp() {
    let has_constructs =
        loader::is_imported(|name| name.starts_with(b"GOMP_") || name.starts_with(b"GOACC_"));
    if has_constructs && search::first(Function::omp_get_default_device).is_none() {
        // SAFETY: the name is a C string, and the program was meant to be linked with that library.
        unsafe { real().0(c"libgomp.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) };
    }
}

/// An image has been registered where no runtime takes it.
pub fn note_unusable_image() {
    match OPENING.get() {
        Opening::Nothing => {
            log::warning("a library's OpenMP runtime cannot offload, so its regions run on the host")
        }
        _ => OPENING.set(Opening::UnusableLibrary),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the caller's own call.
    let status = unsafe { real().1(handle) };
    Runtime::forget_unless(|address| loader::with_object_at(address, |_| Some(())).is_some());
    let page = pages::page_size() as usize;
    let extents = loader::filter_map(|object| Some(object.extent()));
    let is_loaded =
        |address| extents.iter().any(|extent| (extent.start / page * page..extent.end).contains(&address));
    cache::forget_unless(is_loaded);
    status
}
