//! The HSA runtime: what exists between `hsa_init` and the last `hsa_shut_down`.

mod agent;
mod allocation;
mod code_object;
mod copy;
mod error;
mod executable;
mod failure;
mod handles;
mod host_pages;
mod info;
mod packet_processor;
mod pool;
mod queue;
mod signal;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use gompx_sim_core::engine::Engine;
use gompx_sim_core::machine::AmdGpu;
use gompx_sim_core::memory::{Memory, Reach, View};
use gompx_sim_core::visible;

pub use self::agent::Agent;
use self::allocation::Allocation;
use self::code_object::Image;
pub use self::copy::{Pitched, Rectangle};
pub use self::error::{Error, Result, require};
use self::executable::{Executable, Symbol};
use self::failure::FaultHandler;
pub use self::failure::give_up;
use self::handles::Handles;
pub use self::handles::fresh_handle;
use self::host_pages::HostPages;
pub use self::info::Info;
use self::pool::Pool;
use self::queue::Queue;
pub use self::queue::QueueCallback;
use self::signal::Signal;
use gompx_sim_amdgpu::gpu::Gpu;

/// What `hsa_init` reads from its surroundings.
#[derive(Default)]
pub struct Settings {
    pub gpus: Vec<AmdGpu>,
    pub seed: u64,
    /// `ROCR_VISIBLE_DEVICES`
    pub visible: Option<String>,
    /// `HSA_XNACK`
    pub xnack: Option<bool>,
}

pub struct Runtime {
    /// The CPU, and then the visible GPUs.
    agents: Vec<Agent>,
    pools: Vec<Pool>,
    pub memory: &'static Memory,
    engine: Engine,
    started: Instant,
    allocations: Mutex<BTreeMap<u64, Allocation>>,
    host_pages: Mutex<HostPages>,
    signals: Handles<Signal>,
    queues: Handles<Queue>,
    code_objects: Handles<Vec<u8>>,
    /// The user's memory, which a reader does not copy.
    readers: Handles<(u64, usize)>,
    executables: Handles<Mutex<Executable>>,
    symbols: Handles<Symbol>,
    /// The images of frozen executables.
    runnable: Mutex<Vec<Arc<Image>>>,
    fault_handlers: Mutex<Vec<FaultHandler>>,
    /// The devices that have had a memory fault.
    halted: Mutex<Vec<usize>>,
}

impl Runtime {
    /// A runtime is never dropped: jobs, and threads that still wait for them, refer to it.
    pub fn start(settings: Settings) -> &'static Self {
        let memory = &*Box::leak(Box::new(Memory::new(settings.gpus.iter().map(|gpu| gpu.memory))));
        let uuids = Vec::from_iter((0..settings.gpus.len()).map(agent::uuid));
        let gpus = visible::select(settings.visible.as_deref(), &uuids)
            .into_iter()
            .map(|device| Some(Gpu::new(device, settings.gpus[device].clone(), settings.xnack, memory)));
        let agents = Vec::from_iter([None].into_iter().chain(gpus).map(Agent::new));
        Box::leak(Box::new(Self {
            pools: agents.iter().flat_map(Pool::all_of).collect(),
            agents,
            memory,
            engine: Engine::new(settings.seed),
            started: Instant::now(),
            allocations: Mutex::default(),
            host_pages: Mutex::default(),
            signals: Handles::new(Error::InvalidSignal),
            queues: Handles::new(Error::InvalidQueue),
            code_objects: Handles::new(Error::InvalidCodeObject),
            readers: Handles::new(Error::InvalidReader),
            executables: Handles::new(Error::InvalidExecutable),
            symbols: Handles::new(Error::InvalidSymbol),
            runnable: Mutex::default(),
            fault_handlers: Mutex::default(),
            halted: Mutex::default(),
        }))
    }

    /// Stops the queues and releases what the program did not.
    pub fn stop(&self) {
        self.queues.handles().into_iter().for_each(|queue| _ = self.destroy_queue(queue));
        self.executables.handles().into_iter().for_each(|executable| _ = self.destroy_executable(executable));
        self.code_objects
            .handles()
            .into_iter()
            .for_each(|code_object| _ = self.destroy_code_object(code_object));
        self.release_allocations();
    }

    fn driver_view(&self) -> View {
        View::new(self.memory, Reach::Driver)
    }
}

#[cfg(test)]
mod tests;
