//! A device's life, images, launches and queues.
//!
//! A [`DeviceList`] has a [`Slot`] for each device that libgomp is shown. Each time that libgomp opens
//! one, the slot gets a new [`Device`]. `docs/internals/architecture.md` gives the order of the locks.

mod advice;
mod host_memory;
mod icvs;
mod images;
mod indirect;
mod lifecycle;
mod list;
mod memory;
mod openacc;
mod queue;
mod reverse;
mod run;
mod slot;
mod transfer;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

pub use self::host_memory::HostMemory;
use self::icvs::Icvs;
use self::images::LoadedImage;
pub use self::images::{KernelHandle, Table};
pub use self::lifecycle::{Call, State};
pub use self::list::{DeviceList, Hardware};
pub use self::queue::Queue;
pub use self::reverse::RunOnHost;
pub use self::run::Target;
pub use self::slot::Slot;
pub use self::transfer::Transfer;
use crate::base::address::{DeviceAddr, Span};
use crate::base::error::{Error, Result};
use crate::base::spans::Spans;
use crate::base::sync::{Mutex, lock};
use crate::driver::{Allocator, Copier, Gpu};
use crate::events::Journal;
use crate::memory::pipeline::Pipeline;
use crate::memory::pool::{Pool, Quarantine};
use crate::memory::reuse::DeviceMemory;
use crate::memory::ring::Ring;
use crate::memory::tables::Tables;

/// As the drivers' own allocators promise.
const ALIGNMENT: u64 = 256;

/// A device from one opening to the closing that follows.
pub struct Device<G: Gpu> {
    pub gpu: G,
    pub slot: &'static Slot<G>,
    images: Mutex<Vec<LoadedImage<G>>>,
    queues: Mutex<Vec<Arc<Queue<G>>>>,
    /// The host's ranges that queued downloads have yet to write.
    downloads: Mutex<Vec<Span>>,
    icvs: Arc<Icvs>,
    /// The `declare target` variables of all images.
    variables: Mutex<Spans>,
    memory: Mutex<DeviceMemory>,
    /// This and the next are made at their first use, and are `None` if there was no pinned memory.
    ring: OnceLock<Option<Mutex<Ring>>>,
    tables: OnceLock<Option<Tables>>,
    pipeline: Pipeline,
    journal: Journal,
    /// A queue uses a stream of the program's, which need not wait for the copies that we leave queued.
    has_foreign_stream: AtomicBool,
}

impl<G: Gpu> Device<G> {
    pub fn new(gpu: G, slot: &'static Slot<G>, pool_limit: u64) -> Self {
        Self {
            gpu,
            slot,
            images: Mutex::default(),
            queues: Mutex::default(),
            downloads: Mutex::default(),
            icvs: Arc::default(),
            variables: Mutex::default(),
            memory: Mutex::new(DeviceMemory::new(
                Pool::new(pool_limit, ALIGNMENT).with(Quarantine::from_settings(slot.vendor)),
            )),
            ring: OnceLock::new(),
            tables: OnceLock::new(),
            pipeline: Pipeline::new(slot.info.coherent || slot.info.integrated),
            journal: Journal::new(slot.id),
            has_foreign_stream: AtomicBool::new(false),
        }
    }

    pub fn stop(&self) {
        self.slot.life.stop(self);
    }

    pub fn is_stopped(&self) -> bool {
        self.slot.life.state_of(self) == State::Stopped
    }

    /// libgomp has finished with it, and nobody waits for its kernels any more.
    fn is_closed(&self) -> bool {
        self.slot.life.state_of(self) == State::Closed
    }

    /// Whether the handles still work. If not, the cause has been reported, or is no fault.
    fn is_alive(&self) -> bool {
        !self.is_stopped() && !self.gpu.was_reset()
    }

    /// Runs the images' destructors and gives everything back. False if that cannot be done.
    fn take_apart(&self) -> Result<bool> {
        if self.gpu.was_reset() || !lock(&self.queues).is_empty() {
            return Ok(false);
        }
        let gpu = self.gpu.enter()?;
        self.unload_all(&gpu)?;
        std::mem::take(&mut *lock(&self.memory)).pool.destroy(&gpu)?;
        if self.ring().is_some() {
            gpu.finish_copies()?;
        }
        let ring = self.ring().map(|ring| lock(ring).start);
        let pinned = [self.pipeline.pinned(), ring, self.tables().map(|tables| tables.start)];
        // SAFETY: no call is in progress, and no copy or kernel is left.
        pinned.into_iter().flatten().try_for_each(|start| unsafe { gpu.free_pinned(start) })?;
        Ok(true)
    }

    /// After a reset, a device that libgomp can use in this one's place, with the same images.
    fn successor(&self, open: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let lost = if lock(&self.memory).pool.has_live_blocks() {
            "mapped or allocated data"
        } else if !lock(&self.variables).is_empty() {
            "'declare target' variables"
        } else if !lock(&self.queues).is_empty() {
            "OpenACC queues"
        } else if self.may_call_the_host() {
            "table for reverse offload"
        } else {
            self.icvs.detach_all();
            let successor = Self { icvs: self.icvs.clone(), ..open()? };
            return self.load_again_on(&successor).map(|()| successor);
        };
        let label = &self.slot.label;
        Err(Error::Reset
            .noting(format!("The program's {lost} on {label} went with it, so it cannot go on."))
            .conclusive())
    }

    /// Waits for the kernels that `nowait` regions and queues have been given, unless one may be waiting for this thread.
    fn finish_kernels(&self) -> Result<()> {
        if self.may_call_the_host() {
            return Ok(());
        }
        self.finish_deferred_regions();
        self.gpu.enter()?.wait_until_idle()
    }

    /// Tries `attempt` again if it ran out of memory and the pool had some to give back.
    #[inline]
    fn making_room<T>(&self, gpu: &G::Entered<'_>, attempt: impl Fn() -> Result<T>) -> Result<T> {
        // A loop, so that the attempt is inlined.
        let mut may_retry = true;
        loop {
            match attempt() {
                Err(error) if may_retry && error.is_out_of_memory() && lock(&self.memory).trim(gpu)? => {
                    may_retry = false
                }
                result => return result,
            }
        }
    }

    fn ring(&self) -> Option<&Mutex<Ring>> {
        self.ring.get()?.as_ref()
    }

    fn tables(&self) -> Option<&Tables> {
        self.tables.get()?.as_ref()
    }

    /// The tables, if `vars` is in one.
    #[inline]
    fn lender_of(&self, vars: DeviceAddr) -> Option<&Tables> {
        self.tables().filter(|tables| tables.holds(vars))
    }
}
