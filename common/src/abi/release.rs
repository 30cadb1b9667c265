//! libgomp's releases, by what each can do. Nothing else in gompx compares their numbers.

use std::ffi::CStr;

bitflags::bitflags! {
    /// The ways in which releases differ.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Ability: u32 {
        /// `get_num_devices` is told what the program requires.
        const PASSES_REQUIREMENTS = 1 << 0;
        /// `load_image` returns a table for reverse offload.
        const REVERSE_OFFLOAD = 1 << 1;
        /// It shares four ICVs with a device, and not only the device's number.
        const DEVICE_ICVS = 1 << 2;
        /// It puts the pointers of an OpenACC region on the device itself.
        const UPLOADS_OPENACC_TABLE = 1 << 3;
        /// `load_image` is given the host's `indirect` functions.
        const INDIRECT_FUNCTIONS = 1 << 4;
        /// It stops copying by itself when the program requires shared memory.
        const SHARES_WHEN_REQUIRED = 1 << 5;
        /// It knows the handle `ompx_gnu_pinned_mem_alloc`, which others would take for a pointer.
        const PINNED_ALLOCATOR = 1 << 6;
        /// It asks the plugins for pinned and managed memory.
        const PLUGIN_ALLOCATORS = 1 << 7;
        /// It knows the device number `omp_default_device`.
        const DEFAULT_DEVICE_NUMBER = 1 << 8;
        /// On a device that shares, only what has a device copy counts as present.
        const PRESENT_MEANS_COPIED = 1 << 9;
        /// It asks each device whether it shares, and itself drops those that lack what the program requires.
        const DEVICE_CAPABILITIES = 1 << 10;
        /// A launch's device and table of pointers come in a session.
        const SESSIONS = 1 << 11;
        /// An `interop` object names the OpenMP implementation as its vendor, and not the GPU's maker.
        const INTEROP_VENDOR_IS_GNU = 1 << 12;
        /// It reads variables such as `OMP_DEFAULT_DEVICE_ALL`, for the host too.
        const VARIABLES_FOR_ALL = 1 << 13;
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Release {
    /// GCC's major version.
    pub number: u32,
    /// What `GOMP_OFFLOAD_version` must answer. It is also the newest image version that the release takes.
    pub interface: u32,
    /// A symbol that it introduced, and that symbol's version.
    marker: (&'static CStr, &'static CStr),
    abilities: Ability,
}

/// What a release adds to the one before.
macro_rules! abilities {
    ($before:expr; $($added:ident),*) => {
        $before$(.union(Ability::$added))*
    };
}

const GCC_12: Release =
    Release { number: 12, interface: 1, marker: (c"GOMP_teams4", c"GOMP_5.1"), abilities: Ability::empty() };
const GCC_13: Release = Release {
    number: 13,
    interface: 2,
    marker: (c"GOMP_PLUGIN_target_rev", c"GOMP_PLUGIN_1.4"),
    abilities: abilities!(GCC_12.abilities; PASSES_REQUIREMENTS, REVERSE_OFFLOAD, DEVICE_ICVS, UPLOADS_OPENACC_TABLE, VARIABLES_FOR_ALL),
};
const GCC_14: Release = Release {
    number: 14,
    interface: 3,
    marker: (c"GOMP_add_alloc", c"GOMP_5.1.2"),
    abilities: abilities!(GCC_13.abilities; INDIRECT_FUNCTIONS),
};
const GCC_15: Release = Release {
    number: 15,
    interface: 3,
    marker: (c"omp_get_uid_from_device", c"GOMP_6.0"),
    abilities: abilities!(GCC_14.abilities; SHARES_WHEN_REQUIRED, PINNED_ALLOCATOR),
};
const GCC_16: Release = Release {
    number: 16,
    interface: 3,
    marker: (c"omp_target_memset", c"GOMP_6.0.1"),
    abilities: abilities!(GCC_15.abilities; PLUGIN_ALLOCATORS, DEFAULT_DEVICE_NUMBER, PRESENT_MEANS_COPIED),
};
const GCC_17: Release = Release {
    number: 17,
    interface: 4,
    marker: (c"GOMP_barrier_ext", c"GOMP_6.0.2"),
    abilities: abilities!(GCC_16.abilities; DEVICE_CAPABILITIES, SESSIONS, INTEROP_VENDOR_IS_GNU)
        .difference(Ability::PASSES_REQUIREMENTS),
};

impl Release {
    /// Oldest first.
    pub const ALL: &[Self] = &[GCC_12, GCC_13, GCC_14, GCC_15, GCC_16, GCC_17];
    pub const OLDEST: &Self = &Self::ALL[0];
    pub const NEWEST: &Self = &Self::ALL[Self::ALL.len() - 1];

    /// The release of a libgomp that `defines` a symbol in a version. A later one looks like the newest.
    pub fn that(defines: impl Fn(&CStr, &CStr) -> bool) -> Option<&'static Self> {
        Self::ALL.iter().rfind(|release| defines(release.marker.0, release.marker.1))
    }

    pub fn numbered(number: u32) -> Option<&'static Self> {
        Self::ALL.iter().find(|release| release.number == number)
    }

    /// "12 to 17", for messages.
    pub fn known() -> String {
        format!("{} to {}", Self::OLDEST.number, Self::NEWEST.number)
    }

    #[inline]
    pub fn has(&self, ability: Ability) -> bool {
        self.abilities.contains(ability)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_marker_decides() {
        let with = |names: &[&CStr]| Release::that(|name, _| names.contains(&name)).map(|it| it.number);
        assert_eq!([with(&[c"GOMP_teams4", c"GOMP_add_alloc"]), with(&[c"GOMP_parallel"])], [Some(14), None]);
    }
}
