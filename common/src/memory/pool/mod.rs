//! Memory that is kept between uses: a device's own, or pinned or managed.
//!
//! The driver's allocations are *chunks*. A block of 2 MiB or more has a chunk to itself, which
//! CUDA IPC needs; smaller ones share 2 MiB chunks, the *slabs*.
//!
//! A driver's free may wait for kernels that other libraries queued on the block, and programs
//! rely on that without knowing. So a freed block is *unsettled*, and is not handed out again,
//! until the device has been seen idle. Every region ends with such a wait anyway, so a repeated small
//! region alternates between two blocks. A large block is worth one wait rather than a second copy.

mod gaps;
mod quarantine;
mod spare;
mod stacks;

use std::collections::VecDeque;
use std::sync::LazyLock;

use self::gaps::Gaps;
pub(crate) use self::quarantine::Quarantine;
use self::spare::Spare;
use self::stacks::Stacks;
use crate::base::address::{DeviceAddr, Span};
use crate::base::error::{Error, Result};
use crate::base::settings;
use crate::base::spans::Spans;
use crate::driver::Allocator;

const SLAB: u64 = 2 << 20;

/// `GOMPX_POOL_LIMIT`.
pub(crate) fn users_limit() -> Option<u64> {
    static LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| settings::size(c"GOMPX_POOL_LIMIT", 0..=u64::MAX));
    *LIMIT
}

/// The most idle memory that a device with `memory_bytes` keeps, unless the user says otherwise.
pub(crate) fn default_limit(memory_bytes: u64) -> u64 {
    (memory_bytes / 20).min(2 << 30)
}

/// A point in the order of frees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(u64);

/// What the pool knows of an address.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Lookup {
    Live(Span),
    /// Ours, but not in any live block.
    Dead,
    Foreign,
}

#[derive(Default)]
pub(crate) struct Pool {
    limit: u64,
    alignment: u64,
    /// The bytes of all chunks, less those in use.
    idle: u64,
    chunks: Spans,
    /// With the sizes that were asked for.
    live: Spans,
    gaps: Gaps,
    /// Freed parts of slabs that have not joined the gaps yet, oldest first.
    freed: VecDeque<(Epoch, Span)>,
    spare: Spare,
    stacks: Stacks,
    quarantine: Quarantine,
    pub progress: Progress,
}

/// How far the device is known to have got.
#[derive(Default)]
pub(crate) struct Progress {
    now: Epoch,
    /// What was freed up to this epoch is no longer in use.
    settled: Epoch,
    /// While kernels run or wait to, more memory is better than a wait under the pool's lock. Their ends settle.
    pub pending_kernels: u32,
}

impl Progress {
    /// Take this before a wait for the whole device, and give it to [`Self::settle`] afterwards.
    pub fn now(&self) -> Epoch {
        self.now
    }

    #[inline]
    pub fn settle(&mut self, up_to: Epoch) {
        self.settled = self.settled.max(up_to);
    }

    pub fn may_wait(&self) -> bool {
        self.pending_kernels == 0
    }
}

impl Pool {
    /// With a `limit` of zero, every block comes from the driver and goes straight back.
    pub fn new(limit: u64, alignment: u64) -> Self {
        Self { limit, alignment, ..Self::default() }
    }

    pub fn with(self, quarantine: Quarantine) -> Self {
        Self { quarantine, ..self }
    }

    pub fn allocate(&mut self, driver: &impl Allocator, len: u64) -> Result<DeviceAddr> {
        let len = len.max(1);
        let start = if self.shares_a_slab(len) {
            self.take_from_slabs(driver, len.next_multiple_of(self.alignment))?
        } else {
            self.take_chunk(driver, len)?.start
        };
        self.live.insert(Span { start, len });
        self.quarantine.tell(|| self.held_by(Span { start, len }), false);
        Ok(start)
    }

