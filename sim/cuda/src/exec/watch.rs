//! Shows the checker what each instruction is about to do.

use gompx_sim_core::check::{self, Access, Flow, LaneUse, Operation, Taint, Thread};
use gompx_sim_core::fault::{KernelFault, Site};
use gompx_sim_core::memory::View;

use super::interpret::Interpreter;
use super::kernel::Launch;
use super::spaces::{checked_address, checked_addresses, is_private};
use super::{Mask, first_lane};
use crate::isa::{Control, Exchange, Instruction, Op, Place, Reg, WARP_SIZE};
use crate::ptx::Target;

pub struct Watch {
    pub checker: Box<dyn check::Kernel>,
    /// The first instruction of the function that is running, and its call.
    function: u64,
    caller: Option<u64>,
    model: Model,
    /// Lanes' own memory is of no interest until an undefined value has been loaded.
    has_taints: bool,
}

enum Model {
    /// It enables more than one lane only in a vector loop.
    OpenAcc,
    /// Its lanes all do the same, unless the warp's word from this offset in shared memory is all ones.
    OpenMp(Option<u64>),
}

struct Gpu<'a>(&'a Launch, &'a mut View);

impl check::Gpu for Gpu<'_> {
    fn load(&mut self, address: u64, size: u64) -> Option<u64> {
        self.1.load(address, size).ok()
    }

    fn site(&self, pc: u64) -> Site {
        self.0.module.site_at(pc)
    }
}

impl Watch {
    pub fn begin(launch: &Launch, global: &mut View) -> Option<Self> {
        let (checker, program) = (check::checker()?, launch.module.program());
        let table =
            launch.arguments.first().and_then(|bytes| bytes.first_chunk().copied()).unwrap_or_default();
        let name = launch.module.function_name(launch.kernel);
        let model = match (launch.module.code(launch.kernel).takes_soft_stacks, program.find("__nvptx_uni")) {
            (false, _) => Model::OpenAcc,
            (true, Some(Target::Variable(index))) => Model::OpenMp(Some(program.shared_offset(index))),
            (true, _) => Model::OpenMp(None),
        };
        let checker = checker.begin_kernel(name, u64::from_le_bytes(table), &mut Gpu(launch, global));
        Some(Self { checker, function: 0, caller: None, model, has_taints: false })
    }

    pub fn end(mut self, launch: &Launch, global: &mut View, fault: Option<&KernelFault>) {
        self.checker.end(fault, &mut Gpu(launch, global));
    }

    pub fn enter(&mut self, launch: &Launch, function: usize, call: Option<(usize, usize)>) {
        self.function = launch.module.pc(function, 0);
        self.caller = call.map(|(function, instruction)| launch.module.pc(function, instruction));
    }

    #[inline(always)]
    pub fn before(&mut self, warp: &mut Interpreter, pc: usize, instruction: &Instruction, lanes: Mask) {
        let only_computes =
            matches!(instruction.op, Op::Move { .. } | Op::Compute { .. } | Op::Branch { .. });
        if !(only_computes && warp.registers.taints.is_empty()) {
            self.examine(warp, pc, instruction, lanes);
        }
    }

    fn examine(&mut self, warp: &mut Interpreter, pc: usize, instruction: &Instruction, mut lanes: Mask) {
        if let Some(guard) = instruction.guard {
            self.decide(warp, guard.predicate, lanes);
            let truth = warp.registers.truth(guard.predicate);
            lanes &= if guard.negated { !truth } else { truth };
            if lanes == 0 {
                return;
            }
        }
        let taint = |register: Reg| warp.registers.taints.get(register.0, lanes.into());
        let (to, result) = match instruction.op {
            Op::Move { to, from } => (to, taint(from)),
            // Filling a part of a parameter leaves the rest as the last call had it.
            Op::Compute { form, to, from: [old, field, _] }
                if old == to && form.inputs.len() == 3 && form.flow == Flow::Moves =>
            {
                (to, taint(field))
            }
            Op::Compute { form, to, from } => {
                (to, form.flow.apply(from.map(taint), || warp.registers.truth(from[2]).into()))
            }
            Op::Load { to, ref place } => (to, self.access(warp, pc, place, lanes, Operation::Load, None)),
            Op::Store { from, ref place, is_atomic } => {
                self.access(warp, pc, place, lanes, Operation::Store, Some((from, is_atomic)));
                return;
            }
            Op::Atomic(ref atomic) => {
                let operation =
                    if atomic.form.flow == Flow::Moves { Operation::Store } else { Operation::Update };
                let value = atomic.operands[atomic.form.inputs.len() - 2];
                self.access(warp, pc, &atomic.place, lanes, operation, Some((value, true)));
                (atomic.to, None)
            }
            Op::Fence => return self.checker.fence(thread(warp)),
            Op::Control(Control::Collective(ref collective)) => {
                self.checker.converge(thread(warp));
                warp.identity.has_exchanged.set(true);
                // GCC shuffles to broadcast the first lane, or to combine all of them.
                let is_shuffle = matches!(collective.kind, Exchange::Shuffle { .. });
                let first = taint(collective.value).and_then(|it| it.within(is_shuffle.into()));
                (collective.to, first.map(|it| Taint { lanes: !0, ..it }))
            }
            Op::Control(Control::Barrier(ref barrier)) => (barrier.to, None),
            Op::ReadSpecial { to, .. } | Op::Alloca { to, .. } | Op::Service { to, .. } => (to, None),
            _ => return,
        };
        if result.is_some() || !warp.registers.taints.is_empty() {
            warp.registers.taints.set(to.0, lanes.into(), result);
        }
    }

