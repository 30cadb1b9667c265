//! Pinned and managed memory, which the host and the devices use at one address.
//!
//! It belongs to the plugin, not to a device: libgomp frees managed memory on whichever device is
//! the default by then, and a program's destructors use it after the devices are closed.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::pool::{self, Lookup, Pool};
use crate::base::address::{DeviceAddr, Span};
use crate::base::error::{Error, Result};
use crate::base::pages;
use crate::driver::{Allocator, HeapKind};

/// A cache line, so that threads' blocks do not share one.
const ALIGNMENT: u64 = 64;
const DEFAULT_LIMIT: u64 = 256 << 20;

/// What a plugin knows of a range.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Nothing,
    /// Wholly inside one live block.
    Block(HeapKind),
    /// It starts in memory of a heap, but is not inside one live block.
    Stray,
    Device,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HeapId {
    pub kind: HeapKind,
    /// Zero for pinned memory, which belongs to no device.
    pub ordinal: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Driver,
    /// The kernel's pages, registered with the drivers that would have them.
    Pages,
    /// The kernel's pages, from before any driver was started.
    EarlyPages,
}

/// Where the heaps get their chunks.
pub trait ChunkSource {
    fn obtain(&self, heap: HeapId, len: u64) -> Result<(DeviceAddr, Origin)>;

    /// # Safety
    /// The chunk is from `obtain`, and nothing uses it any more.
    unsafe fn give_back(&self, heap: HeapId, chunk: Span, origin: Origin);

    /// Whether pinned blocks need `mlock`, since no driver pins them as it allocates them.
    fn needs_mlock(&self) -> bool;

    /// Undoes a user's advice, which went to the device `ordinal`.
    fn restore_advice(&self, heap: HeapId, block: Span, ordinal: usize);

    /// Comes before a freed block is used again.
    fn wait_for_users(&self, heap: HeapId) -> Result<()>;
}

pub struct Heaps {
    heaps: Vec<Heap>,
    /// Heaps have been forgotten, whose blocks the program may still free.
    may_have_lost_blocks: bool,
    /// No chunk is early any more.
    has_registered: bool,
}

struct Heap {
    id: HeapId,
    pool: Pool,
    chunks: RefCell<Chunks>,
    /// The blocks that have had lasting advice, and the device that took it.
    advised: BTreeMap<DeviceAddr, usize>,
    has_locked_pages: bool,
}

/// Each chunk's size and origin.
type Chunks = BTreeMap<DeviceAddr, (u64, Origin)>;

impl Heaps {
    pub const fn new() -> Self {
        Self { heaps: Vec::new(), may_have_lost_blocks: false, has_registered: false }
    }

    /// The parent's blocks stay mapped there, and are never used again.
    pub fn in_forked_child() -> Self {
        Self { may_have_lost_blocks: true, ..Self::new() }
    }

    pub fn may_have_lost_blocks(&self) -> bool {
        self.may_have_lost_blocks
    }

    pub fn are_all_early(&self) -> bool {
        let is_early =
            |heap: &Heap| heap.chunks.borrow().values().all(|&(_, origin)| origin == Origin::EarlyPages);
        self.heaps.iter().all(is_early)
    }

    pub fn allocate(&mut self, source: &impl ChunkSource, id: HeapId, len: u64) -> Result<DeviceAddr> {
        let index = self.heaps.iter().position(|heap| heap.id == id).unwrap_or_else(|| {
            self.heaps.push(Heap::new(id));
            self.heaps.len() - 1
        });
        let heap = &mut self.heaps[index];
        let start = heap.pool.allocate(&ForPool { source, id, chunks: &heap.chunks }, len)?;
        // Page by page as they are handed out: a whole slab could exceed `ulimit -l` by itself.
        if id.kind == HeapKind::Pinned && source.needs_mlock() {
            heap.has_locked_pages = true;
            pages::lock(Span { start, len }).or_else(|error| heap.release(source, start).and(Err(error)))?;
        }
        Ok(start)
    }

    /// Returns the block's kind and size, or `None` if `start` is in none of the heaps.
    pub fn release(
        &mut self,
        source: &impl ChunkSource,
        start: DeviceAddr,
    ) -> Result<Option<(HeapKind, u64)>> {
        let heap = self.heaps.iter_mut().find(|heap| heap.pool.look_up(start) != Lookup::Foreign);
        heap.map(|heap| Ok((heap.id.kind, heap.release(source, start)?.len))).transpose()
    }

