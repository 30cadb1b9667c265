//! Allocating memory, and asking about pointers.

use std::ffi::c_void;

use cudarc::driver::sys::CUmemAttach_flags::*;
use cudarc::driver::sys::CUmemorytype::*;
use cudarc::driver::sys::CUpointer_attribute::*;
use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTALLOC_WRITECOMBINED,
    CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_IOMEMORY, CU_MEMHOSTREGISTER_PORTABLE,
    CU_MEMHOSTREGISTER_READ_ONLY,
};
use gompx_sim_core::memory::Kind;

use super::{Out, answer, context, entry_points, offer, one_of, require, unsupported};
use crate::driver::{Allocation, Result, driver};

/// The value of a pointer attribute, in the width that the API stores it with.
enum Answer {
    Int(i32),
    Wide(u64),
}

impl Answer {
    /// Memory that the driver does not know has zero for each attribute.
    fn about(pointer: u64, allocation: Option<&Allocation>, attribute: u32) -> Result<Self> {
        let wide = |value: fn(&Allocation) -> u64| Self::Wide(allocation.map_or(0, value));
        let kind = allocation.map(|allocation| allocation.block.kind());
        let known = one_of!(
            attribute,
            [
                CU_POINTER_ATTRIBUTE_CONTEXT,
                CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                CU_POINTER_ATTRIBUTE_HOST_POINTER,
                CU_POINTER_ATTRIBUTE_BUFFER_ID,
                CU_POINTER_ATTRIBUTE_IS_MANAGED,
                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            ]
        );
        Ok(match known {
            Some(CU_POINTER_ATTRIBUTE_CONTEXT) => wide(|allocation| allocation.context.0 as u64),
            Some(CU_POINTER_ATTRIBUTE_BUFFER_ID) => wide(|allocation| allocation.id.0 as u64),
            Some(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) => wide(|allocation| allocation.block.start()),
            Some(CU_POINTER_ATTRIBUTE_RANGE_SIZE) => wide(|allocation| allocation.block.size()),
            Some(CU_POINTER_ATTRIBUTE_DEVICE_POINTER) => {
                Self::Wide(if allocation.is_some_and(Allocation::has_one_address) { pointer } else { 0 })
            }
            Some(CU_POINTER_ATTRIBUTE_HOST_POINTER) => {
                Self::Wide(if kind.is_none_or(is_on_device) { 0 } else { pointer })
            }
            Some(CU_POINTER_ATTRIBUTE_IS_MANAGED) => Self::Int((kind == Some(Kind::Managed)).into()),
            Some(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) => {
                Self::Int(allocation.map_or(0, |allocation| allocation.device as i32))
            }
            Some(CU_POINTER_ATTRIBUTE_MEMORY_TYPE) => Self::Int(match kind {
                None => 0,
                Some(Kind::Device(_) | Kind::Managed) => CU_MEMORYTYPE_DEVICE as i32,
                Some(Kind::Pinned | Kind::Registered) => CU_MEMORYTYPE_HOST as i32,
            }),
            _ => return Err(unsupported(format_args!("pointer attribute {attribute}"))),
        })
    }

    /// # Safety
    /// `out` is null or points to the attribute's type.
    unsafe fn store(self, out: *mut c_void) -> Result {
        require(!out.is_null())?;
        // SAFETY: each variant has the width of its attributes' types.
        unsafe {
            match self {
                Self::Int(value) => out.cast::<i32>().write_unaligned(value),
                Self::Wide(value) => out.cast::<u64>().write_unaligned(value),
            }
        }
        Ok(())
    }
}

fn is_on_device(kind: Kind) -> bool {
    matches!(kind, Kind::Device(_))
}

fn allocate_pinned(pointer: Out<u64>, size: u64, zeroed: bool) -> Result {
    let context = context()?;
    // Unlike the other allocators, this one accepts a size of zero.
    answer(pointer, || if size == 0 { Ok(0) } else { context.allocate_pinned(size, zeroed) })
}

/// Freeing a null pointer does nothing.
fn free(pointer: u64, accepts: fn(Kind) -> bool) -> Result {
    let driver = context()?.driver;
    if pointer == 0 { Ok(()) } else { driver.free(pointer, accepts) }
}

