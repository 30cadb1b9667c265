//! libgomp's plugin for AMD GPUs.

mod agent;
mod aql;
mod console;
mod copier;
mod executable;
mod faults;
mod gpu;
mod hip;
mod host_memory;
mod hsa;
mod interop;
mod kernel;
mod memory;
mod queue;
mod rectangle;
mod settings;
mod signal;

use std::ffi::CStr;

use gompx_capi::gomp;
use gompx_common::address::{DeviceAddr, Span};
use gompx_common::amdgcn::{isa, target};
use gompx_common::capability::DeviceInfo;
use gompx_common::driver::{Driver, OpenAccDialect};
use gompx_common::error::{Result, Unavailable};
use gompx_common::link::SharedKind;
use gompx_common::program::LoadedObject;
use gompx_common::sharing::Wish;

use self::agent::Agent;
use self::gpu::HsaGpu;
use self::host_memory::HostMemory;
use self::hsa::Hsa;

gompx_common::export_plugin!(Gcn);

struct Gcn {
    hsa: Hsa,
    agents: Vec<Agent>,
    /// One for each agent.
    devices: Vec<DeviceInfo>,
    host_memory: HostMemory,
}

impl Driver for Gcn {
    const NAME: &'static CStr = c"gcn";
    const TYPE: u32 = gomp::GOMP_TYPE_GCN;
    const VENDOR: &'static CStr = c"AMD";
    const OPENACC: OpenAccDialect = OpenAccDialect {
        api: gomp::GOMP_ACC_API_OTHER,
        freed_bytes: 0,
        bad_free: "GCN fatal error: Could not free device memory\n\
                   Runtime message: HSA_STATUS_ERROR_INVALID_ALLOCATION: The requested allocation is not valid.",
    };

    type Gpu = HsaGpu;

    fn start(sharing: Wish) -> Result<Self, Unavailable> {
        Self::find_gpus(sharing).map_err(|why| {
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

    const ALLOCATES_HOST_MEMORY: bool = false;

    fn allocate_host(&'static self, kind: SharedKind, _: usize, len: u64) -> Result<DeviceAddr> {
        self.host_memory.allocate(&self.hsa, &self.agents, kind, len)
    }

    fn free_host(&'static self, _: SharedKind, _: usize, start: DeviceAddr) -> Result<()> {
        self.host_memory.free(&self.hsa, start)
    }

    fn admit(&'static self, kind: SharedKind, chunk: Span) -> Result<()> {
        self.host_memory.admit(&self.hsa, &self.agents, kind, chunk)
    }

    fn dismiss(&'static self, kind: SharedKind, chunk: Span) -> Result<()> {
        self.host_memory.dismiss(&self.hsa, kind, chunk)
    }
}

impl Gcn {
    fn find_gpus(sharing: Wish) -> Result<Self, Unavailable> {
        let hsa = Hsa::start(|| match sharing {
            Wish::None => false,
            Wish::Preferred => !LoadedObject::all()
                .iter()
                .any(|object| object.has_image_data(target::has_code_without_xnack)),
            Wish::Required => true,
        })?;
        let (agents, devices): (Vec<_>, _) = agent::find_all(&hsa)?.into_iter().unzip();
        if agents.is_empty() {
            return Err(Unavailable::Absent("the HSA runtime finds no GPU that GCC can build for".into()));
        }
        Ok(Self { hsa, agents, devices, host_memory: HostMemory::default() })
    }
}
