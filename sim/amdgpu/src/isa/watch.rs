//! Shows the checker what each instruction is about to do.

use gompx_sim_core::check::{
    self, Access, Flow, LANE_MEMORY, LaneUse, Operation, TEAM_MEMORY, Taint, Thread,
};
use gompx_sim_core::fault::{KernelFault, Site};
use gompx_sim_core::memory::View;

use super::operand::{EXEC, Operand, VCC};
use super::ops::{Atomic, Encoding, Transfer};
use super::spaces::Place;
use super::value::Type;
use super::wave::lanes_in;
use super::{Form, Instruction, LANES, Spaces, Wave};

/// Registers are numbered for their taints as scalars, then SCC, then vectors and accumulators.
const SCC: u32 = 256;
const VECTORS: u32 = 512;
const ACCUMULATORS: u32 = 1024;
const ALL_LANES: u64 = !0;

/// What the checker needs to know of an instruction that does not reach memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Data(Flow),
    /// GCC writes back or invalidates caches around an atomic operation that releases or acquires.
    Fence,
    /// It branches on this register.
    Branch(u32),
    ReadLane,
    WriteLane,
}

impl Role {
    pub fn of(name: &str) -> Self {
        let mut words = name.split('_');
        match (words.next().unwrap_or_default(), words.next().unwrap_or_default()) {
            ("buffer", _) | (_, "dcache") => Self::Fence,
            (_, "cbranch") if name.contains("scc") => Self::Branch(SCC),
            (_, "cbranch") if name.contains("vcc") => Self::Branch(VCC.into()),
            (_, "readlane" | "readfirstlane") => Self::ReadLane,
            (_, "writelane") => Self::WriteLane,
            (_, "cndmask" | "cselect") => Self::Data(Flow::Selects),
            // A vectorised loop loads the gaps between the elements that it wants, and permutes them away.
            ("ds", _) | (_, "and" | "or" | "xor" | "andn2" | "orn2" | "movk") => Self::Data(Flow::Masks),
            (_, "mov" | "accvgpr" | "sext" | "cvt") => Self::Data(Flow::Moves),
            (_, shift) if ["lshl", "lshr", "ashr"].iter().any(|it| shift.starts_with(it)) => {
                Self::Data(Flow::Moves)
            }
            _ => Self::Data(Flow::Computes),
        }
    }
}

pub struct Watch {
    pub checker: Box<dyn check::Kernel>,
    pub thread: Thread,
}

/// Finds the place of an instruction in the source.
type Sites<'a> = &'a dyn Fn(u64) -> Site;

struct Gpu<'a>(&'a mut View, Sites<'a>);

impl check::Gpu for Gpu<'_> {
    fn load(&mut self, address: u64, size: u64) -> Option<u64> {
        self.0.load(address, size).ok()
    }

    fn site(&self, pc: u64) -> Site {
        self.1(pc)
    }
}

impl Watch {
    pub fn begin(name: &str, arguments: u64, view: &mut View, sites: Sites) -> Option<Self> {
        let checker = check::checker()?;
        let table = view.load(arguments, 8).unwrap_or(0);
        let checker = checker.begin_kernel(name, table, &mut Gpu(view, sites));
        Some(Self { checker, thread: Thread { team: 0, index: 0 } })
    }

    pub fn end(mut self, fault: Option<&KernelFault>, view: &mut View, sites: Sites) {
        self.checker.end(fault, &mut Gpu(view, sites));
    }

    /// The wave's program counter is still at the instruction.
    #[inline(always)]
    pub fn before(&mut self, inst: &Instruction, wave: &mut Wave, spaces: &mut Spaces, sites: Sites) {
        match (inst.op.transfer, inst.op.role) {
            (Some(transfer), _) => self.access(transfer, inst, wave, spaces, sites),
            (None, Role::Fence) => self.checker.fence(self.thread),
            _ if wave.taints.is_empty() => {}
            _ => {
                if let Some(deciding) = wave.follow_taints(inst) {
                    self.checker.decide(deciding, &mut Gpu(spaces.global, sites));
                }
            }
        }
    }

