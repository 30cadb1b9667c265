//! A device's pool, and before it the freed blocks whose addresses a program may count on getting again.
//!
//! When OpenACC's data is deleted, libgomp leaves a `declare create` descriptor on the device pointing to
//! the freed block. Programs get away with creating the array again, because a driver then hands out the
//! same address. The pool would not, so such a block stays live there, and waits here for a request of its size.

use std::collections::VecDeque;
use std::sync::LazyLock;

use super::pool::{Lookup, Pool};
use crate::base::address::{DeviceAddr, Span};
use crate::base::error::{Error, Result};
use crate::base::settings;
use crate::driver::Allocator;

/// They are searched one by one.
const MOST_BLOCKS: usize = 256;

static IS_ON: LazyLock<bool> = LazyLock::new(|| settings::switch(c"GOMPX_REUSE_ADDRESSES") != Some(false));

#[derive(Default)]
pub struct DeviceMemory {
    pub pool: Pool,
    /// Oldest first. They count as idle memory.
    kept: VecDeque<Span>,
}

impl DeviceMemory {
    pub fn new(pool: Pool) -> Self {
        Self { pool, kept: VecDeque::new() }
    }

    #[inline]
    pub fn allocate(&mut self, driver: &impl Allocator, len: u64) -> Result<DeviceAddr> {
        if self.kept.is_empty() {
            self.pool.allocate(driver, len)
        } else {
            self.allocate_or_reuse(driver, len)
        }
    }

    /// As [`Pool::free`].
    #[inline(always)]
    pub fn free(&mut self, driver: &impl Allocator, start: DeviceAddr) -> Result<Option<Span>> {
        if self.kept.is_empty() {
            return self.pool.free(driver, start);
        }
        if self.is_kept(start) {
            return Err(Error::BadFree(start));
        }
        let block = self.pool.free(driver, start)?;
        self.obey_limits(driver).map(|()| block)
    }

    /// As [`Self::free`], but it waits as a driver would, and keeps the block for the next request of its size.
    pub fn free_for_reuse(&mut self, driver: &impl Allocator, start: DeviceAddr) -> Result<Option<Span>> {
        match self.look_up(start) {
            Lookup::Live(block) if block.start == start && *IS_ON && self.pool.progress.may_wait() => {
                driver.wait_until_idle()?;
                self.kept.push_back(block);
                self.obey_limits(driver).map(|()| Some(block))
            }
            _ => self.free(driver, start),
        }
    }

    #[inline]
    pub fn look_up(&self, address: DeviceAddr) -> Lookup {
        if !self.kept.is_empty() && self.is_kept(address) { Lookup::Dead } else { self.pool.look_up(address) }
    }

    /// As [`Pool::take_scratch`].
    #[inline]
    pub fn take_scratch(&mut self, driver: &impl Allocator, len: u64) -> Result<Span> {
        if self.kept.is_empty() {
            return self.pool.take_scratch(driver, len);
        }
        self.making_room(driver, |pool| pool.take_scratch(driver, len))
    }

    #[inline]
    pub fn return_scratch(&mut self, driver: &impl Allocator, scratch: Span) -> Result<()> {
        self.pool.return_scratch(driver, scratch)?;
        if self.kept.is_empty() { Ok(()) } else { self.obey_limits(driver) }
    }

    pub fn idle_bytes(&self) -> u64 {
        self.pool.idle_bytes() + self.kept_bytes()
    }

    /// As [`Pool::trim`].
    pub fn trim(&mut self, driver: &impl Allocator) -> Result<bool> {
        let had_kept = !self.kept.is_empty();
        self.release_while(driver, |_| true)?;
        Ok(self.pool.trim(driver)? || had_kept)
    }

    /// The lowest address goes first, so that several arrays of one size get their own again.
    fn allocate_or_reuse(&mut self, driver: &impl Allocator, len: u64) -> Result<DeviceAddr> {
        let fitting = self.kept.iter().enumerate().filter(|(_, block)| block.len == len);
        let lowest = fitting.min_by_key(|(_, block)| block.start).map(|(index, _)| index);
        match lowest.and_then(|index| self.kept.remove(index)) {
            Some(block) => Ok(block.start),
            None => self.making_room(driver, |pool| pool.allocate(driver, len)),
        }
    }

    #[inline]
    fn making_room<T>(
        &mut self,
        driver: &impl Allocator,
        attempt: impl Fn(&mut Pool) -> Result<T>,
    ) -> Result<T> {
        match attempt(&mut self.pool) {
            Err(error) if error.is_out_of_memory() && !self.kept.is_empty() => {
                self.release_while(driver, |_| true).and_then(|()| attempt(&mut self.pool))
            }
            result => result,
        }
    }

    fn obey_limits(&mut self, driver: &impl Allocator) -> Result<()> {
        self.release_while(driver, |it| it.kept.len() > MOST_BLOCKS || it.kept_bytes() > it.pool.headroom())
    }

    fn release_while(&mut self, driver: &impl Allocator, is_needed: impl Fn(&Self) -> bool) -> Result<()> {
        while is_needed(self)
            && let Some(oldest) = self.kept.pop_front()
        {
            self.pool.free(driver, oldest.start)?;
        }
        Ok(())
    }

    fn is_kept(&self, address: DeviceAddr) -> bool {
        self.kept.iter().any(|block| block.contains(address))
    }

    fn kept_bytes(&self) -> u64 {
        self.kept.iter().map(|&block| self.pool.held_by(block).len).sum()
    }
}
