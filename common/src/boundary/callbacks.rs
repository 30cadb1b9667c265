//! The functions that libgomp offers a plugin.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

use gompx_capi::gomp::{gomp_acc_event, gomp_acc_thread};

use crate::abi::libgomp::Libgomp;
use crate::device::RunOnHost;
use crate::driver::ReverseOffload;

/// After the device's number come three arguments on libgomp 13, and one later. Nulls ask for plain copies.
type TargetRev = unsafe extern "C" fn(u64, u64, u64, u64, u64, c_int, *mut c_void, *mut c_void, *mut c_void);

/// A static libgomp may lack any of them.
pub struct Callbacks {
    pub complete_task: Option<unsafe extern "C" fn(task: *mut c_void)>,
    pub run_on_host: Option<RunOnHost>,
    pub default_dimension: Option<unsafe extern "C" fn(axis: c_uint) -> c_int>,
    pub openacc_thread: Option<unsafe extern "C" fn() -> *const gomp_acc_thread>,
    pub set_openacc_device_type: Option<unsafe extern "C" fn(device_type: c_int)>,
    pub tell_tools: Option<unsafe extern "C" fn(*mut u32, *mut gomp_acc_event, *mut u32)>,
}

impl Callbacks {
    pub fn of(libgomp: &Libgomp) -> Self {
        // SAFETY: the fields' types are those of libgomp's functions.
        unsafe {
            Self {
                complete_task: libgomp.function(c"GOMP_PLUGIN_target_task_completion"),
                run_on_host: libgomp.function(c"GOMP_PLUGIN_target_rev").map(run_on_host),
                default_dimension: libgomp.function(c"GOMP_PLUGIN_acc_default_dim"),
                openacc_thread: libgomp.function(c"GOMP_PLUGIN_goacc_thread"),
                set_openacc_device_type: libgomp.function(c"acc_set_device_type"),
                tell_tools: libgomp.function(c"GOMP_PLUGIN_goacc_profiling_dispatch"),
            }
        }
    }
}

fn run_on_host(target_rev: TargetRev) -> RunOnHost {
    Box::leak(Box::new(move |ReverseOffload { function, count, addresses, sizes, kinds, device }| {
        let none = ptr::null_mut();
        // SAFETY: the arguments are those that the device's libgomp wrote.
        unsafe { target_rev(function, count, addresses.0, sizes.0, kinds.0, device, none, none, none) }
    }))
}
