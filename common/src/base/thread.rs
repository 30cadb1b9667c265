//! Threads inside someone else's process.
//!
//! They are plain POSIX threads. One of Rust's registers destructors as it starts, which takes the
//! loader's lock, so a library's constructor that waited for it would hang. For the same reason
//! nothing in gompx has a thread-local variable with a destructor, or uses a channel.

use std::ffi::{CStr, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::num::NonZero;
use std::sync::LazyLock;
use std::{io, ptr};

use crate::base::error::{Error, Result};
use crate::base::{loader, log};

/// As a main thread's usually is, since reverse offload runs the program's code here.
const STACK_BYTES: usize = 8 << 20;

/// A thread raises these itself. Blocked, they would end the process without running its handler.
const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];

type Body<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Dropping it lets the thread run on by itself.
pub struct Thread(libc::pthread_t);

impl Thread {
    /// Starts a thread that takes none of the program's signals, and may run on any of the process's cores.
    pub fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> Result<Self> {
        // SAFETY: the body borrows nothing.
        unsafe { Self::start(name, body) }
    }

    pub fn is_current(&self) -> bool {
        // SAFETY: takes no argument.
        self.0 == unsafe { libc::pthread_self() }
    }

    pub fn join(self) {
        // SAFETY: the thread has been neither joined nor detached.
        unsafe { libc::pthread_join(mem::ManuallyDrop::new(self).0, ptr::null_mut()) };
    }

    /// The new thread inherits the caller's signal mask and cores, so those change for a moment.
    ///
    /// # Safety
    /// What `body` borrows outlives the thread.
    unsafe fn start(name: &'static CStr, body: impl FnOnce() + Send) -> Result<Self> {
        extern "C" fn run(body: *mut c_void) -> *mut c_void {
            // SAFETY: the pointer is the box below, which is now this thread's.
            (unsafe { Box::from_raw(body.cast::<Body>()) })();
            ptr::null_mut()
        }
        let body = Box::into_raw(Box::<Body>::new(Box::new(move || {
            // SAFETY: the name is a C string.
            unsafe { libc::pthread_setname_np(libc::pthread_self(), name.as_ptr()) };
            body()
        })));
        let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        let (mut attributes, mut thread) = (MaybeUninit::uninit(), 0);
        // SAFETY: each set, and the attributes, are filled before they are read.
        let status = unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_BYTES);
            libc::sigfillset(blocked.as_mut_ptr());
            FAULTS.into_iter().for_each(|fault| _ = libc::sigdelset(blocked.as_mut_ptr(), fault));
            libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
            let create = || libc::pthread_create(&mut thread, attributes.as_ptr(), run, body.cast());
            let status = Cores::of_process().lend(create);
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            status
        };
        if status != 0 {
            // SAFETY: no thread has taken the box.
            drop(unsafe { Box::from_raw(body) });
            let cause = io::Error::from_raw_os_error(status);
            return Err(Error::Explained(format!("cannot start a thread: {cause}")));
        }
        Ok(Self(thread))
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: the thread has been neither joined nor detached.
        unsafe { libc::pthread_detach(self.0) };
    }
}

/// Runs `own` while up to `count` new threads run `help`, each with its number from 1, and waits for
/// them all. A thread that cannot be started is left out.
pub fn with_helpers(name: &'static CStr, count: usize, help: impl Fn(usize) + Sync, own: impl FnOnce()) {
    /// Joins them even if `own` panics.
    struct Helpers(Vec<Thread>);
    impl Drop for Helpers {
        fn drop(&mut self) {
            self.0.drain(..).for_each(Thread::join);
        }
    }
    let (help, mut helpers) = (&help, Helpers(Vec::with_capacity(count)));
    for number in 1..=count {
        // SAFETY: `helpers` joins the thread before `help` is dropped.
        let started = unsafe { Thread::start(name, move || help(number)) };
        log::ignore_failure(started.map(|thread| helpers.0.push(thread)));
    }
    own();
}

/// In a child of `fork`, the thread that forked is the main one.
pub fn is_main() -> bool {
    // SAFETY: neither takes an argument.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
}

/// How many threads the process can run at once, by its CPU set and its control group's quota.
pub fn usable_cores() -> usize {
    Cores::of_process().lend(std::thread::available_parallelism).map_or(1, NonZero::get)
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
    let names = [c"omp_get_num_places", c"omp_get_place_num_procs", c"omp_get_place_proc_ids"];
    let [Some(count), Some(size), Some(list)] = names.map(|name| loader::symbol_in(c"libgomp.so.1", name))
    else {
        return Vec::new();
    };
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
