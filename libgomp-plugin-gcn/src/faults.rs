//! Kernel faults, which the runtime reports on a thread of its own.
//!
//! A faulted kernel never signals its end, so the thread that waits for it looks here meanwhile.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once};
use std::time::Duration;

use gompx_common::base::error::{BAD_ACCESS_ADVICE, Error, Result};
use gompx_common::base::log;
use gompx_common::base::sync::lock;
use gompx_common::base::thread::Thread;
use gompx_common::call;

use crate::hsa::*;

/// How long the process has to end by itself after a memory fault.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum Fault {
    Queue(hsa_status_t),
    Memory { address: u64 },
}

struct Watched {
    agent: u64,
    queue: usize,
    fault: Option<Fault>,
}

/// The queues on which one of our kernels is running.
static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

/// Whether a fault has ever been recorded. Until then a waiting thread need not take the lock.
static HAS_FAULTED: AtomicBool = AtomicBool::new(false);

/// While this lives, faults on the queue and its agent are ours.
pub struct Watch(usize);

impl Watch {
    pub fn new(agent: hsa_agent_t, queue: *mut hsa_queue_t) -> Self {
        lock(&WATCHED).push(Watched { agent: agent.handle, queue: queue.addr(), fault: None });
        Self(queue.addr())
    }

    #[inline]
    pub fn check(&self, hsa: &Hsa) -> Result<()> {
        if HAS_FAULTED.load(Ordering::Acquire) { self.look_for_fault(hsa) } else { Ok(()) }
    }

    #[cold]
    fn look_for_fault(&self, hsa: &Hsa) -> Result<()> {
        let fault =
            lock(&WATCHED).iter().find(|watched| watched.queue == self.0).and_then(|watched| watched.fault);
        match fault {
            None => Ok(()),
            Some(Fault::Queue(status)) => Err(Error::Explained(hsa.describe(status))),
            Some(Fault::Memory { address }) => Err(Error::Explained(format!(
                "illegal memory access at or near {address:#x}\n{BAD_ACCESS_ADVICE}"
            ))),
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&WATCHED).retain(|watched| watched.queue != self.0);
    }
}

/// Without a handler, the runtime aborts on a memory fault, and names no kernel.
pub fn catch_memory_faults(hsa: &Hsa) {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handler takes no data, and the plugin is never unloaded.
        log::ignore_failure(unsafe {
            call!(hsa, hsa_amd_register_system_event_handler(Some(on_event), ptr::null_mut()))
        });
    });
}

pub unsafe extern "C" fn on_queue_error(status: hsa_status_t, queue: *mut hsa_queue_t, _: *mut c_void) {
    record(Fault::Queue(status), |watched| watched.queue == queue.addr());
}

/// Anything but success leaves the event to other handlers, and then to the runtime.
unsafe extern "C" fn on_event(event: *const hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
    // SAFETY: the runtime passes an event, whose type says which member is set.
    let fault = unsafe {
        ((*event).event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT)
            .then(|| (*event).__bindgen_anon_1.memory_fault)
    };
    let is_ours = fault.is_some_and(|fault| {
        record(Fault::Memory { address: fault.virtual_address }, |watched| {
            watched.agent == fault.agent.handle
        })
    });
    if is_ours && Thread::spawn(c"gompx-fault", end_the_process).is_ok() {
        HSA_STATUS_SUCCESS
    } else {
        HSA_STATUS_ERROR
    }
}

/// A memory fault also stops the runtime's own queues, so a copy on any thread never returns. It may
/// hold libgomp's device lock, for which `exit` then waits.
fn end_the_process() {
    std::thread::sleep(GRACE);
    log::error("the program cannot go on, since an AMD GPU has stopped after an illegal memory access");
    // SAFETY: null means all streams.
    unsafe {
        libc::fflush(ptr::null_mut());
        libc::_exit(libc::EXIT_FAILURE)
    }
}

/// A memory fault names only the agent, and stops all of its queues.
fn record(fault: Fault, is_hit: impl Fn(&Watched) -> bool) -> bool {
    let mut all = lock(&WATCHED);
    HAS_FAULTED.store(true, Ordering::Release);
    all.iter_mut()
        .filter(|watched| is_hit(watched))
        .for_each(|watched| _ = watched.fault.get_or_insert(fault));
    all.iter().any(is_hit)
}
