//! The device list behind `gompx devices`.

use std::ffi::{CString, c_void};
use std::ptr;

use gompx_capi::private::{gompx_device_row, gompx_device_visitor};

use super::guard::entry;
use crate::abi::requires::Requires;
use crate::device::Hardware;
use crate::driver::Driver;
use crate::sharing::{MemoryTraits, UsmPreference};

/// Shows `visit` each device, or else why there is none.
///
/// # Safety
/// `visit` may be called with `context`.
pub unsafe fn list_devices<D: Driver>(visit: gompx_device_visitor, context: *mut c_void) {
    let text = |text: &str| CString::new(text).unwrap_or_default();
    let (Some(visit), Some(started)) =
        (visit, entry(|| Ok(Hardware::<D>::start(UsmPreference::of(Requires::empty())))))
    else {
        return;
    };
    let devices = match started {
        Ok(hardware) => hardware.devices,
        Err(why) => {
            let why = text(&why.to_string());
            // SAFETY: by the caller; the string outlives the call.
            return unsafe { visit(context, ptr::null(), why.as_ptr()) };
        }
    };
    let vendor = text(D::VENDOR.name);
    for device in &devices {
        let (name, isa, reason) = (text(&device.name), text(&device.isa), text(&device.sharing_reason));
        let (uid, features) = (device.uid.as_deref().map(text), text(&device.features.join(" ")));
        let row = gompx_device_row {
            vendor: vendor.as_ptr(),
            name: name.as_ptr(),
            isa: isa.as_ptr(),
            uid: uid.as_ref().map_or(ptr::null(), |uid| uid.as_ptr()),
            reason: reason.as_ptr(),
            features: features.as_ptr(),
            memory_bytes: device.memory_bytes,
            compute_units: device.compute_units,
            pinned_memory: device.memory.contains(MemoryTraits::PINNED),
            managed_memory: device.memory.contains(MemoryTraits::MANAGED),
            shared_memory: device.can_share(),
            integrated: device.integrated,
            coherent: device.coherent,
        };
        // SAFETY: by the caller; the strings outlive the call.
        unsafe { visit(context, &row, ptr::null()) };
    }
}
