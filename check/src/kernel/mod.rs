//! Checks each load and store of one launch.
//!
//! This is the hot path. It only collects [events](Event), which `report.rs` puts into words.

mod page;
mod report;
mod sites;

use std::sync::Arc;

use gompx_sim_core::check::{
    self, Access, Gpu, LANE_MEMORY, LaneUse, Operation, TEAM_MEMORY, Taint, Thread, lanes_in,
};
use gompx_sim_core::fault::KernelFault;
use rustc_hash::{FxHashMap, FxHashSet};

use self::page::{Page, Undefined};
use self::sites::Sites;
use crate::PAGE;
use crate::findings::Finding;
use crate::memory::{Area, Block, Data, State};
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

/// What the check of values needs besides a page.
#[derive(Default)]
struct Values {
    origins: Vec<Origin>,
    /// By the load, and the start of the data that it reads.
    origin_numbers: FxHashMap<(u16, u64), u16>,
    events: Vec<Event>,
    seen: FxHashSet<(u8, u16, u64)>,
}

/// A load that gave an undefined value.
struct Origin {
    site: u16,
    address: u64,
    /// `None` between the data of a block.
    data: Option<Arc<Data>>,
}

enum Event {
    Used {
        origin: u16,
    },
    /// An undefined value has been stored in the program's data as it is.
    Moved {
        origin: u16,
        to: Arc<Data>,
    },
    Stale {
        site: u16,
        address: u64,
        data: Arc<Data>,
    },
    WroteBetweenData {
        site: u16,
        address: u64,
    },
    Race {
        address: u64,
        old: Cell,
        new: Cell,
    },
}

impl Values {
    /// Each thing is said once. The key is the kind of event, an instruction or an origin, and what else matters.
    #[cold]
    fn raise(&mut self, key: (u8, u16, u64), event: impl FnOnce() -> Event) {
        if self.seen.insert(key) {
            self.events.push(event());
        }
    }

    fn used(&mut self, origin: u16) {
        self.raise((0, origin, 0), || Event::Used { origin });
    }

    #[cold]
    fn origin(&mut self, site: u16, address: u64, data: Option<&Arc<Data>>) -> Option<Undefined> {
        let next = u16::try_from(self.origins.len()).ok()?;
        let number =
            self.origin_numbers.entry((site, data.map_or(0, |it| it.range.start))).or_insert_with(|| {
                self.origins.push(Origin { site, address, data: data.cloned() });
                next
            });
        Some((*number, false))
    }

    #[inline(always)]
    fn load(
        &mut self,
        page: &mut Page,
        site: u16,
        address: u64,
        size: u64,
        gpu: &mut dyn Gpu,
    ) -> Option<Undefined> {
        let part = page.part(address);
        let part = &mut page.parts[part];
        match &part.area {
            Area::Data(data) => {
                let states = data.states().get(address, size);
                if states.has(State::Written) {
                    data.note_read();
                } else if !states.is_defined() {
                    return self.origin(site, address, Some(data));
                } else if *part.host_has_changed.get_or_insert_with(|| data.host_has_changed(&part.range)) {
                    self.check_staleness(data, site, address, size, gpu);
                }
                None
            }
            Area::BetweenData(block) if is_a_gap(block.as_deref(), address, size) => {
                self.origin(site, address, None)
            }
            Area::BetweenData(_) => None,
            Area::Other => page.spilled(address, size),
        }
    }

    #[cold]
    fn check_staleness(&mut self, data: &Arc<Data>, site: u16, address: u64, size: u64, gpu: &mut dyn Gpu) {
        let key = (1, site, data.range.start);
        if !self.seen.contains(&key) {
            let word =
                gpu.load(address / 8 * 8, 8).or_else(|| Some(gpu.load(address, size)? << (address % 8 * 8)));
            if word.is_some_and(|word| data.is_stale(address, size, word)) {
                self.raise(key, || Event::Stale { site, address, data: data.clone() });
            }
        }
    }

