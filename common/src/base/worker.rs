//! A thread that runs jobs in order, and starts with the first.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};

use crate::base::error::Result;
use crate::base::log;
use crate::base::sync::{Condvar, Mutex, MutexGuard, Thread, lock};

/// A host that runs this far ahead has to wait, which bounds the memory of what it has queued.
const DEPTH: u64 = 1024;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Worker(Arc<Shared>);

/// The end of the jobs that a worker had been given at one time.
pub struct Ticket {
    shared: Arc<Shared>,
    jobs: u64,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    has_progressed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    submitted: u64,
    finished: u64,
    thread: Option<Thread>,
    is_dismissed: bool,
}

impl Worker {
    pub fn push(&self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut state = self.0.wait_until(|state| state.submitted - state.finished < DEPTH);
        if state.thread.is_none() {
            let shared = self.0.clone();
            state.thread = Some(Thread::spawn(c"gompx-queue", move || shared.serve())?);
        }
        state.waiting.push_back(Box::new(job));
        state.submitted += 1;
        self.0.has_work.notify_one();
        Ok(())
    }

    pub fn ticket(&self) -> Ticket {
        Ticket { shared: self.0.clone(), jobs: lock(&self.0.state).submitted }
    }

    pub fn is_idle(&self) -> bool {
        let state = lock(&self.0.state);
        state.finished == state.submitted
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.is_dismissed = true;
        self.0.has_work.notify_one();
        let thread = state.thread.take();
        drop(state);
        // A job may hold the last reference to its own worker.
        if let Some(thread) = thread.filter(|thread| !thread.is_current()) {
            thread.join();
        }
    }
}

impl Ticket {
    pub fn wait(self) {
        drop(self.shared.wait_until(|state| state.finished >= self.jobs));
    }
}

impl Shared {
    fn wait_until(&self, is_ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.has_progressed.wait_while(lock(&self.state), |state| !is_ready(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        while let Some(job) = self.next_job() {
            if catch_unwind(AssertUnwindSafe(job)).is_err() {
                // Its waiters would hang, or go on as if the work had been done.
                log::error("internal error in gompx's plugin; please report the message above");
                std::process::abort();
            }
            lock(&self.state).finished += 1;
            self.has_progressed.notify_all();
        }
    }

    fn next_job(&self) -> Option<Job> {
        let is_resting = |state: &mut State| state.waiting.is_empty() && !state.is_dismissed;
        let woken = self.has_work.wait_while(lock(&self.state), is_resting);
        woken.unwrap_or_else(PoisonError::into_inner).waiting.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn jobs_run_in_order_even_past_the_depth() {
        let (worker, (log, logged)) = (Worker::default(), channel());
        for number in 0..3 * DEPTH {
            let log = log.clone();
            worker.push(move || log.send(number).unwrap()).unwrap();
        }
        worker.ticket().wait();
        assert!(worker.is_idle() && logged.try_iter().eq(0..3 * DEPTH));
    }

    #[test]
    fn a_ticket_does_not_cover_later_jobs() {
        let (worker, (open, gate)) = (Worker::default(), channel());
        worker.push(|| {}).unwrap();
        let ticket = worker.ticket();
        worker.push(move || gate.recv().unwrap()).unwrap();
        ticket.wait();
        assert!(!worker.is_idle());
        open.send(()).unwrap();
    }
}
