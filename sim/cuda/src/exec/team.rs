//! A thread block: warps that share memory and barriers.

use gompx_sim_core::Rng;
use gompx_sim_core::engine::Step;
use gompx_sim_core::fault::{Cause, KernelFault};
use gompx_sim_core::memory::View;
use gompx_sim_core::traffic::Traffic;

use super::kernel::Launch;
use super::spaces::Shared;
use super::warp::{Arrival, Status, Surroundings, Warp};
use super::watch::Watch;
use super::{Mask, lanes_of};
use crate::isa::WARP_SIZE;

const LANES: u32 = WARP_SIZE as u32;
const BARRIERS: usize = 16;
/// A team's time slice is this many turns of its warps.
const TURNS: usize = 32;
/// A turn is up to a random power of two instructions, so that both fine and coarse interleavings occur.
const TURN_BITS: std::ops::RangeInclusive<u32> = 3..=13;

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// In warps, which is how hardware counts.
    arrived: u32,
    expected: u32,
    /// A bit for each warp.
    waiting: Mask,
    voters: u32,
    ayes: u32,
}

pub struct Team {
    index: u64,
    warps: Vec<Warp>,
    shared: Shared,
    barriers: [Barrier; BARRIERS],
    /// A bit for each warp that has not exited.
    live: Mask,
    /// Those of them that are not waiting at a barrier.
    ready: Mask,
}

impl Team {
    pub fn new(launch: &Launch, index: u64) -> Self {
        let threads = launch.block.iter().product::<u32>();
        let first = |count: u32| Mask::MAX >> (LANES - count.min(LANES));
        let count = threads.div_ceil(LANES);
        Self {
            index,
            warps: (0..count)
                .map(|warp| Warp::new(launch, index, warp, first(threads - warp * LANES)))
                .collect(),
            shared: Shared::new(launch.static_shared() + launch.dynamic_shared),
            barriers: Default::default(),
            live: first(count),
            ready: first(count),
        }
    }

    /// Runs for one time slice, and adds to the count of `instructions` and to `traffic`.
    pub fn run(
        &mut self,
        launch: &Launch,
        global: &mut View,
        rng: &mut Rng,
        instructions: &mut u64,
        mut traffic: Option<&mut Traffic>,
        mut watch: Option<&mut Watch>,
    ) -> Result<Step, Box<KernelFault>> {
        for _ in 0..TURNS {
            let choice = rng.u32(..self.ready.count_ones()) as usize;
            let index = lanes_of(self.ready).nth(choice).expect("the choice is in range");
            let bits = rng.u32(TURN_BITS);
            let turn = rng.u32(1..=1 << bits);
            let mut budget = turn;
            let (shared, traffic) = (&mut self.shared, traffic.as_deref_mut());
            let mut around = Surroundings { launch, global, shared, traffic, watch: watch.as_deref_mut() };
            let status = self.warps[index].run(&mut around, &mut budget);
            let executed = u64::from(turn - budget);
            *instructions += executed;
            launch.services.clock.count(executed);
            match status? {
                Status::Running => continue,
                Status::Exited => {
                    (self.live, self.ready) = (self.live & !(1 << index), self.ready & !(1 << index))
                }
                Status::Arrived(arrival) => {
                    self.arrive(launch, index, arrival)
                        .map_err(|cause| self.warps[index].fault(launch, cause))?;
                }
            }
            if self.live == 0 {
                watch.into_iter().for_each(|watch| watch.checker.end_team(self.index));
                return Ok(Step::Done);
            }
            if let (true, Some(watch)) = (self.release_barriers(launch), &mut watch) {
                watch.checker.barrier(self.index);
            }
            if self.ready == 0 {
                return Err(self.deadlock(launch));
            }
        }
        Ok(Step::Running)
    }

    fn arrive(&mut self, launch: &Launch, warp: usize, arrival: Arrival) -> Result<(), Cause> {
        let Arrival { id, threads, waits, voters, ayes } = arrival;
        let barrier = self.barriers.get_mut(id as usize);
        let barrier = barrier.ok_or_else(|| Cause::Illegal(format!("there is no barrier {id}")))?;
        barrier.expected = match threads {
            None | Some(0) => self.warps.len() as u32,
            Some(threads) if threads.is_multiple_of(LANES) => threads / LANES,
            Some(threads) => {
                return Err(Cause::Illegal(format!(
                    "a barrier for {threads} threads is not for whole warps"
                )));
            }
        };
        barrier.arrived += 1;
        barrier.voters += voters;
        barrier.ayes += ayes;
        if waits {
            barrier.waiting |= 1 << warp;
            self.ready &= !(1 << warp);
        } else {
            self.warps[warp].release(launch, 0, 0);
        }
        Ok(())
    }

    /// Tells whether there was one to release.
    fn release_barriers(&mut self, launch: &Launch) -> bool {
        let ready = self.ready;
        let exited = self.warps.len() as u32 - self.live.count_ones();
        for barrier in self.barriers.iter_mut().filter(|barrier| barrier.arrived > 0) {
            // A barrier that only exited warps could complete is released, which is how libgomp cancels.
            let excused = if barrier.waiting == self.live { exited } else { 0 };
            if barrier.arrived + excused >= barrier.expected {
                let Barrier { waiting, voters, ayes, .. } = std::mem::take(barrier);
                lanes_of(waiting).for_each(|warp| self.warps[warp].release(launch, voters, ayes));
                self.ready |= waiting;
            }
        }
        self.ready != ready
    }

    fn deadlock(&self, launch: &Launch) -> Box<KernelFault> {
        let stuck = self.barriers.iter().enumerate().filter(|(_, barrier)| barrier.waiting != 0);
        let counts = stuck.map(|(id, Barrier { arrived, expected, .. })| {
            format!("barrier {id} has {arrived} of its {expected} warps")
        });
        let cause = Cause::Deadlock(format!("every warp waits; {}", Vec::from_iter(counts).join(", ")));
        self.warps[self.live.trailing_zeros() as usize].fault(launch, cause)
    }
}
