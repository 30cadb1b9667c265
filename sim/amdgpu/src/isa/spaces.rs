//! The memories that a wave addresses.

use gompx_sim_core::fault::Cause;
use gompx_sim_core::memory::View;
use gompx_sim_core::traffic::Traffic;

/// Where Linux puts the windows through which flat addresses reach LDS and private memory.
pub const LDS_APERTURE: u64 = 1 << 48;
pub const PRIVATE_APERTURE: u64 = 2 << 48;
pub const APERTURE_BYTES: u64 = 1 << 32;

pub struct Spaces<'a> {
    pub global: &'a mut View,
    pub lds: &'a mut [u8],
    /// The size of each lane's private memory.
    pub private_bytes: u64,
    /// `None` unless the counters were asked for.
    pub traffic: Option<&'a mut Traffic>,
}

#[derive(Clone, Copy)]
pub enum Place {
    Global(u64),
    Lds(u64),
    /// The lanes' words are interleaved, and this lane's first is at `lane_base`.
    Private {
        lane_base: u64,
        offset: u64,
    },
}

impl Place {
    #[inline(always)]
    pub fn after(self, bytes: u64) -> Self {
        match self {
            Self::Global(address) => Self::Global(address.wrapping_add(bytes)),
            Self::Lds(offset) => Self::Lds(offset + bytes),
            Self::Private { lane_base, offset } => Self::Private { lane_base, offset: offset + bytes },
        }
    }

    pub fn global_address(self) -> Option<u64> {
        if let Self::Global(address) = self { Some(address) } else { None }
    }

    /// Whether two registers' worth move as one, so that the host never sees half a pointer.
    #[inline(always)]
    pub fn takes_pairs(self) -> bool {
        matches!(self, Self::Global(address) if address.is_multiple_of(8))
    }
}

impl Spaces<'_> {
    #[inline(always)]
    pub(super) fn load(&mut self, place: Place, size: u64) -> Result<u64, Cause> {
        match place {
            Place::Global(address) => Ok(self.global.load_for_kernel(address, size)?),
            _ => self.update(place, size, &|old| old),
        }
    }

    #[inline(always)]
    pub(super) fn store(&mut self, place: Place, size: u64, value: u64) -> Result<(), Cause> {
        match place {
            Place::Global(address) => Ok(self.global.store(address, size, value)?),
            _ => self.update(place, size, &|_| value).map(drop),
        }
    }

    /// Replaces a value atomically, and returns the old one.
    pub(super) fn update(
        &mut self,
        place: Place,
        size: u64,
        change: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Cause> {
        match place {
            Place::Global(address) => Ok(self.global.update(address, size, change)?),
            Place::Lds(offset) => {
                // Hardware would read zero and drop the write, which hides the bug.
                let outside = Cause::OutOfRange { space: "LDS", offset, size: self.lds.len() as u64 };
                let bytes = self.lds.get_mut(offset as usize..(offset + size) as usize).ok_or(outside)?;
                let old = bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
                bytes.copy_from_slice(&change(old).to_le_bytes()[..size as usize]);
                Ok(old)
            }
            Place::Private { offset, .. } if offset + size > self.private_bytes => {
                Err(Cause::OutOfRange { space: "private", offset, size: self.private_bytes })
            }
            Place::Private { offset, .. } if offset % 4 + size > 4 => {
                Err(Cause::Unsupported("a private access that spans two words".into()))
            }
            Place::Private { lane_base, offset } => {
                let address = lane_base.wrapping_add(offset / 4 * 4 * super::LANES as u64 + offset % 4);
                Ok(self.global.update(address, size, change)?)
            }
        }
    }
}
