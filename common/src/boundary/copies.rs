//! Copies and fills, on a queue or not.

use std::ffi::{c_int, c_void};

use super::Exports;
use super::context::Context;
use super::guard::entry;
use crate::base::address::{DeviceAddr, HostSource, HostTarget};
use crate::device::{Queue, Transfer};
use crate::driver::Driver;
use crate::driver::rectangle::{End, Rectangle};

/// One end of `memcpy2d` or `memcpy3d`.
pub struct Array {
    /// -1 for the host.
    pub ordinal: c_int,
    pub origin: *const c_void,
    /// Bytes, rows and planes.
    pub offset: [usize; 3],
    pub pitch: usize,
    pub height: usize,
}

/// With a null `queue`, these are the synchronous calls. The range that each writes is the program's to write.
impl<D: Driver> Exports<D> {
    /// # Safety
    /// `from` is null, or readable for `size` bytes until the copy is done. `queue` is null or ours.
    pub unsafe fn host2dev(
        &self,
        ordinal: c_int,
        to: *mut c_void,
        from: *const c_void,
        size: usize,
        queue: *mut c_void,
    ) -> bool {
        // SAFETY: by the caller.
        unsafe {
            self.transfer(
                ordinal,
                Transfer::Upload { to: DeviceAddr::from_ptr(to), from: HostSource::new(from, size) },
                queue,
            )
        }
    }

    /// # Safety
    /// `to` is null, or writable for `size` bytes until the copy is done. `queue` is null or ours.
    pub unsafe fn dev2host(
        &self,
        ordinal: c_int,
        to: *mut c_void,
        from: *const c_void,
        size: usize,
        queue: *mut c_void,
    ) -> bool {
        // SAFETY: by the caller.
        unsafe {
            self.transfer(
                ordinal,
                Transfer::Download { to: HostTarget::new(to, size), from: DeviceAddr::from_ptr(from) },
                queue,
            )
        }
    }

    /// # Safety
    /// `queue` is null or ours.
    pub unsafe fn dev2dev(
        &self,
        ordinal: c_int,
        to: *mut c_void,
        from: *const c_void,
        len: usize,
        queue: *mut c_void,
    ) -> bool {
        let (to, from) = (DeviceAddr::from_ptr(to), DeviceAddr::from_ptr(from));
        // SAFETY: by the caller.
        unsafe { self.transfer(ordinal, Transfer::Within { to, from, len }, queue) }
    }

    /// # Safety
    /// The range is the program's to write.
    pub unsafe fn memset(&self, ordinal: c_int, to: *mut c_void, byte: c_int, size: usize) -> bool {
        // SAFETY: by the caller.
        self.on_device(ordinal, |device| unsafe { device.fill(DeviceAddr::from_ptr(to), byte as u8, size) })
            .is_some()
    }

    /// 1 if done, 0 on failure, and -1 to have libgomp copy smaller parts.
    ///
    /// # Safety
    /// An array on the host is valid for all of `extent`.
    pub unsafe fn memcpy_rectangle(&self, to: Array, from: Array, extent: [usize; 3]) -> c_int {
        let end = |array: &Array| {
            let (origin, offset) =
                (DeviceAddr::from_ptr(array.origin), array.offset.map(|offset| offset as u64));
            End::new(origin, array.ordinal >= 0, offset, array.pitch as u64, array.height as u64)
        };
        let Some(rectangle) = Rectangle::new(end(&to), end(&from), extent.map(|length| length as u64)) else {
            return -1;
        };
        let ordinal = to.ordinal.max(from.ordinal);
        // SAFETY: by the caller.
        match self.on_device(ordinal, |device| unsafe { device.copy_rectangle(&rectangle) }) {
            Some(true) => 1,
            Some(false) => -1,
            None => 0,
        }
    }

    /// # Safety
    /// `queue` is null or ours.
    #[inline(always)]
    unsafe fn transfer(&self, ordinal: c_int, transfer: Transfer<'static>, queue: *mut c_void) -> bool {
        let context = Context::current();
        // SAFETY: by the caller.
        let done = unsafe {
            match queue.cast::<Queue<D::Gpu>>().as_ref() {
                Some(queue) => entry(|| queue.transfer(transfer)),
                None => self.on_device(ordinal, |device| {
                    device.transfer(&context.enter(ordinal, device)?, transfer, context.is_mapping_a_region())
                }),
            }
        };
        done.is_some()
    }
}
