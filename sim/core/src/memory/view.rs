//! Checked loads, stores and atomics: the only way to the bytes of simulated memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::{array, fmt};

use super::residency::{Mapped, intersection};
use super::{Block, FaultsOn, Kind, Memory, PAGE, POISON, POISON_WORD, host};
use crate::check;

const WINDOWS: usize = 64;

/// Whose eyes a view has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// A kernel on `device`, which reaches memory from `malloc` only if `pageable`.
    Kernel { device: usize, pageable: bool },
    /// The driver, which copies between any memories.
    Driver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

impl fmt::Display for Access {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if *self == Self::Read { "read" } else { "write" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub struct BadAccess {
    pub access: Access,
    pub address: u64,
    pub why: Why,
}

impl fmt::Display for BadAccess {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { access, address, why } = self;
        write!(out, "illegal {access} at address {address:#x}, {why}")?;
        match why {
            Why::PastEnd { start, .. } | Why::BeforeStart { start, .. } | Why::Freed { start, .. } => {
                write!(out, " (offset {})", address.wrapping_sub(*start).cast_signed())
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Why {
    #[error("a null pointer (is a map missing, or was the device's copy of the pointer never set?)")]
    Null,
    #[error("a pointer that was read from uninitialised device memory")]
    Poison,
    #[error("host memory that this GPU cannot reach (is a map clause missing?)")]
    HostMemory,
    #[error("read-only host memory")]
    ReadOnly,
    #[error("memory that this GPU has not been given access to")]
    NoAccess,
    #[error("past the end of the {size}-byte block at {start:#x}")]
    PastEnd { start: u64, size: u64 },
    #[error("before the start of the {size}-byte block at {start:#x}")]
    BeforeStart { start: u64, size: u64 },
    #[error("in the {size}-byte block at {start:#x}, which has been freed")]
    Freed { start: u64, size: u64 },
    #[error("where nothing is mapped")]
    Nothing,
    #[error("which is not aligned for an atomic operation")]
    Misaligned,
}

/// A range that has been checked, and where its bytes are.
#[derive(Clone, Copy, Default)]
struct Window {
    start: u64,
    readable: u64,
    writable: u64,
    storage: u64,
    mask: u64,
}

impl Window {
    fn within(self, mapped: Mapped) -> Self {
        let range = intersection(&(self.start..self.start + self.readable), &mapped.range);
        let readable = range.end - range.start;
        let writable = if mapped.is_writable { self.writable.min(readable) } else { 0 };
        let storage = self.storage + (range.start - self.start);
        Self { start: range.start, readable, writable, storage, ..self }
    }
}

/// Access to memory, with the answers for recent addresses kept.
pub struct View {
    memory: &'static Memory,
    reach: Reach,
    faults_on: FaultsOn,
    epoch: u64,
    windows: [Window; WINDOWS],
    /// Keeps the storage behind each window mapped, even if another thread frees the block.
    blocks: [Option<Arc<Block>>; WINDOWS],
    frees_at_launch: u64,
    /// Windows that end at a pool's dead blocks. Several can share a page, and so a slot.
    clipped: Vec<(Window, Arc<Block>)>,
}

/// Evaluates `$body` with `$cell` as the atomic of `$size` bytes at `$host`.
macro_rules! with_cell {
    ($host:expr, $size:expr, |$cell:ident| $body:expr) => {
        match $size {
            1 => with_cell!(@as AtomicU8, $host, $cell, $body),
            2 => with_cell!(@as AtomicU16, $host, $cell, $body),
            4 => with_cell!(@as AtomicU32, $host, $cell, $body),
            8 => with_cell!(@as AtomicU64, $host, $cell, $body),
            _ => unreachable!("an access has 1, 2, 4 or 8 bytes"),
        }
    };
    (@as $atomic:ty, $host:expr, $cell:ident, $body:expr) => {{
        // SAFETY: `locate` found the bytes accessible, and the caller found them aligned.
        let $cell = unsafe { <$atomic>::from_ptr($host as *mut _) };
        $body
    }};
}

#[allow(clippy::useless_conversion, reason = "`with_cell!` serves every width")]
impl View {
    pub fn new(memory: &'static Memory, reach: Reach) -> Self {
        let epoch = memory.epoch.load(Acquire);
        let (windows, blocks) = ([Window::default(); WINDOWS], array::from_fn(|_| None));
        let frees_at_launch = memory.frees.load(Relaxed);
        Self {
            memory,
            reach,
            faults_on: FaultsOn::Nothing,
            epoch,
            windows,
            blocks,
            frees_at_launch,
            clipped: Vec::new(),
        }
    }

    /// Makes a new view take page faults, as a kernel does and a copy does not.
    pub fn faulting_on(self, faults_on: FaultsOn) -> Self {
        Self { faults_on, ..self }
    }

    /// Notices what has been freed, unmapped or migrated. Call it before each time slice.
    pub fn refresh(&mut self) {
        let epoch = self.memory.epoch.load(Acquire);
        let changed = std::mem::replace(&mut self.epoch, epoch) != epoch;
        if changed {
            self.clipped.clear();
        }
        for (window, block) in self.windows.iter_mut().zip(&mut self.blocks) {
            if changed || block.is_none() {
                (*window, *block) = (Window::default(), None);
            }
        }
    }

    /// Reads `size` bytes (1, 2, 4 or 8), zero-extended. Alignment rules are the caller's.
    #[inline(always)]
    pub fn load(&mut self, address: u64, size: u64) -> Result<u64, BadAccess> {
        if address & (size - 1) != 0 {
            let mut bytes = [0; 8];
            self.read(address, &mut bytes[..size as usize])?;
            return Ok(u64::from_le_bytes(bytes));
        }
        let (host, mask) = self.locate(address, size, Access::Read)?;
        Ok(with_cell!(host, size, |cell| u64::from(cell.load(Acquire))) ^ low_bytes(mask, size))
    }

    /// As [`Self::load`]. newlib's string functions read the whole aligned word that holds the NUL, which cannot
    /// fault on hardware. So a word may be read if it starts in a block; what is beyond is poison.
    #[inline(always)]
    pub fn load_for_kernel(&mut self, address: u64, size: u64) -> Result<u64, BadAccess> {
        self.load(address, size).or_else(|bad| self.load_last_word(bad, address, size))
    }

    #[cold]
    fn load_last_word(&mut self, bad: BadAccess, address: u64, size: u64) -> Result<u64, BadAccess> {
        match bad.why {
            Why::PastEnd { start, size: held }
                if size == 8 && address.is_multiple_of(8) && address < start + held =>
            {
                let mut bytes = [POISON; 8];
                self.read(address, &mut bytes[..(start + held - address) as usize])?;
                Ok(u64::from_le_bytes(bytes))
            }
            _ => Err(bad),
        }
    }

    /// Writes the low `size` bytes (1, 2, 4 or 8) of `value`.
    #[inline(always)]
    pub fn store(&mut self, address: u64, size: u64, value: u64) -> Result<(), BadAccess> {
        if address & (size - 1) != 0 {
            return self.write(address, &value.to_le_bytes()[..size as usize]);
        }
        let (host, mask) = self.locate(address, size, Access::Write)?;
        with_cell!(host, size, |cell| cell.store((value ^ mask) as _, Release));
        Ok(())
    }

    /// Loads from each of `bases` plus `offset` if one check covers them all, and tells whether it did.
    #[inline(always)]
    pub fn load_together(&self, bases: &[u64], offset: u64, size: u64, values: &mut [u64]) -> bool {
        let Some((to_host, mask)) = self.locate_all(bases, offset, size, Access::Read) else { return false };
        for (base, value) in bases.iter().zip(values) {
            *value =
                with_cell!(base.wrapping_add(to_host), size, |cell| u64::from(cell.load(Acquire))) ^ mask;
        }
        true
    }

    /// As [`Self::load_together`], for stores.
    #[inline(always)]
    pub fn store_together(&self, bases: &[u64], offset: u64, size: u64, values: &[u64]) -> bool {
        let Some((to_host, mask)) = self.locate_all(bases, offset, size, Access::Write) else { return false };
        for (base, value) in bases.iter().zip(values) {
            with_cell!(base.wrapping_add(to_host), size, |cell| cell.store((value ^ mask) as _, Release));
        }
        true
    }

    /// Atomically replaces the value by `change` of it, and returns the old one.
    pub fn update(&mut self, address: u64, size: u64, change: impl Fn(u64) -> u64) -> Result<u64, BadAccess> {
        if address & (size - 1) != 0 {
            return Err(BadAccess { access: Access::Write, address, why: Why::Misaligned });
        }
        // libatomic changes a byte by swapping the aligned word around it, which cannot fault on hardware.
        // So the word need only start in a block. Storage has whole words.
        let (host, mask) = self.locate(address, 1, Access::Write)?;
        let mask = low_bytes(mask, size);
        Ok(with_cell!(host, size, |cell| {
            let changed = |stored| Some((change(u64::from(stored) ^ mask) ^ mask) as _);
            let (Ok(old) | Err(old)) = cell.fetch_update(SeqCst, SeqCst, changed);
            u64::from(old) ^ mask
        }))
    }

    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BadAccess> {
        self.for_each_cell(address, bytes.len(), Access::Read, |offset, host, size, mask| {
            let value = with_cell!(host, size, |cell| u64::from(cell.load(Relaxed))) ^ mask;
            bytes[offset..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        })
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BadAccess> {
        self.for_each_cell(address, bytes.len(), Access::Write, |offset, host, size, mask| {
            let mut value = [0; 8];
            value[..size].copy_from_slice(&bytes[offset..][..size]);
            with_cell!(host, size, |cell| cell.store((u64::from_le_bytes(value) ^ mask) as _, Relaxed));
        })
    }

    /// Copies from the lowest address up, so overlapping ranges are not safe, as on a GPU.
    pub fn copy(&mut self, to: u64, from: u64, len: u64) -> Result<(), BadAccess> {
        check::transferred(Some(to), Some(from), len);
        let mut buffer = [0; PAGE as usize];
        (0..len).step_by(buffer.len()).try_for_each(|offset| {
            let chunk = &mut buffer[..(len - offset).min(PAGE) as usize];
            self.read(from.wrapping_add(offset), chunk)?;
            self.write(to.wrapping_add(offset), chunk)
        })
    }

    /// Repeats `pattern`, whose length divides a page, over `len` bytes.
    pub fn fill(&mut self, to: u64, len: u64, pattern: &[u8]) -> Result<(), BadAccess> {
        check::transferred(Some(to), None, len);
        let buffer = pattern.repeat(len.min(PAGE).div_ceil(pattern.len() as u64) as usize);
        (0..len).step_by(PAGE as usize).try_for_each(|offset| {
            self.write(to.wrapping_add(offset), &buffer[..(len - offset).min(PAGE) as usize])
        })
    }

    /// Visits a range as words where it is aligned and as bytes elsewhere.
    #[inline(always)]
    fn for_each_cell(
        &mut self,
        address: u64,
        len: usize,
        access: Access,
        mut visit: impl FnMut(usize, u64, usize, u64),
    ) -> Result<(), BadAccess> {
        let mut offset = 0;
        while offset < len {
            let at = address.wrapping_add(offset as u64);
            let (host, mask) = self.locate(at, 1, access)?;
            let window = &self.windows[slot(at)];
            let run = (len - offset).min((window.start + window.readable - at) as usize);
            let words = if at.is_multiple_of(8) { run / 8 } else { 0 };
            for word in 0..words {
                visit(offset + 8 * word, host + 8 * word as u64, 8, mask);
            }
            if words == 0 {
                visit(offset, host, 1, mask);
            }
            offset += (8 * words).max(1);
        }
        Ok(())
    }

    /// The host address of `size` aligned bytes, and the word that they are XORed with.
    #[inline(always)]
    fn locate(&mut self, address: u64, size: u64, access: Access) -> Result<(u64, u64), BadAccess> {
        let window = &self.windows[slot(address)];
        let len = if access == Access::Read { window.readable } else { window.writable };
        let offset = address.wrapping_sub(window.start);
        if offset < len && size <= len - offset {
            return Ok((window.storage + offset, window.mask));
        }
        let window = self.open(address, size, access).map_err(|why| BadAccess { access, address, why })?;
        Ok((window.storage + (address - window.start), window.mask))
    }

    /// What turns a base into a host address, and the mask, if all are aligned and in one open window.
    #[inline(always)]
    fn locate_all(&self, bases: &[u64], offset: u64, size: u64, access: Access) -> Option<(u64, u64)> {
        let window = &self.windows[slot(bases.first()?.wrapping_add(offset))];
        let len = if access == Access::Read { window.readable } else { window.writable };
        let (last, to_window) = (len.checked_sub(size)?, offset.wrapping_sub(window.start));
        // Branch-free, so that it vectorises: an address outside sets the top bit of one of two distances.
        let (distances, addresses) = bases.iter().fold((0, 0), |(distances, addresses), base| {
            let at = base.wrapping_add(to_window);
            (distances | at | last.wrapping_sub(at), addresses | base.wrapping_add(offset))
        });
        (distances >> 63 == 0 && addresses & (size - 1) == 0)
            .then(|| (to_window.wrapping_add(window.storage), low_bytes(window.mask, size)))
    }

    #[cold]
    fn open(&mut self, address: u64, size: u64, access: Access) -> Result<Window, Why> {
        let holds = |window: &Window| {
            window.start <= address && address.saturating_add(size) <= window.start + window.readable
        };
        if let Some((window, block)) = self.clipped.iter().find(|(window, _)| holds(window)) {
            let kept = &mut self.blocks[slot(address)];
            if !kept.as_ref().is_some_and(|kept| Arc::ptr_eq(kept, block)) {
                *kept = Some(block.clone());
            }
            self.windows[slot(address)] = *window;
            return Ok(*window);
        }
        let (device, pageable) = match self.reach {
            Reach::Kernel { device, pageable } => (Some(device), pageable),
            Reach::Driver => (None, true),
        };
        let block = self.memory.find(address);
        let owned = block.as_ref().and_then(|block| Some((block, block.storage()?)));
        let allowed =
            block.as_ref().is_some_and(|block| device.is_none_or(|device| block.is_reached_by(device)));
        let window = match owned {
            Some((block, _)) if !block.holds(address, size) => {
                return Err(Why::PastEnd { start: block.start(), size: block.size() });
            }
            Some(_) if !allowed => return Err(Why::NoAccess),
            Some((block, (storage, mask))) => {
                let whole = block.start()..block.end();
                let is_pooled =
                    self.frees_at_launch > 0 && device.is_some() && matches!(block.kind(), Kind::Device(_));
                let live =
                    is_pooled.then(|| self.memory.live_part(whole.clone(), address, self.frees_at_launch));
                let live = live.filter(|live| address + size <= live.end).unwrap_or(whole.clone());
                let (len, storage) = (live.end - live.start, storage + (live.start - whole.start));
                let window = Window { start: live.start, readable: len, writable: len, storage, mask };
                if live != whole {
                    self.clipped.push((window, block.clone()));
                }
                window
            }
            None if !host::allows(address, Access::Read) => return Err(self.explain_unmapped(address)),
            None if !allowed && !pageable => return Err(Why::HostMemory),
            None if access == Access::Write && !host::allows(address, access) => return Err(Why::ReadOnly),
            None => {
                let start = address & !(PAGE - 1);
                let writable = if access == Access::Write { PAGE } else { 0 };
                Window { start, readable: PAGE, writable, storage: start, mask: 0 }
            }
        };
        // A window ends where the next fault would be, so that only this path looks at residency.
        let mapped = device
            .filter(|_| self.can_fault_on(block.as_deref()))
            .and_then(|device| self.memory.touch(address, device, access));
        let window = mapped.map_or(window, |mapped| window.within(mapped));
        self.blocks[slot(address)] = owned.map(|(block, _)| block.clone());
        self.windows[slot(address)] = window;
        Ok(window)
    }

    fn can_fault_on(&self, block: Option<&Block>) -> bool {
        match block {
            Some(block) => block.kind() == Kind::Managed && self.faults_on != FaultsOn::Nothing,
            None => self.faults_on == FaultsOn::ManagedAndPageable,
        }
    }

    fn explain_unmapped(&self, address: u64) -> Why {
        self.memory.explain_stray(address).unwrap_or(match address {
            0..0x10000 => Why::Null,
            _ if address >> 32 == POISON_WORD >> 32 => Why::Poison,
            _ => Why::Nothing,
        })
    }
}

/// Hashes the page number, so that arrays a power of two apart do not evict each other.
#[inline(always)]
fn slot(address: u64) -> usize {
    ((address / PAGE).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - WINDOWS.ilog2())) as usize
}

#[inline(always)]
fn low_bytes(word: u64, size: u64) -> u64 {
    word >> (64 - 8 * size)
}
