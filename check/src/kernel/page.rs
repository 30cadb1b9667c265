//! What one kernel has done to a page of memory.

use std::ops::Range;

use gompx_sim_core::check::TEAM_MEMORY;

use crate::PAGE;
use crate::memory::{self, Area};
use crate::races::Shadow;

/// The origin of an undefined value, and whether it was computed.
pub type Undefined = (u16, bool);

#[derive(Default)]
pub struct Page {
    pub races: Shadow,
    pub parts: Vec<Part>,
    /// Whether an atomic operation here has published what its thread had done.
    pub has_released: bool,
    /// The undefined bytes of a stack or the like.
    spilled: Option<Box<[Option<Undefined>; PAGE as usize]>>,
}

/// Bytes of a page that are all of one area.
pub struct Part {
    pub range: Range<u64>,
    pub area: Area,
    /// Whether a load could be stale. It is found out at the first one.
    pub host_has_changed: Option<bool>,
    pub was_written: bool,
    /// The latest store that changed the data, and its number among the kernel's accesses.
    pub last_store: Option<(u64, u16)>,
}

impl Page {
    /// The index of the part that has `address`.
    #[inline(always)]
    pub fn part(&mut self, address: u64) -> usize {
        self.parts
            .iter()
            .position(|part| part.range.contains(&address))
            .unwrap_or_else(|| self.add_part(address))
    }

    #[cold]
    fn add_part(&mut self, address: u64) -> usize {
        let page = address / PAGE * PAGE..(address / PAGE * PAGE).saturating_add(PAGE);
        let (range, area) =
            if address < TEAM_MEMORY { memory::area_at(address, page) } else { (page, Area::Other) };
        self.parts.reserve_exact(1);
        self.parts.push(Part { range, area, host_has_changed: None, was_written: false, last_store: None });
        self.parts.len() - 1
    }

    pub fn has_data_at(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.range.contains(&address) && matches!(part.area, Area::Data(_)))
    }

    pub fn has_spills(&self) -> bool {
        self.spilled.is_some()
    }

    #[inline(always)]
    pub fn spilled(&self, address: u64, size: u64) -> Option<Undefined> {
        let bytes = &self.spilled.as_ref()?[(address % PAGE) as usize..][..size as usize];
        bytes[0].filter(|_| bytes.iter().all(Option::is_some))
    }

    #[inline(always)]
    pub fn spill(&mut self, address: u64, size: u64, taint: Option<Undefined>) {
        if taint.is_some() || self.spilled.is_some() {
            let bytes = self.spilled.get_or_insert_with(|| [None; PAGE as usize].into());
            bytes[(address % PAGE) as usize..][..size as usize].fill(taint);
        }
    }
}
