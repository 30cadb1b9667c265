//! State that a child of `fork` can go on using.

use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(1);
const FORK: usize = 1 << 32;

/// One for each thread in [`between_forks`], and [`FORK`] for each that is forking.
static USERS: AtomicUsize = AtomicUsize::new(0);

/// Has `handler` run in each child that is forked from now on, while that has only one thread.
pub fn in_each_child(handler: extern "C" fn()) {
    // SAFETY: gompx's libraries are never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Runs `work` between forks. It is for a lock of the C library's that a child would find taken for ever.
///
/// Neither side waits longer than [`PATIENCE`], since other libraries' fork handlers take locks too.
pub fn between_forks<T>(work: impl FnOnce() -> T) -> T {
    join_when(|users| users < FORK, 1);
    let result = work();
    USERS.fetch_sub(1, Ordering::SeqCst);
    result
}

/// Adds `weight` to [`USERS`] once that `is_ready`.
fn join_when(is_ready: impl Fn(usize) -> bool, weight: usize) {
    let mut start = None;
    let mut join = |users| {
        (is_ready(users) || start.get_or_insert_with(Instant::now).elapsed() > PATIENCE)
            .then_some(users + weight)
    };
    while USERS.fetch_update(Ordering::SeqCst, Ordering::SeqCst, &mut join).is_err() {
        std::thread::yield_now();
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn before() {
        join_when(|users| users % FORK == 0, FORK);
    }
    extern "C" fn in_parent() {
        USERS.fetch_sub(FORK, Ordering::SeqCst);
    }
    extern "C" fn in_child() {
        USERS.store(0, Ordering::SeqCst);
    }
    extern "C" fn watch() {
        // SAFETY: gompx's libraries are never unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
    watch
};

/// A mutex that a child can replace. The thread that held it during the `fork` does not exist there.
pub struct ForkMutex<T> {
    first: Mutex<T>,
    replacement: AtomicPtr<Mutex<T>>,
}

impl<T> ForkMutex<T> {
    pub const fn new(value: T) -> Self {
        Self { first: Mutex::new(value), replacement: AtomicPtr::new(ptr::null_mut()) }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.current().lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.current().try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(guard)) => Some(guard.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Starts afresh with `value`. The old one is never dropped, since it may be half changed.
    pub fn replace(&self, value: T) {
        self.replacement.store(Box::into_raw(Box::new(Mutex::new(value))), Ordering::Release);
    }

    fn current(&self) -> &Mutex<T> {
        // SAFETY: a replacement is never freed.
        unsafe { self.replacement.load(Ordering::Acquire).as_ref() }.unwrap_or(&self.first)
    }
}
