//! Regions, pools, copies and shared virtual memory.

use std::ffi::{c_int, c_void};
use std::slice;

use gompx_capi::hsa::*;

use super::{Visitor, answer, array, iterate, put};
use crate::runtime::{Error, Pitched, Rectangle, Result, Runtime, require};

/// # Safety
/// Both pointers are null or readable.
unsafe fn pitched(pointer: *const hsa_pitched_ptr_t, offset: *const hsa_dim3_t) -> Result<Pitched> {
    // SAFETY: the caller's promise.
    let (pointer, offset) = unsafe { (array(pointer, 1)?[0], array(offset, 1)?[0]) };
    let (base, pitch, slice) = (pointer.base as u64, pointer.pitch as u64, pointer.slice as u64);
    Ok(Pitched { base, pitch, slice, offset: [offset.x, offset.y, offset.z] })
}

/// A list of agents or signals. ROCr wants an empty one to be null.
///
/// # Safety
/// `first` is null or points to `count` handles.
unsafe fn handles<'a, Handle>(first: *const Handle, count: u32) -> Result<&'a [u64]> {
    require(first.is_null() == (count == 0), Error::InvalidArgument)?;
    // SAFETY: the caller's promise; a handle is a structure of one `u64`.
    unsafe { array(first.cast(), count as usize) }
}

/// # Safety
/// As `hsa_amd_memory_lock`.
unsafe fn lock(
    runtime: &Runtime,
    start: *mut c_void,
    size: usize,
    agents: *const hsa_agent_t,
    agent_count: c_int,
    device_address: *mut *mut c_void,
) -> Result<()> {
    let agent_count = u32::try_from(agent_count).or(Err(Error::InvalidArgument))?;
    // SAFETY: the caller's promise.
    unsafe {
        let agents = handles(agents, agent_count)?;
        put(device_address, || runtime.lock_memory(start as u64, size as u64, agents).map(|()| start))
    }
}

