//! Deferred work: copies, kernels and callbacks run as late as their ordering allows.
//!
//! A job runs on the thread that waits for it, so a missing wait leaves it undone and a
//! single-threaded program repeats exactly under one seed. A job that nobody waits for starts
//! after [`PATIENCE`], so that a host and a kernel that poll each other both make progress.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::Rng;
use crate::process::{self, lock};

const PATIENCE: Duration = Duration::from_millis(200);
/// How soon to look again at something that the host can change without calling us.
const RETRY: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Done,
    Running,
    /// Nothing could be done, because the job waits for the host or another job.
    Stalled,
}

/// Work for a device. A job that fails records that in its context or queue, and is done.
pub trait Job: Send {
    /// Does a slice of the work, a millisecond or so. No engine lock is held meanwhile.
    fn advance(&mut self, rng: &mut Rng) -> Step;
}

impl<F: FnMut(&mut Rng) -> Step + Send> Job for F {
    fn advance(&mut self, rng: &mut Rng) -> Step {
        self(rng)
    }
}

/// Names a submitted job, also after it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

pub struct Engine {
    seed: u64,
    state: Mutex<State>,
    /// For the threads that wait: a slice has ended.
    progressed: Condvar,
    /// For the background thread: there is a job again.
    submitted: Condvar,
    waiters: AtomicUsize,
    background: Once,
}

struct State {
    rng: Rng,
    next: u64,
    pending: BTreeMap<Ticket, Pending>,
    /// The pending jobs that come after no other pending job.
    ready: BTreeSet<Ticket>,
}

struct Pending {
    /// `None` while a thread is running it.
    job: Option<(Box<dyn Job>, Rng)>,
    after: Vec<Ticket>,
    followers: Vec<Ticket>,
    /// Whether it may run now: someone has waited for it or for a follower.
    wanted: bool,
    /// When it may run unwanted.
    due: Instant,
}

impl Engine {
    pub fn new(seed: u64) -> Self {
        let state =
            State { rng: Rng::with_seed(seed), next: 0, pending: BTreeMap::new(), ready: BTreeSet::new() };
        Self {
            seed,
            state: Mutex::new(state),
            progressed: Condvar::new(),
            submitted: Condvar::new(),
            waiters: AtomicUsize::new(0),
            background: Once::new(),
        }
    }

    /// Queues `job` to run once all of `after` are done.
    pub fn submit(&'static self, after: &[Ticket], job: impl Job + 'static) -> Ticket {
        self.background.call_once(|| self.start_background_thread());
        let mut state = lock(&self.state);
        let ticket = Ticket(state.next);
        state.next += 1;
        let after = Vec::from_iter(after.iter().copied().filter(|earlier| {
            state.pending.get_mut(earlier).map(|earlier| earlier.followers.push(ticket)).is_some()
        }));
        if after.is_empty() {
            state.ready.insert(ticket);
        }
        // Seed 0 is as lazy as can be. Others let some jobs overtake, during a wait for something else.
        let wanted = self.seed != 0 && state.rng.u8(..4) == 0;
        let job = Some((Box::new(job) as Box<dyn Job>, state.rng.fork()));
        let due = Instant::now() + PATIENCE;
        state.pending.insert(ticket, Pending { job, after, followers: Vec::new(), wanted, due });
        self.submitted.notify_one();
        ticket
    }

    /// Runs what `tickets` need until they are done.
    pub fn wait(&self, tickets: &[Ticket]) {
        lock(&self.state).want(tickets);
        self.wait_until(None, || self.are_done(tickets));
    }

    /// Answers a query, and then gives the jobs one slice, so that polling gets them done.
    pub fn poll(&self, tickets: &[Ticket]) -> bool {
        let done = self.are_done(tickets);
        if !done {
            let mut state = lock(&self.state);
            state.want(tickets);
            self.run_slice(state);
        }
        done
    }

    /// Lets `tickets`, and the jobs that they come after, run during any wait from now on.
    pub fn want(&self, tickets: &[Ticket]) {
        lock(&self.state).want(tickets);
    }

    pub fn are_done(&self, tickets: &[Ticket]) -> bool {
        let state = lock(&self.state);
        !tickets.iter().any(|ticket| state.pending.contains_key(ticket))
    }

    /// Runs wanted jobs until `condition` holds (true) or `deadline` passes (false).
    pub fn wait_until(&self, deadline: Option<Instant>, mut condition: impl FnMut() -> bool) -> bool {
        self.waiters.fetch_add(1, Ordering::Relaxed);
        while !condition() {
            let step = self.run_slice(lock(&self.state));
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
            if step == Step::Stalled && !condition() {
                drop(self.progressed.wait_timeout(lock(&self.state), RETRY));
            }
        }
        self.waiters.fetch_sub(1, Ordering::Relaxed);
        deadline.is_none() || condition()
    }

    fn run_slice(&self, mut state: MutexGuard<State>) -> Step {
        let now = Instant::now();
        let Some(ticket) = state.choose(|job| job.wanted || job.due <= now) else { return Step::Stalled };
        self.run_job(state, ticket)
    }

