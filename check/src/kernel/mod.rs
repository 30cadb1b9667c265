//! Checks each load and store of one launch.
//!
//! This is the hot path. It only collects [events](Event), which `report.rs` puts into words.

mod page;
mod report;
mod sites;
mod values;

use gompx_sim_core::check::{
    self, Access, Gpu, LANE_MEMORY, LaneUse, Operation, TEAM_MEMORY, Taint, Thread, lanes_in,
};
use gompx_sim_core::fault::KernelFault;
use rustc_hash::FxHashMap;

use self::page::Page;
use self::sites::Sites;
use self::values::{Event, Values};
use crate::PAGE;
use crate::findings::Finding;
use crate::races::{Cell, Clocks, Kind, NO_LANE};
use crate::regions::Region;

/// The bits of a pseudo-address that are the offset. Those above say whose memory it is.
const OFFSET_BITS: u32 = 20;

pub struct Kernel {
    region: Option<Region>,
    pages: FxHashMap<u64, Box<Page>>,
    /// The pages that end with each team.
    team_pages: FxHashMap<u64, Vec<u64>>,
    clocks: Clocks,
    sites: Sites,
    accesses: u64,
    values: Values,
    /// Races that may do no harm are told at the end, unless a worse one has been by then.
    harmless_races: Vec<(Finding, String)>,
}

impl Kernel {
    pub fn new(region: Option<Region>) -> Self {
        let (pages, team_pages, clocks, sites, values) = Default::default();
        Self { region, pages, team_pages, clocks, sites, accesses: 0, values, harmless_races: Vec::new() }
    }
}

/// Neighbouring lanes at neighbouring elements in one page, or else an aligned piece of one lane's access.
#[derive(Clone, Copy)]
struct Run {
    lane: usize,
    count: usize,
    address: u64,
    size: u64,
}

impl Run {
    /// The lanes of a store's run all change memory, or none does.
    #[inline(always)]
    fn first_of(access: &Access, lanes: u64) -> Self {
        let lane = lanes.trailing_zeros() as usize;
        let address = own_address(access.addresses[lane], access.thread, lane);
        let size = 1 << (address | access.size).trailing_zeros();
        let mut count = 1;
        let next_is_a_neighbour = || access.addresses[lane + 1] == access.addresses[lane] + size;
        if lanes >> lane & 2 != 0 && size == access.size && address < LANE_MEMORY && next_is_a_neighbour() {
            let alike = if access.changes >> lane & 1 == 1 { access.changes } else { !access.changes };
            let most = ((lanes & alike) >> lane)
                .trailing_ones()
                .min(((PAGE - address % PAGE) >> size.ilog2()) as u32);
            let addresses = &access.addresses[lane..][..most as usize];
            // Without branches, so that it vectorises.
            let strays = addresses
                .iter()
                .zip(&addresses[1..])
                .fold(0, |strays, (at, next)| strays | (at.wrapping_add(size) ^ next));
            count = match strays {
                0 => addresses.len(),
                _ => 1 + addresses.windows(2).take_while(|pair| pair[0] + size == pair[1]).count(),
            };
        }
        Self { lane, count, address, size }
    }

    fn elements(self) -> impl Iterator<Item = (usize, u64)> {
        (0..self.count).map(move |step| (self.lane + step, self.address + step as u64 * self.size))
    }
}

#[inline(always)]
fn for_each_run(
    pages: &mut FxHashMap<u64, Box<Page>>,
    team_pages: &mut FxHashMap<u64, Vec<u64>>,
    access: &Access,
    mut check: impl FnMut(&mut Page, Run),
) {
    let (mut lanes, mut current): (_, Option<(u64, &mut Page)>) = (access.lanes, None);
    while lanes != 0 {
        let mut run = Run::first_of(access, lanes);
        lanes &= !(u64::MAX >> (64 - run.count) << run.lane);
        let end = run.address + access.size;
        while run.address < end {
            let number = run.address / PAGE;
            let page = match current.take() {
                Some((same, page)) if same == number => page,
                _ => pages.entry(number).or_insert_with(|| {
                    if run.address >= TEAM_MEMORY {
                        team_pages.entry(access.thread.team).or_default().push(number);
                    }
                    Box::default()
                }),
            };
            check(page, run);
            (current, run.address) = (Some((number, page)), run.address + run.size);
        }
    }
}

/// Gives each team's and each lane's memory addresses of its own.
#[inline(always)]
fn own_address(address: u64, thread: Thread, lane: usize) -> u64 {
    let (space, offset) = (address & (TEAM_MEMORY | LANE_MEMORY), address % (1 << OFFSET_BITS));
    let team = thread.team % (1 << 30);
    match space {
        0 => address,
        TEAM_MEMORY => space | team << OFFSET_BITS | offset,
        _ => space | ((team * 32 + u64::from(thread.index)) * 64 + lane as u64) << OFFSET_BITS | offset,
    }
}

