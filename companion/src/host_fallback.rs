//! Warns of a region that runs on the host while its data is on a GPU.
//!
//! libgomp maps data to a device whether or not the program has code for it, and then silently runs each
//! region without code on the host's copy.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use gompx_common::abi::program::LoadedObject;
use gompx_common::base::log;

use crate::devices::Device;
use crate::maps::{Columns, Residence, kind};

/// Regions that have been seen to have device code, so that each is looked up about once.
static WITH_CODE: [AtomicUsize; 512] = [const { AtomicUsize::new(0) }; 512];
static HAS_WARNED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn check<Entries: Iterator<Item = Columns>>(
    device: c_int,
    region: usize,
    entries: impl FnOnce() -> Entries,
) {
    let key = region.wrapping_add_signed(device as isize);
    // A region that goes to several devices in turn has a slot for each.
    let known = &WITH_CODE[(region / 16).wrapping_add_signed(device as isize) % WITH_CODE.len()];
    if known.load(Ordering::Relaxed) != key && is_settled(device, region, entries()) {
        known.store(key, Ordering::Relaxed);
    }
}

/// Whether later runs of this region need no check.
#[cold]
#[inline(never)]
fn is_settled(number: c_int, region: usize, mut entries: impl Iterator<Item = Columns>) -> bool {
    let Some(device) = Device::named_by_construct(number) else { return true };
    if device.is_mapped(region) || HAS_WARNED.load(Ordering::Relaxed) {
        return true;
    }
    let is_on_the_device = |(address, _, kind): Columns| {
        ![kind::FIRSTPRIVATE, kind::BY_VALUE].contains(&(kind as u8))
            && device.residence(address, false) == Residence::Mapped
    };
    if entries.any(is_on_the_device) && !HAS_WARNED.swap(true, Ordering::Relaxed) {
        let file = LoadedObject::containing(region).map(|object| object.path).unwrap_or_default();
        log::warning(format_args!(
            "a target region of {} has no code for device {}, so it runs on the host, but its data is mapped to that \
             device, and the results may be wrong.\n'gompx doctor' says why; OMP_TARGET_OFFLOAD=disabled keeps all data on the host.",
            file.display(),
            device.number,
        ));
    }
    false
}
