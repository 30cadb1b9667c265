//! The inner loop: lanes that are at one instruction of one call run together.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use gompx_sim_core::fault::Cause;
use gompx_sim_core::traffic::Traffic;

use super::kernel::Launch;
use super::registers::Registers;
use super::spaces::{Spaces, global_address, is_private};
use super::{Fault, Mask, first_lane, lanes_of};
use crate::isa::{Atomic, Code, Control, Instruction, Op, Place, Reg, Service, Special, WARP_SIZE};

/// Why the lanes stopped. The program counter is at the next instruction to complete.
pub enum Pause<'a> {
    /// The time slice is over, or other lanes of the warp should now go first.
    Preempted,
    /// A guard on a branch or control instruction holds only in these lanes.
    Diverged(Mask),
    Control(&'a Control),
    /// They slept, or did an atomic operation that changed nothing: they probably wait for a lock.
    Polled,
}

/// The special registers that differ within a team: `%tid` on each axis, then `%laneid`.
pub struct Identity {
    pub team: u64,
    pub warp: u32,
    pub ids: Registers,
    /// For the checker: the lanes have exchanged values since their `simd` region began.
    pub has_exchanged: Cell<bool>,
    soft_stack: Option<Range<u64>>,
}

pub struct Interpreter<'a> {
    pub launch: &'a Launch,
    pub identity: &'a Identity,
    pub registers: &'a mut Registers,
    pub spaces: Spaces<'a>,
    /// `None` unless the counters were asked for.
    pub traffic: Option<&'a mut Traffic>,
    /// Set when an atomic operation changes memory.
    pub progressed: bool,
}

