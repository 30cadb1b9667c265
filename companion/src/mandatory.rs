//! A cure for `OMP_TARGET_OFFLOAD=mandatory` in libgomp 14 and later.
//!
//! That setting leaves the default device undecided until the devices are counted. libgomp then decides it
//! only for tasks that are yet to start, so a region in the first `parallel` ends with "device not found".

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use gompx_common::base::settings;

use crate::devices::Device;
use crate::runtime::{Function, Runtime};

const UNDECIDED: c_int = c_int::MIN;

/// Until the setting has been read, it may be.
static MAY_BE_MANDATORY: AtomicBool = AtomicBool::new(true);

/// Comes before each routed call.
#[inline]
pub fn decide_default_device(function: Function, runtime: &'static Runtime) {
    if MAY_BE_MANDATORY.load(Ordering::Relaxed) {
        decide_for_this_task(function, runtime);
    }
}

#[cold]
fn decide_for_this_task(function: Function, runtime: &'static Runtime) {
    static IS_MANDATORY: LazyLock<bool> = LazyLock::new(|| settings::is(c"OMP_TARGET_OFFLOAD", "mandatory"));
    if !*IS_MANDATORY {
        return MAY_BE_MANDATORY.store(false, Ordering::Relaxed);
    }
    let uses_it = matches!(
        function,
        Function::GOMP_target_ext
            | Function::GOMP_target_data_ext
            | Function::GOMP_target_update_ext
            | Function::GOMP_target_enter_exit_data
            | Function::omp_get_default_device
            | Function::omp_get_default_device_
    );
    if uses_it && runtime.serve() && Device::default_number() == UNDECIDED && !Device::all().is_empty() {
        // SAFETY: takes only a number. It is the one that libgomp has chosen for new tasks.
        unsafe { runtime.omp_set_default_device(0) };
    }
}
