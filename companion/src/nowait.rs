//! Whether a `nowait` construct can be deferred safely.
//!
//! GCC maps a region's loop counters, and Fortran's array arguments and descriptors, straight from the
//! caller's frame. libgomp reads them when a deferred region starts, and writes them back when it ends,
//! by which time the frame may be another function's. Programs get away with it because GCC's NVIDIA plugin
//! defers nothing. OpenMP allows any such construct to run at once.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use gompx_common::base::loader::{self, Object};
use gompx_common::base::stack;
use gompx_common::base::sync::lock;
use gompx_common::events::Undeferred;
use gompx_common::link::Nowait;

use crate::devices::Device;
use crate::maps::{Columns, ITERATOR, kind};
use crate::runtime::{Function, Pointer, served};
use crate::{ended_teams, observe};

static SETTING: LazyLock<Nowait> = LazyLock::new(Nowait::read);

/// Why the construct must run at once, if it must. `addresses` is where GCC has put its array of them.
///
/// # Safety
/// The entries are GCC's for one construct.
pub unsafe fn objection(
    device: &Device,
    addresses: *const usize,
    mut entries: impl Iterator<Item = Columns>,
) -> Option<Undeferred> {
    if *SETTING != Nowait::WhereSafe {
        return None;
    }
    // Other libraries may have managed memory too.
    if (device.plugin.kernels_lock_managed_memory)(device.ordinal) {
        return Some(Undeferred::ManagedMemory);
    }
    let follows_pointers = device.is_zero_copy();
    // Coroutines and sanitizers keep frames elsewhere, where they cannot be told from other memory.
    // Nor can those of the thread that created the task which this one is running.
    let addresses = observe::with_current(|call| call.list_address).unwrap_or(addresses.addr());
    let frames_are_known = stack::holds(addresses) && !is_in_a_shared_task();
    let is_unsafe = |(address, size, kind): Columns| match kind as u8 {
        // libgomp copies these two at once. Only a kernel that shares memory can follow a pointer in them.
        // SAFETY: by the caller.
        kind::FIRSTPRIVATE => follows_pointers && unsafe { words(address, size) }.any(stack::holds),
        kind::BY_VALUE => follows_pointers && stack::holds(address),
        // An iterator's list of ranges is freed as soon as the construct returns.
        _ => size == ITERATOR || !frames_are_known || stack::holds(address),
    };
    entries.any(is_unsafe).then_some(Undeferred::StackData)
}

/// gfortran 12 to 16 drop `depend` from a combined construct such as `target teams distribute`, which goes
/// unnoticed with GCC's NVIDIA plugin. Any region may be one that a later construct should have waited for.
pub fn may_lose_depend(device: &Device, function: Pointer) -> Option<Undeferred> {
    static IS_FORTRAN: Mutex<BTreeMap<usize, bool>> = Mutex::new(BTreeMap::new());
    if *SETTING != Nowait::WhereSafe || !device.is_nvidia() {
        return None;
    }
    let known = lock(&IS_FORTRAN).get(&function.addr()).copied();
    let is_fortran = known.unwrap_or_else(|| {
        let calls_libgfortran = |object: Object| Some(object.needs(|name| name.starts_with(b"_gfortran_")));
        let found = loader::with_object_at(function.addr(), calls_libgfortran) == Some(true);
        *lock(&IS_FORTRAN).entry(function.addr()).or_insert(found)
    });
    is_fortran.then_some(Undeferred::DroppedDepend)
}

/// Makes later `parallel` regions safe from a deferral, and says whether it may go ahead.
pub fn prepare() -> bool {
    *SETTING == Nowait::Never || ended_teams::keep() || *SETTING == Nowait::Always
}

/// Whether this is an explicit task in a team of several threads. libgomp 12 cannot tell, and gets false.
fn is_in_a_shared_task() -> bool {
    let libgomp = served();
    // SAFETY: neither takes an argument.
    unsafe {
        libgomp.address_of(Function::omp_in_explicit_task).is_some()
            && libgomp.omp_in_explicit_task() != 0
            && libgomp.omp_get_num_threads() > 1
    }
}

/// # Safety
/// `address` is null, or that of an object of `size` bytes.
unsafe fn words(address: usize, size: usize) -> impl Iterator<Item = usize> {
    let count = if address != 0 && address.is_multiple_of(align_of::<usize>()) {
        size / size_of::<usize>()
    } else {
        0
    };
    // SAFETY: by the caller. The read is volatile, since padding may be uninitialised.
    (0..count).map(move |index| unsafe { (address as *const usize).add(index).read_volatile() })
}
