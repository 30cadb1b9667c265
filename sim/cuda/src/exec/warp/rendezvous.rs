//! Where strands wait for each other: exchanges within the warp, and its arrival at a barrier.
//!
//! From sm_70 on, the lanes need not meet at the same instruction, and those that have exited
//! are not waited for.

use gompx_sim_core::fault::Cause;

use super::{Frames, State, Strand, Warp};
use crate::exec::kernel::Launch;
use crate::exec::spaces::POISON_WORD;
use crate::exec::{Mask, exchange, first_lane, lanes_of};
use crate::isa::{Barrier, BarrierKind, Collective, Control, Exchange, Op, WARP_SIZE};

/// A warp's part in a barrier.
pub struct Arrival {
    pub id: u32,
    pub threads: Option<u32>,
    pub waits: bool,
    /// For a reduction: how many lanes there are, and in how many the predicate holds.
    pub voters: u32,
    pub ayes: u32,
}

impl Warp {
    pub(super) fn join_exchange(&mut self, launch: &Launch, collective: &Collective) {
        let strand = &mut self.strands[0];
        let registers = &self.frames[strand.frame].registers;
        let members = collective.members.map_or(0, |members| {
            let each = || lanes_of(strand.lanes).fold(0, |all, lane| all | registers.get(members, lane));
            registers.uniform(members).unwrap_or_else(each) as Mask
        });
        if matches!(collective.kind, Exchange::Sync) && members & !strand.lanes == 0 {
            return strand.resume();
        }
        strand.state = State::AtExchange(members | strand.lanes);
        self.complete_exchanges(launch);
    }

    pub(super) fn complete_exchanges(&mut self, launch: &Launch) {
        let is_waiting = |strand: &Strand| matches!(strand.state, State::AtExchange(_));
        loop {
            let elsewhere = self.strands.iter().filter(|strand| !is_waiting(strand));
            let absent = elsewhere.fold(0, |all, strand| all | strand.lanes);
            let Some(group) = self.strands.iter().find_map(|strand| match strand.state {
                State::AtExchange(members) if members & absent == 0 => Some(members),
                _ => None,
            }) else {
                return;
            };
            let takes_part = |strand: &Strand| strand.lanes & group != 0;

            let (mut values, mut present) = ([POISON_WORD; WARP_SIZE], 0);
            for strand in self.strands.iter().filter(|strand| takes_part(strand)) {
                let value = self.frames.collective(launch, strand).value;
                let offered = self.frames[strand.frame].registers.get_all(value);
                lanes_of(strand.lanes).for_each(|lane| values[lane] = offered[lane]);
                present |= strand.lanes;
            }
            for strand in self.strands.iter_mut().filter(|strand| takes_part(strand)) {
                let collective = self.frames.collective(launch, strand);
                let registers = &mut self.frames[strand.frame].registers;
                exchange::complete(collective, registers, strand.lanes, present, &values);
                strand.resume();
            }
        }
    }

    /// The barrier that the warp is at, given that none of its strands can run.
    pub(super) fn arrival(&self, launch: &Launch) -> Result<Arrival, Cause> {
        let part = |strand: &Strand| {
            let barrier = self.frames.barrier(launch, strand)?;
            let registers = &self.frames[strand.frame].registers;
            let read = |register| registers.get(register, first_lane(strand.lanes)) as u32;
            Some(Arrival {
                id: read(barrier.id),
                threads: barrier.threads.map(read),
                waits: barrier.kind != BarrierKind::Arrive,
                voters: strand.lanes.count_ones(),
                ayes: (registers.truth(barrier.predicate) & strand.lanes).count_ones(),
            })
        };
        let whole = self.strands.iter().map(part).reduce(|sum, part| {
            let (sum, part) = sum.zip(part).filter(|(sum, part)| sum.id == part.id)?;
            Some(Arrival { voters: sum.voters + part.voters, ayes: sum.ayes + part.ayes, ..sum })
        });
        whole
            .flatten()
            .ok_or_else(|| Cause::Deadlock("lanes of one warp wait for each other in different ways".into()))
    }

    /// Lets the warp past its barrier, where `ayes` of the `voters` had a true predicate.
    pub fn release(&mut self, launch: &Launch, voters: u32, ayes: u32) {
        for strand in &mut self.strands {
            let barrier = self.frames.barrier(launch, strand).expect("the warp has arrived");
            let result = match barrier.kind {
                BarrierKind::Sync | BarrierKind::Arrive => 0,
                BarrierKind::And => (ayes == voters).into(),
                BarrierKind::Or => (ayes > 0).into(),
                BarrierKind::Count => ayes.into(),
            };
            self.frames[strand.frame].registers.set(barrier.to, strand.lanes, result);
            strand.resume();
        }
    }
}

impl Frames {
    fn op<'a>(&self, launch: &'a Launch, strand: &Strand) -> &'a Op {
        &self[strand.frame].code(launch).instructions[strand.pc].op
    }

    fn collective<'a>(&self, launch: &'a Launch, strand: &Strand) -> &'a Collective {
        match self.op(launch, strand) {
            Op::Control(Control::Collective(collective)) => collective,
            _ => unreachable!("a strand waits at the instruction that stopped it"),
        }
    }

    fn barrier<'a>(&self, launch: &'a Launch, strand: &Strand) -> Option<&'a Barrier> {
        match self.op(launch, strand) {
            Op::Control(Control::Barrier(barrier)) => Some(barrier),
            _ => None,
        }
    }
}
