//! The results of shuffles and votes.

use super::registers::{Registers, truth};
use super::{Mask, lanes_of};
use crate::isa::{Collective, Exchange, Lanes, Shuffle, Vote, WARP_SIZE};

const LAST_LANE: u64 = WARP_SIZE as u64 - 1;

/// Completes `collective` for `lanes`, given the `values` that the `present` lanes offer.
pub fn complete(
    collective: &Collective,
    registers: &mut Registers,
    lanes: Mask,
    present: Mask,
    values: &Lanes,
) {
    let mut results = [0; WARP_SIZE];
    match collective.kind {
        Exchange::Sync => return,
        Exchange::Vote(vote) => {
            let truth = truth(values);
            for lane in lanes_of(lanes) {
                let members =
                    collective.members.map_or(present, |members| registers.get(members, lane) as Mask);
                results[lane] = tally(vote, members & present, truth).into();
            }
        }
        Exchange::Shuffle { mode, lane: operand, bounds, in_range } => {
            // GCC broadcasts a lane after each atomic operation and each OpenACC branch.
            if let (Shuffle::Index, Some(source @ ..=LAST_LANE), Some(LAST_LANE)) =
                (mode, registers.uniform(operand), registers.uniform(bounds))
            {
                registers.set(in_range, lanes, 1);
                return registers.set(collective.to, lanes, (values[source as usize] as u32).into());
            }
            let mut found = [0; WARP_SIZE];
            for lane in lanes_of(lanes) {
                let source =
                    source_lane(mode, lane, registers.get(operand, lane), registers.get(bounds, lane));
                results[lane] = (values[source.unwrap_or(lane)] as u32).into();
                found[lane] = source.is_some().into();
            }
            registers.set_each(in_range, lanes, &found);
        }
    }
    registers.set_each(collective.to, lanes, &results);
}

fn tally(vote: Vote, voters: Mask, truth: Mask) -> u32 {
    let ayes = voters & truth;
    match vote {
        Vote::All => (ayes == voters).into(),
        Vote::Any => (ayes != 0).into(),
        Vote::Uniform => (ayes == voters || ayes == 0).into(),
        Vote::Ballot => ayes,
    }
}

/// `bounds` holds a limit in its low bits, and from bit 8 the bits of a lane that name its segment.
fn source_lane(mode: Shuffle, lane: usize, operand: u64, bounds: u64) -> Option<usize> {
    let [operand, limit, segment] = [operand, bounds, bounds >> 8].map(|bits| bits as usize % WARP_SIZE);
    let edge = lane & segment | limit & !segment;
    let source = match mode {
        Shuffle::Up => return lane.checked_sub(operand).filter(|&source| source >= edge),
        Shuffle::Down => lane + operand,
        Shuffle::Butterfly => lane ^ operand,
        Shuffle::Index => lane & segment | operand & !segment,
    };
    (source <= edge).then_some(source)
}
