//! The address space that devices see.
//!
//! A device address lies in a range of the host's address space that is reserved without access
//! rights, so the host faults on it; the bytes live elsewhere. Addresses are not reused, and blocks
//! have gaps between them, so a stale or overrun pointer lands on nothing.

mod block;
mod host;
mod mapping;
mod paging;
mod pooled;
mod residency;
mod view;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rangemap::RangeMap;

use self::block::device_bits;
pub use self::block::{Backing, Block, Kind};
pub use self::host::{is_accessible, is_readable, unmapped_parts};
pub use self::mapping::Mapping;
use self::mapping::Reservation;
use self::residency::Residency;
pub use self::residency::{Advice, FaultsOn, GRANULE, Location, Traffic};
pub use self::view::{Access, BadAccess, Reach, View, Why};
use crate::check::checker;
use crate::process::lock;

/// Fills fresh memory. As a float it is huge rather than NaN, which slips through `error > limit` checks.
pub const POISON: u8 = 0xdb;
const POISON_WORD: u64 = u64::from_ne_bytes([POISON; 8]);
pub const PAGE: u64 = 4096;
const FREES_REMEMBERED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    #[error("out of memory")]
    Exhausted,
    #[error("the range overlaps memory that the driver already knows")]
    Overlaps,
    #[error("the range is not mapped in this process")]
    Unmapped,
}

/// Whole pages of the user's memory, and the devices that they are mapped for.
pub struct Grant {
    pub pages: Range<u64>,
    pub is_pinned: bool,
    pub devices: BTreeSet<usize>,
}

/// All the memory of one vendor's devices.
pub struct Memory {
    state: Mutex<State>,
    /// Rises whenever a device may have lost access to something, which makes views forget what they knew.
    epoch: AtomicU64,
    /// How many blocks a pool has called dead.
    frees: AtomicU64,
}

#[derive(Default)]
struct State {
    blocks: BTreeMap<u64, Arc<Block>>,
    free_bytes: Vec<u64>,
    reservation: Option<Reservation>,
    recently_freed: VecDeque<block::Remains>,
    /// Each with its place among the frees.
    dead: RangeMap<u64, u64>,
    residency: Residency,
}

impl Memory {
    /// Devices are numbered by their place in `capacities`.
    pub fn new(capacities: impl IntoIterator<Item = u64>) -> Self {
        // Later, a thread that holds the loader's lock may be waiting for the one that asks.
        checker();
        let state = State { free_bytes: Vec::from_iter(capacities), ..State::default() };
        Self { state: Mutex::new(state), epoch: AtomicU64::new(0), frees: AtomicU64::new(0) }
    }

    /// Poisoned memory on `device`, which only that device reaches. Pages cost nothing until written.
    /// The address is a multiple of `align`, a power of two, and of nothing larger.
    pub fn allocate_device(&self, device: usize, len: u64, align: u64) -> Result<Arc<Block>, MemoryError> {
        let mut state = lock(&self.state);
        let left = state.free_bytes[device].checked_sub(len).ok_or(MemoryError::Exhausted)?;
        let (start, range) = Reservation::carve(&mut state.reservation, len, align)?;
        let block = Block::on_device(device, start, len, range)?;
        state.free_bytes[device] = left;
        checker().inspect(|checker| checker.allocated(start..start + len));
        Ok(state.insert(block))
    }

    /// Poisoned, page-aligned memory that the host and every device reach at one address.
    pub fn allocate_pinned(&self, len: u64) -> Result<Arc<Block>, MemoryError> {
        self.allocate_host(Kind::Pinned, len, PAGE)
    }

    /// As [`Self::allocate_pinned`], but it migrates, and shares no granule with other memory.
    pub fn allocate_managed(&self, len: u64) -> Result<Arc<Block>, MemoryError> {
        self.allocate_host(Kind::Managed, len, GRANULE)
    }

    fn allocate_host(&self, kind: Kind, len: u64, align: u64) -> Result<Arc<Block>, MemoryError> {
        let block = Block::on_host(kind, len, align)?;
        let mut state = lock(&self.state);
        // The program may have had memory of its own at these addresses.
        state.residency.forget(block.start()..block.start() + len.max(1).next_multiple_of(align));
        Ok(state.insert(block))
    }

    /// A block at addresses that a runtime chose, as a kernel driver makes them. It has no poison and
    /// no margins, and no device reaches it until [`Self::set_access`].
    ///
    /// # Safety
    /// `backing` has as many writable bytes as `range`, for as long as any view may use the block.
    pub unsafe fn place(
        &self,
        kind: Kind,
        range: Range<u64>,
        backing: Backing,
    ) -> Result<Arc<Block>, MemoryError> {
        let mut state = lock(&self.state);
        if state.overlapping(&range).any(|block| !block.is_users()) {
            return Err(MemoryError::Overlaps);
        }
        if let Kind::Device(device) = kind {
            let left = state.free_bytes[device].checked_sub(range.end - range.start);
            state.free_bytes[device] = left.ok_or(MemoryError::Exhausted)?;
        }
        Ok(state.insert(Block::placed(kind, range, backing)))
    }

