//! A queue on one of the driver's streams.
//!
//! libgomp's callbacks only free memory, so they need not be punctual. A host function in the
//! stream would stall it, and could not call the driver. Instead each callback gets a mark, and
//! runs on whichever thread next finds that the stream has passed it.

use std::collections::VecDeque;

use super::{Callback, Mark, Stream};
use crate::error::Result;
use crate::sync::{Mutex, lock};

pub struct Native<Kernel> {
    pub stream: Box<dyn Stream<Kernel>>,
    /// Oldest first. The lock is held while they run, which keeps them in order.
    callbacks: Mutex<VecDeque<(Mark, Callback)>>,
}

impl<Kernel> Native<Kernel> {
    pub fn new(stream: Box<dyn Stream<Kernel>>) -> Self {
        Self { stream, callbacks: Mutex::default() }
    }

    pub fn defer(&self, callback: Callback) -> Result<()> {
        self.run_due_callbacks();
        let mut callbacks = lock(&self.callbacks);
        match self.stream.mark() {
            Ok(mark) => callbacks.push_back((mark, callback)),
            Err(_) => {
                self.stream.synchronize()?;
                self.run(callbacks.drain(..));
                callback();
            }
        }
        Ok(())
    }

    /// A stream that has failed passes no mark, and says why at the next wait.
    pub fn run_due_callbacks(&self) {
        let mut callbacks = lock(&self.callbacks);
        let due = callbacks.partition_point(|&(mark, _)| self.stream.has_passed(mark).unwrap_or(false));
        self.run(callbacks.drain(..due));
    }

    pub fn has_callbacks(&self) -> bool {
        !lock(&self.callbacks).is_empty()
    }

    pub fn follow(&self, earlier: &Self) -> Result<()> {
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