exports! {
    Quick fn hsa_agent_iterate_regions[runtime](
        agent: hsa_agent_t, callback: Visitor<hsa_region_t>, data: *mut c_void
    ) {
        let regions = runtime.regions_of(runtime.agent(agent.handle)?);
        iterate(regions, callback, |visit, handle| visit(hsa_region_t { handle }, data))
    }

    Quick fn hsa_region_get_info[runtime](
        region: hsa_region_t, attribute: hsa_region_info_t, value: *mut c_void
    ) {
        answer(value, runtime.region(region.handle)?.region_info(attribute)?)
    }

    Quick fn hsa_amd_agent_iterate_memory_pools[runtime](
        agent: hsa_agent_t, callback: Visitor<hsa_amd_memory_pool_t>, data: *mut c_void
    ) {
        let pools = runtime.pools_of(runtime.agent(agent.handle)?);
        iterate(pools, callback, |visit, handle| visit(hsa_amd_memory_pool_t { handle }, data))
    }

    Quick fn hsa_amd_memory_pool_get_info[runtime](
        pool: hsa_amd_memory_pool_t, attribute: hsa_amd_memory_pool_info_t, value: *mut c_void
    ) {
        answer(value, runtime.pool(pool.handle)?.info(attribute)?)
    }

    Quick fn hsa_amd_agent_memory_pool_get_info[runtime](
        agent: hsa_agent_t, pool: hsa_amd_memory_pool_t, attribute: hsa_amd_agent_memory_pool_info_t,
        value: *mut c_void
    ) {
        answer(value, runtime.pool(pool.handle)?.info_for(runtime.agent(agent.handle)?, attribute)?)
    }

    Allocating fn hsa_memory_allocate[runtime](region: hsa_region_t, size: usize, start: *mut *mut c_void) {
        put(start, || Ok(runtime.allocate_from_region(region.handle, size as u64)? as _))
    }

    Allocating fn hsa_amd_memory_pool_allocate[runtime](
        pool: hsa_amd_memory_pool_t, size: usize, _flags: u32, start: *mut *mut c_void
    ) {
        put(start, || Ok(runtime.allocate_from_pool(pool.handle, size as u64)? as _))
    }

    Blocking fn hsa_memory_free | hsa_amd_memory_pool_free[runtime](start: *mut c_void) {
        runtime.free(start as u64)
    }

    // ROCr too does no more than check the arguments.
    Quick fn hsa_memory_assign_agent[runtime](
        start: *mut c_void, agent: hsa_agent_t, access: hsa_access_permission_t
    ) {
        let is_permission = (HSA_ACCESS_PERMISSION_RO..=HSA_ACCESS_PERMISSION_RW).contains(&access);
        require(is_permission && !start.is_null(), Error::InvalidArgument)?;
        runtime.agent(agent.handle).map(drop)
    }

    Quick fn hsa_amd_agents_allow_access[runtime](
        agent_count: u32, agents: *const hsa_agent_t, reserved: *const u32, start: *const c_void
    ) {
        require(reserved.is_null(), Error::InvalidArgument)?;
        runtime.allow_access(handles(agents, agent_count)?, start as u64)
    }

    Blocking fn hsa_amd_memory_lock[runtime](
        start: *mut c_void, size: usize, agents: *mut hsa_agent_t, agent_count: c_int,
        device_address: *mut *mut c_void
    ) {
        lock(runtime, start, size, agents, agent_count, device_address)
    }

    Blocking fn hsa_amd_memory_lock_to_pool[runtime](
        start: *mut c_void, size: usize, agents: *mut hsa_agent_t, agent_count: c_int,
        pool: hsa_amd_memory_pool_t, reserved: u32, device_address: *mut *mut c_void
    ) {
        require(reserved == 0, Error::InvalidArgument)?;
        require(runtime.pool(pool.handle)?.device.is_none(), Error::InvalidPool)?;
        lock(runtime, start, size, agents, agent_count, device_address)
    }

    Blocking fn hsa_amd_memory_unlock[runtime](start: *mut c_void) {
        runtime.unlock_memory(start as u64)
    }

    Blocking fn hsa_memory_copy[runtime](to: *mut c_void, from: *const c_void, size: usize) {
        runtime.copy(to as u64, from as u64, size as u64)
    }

    Blocking fn hsa_amd_memory_fill[runtime](start: *mut c_void, word: u32, words: usize) {
        runtime.fill(start as u64, word, words as u64)
    }

    Quick fn hsa_amd_memory_async_copy[runtime](
        to: *mut c_void, receiver: hsa_agent_t, from: *const c_void, sender: hsa_agent_t, size: usize,
        after_count: u32, after: *const hsa_signal_t, completion: hsa_signal_t
    ) {
        let (to, from) = ((to as u64, receiver.handle), (from as u64, sender.handle));
        runtime.copy_later(to, from, size as u64, handles(after, after_count)?, completion.handle)
    }

    Quick fn hsa_amd_memory_async_copy_rect[runtime](
        to: *const hsa_pitched_ptr_t, to_offset: *const hsa_dim3_t,
        from: *const hsa_pitched_ptr_t, from_offset: *const hsa_dim3_t,
        extent: *const hsa_dim3_t, copier: hsa_agent_t, direction: hsa_amd_copy_direction_t,
        after_count: u32, after: *const hsa_signal_t, completion: hsa_signal_t
    ) {
        require((hsaHostToDevice..=hsaDeviceToDevice).contains(&direction), Error::InvalidArgument)?;
        let hsa_dim3_t { x, y, z } = array(extent, 1)?[0];
        let (to, from) = (pitched(to, to_offset)?, pitched(from, from_offset)?);
        let (rectangle, after) = (Rectangle { to, from, extent: [x, y, z] }, handles(after, after_count)?);
        runtime.copy_rectangle_later(rectangle, copier.handle, after, completion.handle)
    }

    Quick fn hsa_amd_pointer_info[runtime](
        address: *const c_void, info: *mut hsa_amd_pointer_info_t,
        allocate: Option<unsafe extern "C" fn(usize) -> *mut c_void>,
        agent_count: *mut u32, agents: *mut *mut hsa_agent_t
    ) {
        // The caller's structure may be older and shorter; its first field says how long it is.
        let room = array(info.cast::<u32>(), 1)?[0] as usize;
        require(!address.is_null() && room >= size_of::<u32>(), Error::InvalidArgument)?;
        let (mut found, reaching) = runtime.pointer_info(address as u64);
        found.size = room.min(size_of_val(&found)) as u32;
        info.cast::<u8>().copy_from((&raw const found).cast(), found.size as usize);
        let Some(allocate) = allocate.filter(|_| !agent_count.is_null() && !agents.is_null()) else {
            return Ok(());
        };
        let list = allocate(size_of_val(&reaching[..])).cast::<u64>();
        require(!list.is_null() || reaching.is_empty(), Error::OutOfResources)?;
        reaching.iter().enumerate().for_each(|(index, &agent)| list.add(index).write(agent));
        agents.write(list.cast());
        put(agent_count, || Ok(reaching.len() as u32))
    }

    Quick fn hsa_amd_svm_attributes_set[runtime](
        start: *mut c_void, size: usize, pairs: *mut hsa_amd_svm_attribute_pair_t, count: usize
    ) {
        runtime.set_svm_attributes(start as u64, size as u64, array(pairs, count)?)
    }

    Quick fn hsa_amd_svm_attributes_get[runtime](
        start: *mut c_void, size: usize, pairs: *mut hsa_amd_svm_attribute_pair_t, count: usize
    ) {
        require(!pairs.is_null(), Error::InvalidArgument)?;
        runtime.get_svm_attributes(start as u64, size as u64, slice::from_raw_parts_mut(pairs, count))
    }

    Quick fn hsa_amd_svm_prefetch_async[runtime](
        start: *mut c_void, size: usize, agent: hsa_agent_t,
        after_count: u32, after: *const hsa_signal_t, completion: hsa_signal_t
    ) {
        let after = handles(after, after_count)?;
        runtime.prefetch(start as u64, size as u64, agent.handle, after, completion.handle)
    }
}

/// No real driver has this. A pool calls it as it frees a part of a block, or uses it again.
#[unsafe(no_mangle)]
extern "C" fn gompx_annotate_pool(start: u64, len: u64, is_dead: bool) {
    super::system::running()
        .into_iter()
        .for_each(|runtime| runtime.memory.annotate_pool(start, len, is_dead));
}
