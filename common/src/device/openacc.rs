//! OpenACC's launches, and the list of a device's queues.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Device, KernelHandle, Queue};
use crate::abi::launch::{Dimensions, Shape};
use crate::base::address::DeviceAddr;
use crate::base::error::Result;
use crate::base::sync::lock;
use crate::driver::{Completion, Copier, Gpu, Interfaces};
use crate::events::Timeline;

impl<G: Gpu> Device<G> {
    /// Such kernels keep nothing in the image's globals, so they may overlap.
    ///
    /// # Safety
    /// `vars` is the kernel's table.
    pub unsafe fn run_gangs(
        &self,
        gpu: &G::Entered<'_>,
        timeline: Timeline,
        kernel: &KernelHandle<G>,
        dimensions: Dimensions,
        vars: DeviceAddr,
    ) -> Result<Completion> {
        let (named, shape) = (&kernel.named, Shape::OpenAcc(dimensions));
        // SAFETY: by the caller.
        self.time_region(gpu, timeline, named, shape, || unsafe {
            self.launch_plainly(gpu, named, shape, vars)
        })
    }

    /// Idle memory counts, since it gives way to the program's.
    pub fn free_bytes(&self) -> Result<Option<u64>> {
        Ok(self.gpu.enter()?.free_bytes()?.map(|free| free + lock(&self.memory).idle_bytes()))
    }

    pub fn add_queue(self: &Arc<Self>) -> Result<Arc<Queue<G>>> {
        let mut queues = lock(&self.queues);
        // libgomp destroys queues only all at once, so no number is given twice.
        let queue = Arc::new(Queue::new(self.clone(), queues.len() as u32 + 1)?);
        queues.push(queue.clone());
        Ok(queue)
    }

    pub(super) fn remove_queue(&self, queue: Arc<Queue<G>>) -> Result<()> {
        let _entered = self.gpu.enter()?;
        lock(&self.queues).retain(|other| !Arc::ptr_eq(other, &queue));
        drop(queue);
        Ok(())
    }

    pub(super) fn note_foreign_stream(&self) -> Result<()> {
        self.has_foreign_stream.store(true, Ordering::Relaxed);
        self.gpu.enter()?.finish_copies()
    }

    /// Waits until the queues' callbacks have run. Returns whether there are any queues.
    pub(super) fn drain_queues(&self) -> Result<bool> {
        let queues = lock(&self.queues).clone();
        queues.iter().try_for_each(|queue| queue.drain())?;
        Ok(!queues.is_empty())
    }
}
