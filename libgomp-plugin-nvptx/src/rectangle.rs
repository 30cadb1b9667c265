//! Copies of two and three dimensions.

use std::ptr;

use cudarc::driver::sys::CUmemorytype::{self, CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
use gompx_common::base::error::Result;
use gompx_common::call;
use gompx_common::driver::rectangle::{End, Rectangle};

use crate::cuda::{CUDA_MEMCPY2D, CUDA_MEMCPY3D, Cuda};

/// `CU_DEVICE_ATTRIBUTE_MAX_PITCH`, on every GPU that GCC builds for.
const MAX_PITCH: u64 = i32::MAX as u64;

/// # Safety
/// An end that is on the host is valid for all of the rectangle.
pub unsafe fn copy(cuda: &Cuda, &Rectangle { to, from, width, rows, planes }: &Rectangle) -> Result<bool> {
    if to.pitch.max(from.pitch) > MAX_PITCH {
        return Ok(false);
    }
    // The driver reads whichever address suits the type of memory.
    macro_rules! request {
        ($type:ident { $($field:ident: $value:expr),* }) => {
            &$type {
                srcXInBytes: 0,
                srcY: 0,
                srcMemoryType: memory_type(from),
                srcHost: from.start.as_ptr(),
                srcDevice: from.start.0,
                srcArray: ptr::null_mut(),
                srcPitch: from.pitch as usize,
                dstXInBytes: 0,
                dstY: 0,
                dstMemoryType: memory_type(to),
                dstHost: to.start.as_ptr(),
                dstDevice: to.start.0,
                dstArray: ptr::null_mut(),
                dstPitch: to.pitch as usize,
                WidthInBytes: width as usize,
                Height: rows as usize,
                $($field: $value),*
            }
        };
    }
    // SAFETY: by the caller.
    unsafe {
        if planes == 1 {
            // `cuMemcpy2D` may refuse pitches that `cuMemAllocPitch` would not have chosen.
            call!(cuda, cuMemcpy2DUnaligned_v2(request!(CUDA_MEMCPY2D {})))?;
        } else {
            let request = request!(CUDA_MEMCPY3D {
                srcZ: 0,
                srcLOD: 0,
                reserved0: ptr::null_mut(),
                srcHeight: from.height as usize,
                dstZ: 0,
                dstLOD: 0,
                reserved1: ptr::null_mut(),
                dstHeight: to.height as usize,
                Depth: planes as usize
            });
            call!(cuda, cuMemcpy3D_v2(request))?;
        }
    }
    Ok(true)
}

fn memory_type(end: End) -> CUmemorytype {
    if end.is_on_device { CU_MEMORYTYPE_DEVICE } else { CU_MEMORYTYPE_HOST }
}
