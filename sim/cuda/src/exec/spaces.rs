//! The state spaces, as one warp sees them.

use std::ops::Range;

use gompx_sim_core::check::{LANE_MEMORY, TEAM_MEMORY};
use gompx_sim_core::fault::Cause;
use gompx_sim_core::memory::{BadAccess, PAGE, POISON, View, Why};

use super::{Fault, Mask, lanes_of};
use crate::isa::{Lanes, Place, WARP_SIZE, window};
use crate::ptx::Space;

/// The most local memory that a thread can have.
pub const MAX_STACK_BYTES: u64 = 512 << 10;
pub const POISON_WORD: u64 = u64::from_ne_bytes([POISON; 8]);

/// The local memory of a warp's lanes: stacks that grow down from [`MAX_STACK_BYTES`].
pub struct Local {
    /// From the top down, as far as anything has been written.
    words: Vec<Lanes>,
    /// The lowest valid address. As on hardware, the whole of the context's stack size is valid
    /// whatever the stack pointer: GCC's `simd` regions overrun the 128 bytes that they reserve.
    floor: u64,
}

impl Local {
    pub fn new(stack_bytes: u64) -> Self {
        Self { words: Vec::new(), floor: MAX_STACK_BYTES - stack_bytes }
    }

    /// Takes `size` poisoned bytes below `top` for `lanes`, and returns their address.
    pub fn push(&mut self, lanes: Mask, top: u64, size: u64, align: u64) -> Result<u64, Cause> {
        let start = top.checked_sub(size).map(|start| start & !(align.max(8) - 1));
        let start = start.filter(|&start| start >= self.floor && top <= MAX_STACK_BYTES);
        let start = start.ok_or_else(|| self.overflow(top.wrapping_sub(size)))?;
        for word in self
            .words
            .iter_mut()
            .take(Self::index(start).wrapping_add(1))
            .skip(Self::index(top).wrapping_add(1))
        {
            lanes_of(lanes).for_each(|lane| word[lane] = POISON_WORD);
        }
        Ok(start)
    }

    #[cold]
    fn overflow(&self, address: u64) -> Cause {
        Cause::StackOverflow {
            address: window::LOCAL.wrapping_add(address),
            size: MAX_STACK_BYTES - self.floor,
        }
    }

    #[cold]
    fn stray(&self, address: u64) -> Cause {
        // In a `simd` region, GCC's soft stack lies in the native one, and nothing checks its frames.
        if (PAGE..self.floor).contains(&address) {
            return self.overflow(address);
        }
        let (offset, size) = (address.wrapping_sub(self.floor), MAX_STACK_BYTES - self.floor);
        Cause::OutOfRange { space: "local", offset, size }
    }

    fn index(address: u64) -> usize {
        ((MAX_STACK_BYTES / 8 - 1).wrapping_sub(address / 8)) as usize
    }

    #[inline]
    fn word(&mut self, address: u64, lane: usize) -> Result<&mut u64, Fault> {
        if !(self.floor..MAX_STACK_BYTES).contains(&address) {
            return Err(Fault::new(lane, self.stray(address)));
        }
        let index = Self::index(address);
        if index >= self.words.len() {
            self.words.resize(index + 1, [POISON_WORD; WARP_SIZE]);
        }
        Ok(&mut self.words[index][lane])
    }
}

/// A team's shared memory.
pub struct Shared {
    words: Vec<u64>,
    size: u64,
}

impl Shared {
    pub fn new(size: u64) -> Self {
        Self { words: vec![POISON_WORD; size.div_ceil(8) as usize], size }
    }

    pub fn load_u32(&self, offset: u64) -> Option<u32> {
        self.words.get(offset as usize / 8).map(|word| (word >> (offset % 8 * 8)) as u32)
    }

    #[inline(always)]
    fn word(&mut self, offset: u64, size: u64, lane: usize) -> Result<&mut u64, Fault> {
        if offset >= self.size || size > self.size - offset {
            return Err(Fault::new(lane, Cause::OutOfRange { space: "shared", offset, size: self.size }));
        }
        Ok(&mut self.words[offset as usize / 8])
    }
}

