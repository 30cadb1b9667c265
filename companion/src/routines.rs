//! The `omp_target_*` routines, which on a sharing device answer as libgomp's own shared-memory mode would.

use std::ffi::c_int;

use gompx_common::abi::release::Ability;
use gompx_common::abi::requires::Requires;
use gompx_common::base::address::DeviceAddr;
use gompx_common::base::sync::lock;
use gompx_common::driver::HeapKind;
use gompx_common::link::{Found, Outcome};

use crate::devices::Device;
use crate::maps::Residence;
use crate::runtime::{Pointer, Sizes, served};
use crate::{fatal, images};

/// Under shared memory, OpenMP requires the result to be a valid host pointer.
pub unsafe extern "C" fn omp_target_alloc(size: usize, device: c_int) -> Pointer {
    let Some(sharing) = Device::sharing(|| device) else {
        // SAFETY: the caller's own call.
        return unsafe { served().omp_target_alloc(size, device) };
    };
    (sharing.open().plugin.allocate)(HeapKind::Resident, sharing.ordinal, size as u64).as_ptr()
}

pub unsafe extern "C" fn omp_target_free(block: Pointer, device: c_int) {
    // SAFETY: the program has finished with the block.
    let release = |sharing: &Device| unsafe { (sharing.plugin.release)(DeviceAddr::from_ptr(block)) };
    match Device::sharing(|| device).map(release) {
        Some(Outcome::Done) => {}
        Some(Outcome::Failed) => fatal(format_args!("error in freeing device memory block at {block:p}")),
        // SAFETY: the caller's own call.
        Some(Outcome::Unsupported) | None => unsafe { served().omp_target_free(block, device) },
    }
}

pub unsafe extern "C" fn omp_target_is_accessible(address: usize, size: usize, device: c_int) -> c_int {
    let (start, len) = (DeviceAddr(address as u64), size as u64);
    match Device::numbered(device) {
        Some(_) if !start.begins_a_range(len) => 0,
        Some(ours) => (ours.open().plugin.is_accessible)(ours.ordinal, start, len).into(),
        // SAFETY: the caller's own call.
        None => unsafe { served().omp_target_is_accessible(address, size, device) },
    }
}

/// Up to libgomp 15 everything is present on a sharing device. On 16 only what has a copy is.
pub unsafe extern "C" fn omp_target_is_present(address: usize, device: c_int) -> c_int {
    // SAFETY: the caller's own call.
    let present = unsafe { served().omp_target_is_present(address, device) };
    match Device::sharing(|| device) {
        Some(_) if address != 0 && !reports_only_copies() => 1,
        Some(_) if is_link_variable(address) => 0,
        _ => present,
    }
}

/// libgomp 13 and 14 call this themselves, to find a device's ICVs, so their answer comes first.
pub unsafe extern "C" fn omp_get_mapped_ptr(address: usize, device: c_int) -> usize {
    // SAFETY: the caller's own call.
    let mapped = unsafe { served().omp_get_mapped_ptr(address, device) };
    match Device::sharing(|| device) {
        Some(_) if mapped != 0 && !is_link_variable(address) => mapped,
        Some(_) if reports_only_copies() => 0,
        Some(_) => address,
        None => mapped,
    }
}

/// A program that did not ask for sharing expects what it has mapped to be present.
fn reports_only_copies() -> bool {
    served().has(Ability::PRESENT_MEANS_COPIED) && images::requires().needs_shared_memory()
}

fn is_link_variable(address: usize) -> bool {
    images::variable_at(address).is_some_and(|variable| variable.is_link())
}

pub unsafe extern "C" fn omp_target_associate_ptr(
    host: usize,
    on_device: usize,
    size: usize,
    offset: usize,
    device: c_int,
) -> c_int {
    let sharing = Device::sharing(|| device);
    if sharing.is_some() && images::requires().contains(Requires::SELF_MAPS) {
        return libc::EINVAL;
    }
    // SAFETY: the caller's own call.
    let status = unsafe { served().omp_target_associate_ptr(host, on_device, size, offset, device) };
    if let Some(sharing) =
        sharing.filter(|sharing| status == 0 && sharing.residence(host, false) != Residence::Fixed)
    {
        lock(&sharing.associations).insert(host, host.saturating_add(size));
    }
    status
}

pub unsafe extern "C" fn omp_target_disassociate_ptr(host: usize, device: c_int) -> c_int {
    // SAFETY: the caller's own call.
    let status = unsafe { served().omp_target_disassociate_ptr(host, device) };
    if let Some(sharing) = Device::sharing(|| device).filter(|_| status == 0) {
        lock(&sharing.associations).remove(&host);
    }
    status
}

/// libgomp cannot copy between two devices, but a sharing device's memory is also the host's.
fn as_one_device_and_the_host(to: (Pointer, c_int), from: (Pointer, c_int)) -> (c_int, c_int) {
    let is_on_host = |(address, device): (Pointer, c_int)| {
        Device::sharing(|| device)
            .is_some_and(|sharing| (sharing.plugin.find)(DeviceAddr::from_ptr(address), 1) != Found::Device)
    };
    let host = || Device::all().len() as c_int;
    match (to.1, from.1) {
        (to_device, from_device) if to_device == from_device => (to_device, from_device),
        (to_device, _) if is_on_host(from) && Device::numbered(to_device).is_some() => (to_device, host()),
        (_, from_device) if is_on_host(to) && Device::numbered(from_device).is_some() => {
            (host(), from_device)
        }
        devices => devices,
    }
}

macro_rules! copy_routine {
    ($name:ident($($before:ident: $before_type:ty),*; $($after:ident: $after_type:ty),*)) => {
        pub unsafe extern "C" fn $name(
            to: Pointer, from: Pointer, $($before: $before_type,)* to_device: c_int, from_device: c_int, $($after: $after_type),*
        ) -> c_int {
            let (to_device, from_device) = as_one_device_and_the_host((to, to_device), (from, from_device));
            // SAFETY: the caller's own call, with equivalent devices.
            unsafe { served().$name(to, from, $($before,)* to_device, from_device, $($after),*) }
        }
    };
}

copy_routine!(omp_target_memcpy(size: usize, to_offset: usize, from_offset: usize;));
copy_routine!(omp_target_memcpy_async(size: usize, to_offset: usize, from_offset: usize; count: c_int, depend: Pointer));
copy_routine!(omp_target_memcpy_rect(
    element: usize, rank: c_int, volume: Sizes, to_offsets: Sizes, from_offsets: Sizes, to_shape: Sizes, from_shape: Sizes;
));
copy_routine!(omp_target_memcpy_rect_async(
    element: usize, rank: c_int, volume: Sizes, to_offsets: Sizes, from_offsets: Sizes, to_shape: Sizes, from_shape: Sizes;
    count: c_int, depend: Pointer
));
