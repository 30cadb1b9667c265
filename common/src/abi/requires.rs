//! What a program requires of its devices.

use gompx_capi::gomp;

bitflags::bitflags! {
    /// A program's `omp requires` clauses.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Requires: u32 {
        const UNIFIED_ADDRESS = gomp::GOMP_REQUIRES_UNIFIED_ADDRESS;
        const UNIFIED_SHARED_MEMORY = gomp::GOMP_REQUIRES_UNIFIED_SHARED_MEMORY;
        const REVERSE_OFFLOAD = gomp::GOMP_REQUIRES_REVERSE_OFFLOAD;
        const SELF_MAPS = gomp::GOMP_REQUIRES_SELF_MAPS;
    }
}

impl Requires {
    pub const SHARING: Self = Self::UNIFIED_SHARED_MEMORY.union(Self::SELF_MAPS);

    /// Keeps clauses newer than this code, which no device will then meet.
    pub fn from_mask(mask: u32) -> Self {
        Self::from_bits_retain(mask & !gomp::GOMP_REQUIRES_TARGET_USED)
    }

    pub fn needs_shared_memory(self) -> bool {
        self.intersects(Self::SHARING)
    }
}
