//! Calls, returns and exits. Strands can be in different calls, so a warp's frames form a tree.

use std::ops::{Index, IndexMut};

use gompx_sim_core::fault::Cause;

use super::{Strand, Warp};
use crate::exec::kernel::Launch;
use crate::exec::registers::Registers;
use crate::exec::spaces::MAX_STACK_BYTES;
use crate::exec::{Fault, Mask, first_lane, lanes_of};
use crate::isa::{Call, Code, Control, Op, Reg};

#[derive(Default)]
pub struct Frame {
    pub function: usize,
    pub depth: u32,
    pub registers: Registers,
    /// The calling frame, and the call instruction in it.
    caller: Option<(usize, usize)>,
}

impl Frame {
    pub fn code<'a>(&self, launch: &'a Launch) -> &'a Code {
        launch.module.code(self.function)
    }
}

/// Frames are reused, so that a call allocates nothing.
#[derive(Default)]
pub struct Frames {
    all: Vec<Frame>,
    unused: Vec<usize>,
}

impl Frames {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The function and instruction of each call that led to a frame, innermost first.
    pub fn calls_to(&self, index: usize) -> Vec<(usize, usize)> {
        let calls = std::iter::successors(self[index].caller, |&(frame, _)| self[frame].caller);
        calls.map(|(frame, pc)| (self[frame].function, pc)).collect()
    }

    /// The function and instruction that called a frame.
    pub fn call_to(&self, index: usize) -> Option<(usize, usize)> {
        self[index].caller.map(|(frame, pc)| (self[frame].function, pc))
    }

    fn open(
        &mut self,
        launch: &Launch,
        function: usize,
        lanes: Mask,
        caller: Option<(usize, usize)>,
    ) -> usize {
        let index = self.unused.pop().unwrap_or_else(|| {
            self.all.push(Frame::default());
            self.all.len() - 1
        });
        let depth = caller.map_or(0, |(frame, _)| self[frame].depth + 1);
        let frame = &mut self[index];
        (frame.function, frame.depth, frame.caller) = (function, depth, caller);
        frame.registers.reset(lanes, &frame.code(launch).registers);
        index
    }

    /// Takes `lanes` out of a frame, and returns its caller.
    fn vacate(&mut self, index: usize, lanes: Mask) -> Option<(usize, usize)> {
        self[index].registers.owners &= !lanes;
        if self[index].registers.owners == 0 {
            self.unused.push(index);
        }
        self[index].caller
    }

    fn pass(&mut self, lanes: Mask, (to, targets): (usize, &[Reg]), (from, sources): (usize, &[Reg])) {
        let [to, from] = self.all.get_disjoint_mut([to, from]).expect("a frame is not its own caller");
        for (&target, &source) in targets.iter().zip(sources) {
            to.registers.copy_from(target, lanes, &from.registers, source);
        }
        if !(to.registers.taints.is_empty() && from.registers.taints.is_empty()) {
            for (target, source) in targets.iter().zip(sources) {
                to.registers.taints.set(
                    target.0,
                    lanes.into(),
                    from.registers.taints.get(source.0, lanes.into()),
                );
            }
        }
    }
}

impl Index<usize> for Frames {
    type Output = Frame;

    fn index(&self, index: usize) -> &Frame {
        &self.all[index]
    }
}

impl IndexMut<usize> for Frames {
    fn index_mut(&mut self, index: usize) -> &mut Frame {
        &mut self.all[index]
    }
}

/// These act on the warp's first strand.
impl Warp {
    pub(super) fn enter_kernel(&mut self, launch: &Launch) -> Result<(), Fault> {
        let lanes = self.strands[0].lanes;
        let index = self.frames.open(launch, launch.kernel, lanes, None);
        let frame = &mut self.frames[index];
        let words = launch.arguments.iter().flat_map(|argument| argument.chunks(8));
        for (&param, word) in frame.code(launch).params.iter().zip(words) {
            let mut bytes = [0; 8];
            bytes[..word.len()].copy_from_slice(word);
            frame.registers.set(param, lanes, u64::from_le_bytes(bytes));
        }
        self.reserve_stack(launch, index, MAX_STACK_BYTES)
    }

    fn reserve_stack(&mut self, launch: &Launch, frame: usize, top: u64) -> Result<(), Fault> {
        let frame = &mut self.frames[frame];
        let (code, lanes) = (frame.code(launch), frame.registers.owners);
        let start = (self.local.push(lanes, top, code.stack_bytes(), code.frame_align))
            .map_err(|cause| Fault::new(first_lane(lanes), cause))?;
        frame.registers.set(Reg::FRAME, lanes, start);
        frame.registers.set(Reg::STACK, lanes, start);
        Ok(())
    }

    pub(super) fn call(&mut self, launch: &Launch, call: &Call) -> Result<(), Fault> {
        let Strand { mut lanes, frame: caller, pc, .. } = self.strands[0];
        let registers = &self.frames[caller].registers;
        let address = registers.get(call.callee, first_lane(lanes));
        if registers.uniform(call.callee).is_none() {
            // Lanes that call something else stay behind, and call it next.
            let same = lanes_of(lanes).filter(|&lane| registers.get(call.callee, lane) == address);
            lanes = same.fold(0, |mask, lane| mask | 1 << lane);
        }
        let top = registers.uniform(Reg::STACK);
        let top =
            top.or_else(|| lanes_of(lanes).map(|lane| registers.get(Reg::STACK, lane)).min()).unwrap_or(0);
        let function = launch.module.function_at(address);
        let function = function.ok_or_else(|| Fault::new(first_lane(lanes), Cause::BadJump(address)))?;
        self.split(lanes, 0);

        let callee = self.frames.open(launch, function, lanes, Some((caller, pc)));
        self.reserve_stack(launch, callee, top)?;
        self.frames.pass(lanes, (callee, &launch.module.code(function).params), (caller, &call.arguments));
        (self.strands[0].frame, self.strands[0].pc) = (callee, 0);
        Ok(())
    }

    pub(super) fn leave(&mut self, launch: &Launch) {
        let Strand { lanes, frame: callee, .. } = self.strands[0];
        let Some((caller, pc)) = self.frames[callee].caller else { return self.exit(launch) };
        let Op::Control(Control::Call(call)) = &self.frames[caller].code(launch).instructions[pc].op else {
            unreachable!("only a call makes a frame");
        };
        self.frames.pass(lanes, (caller, &call.results), (callee, &self.frames[callee].code(launch).results));
        self.frames.vacate(callee, lanes);
        (self.strands[0].frame, self.strands[0].pc) = (caller, pc + 1);
    }

    pub(super) fn exit(&mut self, launch: &Launch) {
        let Strand { lanes, mut frame, .. } = self.strands.remove(0);
        while let Some((caller, _)) = self.frames.vacate(frame, lanes) {
            frame = caller;
        }
        self.complete_exchanges(launch);
    }
}
