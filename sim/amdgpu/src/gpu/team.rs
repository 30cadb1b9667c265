//! A work-group: its waves, their first state, and the order in which they run.

use std::ops::Range;
use std::sync::Arc;

use gompx_sim_core::check::Thread;
use gompx_sim_core::engine::Step;
use gompx_sim_core::fault::{Caller, Cause, KernelFault, Site};
use gompx_sim_core::memory::{Block, Memory, PAGE, POISON, View};
use gompx_sim_core::traffic::Traffic;
use gompx_sim_core::{Rng, stats};

use super::{Code, Dispatch, Family};
use crate::isa::{Instruction, LANES, LaneFault, Spaces, Stop, Watch, Wave};

/// Instructions in a team's time slice.
const SLICE: u32 = 20_000;
/// A wave's turn is a power of two up to this, so that both fine and coarse interleavings occur.
const LONGEST_TURN_LOG2: u32 = 12;
/// What `s_sleep` costs of a slice, so that a team which only waits soon makes way.
const SLEEP_COST: u32 = 500;
/// On hardware, waves leave a barrier in step. GCC's OpenACC code relies on that: in a loop, worker 0
/// overwrites a broadcast value with no barrier after the other workers' reads of it. So after a
/// barrier the waves take this many short turns in rotation, before the seed takes over again.
const ROUNDS_IN_STEP: usize = 8;
const TURN_IN_STEP: u32 = 4;

pub struct Team {
    index: u64,
    /// With their numbers. A wave that has ended is in neither list, so barriers do not wait for it.
    runnable: Vec<(u32, Box<Wave>)>,
    at_barrier: Vec<(u32, Box<Wave>)>,
    /// How many turns are still to be taken in rotation.
    turns_in_step: usize,
    lds: Box<[u8]>,
    _scratch: Option<Scratch>,
}

/// The private segments of a team's waves.
struct Scratch {
    memory: &'static Memory,
    block: Arc<Block>,
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.memory.free(self.block.start());
    }
}

impl Team {
    /// `None` if there is no memory for the private segments.
    pub fn new(dispatch: &Dispatch, index: u64) -> Option<Self> {
        let [across, down, _] = dispatch.teams();
        let id = [index % across, index / across % down, index / across / down].map(|id| id as u32);
        let size = [0, 1, 2].map(|axis| {
            dispatch.team_size[axis].min(dispatch.grid_size[axis] - id[axis] * dispatch.team_size[axis])
        });
        let waves = size.iter().product::<u32>().div_ceil(LANES as u32);

        let memory = dispatch.gpu.memory;
        let scratch = match u64::from(waves) * dispatch.scratch_per_wave() {
            0 => None,
            bytes => Some(Scratch {
                memory,
                block: memory.allocate_device(dispatch.gpu.device, bytes, PAGE).ok()?,
            }),
        };
        let base = scratch.as_ref().map_or(0, |scratch| scratch.block.start());
        let stacks = match scratch {
            _ if !dispatch.name.contains("._omp_fn.") => None,
            // GCC 12 keeps its stacks in the private segments.
            Some(_) => Some((base, dispatch.scratch_per_wave())),
            None => dispatch.soft_stacks().map(|(base, size)| {
                (base.wrapping_add(size.wrapping_mul(index).wrapping_mul(waves.into())), size)
            }),
        };
        let start = Start { dispatch, id, size, waves, scratch: base, stacks };
        Some(Self {
            index,
            runnable: (0..waves).map(|number| (number, Box::new(start.wave(number)))).collect(),
            at_barrier: Vec::new(),
            turns_in_step: 0,
            lds: vec![POISON; dispatch.group_bytes as usize].into(),
            _scratch: scratch,
        })
    }

