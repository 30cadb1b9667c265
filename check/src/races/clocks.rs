//! Which accesses a thread is ordered after: by its own past, its team's barriers, and what it has acquired.
//!
//! A thread's accesses between two synchronisations form a segment. Segments are numbered as they start,
//! so one number serves as the time of the whole kernel.

use std::num::NonZeroU32;

use gompx_sim_core::check::{LaneUse, Thread};
use rustc_hash::FxHashMap;

pub type Segment = NonZeroU32;

/// Threads and teams share the slots of a clock when there are more of them. That can only hide a race.
const SLOTS: usize = 256;
/// A team's slot is followed by its threads'.
const SLOTS_PER_TEAM: u64 = 17;
/// So do the addresses of atomic operations, of which a histogram has many.
const BUCKETS: u64 = 1021;
/// Bounds the memory that a kernel which spins for ever can take.
const MAX_SEGMENTS: usize = 1 << 24;

/// For each slot, the time before which all its segments are known to have ended.
#[derive(Clone)]
struct Clock([u32; SLOTS]);

impl Clock {
    fn join(this: &mut Option<Box<Self>>, other: &Self) {
        match this {
            Some(this) => this.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).max(*other)),
            None => *this = Some(other.clone().into()),
        }
    }
}

#[derive(Default)]
struct Team {
    /// The time of its latest barrier.
    barrier: u32,
    threads: Vec<State>,
}

#[derive(Default)]
struct State {
    segment: Option<Segment>,
    /// The instructions that the lanes have run in this segment, if they have iterations of their own.
    sites: Vec<u16>,
    acquired: Option<Box<Clock>>,
    /// What its latest fence lets it publish.
    released: Option<Box<Clock>>,
    has_just_fenced: bool,
}

pub struct Clocks {
    /// Each segment's team and thread. Number 0 is unused.
    owners: Vec<(u32, u32)>,
    teams: FxHashMap<u64, Team>,
    published: FxHashMap<u64, Option<Box<Clock>>>,
}

/// One thread's view at one moment.
pub struct Now<'a> {
    pub segment: Segment,
    owner: (u32, u32),
    barrier: u32,
    acquired: Option<&'a Clock>,
    owners: &'a [(u32, u32)],
}

impl Now<'_> {
    #[inline]
    pub fn is_after(&self, segment: Segment) -> bool {
        let (owner @ (team, index), time) = (self.owners[segment.get() as usize], segment.get());
        let knows =
            |clock: &Clock| time < clock.0[slot(team.into(), 0)].max(clock.0[slot(team.into(), index + 1)]);
        owner == self.owner || team == self.owner.0 && time < self.barrier || self.acquired.is_some_and(knows)
    }

    #[inline]
    pub fn is_one_thread(&self, first: Segment, second: Segment) -> bool {
        self.owners[first.get() as usize] == self.owners[second.get() as usize]
    }
}

impl Default for Clocks {
    fn default() -> Self {
        Self { owners: vec![(0, 0)], teams: FxHashMap::default(), published: FxHashMap::default() }
    }
}

impl Clocks {
    /// Begins an access, and tells whether the thread's last act was a fence. When lanes that have iterations come
    /// to an instruction again, they have taken new ones.
    #[inline]
    pub fn step(&mut self, thread: Thread, site: u16, lane_use: LaneUse) -> bool {
        let state = self.teams.entry(thread.team).or_default().thread(thread.index);
        let goes_on = match lane_use {
            LaneUse::One => state.sites.is_empty(),
            LaneUse::Together => true,
            LaneUse::Iterations => !state.sites.contains(&site),
        };
        if !goes_on || state.segment.is_none() {
            state.sites.clear();
            state.segment =
                Segment::new(self.owners.len() as u32).filter(|_| self.owners.len() < MAX_SEGMENTS);
            self.owners.extend(state.segment.map(|_| (thread.team as u32, thread.index)));
        }
        state.sites.extend((lane_use == LaneUse::Iterations).then_some(site));
        std::mem::take(&mut state.has_just_fenced)
    }

    /// After [`Self::step`]. `None` once the kernel has too many segments to be followed.
    #[inline]
    pub fn now(&self, thread: Thread) -> Option<Now<'_>> {
        let team = &self.teams[&thread.team];
        let state = &team.threads[thread.index as usize];
        Some(Now {
            segment: state.segment?,
            owner: (thread.team as u32, thread.index),
            barrier: team.barrier,
            acquired: state.acquired.as_deref(),
            owners: &self.owners,
        })
    }

    pub fn owner(&self, segment: Segment) -> Thread {
        let (team, index) = self.owners[segment.get() as usize];
        Thread { team: team.into(), index }
    }

    pub fn converge(&mut self, thread: Thread) {
        let state = self.teams.entry(thread.team).or_default().thread(thread.index);
        if !state.sites.is_empty() {
            state.segment = None;
        }
    }

    pub fn fence(&mut self, thread: Thread) {
        let team = self.teams.entry(thread.team).or_default();
        let barrier = team.barrier;
        let state = team.thread(thread.index);
        (state.segment, state.has_just_fenced) = (None, true);
        let released = state.released.get_or_insert_with(|| Clock([0; SLOTS]).into());
        if let Some(acquired) = &state.acquired {
            released.0 = acquired.0;
        }
        let of_team = &mut released.0[slot(thread.team, 0)];
        *of_team = barrier.max(*of_team);
        released.0[slot(thread.team, thread.index + 1)] = self.owners.len() as u32;
    }

    /// Counts for the whole team, even if only some of its threads took part.
    pub fn barrier(&mut self, team: u64) {
        let team = self.teams.entry(team).or_default();
        team.barrier = self.owners.len() as u32;
        let mut common = None;
        team.threads.iter().flat_map(|it| &it.acquired).for_each(|it| Clock::join(&mut common, it));
        for state in &mut team.threads {
            state.segment = None;
            state.acquired.clone_from(&common);
        }
    }

    pub fn end_team(&mut self, team: u64) {
        self.teams.remove(&team);
    }

    /// An atomic store. It publishes what came before the thread's latest fence.
    pub fn release(&mut self, thread: Thread, address: u64) {
        if let Some(released) = &self.teams[&thread.team].threads[thread.index as usize].released {
            Clock::join(self.published.entry(bucket(address)).or_default(), released);
        }
    }

    pub fn acquire(&mut self, thread: Thread, address: u64) {
        if let Some(Some(published)) = self.published.get(&bucket(address)) {
            Clock::join(
                &mut self.teams.entry(thread.team).or_default().thread(thread.index).acquired,
                published,
            );
        }
    }
}

impl Team {
    #[inline]
    fn thread(&mut self, index: u32) -> &mut State {
        if index as usize >= self.threads.len() {
            self.threads.resize_with(index as usize + 1, State::default);
        }
        &mut self.threads[index as usize]
    }
}

#[inline]
fn slot(team: u64, member: u32) -> usize {
    ((team * SLOTS_PER_TEAM + u64::from(member)) % SLOTS as u64) as usize
}

fn bucket(address: u64) -> u64 {
    address / 4 % BUCKETS
}
