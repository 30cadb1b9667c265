//! Whether the values that a kernel loads are defined and current, and what its stores make of the data.

use std::ops::Range;
use std::sync::Arc;

use gompx_sim_core::check::Gpu;
use rustc_hash::{FxHashMap, FxHashSet};

use super::page::{Page, Undefined};
use crate::memory::{Area, Block, Data, State};
use crate::races::Cell;

#[derive(Default)]
pub struct Values {
    pub origins: Vec<Origin>,
    /// By the load, and the start of the data that it reads.
    origin_numbers: FxHashMap<(u16, u64), u16>,
    pub events: Vec<Event>,
    seen: FxHashSet<(u8, u16, u64)>,
}

/// A load that gave an undefined value.
pub struct Origin {
    pub site: u16,
    pub address: u64,
    /// `None` between the data of a block.
    pub data: Option<Arc<Data>>,
}

pub enum Event {
    Used {
        origin: u16,
    },
    /// An undefined value has been stored in the program's data.
    Stored {
        origin: u16,
        is_computed: bool,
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
        size: u64,
        old: Cell,
        new: Cell,
    },
}

impl Values {
    /// Each thing is said once. The key is the kind of event, an instruction or an origin, and what else matters.
    #[cold]
    pub fn raise(&mut self, key: (u8, u16, u64), event: impl FnOnce() -> Event) {
        if self.seen.insert(key) {
            self.events.push(event());
        }
    }

    pub fn used(&mut self, origin: u16) {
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
    pub fn load(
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

    /// Tells whether a run of loads is of values that need no closer look.
    #[inline(always)]
    pub fn loads_plainly(page: &mut Page, run: Range<u64>) -> bool {
        let (part, has_spills) = (page.part(run.start), page.has_spills());
        let part = &mut page.parts[part];
        match &part.area {
            _ if run.end > part.range.end => false,
            Area::Data(data) => data.states().if_all_defined(run).is_some_and(|states| {
                if states.has(State::Written) {
                    data.note_read();
                }
                !states.has(State::Transferred)
                    || !*part.host_has_changed.get_or_insert_with(|| data.host_has_changed(&part.range))
            }),
            Area::BetweenData(_) => false,
            Area::Other => !has_spills,
        }
    }

    /// The same for a run of stores of defined values, which it then has entered.
    #[inline(always)]
    pub fn stores_plainly(page: &mut Page, store: (u64, u16), run: Range<u64>, changes: bool) -> bool {
        let (part, has_spills) = (page.part(run.start), page.has_spills());
        let part = &mut page.parts[part];
        match &part.area {
            _ if run.end > part.range.end => false,
            Area::Data(data) => {
                data.states().fill(run, State::Written);
                part.was_written = true;
                if changes {
                    data.set_unread(true);
                    part.last_store = Some(store);
                }
                true
            }
            Area::BetweenData(_) => false,
            Area::Other => !has_spills,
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
    pub fn store(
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
            (Area::Data(data), Some((origin, is_computed)))
                if self.origins[usize::from(origin)].data.is_some() =>
            {
                data.states().set(address, size, State::Undefined);
                let key = (if is_computed { 5 } else { 2 }, origin, data.range.start);
                self.raise(key, || Event::Stored { origin, is_computed, to: data.clone() });
            }
            (Area::Data(data), _) => {
                taint.inspect(|&(origin, _)| self.used(origin));
                data.states().set(address, size, State::Written);
                part.was_written = true;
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

#[inline]
fn is_a_gap(block: Option<&Block>, address: u64, size: u64) -> bool {
    block.is_none_or(|block| !block.states().get(address, size).is_defined())
}
