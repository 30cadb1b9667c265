//! Pinned, managed and shared memory.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUmemAttach_flags, CUmemorytype};
use gompx_common::address::{DeviceAddr, Span};
use gompx_common::call;
use gompx_common::driver::{Advice, Location};
use gompx_common::error::Result;
use gompx_common::link::SharedKind;
use gompx_common::sync::lock;

use crate::context::Context;
use crate::cuda::MemoryAdvice::*;
use crate::cuda::PointerAttribute::*;
use crate::cuda::{Code, Cuda, DEFAULT_STREAM, DeviceHandle};
use crate::devices;

/// `CU_DEVICE_CPU`.
const HOST: DeviceHandle = -1;

/// Memory dies with its context, so these are kept to the end of the process.
#[derive(Default)]
pub struct HostMemory(Mutex<BTreeMap<usize, Context>>);

impl HostMemory {
    pub fn allocate(
        &self,
        cuda: &'static Cuda,
        kind: SharedKind,
        index: usize,
        len: u64,
    ) -> Result<DeviceAddr> {
        self.in_context(cuda, index, || match kind {
            SharedKind::Pinned => allocate_pinned(cuda, len),
            SharedKind::Managed | SharedKind::Resident => {
                let (mut start, flags) = (0, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32);
                // SAFETY: the pointer is to a local.
                unsafe { call!(cuda, cuMemAllocManaged(&mut start, len as usize, flags)) }
                    .map(|()| DeviceAddr(start))
            }
        })
    }

    pub fn free(&self, cuda: &'static Cuda, kind: SharedKind, index: usize, start: DeviceAddr) -> Result<()> {
        self.in_context(cuda, index, || match kind {
            SharedKind::Pinned => free_pinned(cuda, start),
            // SAFETY: the driver checks the address.
            SharedKind::Managed | SharedKind::Resident => unsafe { call!(cuda, cuMemFree_v2(start.0)) },
        })
    }

    pub fn register(&self, cuda: &'static Cuda, chunk: Span) -> Result<()> {
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the chunk stays mapped until it is unregistered.
        self.in_context(cuda, 0, || unsafe {
            call!(cuda, cuMemHostRegister_v2(chunk.start.0, chunk.len as usize, flags))
        })
    }

    pub fn unregister(&self, cuda: &'static Cuda, chunk: Span) -> Result<()> {
        // SAFETY: the driver checks the address.
        self.in_context(cuda, 0, || unsafe { call!(cuda, cuMemHostUnregister(chunk.start.0)) })
    }

    fn in_context<T>(
        &self,
        cuda: &'static Cuda,
        index: usize,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut contexts = lock(&self.0);
        let context = match contexts.entry(index) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Context::primary(cuda, devices::handle(cuda, index)?)?),
        };
        let _current = context.visit()?;
        work()
    }
}

/// In the current context, for all devices.
pub fn allocate_pinned(cuda: &Cuda, len: u64) -> Result<DeviceAddr> {
    let (mut start, flags) = (0, sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP);
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuda, cuMemHostAlloc(&mut start, len as usize, flags)) }.map(|()| DeviceAddr(start))
}

pub fn free_pinned(cuda: &Cuda, start: DeviceAddr) -> Result<()> {
    // SAFETY: the driver checks the address.
    unsafe { call!(cuda, cuMemFreeHost(start.0)) }
}

/// Whether the range is inside one allocation that is host-visible, or is on `device`.
pub fn is_reachable(cuda: &Cuda, device: DeviceHandle, start: DeviceAddr, len: u64) -> Result<bool> {
    let attributes = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let mut values = [0_u64; 5];
    let places = values.each_mut().map(std::ptr::from_mut);
    // SAFETY: no attribute is wider than its place. An unknown address is no error; it gives zeros.
    unsafe { call!(cuda, cuPointerGetAttributes(5, attributes.as_ptr(), places.as_ptr(), start.0)) }?;
    let [kind, is_managed, owner, base, size] = values;
    let is_visible =
        kind == CUmemorytype::CU_MEMORYTYPE_HOST as u64 || is_managed != 0 || owner as DeviceHandle == device;
    Ok(kind != 0 && is_visible && Span { start: DeviceAddr(base), len: size }.holds(start, len))
}

pub fn is_pageable(cuda: &Cuda, address: DeviceAddr) -> Result<bool> {
    let mut kind = 0_u64;
    // SAFETY: the attribute is no wider than its place. An unknown address is no error; it gives zero.
    unsafe {
        call!(
            cuda,
            cuPointerGetAttributes(1, &CU_POINTER_ATTRIBUTE_MEMORY_TYPE, [&raw mut kind].as_ptr(), address.0)
        )
    }?;
    Ok(kind == 0)
}

/// Prefetches go to the default stream, ahead of later kernels.
pub fn advise(cuda: &Cuda, device: DeviceHandle, range: Span, advice: Advice) -> Result<bool> {
    let (Some(advise), Some(prefetch)) = (cuda.cuMemAdvise, cuda.cuMemPrefetchAsync) else {
        return Ok(false);
    };
    let (start, len) = (range.start.0, range.len as usize);
    let place = |location| if location == Location::Host { HOST } else { device };
    // SAFETY: the driver checks the range, whose contents stay as they are.
    let (call, status) = unsafe {
        match advice {
            Advice::Prefetch(to) => ("cuMemPrefetchAsync", prefetch(start, len, place(to), DEFAULT_STREAM)),
            Advice::Prefer(at) => {
                ("cuMemAdvise", advise(start, len, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, place(at)))
            }
            Advice::ReadMostly(true) => {
                ("cuMemAdvise", advise(start, len, CU_MEM_ADVISE_SET_READ_MOSTLY, device))
            }
            Advice::ReadMostly(false) => {
                ("cuMemAdvise", advise(start, len, CU_MEM_ADVISE_UNSET_READ_MOSTLY, device))
            }
            Advice::CoarseGrained(_) => return Ok(false),
            Advice::Reset => match advise(start, len, CU_MEM_ADVISE_UNSET_READ_MOSTLY, device) {
                status if status != Code::CUDA_SUCCESS => ("cuMemAdvise", status),
                _ => ("cuMemAdvise", advise(start, len, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, device)),
            },
        }
    };
    // The answers for memory that cannot migrate, and for a GPU that cannot migrate any.
    let cannot_migrate =
        status == Code::CUDA_ERROR_INVALID_VALUE || status == Code::CUDA_ERROR_INVALID_DEVICE;
    if cannot_migrate { Ok(false) } else { cuda.check(call, status).map(|()| true) }
}
