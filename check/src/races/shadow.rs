//! The accesses to one page that a later one could race with.

use std::ops::Range;

use super::Segment;
use super::clocks::Now;
use crate::PAGE;

/// A write, and reads by two threads, of which a writer can be only one.
const MAX_LAYERS: usize = 3;
/// The lane of an access that a thread makes as one.
pub const NO_LANE: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An atomic load is one too, since on NVIDIA it is the same instruction.
    Read,
    Atomic,
    /// A write of the value that was there already.
    Rewrite,
    Write,
}

impl Kind {
    #[inline]
    fn is_plain_write(self) -> bool {
        matches!(self, Self::Rewrite | Self::Write)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub segment: Segment,
    pub site: u16,
    pub lane: u8,
    pub kind: Kind,
}

impl Cell {
    /// Lanes run an instruction together. That keeps a loop's meaning unless a lane comes to data after a
    /// later iteration's, or they all store to it at once.
    #[inline]
    fn is_ordered_after(self, old: Self, now: &Now) -> bool {
        if old.segment != self.segment {
            return now.is_after(old.segment);
        }
        let are_two_lanes = old.lane != self.lane && old.lane != NO_LANE && self.lane != NO_LANE;
        let is_one_store = old.site == self.site && self.kind == Kind::Write;
        !(are_two_lanes && (self.lane < old.lane || is_one_store))
    }
}

/// Each layer has a cell for each unit. Units are as large as the narrowest access has been, and a layer is
/// added only when one is needed. So most arrays take one cell for each element.
pub struct Shadow {
    unit_log2: u32,
    cells: Vec<Option<Cell>>,
}

impl Default for Shadow {
    fn default() -> Self {
        Self { unit_log2: 3, cells: Vec::new() }
    }
}

impl Shadow {
    /// Records an aligned access, and gives `race` each earlier one that it races with.
    #[inline(always)]
    pub fn access(&mut self, offset: u64, size: u64, new: Cell, now: &Now, mut race: impl FnMut(Cell)) {
        if size >> self.unit_log2 == 0 {
            self.split(size.ilog2());
        }
        for unit in offset >> self.unit_log2..(offset + size) >> self.unit_log2 {
            let (unit, units) = (unit as usize, self.units());
            if self.cells.len() == units {
                let cell = &mut self.cells[unit];
                let is_simple = |old: Cell| {
                    (old.segment, old.lane) == (new.segment, new.lane)
                        && (old.kind == new.kind || old.kind == Kind::Read)
                };
                if cell.is_none_or(is_simple) {
                    *cell = Some(new);
                    continue;
                }
            }
            self.compare(unit, new, now, &mut race);
        }
    }

    fn compare(&mut self, unit: usize, mut new: Cell, now: &Now, race: &mut dyn FnMut(Cell)) {
        let units = self.units();
        let (mut free, mut readers, mut is_kept) = (None, [None; 2], true);
        for at in (unit..self.cells.len()).step_by(units) {
            let Some(old) = &mut self.cells[at] else {
                free = free.or(Some(at));
                continue;
            };
            let is_ordered = new.is_ordered_after(*old, now);
            if !is_ordered && (old.kind.is_plain_write() || new.kind.is_plain_write()) {
                race(*old);
                // Whoever reads it now gets the same value from either write.
                if (old.kind, new.kind) == (Kind::Write, Kind::Rewrite) {
                    old.kind = Kind::Rewrite;
                }
            }
            if is_ordered && (new.kind.is_plain_write() || !old.kind.is_plain_write()) {
                if (old.kind, new.kind) == (Kind::Write, Kind::Rewrite) {
                    new.kind = Kind::Write;
                }
                (self.cells[at], free) = (None, free.or(Some(at)));
            } else if !old.kind.is_plain_write() {
                // Another lane of this thread has read it, and is later.
                is_kept &= new.kind.is_plain_write() || !now.is_one_thread(old.segment, new.segment);
                readers = [readers[0].or(Some(at)), readers[0].map(|_| at)];
            }
        }
        let at = match (readers, free) {
            _ if !is_kept => return,
            ([_, Some(second)], _) if !new.kind.is_plain_write() => second,
            (_, Some(free)) => free,
            _ if self.cells.len() < MAX_LAYERS * units => {
                self.cells.reserve_exact(units);
                self.cells.resize(self.cells.len() + units, None);
                self.cells.len() - units + unit
            }
            // A race has been reported here.
            _ => unit,
        };
        self.cells[at] = Some(new);
    }

    #[inline(always)]
    fn units(&self) -> usize {
        PAGE as usize >> self.unit_log2
    }

    #[cold]
    fn split(&mut self, unit_log2: u32) {
        let parts = 1 << (self.unit_log2 - unit_log2);
        let mut cells = Vec::with_capacity(self.cells.len() * parts);
        cells.extend(self.cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, parts)));
        *self = Self { unit_log2, cells };
    }

    /// Each access that is remembered, with its offsets in the page.
    pub fn accesses(&self) -> impl Iterator<Item = (Range<u64>, Kind)> {
        let runs = self.cells.chunks(self.units()).flat_map(|layer| {
            let runs = layer.chunk_by(|one, next| one.map(|it| it.kind) == next.map(|it| it.kind));
            runs.scan(0, |end, run| Some((std::mem::replace(end, *end + run.len() as u64)..*end, run[0])))
        });
        runs.filter_map(|(units, cell)| {
            Some((units.start << self.unit_log2..units.end << self.unit_log2, cell?.kind))
        })
    }
}
