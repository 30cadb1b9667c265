//! Pinned and managed memory, which the host and the devices use at one address.
//!
//! It belongs to the plugin, not to a device: libgomp frees managed memory on whichever device is
//! the default by then, and a program's destructors use it after the devices are closed.

pub mod pages;
mod source;

use std::cell::RefCell;
use std::collections::BTreeMap;

pub use self::source::Supply;
use self::source::{Chunks, Source};
use crate::address::{DeviceAddr, Span};
use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::events::DeviceId;
use crate::link::{Found, SharedKind};
use crate::pool::{self, Lookup, Pool};
use crate::sync::{Mutex, lock};

/// A cache line, so that threads' blocks do not share one.
const ALIGNMENT: u64 = 64;
const DEFAULT_LIMIT: u64 = 256 << 20;

pub struct Heaps(Mutex<Vec<Heap>>);

struct Heap {
    kind: SharedKind,
    ordinal: usize,
    pool: Pool,
    chunks: RefCell<Chunks>,
    /// The blocks that have had lasting advice, and the device that took it.
    advised: BTreeMap<DeviceAddr, usize>,
}

impl Heaps {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn allocate<D: Driver>(
        &self,
        supply: &Supply<D>,
        kind: SharedKind,
        ordinal: usize,
        len: u64,
    ) -> Result<DeviceAddr> {
        let mut heaps = lock(&self.0);
        let index =
            heaps.iter().position(|heap| (heap.kind, heap.ordinal) == (kind, ordinal)).unwrap_or_else(|| {
                let pool = Pool::new(pool::users_limit().unwrap_or(DEFAULT_LIMIT), ALIGNMENT);
                heaps.push(Heap {
                    kind,
                    ordinal,
                    pool,
                    chunks: RefCell::default(),
                    advised: BTreeMap::new(),
                });
                heaps.len() - 1
            });
        let heap = &mut heaps[index];
        let start = heap.with_source(supply, |pool, source| pool.allocate(source, len))?;
        // Page by page as they are handed out: a whole slab could exceed `ulimit -l` by itself.
        if heap.locks_pages(supply)
            && let Err(error) = pages::lock(Span { start, len })
        {
            heap.release(supply, start)?;
            return Err(error);
        }
        DeviceId::HOST.allocated(kind.into(), len.max(1));
        Ok(start)
    }

    /// Returns false if `start` is in none of the heaps.
    pub fn release<D: Driver>(&self, supply: &Supply<D>, start: DeviceAddr) -> Result<bool> {
        let mut heaps = lock(&self.0);
        let Some(heap) = heaps.iter_mut().find(|heap| heap.pool.look_up(start) != Lookup::Foreign) else {
            return Ok(false);
        };
        let block = heap.release(supply, start)?;
        DeviceId::HOST.freed(heap.kind.into(), block.len);
        Ok(true)
    }

    pub fn find(&self, start: DeviceAddr, len: u64) -> Found {
        let found = lock(&self.0).iter().find_map(|heap| match heap.pool.look_up(start) {
            Lookup::Live(block) if block.holds(start, len) => Some(Found::Block(heap.kind)),
            Lookup::Live(_) | Lookup::Dead => Some(Found::Stray),
            Lookup::Foreign => None,
        });
        found.unwrap_or(Found::Nothing)
    }

    /// Advice stays with the pages, so it has to be taken back before the next block gets them.
    pub fn note_advice(&self, address: DeviceAddr, ordinal: usize) {
        for heap in lock(&self.0).iter_mut() {
            if let Lookup::Live(block) = heap.pool.look_up(address) {
                heap.advised.insert(block.start, ordinal);
            }
        }
    }

    pub fn trim<D: Driver>(&self, supply: &Supply<D>) -> Result<()> {
        lock(&self.0)
            .iter_mut()
            .try_for_each(|heap| heap.with_source(supply, |pool, source| pool.trim(source)).map(drop))
    }
}

impl Heap {
    fn with_source<D: Driver, T>(
        &mut self,
        supply: &Supply<D>,
        work: impl FnOnce(&mut Pool, &Source<D>) -> T,
    ) -> T {
        work(&mut self.pool, &Source { supply, kind: self.kind, ordinal: self.ordinal, chunks: &self.chunks })
    }

    fn locks_pages<D: Driver>(&self, supply: &Supply<D>) -> bool {
        self.kind == SharedKind::Pinned && supply.allocating().is_none()
    }

    fn release<D: Driver>(&mut self, supply: &Supply<D>, start: DeviceAddr) -> Result<Span> {
        let block = match self.pool.look_up(start) {
            Lookup::Live(block) if block.start == start => block,
            _ => return Err(Error::BadHostFree(start)),
        };
        if self.locks_pages(supply) {
            self.unlock_own_pages(block);
        }
        if let Some(ordinal) = self.advised.remove(&start) {
            self.with_source(supply, |_, source| source.restore_advice(block, ordinal));
        }
        self.with_source(supply, |pool, source| pool.free(source, start)).map(|_| block)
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
