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

/// A cell or none in a word, so that runs of them are compared and written quickly.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Packed(u64);

impl Packed {
    const NONE: Self = Self(0);

    #[inline(always)]
    fn new(Cell { segment, site, lane, kind }: Cell) -> Self {
        Self(u64::from(segment.get()) | u64::from(site) << 32 | (kind as u64) << 48 | u64::from(lane) << 56)
    }

    #[inline(always)]
    fn get(self) -> Option<Cell> {
        let kind = [Kind::Read, Kind::Atomic, Kind::Rewrite, Kind::Write][(self.0 >> 48) as usize % 4];
        Some(Cell {
            segment: Segment::new(self.0 as u32)?,
            site: (self.0 >> 32) as u16,
            lane: (self.0 >> 56) as u8,
            kind,
        })
    }

    /// This one, and then the same for each following lane.
    #[inline(always)]
    fn run(self) -> impl Iterator<Item = Self> {
        let step = u64::from(self.get().is_some_and(|it| it.lane != NO_LANE)) << 56;
        std::iter::successors(Some(self), move |cell| Some(Self(cell.0.wrapping_add(step))))
    }
}

/// Each layer has a cell for each unit. Units are as large as the narrowest access has been, and a layer is
/// added only when one is needed. So most arrays take one cell for each element.
pub struct Shadow {
    unit_log2: u32,
    cells: Vec<Packed>,
}

impl Default for Shadow {
    fn default() -> Self {
        Self { unit_log2: 3, cells: Vec::new() }
    }
}

impl Shadow {
    /// Records the aligned accesses of `count` neighbouring lanes to neighbouring elements. `race` gets the offset
    /// and the two accesses of a race, though not of each in a run that are alike.
    #[inline(always)]
    pub fn access(
        &mut self,
        offset: u64,
        size: u64,
        count: usize,
        new: Cell,
        now: &Now,
        mut race: impl FnMut(u64, Cell, Cell),
    ) {
        if size >> self.unit_log2 == 0 {
            self.split(size.ilog2());
        }
        let (first, width) = ((offset >> self.unit_log2) as usize, (size >> self.unit_log2) as usize);
        let mut unit = first;
        while unit < first + count * width {
            let lane = if new.lane == NO_LANE { NO_LANE } else { new.lane + ((unit - first) / width) as u8 };
            let left = if width == 1 || lane == NO_LANE { first + count * width - unit } else { 1 };
            // Where each layer goes on as it starts, every unit comes out as the first does.
            let alike = if left == 1 { 1 } else { self.regular_cells(unit, left) };
            self.compare(unit, Cell { lane, ..new }, now, &mut race);
            if alike > 1 {
                for layer in self.cells.chunks_exact_mut(PAGE as usize >> self.unit_log2) {
                    let run = layer[unit].run();
                    layer[unit..][..alike].iter_mut().zip(run).for_each(|(cell, new)| *cell = new);
                }
            }
            unit += alike;
        }
    }

    #[inline(always)]
    fn regular_cells(&self, unit: usize, most: usize) -> usize {
        self.cells.chunks_exact(self.units()).fold(most, |most, layer| {
            let pairs = || layer[unit..][..most].iter().zip(layer[unit].run());
            // Without branches first, so that it vectorises.
            match pairs().fold(0, |differences, (cell, regular)| differences | (cell.0 ^ regular.0)) {
                0 => most,
                _ => pairs().take_while(|&(&cell, regular)| cell == regular).count(),
            }
        })
    }

    #[inline(always)]
    fn compare(&mut self, unit: usize, mut new: Cell, now: &Now, race: &mut impl FnMut(u64, Cell, Cell)) {
        let (units, given) = (self.units(), new);
        let (mut free, mut readers, mut is_kept) = (None, [None; 2], true);
        let mut at = unit;
        while let Some(cell) = self.cells.get_mut(at) {
            match cell.get() {
                None => free = free.or(Some(at)),
                Some(old) => {
                    let (is_ordered, repeats) = (
                        new.is_ordered_after(old, now),
                        (old.kind, new.kind) == (Kind::Write, Kind::Rewrite),
                    );
                    if !is_ordered && (old.kind.is_plain_write() || new.kind.is_plain_write()) {
                        race((unit as u64) << self.unit_log2, old, given);
                        // Whoever reads it now gets the same value from either write.
                        if repeats {
                            *cell = Packed::new(Cell { kind: Kind::Rewrite, ..old });
                        }
                    }
                    if is_ordered && (new.kind.is_plain_write() || !old.kind.is_plain_write()) {
                        new.kind = if repeats { Kind::Write } else { new.kind };
                        (*cell, free) = (Packed::NONE, free.or(Some(at)));
                    } else if !old.kind.is_plain_write() {
                        // Another lane of this thread has read it, and is later.
                        is_kept &= new.kind.is_plain_write() || !now.is_one_thread(old.segment, new.segment);
                        readers = [readers[0].or(Some(at)), readers[0].map(|_| at)];
                    }
                }
            }
            at += units;
        }
        let at = match (readers, free) {
            _ if !is_kept => return,
            ([_, Some(second)], _) if !new.kind.is_plain_write() => second,
            (_, Some(free)) => free,
            _ if self.cells.len() < MAX_LAYERS * units => {
                self.add_layer();
                at
            }
            // A race has been reported here.
            _ => unit,
        };
        self.cells[at] = Packed::new(new);
    }

    #[inline(always)]
    fn units(&self) -> usize {
        PAGE as usize >> self.unit_log2
    }

    #[cold]
    fn add_layer(&mut self) {
        self.cells.reserve_exact(self.units());
        self.cells.resize(self.cells.len() + self.units(), Packed::NONE);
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
        let kind = |cell: &Packed| cell.get().map(|it| it.kind);
        let runs = self.cells.chunks(self.units()).flat_map(move |layer| {
            let runs = layer.chunk_by(move |one, next| kind(one) == kind(next));
            runs.scan(0, move |end, run| {
                Some((std::mem::replace(end, *end + run.len() as u64)..*end, kind(&run[0])))
            })
        });
        runs.filter_map(|(units, kind)| {
            Some((units.start << self.unit_log2..units.end << self.unit_log2, kind?))
        })
    }
}
