//! What differs between the GPUs.

use gompx_sim_core::machine::{AmdGpu, AmdIsa};
use gompx_sim_core::memory::{FaultsOn, Memory, Reach, View};

pub const SIMDS_PER_CU: u32 = 4;
pub const LDS_BYTES: u32 = 64 << 10;
/// In work-items.
pub const MAX_TEAM_SIZE: u32 = 1024;

pub struct Gpu {
    /// Its place in the machine, whichever GPUs are visible.
    pub device: usize,
    pub spec: AmdGpu,
    /// Whether it retries page faults, and so reaches all host memory.
    pub xnack_on: bool,
    pub memory: &'static Memory,
}

impl Gpu {
    /// `requested_xnack` is the value of `HSA_XNACK`. Without one, only APUs turn it on.
    pub fn new(device: usize, spec: AmdGpu, requested_xnack: Option<bool>, memory: &'static Memory) -> Self {
        Self { device, xnack_on: spec.xnack && requested_xnack.unwrap_or(spec.apu), spec, memory }
    }

    /// The memory that its kernels and copy engines reach.
    pub fn view(&self) -> View {
        View::new(self.memory, Reach::Kernel { device: self.device, pageable: self.xnack_on })
    }

    /// Memory as its kernels see it, which unlike copies migrate pages.
    pub fn kernel_view(&self) -> View {
        self.view().faulting_on(match (self.spec.apu, self.xnack_on) {
            (true, _) => FaultsOn::Nothing,
            (false, true) => FaultsOn::ManagedAndPageable,
            // The header lets any access under `AGENT_ACCESSIBLE` fault and migrate.
            (false, false) => FaultsOn::Managed,
        })
    }

    pub fn processor(&self) -> &'static str {
        match self.spec.isa {
            AmdIsa::Gfx906 => "gfx906",
            AmdIsa::Gfx908 => "gfx908",
            AmdIsa::Gfx90a => "gfx90a",
            AmdIsa::Gfx90c => "gfx90c",
        }
    }

    pub fn runs_gfx9_generic(&self) -> bool {
        matches!(self.spec.isa, AmdIsa::Gfx906 | AmdIsa::Gfx90c)
    }

    /// `None` if the processor has no such feature.
    pub fn sramecc_on(&self) -> Option<bool> {
        match self.spec.isa {
            AmdIsa::Gfx906 => Some(false),
            AmdIsa::Gfx908 | AmdIsa::Gfx90a => Some(true),
            AmdIsa::Gfx90c => None,
        }
    }

    pub fn waves_per_simd(&self) -> u32 {
        if self.spec.isa == AmdIsa::Gfx90a { 8 } else { 10 }
    }

    /// gfx90a has one file for vector and accumulator registers, of twice the size.
    pub fn registers_per_simd(&self) -> u32 {
        if self.spec.isa == AmdIsa::Gfx90a { 512 } else { 256 }
    }
}
