//! An estimate of the stack that `ptxas` gives a function for saving registers.
//!
//! A value that must outlive a call goes in a register that the function has to save first, and so does
//! its return address. `ptxas` also spills, hoists and inlines, which this leaves out. On GCC's
//! libraries it errs mostly on the low side, so that a program which fits on hardware fits here.

use super::order::successors;
use super::{Code, Control, Exchange, Op, Reg};
use crate::ptx::Type;

const RETURN_ADDRESS_BYTES: u64 = 8;

pub fn saved_bytes(code: &Code) -> u64 {
    let is_call = |pc: usize| matches!(code.instructions[pc].op, Op::Control(Control::Call(_)));
    // A kernel has no caller whose registers it must keep.
    if code.is_kernel || !(0..code.instructions.len()).any(is_call) {
        return 0;
    }
    let flow = Flow::of(code);
    let is_recomputable = flow.recomputable(code);
    let mut held = vec![0; code.instructions.len()];
    let mut last_live = vec![usize::MAX; code.instructions.len()];
    for (register, ty) in code.types.iter().enumerate() {
        let Some(ty) = ty.filter(|&ty| ty != Type::Predicate && !is_recomputable[register]) else { continue };
        // It is live after each instruction from which a read is reached without a write.
        let mut pending = flow.reads[register].clone();
        while let Some(pc) = pending.pop() {
            for &before in &flow.predecessors[pc] {
                let is_new = std::mem::replace(&mut last_live[before], register) != register;
                if is_new && flow.writes[register].binary_search(&before).is_err() {
                    held[before] += ty.size().max(4);
                    pending.push(before);
                }
            }
        }
    }
    let most = (0..held.len()).filter(|&pc| is_call(pc)).map(|pc| held[pc]).max().unwrap_or(0);
    (RETURN_ADDRESS_BYTES + most).next_multiple_of(8)
}

/// Lists of instructions, in ascending order: for each instruction, and for each register.
struct Flow {
    predecessors: Vec<Vec<usize>>,
    reads: Vec<Vec<usize>>,
    writes: Vec<Vec<usize>>,
}

impl Flow {
    fn of(code: &Code) -> Self {
        let mut predecessors = vec![Vec::new(); code.instructions.len()];
        let [mut reads, mut writes] = [(); 2].map(|()| vec![Vec::new(); code.registers.len()]);
        for (pc, instruction) in code.instructions.iter().enumerate() {
            successors(&code.instructions, pc).for_each(|next| predecessors[next].push(pc));
            let (written, read) = operands(&instruction.op);
            written.into_iter().for_each(|register| writes[register.0 as usize].push(pc));
            read.into_iter().for_each(|register| reads[register.0 as usize].push(pc));
        }
        Self { predecessors, reads, writes }
    }

    /// For each register, whether it follows from constants and thread numbers, and so can be computed again.
    fn recomputable(&self, code: &Code) -> Vec<bool> {
        let mut is_known = Vec::from_iter(self.writes.iter().map(Vec::is_empty));
        code.params.iter().for_each(|param| is_known[param.0 as usize] = false);
        for instruction in &code.instructions {
            let (to, from) = match &instruction.op {
                Op::Move { to, from } => (to, std::slice::from_ref(from)),
                Op::Compute { to, from, .. } => (to, &from[..]),
                Op::ReadSpecial { to, .. } => (to, &[][..]),
                _ => continue,
            };
            is_known[to.0 as usize] =
                self.writes[to.0 as usize].len() == 1 && from.iter().all(|from| is_known[from.0 as usize]);
        }
        is_known
    }
}

/// The registers that an instruction writes, and those that it reads.
fn operands(op: &Op) -> (Vec<Reg>, Vec<Reg>) {
    match op {
        Op::Move { to, from } | Op::Alloca { to, size: from, .. } => (vec![*to], vec![*from]),
        Op::Compute { to, from, .. } => (vec![*to], from.to_vec()),
        Op::Service { to, from, .. } => (vec![*to], from.to_vec()),
        Op::ReadSpecial { to, .. } => (vec![*to], Vec::new()),
        Op::Load { to, place } => (vec![*to], vec![place.base]),
        Op::Store { from, place, .. } => (Vec::new(), vec![*from, place.base]),
        Op::Atomic(atomic) => (vec![atomic.to], [&[atomic.place.base][..], &atomic.operands].concat()),
        Op::Control(Control::Call(call)) => {
            (call.results.clone(), [&[call.callee][..], &call.arguments].concat())
        }
        Op::Control(Control::Barrier(barrier)) => {
            (vec![barrier.to], [barrier.id].into_iter().chain(barrier.threads).collect())
        }
        Op::Control(Control::Collective(collective)) => {
            let lane = if let Exchange::Shuffle { lane, .. } = collective.kind { Some(lane) } else { None };
            (
                vec![collective.to],
                [collective.value].into_iter().chain(collective.members).chain(lane).collect(),
            )
        }
        Op::Control(Control::Return | Control::Exit)
        | Op::CheckStack { .. }
        | Op::Branch { .. }
        | Op::Fence
        | Op::Sleep
        | Op::Trap
        | Op::Invalid(_) => Default::default(),
    }
}
