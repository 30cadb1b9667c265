//! libgomp's plugin for AMD GPUs.

mod agent;
mod console;
mod executable;
mod faults;
mod gpu;
mod hsa;
mod isa;
mod kernel;
mod memory;
mod queue;
mod settings;
mod target;

use std::ffi::CStr;

use gompx_capi::gomp;
use gompx_common::capability::{DeviceInfo, Requires};
use gompx_common::driver::Driver;
use gompx_common::error::{Result, Unavailable};

use self::agent::Agent;
use self::gpu::HsaGpu;
use self::hsa::Hsa;

gompx_common::export_plugin!(Gcn);

struct Gcn {
    hsa: Hsa,
    agents: Vec<Agent>,
    /// One for each agent.
    devices: Vec<DeviceInfo>,
}

impl Driver for Gcn {
    const NAME: &'static CStr = c"gcn";
    const TYPE: u32 = gomp::GOMP_TYPE_GCN;
    const VENDOR: &'static CStr = c"AMD";

    type Gpu = HsaGpu;

    fn start(requires: Requires) -> Result<Self, Unavailable> {
        Self::find_gpus(requires).map_err(|why| {
            match gompx_common::settings::text(c"GCN_SUPPRESS_HOST_FALLBACK") {
                Some(_) => Unavailable::Fatal(format!("{why}, and GCN_SUPPRESS_HOST_FALLBACK is set")),
                None => why,
            }
        })
    }

    fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }

    fn open(&'static self, index: usize) -> Result<HsaGpu> {
        HsaGpu::open(self, index)
    }
}

impl Gcn {
    fn find_gpus(requires: Requires) -> Result<Self, Unavailable> {
        let hsa = Hsa::start(requires.needs_shared_memory())?;
        let (agents, devices): (Vec<_>, _) = agent::find_all(&hsa)?.into_iter().unzip();
        if agents.is_empty() {
            return Err(Unavailable::Absent("the HSA runtime finds no GPU that GCC can build for".into()));
        }
        Ok(Self { hsa, agents, devices })
    }
}
