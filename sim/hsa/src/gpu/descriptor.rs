//! The kernel descriptor, as LLVM's "User Guide for AMDGPU Backend" lays it out.

use gompx_sim_core::machine::AmdIsa;

use crate::isa::RegisterCounts;

/// Round to nearest and keep denormals, in every precision.
const IEEE_FLOAT_MODE: u32 = 0xf0;

#[derive(Clone, Copy)]
pub struct Descriptor([u32; 16]);

impl Descriptor {
    pub const BYTES: usize = 64;

    pub fn new(bytes: &[u8; Self::BYTES]) -> Self {
        Self(std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word])))
    }

    pub fn group_bytes(&self) -> u32 {
        self.0[0]
    }

    pub fn private_bytes(&self) -> u32 {
        self.0[1]
    }

    pub fn kernarg_bytes(&self) -> u32 {
        self.0[2]
    }

    /// The first instruction of the kernel whose descriptor is at `address`.
    pub fn entry(&self, address: u64) -> u64 {
        address.wrapping_add(u64::from(self.0[5]) << 32 | u64::from(self.0[4]))
    }

    pub fn has_dynamic_stack(&self) -> bool {
        self.0[14] >> 11 & 1 == 1
    }

    /// How much of a SIMD's register file a wave takes.
    pub(super) fn allocated_registers(&self, isa: AmdIsa) -> u16 {
        ((self.0[12] & 0x3f) as u16 + 1) * if isa == AmdIsa::Gfx90a { 8 } else { 4 }
    }

    pub(super) fn registers(&self, isa: AmdIsa) -> RegisterCounts {
        let allocated = self.allocated_registers(isa);
        match isa {
            AmdIsa::Gfx906 | AmdIsa::Gfx90c => RegisterCounts { vector: allocated, accumulator: 0 },
            AmdIsa::Gfx908 => RegisterCounts { vector: allocated, accumulator: allocated },
            AmdIsa::Gfx90a => {
                let vector = allocated.min(((self.0[11] & 0x3f) as u16 + 1) * 4);
                RegisterCounts { vector, accumulator: allocated - vector }
            }
        }
    }

    pub(super) fn has_ieee_float_mode(&self) -> bool {
        self.0[12] >> 12 & 0xff == IEEE_FLOAT_MODE
    }

    /// Which user SGPRs it wants: a bit each for the private segment buffer, the dispatch, queue
    /// and kernarg pointers, the dispatch id, the flat scratch base and the private segment size.
    pub(super) fn user_registers(&self) -> u32 {
        self.0[14] & 0x7f
    }

    pub(super) fn first_system_register(&self) -> usize {
        (self.0[13] >> 1 & 0x1f) as usize
    }

    /// Which system SGPRs it wants: a bit each for the three team ids, the team information and
    /// the wave's offset in the private segment.
    pub(super) fn system_registers(&self) -> u32 {
        self.0[13] >> 7 & 0xf | (self.0[13] & 1) << 4
    }

    /// How many of the work-item's three ids it wants.
    pub(super) fn work_item_ids(&self) -> usize {
        ((self.0[13] >> 11 & 3) as usize + 1).min(3)
    }
}