    /// Pins a range of the user's own memory, and lets every device reach it.
    pub fn register(&self, start: u64, len: u64) -> Result<Arc<Block>, MemoryError> {
        let end = start.checked_add(len).filter(|_| len > 0).ok_or(MemoryError::Unmapped)?;
        let mut state = lock(&self.state);
        if state.overlapping(&(start..end)).next().is_some() {
            return Err(MemoryError::Overlaps);
        }
        if !is_readable(start..end) {
            return Err(MemoryError::Unmapped);
        }
        self.change_residency(&mut state, |residency| residency.recall(whole_pages(start..end)));
        Ok(state.insert(Block::users(Kind::Registered, start..end, u64::MAX)))
    }

    /// Replaces all blocks of the user's memory in one step, so that no kernel sees a gap.
    /// The grants are disjoint. They do not apply where the driver has since allocated.
    pub fn replace_grants(&self, grants: impl IntoIterator<Item = Grant>) {
        let mut state = lock(&self.state);
        state.blocks.retain(|_, block| !block.is_users());
        let mut pinned = Vec::new();
        for Grant { pages, is_pinned, devices } in grants {
            let kind = if is_pinned { Kind::Registered } else { Kind::Managed };
            let devices = device_bits(devices);
            for part in state.clear_of(pages, |_| true) {
                pinned.extend(is_pinned.then(|| part.clone()));
                state.insert(Block::users(kind, part, devices));
            }
        }
        self.change_residency(&mut state, |residency| {
            pinned.into_iter().for_each(|part| residency.recall(part))
        });
    }

    /// Frees or unregisters the block that starts at `start`.
    pub fn free(&self, start: u64) -> Option<Arc<Block>> {
        let mut state = lock(&self.state);
        let block = state.blocks.remove(&start)?;
        if let Kind::Device(device) = block.kind() {
            state.free_bytes[device] += block.size();
            state.dead.remove(start..start + block.size().max(1));
            if state.recently_freed.len() == FREES_REMEMBERED {
                state.recently_freed.pop_front();
            }
            state.recently_freed.push_back(block.remains());
        } else if block.kind() == Kind::Managed && !block.is_users() {
            state.residency.forget(start..start + block.size().max(1).next_multiple_of(GRANULE));
        }
        self.epoch.fetch_add(1, Ordering::Release);
        drop(state);
        checker().inspect(|checker| checker.freed(start));
        Some(block)
    }

    /// The live block that holds `address`.
    pub fn find(&self, address: u64) -> Option<Arc<Block>> {
        lock(&self.state).at_or_before(address).filter(|block| address < block.end()).cloned()
    }

    pub fn free_bytes(&self, device: usize) -> u64 {
        lock(&self.state).free_bytes[device]
    }

    /// Replaces the devices whose kernels reach `block`.
    pub fn set_access(&self, block: &Block, devices: impl IntoIterator<Item = usize>) {
        block.set_devices(devices);
        self.epoch.fetch_add(1, Ordering::Release);
    }

    /// What is wrong with an address outside every block, if it is in or near device memory.
    fn explain_stray(&self, address: u64) -> Option<Why> {
        let state = lock(&self.state);
        if let Some(freed) = state.recently_freed.iter().rfind(|freed| freed.holds(address)) {
            return Some(Why::Freed { start: freed.start, size: freed.size });
        }
        if let Some(block) = state.at_or_before(address).filter(|block| block.is_near(address)) {
            return Some(Why::PastEnd { start: block.start(), size: block.size() });
        }
        let (_, block) = state.blocks.range(address..).next().filter(|(_, block)| block.is_near(address))?;
        Some(Why::BeforeStart { start: block.start(), size: block.size() })
    }
}

impl State {
    fn insert(&mut self, block: Block) -> Arc<Block> {
        // The system gave out these addresses, so the program has unmapped what it had there.
        let taken = block.start()..block.end();
        for stale in Vec::from_iter(self.overlapping(&taken).cloned()) {
            self.blocks.remove(&stale.start());
            self.blocks.extend(stale.around(&taken).map(|side| (side.start(), side.into())));
        }
        let block = Arc::new(block);
        self.blocks.insert(block.start(), block.clone());
        block
    }

    fn at_or_before(&self, address: u64) -> Option<&Arc<Block>> {
        self.blocks.range(..=address).next_back().map(|(_, block)| block)
    }

    /// The parts of a run of whole pages in which no block that `counts` has a byte.
    fn clear_of(&self, pages: Range<u64>, counts: impl Fn(&Block) -> bool) -> Vec<Range<u64>> {
        let (mut parts, mut start) = (Vec::new(), pages.start);
        for taken in self.overlapping(&pages).filter(|block| counts(block)).map(|block| block.pages()) {
            parts.push(start..taken.start);
            start = taken.end;
        }
        parts.push(start..pages.end);
        parts.retain(|part| !part.is_empty());
        parts
    }

    /// The blocks that have a byte in `range`, lowest first.
    fn overlapping(&self, range: &Range<u64>) -> impl Iterator<Item = &Arc<Block>> {
        let straddling = self.at_or_before(range.start).filter(|block| block.end() > range.start);
        let first = straddling.map_or(range.start, |block| block.start());
        self.blocks.range(first..range.end).map(|(_, block)| block)
    }
}

fn whole_pages(range: Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

#[cfg(test)]
mod tests;
