//! Threads inside someone else's process.

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::{self, MaybeUninit};
use std::num::NonZero;
use std::ptr;
use std::sync::LazyLock;
use std::thread::{Builder, Scope};
pub use std::thread::{JoinHandle, current};

use crate::error::{Error, Result};
use crate::link::loaded_symbol;

/// As a main thread's usually is, since reverse offload runs the program's code here.
const STACK_BYTES: usize = 8 << 20;

/// A thread raises these itself. Blocked, they would end the process without running its handler.
const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];

/// Starts a thread that takes none of the program's signals, and may run on any of the process's cores.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    start(name, |builder| builder.spawn(body))
}

/// As [`spawn`], for a thread that ends with `scope`.
pub fn spawn_in<'s>(scope: &'s Scope<'s, '_>, name: &str, body: impl FnOnce() + Send + 's) -> Result<()> {
    start(name, |builder| builder.spawn_scoped(scope, body).map(drop))
}

/// How many threads the process can run at once, by its CPU set and its control group's quota.
pub fn usable_cores() -> usize {
    Cores::of_process().lend(std::thread::available_parallelism).map_or(1, NonZero::get)
}

/// The new thread inherits the caller's signal mask and cores, so those change for a moment.
fn start<T>(name: &str, spawn: impl FnOnce(Builder) -> io::Result<T>) -> Result<T> {
    let builder = Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    let started = unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        FAULTS.into_iter().for_each(|fault| _ = libc::sigdelset(blocked.as_mut_ptr(), fault));
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
        let started = Cores::of_process().lend(|| spawn(builder));
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        started
    };
    started.map_err(|error| Error::Explained(format!("cannot start a thread: {error}")))
}

/// A set of CPUs. It is empty on a machine with more than the C library's type holds.
struct Cores(libc::cpu_set_t);

impl Cores {
    /// Zero is the calling thread.
    fn of_thread(id: libc::pid_t) -> Self {
        // SAFETY: zeros are the empty set, and the size is the set's.
        unsafe {
            let mut set = mem::zeroed();
            libc::sched_getaffinity(id, size_of_val(&set), &mut set);
            Self(set)
        }
    }

    /// Under `OMP_PROC_BIND` libgomp has bound even the main thread, and only its places tell the rest.
    fn of_process() -> Self {
        static IN_PLACES: LazyLock<Vec<c_int>> = LazyLock::new(cpus_of_places);
        let mut cores = Self::of_thread(std::process::id() as libc::pid_t);
        for &cpu in IN_PLACES.iter().filter(|&cpu| (0..libc::CPU_SETSIZE).contains(cpu)) {
            // SAFETY: the number is within the set.
            unsafe { libc::CPU_SET(cpu as usize, &mut cores.0) };
        }
        cores
    }

    /// Runs `work` with the calling thread free to use these cores.
    fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the size is the set's. The kernel refuses an empty one, which changes nothing.
        let bind = |cores: &Self| unsafe { libc::sched_setaffinity(0, size_of_val(&cores.0), &cores.0) };
        let before = Self::of_thread(0);
        // SAFETY: it only reads the sets.
        if unsafe { libc::CPU_EQUAL(&self.0, &before.0) } {
            return work();
        }
        bind(self);
        let result = work();
        bind(&before);
        result
    }
}

/// The CPUs in OpenMP's places, which libgomp fixes as it is loaded.
fn cpus_of_places() -> Vec<c_int> {
    let [count, size, list] = [c"omp_get_num_places", c"omp_get_place_num_procs", c"omp_get_place_proc_ids"]
        .map(|name| loaded_symbol(c"libgomp.so.1", name));
    if [count, size, list].contains(&ptr::null_mut()) {
        return Vec::new();
    }
    // SAFETY: the types are those of omp.h, and each list has the size that libgomp gave.
    unsafe {
        let count = mem::transmute::<*mut c_void, unsafe extern "C" fn() -> c_int>(count);
        let size = mem::transmute::<*mut c_void, unsafe extern "C" fn(c_int) -> c_int>(size);
        let list = mem::transmute::<*mut c_void, unsafe extern "C" fn(c_int, *mut c_int)>(list);
        let cpus_of = |place| {
            let mut cpus = vec![0; size(place) as usize];
            list(place, cpus.as_mut_ptr());
            cpus
        };
        (0..count()).flat_map(cpus_of).collect()
    }
}