    /// Frees a block, and returns it. One that another library allocated goes to the driver instead,
    /// as with the stock plugins.
    pub fn free(&mut self, driver: &impl Allocator, start: DeviceAddr) -> Result<Option<Span>> {
        let Some(block) = self.live.remove(start) else {
            let is_ours = self.chunks.containing(start).is_some();
            return if is_ours { Err(Error::BadFree(start)) } else { driver.free(start).map(|()| None) };
        };
        let held = self.held_by(block);
        self.quarantine.tell(|| held, true);
        self.progress.now.0 += 1;
        self.idle += held.len;
        if self.shares_a_slab(block.len) {
            self.freed.push_back((self.progress.now, held));
        } else {
            self.spare.insert(self.progress.now, held);
        }
        self.obey_limit(driver).map(|()| Some(block))
    }

    #[inline(always)]
    pub fn look_up(&self, address: DeviceAddr) -> Lookup {
        match self.live.containing(address) {
            Some(block) => Lookup::Live(block),
            None => match self.chunks.containing(address) {
                Some(chunk) if self.stacks.is_lent(chunk) => Lookup::Live(chunk),
                Some(_) => Lookup::Dead,
                None => Lookup::Foreign,
            },
        }
    }

    pub fn has_live_bytes(&self, range: Span) -> bool {
        self.live.overlaps(range)
    }

    pub fn has_live_blocks(&self) -> bool {
        !self.live.is_empty()
    }

    /// At least `len` bytes for one launch, to be handed to [`Self::return_scratch`] after it.
    #[inline]
    pub fn take_scratch(&mut self, driver: &impl Allocator, len: u64) -> Result<Span> {
        let scratch = match self.stacks.take_fitting(len) {
            Some(kept) => {
                self.idle -= kept.len;
                kept
            }
            None => {
                if let Some(outgrown) = self.stacks.take_larger_than(0) {
                    self.release(driver, outgrown)?;
                }
                self.new_chunk(driver, len.max(1))?
            }
        };
        self.stacks.lend(scratch);
        Ok(scratch)
    }

    #[inline]
    pub fn return_scratch(&mut self, driver: &impl Allocator, scratch: Span) -> Result<()> {
        self.idle += scratch.len;
        self.stacks.give_back(scratch);
        self.obey_limit(driver)
    }

    pub fn idle_bytes(&self) -> u64 {
        self.idle
    }

    /// How much more may be idle.
    pub fn headroom(&self) -> u64 {
        self.limit.saturating_sub(self.idle)
    }

    /// Gives the driver all idle memory that can be given. Returns whether there was any.
    pub fn trim(&mut self, driver: &impl Allocator) -> Result<bool> {
        let before = self.idle;
        self.shrink_to(driver, 0)?;
        Ok(self.idle < before)
    }

    /// Gives the driver everything, live blocks too.
    pub fn destroy(self, driver: &impl Allocator) -> Result<()> {
        self.chunks.iter().try_for_each(|chunk| driver.free(chunk.start))
    }

    fn shares_a_slab(&self, len: u64) -> bool {
        len < SLAB && self.limit >= SLAB
    }

    /// The part of a slab, or the chunk, that a block takes up.
    #[inline]
    pub fn held_by(&self, block: Span) -> Span {
        match self.shares_a_slab(block.len) {
            true => Span { len: block.len.next_multiple_of(self.alignment), ..block },
            false => self.chunks.containing(block.start).expect("a chunk outlives its block"),
        }
    }

    fn take_from_slabs(&mut self, driver: &impl Allocator, len: u64) -> Result<DeviceAddr> {
        // A repeated region gets its old block back, with nothing merged or split.
        if let Some((_, part)) =
            self.oldest_settled(self.quarantine.frees).filter(|(_, part)| part.len == len)
        {
            self.freed.pop_front();
            self.idle -= len;
            return Ok(part.start);
        }
        self.merge_settled_but(self.quarantine.frees);
        if !self.gaps.has(len) {
            self.merge_settled();
        }
        // A lone block stays unsettled, so a region that alternates between two never waits here.
        if !self.gaps.has(len) && self.freed.len() > 1 && self.progress.may_wait() {
            self.wait_and_settle(driver)?;
        }
        let start = match self.gaps.take(len) {
            Some(start) => start,
            None => self.take_from_new_slab(driver, len)?,
        };
        self.idle -= len;
        Ok(start)
    }