entry_points! {
    #[kind = Quick]
    fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) {
        let context = context()?;
        offer(free, context.driver.memory.free_bytes(context.device.ordinal));
        offer(total, context.device.gpu.memory);
        Ok(())
    }

    #[kind = Allocating]
    fn cuMemAlloc_v2(pointer: Out<u64>, size: u64) {
        let context = context()?;
        answer(pointer, || context.allocate_device(size))
    }

    #[kind = Allocating]
    fn cuMemAllocManaged(pointer: Out<u64>, size: u64, flags: u32) {
        let context = context()?;
        require(one_of!(flags, [CU_MEM_ATTACH_GLOBAL, CU_MEM_ATTACH_HOST]).is_some())?;
        answer(pointer, || context.allocate_managed(size, flags == CU_MEM_ATTACH_GLOBAL as u32))
    }

    #[kind = Blocking]
    fn cuMemFree_v2(pointer: u64) {
        free(pointer, |kind| is_on_device(kind) || kind == Kind::Managed)
    }

    #[kind = Allocating]
    fn cuMemAllocHost_v2(pointer: Out<u64>, size: u64) {
        allocate_pinned(pointer, size, false)
    }

    #[kind = Allocating]
    fn cuMemHostAlloc(pointer: Out<u64>, size: u64, flags: u32) {
        let known = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
        require(flags & !known == 0)?;
        // GCC's plugin never clears its reverse-offload mailbox, which it allocates with this flag.
        // On hardware it gets fresh pages, and so zeros.
        allocate_pinned(pointer, size, flags == CU_MEMHOSTALLOC_DEVICEMAP)
    }

    #[kind = Blocking]
    fn cuMemFreeHost(pointer: u64) {
        free(pointer, |kind| kind == Kind::Pinned)
    }

    #[kind = Blocking]
    fn cuMemHostRegister_v2(pointer: u64, size: u64, flags: u32) {
        let context = context()?;
        if flags & (CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY) != 0 {
            return Err(unsupported("registering I/O or read-only memory"));
        }
        require(flags & !(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP) == 0)?;
        context.register(pointer, size)
    }

    #[kind = Blocking]
    fn cuMemHostUnregister(pointer: u64) {
        let driver = context()?.driver;
        driver.allocation(pointer).ok_or(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)?;
        driver.free(pointer, |kind| kind == Kind::Registered)
    }

    #[kind = Quick]
    fn cuMemHostGetDevicePointer_v2(on_device: Out<u64>, pointer: u64, flags: u32) {
        let allocation = context()?.driver.allocation(pointer).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        require(flags == 0 && matches!(allocation.block.kind(), Kind::Pinned | Kind::Registered))?;
        if !allocation.has_one_address() {
            return Err(unsupported("a second address for registered memory"));
        }
        answer(on_device, || Ok(pointer))
    }

    #[kind = Quick]
    fn cuMemGetAddressRange_v2(start: Out<u64>, size: Out<u64>, pointer: u64) {
        let block = context()?.driver.allocation(pointer).ok_or(CUDA_ERROR_NOT_FOUND)?.block;
        offer(start, block.start());
        offer(size, block.size());
        Ok(())
    }

    #[kind = Quick]
    fn cuPointerGetAttribute(out: *mut c_void, attribute: u32, pointer: u64) {
        let allocation = driver()?.allocation(pointer).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let has_host_pointer = !is_on_device(allocation.block.kind());
        require(has_host_pointer || attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER as u32)?;
        let answer = Answer::about(pointer, Some(&allocation), attribute)?;
        // SAFETY: the caller passes the attribute's type.
        unsafe { answer.store(out) }
    }

    #[kind = Quick]
    fn cuPointerGetAttributes(count: u32, attributes: *const u32, outs: *const *mut c_void, pointer: u64) {
        let allocation = driver()?.allocation(pointer);
        require(!attributes.is_null() && !outs.is_null())?;
        // SAFETY: both arrays have `count` elements, and each output has its attribute's type.
        (0..count as usize).try_for_each(|index| unsafe {
            Answer::about(pointer, allocation.as_ref(), *attributes.add(index))?.store(*outs.add(index))
        })
    }
}

/// No real driver has this. A pool calls it as it frees a part of a block, or uses it again.
#[unsafe(no_mangle)]
extern "C" fn gompx_annotate_pool(start: u64, len: u64, is_dead: bool) {
    crate::driver::driver().into_iter().for_each(|driver| driver.memory.annotate_pool(start, len, is_dead));
}