    pub fn advance(
        &mut self,
        dispatch: &Dispatch,
        view: &mut View,
        rng: &mut Rng,
        traffic: Option<&mut Traffic>,
        mut watch: Option<&mut Watch>,
    ) -> Result<Step, Box<KernelFault>> {
        let mut spaces = Spaces {
            global: view,
            lds: &mut self.lds,
            private_bytes: dispatch.private_bytes.into(),
            traffic,
        };
        let (mut executed, mut slept) = (0, 0);
        let mut outcome = Ok(Step::Running);
        while executed + slept < SLICE && matches!(outcome, Ok(Step::Running)) {
            let (chosen, turn) = match (self.runnable.len(), self.turns_in_step) {
                (1, _) => (0, SLICE),
                (waves, 0) => (rng.usize(..waves), 1 << rng.u32(..=LONGEST_TURN_LOG2)),
                (waves, turns) => (turns % waves, TURN_IN_STEP),
            };
            self.turns_in_step = self.turns_in_step.saturating_sub(1);
            let (number, wave) = &mut self.runnable[chosen];
            let mut run = Run { pc: wave.pc, executed: 0 };
            let stop = match &mut watch {
                None => run.go(wave, &mut spaces, dispatch, turn, |_, _, _| {}),
                Some(watch) => {
                    watch.thread = Thread { team: self.index, index: *number };
                    let sites = |pc| dispatch.site(pc);
                    run.go(wave, &mut spaces, dispatch, turn, |inst, wave, spaces| {
                        watch.before(inst, wave, spaces, &sites)
                    })
                }
            };
            match stop {
                Ok(()) => {}
                Err(Stop::Sleep) => slept += SLEEP_COST,
                Err(Stop::Barrier) => self.at_barrier.push(self.runnable.swap_remove(chosen)),
                Err(Stop::End) => drop(self.runnable.swap_remove(chosen)),
                Err(Stop::Fault(fault)) => {
                    outcome = Err(dispatch.explain(self.index, *number, wave, run.pc, *fault))
                }
            }
            executed += run.executed;
            if self.runnable.is_empty() {
                std::mem::swap(&mut self.runnable, &mut self.at_barrier);
                self.turns_in_step = ROUNDS_IN_STEP * self.runnable.len();
                watch.iter_mut().for_each(|watch| watch.checker.barrier(self.index));
            }
            if self.runnable.is_empty() {
                watch.iter_mut().for_each(|watch| watch.checker.end_team(self.index));
                outcome = Ok(Step::Done);
            }
        }
        if !dispatch.descriptor.is_blit() {
            stats::update(|stats| stats.instructions += u64::from(executed));
        }
        outcome
    }
}

/// One turn of a wave.
struct Run {
    /// The latest instruction.
    pc: u64,
    executed: u32,
}

impl Run {
    #[inline(always)]
    fn go(
        &mut self,
        wave: &mut Wave,
        spaces: &mut Spaces,
        dispatch: &Dispatch,
        limit: u32,
        mut watch: impl FnMut(&Instruction, &mut Wave, &mut Spaces),
    ) -> Result<(), Stop> {
        let available = dispatch.descriptor.registers(dispatch.gpu.processor.family);
        let mut code = self.find_code(wave, dispatch)?;
        while self.executed < limit {
            let inst = self.fetch(wave, dispatch, &mut code)?;
            if !inst.registers.fit_in(available) {
                let problem =
                    "the instruction uses more vector registers than the kernel's descriptor asks for";
                return Err(Stop::fault(wave.first_lane(), Cause::Illegal(problem.into())));
            }
            watch(inst, wave, spaces);
            wave.pc += u64::from(inst.bytes);
            self.executed += 1;
            inst.execute(wave, spaces)?;
        }
        // A wild jump is reported now, while the instruction that made it is still known.
        self.find_code(wave, dispatch).map(drop)
    }

    #[inline(always)]
    fn fetch<'a>(
        &mut self,
        wave: &Wave,
        dispatch: &'a Dispatch,
        code: &mut &'a Code,
    ) -> Result<&'a Instruction, Stop> {
        if let Some(inst) = code.cached(wave.pc) {
            self.pc = wave.pc;
            return Ok(inst);
        }
        *code = self.find_code(wave, dispatch)?;
        self.pc = wave.pc;
        code.decode(wave.pc).map_err(|cause| Stop::fault(wave.first_lane(), cause))
    }

    fn find_code<'a>(&self, wave: &Wave, dispatch: &'a Dispatch) -> Result<&'a Code, Stop> {
        dispatch.code_at(wave.pc).ok_or_else(|| Stop::fault(wave.first_lane(), Cause::BadJump(wave.pc)))
    }
}

impl Dispatch {
    fn scratch_per_wave(&self) -> u64 {
        u64::from(self.private_bytes).next_multiple_of(16) * LANES as u64
    }

    fn code_at(&self, pc: u64) -> Option<&Code> {
        self.code.iter().map(|code| &**code).find(|code| code.holds(pc))
    }

    pub(super) fn site(&self, pc: u64) -> Site {
        self.code_at(pc)
            .map_or_else(|| Site { function: format!("{pc:#x}"), source: None }, |code| code.site(pc))
    }