    /// On a nearly full device the slab has no more than `len` bytes.
    fn take_from_new_slab(&mut self, driver: &impl Allocator, len: u64) -> Result<DeviceAddr> {
        let slab = match self.take_chunk(driver, SLAB) {
            // The attempt has settled everything, which may have opened a gap.
            Err(error) if error.is_out_of_memory() => match self.gaps.take(len) {
                Some(start) => return Ok(start),
                None => self.new_chunk(driver, len)?,
            },
            slab => slab?,
        };
        self.idle += slab.len;
        self.gaps.insert_after(len, slab);
        Ok(slab.start)
    }

    /// The smallest spare chunk that wastes at most an eighth, or else a new one.
    fn take_chunk(&mut self, driver: &impl Allocator, len: u64) -> Result<Span> {
        self.merge_settled();
        let fit = self.spare.best_fit(len..=len.saturating_add(len / 8));
        let Some(freed) = fit.filter(|&freed| freed <= self.progress.settled || self.progress.may_wait())
        else {
            return self.new_chunk(driver, len);
        };
        if freed > self.progress.settled {
            self.wait_and_settle(driver)?;
        }
        let chunk = self.spare.take(freed);
        self.idle -= chunk.len;
        Ok(chunk)
    }

    fn new_chunk(&mut self, driver: &impl Allocator, len: u64) -> Result<Span> {
        let start = match driver.allocate(len) {
            Err(error) if error.is_out_of_memory() && self.trim(driver)? => driver.allocate(len)?,
            start => start?,
        };
        let chunk = Span { start, len };
        self.chunks.insert(chunk);
        Ok(chunk)
    }

    #[inline]
    fn obey_limit(&mut self, driver: &impl Allocator) -> Result<()> {
        if self.idle <= self.limit { Ok(()) } else { self.shrink_to_limit(driver) }
    }

    #[cold]
    fn shrink_to_limit(&mut self, driver: &impl Allocator) -> Result<()> {
        // What could not be kept even alone must not push out what can.
        if let Some(scratch) = self.stacks.take_larger_than(self.limit) {
            self.release(driver, scratch)?;
        }
        if let Some(chunk) = self.spare.larger_than(self.limit).map(|freed| self.spare.take(freed)) {
            self.release(driver, chunk)?;
        }
        self.shrink_to(driver, self.limit)
    }

    /// Releases the oldest chunks first, and the stacks, which every launch needs, last.
    /// Gaps in slabs that are partly in use have to stay.
    fn shrink_to(&mut self, driver: &impl Allocator, target: u64) -> Result<()> {
        self.merge_settled();
        while self.idle > target {
            if let Some(chunk) = self.spare.oldest().map(|freed| self.spare.take(freed)) {
                self.release(driver, chunk)?;
            } else if !self.freed.is_empty() {
                self.wait_and_settle(driver)?;
            } else if let Some(scratch) = self.stacks.take_larger_than(0) {
                self.release(driver, scratch)?;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn release(&mut self, driver: &impl Allocator, chunk: Span) -> Result<()> {
        self.chunks.remove(chunk.start);
        self.idle -= chunk.len;
        driver.free(chunk.start)
    }

    fn wait_and_settle(&mut self, driver: &impl Allocator) -> Result<()> {
        driver.wait_until_idle()?;
        self.progress.settle(self.progress.now);
        self.merge_settled();
        Ok(())
    }

    #[inline]
    fn oldest_settled(&self, spared: usize) -> Option<(Epoch, Span)> {
        self.freed
            .front()
            .copied()
            .filter(|&(freed, _)| freed <= self.progress.settled && self.freed.len() > spared)
    }

    fn merge_settled(&mut self) {
        self.merge_settled_but(0);
    }

    /// The latest `spared` frees stay as they are.
    fn merge_settled_but(&mut self, spared: usize) {
        while let Some((freed, part)) = self.oldest_settled(spared) {
            self.freed.pop_front();
            let slab = self.chunks.containing(part.start).expect("a slab outlives its parts");
            if self.gaps.give(part, slab) {
                self.spare.insert(freed, slab);
            }
        }
    }
}

#[cfg(test)]
mod tests;
