//! Loading and unloading images.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

use gompx_capi::gomp::gomp_address_pair;

use super::{Exports, guard};
use crate::abi::image::{ImageId, RawImage};
use crate::abi::release::Ability;
use crate::base::address::{DeviceAddr, Span};
use crate::base::error::{Error, Result};
use crate::device::Table;
use crate::driver::{Driver, Gpu};

impl<D: Driver> Exports<D> {
    /// # Safety
    /// The arguments are libgomp's. The last two are junk if its release does not pass them.
    pub unsafe fn load_image(
        &self,
        ordinal: c_int,
        version: c_uint,
        data: *const c_void,
        table: *mut *mut gomp_address_pair,
        reverse_table: *mut *mut u64,
        host_indirect: *const u64,
    ) -> c_int {
        let entries = self.on_live_device(ordinal, |device| {
            let client = self.client()?;
            let host_indirect =
                if client.has(Ability::INDIRECT_FUNCTIONS) { host_indirect.expose_provenance() } else { 0 };
            let id = ImageId(data.expose_provenance());
            let host_functions = client.companion.map(|it| it.host_functions(id)).unwrap_or_default();
            // SAFETY: by the caller.
            let image = unsafe { RawImage { version, id, host_indirect, host_functions }.parse() }?;
            let loaded = device.load(&image, &client.check_image(ordinal as usize, id, image.requires)?)?;
            if client.has(Ability::REVERSE_OFFLOAD) && !reverse_table.is_null() {
                let copy = loaded.host_functions.as_deref().map(malloc_copy).transpose()?;
                // SAFETY: libgomp passes somewhere to store it.
                unsafe { reverse_table.write(copy.unwrap_or_default()) };
            }
            let pairs = address_pairs(loaded, if client.has(Ability::DEVICE_ICVS) { 16 } else { 4 });
            // SAFETY: libgomp passes somewhere to store the table.
            unsafe { table.write(malloc_copy(&pairs)?) };
            Ok(pairs.len() as c_int)
        });
        entries.unwrap_or(-1)
    }

    pub fn unload_image(&self, ordinal: c_int, data: *const c_void) -> bool {
        guard::has_lost_the_driver()
            || self.on_device(ordinal, |device| device.unload(ImageId(data.addr()))).is_some()
    }
}

/// Kernels, variables, and a last entry for the ICVs, which is zero if there are none to report.
fn address_pairs<G: Gpu>(table: Table<G>, icv_bytes: u64) -> Vec<gomp_address_pair> {
    let kernels =
        table.kernels.into_iter().map(|kernel| Span { start: DeviceAddr::from_ptr(kernel.cast()), len: 1 });
    let icvs = table.icvs.map(|start| Span { start, len: icv_bytes }).unwrap_or_default();
    let pair = |span: Span| gomp_address_pair { start: span.start.0 as usize, end: span.end().0 as usize };
    kernels.chain(table.variables).chain([icvs]).map(pair).collect()
}

/// libgomp releases the copy with `free`.
fn malloc_copy<T: Copy>(values: &[T]) -> Result<*mut T> {
    // SAFETY: the new block is large enough and, from `malloc`, aligned.
    unsafe {
        let copy = ptr::NonNull::new(libc::malloc(size_of_val(values)).cast::<T>());
        let copy = copy.ok_or(Error::OutOfMemory { call: "malloc" })?.as_ptr();
        copy.copy_from_nonoverlapping(values.as_ptr(), values.len());
        Ok(copy)
    }
}