    fn access(
        &mut self,
        transfer: Transfer,
        inst: &Instruction,
        wave: &mut Wave,
        spaces: &mut Spaces,
        sites: Sites,
    ) {
        let encoding = inst.op.encoding;
        let lanes = if encoding == Encoding::Smem { 1 } else { wave.exec() };
        if lanes == 0 {
            return;
        }
        if let Some(address) = wave.taint(inst.sources[0], lanes) {
            self.checker.decide(address, &mut Gpu(spaces.global, sites));
        }
        let (bytes, operation) = match transfer {
            Transfer::Load { bytes, .. } => (bytes, Operation::Load),
            Transfer::Store { bytes }
            | Transfer::Atomic { bytes, change: Atomic::Swap | Atomic::CompareSwap | Atomic::CompareStore } => {
                (bytes, Operation::Store)
            }
            Transfer::Atomic { bytes, .. } => (bytes, Operation::Update),
        };
        // GCC sets GLC on its atomic loads and stores.
        let is_atomic = inst.modifiers.glc || matches!(transfer, Transfer::Atomic { .. });
        // It makes even a `seq_cst` update of a compare-and-swap alone.
        if matches!(transfer, Transfer::Atomic { change: Atomic::CompareSwap | Atomic::CompareStore, .. }) {
            self.checker.fence(self.thread);
        }
        let mut addresses = [0; LANES];
        for lane in lanes_in(lanes) {
            addresses[lane] = match inst.place(encoding, wave, lane) {
                Place::Global(address) => address % TEAM_MEMORY,
                Place::Lds(offset) => TEAM_MEMORY | offset,
                Place::Private { offset, .. } => LANE_MEMORY | offset,
            };
        }
        let size = if bytes.is_multiple_of(8) { 8 } else { bytes.min(4) };
        let of = if size == 8 { Type::U64 } else { Type::B32 };
        for offset in (0..bytes).step_by(size.into()) {
            let [data, result] = [inst.sources[1], inst.result].map(|it| it.part(offset / 4, of.registers()));
            let changes = match operation {
                Operation::Store if !is_atomic => check::changes(
                    lanes,
                    &addresses,
                    size.into(),
                    |lane| wave.read(data, of, lane),
                    |lane| match addresses[lane] {
                        address @ ..TEAM_MEMORY => spaces.global.load(address, size.into()).ok(),
                        _ => spaces
                            .load(inst.place(encoding, wave, lane).after(offset.into()), size.into())
                            .ok(),
                    },
                ),
                _ => lanes,
            };
            let access = Access {
                thread: self.thread,
                pc: wave.pc,
                caller: wave.stack.innermost_call(),
                operation,
                is_atomic,
                size: size.into(),
                lanes,
                addresses: &addresses,
                // Only the vectoriser uses more than one lane, and it keeps a loop's meaning.
                lane_use: LaneUse::Together,
                changes,
                taint: wave.taint(data, lanes),
            };
            let loaded = self.checker.access(&access, &mut Gpu(spaces.global, sites));
            if loaded.is_some() || !wave.taints.is_empty() {
                wave.set_taint(result, lanes, loaded);
            }
            if offset + size < bytes {
                lanes_in(lanes).for_each(|lane| addresses[lane] += u64::from(size));
            }
        }
    }
}

impl Operand {
    /// `count` of its registers, after the first `skip`.
    fn part(mut self, skip: u8, count: u8) -> Self {
        if let Self::Scalar(span) | Self::Vector(span) | Self::Accumulator(span) = &mut self {
            (span.first, span.count) = (span.first.wrapping_add(skip), count);
        }
        self
    }

    fn taint_numbers(self) -> impl Iterator<Item = u32> {
        let (file, first, count) = match self {
            Self::Scalar(span) => (0, span.first, span.count),
            Self::Vector(span) => (VECTORS, span.first, span.count),
            Self::Accumulator(span) => (ACCUMULATORS, span.first, span.count),
            _ => (0, 0, 0),
        };
        (file + u32::from(first)..).take(count.into())
    }
}

impl Wave {
    /// A pair counts only where both halves are undefined, since compilers move two members as one.
    #[inline]
    fn taint(&self, operand: Operand, lanes: u64) -> Option<Taint> {
        if self.taints.is_empty() {
            return None;
        }
        let mut halves = operand.taint_numbers().map(|register| self.taints.get(register, lanes));
        halves.next()?.and_then(|first| halves.try_fold(first, |both, half| both.within(half?.lanes)))
    }

    /// A scalar register has one value for all lanes.
    fn set_taint(&mut self, operand: Operand, lanes: u64, taint: Option<Taint>) {
        let (lanes, taint) = match operand {
            Operand::Scalar(_) => (ALL_LANES, taint.map(|it| Taint { lanes: ALL_LANES, ..it })),
            _ => (lanes, taint),
        };
        operand.taint_numbers().for_each(|register| self.taints.set(register, lanes, taint));
    }

    /// Returns an undefined value that decides what runs next.
    fn follow_taints(&mut self, inst: &Instruction) -> Option<Taint> {
        let is_vector = matches!(inst.op.encoding, Encoding::Vector | Encoding::Ds);
        let lanes = if is_vector { self.exec() } else { ALL_LANES };
        let named_lane = || match inst.sources[1] {
            Operand::None => 1 << self.first_lane(),
            lane => 1 << (self.read(lane, Type::B32, 0) % LANES as u64),
        };
        let flow = match inst.op.role {
            Role::Data(flow) => flow,
            Role::Branch(register) => return self.taints.get(register, ALL_LANES),
            _ => {
                let lane = named_lane();
                self.set_taint(inst.result, lane, self.taint(inst.sources[0], lane));
                return None;
            }
        };
        let sources = [0, 1, 2].map(|index| match inst.op.sources[index] {
            Type::Flag if !is_vector => self.taints.get(SCC, ALL_LANES),
            _ => self.taint(inst.sources[index], lanes),
        });
        let takes_first = || match is_vector {
            true => !self.read(inst.sources[2], Type::U64, 0),
            false => u64::from(self.scc).wrapping_neg(),
        };
        let mut result = flow.apply(sources, takes_first);
        // GCC uses DPP to combine all the lanes.
        if let (Form::Dpp(_), Some(result)) = (inst.form, &mut result) {
            result.lanes = ALL_LANES;
        }
        if inst.op.result != Type::None {
            self.set_taint(inst.result, lanes, result);
        }
        match (inst.op.has_flag, is_vector) {
            (true, true) => inst.flags.taint_numbers().for_each(|it| self.taints.set(it, ALL_LANES, result)),
            (true, false) => self.taints.set(SCC, ALL_LANES, result),
            (false, _) => {}
        }
        let exec = self.taints.get(EXEC.into(), ALL_LANES)?;
        [EXEC, EXEC + 1].into_iter().for_each(|half| self.taints.set(half.into(), ALL_LANES, None));
        Some(exec)
    }
}