    /// The block of stacks and the size of each, as GCC 13 and later pass them.
    fn soft_stacks(&self) -> Option<(u64, u64)> {
        const BASE_OFFSET: u64 = 40;
        const SIZE_OFFSET: u64 = 52;
        let mut view = self.gpu.view();
        let mut argument = |offset, size| view.load(self.kernarg_address.wrapping_add(offset), size).ok();
        argument(BASE_OFFSET, 8).zip(argument(SIZE_OFFSET, 4))
    }

    fn explain(&self, team: u64, thread: u32, wave: &Wave, pc: u64, fault: LaneFault) -> Box<KernelFault> {
        let instruction = self.code_at(pc).and_then(|code| code.decode(pc).ok());
        Box::new(KernelFault {
            kernel: self.name.clone(),
            team,
            thread,
            lane: fault.lane as u32,
            site: self.site(pc),
            callers: Caller::list(&wave.stack.calls(), |&call| self.site(call)),
            instruction: instruction.map_or_else(|| "(unknown instruction)".into(), Instruction::to_string),
            cause: fault.cause,
        })
    }
}

/// What the hardware knows when it starts a team's waves.
struct Start<'a> {
    dispatch: &'a Dispatch,
    id: [u32; 3],
    size: [u32; 3],
    waves: u32,
    scratch: u64,
    /// Where the first wave's stack is and how large each is, if GCC made the kernel.
    stacks: Option<(u64, u64)>,
}

impl Start<'_> {
    fn wave(&self, number: u32) -> Wave {
        let Dispatch { descriptor, gpu, entry, .. } = self.dispatch;
        let first_item = number * LANES as u32;
        let lanes = (self.size.iter().product::<u32>() - first_item).min(LANES as u32);
        let mut wave =
            Wave::new(*entry, u64::MAX >> (64 - lanes), descriptor.registers(gpu.processor.family));
        self.set_scalars(&mut wave, number);
        wave.stack.bounds = self.stack(number);

        let [width, height, _] = self.size;
        for (lane, item) in (first_item..first_item + lanes).enumerate() {
            let ids = [item % width, item / width % height, item / width / height];
            let ids = &ids[..descriptor.work_item_ids()];
            if matches!(gpu.processor.family, Family::Cdna2 | Family::Cdna3) {
                wave.vectors[0][lane] = ids.iter().rfold(0, |packed, id| packed << 10 | id);
            } else {
                wave.vectors.iter_mut().zip(ids).for_each(|(register, &id)| register[lane] = id);
            }
        }
        wave
    }

    fn stack(&self, number: u32) -> Option<Range<u64>> {
        let (first, size) = self.stacks?;
        let start = first.checked_add(size * u64::from(number))?;
        Some(start..start.checked_add(size)?)
    }

    fn set_scalars(&self, wave: &mut Wave, number: u32) {
        const SWIZZLE_ENABLED: u64 = 1 << 63;
        let dispatch = self.dispatch;
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        // GCC 12 takes the buffer's base for a flat address, and keeps its stack there.
        let [base_low, base_high] = halves(self.scratch | SWIZZLE_ENABLED);
        let user: [&[u32]; 7] = [
            &[base_low, base_high, (u64::from(self.waves) * dispatch.scratch_per_wave()) as u32, 0],
            &halves(dispatch.packet_address),
            &halves(dispatch.queue_address),
            &halves(dispatch.kernarg_address),
            &halves(dispatch.id),
            &halves(self.scratch),
            &[dispatch.private_bytes.wrapping_add(3) & !3],
        ];
        let system: [&[u32]; 5] = [
            &self.id[0..1],
            &self.id[1..2],
            &self.id[2..3],
            &[u32::from(number == 0) << 31 | self.waves],
            &[(u64::from(number) * dispatch.scratch_per_wave()) as u32],
        ];
        let descriptor = &dispatch.descriptor;
        pack(&mut wave.scalars, &user, descriptor.user_registers());
        pack(&mut wave.scalars[descriptor.first_system_register()..], &system, descriptor.system_registers());
    }
}

/// Fills consecutive registers with those of `values` whose bits are set in `wanted`.
fn pack(registers: &mut [u32], values: &[&[u32]], wanted: u32) {
    let chosen = values.iter().enumerate().filter(|(bit, _)| wanted >> bit & 1 == 1);
    registers
        .iter_mut()
        .zip(chosen.flat_map(|(_, words)| *words))
        .for_each(|(register, &word)| *register = word);
}
