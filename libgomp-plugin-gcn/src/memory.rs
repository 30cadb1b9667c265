//! Allocations from the runtime's pools, and copies.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Mutex;

use gompx_common::address::{DeviceAddr, HostSource, HostTarget, Span};
use gompx_common::error::Result;
use gompx_common::sync::lock;
use gompx_common::{call, log};

use crate::agent::Agent;
use crate::host_memory::HostMemory;
use crate::hsa::*;
use crate::settings::SETTINGS;

/// An allocation that is freed when dropped.
pub struct Buffer {
    hsa: &'static Hsa,
    pub start: DeviceAddr,
}

impl Buffer {
    pub fn on_device(hsa: &'static Hsa, agent: &Agent, len: u64) -> Result<Self> {
        Ok(Self { hsa, start: allocate(hsa, agent.device_pool, len)? })
    }

    /// Host memory that the host and `agents` reach coherently, at one address.
    pub fn on_host(hsa: &'static Hsa, agents: &[Agent], len: usize) -> Result<Self> {
        let buffer = Self { hsa, start: allocate(hsa, agents[0].host_pool, len as u64)? };
        let (handles, start) =
            (Vec::from_iter(agents.iter().map(|agent| agent.handle)), buffer.start.as_ptr());
        // SAFETY: the count is the list's, and the memory is the runtime's.
        unsafe {
            call!(
                hsa,
                hsa_amd_agents_allow_access(handles.len() as u32, handles.as_ptr(), ptr::null(), start)
            )
        }?;
        Ok(buffer)
    }

    pub fn leak(self) -> DeviceAddr {
        ManuallyDrop::new(self).start
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        log::ignore_failure(free(self.hsa, self.start));
    }
}

pub fn allocate(hsa: &Hsa, pool: hsa_amd_memory_pool_t, len: u64) -> Result<DeviceAddr> {
    let mut start = ptr::null_mut();
    // SAFETY: the pointer is to a local.
    let status = match unsafe { (hsa.hsa_amd_memory_pool_allocate)(pool, len as usize, 0, &mut start) } {
        // The answer for a size beyond the whole pool.
        HSA_STATUS_ERROR_INVALID_ALLOCATION => HSA_STATUS_ERROR_OUT_OF_RESOURCES,
        status => status,
    };
    hsa.check("hsa_amd_memory_pool_allocate", status).map(|()| DeviceAddr::from_ptr(start))
}

pub fn free(hsa: &Hsa, start: DeviceAddr) -> Result<()> {
    // SAFETY: the runtime checks the address.
    unsafe { call!(hsa, hsa_amd_memory_pool_free(start.as_ptr())) }
}

/// The runtime's allocation that holds `address`, and whether `agent` is sure to reach it.
pub fn find_allocation(hsa: &Hsa, agent: &Agent, address: DeviceAddr) -> Result<Option<(Span, bool)>> {
    let mut info =
        hsa_amd_pointer_info_t { size: size_of::<hsa_amd_pointer_info_t>() as u32, ..Default::default() };
    // SAFETY: `info` states its own size, and the list of agents is not asked for.
    unsafe {
        call!(hsa, hsa_amd_pointer_info(address.as_ptr(), &mut info, None, ptr::null_mut(), ptr::null_mut()))
    }?;
    let block = Span { start: DeviceAddr::from_ptr(info.agentBaseAddress), len: info.sizeInBytes as u64 };
    let is_reached =
        info.type_ == HSA_EXT_POINTER_TYPE_LOCKED || info.agentOwner.handle == agent.handle.handle;
    Ok((info.type_ != HSA_EXT_POINTER_TYPE_UNKNOWN && block.contains(address)).then_some((block, is_reached)))
}

/// Synchronous copies. The runtime locks and unlocks ordinary host memory for each one, at the
/// cost of two system calls, so small ones go through a buffer that stays pinned.
pub struct Copier {
    hsa: &'static Hsa,
    host_memory: &'static HostMemory,
    staging: Mutex<Buffer>,
    staging_len: usize,
}

impl Copier {
    pub fn new(hsa: &'static Hsa, host_memory: &'static HostMemory, agent: &Agent) -> Result<Self> {
        let staging_len = SETTINGS.staging_limit.max(256 << 10);
        Ok(Self {
            hsa,
            host_memory,
            staging: Mutex::new(Buffer::on_host(hsa, std::slice::from_ref(agent), staging_len)?),
            staging_len,
        })
    }

    pub fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()> {
        // SAFETY: `from` is readable.
        let direct = || unsafe { self.copy(to.as_ptr(), from.as_ptr(), from.size()) };
        // The direct copy fails on a read-only page, such as a constant's, which cannot be locked.
        if self.goes_direct(from.as_ptr(), from.size()) && direct().is_ok() {
            return Ok(());
        }
        let staging = lock(&self.staging);
        from.chunks(self.staging_len).try_for_each(|(offset, chunk)| {
            // SAFETY: the buffer is ours while it is locked, and no chunk is longer.
            unsafe {
                HostTarget::new(staging.start.as_ptr(), chunk.size()).fill_from(chunk);
                self.copy(to.offset(offset).as_ptr(), staging.start.as_ptr(), chunk.size())
            }
        })
    }

    pub fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()> {
        let len = to.size();
        if self.goes_direct(to.as_ptr(), len) {
            // SAFETY: `to` is writable.
            return unsafe { self.copy(to.as_ptr(), from.as_ptr(), len) };
        }
        let staging = lock(&self.staging);
        // SAFETY: the buffer is ours while it is locked, and at least as long as the limit.
        unsafe {
            self.copy(staging.start.as_ptr(), from.as_ptr(), len)?;
            to.fill_from(HostSource::new(staging.start.as_ptr(), len));
        }
        Ok(())
    }

    pub fn copy_on_device(&self, to: DeviceAddr, from: DeviceAddr, len: u64) -> Result<()> {
        // SAFETY: both ranges have been checked against their allocations.
        unsafe { self.copy(to.as_ptr(), from.as_ptr(), len as usize) }
    }

    /// The runtime fills only aligned words, so the ends are copied.
    pub fn fill(&self, to: DeviceAddr, byte: u8, len: u64) -> Result<()> {
        let head = (to.0.wrapping_neg() % 4).min(len);
        let words = (len - head) / 4;
        if words > 0 {
            let (start, word) = (to.offset(head).as_ptr(), u32::from_ne_bytes([byte; 4]));
            // SAFETY: the range has been checked against its allocation.
            unsafe { call!(self.hsa, hsa_amd_memory_fill(start, word, words as usize)) }?;
        }
        let tail = head + 4 * words;
        self.upload(to, HostSource::of(&[byte; 3][..head as usize]))?;
        self.upload(to.offset(tail), HostSource::of(&[byte; 3][..(len - tail) as usize]))
    }

    fn goes_direct(&self, host: *const c_void, len: usize) -> bool {
        len > SETTINGS.staging_limit || self.host_memory.is_pinned(DeviceAddr::from_ptr(host))
    }

    /// # Safety
    /// Each side that is host memory is valid for `len` bytes.
    unsafe fn copy(&self, to: *mut c_void, from: *const c_void, len: usize) -> Result<()> {
        // SAFETY: by the caller.
        unsafe { call!(self.hsa, hsa_memory_copy(to, from, len)) }
    }
}
