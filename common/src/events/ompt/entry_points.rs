//! The functions that a tool's initialiser looks up: table 4.1 of OpenMP 5.1.
//!
//! Tools refuse a runtime that lacks any of them, so those about the host's tasks are here to say that
//! nothing is known.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use gompx_capi::ompt::{self, ompt_data_t, ompt_interface_fn_t};

use super::{callbacks, operations, tool};

/// Finds a function by its name, among `name => function` pairs.
macro_rules! look_up_in {
    ($name:expr; $($known:literal => $function:expr,)*) => {{
        let function = match $name.as_ref().map(|name| std::ffi::CStr::from_ptr(name).to_bytes()) {
            $(Some($known) => $function as *const (),)*
            _ => std::ptr::null(),
        };
        std::mem::transmute::<*const (), gompx_capi::ompt::ompt_interface_fn_t>(function)
    }};
}
pub(super) use look_up_in;

pub unsafe extern "C" fn look_up(name: *const c_char) -> ompt_interface_fn_t {
    // SAFETY: the name is a C string, and the tool casts the result to the type that goes with it.
    unsafe {
        look_up_in! { name;
            b"ompt_set_callback" => callbacks::set,
            b"ompt_get_callback" => callbacks::get,
            b"ompt_get_target_info" => operations::get_target_info,
            b"ompt_get_num_devices" => get_num_devices,
            b"ompt_get_unique_id" => get_unique_id,
            b"ompt_finalize_tool" => finalize_tool,
            b"ompt_get_thread_data" => get_thread_data,
            b"ompt_get_proc_id" => libc::sched_getcpu,
            b"ompt_get_num_procs" => get_num_procs,
            b"ompt_get_num_places" => get_num_places,
            b"ompt_get_place_proc_ids" => get_place_proc_ids,
            b"ompt_get_place_num" => get_place_num,
            b"ompt_get_partition_place_nums" => get_partition_place_nums,
            b"ompt_get_state" => get_state,
            b"ompt_enumerate_states" => nothing_known,
            b"ompt_enumerate_mutex_impls" => nothing_known,
            b"ompt_get_parallel_info" => nothing_known,
            b"ompt_get_task_info" => nothing_known,
            b"ompt_get_task_memory" => get_task_memory,
        }
    }
}

extern "C" fn get_num_devices() -> c_int {
    tool::device_count()
}

pub extern "C" fn get_unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

extern "C" fn finalize_tool() {
    tool::finalize();
}

extern "C" fn get_thread_data() -> *mut ompt_data_t {
    thread_local!(static DATA: Cell<u64> = const { Cell::new(0) });
    DATA.with(Cell::as_ptr).cast()
}

extern "C" fn get_num_procs() -> c_int {
    ask_libgomp(c"omp_get_num_procs").unwrap_or(1)
}

extern "C" fn get_num_places() -> c_int {
    ask_libgomp(c"omp_get_num_places").unwrap_or(0)
}

extern "C" fn get_place_num() -> c_int {
    ask_libgomp(c"omp_get_place_num").unwrap_or(-1)
}

unsafe extern "C" fn get_place_proc_ids(place: c_int, room: c_int, ids: *mut c_int) -> c_int {
    // SAFETY: these are the routines' types, and the array has room for all that the second one writes.
    unsafe {
        let count: Option<unsafe extern "C" fn(c_int) -> c_int> = routine(c"omp_get_place_num_procs");
        let list: Option<unsafe extern "C" fn(c_int, *mut c_int)> = routine(c"omp_get_place_proc_ids");
        let count = count.map_or(0, |count| count(place));
        list.filter(|_| 0 < count && count <= room).inspect(|list| list(place, ids));
        count
    }
}

unsafe extern "C" fn get_partition_place_nums(room: c_int, places: *mut c_int) -> c_int {
    let count = ask_libgomp(c"omp_get_partition_num_places").unwrap_or(0);
    // SAFETY: as above.
    unsafe {
        let list: Option<unsafe extern "C" fn(*mut c_int)> = routine(c"omp_get_partition_place_nums");
        list.filter(|_| 0 < count && count <= room).inspect(|list| list(places));
    }
    count
}

extern "C" fn get_state(wait_id: Option<&mut u64>) -> c_int {
    wait_id.into_iter().for_each(|id| *id = 0);
    ompt::ompt_state_undefined as c_int
}

extern "C" fn get_task_memory(
    start: Option<&mut *mut c_void>,
    size: Option<&mut usize>,
    _block: c_int,
) -> c_int {
    start.into_iter().for_each(|start| *start = ptr::null_mut());
    size.into_iter().for_each(|size| *size = 0);
    0
}

/// A C function may ignore its arguments.
extern "C" fn nothing_known() -> c_int {
    0
}

/// Calls a routine without arguments. None of these takes a lock of libgomp's.
fn ask_libgomp(name: &CStr) -> Option<c_int> {
    // SAFETY: all that are named here have this type.
    unsafe { routine::<unsafe extern "C" fn() -> c_int>(name).map(|routine| routine()) }
}

/// # Safety
/// `F` is the type of a pointer to that routine.
unsafe fn routine<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: by the caller.
    unsafe { tool::libgomp()?.function(name) }
}
