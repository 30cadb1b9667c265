//! A queue on one of the driver's streams.
//!
//! libgomp's callbacks only free memory, so they need not be punctual. A host function in the
//! stream would stall it, and could not call the driver. Instead each callback gets a mark, and
//! runs on whichever thread next finds that the stream has passed it.

use std::collections::VecDeque;

use super::Callback;
use crate::base::error::Result;
use crate::base::sync::{Mutex, lock};
use crate::driver::Gpu;
use crate::driver::stream::{Mark, Stream};

pub struct Native<G: Gpu> {
    stream: Box<dyn Stream<G::Kernel>>,
    /// Oldest first. The lock is held while they run, which keeps them in order.
    callbacks: Mutex<VecDeque<(Mark, Callback)>>,
}

impl<G: Gpu> Native<G> {
    pub fn new(stream: Box<dyn Stream<G::Kernel>>) -> Self {
        Self { stream, callbacks: Mutex::default() }
    }

    /// The stream, for as long as the thread has entered the device.
    pub fn stream<'a>(&'a self, _: &'a G::Entered<'_>) -> &'a dyn Stream<G::Kernel> {
        &*self.stream
    }

    /// This and the next ask nothing of the driver.
    pub fn handle(&self) -> *mut std::ffi::c_void {
        self.stream.handle()
    }

    pub fn stages_pageable_memory(&self) -> bool {
        self.stream.stages_pageable_memory()
    }

    pub fn defer(&self, gpu: &G::Entered<'_>, callback: Callback) -> Result<()> {
        self.run_due_callbacks(gpu);
        let mut callbacks = lock(&self.callbacks);
        match self.stream.mark() {
            Ok(mark) => callbacks.push_back((mark, callback)),
            Err(_) => {
                // What the callback owns may still be in use if the wait fails.
                let callback = std::mem::ManuallyDrop::new(callback);
                self.stream.synchronize()?;
                self.run(callbacks.drain(..));
                std::mem::ManuallyDrop::into_inner(callback)();
            }
        }
        Ok(())
    }

    /// A stream that has failed passes no mark, and says why at the next wait.
    pub fn run_due_callbacks(&self, _: &G::Entered<'_>) {
        let mut callbacks = lock(&self.callbacks);
        let due = callbacks.partition_point(|&(mark, _)| self.stream.has_passed(mark).unwrap_or(false));
        self.run(callbacks.drain(..due));
    }

    pub fn has_callbacks(&self) -> bool {
        !lock(&self.callbacks).is_empty()
    }

    pub fn follow(&self, _: &G::Entered<'_>, earlier: &Self) -> Result<()> {
        let mark = earlier.stream.mark()?;
        let followed = self.stream.follow(mark);
        earlier.stream.release(mark);
        followed
    }

    fn run(&self, due: impl Iterator<Item = (Mark, Callback)>) {
        for (mark, callback) in due {
            self.stream.release(mark);
            callback();
        }
    }
}
