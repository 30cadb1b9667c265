//! Spreads work over threads.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use anyhow::Result;

pub fn cores() -> NonZero<usize> {
    thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN)
}

/// Results come in the order of `items`. After an error, nothing new is started.
pub fn map<T: Sync, R: Send>(
    items: &[T],
    jobs: NonZero<usize>,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let one = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let result = work(items.get(index)?).inspect_err(|_| next.store(items.len(), Ordering::Relaxed));
        Some((index, result))
    };
    let mut results = thread::scope(|scope| {
        let workers =
            Vec::from_iter((0..jobs.get()).map(|_| scope.spawn(|| Vec::from_iter(iter::from_fn(one)))));
        Vec::from_iter(workers.into_iter().flat_map(|worker| worker.join().expect("a worker panicked")))
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