pub struct Spaces<'a> {
    pub global: &'a mut View,
    pub shared: &'a mut Shared,
    pub local: &'a mut Local,
}

const SHARED: Range<u64> = window::SHARED..window::SHARED + window::SIZE;
const LOCAL: Range<u64> = window::LOCAL..window::LOCAL + window::SIZE;

/// Whether one address means a different location in each lane.
#[inline(always)]
pub fn is_private(place: &Place, base: u64) -> bool {
    place.space.map_or(LOCAL.contains(&base.wrapping_add(place.offset)), |space| space == Space::Local)
}

/// The address of an access to global memory. Constants have a cache of their own, and are left out.
pub fn global_address(place: &Place, base: u64) -> Option<u64> {
    let address = base.wrapping_add(place.offset);
    let is_windowed = SHARED.contains(&address) || LOCAL.contains(&address);
    place.space.map_or(!is_windowed, |space| space == Space::Global).then_some(address)
}

/// The address as the checker knows it.
#[inline(always)]
pub fn checked_address(place: &Place, base: u64) -> u64 {
    let address = base.wrapping_add(place.offset);
    match place.space {
        None if SHARED.contains(&address) => TEAM_MEMORY | (address - SHARED.start),
        None if LOCAL.contains(&address) => LANE_MEMORY | (address - LOCAL.start),
        Some(Space::Shared) => TEAM_MEMORY | (address % window::SIZE),
        Some(Space::Local) => LANE_MEMORY | (address % window::SIZE),
        _ => address % TEAM_MEMORY,
    }
}

#[inline(always)]
pub fn checked_addresses(place: &Place, mut bases: Lanes, lanes: Mask) -> Lanes {
    if global_size(place, &bases, lanes).is_some() {
        bases.iter_mut().for_each(|base| *base = base.wrapping_add(place.offset));
    } else {
        lanes_of(lanes).for_each(|lane| bases[lane] = checked_address(place, bases[lane]));
    }
    bases
}