    #[inline(always)]
    fn decide(&mut self, warp: &mut Interpreter, register: Reg, lanes: Mask) {
        if let Some(taint) = warp.registers.taints.get(register.0, lanes.into()) {
            self.checker.decide(taint, &mut Gpu(warp.launch, warp.spaces.global));
        }
    }

    /// `stored` is the register with the value, and whether the instruction is atomic.
    fn access(
        &mut self,
        warp: &mut Interpreter,
        pc: usize,
        place: &Place,
        active: Mask,
        operation: Operation,
        stored: Option<(Reg, bool)>,
    ) -> Option<Taint> {
        self.decide(warp, place.base, active);
        let (first, registers) = (first_lane(active), &*warp.registers);
        let is_private = is_private(place, registers.get(place.base, first));
        if is_private && !self.has_taints {
            return None;
        }
        let common = registers.uniform(place.base).filter(|_| !is_private);
        let varies =
            common.is_none() && !is_private || stored.is_some_and(|(it, _)| registers.uniform(it).is_none());
        let lane_use = match self.model {
            _ if active.is_power_of_two() => LaneUse::One,
            Model::OpenAcc => LaneUse::Iterations,
            // A loop that calls nothing leaves the word alone.
            Model::OpenMp(_) if varies => LaneUse::Iterations,
            Model::OpenMp(words) => {
                let word =
                    words.and_then(|it| warp.spaces.shared.load_u32(it + 4 * u64::from(warp.identity.warp)));
                let (is_in_simd, has_exchanged) = (word == Some(u32::MAX), &warp.identity.has_exchanged);
                has_exchanged.set(has_exchanged.get() && is_in_simd);
                // After a reduction's shuffles, every lane stores the result.
                if is_in_simd && !has_exchanged.get() { LaneUse::Iterations } else { LaneUse::Together }
            }
        };
        let (one, each);
        // `shift` is the lane that the first address stands for.
        let (addresses, lanes, shift): (&[u64], u64, usize) = match common {
            Some(base) if lane_use != LaneUse::Iterations => {
                one = [checked_address(place, base)];
                (&one, 1, first)
            }
            _ => {
                each = checked_addresses(place, registers.get_all(place.base), active);
                // Of lanes that load from one address, the lowest and the highest stand for all.
                let ends = 1 << first | 1 << (WARP_SIZE as u32 - 1 - active.leading_zeros());
                (&each, if common.is_some() && stored.is_none() { ends } else { active.into() }, 0)
            }
        };
        let (size, spaces) = (place.ty.size(), &mut warp.spaces);
        let changes = match stored {
            Some((value, false)) if lanes == 1 => {
                let old = spaces.load(place, registers.get(place.base, shift), shift).ok();
                check::changes(lanes, addresses, size, |_| registers.get(value, shift), |_| old)
            }
            Some((value, false)) => {
                let (new, mut old) = (registers.get_all(value), [0; WARP_SIZE]);
                let is_valid =
                    spaces.load_each(place, &registers.get_all(place.base), active, &mut old).is_ok();
                check::changes(lanes, addresses, size, |lane| new[lane], |lane| is_valid.then_some(old[lane]))
            }
            _ => lanes,
        };
        let taint = stored.and_then(|(value, _)| registers.taints.get(value.0, lanes << shift));
        let access = Access {
            thread: thread(warp),
            pc: self.function | pc as u64,
            caller: self.caller,
            operation,
            is_atomic: stored.is_some_and(|(_, is_atomic)| is_atomic),
            size,
            lanes,
            addresses,
            lane_use,
            changes,
            taint: taint.map(|it| Taint { lanes: it.lanes >> shift, ..it }),
        };
        let loaded = self.checker.access(&access, &mut Gpu(warp.launch, warp.spaces.global))?;
        self.has_taints = true;
        Some(if common.is_some() { Taint { lanes: !0, ..loaded } } else { loaded })
    }
}

fn thread(warp: &Interpreter) -> Thread {
    Thread { team: warp.identity.team, index: warp.identity.warp }
}
