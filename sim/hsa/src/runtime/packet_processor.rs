//! The device's end of a queue.
//!
//! Packets start in order, as late as possible, and without a barrier bit overlap at random.

use std::mem::transmute;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use gompx_capi::hsa::*;
use gompx_sim_core::Rng;
use gompx_sim_core::engine::{Job, Step};
use gompx_sim_core::process::lock;

use super::failure::Failure;
use super::{Error, Queue, Runtime, Signal};
use crate::gpu::{Dispatch, Launch};

/// How many kernels of one queue may be in flight.
const MAX_OVERLAP: usize = 8;
const KERNARG_ALIGNMENT: u64 = 16;

pub struct PacketProcessor {
    runtime: &'static Runtime,
    queue: Arc<Queue>,
    /// The first packet that has not started.
    next: u64,
    /// In the order of their packets.
    active: Vec<Active>,
}

struct Active {
    index: u64,
    work: Work,
    completion: Option<Arc<Signal>>,
}

enum Work {
    Kernel { name: String, launch: Box<Launch> },
    Barrier { dependencies: Vec<Arc<Signal>>, needs_all: bool },
}

impl Job for PacketProcessor {
    fn advance(&mut self, rng: &mut Rng) -> Step {
        let outcome = self.work(rng);
        let mut schedule = lock(&self.queue.schedule);
        match outcome {
            _ if schedule.destroyed => {}
            Ok(step) if !self.active.is_empty() || self.next < schedule.announced => return step,
            Ok(_) => {}
            Err(failure) => {
                schedule.failed = true;
                let unfinished = self.queue.read_index().load(Ordering::Relaxed)..schedule.announced;
                let signals =
                    unfinished.map(|index| self.runtime.signals.get(self.queue.completion_signal(index)));
                self.runtime.raise(&self.queue, failure, signals.flatten().collect());
            }
        }
        schedule.job = None;
        Step::Done
    }
}

impl PacketProcessor {
    pub fn new(runtime: &'static Runtime, queue: Arc<Queue>) -> Self {
        Self { runtime, next: queue.read_index().load(Ordering::Relaxed), queue, active: Vec::new() }
    }

    fn work(&mut self, rng: &mut Rng) -> Result<Step, Failure> {
        if self.may_start() && (self.active.is_empty() || rng.bool()) {
            self.start()?;
            return Ok(Step::Running);
        }
        if self.active.is_empty() {
            return Ok(Step::Stalled);
        }
        let chosen = rng.usize(..self.active.len());
        let step = match &mut self.active[chosen].work {
            Work::Kernel { name, launch } => {
                launch.advance(rng).map_err(|error| Failure::of_kernel(name, error))?
            }
            Work::Barrier { dependencies, needs_all } => {
                let met = dependencies.iter().filter(|signal| self.runtime.demand(signal) == 0).count();
                let needed = if *needs_all { dependencies.len() } else { 1 };
                if met >= needed { Step::Done } else { Step::Stalled }
            }
        };
        if step != Step::Done {
            return Ok(step);
        }
        self.finish(chosen);
        Ok(Step::Running)
    }

    fn may_start(&self) -> bool {
        let schedule = lock(&self.queue.schedule);
        let header = self.queue.packet(self.next)[0].load(Ordering::Acquire);
        let is_written = self.next < schedule.announced && header & 0xff != HSA_PACKET_TYPE_INVALID;
        let waits_for_all = header >> HSA_PACKET_HEADER_BARRIER & 1 == 1;
        let has_room = match self.active.last() {
            None => true,
            Some(Active { work: Work::Barrier { .. }, .. }) => false,
            Some(_) => !waits_for_all && self.active.len() < MAX_OVERLAP,
        };
        is_written && has_room && !schedule.destroyed
    }