impl Spaces<'_> {
    /// The address, and the word that holds it unless it is in global memory.
    #[inline(always)]
    fn locate(&mut self, place: &Place, base: u64, lane: usize) -> Result<(u64, Option<&mut u64>), Fault> {
        let (address, size) = (base.wrapping_add(place.offset), place.ty.size());
        if address & (u64::from(place.align) - 1) != 0 {
            return Err(self.misaligned(address, place, lane));
        }
        let word = match place.space {
            None if address < SHARED.start => None,
            None if SHARED.contains(&address) => {
                Some(self.shared.word(address - SHARED.start, size, lane)?)
            }
            None if LOCAL.contains(&address) => Some(self.local.word(address - LOCAL.start, lane)?),
            Some(Space::Shared) => Some(self.shared.word(address, size, lane)?),
            Some(Space::Local) => Some(self.local.word(address, lane)?),
            _ => None,
        };
        Ok((address, word))
    }

    #[cold]
    fn misaligned(&mut self, address: u64, place: &Place, lane: usize) -> Fault {
        match self.global.load(address, 1) {
            // Poison is odd, but that is not what the user needs to hear.
            Err(bad @ BadAccess { why: Why::Poison, .. }) => Fault::new(lane, bad),
            _ => Fault::new(lane, Cause::Misaligned { address, size: place.align.into() }),
        }
    }

    #[inline(always)]
    pub fn load(&mut self, place: &Place, base: u64, lane: usize) -> Result<u64, Fault> {
        let bits = match self.locate(place, base, lane)? {
            (address, Some(word)) => *word >> (address % 8 * 8),
            (address, None) => {
                self.global.load_for_kernel(address, place.ty.size()).map_err(|bad| Fault::new(lane, bad))?
            }
        };
        Ok(place.ty.extend(bits))
    }

    #[inline(always)]
    pub fn store(&mut self, place: &Place, base: u64, lane: usize, value: u64) -> Result<(), Fault> {
        let size = place.ty.size();
        match self.locate(place, base, lane)? {
            (address, Some(word)) => *word = with_field(*word, address, size, value),
            (address, None) => {
                self.global.store(address, size, value).map_err(|bad| Fault::new(lane, bad))?
            }
        }
        Ok(())
    }

    pub fn load_each(
        &mut self,
        place: &Place,
        bases: &Lanes,
        lanes: Mask,
        values: &mut Lanes,
    ) -> Result<(), Fault> {
        let address = |lane: usize| bases[lane].wrapping_add(place.offset);
        let (global, offset) = (&*self.global, place.offset);
        match global_size(place, bases, lanes) {
            Some(8) if lanes == Mask::MAX && global.load_together(bases, offset, 8, values) => Ok(()),
            Some(4) if lanes == Mask::MAX && global.load_together(bases, offset, 4, values) => {
                *values = values.map(|bits| place.ty.extend(bits));
                Ok(())
            }
            Some(8) => each(lanes, |lane| {
                self.global.load_for_kernel(address(lane), 8).map(|bits| values[lane] = bits)
            }),
            Some(4) => each(lanes, |lane| {
                self.global.load(address(lane), 4).map(|bits| values[lane] = place.ty.extend(bits))
            }),
            _ => lanes_of(lanes)
                .try_for_each(|lane| self.load(place, bases[lane], lane).map(|bits| values[lane] = bits)),
        }
    }

    pub fn store_each(
        &mut self,
        place: &Place,
        bases: &Lanes,
        lanes: Mask,
        values: &Lanes,
    ) -> Result<(), Fault> {
        let address = |lane: usize| bases[lane].wrapping_add(place.offset);
        let (global, offset) = (&*self.global, place.offset);
        match global_size(place, bases, lanes) {
            Some(8) if lanes == Mask::MAX && global.store_together(bases, offset, 8, values) => Ok(()),
            Some(4) if lanes == Mask::MAX && global.store_together(bases, offset, 4, values) => Ok(()),
            Some(8) => each(lanes, |lane| self.global.store(address(lane), 8, values[lane])),
            Some(4) => each(lanes, |lane| self.global.store(address(lane), 4, values[lane])),
            _ => lanes_of(lanes).try_for_each(|lane| self.store(place, bases[lane], lane, values[lane])),
        }
    }

    /// Atomically replaces a value by `change` of it, and returns the old one.
    pub fn update(
        &mut self,
        place: &Place,
        base: u64,
        lane: usize,
        change: impl Fn(u64) -> u64,
    ) -> Result<u64, Fault> {
        if is_private(place, base) {
            return Err(Fault::new(lane, Cause::Illegal("an atomic operation on local memory".into())));
        }
        let size = place.ty.size();
        let old = match self.locate(place, base, lane)? {
            (address, Some(word)) => {
                let old = *word >> (address % 8 * 8);
                *word = with_field(*word, address, size, change(old));
                old
            }
            (address, None) => {
                self.global.update(address, size, change).map_err(|bad| Fault::new(lane, bad))?
            }
        };
        Ok(place.ty.extend(old))
    }
}

/// The size of the access, if it is aligned and to global memory in all `lanes`.
/// Array code is like that, and is then spared both tests and a choice of size in each lane.
fn global_size(place: &Place, bases: &Lanes, lanes: Mask) -> Option<u64> {
    let add = |bits, base: u64| bits | base.wrapping_add(place.offset);
    let bits = match lanes {
        Mask::MAX => bases.iter().copied().fold(0, add),
        _ => lanes_of(lanes).map(|lane| bases[lane]).fold(0, add),
    };
    let is_global = !matches!(place.space, Some(Space::Shared | Space::Local)) && bits < SHARED.start;
    (is_global && bits & (u64::from(place.align) - 1) == 0).then(|| place.ty.size())
}

#[inline(always)]
fn each(lanes: Mask, mut access: impl FnMut(usize) -> Result<(), BadAccess>) -> Result<(), Fault> {
    for lane in lanes_of(lanes) {
        access(lane).map_err(|bad| Fault::new(lane, bad))?;
    }
    Ok(())
}

#[inline(always)]
fn with_field(word: u64, address: u64, size: u64, value: u64) -> u64 {
    let shift = address % 8 * 8;
    let field = u64::MAX >> (64 - 8 * size) << shift;
    word & !field | value << shift & field
}
