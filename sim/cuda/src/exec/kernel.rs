//! One launch of a kernel.

use std::ops::Range;
use std::sync::Arc;

use gompx_sim_core::engine::Step;
use gompx_sim_core::fault::KernelFault;
use gompx_sim_core::grid::Grid;
use gompx_sim_core::memory::View;
use gompx_sim_core::traffic::Traffic;
use gompx_sim_core::{Rng, stats};

use super::team::Team;
use super::watch::Watch;
use super::{Module, Services};

/// A kernel's time slice ends after about this many instructions, or this many slices of teams.
const SLICE_INSTRUCTIONS: u64 = 100_000;
const SLICE_TEAMS: usize = 64;

/// What a launch asks for. The driver has checked it against the device's limits.
pub struct Launch {
    pub module: Arc<Module>,
    pub kernel: usize,
    /// The bytes of each parameter.
    pub arguments: Vec<Vec<u8>>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u64,
    pub stack_bytes: u64,
    pub multiprocessors: u32,
    pub services: Arc<Services>,
}

impl Launch {
    pub(super) fn static_shared(&self) -> u64 {
        self.module.program().static_shared(self.kernel)
    }

    /// A warp's part of the block that GCC's OpenMP code keeps its stacks in. On hardware, an overflow
    /// silently overwrites the neighbouring warp's.
    pub(super) fn soft_stack(&self, team: u64, warp: u32) -> Option<Range<u64>> {
        if !self.module.code(self.kernel).takes_soft_stacks {
            return None;
        }
        let word = |index: usize| Some(u64::from_le_bytes(*self.arguments.get(index)?.first_chunk()?));
        let (base, size) = (word(1)?, word(2)?);
        let start = base.checked_add(size.checked_mul(team * u64::from(self.block[1]) + u64::from(warp))?)?;
        Some(start..start.checked_add(size)?)
    }
}

pub struct Kernel {
    launch: Launch,
    teams: Grid<Team>,
    global: View,
    has_begun: bool,
    watch: Option<Watch>,
}

impl Kernel {
    /// At most `resident` teams exist at once.
    pub fn new(launch: Launch, global: View, resident: usize) -> Self {
        let teams = Grid::new(launch.grid.iter().copied().map(u64::from).product(), resident);
        Self { launch, teams, global, has_begun: false, watch: None }
    }

    pub fn advance(
        &mut self,
        rng: &mut Rng,
        mut traffic: Option<&mut Traffic>,
    ) -> Result<Step, Box<KernelFault>> {
        let Self { launch, teams, global, has_begun, watch } = self;
        global.refresh();
        if !*has_begun {
            *watch = Watch::begin(launch, global);
        }
        let (mut instructions, mut outcome) = (0, Ok(Step::Running));
        for _ in 0..SLICE_TEAMS {
            let run = |team: &mut Team, rng: &mut Rng| {
                team.run(launch, global, rng, &mut instructions, traffic.as_deref_mut(), watch.as_mut())
            };
            outcome = teams.advance(rng, |index| Team::new(launch, index), run);
            if !matches!(outcome, Ok(Step::Running)) || instructions >= SLICE_INSTRUCTIONS {
                break;
            }
        }
        stats::update(|stats| {
            stats.kernels += u64::from(!std::mem::replace(has_begun, true));
            stats.instructions += instructions;
        });
        if let Some(watch) = watch.take_if(|_| !matches!(outcome, Ok(Step::Running))) {
            watch.end(launch, global, outcome.as_ref().err().map(Box::as_ref));
        }
        outcome
    }
}
