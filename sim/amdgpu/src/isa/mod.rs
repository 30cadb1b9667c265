//! The gfx9 instruction set, as AMD's "Vega" and CDNA reference guides describe it.
//!
//! The table in [`ops`] lists each instruction once, and drives decoding, execution and
//! disassembly alike.

mod call_stack;
mod cross_lane;
mod decode;
mod display;
mod float;
mod lanes;
mod operand;
mod ops;
mod sdwa;
mod spaces;
mod value;
mod watch;
mod wave;

use gompx_sim_core::fault::Cause;

use self::cross_lane::Dpp;
pub use self::decode::decode;
use self::operand::Operand;
use self::ops::{Handler, Op};
use self::sdwa::Sdwa;
pub use self::spaces::{LDS_APERTURE, PRIVATE_APERTURE, Spaces};
pub use self::watch::Watch;
pub use self::wave::{LANES, RegisterCounts, Wave};

/// A decoded instruction.
pub struct Instruction {
    /// The handler of `op`, one load nearer.
    run: Handler,
    op: &'static Op,
    pub bytes: u8,
    /// How many vector registers a wave must have to execute it.
    pub registers: RegisterCounts,
    result: Operand,
    /// Where a vector instruction leaves its carries or comparison results.
    flags: Operand,
    sources: [Operand; 3],
    /// An address offset, or the 16 bits of a program control instruction.
    immediate: i32,
    modifiers: Modifiers,
    form: Form,
}

#[derive(Clone, Copy, Default)]
struct Modifiers {
    /// A bit for each source.
    abs: u8,
    neg: u8,
    clamp: bool,
    /// Multiplies the result by 1, 2, 4 or 0.5.
    omod: u8,
    glc: bool,
    slc: bool,
}

/// Which of its encodings a vector instruction has.
#[derive(Clone, Copy)]
enum Form {
    Short,
    Long,
    Sdwa(Sdwa),
    Dpp(Dpp),
}

/// Why a wave does not go straight on to its next instruction.
#[derive(Debug)]
pub enum Stop {
    Sleep,
    Barrier,
    End,
    Fault(Box<LaneFault>),
}

#[derive(Debug)]
pub struct LaneFault {
    pub lane: usize,
    pub cause: Cause,
}

impl Stop {
    #[cold]
    pub fn fault(lane: usize, cause: Cause) -> Self {
        Self::Fault(Box::new(LaneFault { lane, cause }))
    }
}

impl Instruction {
    /// The wave's program counter must already point past the instruction.
    #[inline(always)]
    pub fn execute(&self, wave: &mut Wave, spaces: &mut Spaces) -> Result<(), Stop> {
        (self.run)(wave, spaces, self)
    }
}

#[cfg(test)]
mod tests;