    fn run_job(&self, mut state: MutexGuard<State>, ticket: Ticket) -> Step {
        let (mut job, mut rng) = state.entry(ticket).job.take().expect("`choose` skips running jobs");
        drop(state);
        let slice = AssertUnwindSafe(|| process::with_default_float_mode(|| job.advance(&mut rng)));
        let step = catch_unwind(slice).unwrap_or_else(|_| {
            // Its waiters would hang, or go on as if the work had been done.
            process::report("internal error in the software GPU");
            std::process::abort()
        });
        if step == Step::Done {
            drop(job);
            lock(&self.state).finish(ticket);
        } else {
            lock(&self.state).entry(ticket).job = Some((job, rng));
        }
        if step != Step::Stalled {
            self.progressed.notify_all();
        }
        step
    }

    fn start_background_thread(&'static self) {
        let run_overdue_jobs = || loop {
            let idle = self.submitted.wait_while(lock(&self.state), |state| state.pending.is_empty());
            let mut state = idle.unwrap_or_else(PoisonError::into_inner);
            let now = Instant::now();
            // A thread that waits runs overdue jobs itself, which keeps the run repeatable.
            let unattended = self.waiters.load(Ordering::Relaxed) == 0;
            let Some(ticket) = state.choose(|job| unattended && job.due <= now) else {
                drop(state);
                thread::sleep(PATIENCE / 20);
                continue;
            };
            if self.run_job(state, ticket) == Step::Stalled {
                thread::sleep(RETRY);
            }
        };
        process::spawn(c"gompx-sim", run_overdue_jobs);
    }
}

impl State {
    fn entry(&mut self, ticket: Ticket) -> &mut Pending {
        self.pending.get_mut(&ticket).expect("a job is pending until it finishes")
    }

    fn want(&mut self, tickets: &[Ticket]) {
        let (mut unvisited, mut visited) = (tickets.to_vec(), BTreeSet::new());
        while let Some(ticket) = unvisited.pop() {
            if let Some(job) = self.pending.get_mut(&ticket).filter(|_| visited.insert(ticket)) {
                job.wanted = true;
                unvisited.extend(&job.after);
            }
        }
    }

    fn choose(&mut self, may_run: impl Fn(&Pending) -> bool) -> Option<Ticket> {
        let runnable =
            |ticket: &&Ticket| self.pending[ticket].job.is_some() && may_run(&self.pending[ticket]);
        let candidates = Vec::from_iter(self.ready.iter().filter(runnable).copied());
        match candidates[..] {
            [only] => Some(only),
            _ => self.rng.choice(candidates),
        }
    }

    fn finish(&mut self, ticket: Ticket) {
        self.ready.remove(&ticket);
        for follower in self.pending.remove(&ticket).map(|job| job.followers).unwrap_or_default() {
            let after = &mut self.entry(follower).after;
            after.retain(|&earlier| earlier != ticket);
            if after.is_empty() {
                self.ready.insert(follower);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicBool;

    use super::*;

    type Log = Arc<Mutex<String>>;

    fn engine(seed: u64) -> &'static Engine {
        Box::leak(Box::new(Engine::new(seed)))
    }

    fn note(log: &Log, name: char) -> impl Job + use<> {
        let log = log.clone();
        move |_: &mut Rng| {
            lock(&log).push(name);
            Step::Done
        }
    }

    #[test]
    fn a_wait_runs_only_what_it_needs() {
        let (engine, log) = (engine(0), Log::default());
        let a = engine.submit(&[], note(&log, 'a'));
        engine.submit(&[], note(&log, 'x'));
        let b = engine.submit(&[a], note(&log, 'b'));
        assert_eq!(*lock(&log), "");
        engine.wait(&[b]);
        assert_eq!(*lock(&log), "ab");
    }

    #[test]
    fn seeds_explore_every_legal_order_and_no_other() {
        let order = |seed| {
            let (engine, log) = (engine(seed), Log::default());
            let a = engine.submit(&[], note(&log, 'a'));
            let b = engine.submit(&[a, a], note(&log, 'b'));
            let c = engine.submit(&[], note(&log, 'c'));
            engine.wait(&[b, c]);
            lock(&log).clone()
        };
        assert_eq!(BTreeSet::from_iter((0..40).map(order)), ["abc", "acb", "cab"].map(String::from).into());
    }

    #[test]
    fn polling_finishes_a_job_but_not_at_the_first_query() {
        let engine = engine(0);
        let job = engine.submit(&[], note(&Log::default(), 'a'));
        assert_eq!([engine.poll(&[job]), engine.poll(&[job])], [false, true]);
    }

    #[test]
    fn a_job_that_nobody_waits_for_runs_in_the_end() {
        static RAN: AtomicBool = AtomicBool::new(false);
        let engine = engine(0);
        engine.submit(&[], |_: &mut Rng| {
            RAN.store(true, Ordering::Release);
            Step::Done
        });
        let spinner = engine.submit(&[], |_: &mut Rng| match RAN.load(Ordering::Acquire) {
            true => Step::Done,
            false => Step::Stalled,
        });
        engine.wait(&[spinner]);
        assert!(RAN.load(Ordering::Acquire));
    }
}
