//! OpenACC's launches, and the list of a device's queues.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Device, KernelHandle};
use crate::address::DeviceAddr;
use crate::driver::{Ending, Gpu};
use crate::error::Result;
use crate::launch::{Dimensions, Shape};
use crate::queue::Queue;
use crate::sync::lock;

impl<G: Gpu> Device<G> {
    /// Such kernels keep nothing in the image's globals, so they may overlap.
    pub fn run_gangs(
        &self,
        kernel: &KernelHandle<G>,
        dimensions: Dimensions,
        vars: DeviceAddr,
    ) -> Result<Ending> {
        let (named, shape) = (&kernel.named, Shape::OpenAcc(dimensions));
        self.entered(|_| self.time_region(named, shape, || self.launch_plainly(named, shape, vars)))
    }

    /// Idle memory counts, since it gives way to the program's.
    pub fn free_bytes(&self) -> Result<Option<u64>> {
        Ok(self.entered(|gpu| gpu.free_bytes())?.map(|free| free + lock(&self.pool).idle_bytes()))
    }

    pub fn add_queue(self: &Arc<Self>) -> Result<Arc<Queue<G>>> {
        let mut queues = lock(&self.queues);
        // libgomp destroys queues only all at once, so no number is given twice.
        let queue = Arc::new(Queue::new(self.clone(), queues.len() as u32 + 1)?);
        queues.push(queue.clone());
        Ok(queue)
    }

    pub fn remove_queue(&self, queue: Arc<Queue<G>>) -> Result<()> {
        let _entered = self.gpu.enter()?;
        lock(&self.queues).retain(|other| !Arc::ptr_eq(other, &queue));
        drop(queue);
        Ok(())
    }

    pub fn note_foreign_stream(&self) -> Result<()> {
        self.has_foreign_stream.store(true, Ordering::Relaxed);
        self.entered(Gpu::finish_copies)
    }

    /// Returns whether there are any.
    pub(super) fn drain_queues(&self) -> Result<bool> {
        let queues = lock(&self.queues).clone();
        queues.iter().try_for_each(|queue| queue.drain())?;
        Ok(!queues.is_empty())
    }
}
