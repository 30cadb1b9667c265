//! A decoded function.

use std::sync::OnceLock;

use super::{Form, frame, order};
use crate::ptx::{Space, Type};

/// A slot in a call's register file. Constants and `.param` variables live there too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u32);

impl Reg {
    pub const ZERO: Self = Self(0);
    /// Takes results that nobody wants.
    pub const SINK: Self = Self(1);
    /// The local address of the call's `.local` variables.
    pub const FRAME: Self = Self(2);
    /// The lowest local address in use.
    pub const STACK: Self = Self(3);
    pub const RESERVED: usize = 4;
}

pub struct Code {
    pub instructions: Vec<Instruction>,
    /// Where each instruction starts in the text.
    pub positions: Vec<usize>,
    /// What each register holds when a call begins: a constant, or poison.
    pub registers: Vec<u64>,
    /// The type of each one that `.reg` declared, as far as the last of those.
    pub(super) types: Vec<Option<Type>>,
    pub(super) is_kernel: bool,
    /// One register for every eight bytes of each parameter.
    pub params: Vec<Reg>,
    pub results: Vec<Reg>,
    pub frame_size: u64,
    pub frame_align: u64,
    /// Whether it is one of GCC's OpenMP kernels, whose second and third parameters give the stacks.
    pub takes_soft_stacks: bool,
    pub(super) ranks: OnceLock<Vec<u32>>,
    pub(super) saved_bytes: OnceLock<u64>,
}

impl Code {
    /// For each instruction, its place in the order in which divergent lanes take turns.
    pub fn ranks(&self) -> &[u32] {
        self.ranks.get_or_init(|| order::ranks(&self.instructions))
    }

    /// About how much of the native stack a call takes on hardware: its variables, and the registers that it saves.
    pub fn stack_bytes(&self) -> u64 {
        self.frame_size.next_multiple_of(8) + self.saved_bytes.get_or_init(|| frame::saved_bytes(self))
    }
}

pub struct Instruction {
    pub guard: Option<Guard>,
    pub op: Op,
}

#[derive(Clone, Copy)]
pub struct Guard {
    pub predicate: Reg,
    pub negated: bool,
}

pub enum Op {
    Move {
        to: Reg,
        from: Reg,
    },
    Compute {
        form: &'static Form,
        to: Reg,
        from: [Reg; 3],
    },
    ReadSpecial {
        to: Reg,
        special: Special,
    },
    Load {
        to: Reg,
        place: Place,
    },
    Store {
        from: Reg,
        place: Place,
        /// Only the checker cares.
        is_atomic: bool,
    },
    Atomic(Box<Atomic>),
    Fence,
    Sleep,
    Alloca {
        to: Reg,
        size: Reg,
        align: u64,
    },
    /// Not a PTX instruction: it follows each change to GCC's soft-stack pointer.
    CheckStack {
        pointer: Reg,
    },
    Service {
        service: Service,
        to: Reg,
        from: [Reg; 2],
    },
    Branch {
        target: usize,
    },
    Control(Control),
    Trap,
    /// An instruction that could not be decoded, and why. No module that has one is loaded.
    Invalid(Box<str>),
}

/// What concerns more of the warp than one call's registers.
pub enum Control {
    Call(Box<Call>),
    Return,
    Exit,
    Collective(Box<Collective>),
    Barrier(Box<Barrier>),
}

/// A memory operand.
#[derive(Clone, Copy)]
pub struct Place {
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub base: Reg,
    pub offset: u64,
    pub ty: Type,
    /// The size of the whole vector for its first element, else the element's.
    pub align: u8,
    /// False for all but the first element of a vector, which hardware moves in one request.
    pub begins_request: bool,
}

pub struct Atomic {
    /// Takes the old value, then the operands.
    pub form: &'static Form,
    pub to: Reg,
    pub place: Place,
    pub operands: [Reg; 2],
}

pub struct Call {
    /// Holds the function's address.
    pub callee: Reg,
    pub arguments: Vec<Reg>,
    pub results: Vec<Reg>,
}

/// An exchange between the lanes of a warp.
pub struct Collective {
    pub kind: Exchange,
    /// Holds the lanes to wait for. The forms without `.sync` take whichever are there.
    pub members: Option<Reg>,
    pub to: Reg,
    pub value: Reg,
}

#[derive(Clone, Copy)]
pub enum Exchange {
    Sync,
    Vote(Vote),
    Shuffle { mode: Shuffle, lane: Reg, bounds: Reg, in_range: Reg },
}

#[derive(Clone, Copy)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
}

#[derive(Clone, Copy)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

pub struct Barrier {
    pub kind: BarrierKind,
    pub id: Reg,
    /// `None` for the whole block.
    pub threads: Option<Reg>,
    pub to: Reg,
    pub predicate: Reg,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BarrierKind {
    Sync,
    Arrive,
    And,
    Or,
    Count,
}

/// A special register. The number is an axis.
#[derive(Clone, Copy)]
pub enum Special {
    ThreadId(u8),
    BlockSize(u8),
    BlockId(u8),
    GridSize(u8),
    LaneId,
    WarpId,
    Multiprocessor,
    Multiprocessors,
    Clock,
    GlobalTimer,
    DynamicSharedSize,
    TotalSharedSize,
    /// Not a PTX register: the address of dynamic shared memory, which depends on the kernel.
    DynamicSharedStart,
}

#[derive(Clone, Copy)]
pub enum Service {
    Printf,
    Malloc,
    Free,
}
