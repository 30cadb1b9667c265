//! Allocations from the runtime's pools.

use std::mem::ManuallyDrop;
use std::ptr;

use gompx_common::base::address::{DeviceAddr, Span};
use gompx_common::base::error::Result;
use gompx_common::base::log;
use gompx_common::call;

use crate::agent::Agent;
use crate::hsa::*;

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