impl check::Kernel for Kernel {
    fn access(&mut self, access: &Access, gpu: &mut dyn Gpu) -> Option<Taint> {
        let Self { pages, team_pages, clocks, sites, accesses, values, .. } = self;
        let (thread, site) = (access.thread, sites.number(access.pc, access.caller));
        let follows_a_fence = clocks.step(thread, site, access.lane_use);
        // On NVIDIA, GCC unlocks with a fence and a plain store.
        let is_atomic = access.is_atomic || follows_a_fence && access.operation == Operation::Store;
        *accesses += 1;

        let (now, store) = (clocks.now(thread), (*accesses, site));
        let (mut loaded, mut may_acquire, mut may_unlock) = (None::<Taint>, false, false);
        // A lane's value is undefined only if all its pieces are.
        let mut defined_lanes = 0;
        for_each_run(pages, team_pages, access, |page, run @ Run { lane, count, address, size }| {
            let (changes, bytes) = (access.changes >> lane & 1 == 1, address..address + count as u64 * size);
            if access.operation != Operation::Store
                && !(count > 1 && Values::loads_plainly(page, bytes.clone()))
            {
                for (lane, address) in run.elements() {
                    match values.load(page, site, address, size, gpu) {
                        Some((origin, _)) if access.operation == Operation::Update => values.used(origin),
                        Some((origin, is_computed)) => {
                            let new = Taint { lanes: 1 << lane, origin: origin.into(), is_computed };
                            loaded = Taint::either(loaded, Some(new));
                        }
                        None => defined_lanes |= 1 << lane,
                    }
                }
            }
            // What a reduction makes of an undefined value cannot be followed through other threads' updates.
            if let Some(taint) =
                access.taint.filter(|it| is_atomic && it.is_computed && page.has_data_at(address))
            {
                values.used(taint.origin as u16);
            }
            let is_plain = count > 1 && access.taint.is_none();
            if access.operation != Operation::Load
                && !(is_plain && Values::stores_plainly(page, store, bytes, changes))
            {
                for (lane, address) in run.elements() {
                    let taint = access.taint.and_then(|it| it.within(1 << lane));
                    values.store(
                        page,
                        store,
                        address,
                        size,
                        changes,
                        taint.map(|it| (it.origin as u16, it.is_computed)),
                    );
                }
            }
            let Some(now) = now.as_ref().filter(|_| address < LANE_MEMORY) else { return };
            let kind = match access.operation {
                Operation::Load => Kind::Read,
                _ if is_atomic => Kind::Atomic,
                _ if changes => Kind::Write,
                _ => Kind::Rewrite,
            };
            let lane = if access.lane_use == LaneUse::Iterations { lane as u8 } else { NO_LANE };
            let new = Cell { segment: now.segment, site, lane, kind };
            page.races.access(address % PAGE, size, count, new, now, |offset, old, new| {
                let how = u64::from(old.site) << 8 | (old.kind as u64) << 4 | kind as u64;
                values.raise((4, site, how), || Event::Race {
                    address: address / PAGE * PAGE + offset,
                    size,
                    old,
                    new,
                });
            });
            may_unlock |=
                kind == Kind::Atomic && access.operation == Operation::Store && !page.has_data_at(address);
            page.has_released |= kind == Kind::Atomic;
            may_acquire |= page.has_released && matches!(kind, Kind::Read | Kind::Atomic);
        });
        // On AMD, the lock around GCC's reductions of wide types has no fence.
        if may_unlock && !follows_a_fence {
            clocks.fence(thread);
            clocks.step(thread, site, LaneUse::Together);
        }
        if may_acquire {
            for lane in lanes_in(access.lanes) {
                let address = own_address(access.addresses[lane], thread, lane);
                clocks.acquire(thread, address);
                if is_atomic && access.operation != Operation::Load {
                    clocks.release(thread, address);
                }
            }
        }
        if !self.values.events.is_empty() {
            self.report_events(gpu);
        }
        loaded?.within(!defined_lanes)
    }

    fn decide(&mut self, value: Taint, gpu: &mut dyn Gpu) {
        self.values.used(value.origin as u16);
        self.report_events(gpu);
    }

    fn fence(&mut self, thread: Thread) {
        self.clocks.fence(thread);
    }

    fn converge(&mut self, thread: Thread) {
        self.clocks.converge(thread);
    }

    fn barrier(&mut self, team: u64) {
        self.clocks.barrier(team);
    }

    fn end_team(&mut self, team: u64) {
        self.clocks.end_team(team);
        self.team_pages.remove(&team).iter().flatten().for_each(|number| _ = self.pages.remove(number));
    }

    fn end(&mut self, fault: Option<&KernelFault>, gpu: &mut dyn Gpu) {
        self.report_end(fault, gpu);
    }
}
