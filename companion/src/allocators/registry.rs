//! The allocators that the companion serves. Finding one takes no lock, which a `fork` could catch held.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::{iter, ptr};

use super::traits::{self, Handle, NULL_ALLOCATOR, Traits};

pub struct Allocator {
    /// Null once it has been destroyed, after which one with the same traits may take its place.
    handle: AtomicUsize,
    pub traits: Traits,
    /// The bytes that have been charged to its pool.
    used: AtomicUsize,
    older: AtomicPtr<Self>,
}

static PINNED: Allocator = Allocator::new(traits::PINNED_ALLOCATOR, Traits::PINNED, ptr::null());
static MANAGED: Allocator = Allocator::new(traits::MANAGED_ALLOCATOR, Traits::MANAGED, &PINNED);
static NEWEST: AtomicPtr<Allocator> = AtomicPtr::new((&raw const MANAGED).cast_mut());

fn all() -> impl Iterator<Item = &'static Allocator> {
    // SAFETY: each pointer is null, a static or a leaked box.
    let follow = |link: &AtomicPtr<Allocator>| unsafe { link.load(Ordering::Acquire).as_ref() };
    iter::successors(follow(&NEWEST), move |allocator| follow(&allocator.older))
}

impl Allocator {
    const fn new(handle: Handle, traits: Traits, older: *const Self) -> Self {
        Self {
            handle: AtomicUsize::new(handle),
            traits,
            used: AtomicUsize::new(0),
            older: AtomicPtr::new(older.cast_mut()),
        }
    }

    pub fn registered(handle: Handle) -> Option<&'static Self> {
        // libgomp's own predefined allocators, which most calls name.
        if handle < traits::PINNED_ALLOCATOR {
            return None;
        }
        all().find(|allocator| allocator.handle() == handle)
    }

    pub fn register(handle: Handle, traits: Traits) {
        let take_over = |it: &&Self| {
            it.handle.compare_exchange(NULL_ALLOCATOR, handle, Ordering::AcqRel, Ordering::Relaxed).is_ok()
        };
        if let Some(reused) = all().filter(|allocator| allocator.traits == traits).find(take_over) {
            return reused.used.store(0, Ordering::Relaxed);
        }
        let new: &Self = Box::leak(Box::new(Self::new(handle, traits, ptr::null())));
        let _ = NEWEST.fetch_update(Ordering::AcqRel, Ordering::Acquire, |older| {
            new.older.store(older, Ordering::Release);
            Some(ptr::from_ref(new).cast_mut())
        });
    }

    pub fn unregister(handle: Handle) {
        if let Some(allocator) = Self::registered(handle).filter(|_| handle > traits::MANAGED_ALLOCATOR) {
            allocator.handle.store(NULL_ALLOCATOR, Ordering::Release);
        }
    }

    pub fn handle(&self) -> Handle {
        self.handle.load(Ordering::Acquire)
    }

    /// Takes `bytes` from the pool, in place of `instead_of` that a block had. False if it lacks them.
    pub fn charge(&self, bytes: usize, instead_of: usize) -> bool {
        let within_pool = |used: usize| {
            used.saturating_sub(instead_of).checked_add(bytes).filter(|&total| total <= self.traits.pool_size)
        };
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within_pool).is_ok()
    }

    /// Undoes [`Self::charge`].
    pub fn refund(&self, bytes: usize, instead_of: usize) {
        let restored = |used: usize| Some(used.saturating_add(instead_of).saturating_sub(bytes));
        let _ = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, restored);
    }
}