    fn start(&mut self) -> Result<(), Failure> {
        let words = self.queue.packet(self.next).each_ref().map(|word| word.load(Ordering::Acquire));
        let scope = |position: u32| words[0] >> position & 3;
        if scope(HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE).max(scope(HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE))
            > HSA_FENCE_SCOPE_SYSTEM
        {
            return Err(self.reject(Error::InvalidPacket, "has an unknown fence scope"));
        }
        let completion = self.signal(self.queue.completion_signal(self.next))?;
        let work = match words[0] & 0xff {
            HSA_PACKET_TYPE_KERNEL_DISPATCH => {
                // SAFETY: packets have this size, and consist of integers and raw pointers.
                self.kernel(unsafe { transmute::<[u32; 16], hsa_kernel_dispatch_packet_t>(words) })?
            }
            kind @ (HSA_PACKET_TYPE_BARRIER_AND | HSA_PACKET_TYPE_BARRIER_OR) => {
                // SAFETY: as above; the two barrier packets have one layout.
                let packet = unsafe { transmute::<[u32; 16], hsa_barrier_and_packet_t>(words) };
                let signals =
                    packet.dep_signal.iter().filter_map(|signal| self.signal(signal.handle).transpose());
                Work::Barrier {
                    dependencies: signals.collect::<Result<_, _>>()?,
                    needs_all: kind == HSA_PACKET_TYPE_BARRIER_AND,
                }
            }
            kind => {
                return Err(
                    self.reject(Error::InvalidPacket, &format!("has type {kind}, which a GPU does not take"))
                );
            }
        };
        self.active.push(Active { index: self.next, work, completion });
        self.next += 1;
        Ok(())
    }

    fn kernel(&self, packet: hsa_kernel_dispatch_packet_t) -> Result<Work, Failure> {
        let gpu = self.queue.gpu;
        let grid_size = [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z];
        let team_size =
            [packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z].map(u32::from);
        let dimensions = usize::from(packet.setup);
        if !(1..=3).contains(&dimensions)
            || (dimensions..3).any(|axis| grid_size[axis] != 1 || team_size[axis] != 1)
        {
            return Err(self
                .reject(Error::IncompatibleArguments, "has sizes that do not fit its number of dimensions"));
        }
        let kernarg_address = packet.kernarg_address as u64;
        if !kernarg_address.is_multiple_of(KERNARG_ALIGNMENT) {
            return Err(self.reject(Error::InvalidPacket, "has misaligned kernel arguments"));
        }
        let images = self.runtime.images_on(gpu);
        let Some((name, descriptor)) = images.iter().find_map(|image| image.kernel_at(packet.kernel_object))
        else {
            return Err(
                self.reject(Error::InvalidCodeObject, "names no kernel of a frozen executable on this GPU")
            );
        };
        let launch = Launch::new(Dispatch {
            gpu,
            name: name.into(),
            descriptor,
            entry: descriptor.entry(packet.kernel_object),
            code: images.iter().flat_map(|image| image.code.iter().cloned()).collect(),
            grid_size,
            team_size,
            group_bytes: packet.group_segment_size,
            private_bytes: packet.private_segment_size,
            kernarg_address,
            packet_address: self.queue.packet_address(self.next),
            queue_address: self.queue.address(),
            id: self.next,
        });
        let launch = Box::new(launch.map_err(|error| Failure::of_kernel(name, error))?);
        Ok(Work::Kernel { name: name.into(), launch })
    }

    /// A slot is released only when its kernel ends, because kernels read their own packets.
    fn finish(&mut self, position: usize) {
        let completion = self.active.remove(position).completion;
        let oldest = self.active.first().map_or(self.next, |active| active.index);
        let read_index = self.queue.read_index();
        (read_index.load(Ordering::Relaxed)..oldest).for_each(|index| self.queue.invalidate(index));
        read_index.store(oldest, Ordering::Release);
        completion.inspect(|signal| signal.decrement());
    }

    fn signal(&self, handle: u64) -> Result<Option<Arc<Signal>>, Failure> {
        let signal = (handle != 0).then(|| self.runtime.signals.get(handle)).transpose();
        signal.map_err(|error| self.reject(error, "names a signal that does not exist"))
    }

    fn reject(&self, error: Error, problem: &str) -> Failure {
        Failure::reported(error, format_args!("packet {} of a queue {problem}", self.next))
    }
}
