//! A warp: its lanes split into strands where they diverge, and merge where they meet again.
//!
//! GCC's code needs lanes to run in lockstep whenever they can, because they share a soft stack.
//! So the strand that is furthest behind always runs: the one in the deepest call, and there the
//! one at the lowest rank. Only a strand that seems to spin gives way, as on Volta and later.

mod calls;
mod rendezvous;

use std::cmp::Reverse;

use gompx_sim_core::fault::{Caller, Cause, KernelFault};
use gompx_sim_core::memory::View;
use gompx_sim_core::traffic::Traffic;

use self::calls::Frames;
pub use self::rendezvous::Arrival;
use super::interpret::{Identity, Interpreter, Pause};
use super::kernel::Launch;
use super::spaces::{Local, Shared, Spaces};
use super::watch::Watch;
use super::{Fault, Mask, first_lane};
use crate::isa::Control;

/// How many instructions a strand runs before it lets lanes that are further ahead go on.
/// Letting them go is legal but upsets GCC's `simd` regions, so only a spin should last this long.
const PATIENCE: u32 = 1 << 26;
/// What one fruitless atomic operation costs in patience.
const POLL: u32 = PATIENCE / 64;

#[derive(Clone, Copy)]
struct Strand {
    lanes: Mask,
    frame: usize,
    pc: usize,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    /// It runs again when no other can.
    Yielded,
    /// At a shuffle, vote or `bar.warp.sync` that needs these lanes.
    AtExchange(Mask),
    AtBarrier,
}

impl Strand {
    fn can_run(&self) -> bool {
        matches!(self.state, State::Ready | State::Yielded)
    }

    fn resume(&mut self) {
        (self.pc, self.state) = (self.pc + 1, State::Ready);
    }
}

/// What a warp borrows from its team and its kernel.
pub struct Surroundings<'a> {
    pub launch: &'a Launch,
    pub global: &'a mut View,
    pub shared: &'a mut Shared,
    pub traffic: Option<&'a mut Traffic>,
    pub watch: Option<&'a mut Watch>,
}

pub enum Status {
    Running,
    /// Every lane that is left has reached a barrier.
    Arrived(Arrival),
    Exited,
}

pub struct Warp {
    identity: Identity,
    strands: Vec<Strand>,
    frames: Frames,
    local: Local,
    patience: u32,
}

impl Warp {
    pub fn new(launch: &Launch, team: u64, index: u32, lanes: Mask) -> Self {
        Self {
            identity: Identity::new(launch, team, index, lanes),
            strands: vec![Strand { lanes, frame: 0, pc: 0, state: State::Ready }],
            frames: Frames::default(),
            local: Local::new(launch.stack_bytes),
            patience: PATIENCE,
        }
    }

    /// Runs at most `budget` instructions, and takes those that ran from it.
    pub fn run(&mut self, around: &mut Surroundings, budget: &mut u32) -> Result<Status, Box<KernelFault>> {
        let launch = around.launch;
        if self.frames.is_empty() {
            self.enter_kernel(launch).map_err(|fault| self.describe(launch, fault))?;
        }
        while self.schedule(launch) {
            match self.run_strand(around, budget) {
                Ok(true) if *budget > 0 => {}
                Ok(_) => return Ok(Status::Running),
                Err(fault) => return Err(self.describe(launch, fault)),
            }
        }
        if self.strands.is_empty() {
            return Ok(Status::Exited);
        }
        self.arrival(launch).map(Status::Arrived).map_err(|cause| self.fault(launch, cause))
    }

    /// Merges the strands that have met and puts the one to run first, if there is one.
    fn schedule(&mut self, launch: &Launch) -> bool {
        if self.strands.len() > 1 {
            let frames = &self.frames;
            self.strands.sort_by_key(|strand| {
                let frame = &frames[strand.frame];
                (!strand.can_run(), Reverse(frame.depth), strand.frame, frame.code(launch).ranks()[strand.pc])
            });
            self.strands.dedup_by(|later, earlier| {
                let met = later.can_run() && (later.frame, later.pc) == (earlier.frame, earlier.pc);
                if met {
                    earlier.lanes |= later.lanes;
                }
                met
            });
        }
        match self.strands.iter().position(|strand| strand.state == State::Ready) {
            Some(0) => {}
            Some(index) => self.strands[..=index].rotate_right(1),
            None => self
                .strands
                .iter_mut()
                .filter(|strand| strand.can_run())
                .for_each(|strand| strand.state = State::Ready),
        }
        self.strands.first().is_some_and(Strand::can_run)
    }

