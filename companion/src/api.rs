//! The functions of `gompx.h`.

use std::ffi::{c_int, c_void};

use gompx_capi::user::{self, *};
use gompx_common::base::address::{DeviceAddr, Span};
use gompx_common::driver::{Advice, HeapKind, Location};
use gompx_common::link::{Found, Outcome};

use crate::devices::Device;
use crate::plugins;
use crate::runtime::Runtime;

/// OpenMP's `omp_initial_device`.
const INITIAL_DEVICE: c_int = -1;

gompx_common::c_functions! { user:
    fn gompx_prefetch(start: *const c_void, size: usize, device: c_int) -> c_int {
        advise(start, size, device, Advice::Prefetch)
    }
    fn gompx_prefer_location(start: *const c_void, size: usize, device: c_int) -> c_int {
        advise(start, size, device, Advice::Prefer)
    }
    fn gompx_set_read_mostly(start: *const c_void, size: usize, on: c_int) -> c_int {
        advise(start, size, INITIAL_DEVICE, |_| Advice::ReadMostly(on != 0))
    }
    fn gompx_set_coarse_grained(start: *const c_void, size: usize, on: c_int) -> c_int {
        advise(start, size, INITIAL_DEVICE, |_| Advice::CoarseGrained(on != 0))
    }
    fn gompx_get_memory_kind(address: *const c_void) -> gompx_memory_kind_t {
        memory_kind(DeviceAddr::from_ptr(address))
    }
    fn gompx_trim() {
        plugins::in_use().iter().for_each(|plugin| (plugin.trim)())
    }
}

/// Advice for the host goes to each vendor, through one of its devices.
fn advise(start: *const c_void, size: usize, number: c_int, advice: impl Fn(Location) -> Advice) -> c_int {
    let range = Span { start: DeviceAddr::from_ptr(start), len: size as u64 };
    let is_host = number == INITIAL_DEVICE || number == Device::all().len() as c_int;
    let tell =
        |device: &Device, location| (device.open().plugin.advise)(device.ordinal, range, advice(location));
    let outcomes = match Device::numbered(number) {
        _ if start.is_null() || size == 0 || start.addr().checked_add(size).is_none() => return libc::EINVAL,
        Some(device) => vec![tell(device, Location::Device)],
        None if is_host => representatives().map(|device| tell(device, Location::Host)).collect(),
        None if plugins::in_use().is_empty() || Runtime::served_or_first().is_none() => return libc::ENOTSUP,
        None => return libc::EINVAL,
    };
    if outcomes.contains(&Outcome::Failed) {
        libc::EIO
    } else if outcomes.contains(&Outcome::Done) {
        0
    } else {
        libc::ENOTSUP
    }
}

/// One device of each vendor: one that shares if there is any, and among those the default one.
fn representatives() -> impl Iterator<Item = &'static Device> {
    let vendors = Device::all().chunk_by(|a, b| std::ptr::eq(a.plugin, b.plugin));
    vendors.filter_map(|devices| {
        devices
            .iter()
            .min_by_key(|device| (!device.is_zero_copy(), device.number != Device::default_number()))
    })
}

fn memory_kind(address: DeviceAddr) -> gompx_memory_kind_t {
    let kind = plugins::in_use().iter().find_map(|plugin| match (plugin.find)(address, 1) {
        Found::Block(HeapKind::Pinned) => Some(GOMPX_MEMORY_PINNED),
        Found::Block(HeapKind::Managed | HeapKind::Resident) => Some(GOMPX_MEMORY_MANAGED),
        Found::Device => Some(GOMPX_MEMORY_DEVICE),
        Found::Nothing | Found::Stray => None,
    });
    kind.unwrap_or(GOMPX_MEMORY_OTHER)
}
