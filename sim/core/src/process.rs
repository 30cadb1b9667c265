//! The process that a software GPU lives in.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// Tells the user what a real driver would keep to itself.
pub fn report(message: impl Display) {
    // One write, so that lines from several threads or ranks stay whole.
    let _ = io::stderr().write_all(format!("gompx-sim: {message}\n").as_bytes());
}

/// Locks without minding poison: the panic was already turned into a driver error.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether this process was forked after the first call of this function. No driver survives that.
pub fn is_forked_child() -> bool {
    static FORKED: AtomicBool = AtomicBool::new(false);
    static WATCH: Once = Once::new();
    unsafe extern "C" fn in_child() {
        FORKED.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, and the drivers are never unloaded.
    WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    FORKED.load(Ordering::Relaxed)
}

/// Expands `%r` (rank), `%p` (process id), `%h` (host name) and `%%` in an output path.
pub fn expand_path(pattern: &str) -> String {
    let expand = |part: &str| {
        part.replace("%p", &std::process::id().to_string()).replace("%r", &rank()).replace("%h", &host_name())
    };
    pattern.split("%%").map(expand).collect::<Vec<_>>().join("%")
}

fn rank() -> String {
    // MPI's own come first: under `mpirun` inside a Slurm job, SLURM_PROCID numbers the daemons.
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "SLURM_PROCID"]
        .into_iter()
        .find_map(|name| env::var(name).ok())
        .unwrap_or_else(|| "0".into())
}

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
}

/// Runs `work` with IEEE defaults. Device code borrows the user's threads, where
/// `-ffast-math` may have turned on flush-to-zero, and `-ffpe-trap` signals.
pub fn with_default_float_mode<T>(work: impl FnOnce() -> T) -> T {
    /// Room for glibc's `fenv_t`: 32 bytes on x86-64, 8 on aarch64.
    type FloatMode = [u64; 8];
    const FE_DFL_ENV: *const FloatMode = std::ptr::without_provenance(usize::MAX);
    unsafe extern "C" {
        fn fegetenv(mode: *mut FloatMode) -> libc::c_int;
        fn fesetenv(mode: *const FloatMode) -> libc::c_int;
    }
    struct Restore(FloatMode);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: `fegetenv` filled the buffer.
            unsafe { fesetenv(&self.0) };
        }
    }

    let mut users = Restore([0; 8]);
    // SAFETY: the buffer is large enough, and `FE_DFL_ENV` has glibc's value.
    unsafe {
        fegetenv(&mut users.0);
        fesetenv(FE_DFL_ENV);
    }
    work()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_expand() {
        assert_eq!(expand_path("a-%p-%%p-%x"), format!("a-{}-%p-%x", std::process::id()));
    }
}