    /// `store` is its number among the kernel's accesses, and its instruction.
    #[inline(always)]
    fn store(
        &mut self,
        page: &mut Page,
        store: (u64, u16),
        address: u64,
        size: u64,
        changes: bool,
        taint: Option<Undefined>,
    ) {
        let (part, site) = (page.part(address), store.1);
        let part = &mut page.parts[part];
        match (&part.area, taint) {
            (Area::Data(data), Some((origin, false))) if self.origins[usize::from(origin)].data.is_some() => {
                data.states().set(address, size, State::Undefined);
                self.raise((2, origin, data.range.start), || Event::Moved { origin, to: data.clone() });
            }
            (Area::Data(data), _) => {
                taint.inspect(|&(origin, _)| self.used(origin));
                data.states().set(address, size, State::Written);
                if changes {
                    data.set_unread(true);
                    part.last_store = Some(store);
                }
            }
            (Area::BetweenData(block), _) if is_a_gap(block.as_deref(), address, size) => {
                self.raise((3, site, 0), || Event::WroteBetweenData { site, address });
            }
            (Area::BetweenData(_), _) => {}
            (Area::Other, _) => page.spill(address, size, taint),
        }
    }
}

impl Kernel {
    pub fn new(region: Option<Region>) -> Self {
        let (pages, team_pages, clocks, sites, values) = Default::default();
        Self { region, pages, team_pages, clocks, sites, accesses: 0, values, harmless_races: Vec::new() }
    }

    /// Goes through an access in aligned pieces. `check` gets the page, the lane, the address and the size.
    #[inline(always)]
    fn for_each_piece(
        pages: &mut FxHashMap<u64, Box<Page>>,
        team_pages: &mut FxHashMap<u64, Vec<u64>>,
        access: &Access,
        mut check: impl FnMut(&mut Page, usize, u64, u64),
    ) {
        let mut current: Option<(u64, &mut Page)> = None;
        for lane in lanes_in(access.lanes) {
            let start = own_address(access.addresses[lane], access.thread, lane);
            let size = 1 << (start | access.size).trailing_zeros();
            let mut address = start;
            while address < start + access.size {
                let number = address / PAGE;
                let page = match current.take() {
                    Some((same, page)) if same == number => page,
                    _ => pages.entry(number).or_insert_with(|| {
                        if address >= TEAM_MEMORY {
                            team_pages.entry(access.thread.team).or_default().push(number);
                        }
                        Box::default()
                    }),
                };
                check(page, lane, address, size);
                (current, address) = (Some((number, page)), address + size);
            }
        }
    }
}

#[inline]
fn is_a_gap(block: Option<&Block>, address: u64, size: u64) -> bool {
    block.is_none_or(|block| !block.states().get(address, size).is_defined())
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
        let (mut loaded, mut defined_lanes, mut may_acquire) = (None::<Taint>, 0, false);
        Self::for_each_piece(pages, team_pages, access, |page, lane, address, size| {
            let changes = access.changes >> lane & 1 == 1;
            if access.operation != Operation::Store {
                match values.load(page, site, address, size, gpu) {
                    Some((origin, _)) if access.operation == Operation::Update => values.used(origin),
                    Some((origin, is_computed)) => {
                        let new = Taint { lanes: 1 << lane, origin: origin.into(), is_computed };
                        loaded = Taint::either(loaded, Some(new));
                    }
                    None => defined_lanes |= 1 << lane,
                }
            }
            if access.operation != Operation::Load {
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
            let Some(now) = now.as_ref().filter(|_| address < LANE_MEMORY) else { return };
            let kind = match access.operation {
                Operation::Load => Kind::Read,
                _ if is_atomic => Kind::Atomic,
                _ if changes => Kind::Write,
                _ => Kind::Rewrite,
            };
            let lane = if access.lane_use == LaneUse::Iterations { lane as u8 } else { NO_LANE };
            let new = Cell { segment: now.segment, site, lane, kind };
            page.races.access(address % PAGE, size, new, now, |old| {
                let how = u64::from(old.site) << 8 | (old.kind as u64) << 4 | kind as u64;
                values.raise((4, site, how), || Event::Race { address, old, new });
            });
            page.has_released |= kind == Kind::Atomic;
            may_acquire |= page.has_released && matches!(kind, Kind::Read | Kind::Atomic);
        });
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
