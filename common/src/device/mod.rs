//! One open device: its memory, images and launches.

mod icvs;
mod images;
mod memory;
mod run;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use self::icvs::Icvs;
use self::images::Images;
pub use self::images::{KernelHandle, Table};
use crate::driver::Gpu;
use crate::error::Result;
use crate::pool::{Pool, Spans};
use crate::sync::lock;

/// As the drivers' own allocators promise.
const ALIGNMENT: u64 = 256;

/// Locks are taken in the order of the fields.
pub struct Device<G: Gpu> {
    gpu: G,
    /// How messages name the device.
    label: String,
    /// Any host address is also a device address.
    zero_copy: Arc<AtomicBool>,
    images: Mutex<Images<G>>,
    /// Held while a kernel runs: the device's libgomp keeps a launch's team count and ICVs in globals.
    running: Mutex<()>,
    icvs: Icvs,
    /// The `declare target` variables of all images.
    variables: Mutex<Spans>,
    pool: Mutex<Pool>,
    /// A kernel has failed or called `exit`, so no more device code may run.
    stopped: AtomicBool,
}

impl<G: Gpu> Device<G> {
    pub fn new(gpu: G, label: String, zero_copy: Arc<AtomicBool>, pool_limit: u64) -> Self {
        Self {
            gpu,
            label,
            zero_copy,
            images: Mutex::new(Images::new()),
            running: Mutex::default(),
            icvs: Icvs::new(),
            variables: Mutex::default(),
            pool: Mutex::new(Pool::new(pool_limit, ALIGNMENT)),
            stopped: AtomicBool::new(false),
        }
    }

    /// Runs the images' destructors and gives everything back.
    pub fn close(self) -> Result<()> {
        // Then the process is ending, and the handles are dead. The cause has been reported.
        if self.stopped.load(Ordering::Relaxed) || self.gpu.was_reset() {
            std::mem::forget(self);
            return Ok(());
        }
        {
            let _entered = self.gpu.enter()?;
            self.unload_all()?;
            std::mem::take(&mut *lock(&self.pool)).destroy(&self.gpu)?;
        }
        self.gpu.close()
    }

    fn is_zero_copy(&self) -> bool {
        self.zero_copy.load(Ordering::Relaxed)
    }

    /// Tries `attempt` again if it ran out of memory and the pool had some to give back.
    fn making_room<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.is_out_of_memory() && lock(&self.pool).trim(&self.gpu)? => attempt(),
            result => result,
        }
    }
}
