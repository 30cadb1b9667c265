//! One open device: its memory, images and launches.

mod icvs;
mod images;
mod indirect;
mod memory;
mod openacc;
mod reverse;
mod run;
mod transfer;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use self::icvs::Icvs;
use self::images::Images;
pub use self::images::{KernelHandle, Table};
pub use self::reverse::RunOnHost;
pub use self::run::Target;
pub use self::transfer::Transfer;
use crate::driver::Gpu;
use crate::error::Result;
use crate::events::{DeviceId, Journal};
use crate::pipeline::Pipeline;
use crate::pool::{Pool, Spans};
use crate::queue::Queue;
use crate::ring::Ring;
use crate::sync::{Mutex, lock};

/// As the drivers' own allocators promise.
const ALIGNMENT: u64 = 256;

/// Locks are taken in the order of the fields, and after those of an image or a queue.
pub struct Device<G: Gpu> {
    gpu: G,
    /// How messages name the device.
    pub label: String,
    /// Any host address is also a device address.
    zero_copy: Arc<AtomicBool>,
    images: Mutex<Images<G>>,
    queues: Mutex<Vec<Arc<Queue<G>>>>,
    icvs: Icvs,
    /// The `declare target` variables of all images.
    variables: Mutex<Spans>,
    pool: Mutex<Pool>,
    /// Made at its first use, and `None` if there was no pinned memory for it.
    ring: OnceLock<Option<Mutex<Ring>>>,
    pipeline: Pipeline,
    pub journal: Journal,
    /// A queue uses a stream of the program's, which need not wait for the copies that we leave queued.
    has_foreign_stream: AtomicBool,
    /// A kernel has failed or called `exit`, so no more device code may run.
    stopped: AtomicBool,
    /// libgomp has finished with the device, and nobody waits for its `nowait` kernels any more.
    abandoned: AtomicBool,
}

impl<G: Gpu> Device<G> {
    pub fn new(
        gpu: G,
        id: DeviceId,
        label: String,
        zero_copy: Arc<AtomicBool>,
        pool_limit: u64,
        pipeline: Pipeline,
    ) -> Self {
        Self {
            gpu,
            label,
            zero_copy,
            images: Mutex::new(Images::new()),
            queues: Mutex::default(),
            icvs: Icvs::new(),
            variables: Mutex::default(),
            pool: Mutex::new(Pool::new(pool_limit, ALIGNMENT)),
            ring: OnceLock::new(),
            pipeline,
            journal: Journal::new(id),
            has_foreign_stream: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
        }
    }

    /// Runs the images' destructors and gives everything back. A device that is dead, or that
    /// another thread still uses, is left to the driver: the process is ending then.
    pub fn close(self: Arc<Self>) -> Result<()> {
        if !self.is_alive() || Arc::strong_count(&self) > 1 {
            std::mem::forget(self);
            return Ok(());
        }
        self.entered(|gpu| {
            self.unload_all()?;
            std::mem::take(&mut *lock(&self.pool)).destroy(gpu)?;
            self.pipeline.close(gpu)?;
            self.ring()
                .map_or(Ok(()), |ring| gpu.finish_copies().and_then(|()| gpu.free_pinned(lock(ring).start)))
        })?;
        Arc::into_inner(self).map_or(Ok(()), |device| device.gpu.close())
    }

    #[inline]
    pub fn entered<T>(&self, work: impl FnOnce(&G) -> Result<T>) -> Result<T> {
        let _entered = self.gpu.enter()?;
        work(&self.gpu)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Whether the handles still work. If not, the cause has been reported, or is no fault.
    pub fn is_alive(&self) -> bool {
        !self.is_stopped() && !self.gpu.was_reset()
    }

    /// Tries `attempt` again if it ran out of memory and the pool had some to give back.
    pub fn making_room<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.is_out_of_memory() && lock(&self.pool).trim(&self.gpu)? => attempt(),
            result => result,
        }
    }

    fn is_zero_copy(&self) -> bool {
        self.zero_copy.load(Ordering::Relaxed)
    }

    fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }

    fn ring(&self) -> Option<&Mutex<Ring>> {
        self.ring.get()?.as_ref()
    }
}
