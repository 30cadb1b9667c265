//! One kernel from its packet to its end.

use std::sync::Arc;

use gompx_sim_core::engine::Step;
use gompx_sim_core::fault::KernelFault;
use gompx_sim_core::grid::Grid;
use gompx_sim_core::memory::View;
use gompx_sim_core::{Rng, stats};

use super::team::Team;
use super::{Code, Descriptor, Family, Gpu, MAX_TEAM_SIZE};
use crate::isa::{LANES, Watch};

/// A dispatch packet, with its kernel looked up.
pub struct Dispatch {
    pub gpu: &'static Gpu,
    pub name: String,
    pub descriptor: Descriptor,
    pub entry: u64,
    /// All the code on the GPU, since a function pointer may lead into another executable.
    pub code: Vec<Arc<Code>>,
    /// In work-items.
    pub grid_size: [u32; 3],
    pub team_size: [u32; 3],
    pub group_bytes: u32,
    pub private_bytes: u32,
    pub kernarg_address: u64,
    pub packet_address: u64,
    pub queue_address: u64,
    pub id: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("the grid {0:?} has no work-items, or too many")]
    GridSize([u32; 3]),
    #[error("a team of {0:?} work-items is empty, or larger than the limit of {MAX_TEAM_SIZE}")]
    TeamSize([u32; 3]),
    #[error("{given} bytes of LDS is not between the kernel's {needed} and the limit of {limit}")]
    GroupSegment { given: u32, needed: u32, limit: u32 },
    #[error("{given} bytes of private memory is less than the kernel's {needed}")]
    PrivateSegment { given: u32, needed: u32 },
    #[error("{waves} waves of {registers} vector registers do not fit on a compute unit")]
    Registers { waves: u32, registers: u32 },
    #[error("the software GPU implements only rounding to nearest with denormals")]
    FloatMode,
    #[error(
        "its teams of {waves} waves fit on a {processor}, but the software GPU does not execute RDNA code; \
         to run the program, build it for gfx90a and use --sim amd-discrete"
    )]
    NotExecuted { waves: u32, processor: &'static str },
    #[error("there is no memory left for private segments")]
    NoScratch,
    #[error(transparent)]
    Fault(Box<KernelFault>),
}

pub struct Launch {
    dispatch: Dispatch,
    /// `None` stands for a team that found no memory.
    teams: Grid<Option<Team>>,
    view: View,
    has_begun: bool,
    watch: Option<Watch>,
}

impl Launch {
    pub fn new(dispatch: Dispatch) -> Result<Self, LaunchError> {
        let capacity = dispatch.teams_per_cu()? * dispatch.gpu.spec.compute_units;
        let teams = dispatch.teams().into_iter().try_fold(1, u64::checked_mul).filter(|&count| count > 0);
        let teams = Grid::new(teams.ok_or(LaunchError::GridSize(dispatch.grid_size))?, capacity as usize);
        let processor = dispatch.gpu.processor;
        if processor.family == Family::Rdna {
            // GCC's constructors come first, and would hide the launch that is worth checking.
            if dispatch.name == "_init_array" {
                return Ok(Self::of(dispatch, Grid::new(0, 0)));
            }
            return Err(LaunchError::NotExecuted { waves: dispatch.waves(), processor: processor.own.name });
        }
        // Tests take this counter as proof that the program's own code ran.
        stats::update(|stats| stats.kernels += u64::from(!dispatch.descriptor.is_blit()));
        Ok(Self::of(dispatch, teams))
    }

    fn of(dispatch: Dispatch, teams: Grid<Option<Team>>) -> Self {
        Self { teams, view: dispatch.gpu.kernel_view(), dispatch, has_begun: false, watch: None }
    }

    pub fn advance(&mut self, rng: &mut Rng) -> Result<Step, LaunchError> {
        let Self { dispatch, teams, view, has_begun, watch } = self;
        view.refresh();
        let sites = |pc| dispatch.site(pc);
        if !std::mem::replace(has_begun, true) && !dispatch.descriptor.is_blit() {
            *watch = Watch::begin(&dispatch.name, dispatch.kernarg_address, view, &sites);
        }
        let outcome = teams.advance(
            rng,
            |index| Team::new(dispatch, index),
            |team, rng| {
                let team = team.as_mut().ok_or(LaunchError::NoScratch)?;
                let is_counted = !dispatch.descriptor.is_blit();
                stats::with_traffic(|traffic| {
                    team.advance(dispatch, view, rng, traffic.filter(|_| is_counted), watch.as_mut())
                })
                .map_err(LaunchError::Fault)
            },
        );
        if let Some(watch) = watch.take_if(|_| !matches!(outcome, Ok(Step::Running))) {
            let fault = if let Err(LaunchError::Fault(fault)) = &outcome { Some(&**fault) } else { None };
            watch.end(fault, view, &sites);
        }
        outcome
    }
}

impl Dispatch {
    /// How many teams the grid has in each dimension. The last may be partial.
    pub(super) fn teams(&self) -> [u64; 3] {
        [0, 1, 2].map(|axis| self.grid_size[axis].div_ceil(self.team_size[axis]).into())
    }

    fn work_items(&self) -> u32 {
        self.team_size.into_iter().fold(1, u32::saturating_mul)
    }

    fn waves(&self) -> u32 {
        self.work_items().div_ceil(LANES as u32)
    }

    /// Checks the launch against the GPU's limits.
    fn teams_per_cu(&self) -> Result<u32, LaunchError> {
        let (descriptor, processor) = (&self.descriptor, self.gpu.processor);
        if !(1..=MAX_TEAM_SIZE).contains(&self.work_items()) {
            return Err(LaunchError::TeamSize(self.team_size));
        }
        if !(descriptor.group_bytes()..=processor.lds_bytes).contains(&self.group_bytes) {
            return Err(LaunchError::GroupSegment {
                given: self.group_bytes,
                needed: descriptor.group_bytes(),
                limit: processor.lds_bytes,
            });
        }
        if self.private_bytes < descriptor.private_bytes() {
            let (given, needed) = (self.private_bytes, descriptor.private_bytes());
            return Err(LaunchError::PrivateSegment { given, needed });
        }
        if !descriptor.has_ieee_float_mode() && !descriptor.is_blit() {
            return Err(LaunchError::FloatMode);
        }
        let (waves, registers) = (self.waves(), u32::from(descriptor.allocated_registers(processor.family)));
        let fitting = processor.registers_per_simd / registers.next_multiple_of(processor.register_granule);
        let simds = processor.simds_per_cu
            << u32::from(processor.family == Family::Rdna && descriptor.has_wgp_mode());
        let waves_per_cu = simds * processor.waves_per_simd.min(fitting);
        match waves_per_cu / waves {
            0 => Err(LaunchError::Registers { waves, registers }),
            teams => Ok(teams.min(processor.lds_bytes / self.group_bytes.max(1))),
        }
    }
}
