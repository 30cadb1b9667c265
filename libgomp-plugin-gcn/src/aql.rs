//! A hardware queue of AQL packets.

use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{ptr, thread};

use gompx_common::base::error::Result;
use gompx_common::base::log;
use gompx_common::base::sync::lock;
use gompx_common::call;

use crate::hsa::*;

/// A packet that sees, and is seen by, the whole system.
const FENCES: u32 = HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
    | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
const DISPATCH_IN_THREE_DIMENSIONS: u32 = HSA_PACKET_TYPE_KERNEL_DISPATCH << HSA_PACKET_HEADER_TYPE
    | 3 << (16 + HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS);
const BARRIER: u32 = HSA_PACKET_TYPE_BARRIER_AND << HSA_PACKET_HEADER_TYPE | 1 << HSA_PACKET_HEADER_BARRIER;

type Packet = [u32; 16];

pub struct AqlQueue {
    hsa: &'static Hsa,
    pub handle: *mut hsa_queue_t,
}

// SAFETY: an HSA queue belongs to no thread.
unsafe impl Send for AqlQueue {}

impl AqlQueue {
    /// Without `on_error`, the runtime aborts on one.
    pub fn new(hsa: &'static Hsa, agent: hsa_agent_t, on_error: QueueCallback) -> Result<Self> {
        let size = get_info!(hsa, hsa_agent_get_info(agent, HSA_AGENT_INFO_QUEUE_MIN_SIZE))?.number() as u32;
        let (mut handle, no_data, any_size) = (ptr::null_mut(), ptr::null_mut::<c_void>(), u32::MAX);
        // ROCr adds the queue to a list of the agent's without a lock.
        static CREATING: Mutex<()> = Mutex::new(());
        let _alone = lock(&CREATING);
        // SAFETY: the pointer is to a local, and the callback takes no data.
        unsafe {
            call!(
                hsa,
                hsa_queue_create(
                    agent,
                    size,
                    HSA_QUEUE_TYPE_MULTI,
                    on_error,
                    no_data,
                    any_size,
                    any_size,
                    &mut handle
                )
            )
        }?;
        Ok(Self { hsa, handle })
    }

    /// # Safety
    /// What the packet names stays valid until the kernel has ended.
    pub unsafe fn dispatch(&self, packet: hsa_kernel_dispatch_packet_t) {
        // SAFETY: the packet has no padding, and the rest is by the caller.
        unsafe {
            self.submit(
                DISPATCH_IN_THREE_DIMENSIONS,
                std::mem::transmute::<hsa_kernel_dispatch_packet_t, Packet>(packet),
            )
        }
    }

    /// Later packets wait for the earlier ones and for `after`, and then `done` is lowered. Either may be null.
    ///
    /// # Safety
    /// The signals outlive the packet.
    pub unsafe fn barrier(&self, after: hsa_signal_t, done: hsa_signal_t) {
        let mut packet = hsa_barrier_and_packet_t { completion_signal: done, ..Default::default() };
        packet.dep_signal[0] = after;
        // SAFETY: as above.
        unsafe { self.submit(BARRIER, std::mem::transmute::<hsa_barrier_and_packet_t, Packet>(packet)) }
    }

    /// # Safety
    /// The packet is valid with that header.
    unsafe fn submit(&self, header: u32, packet: Packet) {
        // SAFETY: the slot is ours once it is reserved and has been read. The GPU may read a packet
        // as soon as its first word is valid, so that word is written last.
        unsafe {
            let index = (self.hsa.hsa_queue_add_write_index_relaxed)(self.handle, 1);
            let hsa_queue_t { base_address, size, doorbell_signal, .. } = *self.handle;
            while index - (self.hsa.hsa_queue_load_read_index_scacquire)(self.handle) >= u64::from(size) {
                thread::yield_now();
            }
            let slot = base_address.cast::<Packet>().add((index % u64::from(size)) as usize).cast::<u32>();
            slot.add(1).copy_from(packet[1..].as_ptr(), packet.len() - 1);
            AtomicU32::from_ptr(slot).store(header | FENCES, Ordering::Release);
            (self.hsa.hsa_signal_store_screlease)(doorbell_signal, index as i64);
        }
    }
}

impl Drop for AqlQueue {
    fn drop(&mut self) {
        // SAFETY: the queue is ours, and idle.
        log::ignore_failure(unsafe { call!(self.hsa, hsa_queue_destroy(self.handle)) });
    }
}