    /// Runs the first strand until it pauses. Tells whether the warp can use more time.
    fn run_strand(&mut self, around: &mut Surroundings, budget: &mut u32) -> Result<bool, Fault> {
        let launch = around.launch;
        let (strand, others) = self.strands.split_first_mut().expect("a strand was scheduled");
        if let Some(watch) = &mut around.watch {
            watch.enter(launch, self.frames[strand.frame].function, self.frames.call_to(strand.frame));
        }
        let frame = &mut self.frames[strand.frame];
        let code = frame.code(launch);
        let rival = others.iter().find(|other| other.state == State::Ready && other.frame == strand.frame);
        let rival = rival.map(|rival| code.ranks()[rival.pc]);

        let mut interpreter = Interpreter {
            launch,
            identity: &self.identity,
            registers: &mut frame.registers,
            spaces: Spaces { global: around.global, shared: around.shared, local: &mut self.local },
            traffic: around.traffic.as_deref_mut(),
            progressed: false,
        };
        let before = *budget;
        let pause = match &mut around.watch {
            None => interpreter.run(code, strand.lanes, &mut strand.pc, budget, rival, |_, _, _, _| {}),
            Some(watch) => {
                let watch = |it: &mut Interpreter, pc, instruction: &_, lanes| {
                    watch.before(it, pc, instruction, lanes)
                };
                interpreter.run(code, strand.lanes, &mut strand.pc, budget, rival, watch)
            }
        }?;

        let polled = matches!(pause, Pause::Polled);
        self.patience = match others.is_empty() || interpreter.progressed {
            true => PATIENCE,
            false => self.patience.saturating_sub(before - *budget + if polled { POLL } else { 0 }),
        };
        match pause {
            Pause::Preempted | Pause::Polled if self.patience == 0 => {
                (strand.state, self.patience) = (State::Yielded, PATIENCE);
            }
            Pause::Preempted | Pause::Polled => {}
            Pause::Diverged(active) => self.split(active, 1),
            Pause::Control(Control::Call(call)) => self.call(launch, call)?,
            Pause::Control(Control::Return) => self.leave(launch),
            Pause::Control(Control::Exit) => self.exit(launch),
            Pause::Control(Control::Collective(collective)) => self.join_exchange(launch, collective),
            Pause::Control(Control::Barrier(_)) => strand.state = State::AtBarrier,
        }
        Ok(!polled)
    }

    /// Leaves only `kept` in the first strand. Its other lanes go on `skip` instructions later.
    fn split(&mut self, kept: Mask, skip: usize) {
        let strand = self.strands[0];
        if kept != strand.lanes {
            self.strands[0].lanes = kept;
            self.strands.push(Strand { lanes: strand.lanes & !kept, pc: strand.pc + skip, ..strand });
        }
    }

    /// A fault of the whole warp, at the instruction where it waits.
    pub fn fault(&self, launch: &Launch, cause: Cause) -> Box<KernelFault> {
        self.describe(launch, Fault::new(first_lane(self.strands[0].lanes), cause))
    }

    fn describe(&self, launch: &Launch, fault: Fault) -> Box<KernelFault> {
        let ((lane, cause), strand) = (*fault.0, self.strands[0]);
        let function = self.frames[strand.frame].function;
        Box::new(KernelFault {
            kernel: launch.module.function_name(launch.kernel).into(),
            team: self.identity.team,
            thread: self.identity.warp,
            lane: lane as u32,
            site: launch.module.site(function, strand.pc),
            callers: Caller::list(&self.frames.calls_to(strand.frame), |&(function, pc)| {
                launch.module.site(function, pc)
            }),
            instruction: launch.module.instruction_text(function, strand.pc),
            cause,
        })
    }
}
