//! An AQL queue that runs one kernel at a time, with all that a dispatch needs made once.

use std::sync::atomic::{AtomicU32, Ordering};
use std::{mem, ptr};

use gompx_capi::gomp::gomp_gcn_kernargs;
use gompx_common::driver::Ending;
use gompx_common::error::Result;
use gompx_common::{call, log};

use crate::agent::Agent;
use crate::console::Console;
use crate::faults::{self, Watch};
use crate::hsa::*;
use crate::kernel::{Dispatch, LANES};
use crate::memory::Buffer;
use crate::signal::Signal;

/// A kernel dispatch in three dimensions that sees, and is seen by, the whole system.
const HEADER_AND_SETUP: u32 = HSA_PACKET_TYPE_KERNEL_DISPATCH << HSA_PACKET_HEADER_TYPE
    | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
    | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE
    | 3 << (16 + HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS);

pub struct Queue {
    hsa: &'static Hsa,
    agent: hsa_agent_t,
    ring: *mut hsa_queue_t,
    done: Signal,
    arguments: Buffer,
    console: Console,
    /// A millisecond in the runtime's ticks: how often the console is drained.
    poll_ticks: u64,
}

// SAFETY: an HSA queue belongs to no thread.
unsafe impl Send for Queue {}

impl Queue {
    pub fn new(hsa: &'static Hsa, agent: &Agent) -> Result<Self> {
        let (arguments, console) = (
            Buffer::on_host(hsa, std::slice::from_ref(agent), size_of::<gomp_gcn_kernargs>())?,
            Console::new(hsa, agent)?,
        );
        let poll_ticks =
            get_info!(hsa, hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY))?.number() / 1000;
        let size =
            get_info!(hsa, hsa_agent_get_info(agent.handle, HSA_AGENT_INFO_QUEUE_MIN_SIZE))?.number() as u32;
        faults::catch_memory_faults(hsa);
        let (done, mut ring) = (Signal::new(hsa)?, ptr::null_mut());
        let (agent, any_size) = (agent.handle, u32::MAX);
        // SAFETY: the pointers are to locals, and the callback gets the data that it expects.
        unsafe {
            let data = ptr::without_provenance_mut(agent.handle as usize);
            call!(
                hsa,
                hsa_queue_create(
                    agent,
                    size,
                    HSA_QUEUE_TYPE_MULTI,
                    Some(faults::on_queue_error),
                    data,
                    any_size,
                    any_size,
                    &mut ring
                )
            )?;
            Ok(Self { hsa, agent, ring, done, arguments, console, poll_ticks })
        }
    }

    pub fn run(&mut self, dispatch: &Dispatch) -> Result<Ending> {
        let watch = Watch::new(self.agent);
        self.console.reset();
        self.submit(dispatch);
        let outcome = self.wait(&watch);
        self.console.drain(true);
        // `abort` ends in a trap, which says less than the exit word does.
        match self.console.ending()? {
            Ending::Returned => outcome.map(|()| Ending::Returned),
            exited => Ok(exited),
        }
    }

    fn submit(&mut self, dispatch: &Dispatch) {
        let threads = dispatch.geometry.threads;
        let packet = hsa_kernel_dispatch_packet_t {
            grid_size_x: dispatch.geometry.teams,
            grid_size_y: LANES,
            grid_size_z: threads,
            workgroup_size_x: 1,
            workgroup_size_y: LANES as u16,
            workgroup_size_z: threads as u16,
            private_segment_size: dispatch.private_bytes,
            group_segment_size: dispatch.lds_bytes,
            kernel_object: dispatch.object,
            kernarg_address: self.arguments.start.as_ptr(),
            completion_signal: self.done.arm(),
            ..Default::default()
        };
        let arguments = gomp_gcn_kernargs { output: self.console.address().0, ..dispatch.arguments };
        // SAFETY: the last kernel has ended, so the arguments are free and the ring has room. The
        // GPU may read a packet as soon as its first word is valid, so that word is written last.
        unsafe {
            self.arguments.start.as_ptr().cast::<gomp_gcn_kernargs>().write(arguments);
            let index = (self.hsa.hsa_queue_add_write_index_relaxed)(self.ring, 1);
            let hsa_queue_t { base_address, size, doorbell_signal, .. } = *self.ring;
            let slot = base_address
                .cast::<hsa_kernel_dispatch_packet_t>()
                .add((index % u64::from(size)) as usize)
                .cast::<u32>();
            slot.add(1)
                .copy_from((&raw const packet).cast::<u32>().add(1), mem::size_of_val(&packet) / 4 - 1);
            AtomicU32::from_ptr(slot).store(HEADER_AND_SETUP, Ordering::Release);
            (self.hsa.hsa_signal_store_screlease)(doorbell_signal, index as i64);
        }
    }

    fn wait(&self, watch: &Watch) -> Result<()> {
        while !self.done.wait(self.poll_ticks) {
            self.console.drain(false);
            watch.check(self.hsa)?;
        }
        watch.check(self.hsa)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is ours, and idle.
        log::ignore_failure(unsafe { call!(self.hsa, hsa_queue_destroy(self.ring)) });
    }
}