    pub fn find(&self, start: DeviceAddr, len: u64) -> Found {
        let found = self.heaps.iter().find_map(|heap| match heap.pool.look_up(start) {
            Lookup::Live(block) if block.holds(start, len) => Some(Found::Block(heap.id.kind)),
            Lookup::Live(_) | Lookup::Dead => Some(Found::Stray),
            Lookup::Foreign => None,
        });
        found.unwrap_or(Found::Nothing)
    }

    /// Advice stays with the pages, so it has to be taken back before the next block gets them.
    pub fn note_advice(&mut self, address: DeviceAddr, ordinal: usize) {
        for heap in &mut self.heaps {
            if let Lookup::Live(block) = heap.pool.look_up(address) {
                heap.advised.insert(block.start, ordinal);
            }
        }
    }

    /// Gives each early chunk to `register`, once.
    pub fn register_early_chunks(&mut self, register: impl Fn(Span)) {
        if std::mem::replace(&mut self.has_registered, true) {
            return;
        }
        let chunks = self.heaps.iter_mut().flat_map(|heap| heap.chunks.get_mut());
        for (&start, (len, origin)) in chunks.filter(|(_, (_, origin))| *origin == Origin::EarlyPages) {
            register(Span { start, len: *len });
            *origin = Origin::Pages;
        }
    }

    /// Drops what is known of a device's managed memory, which no longer exists. Returns whether any was in use.
    pub fn forget_managed(&mut self, ordinal: usize) -> bool {
        let is_lost = |heap: &mut Heap| heap.id.kind != HeapKind::Pinned && heap.id.ordinal == ordinal;
        self.may_have_lost_blocks = true;
        self.heaps.extract_if(.., is_lost).filter(|heap| heap.pool.has_live_blocks()).count() > 0
    }

    pub fn trim(&mut self, source: &impl ChunkSource) -> Result<()> {
        let trim = |heap: &mut Heap| heap.pool.trim(&ForPool { source, id: heap.id, chunks: &heap.chunks });
        self.heaps.iter_mut().try_for_each(|heap| trim(heap).map(drop))
    }
}

impl Heap {
    fn new(id: HeapId) -> Self {
        let pool = Pool::new(pool::users_limit().unwrap_or(DEFAULT_LIMIT), ALIGNMENT);
        Self { id, pool, chunks: RefCell::default(), advised: BTreeMap::new(), has_locked_pages: false }
    }

    fn release(&mut self, source: &impl ChunkSource, start: DeviceAddr) -> Result<Span> {
        let block = match self.pool.look_up(start) {
            Lookup::Live(block) if block.start == start => block,
            _ => return Err(Error::BadHostFree(start)),
        };
        if self.has_locked_pages {
            self.unlock_own_pages(block);
        }
        if let Some(ordinal) = self.advised.remove(&start) {
            source.restore_advice(self.id, block, ordinal);
        }
        self.pool.free(&ForPool { source, id: self.id, chunks: &self.chunks }, start).map(|_| block)
    }

    /// Locks do not nest, so a page that a neighbour shares has to stay locked.
    fn unlock_own_pages(&self, block: Span) {
        let page = pages::page_size();
        let (first, end) = (block.start.0 / page * page, block.end().0.next_multiple_of(page));
        let is_used =
            |from: u64, to: u64| self.pool.has_live_bytes(Span { start: DeviceAddr(from), len: to - from });
        let first = if is_used(first, block.start.0) { first + page } else { first };
        let end = if is_used(block.end().0, end) { end - page } else { end };
        pages::unlock(first..end);
    }
}

/// A source as a heap's pool sees it.
struct ForPool<'a, S> {
    source: &'a S,
    id: HeapId,
    chunks: &'a RefCell<Chunks>,
}

impl<S: ChunkSource> Allocator for ForPool<'_, S> {
    fn allocate(&self, len: u64) -> Result<DeviceAddr> {
        let (start, origin) = self.source.obtain(self.id, len)?;
        self.chunks.borrow_mut().insert(start, (len, origin));
        Ok(start)
    }

    fn free(&self, start: DeviceAddr) -> Result<()> {
        let (len, origin) = self.chunks.borrow_mut().remove(&start).ok_or(Error::BadHostFree(start))?;
        // SAFETY: the pool gives back only chunks that have no live block.
        unsafe { self.source.give_back(self.id, Span { start, len }, origin) };
        Ok(())
    }

    fn wait_until_idle(&self) -> Result<()> {
        self.source.wait_for_users(self.id)
    }
}
