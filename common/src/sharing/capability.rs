//! What a device can do with memory.

use crate::abi::requires::Requires;

bitflags::bitflags! {
    /// The kinds of memory, besides its own, that a device's kernels can use.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MemoryTraits: u8 {
        /// Page-locked host memory from the driver, at the host's address.
        const PINNED = 1;
        /// Memory from the driver that moves to whoever uses it.
        const MANAGED = 2;
        /// Any host memory: heap, stacks and variables.
        const SHARED = 4;
    }
}

/// What the driver says of one device.
#[derive(Clone, Debug, Default)]
pub struct DeviceInfo {
    pub name: String,
    pub isa: String,
    pub uid: Option<String>,
    pub memory_bytes: u64,
    pub compute_units: u32,
    /// The GPU's memory is the host's physical memory. That does not imply [`MemoryTraits::SHARED`].
    pub integrated: bool,
    /// Hardware, and not a copy or a page fault, takes the GPU to pageable host memory.
    pub coherent: bool,
    pub memory: MemoryTraits,
    /// The host faults if it touches any managed memory while a kernel runs, as on Jetson and under WSL2.
    pub kernels_lock_managed_memory: bool,
    /// Why `memory` has or lacks [`MemoryTraits::SHARED`].
    pub sharing_reason: String,
    /// The findings behind `memory`, in the vendor's own words.
    pub features: Vec<&'static str>,
}

impl DeviceInfo {
    pub fn can_share(&self) -> bool {
        self.memory.contains(MemoryTraits::SHARED)
    }

    /// Why the device cannot run a program that requires `requires`, if it cannot.
    pub fn shortfall(&self, requires: Requires) -> Option<String> {
        let unknown = requires - Requires::all();
        if !unknown.is_empty() {
            Some(format!("gompx does not know the 'requires' clause {:#x}", unknown.bits()))
        } else if requires.needs_shared_memory() && !self.can_share() {
            Some(format!("the program requires shared memory, but {}", self.sharing_reason))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_device_answers_for_itself() {
        let discrete = DeviceInfo { memory: MemoryTraits::PINNED, integrated: true, ..DeviceInfo::default() };
        let sharing = DeviceInfo { memory: MemoryTraits::all(), ..DeviceInfo::default() };
        for (mask, meets) in [
            (0x200, [true, true]),
            (0x10, [true, true]),
            (0x220, [false, true]),
            (0x400, [false, true]),
            (0x80, [true, true]),
            (0x1000, [false, false]),
        ] {
            let requires = Requires::from_mask(mask);
            assert_eq!(
                [&discrete, &sharing].map(|device| device.shortfall(requires).is_none()),
                meets,
                "{mask:#x}"
            );
        }
    }
}
