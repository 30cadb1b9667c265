//! How a program hears that work on a device has failed.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use gompx_capi::hsa::*;
use gompx_sim_core::fault::Cause;
use gompx_sim_core::memory::{BadAccess, Why};
use gompx_sim_core::process::{self, lock};

use super::{Agent, Error, Queue, Runtime, Signal};
use crate::gpu::LaunchError;

/// Returns whether it has dealt with the event.
pub type FaultHandler = Arc<dyn Fn(&hsa_amd_event_t) -> bool + Send + Sync>;

/// Why a queue stopped.
pub enum Failure {
    Queue(Error),
    /// The access is unknown if it was an instruction fetch.
    Memory(Option<BadAccess>),
}

impl Failure {
    /// Tells the user the whole story, of which the program gets only a status.
    pub fn reported(error: Error, problem: impl std::fmt::Display) -> Self {
        process::report(problem);
        Self::Queue(error)
    }

    pub fn of_kernel(name: &str, error: LaunchError) -> Self {
        let status = match &error {
            LaunchError::GridSize(_) | LaunchError::TeamSize(_) => Error::InvalidArgument,
            LaunchError::GroupSegment { .. } | LaunchError::PrivateSegment { .. } => Error::InvalidAllocation,
            LaunchError::Registers { .. } => Error::OutOfRegisters,
            LaunchError::FloatMode => Error::InvalidCodeObject,
            LaunchError::NoScratch => Error::OutOfResources,
            LaunchError::Fault(fault) => {
                process::report(fault);
                return Self::of_fault(&fault.cause);
            }
        };
        Self::reported(status, format_args!("cannot launch {name}: {error}"))
    }

    fn of_fault(cause: &Cause) -> Self {
        match cause {
            Cause::Memory(bad) => Self::Memory(Some(*bad)),
            Cause::BadJump(_) => Self::Memory(None),
            Cause::OutOfRange { .. } | Cause::Misaligned { .. } => Self::Queue(Error::ApertureViolation),
            Cause::Illegal(_) | Cause::Unsupported(_) => Self::Queue(Error::IllegalInstruction),
            _ => Self::Queue(Error::Exception),
        }
    }
}

/// Ends the process where the real runtime would abort, crash or hang.
pub fn give_up(reason: impl std::fmt::Display) -> ! {
    process::report(format_args!("{reason}; aborting"));
    std::process::abort()
}

impl Runtime {
    pub fn add_fault_handler(&self, handler: FaultHandler) {
        lock(&self.fault_handlers).push(handler);
    }

    /// After a memory fault the kernel driver evicts all of the GPU's queues, ROCr's own too.
    pub(super) fn hang_if_halted(&self, device: usize) {
        const PATIENCE: Duration = Duration::from_secs(30);
        if lock(&self.halted).contains(&device) {
            thread::sleep(PATIENCE);
            give_up("a copy is still waiting for a GPU that a memory fault has stopped");
        }
    }

    /// `orphans` are the signals that will now never be completed.
    pub(super) fn raise(&self, queue: &Arc<Queue>, failure: Failure, orphans: Vec<Arc<Signal>>) {
        match failure {
            Failure::Memory(bad) => self.raise_memory_fault(queue.agent, bad, orphans),
            Failure::Queue(error) => {
                let queue = queue.clone();
                notify(orphans, move || match &queue.callback {
                    Some(callback) => callback(error, queue.address()),
                    None => give_up(format_args!(
                        "the queue has no error callback for {}",
                        error.text().to_string_lossy()
                    )),
                });
            }
        }
    }

    pub(super) fn raise_memory_fault(
        &self,
        agent: &Agent,
        bad: Option<BadAccess>,
        orphans: Vec<Arc<Signal>>,
    ) {
        lock(&self.halted).extend(agent.device());
        let memory_fault = hsa_amd_gpu_memory_fault_info_t {
            agent: hsa_agent_t { handle: agent.handle },
            // Hardware knows only the page.
            virtual_address: bad.map_or(0, |bad| bad.address & !(gompx_sim_core::memory::PAGE - 1)),
            fault_reason_mask: match bad.map(|bad| bad.why) {
                None => HSA_AMD_MEMORY_FAULT_NX,
                Some(Why::ReadOnly) => HSA_AMD_MEMORY_FAULT_READ_ONLY,
                Some(_) => HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT,
            },
        };
        let handlers = lock(&self.fault_handlers).clone();
        notify(orphans, move || {
            let mut event =
                hsa_amd_event_t { event_type: HSA_AMD_GPU_MEMORY_FAULT_EVENT, ..Default::default() };
            event.__bindgen_anon_1.memory_fault = memory_fault;
            if handlers.iter().filter(|handler| handler(&event)).count() == 0 {
                give_up("Memory access fault by GPU, which no system event handler dealt with");
            }
        });
    }
}

/// Like ROCr, calls the program back on another thread: the waiting one may hold its locks.
fn notify(orphans: Vec<Arc<Signal>>, callback: impl FnOnce() + Send + 'static) {
    orphans.iter().for_each(|signal| signal.abandon());
    process::spawn(c"gompx-sim-event", callback);
}
