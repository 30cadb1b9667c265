//! OpenMP's allocator handles and traits, with the values of GCC's `omp.h`.

use std::ffi::c_uint;

use gompx_common::driver::HeapKind;

pub type Handle = usize;

pub const NULL_ALLOCATOR: Handle = 0;
pub const DEFAULT_ALLOCATOR: Handle = 1;
pub const PINNED_ALLOCATOR: Handle = 200;
pub const MANAGED_ALLOCATOR: Handle = 201;
pub const DEFAULT_SPACE: usize = 0;
pub const MANAGED_SPACE: usize = 200;

const ALIGNMENT: c_uint = 2;
const POOL_SIZE: c_uint = 4;
const FALLBACK: c_uint = 5;
const FALLBACK_DATA: c_uint = 6;
const PINNED: c_uint = 7;

const TRUE: usize = 1;
const NULL_FALLBACK: usize = 12;
const ABORT_FALLBACK: usize = 13;
const ALLOCATOR_FALLBACK: usize = 14;
const DEFAULT: usize = usize::MAX;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trait {
    key: c_uint,
    value: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Null,
    Abort,
    Allocator(Handle),
}

/// The traits that the companion acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    /// `None` for memory that libgomp provides.
    pub kind: Option<HeapKind>,
    pub alignment: usize,
    pub pool_size: usize,
    pub fallback: Fallback,
}

impl Traits {
    /// The two predefined allocators, with libgomp 16's fallbacks.
    pub const PINNED: Self =
        Self { kind: Some(HeapKind::Pinned), alignment: 1, pool_size: usize::MAX, fallback: Fallback::Null };
    pub const MANAGED: Self = Self {
        kind: Some(HeapKind::Managed),
        fallback: Fallback::Allocator(DEFAULT_ALLOCATOR),
        ..Self::PINNED
    };

    /// Validating them is left to libgomp. The last of each key counts.
    pub fn read(space: usize, traits: &[Trait]) -> Self {
        let value = |key| {
            traits
                .iter()
                .rfind(|found| found.key == key)
                .map(|found| found.value)
                .filter(|&value| value != DEFAULT)
        };
        Self {
            kind: match space {
                MANAGED_SPACE => Some(HeapKind::Managed),
                _ => (value(PINNED) == Some(TRUE)).then_some(HeapKind::Pinned),
            },
            alignment: value(ALIGNMENT).unwrap_or(1),
            pool_size: value(POOL_SIZE).unwrap_or(usize::MAX),
            fallback: match value(FALLBACK) {
                Some(NULL_FALLBACK) => Fallback::Null,
                Some(ABORT_FALLBACK) => Fallback::Abort,
                Some(ALLOCATOR_FALLBACK) => {
                    Fallback::Allocator(value(FALLBACK_DATA).unwrap_or(NULL_ALLOCATOR))
                }
                _ => Fallback::Allocator(DEFAULT_ALLOCATOR),
            },
        }
    }
}

/// The traits for libgomp's own handle, whose failure the companion can follow up.
pub fn for_libgomp(traits: &[Trait], is_pinned_here: bool) -> Vec<Trait> {
    let is_served = |found: &Trait| is_pinned_here && (found.key, found.value) == (PINNED, TRUE);
    let unchanged = traits.iter().copied().filter(|found| !is_served(found));
    unchanged.chain([Trait { key: FALLBACK, value: NULL_FALLBACK }]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_value_of_a_trait_counts() {
        let traits = [
            (PINNED, TRUE),
            (POOL_SIZE, 9),
            (ALIGNMENT, 64),
            (POOL_SIZE, DEFAULT),
            (FALLBACK, ALLOCATOR_FALLBACK),
            (FALLBACK_DATA, 4),
        ];
        let read = Traits::read(DEFAULT_SPACE, &traits.map(|(key, value)| Trait { key, value }));
        assert_eq!(read, Traits { alignment: 64, fallback: Fallback::Allocator(4), ..Traits::PINNED });
        assert_eq!(Traits::read(MANAGED_SPACE, &[]), Traits::MANAGED);
    }
}
