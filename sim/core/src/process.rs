//! The process that a software GPU lives in.

use std::ffi::{CStr, c_void};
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

/// Ends a run that cannot be what the user asked for. Exit handlers would call the driver again.
pub fn fail(message: impl Display) -> ! {
    report(message);
    // SAFETY: null means every stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(2)
    }
}

/// Starts a plain POSIX thread, as a real driver does. One of Rust's takes the loader's lock as it
/// starts, and so would hang a library's constructor that waits for it.
pub fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) {
    type Start = (&'static CStr, Box<dyn FnOnce() + Send>);
    extern "C" fn run(start: *mut c_void) -> *mut c_void {
        // SAFETY: the pointer is the box below, and the name is a C string.
        unsafe {
            let (name, body) = *Box::from_raw(start.cast::<Start>());
            libc::pthread_detach(libc::pthread_self());
            libc::pthread_setname_np(libc::pthread_self(), name.as_ptr());
            body();
        }
        std::ptr::null_mut()
    }
    let start = Box::into_raw(Box::<Start>::new((name, Box::new(body))));
    // SAFETY: the new thread takes the box.
    match unsafe { libc::pthread_create(&mut 0, std::ptr::null(), run, start.cast()) } {
        0 => {}
        error => fail(format_args!("cannot start a thread: {}", io::Error::from_raw_os_error(error))),
    }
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
