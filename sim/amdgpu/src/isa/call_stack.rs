//! What hardware does not know of a wave: the calls that it is in, and where its stack must end.

use std::collections::VecDeque;
use std::ops::Range;

use gompx_sim_core::fault::Cause;

use super::operand::Operand;
use super::{Instruction, Spaces, Stop, Wave};

/// GCC's is in `s[16:17]`, and grows upwards.
const STACK_POINTER: u8 = 16;
const CALL_BYTES: u64 = 4;
/// Bounds the memory that code which never returns from its calls can take.
const CALLS_REMEMBERED: usize = 1 << 16;

#[derive(Default)]
pub struct CallStack {
    /// Known only for GCC's kernels. On hardware, an overflow silently overwrites the next wave's stack.
    pub bounds: Option<Range<u64>>,
    return_addresses: VecDeque<u64>,
}

impl CallStack {
    /// The addresses of the calls in progress, innermost first.
    pub fn calls(&self) -> Vec<u64> {
        self.return_addresses.iter().rev().map(|address| address - CALL_BYTES).collect()
    }

    pub(super) fn innermost_call(&self) -> Option<u64> {
        self.return_addresses.back().map(|address| address - CALL_BYTES)
    }

    pub(super) fn note_call(&mut self, return_address: u64) {
        if self.return_addresses.len() == CALLS_REMEMBERED {
            self.return_addresses.pop_front();
        }
        self.return_addresses.push_back(return_address);
    }

    /// One instruction serves for returns and for long jumps.
    pub(super) fn note_jump(&mut self, target: u64) {
        if self.return_addresses.back() == Some(&target) {
            self.return_addresses.pop_back();
        }
    }
}

impl Instruction {
    /// Has an instruction that completes a new stack pointer check it, at no cost to any other.
    pub(super) fn watch_stack(&mut self) {
        let Operand::Scalar(span) = self.result else { return };
        if span.first + self.op.result.registers() == STACK_POINTER + 2 {
            self.run = run_and_check_stack;
        }
    }
}

fn run_and_check_stack(wave: &mut Wave, spaces: &mut Spaces, inst: &Instruction) -> Result<(), Stop> {
    (inst.op.run)(wave, spaces, inst)?;
    let address = wave.pair(STACK_POINTER);
    match &wave.stack.bounds {
        Some(stack) if address > stack.end => Err(Stop::fault(
            wave.first_lane(),
            Cause::StackOverflow { address, size: stack.end - stack.start },
        )),
        _ => Ok(()),
    }
}