impl Interpreter<'_> {
    /// Runs `lanes` from `pc` for at most `budget` instructions, and updates both.
    /// Stops before any instruction whose rank is at least `rival`'s. `watch` sees each before it runs.
    pub fn run<'c>(
        &mut self,
        code: &'c Code,
        lanes: Mask,
        pc: &mut usize,
        budget: &mut u32,
        rival: Option<u32>,
        mut watch: impl FnMut(&mut Self, usize, &Instruction, Mask),
    ) -> Result<Pause<'c>, Fault> {
        let (mut at, mut left) = (*pc, *budget);
        let rival = rival.map(|rank| (rank, code.ranks()));
        let outcome = loop {
            if left == 0 || rival.is_some_and(|(rank, ranks)| ranks[at] >= rank) {
                break Ok(Pause::Preempted);
            }
            left -= 1;
            let instruction = &code.instructions[at];
            watch(self, at, instruction, lanes);
            let mut active = lanes;
            if let Some(guard) = instruction.guard {
                let truth = self.registers.truth(guard.predicate);
                active &= if guard.negated { !truth } else { truth };
                if active == 0 {
                    at += 1;
                    continue;
                }
            }
            let done = match &instruction.op {
                &Op::Move { to, from } => {
                    self.registers.copy(to, active, from);
                    Ok(())
                }
                Op::Compute { form, to, from } => {
                    self.registers.compute(form, *to, active, from);
                    Ok(())
                }
                Op::Load { to, place } => self.load(*to, place, active),
                Op::Store { from, place, .. } => self.store(*from, place, active),
                Op::Branch { .. } | Op::Control(_) if active != lanes => break Ok(Pause::Diverged(active)),
                &Op::Branch { target } => {
                    at = target;
                    continue;
                }
                Op::Control(control) => break Ok(Pause::Control(control)),
                other => match self.uncommon(other, active) {
                    Ok(Some(pause)) => {
                        at += 1;
                        break Ok(pause);
                    }
                    outcome => outcome.map(drop),
                },
            };
            match done {
                Ok(()) => at += 1,
                Err(fault) => break Err(fault),
            }
        };
        (*pc, *budget) = (at, left);
        outcome
    }

    #[inline(never)]
    fn uncommon(&mut self, op: &Op, active: Mask) -> Result<Option<Pause<'static>>, Fault> {
        let fault = |cause| Fault::new(first_lane(active), cause);
        match *op {
            Op::ReadSpecial { to, special } => self.read_special(to, special, active),
            Op::Atomic(ref atomic) => return Ok((!self.atomic(atomic, active)?).then_some(Pause::Polled)),
            Op::Sleep => return Ok(Some(Pause::Polled)),
            Op::Fence => fence(Ordering::SeqCst),
            Op::Alloca { to, size, align } => {
                for lane in lanes_of(active) {
                    let (top, size) = (self.registers.get(Reg::STACK, lane), self.registers.get(size, lane));
                    let start = self.spaces.local.push(1 << lane, top, size, align).map_err(fault)?;
                    self.registers.set(Reg::STACK, 1 << lane, start);
                }
                self.registers.copy(to, active, Reg::STACK);
            }
            Op::CheckStack { pointer } => {
                // In a `simd` region it points into local memory, whose addresses are higher.
                let address = self.registers.get(pointer, first_lane(active));
                if let Some(stack) = self.identity.soft_stack.as_ref().filter(|stack| address < stack.start) {
                    return Err(fault(Cause::StackOverflow { address, size: stack.end - stack.start }));
                }
            }
            Op::Service { service, to, from } => {
                for lane in lanes_of(active) {
                    let result =
                        self.serve(service, from.map(|from| self.registers.get(from, lane)), lane)?;
                    self.registers.set(to, 1 << lane, result);
                }
            }
            Op::Trap => return Err(fault(Cause::Trap)),
            Op::Invalid(ref problem) => return Err(fault(Cause::Illegal(problem.to_string()))),
            _ => unreachable!("`run` handles the common instructions"),
        }
        Ok(None)
    }

    #[inline(always)]
    fn load(&mut self, to: Reg, place: &Place, active: Mask) -> Result<(), Fault> {
        self.count_request(place, active, false);
        let lane = first_lane(active);
        match self.registers.uniform(place.base) {
            Some(base) if !is_private(place, base) => {
                let value = self.spaces.load(place, base, lane)?;
                self.registers.set(to, active, value);
                Ok(())
            }
            _ => self.gather(to, place, active),
        }
    }

    #[inline(never)]
    fn gather(&mut self, to: Reg, place: &Place, active: Mask) -> Result<(), Fault> {
        let mut values = [0; WARP_SIZE];
        self.spaces.load_each(place, &self.registers.get_all(place.base), active, &mut values)?;
        self.registers.set_each(to, active, &values);
        Ok(())
    }

    #[inline(always)]
    fn store(&mut self, from: Reg, place: &Place, active: Mask) -> Result<(), Fault> {
        self.count_request(place, active, false);
        let lane = first_lane(active);
        match self.registers.uniform(place.base) {
            // When lanes store to one location, the ISA lets any of them win.
            Some(base) if !is_private(place, base) => {
                self.spaces.store(place, base, lane, self.registers.get(from, lane))
            }
            _ => self.scatter(from, place, active),
        }
    }

    #[inline(never)]
    fn scatter(&mut self, from: Reg, place: &Place, active: Mask) -> Result<(), Fault> {
        self.spaces.store_each(
            place,
            &self.registers.get_all(place.base),
            active,
            &self.registers.get_all(from),
        )
    }

    /// Tells whether memory changed.
    fn atomic(&mut self, Atomic { form, to, place, operands }: &Atomic, active: Mask) -> Result<bool, Fault> {
        self.count_request(place, active, true);
        let (mut old, mut changed) = ([0; WARP_SIZE], false);
        for lane in lanes_of(active) {
            let [b, c] = operands.map(|operand| self.registers.get(operand, lane));
            let change = |old| form.operation.one(old, b, c);
            old[lane] = self.spaces.update(place, self.registers.get(place.base, lane), lane, change)?;
            changed |= change(old[lane]) != old[lane];
        }
        self.registers.set_each(*to, active, &old);
        self.progressed |= changed;
        Ok(changed)
    }

    #[inline(always)]
    fn count_request(&mut self, place: &Place, active: Mask, is_atomic: bool) {
        if let Some(traffic) = &mut self.traffic {
            count_request(traffic, self.registers, place, active, is_atomic);
        }
    }

    fn serve(&mut self, service: Service, [first, second]: [u64; 2], lane: usize) -> Result<u64, Fault> {
        let services = &self.launch.services;
        match service {
            Service::Printf => services.printf(&mut self.spaces, lane, first, second),
            Service::Malloc => {
                if let Some(traffic) = &mut self.traffic {
                    traffic.device_mallocs += 1;
                }
                Ok(services.malloc(first).unwrap_or(0))
            }
            Service::Free => {
                services.free(first).map_err(|cause| Fault::new(lane, cause))?;
                self.spaces.global.refresh();
                Ok(0)
            }
        }
    }

    fn read_special(&mut self, to: Reg, special: Special, active: Mask) {
        let (launch, &Identity { team, warp, ref ids, .. }) = (self.launch, self.identity);
        let value = match special {
            Special::ThreadId(axis) => return self.registers.copy_from(to, active, ids, Reg(axis.into())),
            Special::LaneId => return self.registers.copy_from(to, active, ids, Reg(3)),
            Special::BlockSize(axis) => launch.block[usize::from(axis)].into(),
            Special::BlockId(axis) => coordinates(team, launch.grid)[usize::from(axis)],
            Special::GridSize(axis) => launch.grid[usize::from(axis)].into(),
            Special::WarpId => warp.into(),
            Special::Multiprocessor => team % u64::from(launch.multiprocessors),
            Special::Multiprocessors => launch.multiprocessors.into(),
            Special::Clock => launch.services.clock.read(),
            Special::GlobalTimer => super::clock::nanoseconds(),
            Special::DynamicSharedSize => launch.dynamic_shared,
            Special::TotalSharedSize => launch.static_shared() + launch.dynamic_shared,
            Special::DynamicSharedStart => launch.static_shared(),
        };
        self.registers.set(to, active, value);
    }
}

impl Identity {
    pub fn new(launch: &Launch, team: u64, warp: u32, lanes: Mask) -> Self {
        let first = u64::from(warp) * WARP_SIZE as u64;
        let threads: [_; WARP_SIZE] =
            std::array::from_fn(|lane| coordinates(first + lane as u64, launch.block));
        let mut ids = Registers::default();
        ids.reset(lanes, &[0; 4]);
        for axis in 0..3 {
            ids.set_each(Reg(axis), lanes, &threads.map(|thread| thread[axis as usize]));
        }
        ids.set_each(Reg(3), lanes, &std::array::from_fn(|lane| lane as u64));
        Self { team, warp, ids, has_exchanged: false.into(), soft_stack: launch.soft_stack(team, warp) }
    }
}

#[inline(never)]
fn count_request(traffic: &mut Traffic, registers: &Registers, place: &Place, active: Mask, is_atomic: bool) {
    if place.begins_request {
        // One lane stands for all that load or store at one address.
        let is_broadcast = !is_atomic && registers.uniform(place.base).is_some();
        let lanes = lanes_of(if is_broadcast { 1 << first_lane(active) } else { active });
        let addresses = lanes.filter_map(|lane| global_address(place, registers.get(place.base, lane)));
        traffic.count_request(addresses, place.align.into(), is_atomic);
    }
}

fn coordinates(index: u64, extent: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = extent.map(u64::from);
    [index % x, index / x % y, index / x / y]
}
