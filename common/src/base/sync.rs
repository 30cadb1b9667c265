//! The locks and threads that the model checks replace with their own.

use std::sync::PoisonError;

pub(crate) use self::chosen::{Condvar, Mutex, MutexGuard, Thread};

/// Locks without minding poison: the panic was already reported as a failed call,
/// and libgomp's exit handler must still get through.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(not(all(test, feature = "model")))]
mod chosen {
    pub use std::sync::{Condvar, Mutex, MutexGuard};

    pub use crate::base::thread::Thread;
}

#[cfg(all(test, feature = "model"))]
mod chosen {
    pub use shuttle::sync::{Condvar, Mutex, MutexGuard};
    use shuttle::thread::{self, JoinHandle};

    use crate::base::error::Result;

    pub struct Thread(JoinHandle<()>);

    impl Thread {
        pub fn spawn(_name: &std::ffi::CStr, body: impl FnOnce() + Send + 'static) -> Result<Self> {
            Ok(Self(thread::spawn(body)))
        }

        pub fn is_current(&self) -> bool {
            self.0.thread().id() == thread::current().id()
        }

        pub fn join(self) {
            let _ = self.0.join();
        }
    }
}
